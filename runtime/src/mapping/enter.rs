//! Plans the entry to a data environment.

use super::{
    Attach, AttachWhen, Clauses, Counts, MapError, MapItem, MapType, Mapping, Storage, Table,
};
use crate::{DeviceAddr, HostAddr, HostSpan, List, MemoryModel, Name, Site};

/// What x86-64 code may assume of any object, whatever its type says.
const NATURAL_ALIGNMENT: usize = 16;

/// A device address that may not be known until the plan's new mappings have memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// In memory that exists.
    Known(DeviceAddr),
    /// So many bytes, possibly wrapping, from the start of [`EnterPlan::fresh`]`[index]`.
    #[allow(missing_docs)]
    Fresh { index: usize, offset: usize },
}

impl Place {
    /// The address, once `fresh` has memory.
    pub fn resolve(self, fresh: &[Mapping]) -> DeviceAddr {
        match self {
            Self::Known(address) => address,
            Self::Fresh { index, offset } => fresh[index].device + offset,
        }
    }
}

/// A store to the device copy of a pointer.
#[derive(Clone, Copy, Debug)]
pub struct PointerWrite {
    /// The host's pointer or descriptor.
    pub pointer: HostSpan,
    /// Its device copy.
    pub at: Place,
    /// The pointee's copy, or `None` to store the host's value and attach nothing.
    pub value: Option<Place>,
}

/// A list item's index, and the part of it that took a reference, if any did. A target region leaves
/// only that, since the whole could meet another mapping by then.
pub type Shortfall = (usize, Option<HostSpan>);

/// What entering needs, in this order.
#[derive(Debug, Default)]
pub struct EnterPlan {
    /// New mappings. Those that own their storage have no device address yet.
    pub fresh: List<Mapping>,
    /// Copies to the device.
    pub uploads: List<(HostSpan, Place, Name)>,
    /// Pointer attachments.
    pub pointers: Vec<PointerWrite>,
    /// The new counts of existing mappings, by their start.
    pub recounts: List<(HostAddr, Counts)>,
    /// The indices of the empty items that match no mapping, in order.
    pub unmatched: Vec<usize>,
    /// The items that do not count as a whole, by index and in order.
    pub shortfalls: Vec<Shortfall>,
}

/// Plans the entry to a construct at `site`, on a device whose allocations have `alignment`.
///
/// It fills the caller's empty `plan`, which would take as long to return as to make.
pub fn plan_enter(
    table: &Table,
    clauses: &Clauses,
    model: MemoryModel,
    alignment: usize,
    site: &'static Site,
    plan: &mut EnterPlan,
) -> Result<(), Box<MapError>> {
    let mut planner = Planner { table, model, alignment, site, fresh: Table::default(), plan };
    for (index, item) in clauses.items.iter().enumerate().filter(|(_, item)| !item.span.is_empty())
    {
        planner.map(index, item)?;
    }
    // Pointers come last, as they may point into anything that this construct maps.
    for (index, item) in clauses.items.iter().enumerate().filter(|(_, item)| item.span.is_empty()) {
        planner.match_pointer(index, item)?;
    }
    for attach in &clauses.attachments {
        planner.attach(attach);
    }
    plan.shortfalls.extend(plan.unmatched.iter().map(|&index| (index, None)));
    plan.shortfalls.sort_unstable_by_key(|&(index, _)| index);
    // One count for each mapping; a hold wins.
    plan.recounts.sort_unstable_by_key(|&(start, counts)| (start, counts.dynamic));
    plan.recounts.dedup_by_key(|&mut (start, _)| start);
    Ok(())
}

struct Planner<'a> {
    table: &'a Table,
    model: MemoryModel,
    alignment: usize,
    site: &'static Site,
    /// Finds `plan.fresh` by host address. Its device addresses are indices into that list.
    fresh: Table,
    plan: &'a mut EnterPlan,
}

#[derive(Clone, Copy)]
enum Found {
    Existing(Mapping),
    Fresh(Mapping),
}

impl Found {
    fn mapping(&self) -> &Mapping {
        let (Self::Existing(mapping) | Self::Fresh(mapping)) = self;
        mapping
    }

    fn is_fresh(&self) -> bool {
        matches!(self, Self::Fresh(_))
    }

    fn place_of(&self, address: HostAddr) -> Place {
        match self {
            Self::Existing(mapping) => Place::Known(mapping.translate(address)),
            Self::Fresh(mapping) => {
                Place::Fresh { index: mapping.device.0, offset: address - mapping.host.start() }
            }
        }
    }
}

fn counted(counts: Counts, item: &MapItem) -> Counts {
    if item.is(MapType::HOLD) {
        Counts { holds: counts.holds.saturating_add(1), ..counts }
    } else {
        Counts { dynamic: counts.dynamic.saturating_add(1), ..counts }
    }
}

impl Planner<'_> {
    fn map(&mut self, index: usize, item: &MapItem) -> Result<(), Box<MapError>> {
        let existing = self.table.overlapping(item.span).copied().map(Found::Existing);
        let mut overlapping =
            existing.chain(self.fresh.overlapping(item.span).copied().map(Found::Fresh));
        let found = match overlapping.next() {
            Some(found) if found.mapping().host.covers(item.span) => Some(found),
            Some(found) if found.mapping().storage == Storage::InPlace => {
                self.plan.shortfalls.push((index, None));
                return Ok(());
            }
            Some(found) if item.is(MapType::IMPLICIT) && overlapping.next().is_none() => {
                self.plan
                    .shortfalls
                    .push((index, Some(item.span.intersection(found.mapping().host))));
                Some(found)
            }
            Some(found) => {
                return Err(MapError::Conflict { item: *item, existing: *found.mapping() }.into());
            }
            None => None,
        };
        drop(overlapping);
        self.require_presence(item, found)?;
        let found = found.unwrap_or_else(|| self.create(item));
        self.retain(item, found);

        let moves = item.is(MapType::TO) && (found.is_fresh() || item.is(MapType::ALWAYS));
        if moves && found.mapping().storage != Storage::InPlace {
            self.table.for_each_movable(item.span.intersection(found.mapping().host), |piece| {
                self.plan.uploads.push((piece, found.place_of(piece.start()), item.name));
            });
        }
        Ok(())
    }

    fn match_pointer(&mut self, index: usize, item: &MapItem) -> Result<(), Box<MapError>> {
        let found = self.matching(item.span.start());
        self.require_presence(item, found)?;
        match found {
            Some(found) => self.retain(item, found),
            None => self.plan.unmatched.push(index),
        }
        Ok(())
    }

    /// `present` looks at the environment as it was before the construct.
    fn require_presence(&self, item: &MapItem, found: Option<Found>) -> Result<(), Box<MapError>> {
        let satisfied =
            matches!(found, Some(Found::Existing(_))) || self.model == MemoryModel::Unified;
        if item.is(MapType::PRESENT) && !satisfied {
            return Err(MapError::NotPresent(*item).into());
        }
        Ok(())
    }

    fn containing(&self, address: HostAddr) -> Option<Found> {
        let fresh = self.fresh.containing(address).copied().map(Found::Fresh);
        fresh.or_else(|| self.table.containing(address).copied().map(Found::Existing))
    }

    /// What the kernel's arguments and the exit will find, once the new mappings are in the table.
    fn matching(&self, pointer: HostAddr) -> Option<Found> {
        let mapping = Table::matching_among(&[self.table, &self.fresh], pointer)?;
        self.containing(mapping.host.start())
    }

    fn create(&mut self, item: &MapItem) -> Found {
        let (storage, device) = if self.model == MemoryModel::Unified && !item.is(MapType::CLOSE) {
            (Storage::InPlace, DeviceAddr(item.span.start().0))
        } else if item.is(MapType::POINTER_SLOT) {
            (Storage::PointerSlot, DeviceAddr(0))
        } else {
            (Storage::Owned { padding: self.padding(item) }, DeviceAddr(0))
        };
        let mapping = Mapping {
            host: item.span,
            base: item.base,
            device,
            storage,
            counts: counted(Counts::default(), item),
            name: item.name,
            site: self.site,
        };
        let indexed = Mapping { device: DeviceAddr(self.plan.fresh.len()), ..mapping };
        self.plan.fresh.push(mapping);
        self.fresh.insert(indexed);
        Found::Fresh(indexed)
    }

    /// Code that reaches a section or member through its base assumes the base's alignment.
    fn padding(&self, item: &MapItem) -> u16 {
        match item.span.start() - item.base {
            0 => 0,
            offset => {
                let modulus = self.alignment.min(1 << u16::BITS);
                (offset.wrapping_add(item.base.0 % NATURAL_ALIGNMENT) % modulus) as u16
            }
        }
    }

    fn retain(&mut self, item: &MapItem, found: Found) {
        match found {
            Found::Existing(mapping) => {
                self.plan.recounts.push((mapping.host.start(), counted(mapping.counts, item)));
            }
            Found::Fresh(mapping) if item.is(MapType::HOLD) => {
                self.plan.fresh[mapping.device.0].counts = counted(Counts::default(), item);
            }
            Found::Fresh(_) => {}
        }
    }

    fn attach(&mut self, attach: &Attach) {
        let Some(holder) = self.containing(attach.pointer.start()) else { return };
        if holder.mapping().storage == Storage::InPlace
            || !holder.mapping().host.covers(attach.pointer)
        {
            return;
        }
        let pointee = self.matching(attach.pointee);
        let value = pointee.map(|pointee| pointee.place_of(attach.value));
        let applies = match (attach.when, pointee) {
            // The compiler copies nothing into a pointer that it maps only to attach.
            (AttachWhen::Changed, None) => holder.is_fresh(),
            (_, None) => false,
            (AttachWhen::EitherIsNew, Some(pointee)) => holder.is_fresh() || pointee.is_fresh(),
            (AttachWhen::Changed, Some(_)) => {
                self.table.attached_value(attach.pointer.start()).map(Place::Known) != value
            }
            (AttachWhen::Always, Some(_)) => true,
        };
        if applies {
            let at = holder.place_of(attach.pointer.start());
            self.plan.pointers.push(PointerWrite { pointer: attach.pointer, at, value });
        }
    }
}
