//! A run of mapped pages: the blocks in it, and the processes that see it.

use offsim_process::keys::Key;
use offsim_runtime::device::{Damage, DamageKind, Noticed};
use offsim_runtime::{DeviceAddr, DeviceSpan};
use rustc_hash::FxHashMap;

use super::arena::{map_alias, seal};
use super::bulk::{self, READY_AHEAD};
use super::poison::{self, Bytes};
use crate::agent::Agents;
use crate::{Error, Result};

/// Only the start of a larger block is poisoned, so that an untouched giant stays cheap.
pub const MAX_POISON: usize = 256 << 20;

/// What a device process must do to its address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum PageChange {
    Map { address: usize, len: usize, file_offset: usize, touched: bool },
    Seal { address: usize, len: usize },
}

/// The changes that one device process has not made yet.
#[derive(Default)]
pub struct Backlog {
    pub seals: Vec<std::ops::Range<usize>>,
    /// The addresses of extents.
    pub maps: std::collections::BTreeSet<usize>,
}

/// Mapped pages with a gap on either side.
pub struct Extent {
    pub address: usize,
    pub len: usize,
    pub view: usize,
    pub content: Content,
    /// The processes that have it at its address: the host's, and those of devices.
    pub viewers: Agents,
}

pub enum Content {
    /// Poisoning waits for the first use, as an upload often replaces every byte.
    Guarded { block: DeviceSpan, needs_poison: bool },
    /// The size of the block in each slot that was ever used; 0 once it is freed.
    Slab { slot: usize, sizes: Vec<usize> },
}

/// A slab is far smaller than 4 GiB, and a narrow division is several times as fast.
fn slot_index(offset: usize, slot: usize) -> usize {
    (offset as u32 / slot as u32) as usize
}

impl Extent {
    pub fn span(&self) -> DeviceSpan {
        DeviceAddr(self.address).span(self.len)
    }

    pub fn view_of(&self, address: DeviceAddr) -> usize {
        self.view + (address.0 - self.address)
    }

    pub fn bytes(&self, from: DeviceAddr, to: DeviceAddr) -> Bytes {
        let span = DeviceSpan::between(from, to);
        assert!(self.span().covers(span));
        // SAFETY: the range is in this extent, whose pages lie in the view of a live arena.
        unsafe { Bytes::new(self.view_of(from), span.len()) }
    }

    /// The block whose pages or slot hold `address`, empty if freed, and those pages or that slot.
    pub fn cell_at(&self, address: DeviceAddr) -> Option<(DeviceSpan, DeviceSpan)> {
        match &self.content {
            Content::Guarded { block, .. } => Some((*block, self.span())),
            Content::Slab { slot, sizes } => {
                let index = slot_index(address.0 - self.address, *slot);
                let start = DeviceAddr(self.address + index * slot);
                Some((start.span(*sizes.get(index)?), start.span(*slot)))
            }
        }
    }

    pub fn set_slot(&mut self, address: DeviceAddr, size: usize) {
        if let Content::Slab { slot, sizes } = &mut self.content {
            let index = slot_index(address.0 - self.address, *slot);
            sizes.resize(sizes.len().max(index + 1), 0);
            sizes[index] = size;
        }
    }

    /// Gives pages to the slots that follow a new one, now and then.
    pub fn ready_ahead(&self, address: DeviceAddr, slot: usize) {
        let offset = address.0 - self.address;
        if offset >= READY_AHEAD && offset % READY_AHEAD < slot {
            bulk::populate(self.view_of(address), READY_AHEAD.min(self.len - offset));
        }
    }

    /// Poisons a fresh guarded block, but for the part that is about to be overwritten.
    #[inline]
    pub fn poison_around(&mut self, spared: DeviceSpan, fresh: u8) {
        if let Content::Guarded { block, needs_poison } = &mut self.content
            && std::mem::take(needs_poison)
        {
            let block = block.start().span(block.len().min(MAX_POISON));
            for written in
                [block, DeviceSpan::between(block.end().max(spared.start()), spared.end())]
            {
                if written.len() >= READY_AHEAD {
                    bulk::populate(self.view_of(written.start()), written.len());
                }
            }
            self.bytes(block.start(), spared.start().min(block.end())).fill(fresh);
            self.bytes(spared.end().max(block.start()), block.end()).fill(fresh);
        }
    }

    /// Maps or seals it at once for the host, and notes that for device processes to do.
    pub fn set_viewers(
        &mut self,
        viewers: Agents,
        fresh: u8,
        backlogs: &mut FxHashMap<usize, Backlog>,
    ) -> Result<()> {
        let (gained, lost) = (viewers - self.viewers, self.viewers - viewers);
        let Self { address, len, view, .. } = *self;
        if gained.contains(Agents::HOST) {
            self.poison_around(DeviceAddr(address).span(0), fresh);
            // SAFETY: both ranges are this extent's, in a live arena.
            unsafe { map_alias(view, address, len) }.map_err(|_| Error::OutOfMemory)?;
        }
        for device in gained.gpus() {
            backlogs.entry(device).or_default().maps.insert(address);
        }
        for device in lost.gpus() {
            let backlog = backlogs.entry(device).or_default();
            if !backlog.maps.remove(&address) {
                backlog.seals.push(address..address + len);
            }
        }
        self.viewers = viewers;
        if lost.contains(Agents::HOST) {
            // SAFETY: the range is this extent's.
            unsafe { seal(address, len) }.map_err(|_| Error::OutOfMemory)?;
        }
        Ok(())
    }

    /// Puts it under a key in the host's process, where it is mapped if there is one.
    pub fn protect(&self, key: Option<Key>) -> Result<()> {
        // SAFETY: the pages are this extent's, and the runtime reaches them through the view.
        let protected = key.map(|key| unsafe { key.protect(self.address, self.len) });
        protected.unwrap_or(Ok(())).map_err(|_| Error::OutOfMemory)
    }

    /// Checks, and mends, the bytes of `cell` that are not `block`'s.
    pub fn check(&self, block: DeviceSpan, cell: DeviceSpan, noticed: Noticed) -> Option<Damage> {
        let (kind, expected) = match block.is_empty() {
            true => (DamageKind::AfterFree, poison::FREED),
            false => (DamageKind::Overrun, poison::CANARY),
        };
        let mend = |from, to| self.bytes(from, to).mend(expected).map(|offset| from + offset);
        let address = mend(block.end(), cell.end()).or(mend(cell.start(), block.start()))?;
        Some(Damage { address, allocation: block.start(), kind, noticed })
    }
}
