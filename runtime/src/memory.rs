//! The routines that allocate, free and lock memory.

use crate::device::{AllocationRequest, Device, Pool};
use crate::runtime::DeviceState;
use crate::{
    Block, DeviceAddr, DeviceId, Error, Event, HostAddr, HostSpan, Name, Operation, Pointer,
    Purpose, Result, Runtime, Site,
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

/// The hint by which a device tells one place in the program from another.
fn origin(site: &'static Site, name: Name) -> usize {
    std::ptr::from_ref(site) as usize
        ^ name.map_or(0, |name| (std::ptr::from_ref(name) as usize).rotate_left(32))
}

impl Runtime {
    /// Gives memory to a block that starts at null, with `padding` bytes before it.
    pub(crate) fn allocate_block(
        &self,
        state: &DeviceState,
        mut block: Block,
        padding: usize,
    ) -> Result<Block> {
        let pool = if let Purpose::Allocated(pool) = block.purpose { pool } else { Pool::Device };
        let size = block.span.len().saturating_add(padding);
        let request = AllocationRequest { pool, size, origin: origin(block.site, block.name) };
        self.operate(block.site, Operation::Allocate(block), |operation| {
            let address = state.check(state.backend.allocate(request))?;
            if pool != Pool::Device {
                self.share(state, address)?;
            }
            block.span = (address + padding).span(block.span.len());
            *operation = Operation::Allocate(block);
            Ok(block)
        })
    }

    /// Lets every other device reach a new allocation, or frees it.
    fn share(&self, state: &DeviceState, address: DeviceAddr) -> Result<()> {
        let peers: Vec<&dyn Device> =
            self.devices().filter(|&(id, _)| id != state.id).map(|(_, peer)| peer).collect();
        let granted = state.backend.grant_access(address, &peers);
        state.check(granted.or_else(|error| state.backend.free(address).and(Err(error))))
    }

    /// Frees a block, whose padding starts at `allocation`.
    pub(crate) fn free_block(
        &self,
        block: &Block,
        allocation: DeviceAddr,
        site: &'static Site,
    ) -> Result<()> {
        let owner = self.state(block.device)?;
        self.emit(site, Event::Freed(block));
        self.operate(site, Operation::Free(*block), |_| owner.check(owner.backend.free(allocation)))
    }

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
        let allocation = Allocation { len: size, site, device, pool };
        let block = self.allocate_block(state, allocation.block(DeviceAddr(0)), 0)?;
        let address = block.span.start();
        self.allocations.lock().insert(address, allocation);
        self.emit(site, Event::Allocated(&block));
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
        self.free_block(&allocation.block(address), address, site)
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
