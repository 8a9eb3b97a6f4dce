//! What offsim needs from the Linux process it lives in: its loaded objects, stacks, fault
//! signals and host OpenMP runtime. Used alike in the user's program and in a device process.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu")))]
compile_error!("offsim runs x86-64 offload images natively, and needs x86-64 Linux with glibc");

pub mod call;
pub mod debugger;
pub mod keys;
pub mod libomp;
pub mod memory;
pub mod objects;
pub mod stack;
pub mod stdio;
pub mod thread;
pub mod trap;
