//! One heap of an address space, with the pool and the grants of each of its allocations.

use std::ops::Range;

use offsim_process::keys::Key;
use offsim_runtime::device::Pool;
use offsim_runtime::{DeviceAddr, DeviceSpan};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::heap::Heap;
use super::recent::Revision;
use crate::agent::Agents;
use crate::{Agent, Error, Grain, PoolKind, Result};

/// The memory that an allocation is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Device(usize),
    Pinned,
    Managed,
    /// Stands for `malloc`. Drivers know nothing of it, but the model knows its bounds.
    Pageable,
}

impl Home {
    pub fn of(pool: PoolKind, device: usize) -> Self {
        match pool.memory() {
            Pool::Device => Self::Device(device),
            Pool::Pinned => Self::Pinned,
            Pool::Managed => Self::Managed,
        }
    }

    pub fn owner(self) -> Agent {
        match self {
            Self::Device(device) => Agent::Gpu(device),
            Self::Pinned | Self::Managed | Self::Pageable => Agent::Host,
        }
    }
}

/// A live allocation.
#[derive(Clone, Copy, Debug)]
pub struct Allocation {
    /// As it was requested, without padding.
    pub span: DeviceSpan,
    pub home: Home,
    /// `None` for pageable memory.
    pub pool: Option<PoolKind>,
    /// Who has access.
    pub agents: Agents,
    /// False while a stream has yet to reach its allocation.
    pub is_usable: bool,
    /// Whether a stream is to free it.
    pub is_condemned: bool,
}

impl Allocation {
    pub fn grain(&self) -> Grain {
        self.pool.map_or(Grain::Fine, PoolKind::grain)
    }
}

/// What an address is.
#[derive(Clone, Copy, Debug)]
pub enum Found {
    Allocated(Allocation),
    /// In a heap's range, but in no allocation.
    Vacant(Home),
    Outside,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Traits {
    pub pool: Option<PoolKind>,
    pub granted: Agents,
    pub is_usable: bool,
    pub is_condemned: bool,
}

pub struct Area {
    pub home: Home,
    pub addresses: Range<usize>,
    pub key: Option<Key>,
    pub revision: Revision,
    pub state: Mutex<AreaState>,
}

pub struct AreaState {
    pub heap: Heap,
    /// Those with access to every allocation.
    pub everyone: Agents,
    pub usual: Traits,
    /// By their start, only the allocations that differ, since there can be millions.
    pub unusual: FxHashMap<DeviceAddr, Traits>,
}

impl AreaState {
    pub fn traits(&self, start: DeviceAddr) -> Traits {
        self.unusual.get(&start).copied().unwrap_or(self.usual)
    }

    pub fn change(&mut self, start: DeviceAddr, change: impl FnOnce(&mut Traits)) {
        let mut traits = self.traits(start);
        change(&mut traits);
        match traits == self.usual {
            true => self.unusual.remove(&start),
            false => self.unusual.insert(start, traits),
        };
    }

    pub fn allocation_at(&mut self, home: Home, address: DeviceAddr) -> Option<Allocation> {
        let span = self.heap.block_at(address)?;
        let Traits { pool, granted, is_usable, is_condemned } = self.traits(span.start());
        Some(Allocation {
            span,
            home,
            pool,
            agents: self.everyone | granted,
            is_usable,
            is_condemned,
        })
    }

    pub fn require_start(&mut self, address: DeviceAddr) -> Result<()> {
        let is_start = self.heap.block_at(address).is_some_and(|span| span.start() == address);
        is_start.then_some(()).ok_or(NO_ALLOCATION)
    }
}

pub const NO_ALLOCATION: Error = Error::InvalidArgument("no allocation starts at the address");
