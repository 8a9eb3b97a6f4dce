//! Finds the extent at an address, which every copy, fill and launch does.

use std::collections::BTreeMap;

use offsim_runtime::DeviceAddr;

use super::extent::Extent;

/// The least gap beside an extent. So no aligned range of this size has a part of two.
pub const MIN_GAP: usize = 256 << 10;
const HINTS: usize = 1024;

pub struct Extents {
    slots: Vec<Option<Extent>>,
    free_slots: Vec<u32>,
    by_address: BTreeMap<usize, u32>,
    /// By a hash of the address, the slot that was last found there.
    hints: Box<[u32; HINTS]>,
}

impl Default for Extents {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            free_slots: Vec::new(),
            by_address: BTreeMap::new(),
            hints: Box::new([0; HINTS]),
        }
    }
}

fn hint_of(address: usize) -> usize {
    address / MIN_GAP % HINTS
}

impl Extents {
    /// The one that holds `address`.
    #[inline]
    pub fn at(&mut self, address: DeviceAddr) -> Option<&mut Extent> {
        let mut slot = self.hints[hint_of(address.0)];
        if !self.holds(slot, address) {
            slot = self.search(address)?;
        }
        self.slots[slot as usize].as_mut()
    }

    fn holds(&self, slot: u32, address: DeviceAddr) -> bool {
        matches!(self.slots.get(slot as usize), Some(Some(it)) if it.span().contains(address))
    }

    #[cold]
    fn search(&mut self, address: DeviceAddr) -> Option<u32> {
        let (_, &slot) = self.by_address.range(..=address.0).next_back()?;
        self.hints[hint_of(address.0)] = slot;
        self.holds(slot, address).then_some(slot)
    }

    pub fn insert(&mut self, extent: Extent) -> &mut Extent {
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        self.by_address.insert(extent.address, slot);
        self.hints[hint_of(extent.address)] = slot;
        self.slots[slot as usize].insert(extent)
    }

    /// Takes out the one that starts at `address`.
    pub fn remove(&mut self, address: usize) -> Option<Extent> {
        let slot = self.by_address.remove(&address)?;
        self.free_slots.push(slot);
        self.slots[slot as usize].take()
    }

    /// Whether one starts in this range.
    pub fn any_in(&self, range: std::ops::Range<usize>) -> bool {
        !range.is_empty() && self.by_address.range(range).next().is_some()
    }

    /// All, by address.
    pub fn iter(&self) -> impl Iterator<Item = &Extent> {
        self.by_address.values().filter_map(|&slot| self.slots[slot as usize].as_ref())
    }
}
