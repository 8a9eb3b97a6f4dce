//! The last copies that took undefined or stale bytes along. They only add to a finding's story,
//! so a torn entry does no harm.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::bytes::Bytes;

const REMEMBERED: usize = 64;

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Carry {
    /// Where the byte was before the first copy.
    pub origin: usize,
    /// The last copy; 0 for a routine.
    pub code: usize,
}

#[repr(C)]
pub struct Carries {
    added: AtomicUsize,
    /// The destination's start and end, then the carry of its first byte.
    entries: [[AtomicUsize; 4]; REMEMBERED],
}

impl Carries {
    pub fn add(&self, destination: &Bytes, Carry { origin, code }: Carry) {
        let entry = &self.entries[self.added.fetch_add(1, Relaxed) % REMEMBERED];
        for (cell, value) in entry.iter().zip([destination.start, destination.end, origin, code]) {
            cell.store(value, Relaxed);
        }
    }

    pub fn find(&self, address: usize) -> Option<Carry> {
        let added = self.added.load(Relaxed);
        (added.saturating_sub(REMEMBERED)..added).rev().find_map(|number| {
            let entry = &self.entries[number % REMEMBERED];
            let [start, end, origin, code] = entry.each_ref().map(|cell| cell.load(Relaxed));
            let carry = || Carry { origin: origin.wrapping_add(address - start), code };
            (start..end).contains(&address).then(carry)
        })
    }
}
