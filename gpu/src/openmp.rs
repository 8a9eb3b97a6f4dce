//! What an OpenMP image from clang 19 to 22 shares with the runtime that launches it.

use bytemuck::{Pod, Zeroable};

/// The variable that holds a [`DeviceEnvironment`].
pub const DEVICE_ENVIRONMENT: &str = "__omp_rtl_device_environment";
/// The variable that holds the address and size of what an AMD kernel's `malloc` hands out.
pub const MEMORY_POOL: &str = "__omp_rtl_device_memory_pool";
/// After a kernel's name, the constant that starts with its [`KernelEnvironment`].
pub const ENVIRONMENT_SUFFIX: &str = "_kernel_environment";
/// A kernel's first argument if it needs no [`LaunchEnvironment`].
pub const NO_LAUNCH_ENVIRONMENT: usize = usize::MAX;

/// A count of teams or threads as OpenMP passes it, where one that is not positive is none.
pub fn positive(value: i32) -> Option<u32> {
    u32::try_from(value).ok().filter(|&it| it > 0)
}

/// Set by the runtime before any kernel runs.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct DeviceEnvironment {
    pub debug_kind: u32,
    pub device_count: u32,
    pub device_number: u32,
    pub dynamic_memory: u32,
    /// Ticks a second, for `omp_get_wtime`.
    pub clock_rate: u64,
    /// Pairs of a host function and the device's, sorted by the first.
    pub indirect_calls: usize,
    pub indirect_call_count: usize,
    /// How many warps can be resident.
    pub parallelism: u64,
}

/// What the compiler knows of a kernel. A limit that is not positive is none.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct KernelEnvironment {
    pub uses_state_machine: u8,
    pub may_nest: u8,
    pub mode: u8,
    pub padding: u8,
    pub min_threads: i32,
    pub max_threads: i32,
    pub min_teams: i32,
    pub max_teams: i32,
    pub reduction_record_size: u32,
    pub reduction_records: u32,
}

/// How the threads of a team share a kernel's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// A warp of its own runs the serial parts. A loop's iterations go to teams.
    Generic,
    /// The optimizer has done away with that warp. Iterations still go to teams.
    Converted,
    /// Iterations go to threads.
    Spmd,
    /// Each thread runs at most one iteration.
    NoLoop,
    /// The launch is as its clauses say.
    Bare,
}

impl KernelEnvironment {
    /// `None` if the bytes are too few.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        bytes.get(..size_of::<Self>()).map(bytemuck::pod_read_unaligned)
    }

    /// `None` for one that a later compiler has added.
    pub fn mode(&self) -> Option<Mode> {
        match self.mode {
            0 => Some(Mode::Bare),
            1 => Some(Mode::Generic),
            2 => Some(Mode::Spmd),
            3 => Some(Mode::Converted),
            6 => Some(Mode::NoLoop),
            _ => None,
        }
    }

    /// The most threads that it was compiled for.
    pub fn thread_limit(&self) -> Option<u32> {
        positive(self.max_threads)
    }

    /// The size of the buffer for its reduction over teams, or 0.
    pub fn reduction_bytes(&self) -> usize {
        self.reduction_record_size as usize * self.reduction_records as usize
    }
}

/// What a kernel with a reduction over teams gets as its first argument. The counters start at 0.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
#[allow(missing_docs)]
pub struct LaunchEnvironment {
    pub counters: [u32; 2],
    pub reduction_buffer: usize,
}

/// An image's constructors or destructors, which a kernel of one thread calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Stage {
    Init,
    Fini,
}

impl Stage {
    fn name(self) -> &'static str {
        match self {
            Self::Init => "init",
            Self::Fini => "fini",
        }
    }

    /// The kernel's name in an NVPTX image, and in an AMDGPU one.
    pub fn kernels(self) -> [String; 2] {
        ["nvptx$device$", "amdgcn.device."].map(|prefix| format!("{prefix}{}", self.name()))
    }

    /// NVPTX has no sections, so the runtime makes the array, and sets these variables to its ends.
    pub fn array_bounds(self) -> [String; 2] {
        ["start", "end"].map(|end| format!("__{}_array_{end}", self.name()))
    }

    /// The priority of the variable of this name, if it holds one of that array's functions.
    pub fn priority_of(self, variable: &str) -> Option<u32> {
        let rest = variable.strip_prefix("__")?.strip_prefix(self.name())?;
        rest.strip_prefix("_array_object_")?.rsplit('_').next()?.parse().ok()
    }
}
