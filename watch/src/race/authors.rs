//! Who has changed one side of a mapping.
//!
//! A copy is stale only for an access that comes after the change. One side may well go on with its
//! own copy while the other is at work, and which of the two runs first must not matter.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::Order;
use super::known::Known;

/// A set of segments.
pub struct Authors {
    segments: Mutex<Known>,
    /// No other set has had it, nor this one before it was last cleared.
    serial: AtomicU64,
}

fn new_serial() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

impl Default for Authors {
    fn default() -> Self {
        Self { segments: Mutex::default(), serial: AtomicU64::new(new_serial()) }
    }
}

impl Authors {
    pub fn clear(&self) {
        *self.segments.lock() = Known::default();
        self.serial.store(new_serial(), Relaxed);
    }

    pub fn join(&self, other: &Self) {
        let theirs = other.segments.lock().clone();
        self.segments.lock().join(&theirs);
    }
}

impl Order {
    /// Whether [`Order::sign`] has nothing to do. It takes no lock.
    #[inline(always)]
    pub(crate) fn has_signed(&self, authors: &Authors) -> bool {
        self.try_on_thread(|thread| thread.has_signed(authors.serial.load(Relaxed)))
    }

    /// Adds what this thread is doing.
    pub(crate) fn sign(&'static self, authors: &Authors) {
        let serial = authors.serial.load(Relaxed);
        self.on_thread(|thread| {
            if let Some(segment) = thread.unless_signed(serial) {
                let mut segments = authors.segments.lock();
                // Whoever comes after this segment comes after those too.
                if thread.strand().known.includes(&segments) {
                    *segments = Known::default();
                }
                segments.add(segment);
            }
        });
    }

    /// Whether this thread comes after all of them.
    pub(crate) fn follows(&'static self, authors: &Authors) -> bool {
        self.on_thread(|thread| thread.strand().known.includes(&authors.segments.lock()))
            == Some(true)
    }
}
