//! The routines that allocate, free and lock memory.

use crate::device::{AllocationRequest, Device, Pool};
use crate::runtime::origin;
use crate::{
    Block, DeviceAddr, DeviceId, Error, Event, HostAddr, HostSpan, Pointer, Purpose, Result,
    Runtime, Site,
};

/// A block that a routine allocated, kept small since there can be millions.
#[derive(Clone, Copy)]
pub(crate) struct Allocation {
    len: usize,
    site: &'static Site,
    device: DeviceId,
    pool: Pool,
}

impl Allocation {
    pub fn block(&self, address: DeviceAddr) -> Block {
        let Self { len, site, device, pool } = *self;
        Block {
            device,
            span: address.span(len),
            purpose: Purpose::Allocated(pool),
            name: None,
            site,
        }
    }
}

/// A page-locked host range.
pub(crate) struct Lock {
    span: HostSpan,
    device_address: DeviceAddr,
    count: usize,
}

impl Runtime {
    /// Allocates `size` bytes. Every device can use pinned and managed memory.
    pub fn allocate(
        &self,
        device: DeviceId,
        pool: Pool,
        size: usize,
        site: &'static Site,
    ) -> Result<DeviceAddr> {
        let state = self.state(device)?;
        if size == 0 {
            return Err(Error::InvalidArgument("the size is 0"));
        }
        let request = AllocationRequest { pool, size, origin: origin(site, None) };
        let address = state.check(state.backend.allocate(request))?;
        if pool != Pool::Device {
            let peers: Vec<&dyn Device> =
                self.devices().filter(|&(id, _)| id != device).map(|(_, peer)| peer).collect();
            if let Err(error) = state.backend.grant_access(address, &peers) {
                state.check(state.backend.free(address).and(Err(error)))?;
            }
        }
        let allocation = Allocation { len: size, site, device, pool };
        self.allocations.lock().insert(address, allocation);
        self.emit(site, Event::Allocated(&allocation.block(address)));
        Ok(address)
    }

    /// Frees what [`Runtime::allocate`] gave from `pool`. Device memory must be freed on its own
    /// device. Managed memory may be freed as device memory, as the vendors allow.
    pub fn free(
        &self,
        device: DeviceId,
        pool: Pool,
        address: DeviceAddr,
        site: &'static Site,
    ) -> Result<()> {
        self.state(device)?;
        let fits = |allocation: &Allocation| match allocation.pool {
            Pool::Device => pool == Pool::Device && allocation.device == device,
            Pool::Pinned => pool == Pool::Pinned,
            Pool::Managed => pool != Pool::Pinned,
        };
        let allocation = match self.allocations.lock().entry(address) {
            std::collections::btree_map::Entry::Occupied(entry) if fits(entry.get()) => {
                entry.remove()
            }
            _ => return Err(Error::BadFree(Pointer::Device(device, address))),
        };
        self.emit(site, Event::Freed(&allocation.block(address)));
        let owner = self.state(allocation.device)?;
        owner.check(owner.backend.free(address))
    }

    /// Page-locks host memory, and gives its address for the device. A range inside a locked one
    /// counts as another reference to that.
    pub fn lock(&self, device: DeviceId, span: HostSpan) -> Result<DeviceAddr> {
        let state = self.state(device)?;
        if span.start().is_null() || span.is_empty() {
            return Err(Error::InvalidArgument("the pointer is null or the size is 0"));
        }
        let mut locks = state.locks.lock();
        match locks.range_mut(..span.end()).next_back() {
            Some((_, lock)) if lock.span.covers(span) => {
                lock.count += 1;
                Ok(lock.device_address + (span.start() - lock.span.start()))
            }
            Some((_, lock)) if lock.span.end() > span.start() => {
                Err(Error::InvalidArgument("the range is partly locked already"))
            }
            _ => {
                let device_address = state.check(state.backend.lock_host(span))?;
                locks.insert(span.start(), Lock { span, device_address, count: 1 });
                Ok(device_address)
            }
        }
    }

    /// Drops one reference to the locked range that holds `address`.
    pub fn unlock(&self, device: DeviceId, address: HostAddr) -> Result<()> {
        let state = self.state(device)?;
        let mut locks = state.locks.lock();
        let (&start, lock) = locks
            .range_mut(..=address)
            .next_back()
            .filter(|(_, lock)| lock.span.contains(address))
            .ok_or(Error::InvalidArgument("the pointer is not in locked memory"))?;
        lock.count -= 1;
        if lock.count == 0 {
            locks.remove(&start);
            state.check(state.backend.unlock_host(start))?;
        }
        Ok(())
    }
}
