//! The one seam between the runtime and a back end.
//!
//! It offers only what CUDA and HSA both offer. Byte-exact fills, rectangles of any rank and
//! mapping are built once, above it.

use std::sync::Arc;

pub use offsim_process::trap::Access;

use crate::{CodeAddress, DeviceAddr, DeviceSpan, HostAddr, HostSpan};

/// What a back end's calls give.
pub type Result<T> = std::result::Result<T, DeviceError>;

/// A GPU, real or simulated.
///
/// Every method may be called from any thread. Work on one [`Stream`] happens in the order it was
/// queued; work on different streams is unordered, unless an event orders it. Queued work may be
/// done before the call returns or only by [`Device::synchronize`], and its error may come from
/// either. After a [`Fault`] or [`DeviceError::Lost`] the device may refuse all work, but its memory
/// can still be queried and freed.
///
/// Devices of one runtime share an address space: no two own the same address.
///
/// # Safety
/// An allocation overlaps no other memory of the process, and the host can dereference one from
/// [`Pool::Pinned`] or [`Pool::Managed`] until it is freed. A copy touches only the bytes that it
/// names, and none once its stream has been synchronized without an error.
pub unsafe trait Device: Send + Sync {
    /// What does not change while the device is open.
    fn info(&self) -> &DeviceInfo;

    /// Allocates `request.size` bytes, which is not 0, aligned to [`DeviceInfo::alignment`].
    /// Their contents are undefined.
    fn allocate(&self, request: AllocationRequest) -> Result<DeviceAddr>;

    /// Frees the allocation that starts at `address`. No queued work may still use it.
    fn free(&self, address: DeviceAddr) -> Result<()>;

    /// Lets the kernels of exactly `peers`, beside this device's own, use the allocation that
    /// starts at `address`. Replaces any earlier grant, but never narrows what a pool gives by
    /// default.
    fn grant_access(&self, address: DeviceAddr, peers: &[&dyn Device]) -> Result<()>;

    /// Page-locks host memory that overlaps no locked range, and gives its address for this
    /// device. [`Device::query_pointer`] says whether kernels can use that address.
    fn lock_host(&self, span: HostSpan) -> Result<DeviceAddr>;

    /// Undoes the lock that starts at `address`.
    fn unlock_host(&self, address: HostAddr) -> Result<()>;

    /// Says what `address`, which may be any number, is to this device's kernels.
    fn query_pointer(&self, address: DeviceAddr) -> PointerInfo;

    /// Makes a stream that is ordered against no other.
    fn create_stream(&self) -> Result<Stream>;

    /// A stream for copies, fills and launches that are done when their call returns, if it has
    /// one. Any number of threads may use it at once, and it takes no other call.
    fn immediate_stream(&self) -> Option<Stream> {
        None
    }

    /// Gives up a stream. Work queued on it still happens.
    fn destroy_stream(&self, stream: Stream) -> Result<()>;

    /// Waits until all work queued on `stream` is done and visible to the host and to all streams.
    fn synchronize(&self, stream: Stream) -> Result<()>;

    /// Marks the work queued on `stream` so far.
    fn record_event(&self, stream: Stream) -> Result<StreamEvent>;

    /// Holds back work queued on `stream` from now on until the work that `event` marks is done.
    /// The event may be of another device of the same back end.
    fn wait_event(&self, stream: Stream, event: StreamEvent) -> Result<()>;

    /// Gives up an event. Waits for it that are already queued stay.
    fn destroy_event(&self, event: StreamEvent) -> Result<()>;

    /// Queues a copy of `len` bytes, which is not 0. Each device range lies in one allocation.
    ///
    /// # Safety
    /// The host range stays valid until the copy is done. Until then, only work that is ordered
    /// against the copy uses it.
    unsafe fn copy(&self, stream: Stream, route: Route, len: usize) -> Result<()>;

    /// Queues a copy of equally spaced rows, as [`Device::copy`] of each row would.
    ///
    /// # Safety
    /// As for [`Device::copy`], for every row.
    unsafe fn copy_rows(&self, stream: Stream, route: Route, rows: Rows) -> Result<()>;

    /// Queues a store of `word` to `count` consecutive 32-bit words of one allocation. `start` is
    /// a multiple of 4 and `count` is not 0. There is no narrower fill, because HSA has none.
    fn fill_words(&self, stream: Stream, start: DeviceAddr, word: u32, count: usize) -> Result<()>;

    /// Whether `image` is built for this device.
    fn can_run(&self, image: &[u8]) -> bool;

    /// Loads an image, with globals of its own, and runs its constructors.
    ///
    /// # Safety
    /// The image's code is trusted as the program's own code is.
    unsafe fn load_image(&self, image: &Arc<[u8]>) -> Result<Image>;

    /// Runs an image's destructors and unloads it. None of its kernels may be queued or running.
    fn unload_image(&self, image: Image) -> Result<()>;

    /// Finds a global variable of an image. Copies and fills may use its range.
    fn find_global(&self, image: Image, name: &str) -> Result<DeviceSpan>;

    /// Finds a kernel of an image.
    fn find_kernel(&self, image: Image, name: &str) -> Result<Kernel>;

    /// Makes a kernel that calls one of these host addresses reach the device function beside
    /// it, until `image` is unloaded.
    fn bind_indirect_calls(&self, image: Image, functions: &[(HostAddr, DeviceAddr)])
    -> Result<()>;

    /// Queues a kernel, with one pointer-sized value for each of its visible parameters.
    ///
    /// # Safety
    /// The arguments suit the kernel. It may use whichever host memory the device can reach.
    unsafe fn launch(
        &self,
        stream: Stream,
        kernel: Kernel,
        grid: Grid,
        args: &[usize],
    ) -> Result<()>;

    /// Looks through all memory for [`Damage`]. Hardware finds none.
    fn inspect_memory(&self) {}

    /// Gives the [`Damage`] noticed since the last call. Cheap when there is none.
    fn take_damage(&self) -> Vec<Damage> {
        Vec::new()
    }
}

/// The fixed properties of a device.
#[derive(Clone, Debug)]
pub struct DeviceInfo {
    /// For people. A simulated device says so here.
    pub name: String,
    /// Tells it from every other device of the machine.
    pub uid: String,
    /// Of every allocation; a power of two.
    pub alignment: usize,
    /// Whether kernels can use ordinary host memory.
    pub reaches_pageable_memory: bool,
}

/// A kind of memory to allocate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pool {
    /// The device's own; the host cannot dereference it.
    Device,
    /// Page-locked host memory, at one address for the host and for kernels.
    Pinned,
    /// Memory that moves to whoever uses it, at one address for the host and for kernels.
    Managed,
}

/// What to allocate.
#[derive(Clone, Copy, Debug)]
pub struct AllocationRequest {
    /// Where from.
    pub pool: Pool,
    /// In bytes.
    pub size: usize,
    /// Equal for requests from one place in the program. Only a hint for placing the block.
    pub origin: usize,
}

/// What an address is to a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PointerInfo {
    /// Inside memory that its kernels can use.
    Allocated {
        /// The whole allocation as it was requested, without padding.
        span: DeviceSpan,
        /// Its kind.
        pool: Pool,
    },
    /// Inside this allocation of another device's own memory, which its kernels may use too.
    Peer(DeviceSpan),
    /// In an address range set aside for a pool, but in no allocation.
    Vacant(Pool),
    /// Nothing that it knows of; possibly ordinary host memory.
    Unknown,
}

/// A queue of work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stream(pub usize);

/// A point in a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StreamEvent(pub usize);

/// A loaded image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Image(pub usize);

/// An entry point of a loaded image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kernel(pub usize);

/// The two ends of a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Route {
    Upload { from: HostAddr, to: DeviceAddr },
    Download { from: DeviceAddr, to: HostAddr },
    Within { from: DeviceAddr, to: DeviceAddr },
}

impl Route {
    /// The same route with each end moved on by so many bytes.
    pub fn advanced(self, source: usize, destination: usize) -> Self {
        match self {
            Self::Upload { from, to } => Self::Upload { from: from + source, to: to + destination },
            Self::Download { from, to } => {
                Self::Download { from: from + source, to: to + destination }
            }
            Self::Within { from, to } => Self::Within { from: from + source, to: to + destination },
        }
    }
}

/// The shape of a strided copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rows {
    /// Bytes in a row; not 0.
    pub width: usize,
    /// How many rows; not 0.
    pub count: usize,
    /// Bytes from one source row to the next; at least `width`.
    pub source_pitch: usize,
    /// Bytes from one destination row to the next; at least `width`.
    pub destination_pitch: usize,
}

impl Rows {
    /// One row of `width` bytes.
    pub fn single(width: usize) -> Self {
        Self { width, count: 1, source_pitch: width, destination_pitch: width }
    }

    /// The bytes that it spans in the source and in the destination, or the rule that it breaks.
    pub fn extents(self) -> std::result::Result<[usize; 2], &'static str> {
        let Self { width, count, source_pitch, destination_pitch } = self;
        if width == 0 || count == 0 || source_pitch.min(destination_pitch) < width {
            return Err("the copy is empty or its rows overlap");
        }
        Ok([source_pitch, destination_pitch].map(|pitch| self.extent(pitch)))
    }

    /// The bytes from the start of its first row to the end of its last, at this pitch.
    pub fn extent(self, pitch: usize) -> usize {
        self.count
            .checked_sub(1)
            .map_or(0, |last| last.saturating_mul(pitch).saturating_add(self.width))
    }
}

/// How much parallelism a construct asks for. The device chooses what is left open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Grid {
    /// The number of teams.
    pub teams: Option<u32>,
    /// The most threads in a team.
    pub thread_limit: Option<u32>,
    /// Iterations of the construct's loop.
    pub trip_count: Option<u64>,
}

/// A byte that a kernel changed without a fault, though it belongs to no allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Damage {
    /// The changed byte.
    pub address: DeviceAddr,
    /// The start of the allocation that it concerns.
    pub allocation: DeviceAddr,
    /// How it concerns that allocation.
    pub kind: DamageKind,
    /// When it was noticed.
    pub noticed: Noticed,
}

/// Where [`Damage`] is, seen from its allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DamageKind {
    /// Just outside it.
    Overrun,
    /// Where it was before it was freed.
    AfterFree,
}

/// When [`Damage`] came to light.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Noticed {
    /// At the end of a kernel that had the allocation as an argument.
    AfterKernel,
    /// When the allocation was freed.
    WhenFreed,
    /// At some unrelated time.
    Later,
}

/// Why and where a thread could not go on.
#[derive(Clone, Debug)]
pub struct Fault {
    /// Why.
    pub cause: FaultCause,
    /// Where, innermost frame first. Empty if the device cannot tell.
    pub stack: Vec<CodeAddress>,
}

/// The reason for a [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum FaultCause {
    /// It used an address that it cannot reach.
    Unreachable(Access, DeviceAddr),
    /// It followed a pointer that it read from memory that was never written.
    PointerNeverWritten,
    /// It followed a pointer that it read from freed memory.
    PointerFromFreedMemory,
    /// It followed a pointer that it read from just outside an allocation.
    PointerFromOutOfBounds,
    /// It used a malformed or misaligned address.
    MalformedAddress,
    /// It used an address that it cannot reach. Hardware does not say which, or how.
    IllegalAddress,
    /// It ran out of stack.
    StackOverflow,
    /// It failed an assertion that raises no signal.
    Assertion,
    /// It raised this signal: it aborted, trapped or divided by zero.
    Signal(i32),
    /// It called `exit` with this status.
    Exit(i32),
}

impl FaultCause {
    /// It ran a trap instruction, which on the host raises `SIGTRAP`.
    pub const TRAP: Self = Self::Signal(5);

    /// Whether a driver would report an exception, and not a memory fault.
    pub fn is_exception(self) -> bool {
        matches!(self, Self::Assertion | Self::Signal(_) | Self::Exit(_))
    }
}

impl From<FaultCause> for DeviceError {
    /// The fault of a device that cannot tell where it happened.
    fn from(cause: FaultCause) -> Self {
        Self::Fault(Arc::new(Fault { cause, stack: Vec::new() }))
    }
}

/// Why a back end could not do what was asked.
#[derive(Clone, Debug, thiserror::Error)]
pub enum DeviceError {
    /// The pool has no room.
    #[error("out of memory")]
    OutOfMemory,
    /// The range is not inside one allocation.
    #[error("the {} bytes at {} are not inside one allocation", .0.len(), .0.start())]
    InvalidRange(DeviceSpan),
    /// The caller broke the method's contract.
    #[error("invalid argument: {0}")]
    InvalidArgument(&'static str),
    /// The image cannot be loaded.
    #[error("cannot load the device image: {0}")]
    BadImage(String),
    /// The image has no such symbol.
    #[error("the device image has no symbol `{0}`")]
    NoSuchSymbol(String),
    /// This device cannot do it.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// A kernel of this stream, or one that cannot be told from it, stopped the device.
    #[error("a kernel faulted")]
    Fault(Arc<Fault>),
    /// A kernel of another stream stopped the device.
    #[error("another kernel faulted")]
    FaultElsewhere(Arc<Fault>),
    /// A sound copy did not take place. The device lives on.
    #[error("the copy failed")]
    CopyFailed,
    /// The device has stopped answering, for good.
    #[error("the device is lost")]
    Lost,
    /// The wait can never end, for this reason. The work stays queued.
    #[error("{0}")]
    Deadlock(String),
    /// The back end itself is broken, or cannot start.
    #[error("{0}")]
    Backend(String),
}
