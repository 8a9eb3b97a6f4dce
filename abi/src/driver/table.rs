//! Handles. No number is given out twice, so a stale handle, or one of another kind, is always refused.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

/// Above the numbers that stand for default streams, contexts, agents and pools.
static NEXT: AtomicUsize = AtomicUsize::new(0x10_000);

pub struct Table<T>(Mutex<BTreeMap<usize, T>>);

pub fn new_handle() -> usize {
    NEXT.fetch_add(size_of::<usize>(), Ordering::Relaxed)
}

impl<T: Clone> Table<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub fn add(&self, value: T) -> usize {
        self.insert(new_handle(), value)
    }

    pub fn insert(&self, handle: usize, value: T) -> usize {
        self.0.lock().insert(handle, value);
        handle
    }

    pub fn get(&self, handle: usize) -> Option<T> {
        self.0.lock().get(&handle).cloned()
    }

    pub fn remove(&self, handle: usize) -> Option<T> {
        self.0.lock().remove(&handle)
    }

    /// With their handles, oldest first.
    pub fn all(&self, wanted: impl Fn(&T) -> bool) -> Vec<(usize, T)> {
        self.0
            .lock()
            .iter()
            .filter(|(_, it)| wanted(it))
            .map(|(&handle, it)| (handle, it.clone()))
            .collect()
    }

    /// Drops them without the lock.
    pub fn remove_all(&self, wanted: impl Fn(&T) -> bool) {
        self.all(wanted).into_iter().for_each(|(handle, _)| _ = self.remove(handle));
    }
}
