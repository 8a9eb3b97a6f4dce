//! The host objects whose size checked code has told us.

use parking_lot::Mutex;

use super::ranges::Ranges;
use crate::bytes::Bytes;

const SHARDS: usize = 8;
/// glibc gives each thread's heap such a range, so threads seldom share a lock.
const SHARD_SHIFT: u32 = 26;

/// How an object came to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// By the code at this address.
    Heap(usize),
    Stack,
    Global,
}

#[derive(Default)]
pub struct Objects([Mutex<Ranges<Origin>>; SHARDS]);

impl Objects {
    fn shard(&self, start: usize) -> &Mutex<Ranges<Origin>> {
        &self.0[(start >> SHARD_SHIFT) % SHARDS]
    }

    pub fn is_locked(&self) -> bool {
        self.0.iter().any(Mutex::is_locked)
    }

    pub fn insert(&self, range: Bytes, origin: Origin) {
        self.shard(range.start).lock().insert(range, origin);
    }

    pub fn remove(&self, start: usize) -> Option<Bytes> {
        Some(self.shard(start).lock().remove(start)?.0)
    }

    /// Takes out those that start in `range`, which is part of a stack.
    pub fn remove_frames(&self, range: &Bytes) -> Vec<Bytes> {
        let mut removed = Vec::new();
        let shards = (range.start >> SHARD_SHIFT..=range.end >> SHARD_SHIFT).take(SHARDS);
        for mut shard in shards.map(|number| self.0[number % SHARDS].lock()) {
            let before = removed.len();
            let found = shard.overlapping(range).filter(|(_, origin)| **origin == Origin::Stack);
            removed.extend(found.map(|(object, _)| object));
            removed[before..].iter().for_each(|object| _ = shard.remove(object.start));
        }
        removed
    }

    /// The innermost, should a pool have carved one from another.
    pub fn at(&self, address: usize) -> Option<(Bytes, Origin)> {
        let found = |shard: &Mutex<Ranges<Origin>>| {
            shard.lock().at(address).map(|(range, &origin)| (range, origin))
        };
        self.0.iter().filter_map(found).max_by_key(|(range, _)| range.start)
    }
}
