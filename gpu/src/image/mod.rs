//! Reads GPU images: PTX, cubins and AMDGPU code objects.

mod amdgpu;
mod cubin;
mod elf;
mod ptx;
mod target;

use std::ops::Range;

pub use self::elf::{Variable, elf_len};
pub use self::target::{Architecture, CodeObjectVersion, Target};
use crate::openmp::{ENVIRONMENT_SUFFIX, KernelEnvironment};

/// Far above what either vendor allows.
const MOST_ARGUMENT_BYTES: usize = 1 << 20;

/// What the readers give. The error says what is damaged.
pub type Result<T> = std::result::Result<T, String>;

/// A kernel, as its image describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kernel {
    /// Without AMD's `.kd`.
    pub name: String,
    /// Where each declared parameter is among its arguments.
    pub parameters: Vec<Range<usize>>,
    /// AMD's implicit arguments, by names such as `block_count_x`.
    pub implicit: Vec<(String, Range<usize>)>,
    /// The size of all its arguments.
    pub argument_bytes: usize,
    /// The most threads in a block that it was compiled for.
    pub max_threads: Option<u32>,
    /// The shared memory that an AMD launch must give it.
    pub group_bytes: u32,
    /// Likewise for each thread's stack, as far as the compiler can tell.
    pub private_bytes: u32,
    /// Whether it needs more stack than that, by recursion or indirect calls.
    pub has_dynamic_stack: bool,
}

impl Kernel {
    /// The most threads in a block of it, on a GPU that allows `limit`.
    pub fn threads_within(&self, limit: u32) -> u32 {
        self.max_threads.map_or(limit, |own| own.min(limit))
    }
}

/// What an image defines.
#[derive(Clone, Debug)]
pub struct Image {
    /// What it runs on.
    pub target: Target,
    /// Its entry points.
    pub kernels: Vec<Kernel>,
    /// Its variables. Those of PTX are not read.
    pub variables: Vec<Variable>,
}

impl Image {
    /// Reads any of the three kinds.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let target = Target::of(bytes)?;
        let (kernels, variables) = match target {
            Target::Ptx(_) => (ptx::kernels(bytes)?, Vec::new()),
            Target::Cubin { .. } => (cubin::kernels(bytes)?, elf::variables(bytes)?),
            Target::Amdgpu { .. } => (amdgpu::kernels(bytes)?, elf::variables(bytes)?),
        };
        let fits = |kernel: &Kernel| {
            let mut all = kernel.parameters.iter().chain(kernel.implicit.iter().map(|(_, it)| it));
            kernel.argument_bytes <= MOST_ARGUMENT_BYTES
                && all.all(|it| it.end <= kernel.argument_bytes)
        };
        match kernels.iter().find(|kernel| !fits(kernel)) {
            Some(kernel) => {
                Err(format!("the arguments of `{}` do not fit their size", kernel.name))
            }
            None => Ok(Self { target, kernels, variables }),
        }
    }

    /// The kernel of this name.
    pub fn kernel(&self, name: &str) -> Option<&Kernel> {
        self.kernels.iter().find(|it| it.name == name)
    }

    /// The variable of this name.
    pub fn variable(&self, name: &str) -> Option<&Variable> {
        self.variables.iter().find(|it| it.name == name)
    }

    /// What clang has noted about a kernel, if it is an OpenMP target region.
    pub fn environment_of(&self, kernel: &str, bytes: &[u8]) -> Option<KernelEnvironment> {
        let variable = self.variable(&format!("{kernel}{ENVIRONMENT_SUFFIX}"))?;
        KernelEnvironment::read(bytes.get(variable.initial.clone())?)
    }
}
