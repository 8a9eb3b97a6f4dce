//! An OpenMP offload runtime, a strict simulated GPU, and the checker that judges them.
//!
//! For C and C++ programs there is the `offsim` command. For Rust tests, start at [`Machine`]:
//!
//! ```
//! use offsim::{Error, Machine, Options, Profile};
//!
//! let gpu = Machine::simulated(Options::new([Profile::hsa()]))?.gpu(0)?;
//! let numbers = gpu.upload(&[1, 2, 3])?;
//! let slice = numbers.slice();
//! let overrun = gpu.run(move |kernel| kernel.set(slice, 3, 4));
//! assert!(matches!(overrun, Err(Error::Fault(_))));
//! # Ok::<(), Error>(())
//! ```
//!
//! [`sim::cuda`] and [`sim::hsa`] have the same model with each vendor's own calls and error codes.
//! With `default-features = false` the command is left out, and building takes only Rust.

pub use offsim_api::*;
pub use offsim_runtime as runtime;
pub use offsim_sim as sim;
