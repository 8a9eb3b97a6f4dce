//! The side that kernels run on: a device process or, under unified shared memory, threads of
//! the host's own.

mod constants;
mod distribute;
mod faults;
mod gpu_calls;
mod light_loops;
pub mod loader;
mod parallel;
mod placement;
pub mod process;
mod server;
mod teams;

pub use faults::{catch_in_host_process, is_kernel_thread, kernel_tag};
pub use server::start_lane;
