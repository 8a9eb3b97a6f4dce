//! The devices' data environments: lookups in them, and association.

use super::memory::{Address, BlockId, Data};
use super::order::Access;
use super::{Model, Outcome, Stop, defined_if, undefined};
use crate::{Device, Features, Section, Side, Situation, Spot, TableRow};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// Its storage is a block of its own.
    Copy,
    /// Its storage is the host's.
    InPlace,
    Associated,
}

#[derive(Clone)]
pub(super) struct Mapping {
    pub device: Device,
    pub host: Section,
    pub base: usize,
    pub kind: Kind,
    pub storage: Address,
    pub references: u32,
    pub holds: u32,
    /// The host offsets of its attached pointers, with the values that the host had then.
    pub attached: Vec<(usize, Address)>,
}

impl Mapping {
    pub fn new(device: Device, host: Section, base: usize, kind: Kind, storage: Address) -> Self {
        Self { device, host, base, kind, storage, references: 0, holds: 0, attached: Vec::new() }
    }

    /// What corresponds to an offset in the host's buffer, which may lie outside the mapping.
    pub fn translate(&self, offset: usize) -> Address {
        self.storage.advanced(offset.wrapping_sub(self.host.offset))
    }
}

impl Model {
    /// Checks that `section` lies in host memory, and gives its start.
    pub(super) fn host_section(&self, section: Section) -> Outcome<Address> {
        let at = self.address(section.buffer, section.offset)?;
        let is_host = self.block(at.block).pool.owner() == Side::Host;
        defined_if(is_host && self.fits(at, section.len), "the range is not host memory")
            .map(|()| at)
    }

    pub(super) fn host_byte(&self, spot: Spot) -> Outcome<Section> {
        defined_if(spot.copy_on.is_none(), "it takes a host pointer")?;
        let byte = spot.buffer.section(spot.offset, 1);
        self.host_section(byte).map(|_| byte)
    }

    pub(super) fn overlapping(&self, device: Device, section: Section) -> Vec<usize> {
        let overlaps = |it: &Mapping| it.device == device && it.host.common(section).is_some();
        (0..self.mappings.len()).filter(|&index| overlaps(&self.mappings[index])).collect()
    }

    pub(super) fn containing(&self, device: Device, section: Section) -> Option<usize> {
        self.mappings.iter().position(|it| it.device == device && it.host.covers(section))
    }

    /// The mapping that a pointer matches: the one that it lies in, or else one whose extended range,
    /// which reaches to its base, it lies in.
    pub(super) fn matching(&mut self, device: Device, pointer: Section) -> Outcome<Option<usize>> {
        let Section { buffer, offset, .. } = pointer;
        if let Some(index) = self.containing(device, buffer.section(offset, 1)) {
            self.note(Situation::PointerInside);
            return Ok(Some(index));
        }
        let mut found = None;
        for index in self.overlapping(device, buffer.section(0, usize::MAX)) {
            let (range, base) = (self.mappings[index].host.range(), self.mappings[index].base);
            // Whether a pointer just past the end matches is open, and offsim says no.
            self.choice_if(offset == range.end)?;
            let (gap, situation) = match offset {
                _ if (base..range.start).contains(&offset) => {
                    (offset..range.start, Situation::PointerBefore)
                }
                _ if (range.end..=base).contains(&offset) => {
                    (range.end..offset, Situation::PointerAfter)
                }
                _ => continue,
            };
            let is_nearest =
                self.overlapping(device, buffer.section(gap.start, gap.len())).is_empty();
            defined_if(is_nearest && found.is_none(), "the pointer could match several mappings")?;
            self.note(situation);
            found = Some(index);
        }
        self.note_if(found.is_none(), Situation::PointerUnmatched);
        Ok(found)
    }

    pub(super) fn attached_slots(&self) -> impl Iterator<Item = Address> {
        self.mappings
            .iter()
            .flat_map(|it| it.attached.iter().map(|&(offset, _)| it.translate(offset)))
    }

    /// Whether a block is the storage of an association.
    pub(super) fn is_lent(&self, block: BlockId) -> bool {
        self.mappings.iter().any(|it| it.kind == Kind::Associated && it.storage.block == block)
    }

    /// A device's mappings, by buffer and offset.
    pub fn table(&self, device: Device) -> Vec<TableRow> {
        let row = |mapping: &Mapping| TableRow {
            section: mapping.host,
            references: (mapping.kind != Kind::Associated).then_some(mapping.references),
            holds: mapping.holds,
        };
        let mut rows: Vec<_> =
            self.mappings.iter().filter(|it| it.device == device).map(row).collect();
        rows.sort_unstable();
        rows
    }

    pub(super) fn associate(&mut self, device: Device, host: Section, storage: Spot) -> Outcome {
        self.note(Situation::Associate);
        self.host_section(host)?;
        defined_if(host.len > 0 && storage.copy_on.is_none(), "it takes bytes, and a buffer")?;
        let storage = self.address(storage.buffer, storage.offset)?;
        if !self.reaches(Side::Device(device), storage, host.len)? {
            return self.refuse(Situation::Refused);
        }
        let is_own = self.block(storage.block).pool.owner() == Side::Device(device);
        defined_if(is_own, "the storage is not the device's own")?;

        if let Some(&index) = self.overlapping(device, host).first() {
            let old = &self.mappings[index];
            let (is_again, old) = (old.kind == Kind::Associated && old.host == host, old.storage);
            return match self.note_if(is_again, Situation::AssociateAgain) {
                true if old == storage => Ok(()),
                true => Err(Stop::Refused),
                false => self.refuse(Situation::Conflict),
            };
        }
        let shares = |it: &Mapping| it.storage.overlaps(it.host.len, storage, host.len);
        defined_if(!self.mappings.iter().any(shares), "two associations share storage")?;
        self.mappings.push(Mapping::new(device, host, host.offset, Kind::Associated, storage));
        self.invalidate(storage, host.len)
    }

    pub(super) fn disassociate(&mut self, device: Device, host: Spot) -> Outcome {
        self.note(Situation::Disassociate);
        self.require_device(device)?;
        let Some(index) = self.containing(device, self.host_byte(host)?) else {
            return self.refuse(Situation::Absent);
        };
        let mapping = self.mappings.remove(index);
        if mapping.kind != Kind::Associated || mapping.host.offset != host.offset {
            return self.refuse(Situation::Refused);
        }
        if mapping.holds > 0 {
            return self.refuse(Situation::HoldKeeps);
        }
        self.invalidate(mapping.storage, mapping.host.len)
    }

    /// OpenMP lets an association spoil its storage, as it begins and as it ends. offsim does not.
    fn invalidate(&mut self, storage: Address, len: usize) -> Outcome {
        match self.traits.has(Features::CHOICES) {
            true => self.access(storage, len, Access::Write),
            false => self.store(storage, &Data::undefined(len)),
        }
    }

    /// Where a kernel's captured pointer leads.
    pub(super) fn captured(&mut self, device: Device, spot: Spot, len: usize) -> Outcome<Address> {
        let section = Section { len, ..self.host_byte(spot)? };
        match self.matching(device, section)? {
            None => self.host_section(section),
            Some(index) if self.mappings[index].host.covers(section) => {
                Ok(self.mappings[index].translate(spot.offset))
            }
            Some(_) => undefined("the kernel would leave the mapping"),
        }
    }
}
