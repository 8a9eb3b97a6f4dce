//! The allocator of one pool.
//!
//! A guarded block has pages of its own, with an untouchable gap on either side. It can touch only
//! one of the two, and the seed says which. Other blocks share slabs. Either kind has canaries in
//! its padding.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use offsim_process::keys::Key;
use offsim_process::memory::PAGE;
use offsim_runtime::device::{Damage, Noticed};
use offsim_runtime::{DeviceAddr, DeviceSpan};
use rustc_hash::FxHashMap;

use super::area::NO_ALLOCATION;
use super::arena::Region;
use super::backing::Backing;
use super::extent::{Backlog, Content, Extent, MAX_POISON, PageChange};
use super::extents::{Extents, MIN_GAP};
use super::next_fit::NextFit;
use super::poison;
use super::slab::{self, FreeSlots};
use crate::agent::Agents;
use crate::checker::Cell;
use crate::{Error, Guards, Result};

/// Smaller blocks are guarded only within the two budgets below, as a guard costs microseconds.
pub const LARGE: usize = PAGE;
/// The first so many small blocks are guarded.
pub const SMALL_GUARDS: usize = 4096;
/// After those, so many more from each place in the program: a hot loop must not use up the
/// guards of the code that follows it.
pub const SMALL_GUARDS_PER_ORIGIN: usize = 64;
/// Each guarded block takes two of a process's 65,530 mappings. So a block below each of these
/// sizes gets no guard while so many are live, which saves the rest for larger ones.
const LIVE_GUARDS: [(usize, usize); 2] = [(64 << 10, 20_000), (1 << 20, 25_000)];
const MAX_GAP: usize = 64 << 20;

/// The live guarded blocks of all heaps that one process may have to map.
#[derive(Clone, Default)]
pub struct GuardBudget(pub(super) Arc<AtomicUsize>);

impl GuardBudget {
    pub fn new(guards: Guards) -> Self {
        let [.., (_, spent)] = LIVE_GUARDS;
        Self(Arc::new(AtomicUsize::new(if guards == Guards::Canaries { spent } else { 0 })))
    }
}

/// What a copy or fill does with a range.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// It reads the range, or writes only parts of it.
    Keep,
    Overwrite,
    /// It only needs the address, so the range gets neither poison nor pages.
    Locate,
}

#[derive(Clone, Copy)]
enum Side {
    Start,
    End,
}

pub struct Heap {
    region: Region,
    capacity: usize,
    alignment: usize,
    fresh: u8,
    guarded_side: Side,
    /// Those of every extent.
    viewers: Agents,
    /// Keeps the host's threads out of what is mapped in its process only for kernels.
    key: Option<Key>,
    used: usize,
    addresses: NextFit,
    backing: Backing,
    extents: Extents,
    free_slots: FxHashMap<usize, FreeSlots>,
    live_guards: GuardBudget,
    small_guards: usize,
    guards_by_origin: FxHashMap<usize, usize>,
    /// By device.
    backlogs: FxHashMap<usize, Backlog>,
    /// What the checks have found and nobody has taken yet.
    pub damage: Vec<Damage>,
    /// Set when a backlog may have grown.
    pub has_changed_pages: bool,
}

fn gap(len: usize) -> usize {
    (len / 2).clamp(MIN_GAP, MAX_GAP).next_multiple_of(PAGE)
}

impl Heap {
    /// # Safety
    /// The region's arena outlives the heap, and nothing else uses the region.
    pub unsafe fn new(
        region: Region,
        capacity: usize,
        alignment: usize,
        seed: u64,
        viewers: Agents,
        live_guards: GuardBudget,
    ) -> Self {
        Self {
            region,
            capacity,
            alignment,
            fresh: poison::fresh(seed),
            guarded_side: if seed.is_multiple_of(2) { Side::End } else { Side::Start },
            viewers,
            key: None,
            used: 0,
            addresses: NextFit::new(region.address..region.address + region.len),
            backing: Backing::new(region),
            extents: Extents::default(),
            free_slots: FxHashMap::default(),
            live_guards,
            small_guards: 0,
            guards_by_origin: FxHashMap::default(),
            backlogs: FxHashMap::default(),
            damage: Vec::new(),
            has_changed_pages: false,
        }
    }

    /// Puts every block under `key`. Call it before the first allocation.
    pub fn with_key(self, key: Option<Key>) -> Self {
        Self { key, ..self }
    }

    pub fn allocate(&mut self, size: usize, origin: usize) -> Result<DeviceAddr> {
        if size == 0 {
            return Err(Error::InvalidArgument("the size is 0"));
        }
        let charge = size.checked_next_multiple_of(self.alignment).ok_or(Error::OutOfMemory)?;
        if charge > self.capacity - self.used {
            return Err(Error::OutOfMemory);
        }
        let address = match self.grants_guard(size, origin) {
            true => self.allocate_guarded(size),
            false => self.allocate_slot(size),
        };
        address.inspect(|_| self.used += charge).ok_or(Error::OutOfMemory)
    }

    pub fn free(&mut self, address: DeviceAddr) -> Result<()> {
        let Some(extent) = self.extents.at(address) else { return Err(NO_ALLOCATION) };
        let cell = extent
            .cell_at(address)
            .filter(|(block, _)| block.start() == address && !block.is_empty());
        let Some((block, cell)) = cell else { return Err(NO_ALLOCATION) };
        self.damage.extend(extent.check(block, cell, Noticed::WhenFreed));
        self.used -= block.len().next_multiple_of(self.alignment);
        match extent.content {
            Content::Guarded { .. } => self.remove_guarded(cell.start().0),
            Content::Slab { slot, .. } => {
                extent.set_slot(address, 0);
                extent.bytes(cell.start(), cell.end()).fill(poison::FREED);
                self.free_slots.entry(slot).or_default().give_back(address.0);
            }
        }
        Ok(())
    }

    /// The live block that holds `address`.
    pub fn block_at(&mut self, address: DeviceAddr) -> Option<DeviceSpan> {
        let (block, _) = self.extents.at(address)?.cell_at(address)?;
        block.contains(address).then_some(block)
    }

    /// The pages or the slot of the live block that holds `address`.
    pub fn cell_at(&mut self, address: DeviceAddr) -> Option<Cell> {
        let extent = self.extents.at(address)?;
        let (_, span) = extent.cell_at(address).filter(|(block, _)| block.contains(address))?;
        Some(match extent.content {
            Content::Guarded { .. } => Cell::Guarded(span),
            Content::Slab { .. } => Cell::Slot(span),
        })
    }

    /// Where the view shows `span`, if that lies in one live block.
    pub fn open(&mut self, span: DeviceSpan, intent: Intent) -> Option<*mut u8> {
        let extent = self.extents.at(span.start())?;
        extent.cell_at(span.start()).filter(|(block, _)| block.covers(span))?;
        match intent {
            Intent::Keep => extent.poison_around(span.start().span(0), self.fresh),
            Intent::Overwrite => extent.poison_around(span, self.fresh),
            Intent::Locate => {}
        }
        Some(extent.view_of(span.start()) as *mut u8)
    }

    /// The bytes that can still be allocated.
    pub fn room(&self) -> usize {
        self.capacity - self.used
    }

    /// Maps the block at `address` in exactly these processes, beside those that have all blocks.
    /// A slab stays wherever any of its blocks was ever wanted.
    pub fn show(&mut self, address: DeviceAddr, viewers: Agents) -> Result<()> {
        let Some(extent) = self.extents.at(address) else { return Ok(()) };
        let kept = match extent.content {
            Content::Guarded { .. } => self.viewers,
            Content::Slab { .. } => extent.viewers,
        };
        self.has_changed_pages = true;
        extent.set_viewers(viewers | kept, self.fresh, &mut self.backlogs)?;
        // A key is for the whole heap, and a peer's threads do not have it.
        extent.protect(self.key.map(|_| Key::COMMON))
    }

    /// Readies the heap for a kernel of one device process, which must make these changes first.
    pub fn take_changes(&mut self, process: usize, changes: &mut Vec<PageChange>) {
        let Some(backlog) = self.backlogs.get_mut(&process) else { return };
        backlog.seals.sort_unstable_by_key(|pages| pages.start);
        // One call for neighbours costs little more than one for each. Only gaps lie between them.
        backlog.seals.dedup_by(|next, pages| {
            let are_neighbours = !self.extents.any_in(pages.end..next.start);
            if are_neighbours {
                pages.end = pages.end.max(next.end);
            }
            are_neighbours
        });
        let seal =
            |pages: Range<usize>| PageChange::Seal { address: pages.start, len: pages.len() };
        changes.extend(backlog.seals.drain(..).map(seal));
        while let Some(extent) =
            backlog.maps.pop_first().and_then(|address| self.extents.at(DeviceAddr(address)))
        {
            extent.poison_around(extent.span().start().span(0), self.fresh);
            changes.push(PageChange::Map {
                address: extent.address,
                len: extent.len,
                file_offset: extent.view - self.region.view + self.region.file_offset,
                touched: matches!(extent.content, Content::Guarded { .. })
                    && extent.len <= MAX_POISON,
            });
        }
    }

    /// Checks the nearest canaries of the live block at or just after `address`.
    pub fn check_after_kernel(&mut self, address: DeviceAddr) {
        const NEAR: usize = 256;
        let Some(extent) = self.extents.at(address) else { return };
        if let Some((block, cell)) = extent.cell_at(address).filter(|(block, _)| !block.is_empty())
        {
            let near = DeviceSpan::between(DeviceAddr(block.start().0 - NEAR), block.end() + NEAR);
            self.damage.extend(extent.check(block, cell.intersection(near), Noticed::AfterKernel));
        }
    }

    /// Checks every canary and every freed slot.
    pub fn check_all(&mut self) {
        for extent in self.extents.iter() {
            let mut next = extent.span().start();
            while let Some((block, cell)) =
                extent.cell_at(next).filter(|_| next < extent.span().end())
            {
                self.damage.extend(extent.check(block, cell, Noticed::Later));
                next = cell.end();
            }
        }
    }

    fn grants_guard(&mut self, size: usize, origin: usize) -> bool {
        let live = self.live_guards.0.load(Ordering::Relaxed);
        if LIVE_GUARDS.iter().any(|&(below, most)| size < below && live >= most) {
            return false;
        }
        if size >= LARGE {
            return true;
        }
        let (granted, budget) = match self.small_guards < SMALL_GUARDS {
            true => (&mut self.small_guards, SMALL_GUARDS),
            false => (self.guards_by_origin.entry(origin).or_default(), SMALL_GUARDS_PER_ORIGIN),
        };
        *granted += 1;
        *granted <= budget
    }

    fn allocate_guarded(&mut self, size: usize) -> Option<DeviceAddr> {
        let (padded, side) = (size.next_multiple_of(self.alignment), self.guarded_side);
        let block_in = |pages: DeviceSpan| match side {
            Side::Start => pages.start().span(size),
            Side::End => DeviceAddr(pages.end().0 - padded).span(size),
        };
        let extent = self.add_extent(padded.next_multiple_of(PAGE), |pages| Content::Guarded {
            block: block_in(pages),
            needs_poison: true,
        })?;
        let (pages, block) = (extent.span(), block_in(extent.span()));
        extent.bytes(pages.start(), block.start()).fill(poison::CANARY);
        extent.bytes(block.end(), pages.end()).fill(poison::CANARY);
        self.live_guards.0.fetch_add(1, Ordering::Relaxed);
        Some(block.start())
    }

    fn allocate_slot(&mut self, size: usize) -> Option<DeviceAddr> {
        let slot = slab::slot_size(size, self.alignment);
        let address = loop {
            if let Some(address) = self.free_slots.entry(slot).or_default().take(slot) {
                break DeviceAddr(address);
            }
            let chunk = self
                .add_extent(slab::chunk_len(slot), |_| Content::Slab { slot, sizes: Vec::new() })?
                .address;
            self.free_slots.entry(slot).or_default().add_chunk(chunk, slot);
        };
        let extent = self.extents.at(address)?;
        match extent.cell_at(address) {
            Some((freed, cell)) => self.damage.extend(extent.check(freed, cell, Noticed::Later)),
            None => extent.ready_ahead(address, slot),
        }
        extent.set_slot(address, size);
        extent.bytes(address, address + size).fill(self.fresh);
        extent.bytes(address + size, address + slot).fill(poison::CANARY);
        Some(address)
    }

    fn add_extent(
        &mut self,
        len: usize,
        content: impl FnOnce(DeviceSpan) -> Content,
    ) -> Option<&mut Extent> {
        let reserved = self.addresses.take(len + 2 * gap(len))?;
        let address = reserved + gap(len);
        let Some(view) = self.backing.take(len) else {
            self.addresses.give_back(reserved);
            return None;
        };
        self.has_changed_pages = true;
        let content = content(DeviceAddr(address).span(len));
        let mut extent = Extent { address, len, view, content, viewers: Agents::NONE };
        if extent.set_viewers(self.viewers, self.fresh, &mut self.backlogs).is_err() {
            self.addresses.give_back(reserved);
            self.backing.give_back(view, len);
            return None;
        }
        // Without it, a stray access by the host merely goes unseen.
        let _ = extent.protect(self.key);
        Some(self.extents.insert(extent))
    }

    fn remove_guarded(&mut self, address: usize) {
        let Some(mut extent) = self.extents.remove(address) else { return };
        self.live_guards.0.fetch_sub(1, Ordering::Relaxed);
        self.has_changed_pages = true;
        // Pages that stay reachable are never reused.
        if extent.set_viewers(Agents::NONE, self.fresh, &mut self.backlogs).is_ok() {
            self.addresses.give_back(address - gap(extent.len));
            self.backing.give_back(extent.view, extent.len);
        }
    }
}
