//! What both sides of a GPU driver agree on: the vendors' C interfaces, their images, and the
//! structures through which an OpenMP kernel is told about its launch.

pub mod cuda;
pub mod declare;
pub mod hsa;
pub mod image;
pub mod openmp;

/// How a simulated driver ends the name of each of its devices.
pub const SIMULATED: &str = "(simulated)";
/// The testbed's kernel: `(from, to, len, add)` sets each of `len` bytes at `to` to the one at `from`
/// plus `add`.
pub const PROBE_KERNEL: &str = "offsim_probe";
