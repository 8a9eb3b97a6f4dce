//! What generators and checkers may ask about the state. No rule is here.

use super::Model;
use super::memory::Address;
use crate::{Buffer, Device, Pool, Section, Setup, Spot, Stream, Traits};

impl Model {
    /// What it was made for.
    pub fn traits(&self) -> Traits {
        self.traits
    }

    /// What it was made for.
    pub fn setup(&self) -> Setup {
        self.setup
    }

    /// The scenario's devices.
    pub fn devices(&self) -> impl Iterator<Item = Device> + use<> {
        (0..self.setup.devices as u8).map(Device)
    }

    /// Each buffer, whole, with its pool.
    pub fn buffers(&self) -> impl Iterator<Item = (Section, Pool)> {
        self.blocks
            .iter()
            .filter_map(|it| Some((it.buffer?.section(0, it.data.bytes.len()), it.pool)))
    }

    /// One of [`Model::buffers`].
    pub fn buffer(&self, buffer: Buffer) -> Option<(Section, Pool)> {
        self.buffers().find(|(whole, _)| whole.buffer == buffer)
    }

    /// The host side of each mapping.
    pub fn mapped(&self) -> impl Iterator<Item = (Device, Section)> {
        self.mappings.iter().map(|mapping| (mapping.device, mapping.host))
    }

    /// The streams, with their devices.
    pub fn streams(&self) -> impl Iterator<Item = (Stream, Device)> {
        (0..).zip(&self.order.streams).filter_map(|(n, it)| Some((Stream(n), it.as_ref()?.device)))
    }

    /// Whether a stream has work that the host has not waited for.
    pub fn is_busy(&self, stream: Stream) -> bool {
        self.order.pending.iter().any(|pending| pending.stream == stream)
    }

    /// The start and length of the buffer or mapped copy that holds `spot`.
    pub fn whole(&self, spot: Spot) -> Option<(Spot, usize)> {
        let whole = match spot.copy_on {
            None => self.buffer(spot.buffer)?.0,
            Some(device) => {
                self.mappings[self.containing(device, spot.buffer.section(spot.offset, 1))?].host
            }
        };
        Some((Spot { offset: whole.offset, ..spot }, whole.len))
    }

    /// Where the whole pointers are among `len` bytes from `start`, each with the start of the memory
    /// that it was made from, if that still exists.
    pub fn pointers(&self, start: Spot, len: usize) -> Vec<(Spot, Spot)> {
        let at = match start.copy_on {
            None => self.address(start.buffer, start.offset).ok(),
            Some(device) => self
                .containing(device, start.buffer.section(start.offset, 1))
                .map(|index| self.mappings[index].translate(start.offset)),
        };
        let Some(at) = at else { return Vec::new() };
        let named = |&(offset, value): &(usize, Address)| {
            let offset =
                offset.checked_sub(at.offset).filter(|offset| offset + crate::POINTER <= len)?;
            Some((start.advanced(offset), self.name_of(value)?))
        };
        self.block(at.block).data.pointers.iter().filter_map(named).collect()
    }

    fn name_of(&self, address: Address) -> Option<Spot> {
        let block = self.blocks.iter().find(|block| block.id == address.block)?;
        let copy = self.mappings.iter().find(|mapping| mapping.storage.block == block.id);
        match copy.filter(|_| matches!(block.pool, Pool::Device(_))) {
            Some(mapping) => Some(mapping.host.start().on(mapping.device)),
            None => Some(block.buffer?.at(0)),
        }
    }
}
