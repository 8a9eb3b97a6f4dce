//! A safe API for putting a simulated GPU under Rust tests.
//!
//! ```
//! # use offsim_api::{Machine, Options, Profile};
//! let machine = Machine::simulated(Options::new([Profile::cuda()]))?;
//! let gpu = machine.gpu(0)?;
//! let numbers = gpu.upload(&[1, 2, 3])?;
//!
//! let (stream, slice) = (gpu.stream()?, numbers.slice());
//! stream.launch(move |kernel| {
//!     for index in 0..slice.len() {
//!         let number = kernel.get(slice, index);
//!         kernel.set(slice, index, number * 10);
//!     }
//! })?;
//! // By default work lands as late as it may.
//! assert_eq!(numbers.to_vec()?, [1, 2, 3]);
//! stream.synchronize()?;
//! assert_eq!(numbers.to_vec()?, [10, 20, 30]);
//! # Ok::<(), offsim_api::Error>(())
//! ```
//!
//! A [`Machine`] shares nothing with any other, so parallel tests each make their own.

mod buffer;
mod error;
mod explore;
mod gpu;
mod machine;
mod mapped;
mod stream;

pub use buffer::{Buffer, Part};
pub use bytemuck::{Pod, Zeroable};
pub use error::{Error, Result};
pub use explore::{FailedSeeds, explore};
pub use gpu::Gpu;
pub use machine::Machine;
pub use mapped::Mapped;
pub use offsim_runtime::device::Pool;
pub use offsim_runtime::mapping::MapType;
pub use offsim_runtime::{Device, MemoryModel};
pub use offsim_sim::{
    Availability, Failure, Hold, Injection, Kernel, Options, Problem, Profile, Schedule, Slice,
    Trigger, Violation,
};
pub use stream::{Event, Stream};
