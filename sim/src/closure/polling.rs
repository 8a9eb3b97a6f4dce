//! Notices a kernel that polls memory in a loop of its own, so that it gives up its turn.

use std::hash::BuildHasher;

use offsim_runtime::DeviceAddr;
use rustc_hash::FxBuildHasher;

use crate::schedule::Stall;

/// A loop may poll this many places, and still be seen to learn nothing.
const WATCHED: usize = 8;
/// After so many loads that tell it nothing new, with no store, a kernel seems to be polling.
const SUSPECT: u64 = 64;
/// Any loop may be polling, so a turn has only so many loads. Not fewer, because work that nobody
/// waits for may land between two turns.
const LOADS_PER_TURN: u32 = 1 << 20;
/// A load that tells nothing new, or an acquire, counts as so many.
const REPEAT_WEIGHT: u32 = 256;

pub struct PollWatch {
    /// After so many repeats, the kernel is taken to be waiting for a write.
    limit: u64,
    /// Hashes of the last different loads: their address and what they gave.
    seen: [Option<u64>; WATCHED],
    repeats: u64,
    loads: u32,
}

impl PollWatch {
    pub fn new(limit: u64) -> Self {
        let limit = limit.max(SUSPECT).saturating_add(SUSPECT - 1) / SUSPECT * SUSPECT;
        Self { limit, seen: [None; WATCHED], repeats: 0, loads: 0 }
    }

    pub fn reset(&mut self) {
        *self = Self::new(self.limit);
    }

    pub fn stored(&mut self) {
        self.repeats = 0;
    }

    pub fn loaded(&mut self, address: DeviceAddr, bytes: &[u8]) -> Option<Stall> {
        let load = Some(FxBuildHasher.hash_one((address, bytes)));
        if !self.seen.contains(&load) {
            self.seen.rotate_right(1);
            (self.seen[0], self.repeats) = (load, 0);
            return self.spend(1);
        }
        self.repeats += 1;
        match self.repeats {
            repeats if repeats == SUSPECT || repeats == self.limit => Some(Stall::Polling),
            // Only after a whole turn, in which it has looked at every watched place.
            repeats if repeats > self.limit => {
                repeats.is_multiple_of(SUSPECT).then_some(Stall::Spinning)
            }
            _ => self.spend(REPEAT_WEIGHT),
        }
    }

    pub fn acquired(&mut self) -> Option<Stall> {
        self.spend(REPEAT_WEIGHT).filter(|_| self.repeats < self.limit)
    }

    fn spend(&mut self, loads: u32) -> Option<Stall> {
        self.loads += loads;
        (self.loads >= LOADS_PER_TURN).then(|| {
            self.loads = 0;
            Stall::Polling
        })
    }
}
