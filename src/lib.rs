//! An OpenMP offload runtime, a strict simulated GPU, and the checker that judges them.
//!
//! Most users want the `offsim` command. These are the crates that it is made of.

pub use offsim_check as check;
pub use offsim_runtime as runtime;
pub use offsim_sim as sim;
