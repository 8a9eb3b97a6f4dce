//! Simulated device memory.
//!
//! All of it is backed by one sparse file. The runtime reaches the bytes through a view of that
//! file. Kernels reach them at their device addresses, where only live blocks are mapped.
//! Addresses and backing are handed out separately, so that a freed block's pages can be reused
//! at once while its address stays dead.

mod arena;
mod backing;
mod heap;
mod next_fit;
pub mod poison;
mod slab;
#[cfg(test)]
mod tests;

pub use arena::{Arena, Region, map_file, seal};
pub use heap::{GuardBudget, Heap, Intent, PageChange, Reach};
