//! All that is known about addresses, and each thread's view of it.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use offsim_runtime::{Block, DeviceId};
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use smallvec::SmallVec;

use super::ranges::Ranges;
use super::twin::{Declared, Ghost, Twin};
use crate::bytes::Bytes;

/// How many ranges a thread remembers.
const CACHED: usize = 16;

#[derive(Default)]
pub struct Entries {
    /// For each device, by host address.
    twins: Vec<Ranges<Arc<Twin>>>,
    twins_by_device_address: Ranges<Arc<Twin>>,
    pub ghosts: Ranges<Arc<Ghost>>,
    pub declared: Ranges<Arc<Declared>>,
}

/// A range of host bytes of which the same is known.
#[derive(Clone, Default)]
pub struct Coverage {
    pub range: Bytes,
    twins: SmallVec<[Arc<Twin>; 2]>,
    pub ghost: Option<Arc<Ghost>>,
    pub declared: Option<Arc<Declared>>,
    /// The table's.
    version: u64,
    loads: Cell<usize>,
}

impl Coverage {
    /// Enough to pay for a look at all of its states. A short range has no line to itself.
    #[inline]
    fn many_loads(&self) -> usize {
        match self.range.len() {
            ..512 => usize::MAX,
            len => len / 64 + 64,
        }
    }

    /// Counts a load. Gives whether there have been many.
    #[inline]
    pub fn count_load(&self) -> bool {
        self.loads.replace(self.loads.get() + 1) >= self.many_loads()
    }

    /// Whether there have been many loads since that was last so.
    pub fn take_busy_reading(&self) -> bool {
        let is_busy = self.loads.get() >= self.many_loads();
        self.loads.update(|loads| if is_busy { 0 } else { loads });
        is_busy
    }

    pub fn all_twins(&self) -> impl Iterator<Item = &Twin> {
        self.twins.iter().map(Arc::as_ref)
    }

    /// Those whose host object is still there.
    #[inline]
    pub fn twins(&self) -> impl Iterator<Item = &Twin> {
        self.all_twins().filter(|twin| !twin.is_orphan.get())
    }
}

impl Entries {
    pub fn add_twin(&mut self, twin: &Arc<Twin>) {
        let device = twin.block.device.0 as usize;
        self.twins.resize_with(self.twins.len().max(device + 1), Ranges::default);
        self.twins[device].insert(twin.host.clone(), Arc::clone(twin));
        self.twins_by_device_address.insert(twin.on_device(&twin.host), Arc::clone(twin));
    }

    pub fn remove_twin(&mut self, device: DeviceId, host: usize) -> Option<Arc<Twin>> {
        let (_, twin) = self.twins.get_mut(device.0 as usize)?.remove(host)?;
        self.twins_by_device_address.remove(twin.block.span.start().0);
        Some(twin)
    }

    pub fn twins_on(&self, device: DeviceId, host: &Bytes) -> impl Iterator<Item = &Arc<Twin>> {
        let twins = self.twins.get(device.0 as usize).into_iter();
        twins.flat_map(|twins| twins.overlapping(host)).map(|(_, twin)| twin)
    }

    pub fn twins_of(&self, host: &Bytes) -> impl Iterator<Item = &Arc<Twin>> {
        self.twins.iter().flat_map(|twins| twins.overlapping(host)).map(|(_, twin)| twin)
    }

    pub fn by_device_address(&self) -> &Ranges<Arc<Twin>> {
        &self.twins_by_device_address
    }

    /// The host's range of each entry that has a byte of `host`.
    pub fn listed(&self, host: &Bytes) -> impl Iterator<Item = Bytes> {
        let ghosts = self.ghosts.overlapping(host).map(|(range, _)| range);
        let declared = self.declared.overlapping(host).map(|(range, _)| range);
        self.twins_of(host).map(|twin| twin.host.clone()).chain(ghosts).chain(declared)
    }

    fn coverage_at(&self, address: usize, version: u64) -> Coverage {
        let mut range = 0..usize::MAX;
        let twins = self
            .twins
            .iter()
            .filter_map(|twins| twins.narrow(address, &mut range).cloned())
            .collect();
        let ghost = self.ghosts.narrow(address, &mut range).cloned();
        let declared = self.declared.narrow(address, &mut range).cloned();
        Coverage { range, twins, ghost, declared, version, loads: Cell::new(0) }
    }
}

#[derive(Default)]
pub struct Table {
    entries: RwLock<Entries>,
    version: AtomicU64,
    /// By their cells.
    pub blocks: RwLock<Ranges<Block>>,
}

/// Lets a loop over mapped data take no lock.
#[derive(Default)]
pub struct Cache {
    version: u64,
    recent: SmallVec<[Coverage; CACHED]>,
    misses: usize,
}

impl Table {
    pub fn is_locked(&self) -> bool {
        self.entries.is_locked()
    }

    pub fn read(&self) -> RwLockReadGuard<'_, Entries> {
        self.entries.read()
    }

    /// Keeps the table as it is, if that is as `coverage` says.
    pub fn read_if_current(&self, coverage: &Coverage) -> Option<RwLockReadGuard<'_, Entries>> {
        Some(self.read()).filter(|_| self.version.load(Ordering::Acquire) == coverage.version)
    }

    pub fn write(&self) -> RwLockWriteGuard<'_, Entries> {
        let entries = self.entries.write();
        self.version.fetch_add(1, Ordering::Release);
        entries
    }

    /// Visits each part of `range` with what is known of it, with no lock held.
    #[inline]
    pub fn for_each_part(
        &self,
        cache: &mut Cache,
        mut range: Bytes,
        mut visit: impl FnMut(Bytes, &Coverage),
    ) {
        while !range.is_empty() {
            let index =
                self.index_in(cache, range.start).unwrap_or_else(|| self.fetch(cache, range.start));
            let coverage = &cache.recent[index];
            let part = range.start..range.end.min(coverage.range.end);
            range.start = part.end;
            visit(part, coverage);
        }
    }

    #[inline(always)]
    fn index_in(&self, cache: &Cache, address: usize) -> Option<usize> {
        let is_current = cache.version == self.version.load(Ordering::Acquire);
        cache.recent.iter().position(|it| it.range.contains(&address)).filter(|_| is_current)
    }

    /// What is known of `address`, if that takes no lock.
    #[inline(always)]
    pub fn cached<'a>(&self, cache: &'a Cache, address: usize) -> Option<&'a Coverage> {
        cache.recent.get(self.index_in(cache, address)?)
    }

    #[cold]
    fn fetch(&self, cache: &mut Cache, address: usize) -> usize {
        let (entries, version) = (self.read(), self.version.load(Ordering::Acquire));
        if std::mem::replace(&mut cache.version, version) != version {
            cache.recent.clear();
        }
        cache.add(entries.coverage_at(address, version))
    }
}

impl Cache {
    fn add(&mut self, coverage: Coverage) -> usize {
        if self.recent.len() < CACHED {
            self.recent.push(coverage);
            return self.recent.len() - 1;
        }
        self.misses += 1;
        self.recent[self.misses % CACHED] = coverage;
        self.misses % CACHED
    }
}
