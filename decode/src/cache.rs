//! Remembers what was made from a program's constants.

use std::hash::{BuildHasher, Hash};
use std::sync::atomic::{AtomicPtr, Ordering};

use parking_lot::RwLock;
use rustc_hash::{FxBuildHasher, FxHashMap};

const RECENT: usize = 512;

/// By addresses in the program, so valid only until a library is unloaded.
pub struct AddressCache<K: 'static, V: 'static> {
    /// Entries are never freed, so that a reader of `recent` needs no lock.
    all: RwLock<FxHashMap<K, &'static (K, V)>>,
    /// By hash, null or one of `all`. Changed only under its lock.
    recent: [AtomicPtr<(K, V)>; RECENT],
}

impl<K: Copy + Eq + Hash + Sync, V: Copy + Sync> AddressCache<K, V> {
    /// An empty one.
    #[allow(clippy::new_without_default, reason = "it is only for statics")]
    pub const fn new() -> Self {
        Self {
            all: RwLock::new(FxHashMap::with_hasher(FxBuildHasher)),
            recent: [const { AtomicPtr::new(std::ptr::null_mut()) }; RECENT],
        }
    }

    /// Forgets all.
    pub fn clear(&self) {
        let mut all = self.all.write();
        all.clear();
        self.recent.iter().for_each(|slot| slot.store(std::ptr::null_mut(), Ordering::Release));
    }

    /// What is known for `key`, or else what `make` gives.
    #[inline]
    pub fn get_or(&self, key: K, make: impl FnOnce() -> V) -> V {
        let slot = &self.recent[FxBuildHasher.hash_one(key) as usize % RECENT];
        // SAFETY: it is null, or a leaked entry that never changes.
        match unsafe { slot.load(Ordering::Acquire).as_ref() } {
            Some(&(known, value)) if known == key => value,
            _ => self.refill(slot, key, make),
        }
    }

    #[cold]
    fn refill(&self, slot: &AtomicPtr<(K, V)>, key: K, make: impl FnOnce() -> V) -> V {
        let remember = |entry: &'static (K, V)| {
            slot.store(std::ptr::from_ref(entry).cast_mut(), Ordering::Release);
            entry.1
        };
        if let Some(&entry) = self.all.read().get(&key) {
            return remember(entry);
        }
        let value = make();
        remember(self.all.write().entry(key).or_insert_with(|| Box::leak(Box::new((key, value)))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn makes_each_value_once_until_it_is_cleared() {
        static CACHE: AddressCache<usize, usize> = AddressCache::new();
        let keys = 0..4 * RECENT;
        for made in [1, 2] {
            assert!(keys.clone().all(|key| CACHE.get_or(key, || key + made) == key + 1));
        }
        CACHE.clear();
        assert!(keys.rev().all(|key| CACHE.get_or(key, || key + 3) == key + 3));
    }
}
