//! Which host ranges have a copy on one device.

use super::address_map::{AddressMap, Ranged};
use crate::{DeviceAddr, DeviceSpan, HostAddr, HostSpan, Name, Site};

/// Whose memory a mapping's device side is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// Allocated for the mapping, this many bytes before its start.
    Owned {
        /// Keeps the data aligned as its base requires.
        padding: u16,
    },
    /// Allocated for a pointer that the compiler maps only to attach it.
    PointerSlot,
    /// The host's own bytes, under unified shared memory.
    InPlace,
    /// A `declare target` variable in an image. It stays whatever the counts.
    Declared,
    /// The user's, from `omp_target_associate_ptr`. It stays whatever the counts.
    Associated,
}

/// The references to a mapping.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Those that `exit data` can drop.
    pub dynamic: u32,
    /// Those from `ompx_hold`.
    pub holds: u32,
}

/// A host range and its copy.
#[derive(Clone, Copy, Debug)]
pub struct Mapping {
    /// The host side. Never empty.
    pub host: HostSpan,
    /// The base of the list item that made it.
    pub base: HostAddr,
    /// The start of the device side.
    pub device: DeviceAddr,
    /// Whose memory that is.
    pub storage: Storage,
    /// Its references.
    pub counts: Counts,
    /// The list item that made it.
    pub name: Name,
    /// The construct that made it.
    pub site: &'static Site,
}

impl Mapping {
    /// The device address that corresponds to `address`, which may lie outside the mapping.
    pub fn translate(&self, address: HostAddr) -> DeviceAddr {
        self.device + (address - self.host.start())
    }

    /// The device side.
    pub fn device_span(&self) -> DeviceSpan {
        self.device.span(self.host.len())
    }

    /// Whether it stays with no references.
    pub fn is_permanent(&self) -> bool {
        matches!(self.storage, Storage::Declared | Storage::Associated)
    }

    /// The allocation to free with it.
    pub fn allocation(&self) -> Option<DeviceAddr> {
        match self.storage {
            Storage::Owned { padding } => Some(DeviceAddr(self.device.0 - usize::from(padding))),
            Storage::PointerSlot => Some(self.device),
            Storage::InPlace | Storage::Declared | Storage::Associated => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Attached {
    len: usize,
    value: DeviceAddr,
}

impl Ranged for Mapping {
    fn range_len(&self) -> usize {
        self.host.len()
    }
}

impl Ranged for Attached {
    fn range_len(&self) -> usize {
        self.len
    }
}

/// One device's mappings, which never overlap, and the attached pointers inside them.
#[derive(Clone, Debug, Default)]
pub struct Table {
    mappings: AddressMap<Mapping>,
    attached: AddressMap<Attached>,
}

impl Table {
    /// All mappings, by host address.
    pub fn iter(&self) -> impl Iterator<Item = &Mapping> {
        self.mappings.starting_at(HostAddr(0)).map(|(_, mapping)| mapping)
    }

    /// The mapping that holds the byte at `address`.
    pub fn containing(&self, address: HostAddr) -> Option<&Mapping> {
        let (_, below) = self.mappings.at_or_below(address)?;
        below.host.contains(address).then_some(below)
    }

    /// Whether there is such a one.
    pub fn contains(&self, address: HostAddr) -> bool {
        self.mappings.covers(address)
    }

    /// The mappings that share a byte with `span`, which is not empty, from the highest down.
    pub fn overlapping(&self, span: HostSpan) -> impl Iterator<Item = &Mapping> {
        let mut rest = span;
        std::iter::from_fn(move || {
            let mapping = self.last_overlapping(Some(rest).filter(|rest| !rest.is_empty())?)?;
            rest = HostSpan::between(span.start(), mapping.host.start());
            Some(mapping)
        })
    }

    #[inline]
    fn last_overlapping(&self, span: HostSpan) -> Option<&Mapping> {
        let (_, mapping) = self.mappings.below(span.end())?;
        (mapping.host.end() > span.start()).then_some(mapping)
    }

    /// The mapping that a pointer matches: the one that holds it, or else a neighbour whose
    /// extended range, which reaches to its base, does. A pointer one past the end matches
    /// nothing, as it cannot be told from a pointer to the next object.
    pub fn matching(&self, pointer: HostAddr) -> Option<&Mapping> {
        Self::matching_among(&[self], pointer)
    }

    /// As [`Table::matching`], as if `tables`, which do not overlap, were one.
    pub(super) fn matching_among<'a>(
        tables: &[&'a Self],
        pointer: HostAddr,
    ) -> Option<&'a Mapping> {
        let below = tables.iter().filter_map(|table| table.mappings.at_or_below(pointer));
        let below = below.max_by_key(|&(start, _)| start).map(|(_, mapping)| mapping);
        let from_below =
            |mapping: &&Mapping| pointer < mapping.host.end() || pointer <= mapping.base;
        below.filter(from_below).or_else(|| {
            let next = |table: &&'a Self| table.mappings.starting_at(pointer).next();
            let (_, above) = tables.iter().filter_map(next).min_by_key(|&(start, _)| start)?;
            (above.base <= pointer && !pointer.is_null()).then_some(above)
        })
    }

    /// The mapping through which a kernel reaches a list item.
    pub fn resolve(&self, span: HostSpan) -> Option<&Mapping> {
        if span.is_empty() { self.matching(span.start()) } else { self.last_overlapping(span) }
    }

    /// Enters a mapping that overlaps no other.
    pub fn insert(&mut self, mapping: Mapping) {
        debug_assert!(self.overlapping(mapping.host).next().is_none());
        self.mappings.insert(mapping.host.start(), mapping);
    }

    /// Takes out the mapping that starts at `start`, with its attached pointers.
    pub fn remove(&mut self, start: HostAddr) -> Option<Mapping> {
        let mapping = self.mappings.remove(start)?;
        while let Some((pointer, _)) =
            self.attached.below(mapping.host.end()).filter(|&(pointer, _)| pointer >= start)
        {
            self.attached.remove(pointer);
        }
        Some(mapping)
    }

    /// Sets the counts of the mapping that starts at `start`.
    pub fn set_counts(&mut self, start: HostAddr, counts: Counts) -> Option<&Mapping> {
        let mapping = self.mappings.get_mut(start)?;
        mapping.counts = counts;
        Some(mapping)
    }

    /// Records that the device copy of `pointer` holds `value`.
    pub fn attach(&mut self, pointer: HostSpan, value: DeviceAddr) {
        self.attached.insert(pointer.start(), Attached { len: pointer.len(), value });
    }

    /// What the pointer at `address` is attached to.
    pub fn attached_value(&self, address: HostAddr) -> Option<DeviceAddr> {
        let (pointer, attached) = self.attached.at_or_below(address)?;
        (pointer == address).then_some(attached.value)
    }

    /// Visits the pieces of `span` between attached pointers. Copying only those leaves each
    /// side's pointers right at every moment.
    pub fn for_each_movable(&self, span: HostSpan, mut visit: impl FnMut(HostSpan)) {
        let mut from = span.start();
        let mut piece = |from, to| {
            let piece = HostSpan::between(from, to);
            if !piece.is_empty() {
                visit(piece);
            }
        };
        if !self.attached.is_empty() {
            let straddling = self.attached.below(from).map_or(from, |(start, _)| start);
            let pointers = self.attached.starting_at(straddling);
            for (start, attached) in pointers.take_while(|&(start, _)| start < span.end()) {
                piece(from, start);
                from = from.max(start + attached.len);
            }
        }
        piece(from, span.end());
    }
}
