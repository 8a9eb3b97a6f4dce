//! Remembers what was made from a program's constants.

use parking_lot::RwLock;
use rustc_hash::{FxBuildHasher, FxHashMap};

/// By addresses in the program, so valid only until a library is unloaded.
pub struct AddressCache<K, V>(RwLock<FxHashMap<K, V>>);

impl<K: Eq + std::hash::Hash, V: Copy> AddressCache<K, V> {
    /// An empty one.
    #[allow(clippy::new_without_default, reason = "it is only for statics")]
    pub const fn new() -> Self {
        Self(RwLock::new(FxHashMap::with_hasher(FxBuildHasher)))
    }

    /// Forgets all.
    pub fn clear(&self) {
        self.0.write().clear();
    }

    /// What is known for `key`, or else what `make` gives.
    pub fn get_or(&self, key: K, make: impl FnOnce() -> V) -> V {
        if let Some(&value) = self.0.read().get(&key) {
            return value;
        }
        let value = make();
        *self.0.write().entry(key).or_insert(value)
    }
}
