//! A strict simulated GPU.
//!
//! It models memory, not timing or GPU machine code: a kernel is the program's own x86-64 image,
//! run natively. A discrete device runs it in another process, where host memory does not exist;
//! device memory, in turn, cannot be dereferenced by the host.
//!
//! `memory` is the allocator, `executor` the host's side of running kernels, and `kernel` the
//! side that they run on.

mod device;
mod elf;
mod executor;
mod kernel;
mod memory;
mod platform;
mod profile;
mod protocol;

pub use executor::CpuSet;
pub use kernel::process::{device_process_main, is_device_process, refuse_in_kernel};
pub use platform::{DeviceProgram, Isolation, Options, Platform};
pub use profile::Profile;

/// Whether a simulated device can run `image`.
pub fn can_run(image: &[u8]) -> bool {
    elf::is_native(image)
}
