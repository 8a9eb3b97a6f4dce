//! Notices a kernel that polls memory in a loop of its own, so that it gives up its turn.

use std::hash::BuildHasher;

use offsim_runtime::DeviceAddr;
use rustc_hash::FxBuildHasher;

use crate::Grain;
use crate::schedule::Stall;

/// A loop may poll this many places.
const WATCHED: usize = 8;
/// After so many loads that tell it nothing new, with no store, a kernel seems to be polling.
const SUSPECT: u32 = 64;
/// After so many, it is taken to be waiting for a write.
const CERTAIN: u32 = 1 << 20;
/// A kernel that stores as it polls gives up its turn after so many looks at what others write.
const LOOKS_PER_TURN: u32 = 4096;

#[derive(Default)]
pub struct PollWatch {
    /// Hashes of the last different loads: their address and what they gave.
    seen: [Option<u64>; WATCHED],
    repeats: u32,
    looks: u32,
}

impl PollWatch {
    pub fn stored(&mut self) {
        self.repeats = 0;
    }

    pub fn loaded(&mut self, address: DeviceAddr, bytes: &[u8], grain: Grain) -> Option<Stall> {
        let load = Some(FxBuildHasher.hash_one((address, bytes)));
        if self.seen.contains(&load) {
            self.repeats = self.repeats.saturating_add(1);
        } else {
            self.seen.rotate_right(1);
            (self.seen[0], self.repeats) = (load, 0);
        }
        match self.repeats {
            SUSPECT..=CERTAIN if self.repeats.is_power_of_two() => Some(Stall::Polling),
            // Only after a whole turn, in which it has looked at every watched place.
            repeats if repeats > CERTAIN => {
                repeats.is_multiple_of(SUSPECT).then_some(Stall::Blocked)
            }
            _ if grain == Grain::Fine => self.looked_outside(),
            _ => None,
        }
    }

    pub fn looked_outside(&mut self) -> Option<Stall> {
        self.looks = (self.looks + 1) % LOOKS_PER_TURN;
        (self.looks == 0 && self.repeats < CERTAIN).then_some(Stall::Polling)
    }
}
