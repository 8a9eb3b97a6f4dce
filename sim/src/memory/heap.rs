//! The allocator of one pool.
//!
//! A guarded block has pages of its own, with an untouchable gap on either side. It can touch only
//! one of the two, and the seed says which. Other blocks share slabs. Either kind has canaries in
//! its padding.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use offsim_process::memory::PAGE;
use offsim_runtime::device::{Damage, DamageKind, DeviceError, Noticed};
use offsim_runtime::{DeviceAddr, DeviceSpan};
use rustc_hash::FxHashMap;

use super::arena::{Region, map_alias, seal};
use super::backing::Backing;
use super::next_fit::NextFit;
use super::poison::{self, Bytes};
use super::slab::{self, FreeSlots};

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
const MIN_GAP: usize = 256 << 10;
const MAX_GAP: usize = 64 << 20;
/// Only the start of a larger block is poisoned, so that an untouched giant stays cheap.
const MAX_POISON: usize = 256 << 20;

/// The live guarded blocks of all heaps that one process may have to map.
#[derive(Clone, Default)]
pub struct GuardBudget(pub(super) Arc<AtomicUsize>);

/// Which processes have a heap's blocks at their addresses.
#[derive(Clone, Copy)]
pub struct Reach {
    pub host: bool,
    pub device_processes: usize,
}

/// What a copy or fill does with a range.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// It reads the range, or writes only parts of it.
    Keep,
    Overwrite,
}

/// What a device process must do to its address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum PageChange {
    Map { address: usize, len: usize, file_offset: usize, touched: bool },
    Seal { address: usize, len: usize },
}

/// The changes that one device process has not made yet.
#[derive(Clone, Default)]
struct Backlog {
    seals: Vec<PageChange>,
    /// The addresses of extents.
    maps: std::collections::BTreeSet<usize>,
}

/// Mapped pages with a gap on either side.
struct Extent {
    address: usize,
    len: usize,
    view: usize,
    content: Content,
}

enum Content {
    /// Poisoning waits for the first use, as an upload often replaces every byte.
    Guarded { block: DeviceSpan, needs_poison: bool },
    /// The size of the block in each slot that was ever used; 0 once it is freed.
    Slab { slot: usize, sizes: Vec<usize> },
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
    reach: Reach,
    used: usize,
    addresses: NextFit,
    backing: Backing,
    extents: BTreeMap<usize, Extent>,
    free_slots: FxHashMap<usize, FreeSlots>,
    live_guards: GuardBudget,
    small_guards: usize,
    guards_by_origin: FxHashMap<usize, usize>,
    backlogs: Vec<Backlog>,
    /// What the checks have found and nobody has taken yet.
    pub damage: Vec<Damage>,
}

fn gap(len: usize) -> usize {
    (len / 2).clamp(MIN_GAP, MAX_GAP).next_multiple_of(PAGE)
}

impl Extent {
    fn span(&self) -> DeviceSpan {
        DeviceAddr(self.address).span(self.len)
    }

    fn view_of(&self, address: DeviceAddr) -> usize {
        self.view + (address.0 - self.address)
    }

    fn bytes(&self, from: DeviceAddr, to: DeviceAddr) -> Bytes {
        let span = DeviceSpan::between(from, to);
        assert!(self.span().covers(span));
        // SAFETY: the range is in this extent, whose pages lie in the view of a live arena.
        unsafe { Bytes::new(self.view_of(from), span.len()) }
    }

    /// The block whose pages or slot hold `address`, empty if freed, and those pages or that slot.
    fn cell_at(&self, address: DeviceAddr) -> Option<(DeviceSpan, DeviceSpan)> {
        match &self.content {
            Content::Guarded { block, .. } => Some((*block, self.span())),
            Content::Slab { slot, sizes } => {
                let index = (address.0 - self.address) / slot;
                let start = DeviceAddr(self.address + index * slot);
                Some((start.span(*sizes.get(index)?), start.span(*slot)))
            }
        }
    }

    fn set_slot(&mut self, address: DeviceAddr, size: usize) {
        if let Content::Slab { slot, sizes } = &mut self.content {
            let index = (address.0 - self.address) / *slot;
            sizes.resize(sizes.len().max(index + 1), 0);
            sizes[index] = size;
        }
    }

    /// Poisons a fresh guarded block, but for the part that is about to be overwritten.
    fn poison_around(&mut self, spared: DeviceSpan, fresh: u8) {
        if let Content::Guarded { block, needs_poison } = &mut self.content
            && std::mem::take(needs_poison)
        {
            let block = block.start().span(block.len().min(MAX_POISON));
            self.bytes(block.start(), spared.start().min(block.end())).fill(fresh);
            self.bytes(spared.end().max(block.start()), block.end()).fill(fresh);
        }
    }

    /// Checks, and mends, the bytes of `cell` that are not `block`'s.
    fn check(&self, block: DeviceSpan, cell: DeviceSpan, noticed: Noticed) -> Option<Damage> {
        let (kind, expected) = match block.is_empty() {
            true => (DamageKind::AfterFree, poison::FREED),
            false => (DamageKind::Overrun, poison::CANARY),
        };
        let mend = |from, to| self.bytes(from, to).mend(expected).map(|offset| from + offset);
        let address = mend(block.end(), cell.end()).or(mend(cell.start(), block.start()))?;
        Some(Damage { address, allocation: block.start(), kind, noticed })
    }
}

impl Heap {
    /// # Safety
    /// The region's arena outlives the heap, and nothing else uses the region.
    pub unsafe fn new(
        region: Region,
        capacity: usize,
        alignment: usize,
        seed: u64,
        reach: Reach,
        live_guards: GuardBudget,
    ) -> Self {
        Self {
            region,
            capacity,
            alignment,
            fresh: poison::fresh(seed),
            guarded_side: if seed.is_multiple_of(2) { Side::End } else { Side::Start },
            reach,
            used: 0,
            addresses: NextFit::new(region.address..region.address + region.len),
            backing: Backing::new(region),
            extents: BTreeMap::new(),
            free_slots: FxHashMap::default(),
            live_guards,
            small_guards: 0,
            guards_by_origin: FxHashMap::default(),
            backlogs: vec![Backlog::default(); reach.device_processes],
            damage: Vec::new(),
        }
    }

    pub fn allocate(&mut self, size: usize, origin: usize) -> Result<DeviceAddr, DeviceError> {
        if size == 0 {
            return Err(DeviceError::InvalidArgument("the size is 0"));
        }
        if size > self.capacity - self.used {
            return Err(DeviceError::OutOfMemory);
        }
        let address = match self.grants_guard(size, origin) {
            true => self.allocate_guarded(size),
            false => self.allocate_slot(size),
        };
        address.inspect(|_| self.used += size).ok_or(DeviceError::OutOfMemory)
    }

    pub fn free(&mut self, address: DeviceAddr) -> Result<(), DeviceError> {
        let unknown = DeviceError::InvalidArgument("no allocation starts at the address");
        let Some(extent) = extent_at(&mut self.extents, address) else { return Err(unknown) };
        let cell = extent
            .cell_at(address)
            .filter(|(block, _)| block.start() == address && !block.is_empty());
        let (block, cell) = cell.ok_or(unknown)?;
        self.damage.extend(extent.check(block, cell, Noticed::WhenFreed));
        self.used -= block.len();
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
        let (block, _) = extent_at(&mut self.extents, address)?.cell_at(address)?;
        block.contains(address).then_some(block)
    }

    /// Where the view shows `span`, if that lies in one live block.
    pub fn open(&mut self, span: DeviceSpan, intent: Intent) -> Option<*mut u8> {
        let extent = extent_at(&mut self.extents, span.start())?;
        extent.cell_at(span.start()).filter(|(block, _)| block.covers(span))?;
        let spared = if intent == Intent::Overwrite { span } else { span.start().span(0) };
        extent.poison_around(spared, self.fresh);
        Some(extent.view_of(span.start()) as *mut u8)
    }

    /// Readies the heap for a kernel of one device process, which must make these changes first.
    pub fn take_changes(&mut self, process: usize, changes: &mut Vec<PageChange>) {
        let backlog = &mut self.backlogs[process];
        changes.append(&mut backlog.seals);
        while let Some(extent) =
            backlog.maps.pop_first().and_then(|address| self.extents.get_mut(&address))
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
        let Some(extent) = extent_at(&mut self.extents, address) else { return };
        if let Some((block, cell)) = extent.cell_at(address).filter(|(block, _)| !block.is_empty())
        {
            let near = DeviceSpan::between(DeviceAddr(block.start().0 - NEAR), block.end() + NEAR);
            self.damage.extend(extent.check(block, cell.intersection(near), Noticed::AfterKernel));
        }
    }

    /// Checks every canary and every freed slot.
    pub fn check_all(&mut self) {
        for extent in self.extents.values() {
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
        let (padded, host_reaches, fresh) =
            (size.next_multiple_of(self.alignment), self.reach.host, self.fresh);
        let side = self.guarded_side;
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
        if host_reaches {
            extent.poison_around(block.start().span(0), fresh);
        }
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
        let extent = extent_at(&mut self.extents, address)?;
        if let Some((freed, cell)) = extent.cell_at(address) {
            self.damage.extend(extent.check(freed, cell, Noticed::Later));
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
        // SAFETY: both ranges are in this heap's region, and were free.
        if self.reach.host && unsafe { map_alias(view, address, len) }.is_err() {
            self.addresses.give_back(reserved);
            self.backing.give_back(view, len);
            return None;
        }
        for backlog in &mut self.backlogs {
            backlog.maps.insert(address);
        }
        let extent = Extent { address, len, view, content: content(DeviceAddr(address).span(len)) };
        Some(self.extents.entry(address).or_insert(extent))
    }

    fn remove_guarded(&mut self, address: usize) {
        let Some(Extent { len, view, .. }) = self.extents.remove(&address) else { return };
        for backlog in &mut self.backlogs {
            if !backlog.maps.remove(&address) {
                backlog.seals.push(PageChange::Seal { address, len });
            }
        }
        self.live_guards.0.fetch_sub(1, Ordering::Relaxed);
        // SAFETY: the range is this extent's. Pages that stay reachable are never reused.
        if !self.reach.host || unsafe { seal(address, len) }.is_ok() {
            self.addresses.give_back(address - gap(len));
            self.backing.give_back(view, len);
        }
    }
}

fn extent_at(extents: &mut BTreeMap<usize, Extent>, address: DeviceAddr) -> Option<&mut Extent> {
    let (_, extent) = extents.range_mut(..=address.0).next_back()?;
    extent.span().contains(address).then_some(extent)
}
