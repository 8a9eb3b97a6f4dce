//! Blocks of memory: what they hold, and who reaches them.

use std::rc::Rc;

use super::order::Access;
use super::{Model, Outcome, defined_if, undefined};
use crate::{Buffer, Device, Features, POINTER, PeerAccess, Pool, Side, Situation, Spot};

const PAGE: usize = 4096;

/// A buffer, or the storage of a mapping.
#[derive(Clone)]
pub(super) struct Block {
    /// Never reused, so a pointer to a block that is gone matches no other.
    pub id: BlockId,
    pub buffer: Option<Buffer>,
    pub pool: Pool,
    pub peers: Vec<Device>,
    pub data: Data,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct BlockId(usize);

/// The value of a pointer. Its offset wraps if it points before its block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Address {
    pub block: BlockId,
    pub offset: usize,
}

/// The contents of some memory.
#[derive(Clone, Default)]
pub(super) struct Data {
    /// `None` where a byte is undefined or part of a pointer.
    pub bytes: Vec<Option<u8>>,
    /// The whole pointers among them, by offset.
    pub pointers: Vec<(usize, Address)>,
}

impl Address {
    pub fn advanced(self, bytes: usize) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self }
    }

    pub fn overlaps(self, len: usize, other: Self, other_len: usize) -> bool {
        self.block == other.block
            && self.offset.max(other.offset) < (self.offset + len).min(other.offset + other_len)
    }
}

impl Data {
    pub fn of(bytes: impl IntoIterator<Item = Option<u8>>) -> Self {
        Self { bytes: bytes.into_iter().collect(), pointers: Vec::new() }
    }

    pub fn undefined(len: usize) -> Self {
        Self::of(vec![None; len])
    }

    pub fn pointer(value: Address) -> Self {
        Self { pointers: vec![(0, value)], ..Self::undefined(POINTER) }
    }
}

impl Model {
    pub(super) fn add_block(&mut self, buffer: Option<Buffer>, pool: Pool, size: usize) -> Address {
        self.blocks_made += 1;
        let (id, data) = (BlockId(self.blocks_made), Data::undefined(size));
        self.blocks.push(Rc::new(Block { id, buffer, pool, peers: Vec::new(), data }));
        Address { block: id, offset: 0 }
    }

    pub(super) fn remove_block(&mut self, id: BlockId) -> Outcome {
        self.access(
            Address { block: id, offset: 0 },
            self.block(id).data.bytes.len(),
            Access::Write,
        )?;
        self.blocks.retain(|block| block.id != id);
        Ok(())
    }

    pub(super) fn block(&self, id: BlockId) -> &Block {
        self.blocks.iter().find(|block| block.id == id).expect("it was just looked up")
    }

    pub(super) fn block_mut(&mut self, id: BlockId) -> &mut Block {
        Rc::make_mut(self.blocks.iter_mut().find(|it| it.id == id).expect("it was just looked up"))
    }

    /// The address of a buffer's own byte.
    pub(super) fn address(&self, buffer: Buffer, offset: usize) -> Outcome<Address> {
        let Some(block) = self.blocks.iter().find(|block| block.buffer == Some(buffer)) else {
            return undefined("the buffer is not allocated");
        };
        defined_if(offset < block.data.bytes.len(), "the offset is outside the buffer")?;
        Ok(Address { block: block.id, offset })
    }

    pub(super) fn locate(&mut self, spot: Spot) -> Outcome<Address> {
        let own = self.address(spot.buffer, spot.offset)?;
        let Some(device) = spot.copy_on else {
            // OpenMP lends an associated buffer to its mapping.
            self.choice_if(self.is_lent(own.block))?;
            return Ok(own);
        };
        self.note(Situation::MappedCopy);
        match self.containing(device, spot.buffer.section(spot.offset, 1)) {
            Some(index) => Ok(self.mappings[index].translate(spot.offset)),
            None => undefined("the byte is not mapped"),
        }
    }

    pub(super) fn fits(&self, at: Address, len: usize) -> bool {
        at.offset.saturating_add(len) <= self.block(at.block).data.bytes.len()
    }

    pub(super) fn locate_range(&mut self, spot: Spot, len: usize) -> Outcome<Address> {
        let at = self.locate(spot)?;
        defined_if(len > 0 && self.fits(at, len), "the range is empty or outside its memory")?;
        Ok(at)
    }

    /// Whether code on `side` may use all `len` bytes.
    pub(super) fn reaches(&mut self, side: Side, at: Address, len: usize) -> Outcome<bool> {
        let block = self.block(at.block);
        let (pool, is_unified) = (block.pool, self.is_unified());
        let is_granted =
            |device| self.traits.peers == PeerAccess::Always || block.peers.contains(device);
        let (reaches, situation) = match (&side, pool) {
            (Side::Host, _) => (pool.owner() == Side::Host || is_unified, None),
            (_, Pool::Pageable) => {
                (self.traits.has(Features::PAGEABLE) || is_unified, Some(Situation::PageableMemory))
            }
            (_, Pool::Pinned(_) | Pool::Managed(_)) => (true, Some(Situation::SharedMemory)),
            _ if pool.owner() == side => (true, Some(Situation::OwnMemory)),
            (Side::Device(device), _) => {
                (is_granted(device) || is_unified, Some(Situation::PeerMemory))
            }
        };
        if let Side::Device(device) = side {
            self.require_device(device)?;
        }
        situation.into_iter().for_each(|situation| self.note(situation));
        let overruns = self.note_if(!self.fits(at, len), Situation::Overrun);
        defined_if(!overruns || pool != Pool::Pageable, "pageable memory has no known end")?;
        // To OpenMP, a device's memory may be within anyone's reach, and be longer than was asked.
        self.choice_if(overruns || matches!(pool, Pool::Device(_)) && pool.owner() != side)?;
        Ok(!self.note_if(!reaches, Situation::Unreachable) && !overruns)
    }

    /// Checks an access against queued work and attached pointers.
    pub(super) fn access(&mut self, at: Address, len: usize, access: Access) -> Outcome {
        let hits_pointer = |slot: Address| slot.overlaps(POINTER, at, len);
        defined_if(
            access == Access::Read || !self.attached_slots().any(hits_pointer),
            "it changes an attached pointer on the device",
        )?;
        self.order_access(at, len, access)
    }

    pub(super) fn load(&mut self, at: Address, len: usize) -> Outcome<Data> {
        self.access(at, len, Access::Read).map(|()| self.get(at, len))
    }

    pub(super) fn store(&mut self, at: Address, data: &Data) -> Outcome {
        self.access(at, data.bytes.len(), Access::Write).map(|()| self.put(at, data))
    }

    /// A load that has been checked.
    pub(super) fn get(&self, at: Address, len: usize) -> Data {
        let Data { bytes, pointers } = &self.block(at.block).data;
        let inside = |&(offset, value): &(usize, Address)| {
            offset.checked_sub(at.offset).filter(|start| start + POINTER <= len).zip(Some(value))
        };
        Data {
            bytes: bytes[at.offset..][..len].to_vec(),
            pointers: pointers.iter().filter_map(inside).collect(),
        }
    }

    /// A store that has been checked.
    pub(super) fn put(&mut self, at: Address, new: &Data) {
        self.note_if(new.bytes.len() > PAGE, Situation::Large);
        let (Data { bytes, pointers }, len) = (&mut self.block_mut(at.block).data, new.bytes.len());
        bytes[at.offset..][..len].copy_from_slice(&new.bytes);
        pointers.retain(|&(offset, _)| !Address { offset, ..at }.overlaps(POINTER, at, len));
        pointers.extend(new.pointers.iter().map(|&(offset, value)| (at.offset + offset, value)));
    }

    pub(super) fn load_pointer(&mut self, at: Address) -> Outcome<Address> {
        match self.load(at, POINTER)?.pointers[..] {
            [(_, value)] => Ok(value),
            _ => undefined("the bytes are not a pointer"),
        }
    }
}
