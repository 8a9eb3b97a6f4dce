//! Simulated device memory.
//!
//! All of it is backed by one sparse file. The runtime reaches the bytes through a view of that
//! file. Kernels reach them at their device addresses, where only live blocks are mapped.
//! Addresses and backing are handed out separately, so that a freed block's pages can be reused
//! at once while its address stays dead.

mod access;
mod area;
mod arena;
mod backing;
pub mod bulk;
mod cache;
mod extent;
mod extents;
mod heap;
mod locks;
mod next_fit;
pub mod poison;
mod recent;
mod slab;
mod space;
#[cfg(test)]
mod tests;

pub use access::{Address, Bus, Memory, Request};
pub use area::{Allocation, Found, Home};
pub use arena::{Arena, Region, map_file, seal};
pub use extent::{MAX_POISON, PageChange};
pub use heap::Intent;
pub use locks::Lock;
pub use space::Space;
