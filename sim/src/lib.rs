//! A strict simulated GPU: a model of CUDA's and HSA's memory and ordering, not of timing or GPU
//! machine code.
//!
//! A [`Platform`] is a machine's worth of devices, each made from a [`Profile`]. It has three faces:
//!
//! - [`cuda::Cuda`] and [`hsa::Hsa`], with each vendor's calls, rules and error codes;
//! - [`Platform::devices`], the runtime's vendor-neutral [`Device`](offsim_runtime::Device).
//!
//! Queued work lands when the [`Schedule`] says. A kernel is a Rust closure whose accesses are
//! checked (see [`Kernel`]) or, on a platform [for native kernels](Platform::for_native_kernels), a
//! program's own x86-64 image.

mod agent;
#[doc(hidden)] // For offsim's own crates, as are the hidden items below.
pub mod checker;
mod closure;
pub mod cuda;
mod device;
mod dice;
#[doc(hidden)] // Public only to be fuzzed.
pub mod elf;
mod error;
mod executor;
pub mod hsa;
mod inject;
mod kernel;
mod memory;
mod native;
mod options;
mod platform;
mod probe;
mod profile;
mod protocol;
mod schedule;
mod transfer;
mod twin;
mod work;

pub use agent::Agent;
pub use closure::{Kernel, Slice};
pub use dice::Dice;
pub use error::{Actor, DriverError, Error, Problem, Result, Violation};
pub use inject::{Failure, Injected, Injection, Trigger};
pub use memory::Address;
pub use options::{Guards, Options, Schedule, UnifiedMemory};
pub use platform::{Hold, Platform};
pub use profile::{Availability, Grain, PoolKind, Profile, ProfileError, Vendor};
pub use schedule::{CALLS_PER_DRAIN, Operation, OperationKind, POLLS_PER_STEP};
pub use twin::{Dispatch, Twin};
#[doc(hidden)]
pub use {
    closure::panic_message,
    executor::CpuSet,
    kernel::is_kernel_thread,
    kernel::process::{device_process_main, is_device_process, refuse_in_kernel},
    native::DeviceProgram,
    probe::PROBE_IMAGE,
};

/// Whether a simulated device can run `image`.
pub fn can_run(image: &[u8]) -> bool {
    elf::is_native(image)
}
