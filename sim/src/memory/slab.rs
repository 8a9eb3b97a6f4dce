//! Equal slots without guard pages, for blocks beyond the guard budget.

use std::collections::VecDeque;

use offsim_process::memory::PAGE;

/// The least padding after a block.
const MIN_CANARY: usize = 16;
const CHUNK_BYTES: usize = 4 << 20;
/// How many freed bytes of one slot size wait before a slot is reused.
const QUARANTINE_BYTES: usize = 1 << 20;
const MIN_SLOTS: usize = 8;

/// The slot size for a block. Large ones come in few sizes, each at most an eighth too big.
pub fn slot_size(size: usize, alignment: usize) -> usize {
    let needed = size + MIN_CANARY;
    needed.next_multiple_of(alignment.max(needed.next_power_of_two() / 16))
}

/// The length of a chunk of such slots.
pub fn chunk_len(slot: usize) -> usize {
    CHUNK_BYTES.max(slot * MIN_SLOTS).next_multiple_of(PAGE)
}

/// The slots of one size that are not in use, by address.
#[derive(Default)]
pub struct FreeSlots {
    /// The part of the newest chunk that was never handed out.
    untouched: std::ops::Range<usize>,
    quarantine: VecDeque<usize>,
}

impl FreeSlots {
    pub fn add_chunk(&mut self, start: usize, slot: usize) {
        self.untouched = start..start + chunk_len(slot) / slot * slot;
    }

    pub fn take(&mut self, slot: usize) -> Option<usize> {
        if self.quarantine.len() > MIN_SLOTS.max(QUARANTINE_BYTES / slot) {
            return self.quarantine.pop_front();
        }
        let address = self.untouched.start;
        (!self.untouched.is_empty()).then(|| {
            self.untouched.start += slot;
            address
        })
    }

    pub fn give_back(&mut self, address: usize) {
        self.quarantine.push_back(address);
    }
}
