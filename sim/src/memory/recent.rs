//! The allocation that a thread has opened last, which it can use again without a lock.
//!
//! A small fill looks its block up four times, and a lock costs more than all the rest.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

use offsim_runtime::DeviceAddr;

use super::area::Allocation;

/// Changes whenever an allocation of a heap ends or changes. No two heaps share a value.
pub struct Revision(AtomicU64);

/// An allocation that needs no more poison.
#[derive(Clone, Copy)]
pub struct Opened {
    pub allocation: Allocation,
    /// Where the view shows its start.
    pub view: *mut u8,
}

thread_local! {
    static LAST: Cell<Option<(u64, Opened)>> = const { Cell::new(None) };
}

impl Revision {
    pub fn new() -> Self {
        static HEAPS: AtomicU64 = AtomicU64::new(0);
        // As far from all earlier ones as can be.
        Self(AtomicU64::new(HEAPS.fetch_add(1, Ordering::Relaxed).reverse_bits()))
    }

    /// Makes all threads forget. Call it under the heap's lock.
    pub fn advance(&self) {
        self.0.store(self.0.load(Ordering::Relaxed).wrapping_add(1), Ordering::Release);
    }

    /// Call it under the heap's lock.
    pub fn remember(&self, opened: Opened) {
        LAST.set(Some((self.0.load(Ordering::Relaxed), opened)));
    }

    /// The last one, if it holds `address` and still stands.
    #[inline]
    pub fn recall(&self, address: DeviceAddr) -> Option<Opened> {
        let (revision, opened) = LAST.get()?;
        (revision == self.0.load(Ordering::Acquire) && opened.allocation.span.contains(address))
            .then_some(opened)
    }
}
