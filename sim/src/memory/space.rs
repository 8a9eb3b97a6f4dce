//! A platform's address space: where its heaps lie, and the calls that go to them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use offsim_process::keys::{Key, Keys};
use offsim_runtime::device::{Damage, Pool};
use offsim_runtime::{DeviceAddr, DeviceSpan};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use super::area::{Allocation, Area, AreaState, Found, Home, NO_ALLOCATION, Traits};
use super::heap::{GuardBudget, Heap};
use super::locks::Locks;
use super::recent::{Opened, Revision};
use super::{Arena, Intent, PageChange, Region};
use crate::agent::Agents;
use crate::checker::Cell;
use crate::{Agent, Availability, Error, Grain, Options, PoolKind, Result, UnifiedMemory};

/// A heap has this many addresses for each byte of capacity, for gaps and for late reuse.
const ADDRESSES_PER_BYTE: usize = 2;
/// And this many more, since even the smallest guarded block takes half a megabyte of them.
const SPARE_ADDRESSES: usize = 16 << 30;
const PAGEABLE_CAPACITY: usize = 8 << 30;
const ALIAS_ADDRESSES: usize = 32 << 30;

pub struct Space {
    /// The devices' in order, then the pinned, the managed and the pageable one.
    areas: Vec<Area>,
    pub locks: RwLock<Locks>,
    /// The process in which each device runs machine code, if it does.
    processes: Vec<Agents>,
    /// For each device, a bit for each area of which its process may have something to map.
    shown_areas: Vec<AtomicU64>,
    /// Grows whenever a device process may have more to catch up with.
    page_version: AtomicU64,
    damage: Mutex<Vec<Damage>>,
    has_damage: AtomicBool,
    /// The part of the arena that is the caller's.
    pub spare: Region,
    /// Last, as the heaps point into it.
    pub arena: Arc<Arena>,
}

impl Space {
    /// Reserves the memory, and `spare` bytes more.
    pub fn new(options: &Options, processes: Vec<Agents>, spare: usize) -> Result<Self> {
        let profiles = &options.profiles;
        let widest =
            |field: fn(&crate::Profile) -> usize| profiles.iter().map(field).fold(0, usize::max);
        let (host_capacity, host_alignment) =
            (widest(|it| it.host_capacity), widest(|it| it.alignment));
        let gpus = |has: &dyn Fn(usize) -> bool| {
            (0..profiles.len()).filter(|&it| has(it)).map(Agent::Gpu).collect::<Agents>()
        };

        let devices = profiles.iter().enumerate().map(|(device, profile)| {
            let is_peer = |other: usize| {
                other == device
                    || profile.peer_access_with(&profiles[other]) == Availability::Always
            };
            let everyone = match options.unified_memory {
                UnifiedMemory::Requested => Agents::HOST | gpus(&|_| true),
                UnifiedMemory::NotRequested => gpus(&is_peer),
            };
            let pool = profile.default_pool(Pool::Device);
            (Home::Device(device), pool, profile.capacity, profile.alignment, everyone)
        });
        let unified = Agents::HOST | gpus(&|device| options.reaches_pageable_memory(device));
        let plans: Vec<_> = devices
            .chain([
                (
                    Home::Pinned,
                    Some(PoolKind::HostFine),
                    host_capacity,
                    host_alignment,
                    Agents::HOST,
                ),
                (
                    Home::Managed,
                    Some(PoolKind::Managed),
                    host_capacity,
                    host_alignment,
                    Agents::HOST,
                ),
                (Home::Pageable, None, PAGEABLE_CAPACITY, align_of::<u128>(), unified),
            ])
            .collect();

        let window = |capacity: usize| {
            (capacity * ADDRESSES_PER_BYTE + SPARE_ADDRESSES).next_multiple_of(1 << 30)
        };
        let heaps: usize = plans.iter().map(|&(_, _, capacity, ..)| window(capacity)).sum();
        let arena = Arc::new(Arena::new(heaps + ALIAS_ADDRESSES + spare).map_err(Error::Setup)?);
        let aliases = arena.region(heaps, ALIAS_ADDRESSES).address;
        let mut space = Self {
            areas: Vec::new(),
            locks: RwLock::new(Locks::new(aliases..aliases + ALIAS_ADDRESSES)),
            shown_areas: processes.iter().map(|_| AtomicU64::new(0)).collect(),
            processes,
            page_version: AtomicU64::new(0),
            damage: Mutex::default(),
            has_damage: AtomicBool::new(false),
            spare: arena.region(heaps + ALIAS_ADDRESSES, spare),
            arena,
        };
        let (guards, mut offset) = (GuardBudget::new(options.guards), 0);
        for (home, pool, capacity, alignment, everyone) in plans {
            let region = space.arena.region(offset, window(capacity));
            offset += region.len;
            let viewers = space.viewers(space.areas.len(), everyone);
            let is_only_for_kernels =
                viewers.contains(Agents::HOST) && !everyone.contains(Agents::HOST);
            let key = is_only_for_kernels.then(Key::allocate).flatten();
            // SAFETY: each heap gets its own region, and the space keeps the arena.
            let heap = unsafe {
                Heap::new(region, capacity, alignment, options.seed, viewers, guards.clone())
            };
            let heap = heap.with_key(key);
            let usual =
                Traits { pool, granted: Agents::NONE, is_usable: true, is_condemned: false };
            let state =
                Mutex::new(AreaState { heap, everyone, usual, unusual: FxHashMap::default() });
            space.areas.push(Area {
                home,
                addresses: region.address..region.address + region.len,
                key,
                revision: Revision::new(),
                state,
            });
        }
        Ok(space)
    }

    /// `pool` is `None` only for pageable memory.
    pub fn allocate(
        &self,
        home: Home,
        pool: Option<PoolKind>,
        size: usize,
        origin: usize,
    ) -> Result<DeviceAddr> {
        self.with(self.index_of(home), |state| {
            let address = state.heap.allocate(size, origin)?;
            if pool != state.usual.pool {
                state.change(address, |traits| traits.pool = pool);
            }
            Ok(address)
        })
    }

    pub fn free(&self, address: DeviceAddr) -> Result<()> {
        let Some(index) = self.index_at(address) else { return Err(NO_ALLOCATION) };
        self.revise(index, |state| {
            state.heap.free(address)?;
            if !state.unusual.is_empty() {
                state.unusual.remove(&address);
            }
            Ok(())
        })
    }

    pub fn room(&self, home: Home) -> usize {
        self.with(self.index_of(home), |state| state.heap.room())
    }

    /// The heap whose range holds `address`.
    #[inline]
    pub fn home_at(&self, address: DeviceAddr) -> Option<Home> {
        Some(self.areas[self.index_at(address)?].home)
    }

    #[inline]
    pub fn find(&self, address: DeviceAddr) -> Found {
        let Some(index) = self.index_at(address) else { return Found::Outside };
        match self.areas[index].revision.recall(address) {
            Some(opened) => Found::Allocated(opened.allocation),
            None => self.search(index, address),
        }
    }

    #[inline(never)]
    fn search(&self, index: usize, address: DeviceAddr) -> Found {
        let home = self.areas[index].home;
        let allocation = self.with(index, |state| state.allocation_at(home, address));
        allocation.map_or(Found::Vacant(home), Found::Allocated)
    }

    /// The allocation that starts at `address`.
    pub fn allocation(&self, address: DeviceAddr) -> Result<Allocation> {
        match self.find(address) {
            Found::Allocated(found) if found.span.start() == address => Ok(found),
            _ => Err(NO_ALLOCATION),
        }
    }

    pub fn cell_at(&self, address: DeviceAddr) -> Option<Cell> {
        self.with(self.index_at(address)?, |state| state.heap.cell_at(address))
    }

    /// Where the view shows `span`, if that lies in one live allocation.
    pub fn open(&self, span: DeviceSpan, intent: Intent) -> Option<*mut u8> {
        self.with(self.index_at(span.start())?, |state| state.heap.open(span, intent))
    }

    /// The same with the grain, in one look, if it is in a pool and `agents` may use it.
    #[inline]
    pub fn open_for(
        &self,
        agents: Agents,
        span: DeviceSpan,
        intent: Intent,
    ) -> Option<(*mut u8, Grain)> {
        let index = self.index_at(span.start())?;
        let admits = |it: &Allocation| {
            it.is_usable && it.pool.is_some() && it.agents.contains(agents) && it.span.covers(span)
        };
        let Opened { allocation, view } = match self.areas[index].revision.recall(span.start()) {
            Some(opened) => Some(opened).filter(|it| admits(&it.allocation))?,
            None => self.open_anew(index, span, intent, admits)?,
        };
        Some((view.wrapping_add(span.start() - allocation.span.start()), allocation.grain()))
    }

    #[inline(never)]
    fn open_anew(
        &self,
        index: usize,
        span: DeviceSpan,
        intent: Intent,
        admits: impl Fn(&Allocation) -> bool,
    ) -> Option<Opened> {
        let Area { home, revision, .. } = &self.areas[index];
        self.with(index, |state| {
            let allocation = state.allocation_at(*home, span.start()).filter(admits)?;
            let bytes = state.heap.open(span, intent)?;
            let view = bytes.wrapping_sub(span.start() - allocation.span.start());
            Some(Opened { allocation, view }).inspect(|&opened| revision.remember(opened))
        })
    }

    /// Gives exactly `agents` access to an allocation, beside those that have it to all.
    pub fn grant(&self, start: DeviceAddr, agents: Agents) -> Result<()> {
        let index = self.index_at(start).ok_or(NO_ALLOCATION)?;
        self.revise(index, |state| {
            state.require_start(start)?;
            state.heap.show(start, self.viewers(index, agents))?;
            state.change(start, |traits| traits.granted = agents);
            Ok(())
        })
    }

    pub fn set_usable(&self, start: DeviceAddr, is_usable: bool) -> Result<()> {
        self.change(start, |traits| traits.is_usable = is_usable)
    }

    pub fn condemn(&self, start: DeviceAddr) -> Result<()> {
        self.change(start, |traits| traits.is_condemned = true)
    }

    fn change(&self, start: DeviceAddr, change: impl FnOnce(&mut Traits)) -> Result<()> {
        self.revise(self.index_at(start).ok_or(NO_ALLOCATION)?, |state| {
            state.require_start(start).map(|()| state.change(start, change))
        })
    }

    /// Those with access to every allocation of a heap.
    pub fn everyone(&self, home: Home) -> Agents {
        self.with(self.index_of(home), |state| state.everyone)
    }

    /// Changes them, and gives what they were. Machine code does not see the change.
    pub fn change_everyone(&self, home: Home, change: impl FnOnce(Agents) -> Agents) -> Agents {
        self.revise(self.index_of(home), |state| {
            let changed = change(state.everyone);
            std::mem::replace(&mut state.everyone, changed)
        })
    }

    /// The keys of the heaps to which `agents` have access.
    pub fn keys(&self, agents: Agents) -> Keys {
        let is_theirs = |area: &&Area| area.state.lock().everyone.contains(agents);
        self.areas.iter().filter(is_theirs).filter_map(|area| area.key).collect()
    }

    /// [`Space::take_changes`] has something new only once this has changed.
    pub fn page_version(&self) -> u64 {
        self.page_version.load(Ordering::SeqCst)
    }

    /// What a device's process must do to catch up with the heaps.
    pub fn take_changes(&self, device: usize) -> Vec<PageChange> {
        let (shown, mut changes) = (self.shown_areas[device].load(Ordering::Acquire), Vec::new());
        for (_, area) in self.areas.iter().enumerate().filter(|(index, _)| shown >> index & 1 != 0)
        {
            area.state.lock().heap.take_changes(device, &mut changes);
        }
        changes
    }

    /// Checks the canaries nearest to a kernel's argument.
    pub fn check_after_kernel(&self, argument: DeviceAddr) {
        if let Some(index) = self.index_at(argument) {
            self.with(index, |state| state.heap.check_after_kernel(argument));
        }
    }

    pub fn check_all(&self, home: Home) {
        self.with(self.index_of(home), |state| state.heap.check_all());
    }

    pub fn has_damage(&self) -> bool {
        self.has_damage.load(Ordering::Acquire)
    }

    pub fn take_damage(&self) -> Vec<Damage> {
        if !self.has_damage() {
            return Vec::new();
        }
        self.has_damage.store(false, Ordering::Release);
        std::mem::take(&mut self.damage.lock())
    }

    /// The processes in which `agents` need memory of an area mapped.
    fn viewers(&self, area: usize, agents: Agents) -> Agents {
        let viewers = agents.iter().fold(Agents::NONE, |all, agent| match agent {
            Agent::Host => all | Agents::HOST,
            Agent::Gpu(device) => all | self.processes[device],
        });
        for device in viewers.gpus() {
            self.shown_areas[device].fetch_or(1 << area, Ordering::AcqRel);
        }
        viewers
    }

    fn index_of(&self, home: Home) -> usize {
        let devices = self.processes.len();
        match home {
            Home::Device(device) => device,
            Home::Pinned => devices,
            Home::Managed => devices + 1,
            Home::Pageable => devices + 2,
        }
    }

    #[inline]
    fn index_at(&self, address: DeviceAddr) -> Option<usize> {
        self.arena.addresses().contains(&address.0).then_some(())?;
        self.areas.iter().position(|area| area.addresses.contains(&address.0))
    }

    #[inline]
    fn with<T>(&self, index: usize, body: impl FnOnce(&mut AreaState) -> T) -> T {
        let mut state = self.areas[index].state.lock();
        let result = body(&mut state);
        if state.heap.has_changed_pages || !state.heap.damage.is_empty() {
            self.publish_news(&mut state.heap);
        }
        result
    }

    /// As [`Space::with`], for what ends or changes an allocation.
    #[inline]
    fn revise<T>(&self, index: usize, body: impl FnOnce(&mut AreaState) -> T) -> T {
        self.with(index, |state| {
            self.areas[index].revision.advance();
            body(state)
        })
    }

    #[cold]
    fn publish_news(&self, heap: &mut Heap) {
        if std::mem::take(&mut heap.has_changed_pages) {
            self.page_version.fetch_add(1, Ordering::SeqCst);
        }
        if !heap.damage.is_empty() {
            self.damage.lock().append(&mut heap.damage);
            self.has_damage.store(true, Ordering::Release);
        }
    }
}
