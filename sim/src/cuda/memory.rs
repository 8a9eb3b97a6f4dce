//! Allocation, registration, peers and pointer queries.

use offsim_runtime::{DeviceAddr, DeviceSpan};

use super::{Code, Cuda, CudaError, Result, Stream};
use crate::agent::Agents;
use crate::memory::{Address, Allocation, Found, Home};
use crate::work::Work;
use crate::{Availability, Error, PoolKind, Vendor};

/// The kind of memory at an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryType {
    /// The memory of this device.
    Device(usize),
    /// Pinned or registered host memory.
    Host,
    /// Managed memory.
    Managed,
}

/// What `cuPointerGetAttribute` tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PointerAttributes {
    /// Its kind.
    pub memory_type: MemoryType,
    /// The whole allocation or registered range, as it was requested.
    pub range: DeviceSpan,
    /// The address for this context's kernels, if they can reach it.
    pub device_pointer: Option<DeviceAddr>,
}

impl Cuda {
    /// `cuMemAlloc`.
    pub fn mem_alloc(&self, size: usize) -> Result<DeviceAddr> {
        self.allocate(PoolKind::DeviceCoarse, size, Agents::NONE)
    }

    /// `cuMemAllocHost`. Every CUDA device reaches it.
    pub fn mem_alloc_host(&self, size: usize) -> Result<DeviceAddr> {
        self.allocate(PoolKind::HostFine, size, self.platform.gpus_of(Vendor::Cuda))
    }

    /// `cuMemAllocManaged`.
    pub fn mem_alloc_managed(&self, size: usize) -> Result<DeviceAddr> {
        self.allocate(PoolKind::Managed, size, self.platform.gpus_of(Vendor::Cuda))
    }

    /// `cuMemAllocAsync`: the memory is usable once `stream` has come to this point.
    pub fn mem_alloc_async(&self, size: usize, stream: Stream) -> Result<DeviceAddr> {
        self.require_stream(stream)?;
        if self.platform.memory.space.room(Home::Device(self.device)) < size {
            // A driver would reuse what the stream is yet to free.
            self.stream_synchronize(stream)?;
        }
        let start = self.mem_alloc(size)?;
        self.platform.memory.space.set_usable(start, false)?;
        self.queue(stream, Work::Allocation(start))?;
        Ok(start)
    }

    /// `cuMemFree`, of device or managed memory. It does not wait for work that uses the memory.
    pub fn mem_free(&self, start: DeviceAddr) -> Result<()> {
        self.free(start, |home| matches!(home, Home::Device(_) | Home::Managed))
    }

    /// `cuMemFreeHost`. It does not wait either.
    pub fn mem_free_host(&self, start: DeviceAddr) -> Result<()> {
        self.free(start, |home| home == Home::Pinned)
    }

    /// `cuMemFreeAsync`: the memory goes once `stream` has come to this point.
    pub fn mem_free_async(&self, start: DeviceAddr, stream: Stream) -> Result<()> {
        self.require_stream(stream)?;
        self.require_allocation(start, |home| matches!(home, Home::Device(_)))?;
        self.platform.memory.space.condemn(start)?;
        self.queue(stream, Work::Free(start)).map(drop)
    }

    /// `cuMemGetInfo`: the free and the total bytes.
    pub fn mem_get_info(&self) -> Result<(usize, usize)> {
        self.enter()?;
        let total = self.platform.profile(self.device).capacity;
        Ok((total - self.platform.bytes_in_use(self.device), total))
    }

    /// `cuMemHostRegister`. Every CUDA device reaches the range, at the host's address.
    pub fn mem_host_register(&self, host: impl Into<Address>, len: usize) -> Result<()> {
        self.enter()?;
        let (host, memory) = (host.into(), &self.platform.memory);
        let home = memory.check_lockable(host, len)?;
        let mut locks = memory.space.locks.write();
        if home != Home::Pageable
            || locks.iter().any(|lock| !lock.alias.intersection(host.get().span(len)).is_empty())
        {
            let why = "part of the range is registered or pinned already";
            return Err(CudaError::refusal(Code::HostMemoryAlreadyRegistered, why));
        }
        locks.add(host, len, self.platform.gpus_of(Vendor::Cuda), Vendor::Cuda)?;
        Ok(())
    }

    /// `cuMemHostUnregister`.
    pub fn mem_host_unregister(&self, host: impl Into<Address>) -> Result<()> {
        self.enter()?;
        let start = host.into().get();
        let unlocked = self
            .platform
            .memory
            .bus()
            .unlock(|lock| lock.vendor == Vendor::Cuda && lock.host.get() == start);
        let why = "no registered range starts at the address";
        unlocked.then_some(()).ok_or(CudaError::refusal(Code::HostMemoryNotRegistered, why))
    }

    /// `cuPointerGetAttribute`. Pageable memory is unknown to it, under HMM too.
    pub fn pointer_attributes(&self, address: DeviceAddr) -> Result<PointerAttributes> {
        self.enter()?;
        let (memory, this) = (&self.platform.memory, Agents::gpu(self.device));
        let allocated = match memory.space.find(address) {
            Found::Allocated(found) => match found.home {
                Home::Device(device) => Some(MemoryType::Device(device)),
                Home::Pinned => Some(MemoryType::Host),
                Home::Managed => Some(MemoryType::Managed),
                Home::Pageable => None,
            }
            .map(|memory_type| (memory_type, found.span, found.agents)),
            Found::Vacant(_) | Found::Outside => None,
        };
        let registered = || {
            memory.lock_at(address, this).map(|lock| (MemoryType::Host, lock.alias, lock.agents))
        };
        let in_image = || {
            let mut gpus = self.platform.gpus_of(Vendor::Cuda).gpus();
            gpus.find_map(|gpu| {
                Some((
                    MemoryType::Device(gpu),
                    self.platform.image_memory_at(gpu, address)?,
                    Agents::gpu(gpu),
                ))
            })
        };
        let unknown = Error::InvalidArgument("the driver does not know the address");
        let (memory_type, range, agents) =
            allocated.or_else(registered).or_else(in_image).ok_or(unknown)?;
        Ok(PointerAttributes {
            memory_type,
            range,
            device_pointer: agents.contains(this).then_some(address),
        })
    }

    /// `cuDeviceCanAccessPeer`.
    pub fn can_access_peer(&self, peer: &Self) -> bool {
        self.device != peer.device && self.access_to(peer) != Availability::Never
    }

    /// `cuCtxEnablePeerAccess`: this context's kernels reach `peer`'s memory, and not the reverse.
    pub fn enable_peer_access(&self, peer: &Self) -> Result<()> {
        self.require_peer(peer)?;
        let (mut context, this) = (self.context(), Agents::gpu(self.device));
        if context.peers.contains_key(&peer.device) {
            let why = "the access is enabled already";
            return Err(CudaError::refusal(Code::PeerAccessAlreadyEnabled, why));
        }
        let before =
            self.platform.memory.space.change_everyone(Home::Device(peer.device), |all| all | this);
        context.peers.insert(peer.device, before.contains(this));
        Ok(())
    }

    /// `cuCtxDisablePeerAccess`.
    pub fn disable_peer_access(&self, peer: &Self) -> Result<()> {
        self.require_peer(peer)?;
        let never = CudaError::refusal(Code::PeerAccessNotEnabled, "the access is not enabled");
        let stays = self.context().peers.remove(&peer.device).ok_or(never)?;
        if !stays {
            let this = Agents::gpu(self.device);
            self.platform.memory.space.change_everyone(Home::Device(peer.device), |all| all - this);
        }
        Ok(())
    }

    fn access_to(&self, peer: &Self) -> Availability {
        match std::sync::Arc::ptr_eq(&self.platform, &peer.platform) {
            true => self
                .platform
                .profile(self.device)
                .peer_access_with(self.platform.profile(peer.device)),
            false => Availability::Never,
        }
    }

    fn require_peer(&self, peer: &Self) -> Result<()> {
        self.enter()?;
        if self.device == peer.device {
            return Err(CudaError::refusal(Code::InvalidContext, "a context is not its own peer"));
        }
        let incapable =
            CudaError::refusal(Code::PeerAccessUnsupported, "the devices cannot be peers");
        self.can_access_peer(peer).then_some(()).ok_or(incapable)
    }

    fn allocate(&self, pool: PoolKind, size: usize, agents: Agents) -> Result<DeviceAddr> {
        self.enter()?;
        if !self.platform.profile(self.device).pools.contains(&pool) {
            return Err(Error::Unsupported("that kind of memory, on this profile,").into());
        }
        Ok(self.platform.allocate(self.device, pool, size, 0, agents)?)
    }

    fn require_allocation(&self, start: DeviceAddr, fits: fn(Home) -> bool) -> Result<()> {
        let Allocation { home, is_condemned, .. } = self.platform.memory.space.allocation(start)?;
        if is_condemned {
            return Err(Error::InvalidArgument("a stream is to free the memory already").into());
        }
        Ok(fits(home)
            .then_some(())
            .ok_or(Error::InvalidArgument("another call frees that kind of memory"))?)
    }

    fn free(&self, start: DeviceAddr, fits: fn(Home) -> bool) -> Result<()> {
        self.enter()?;
        if start.is_null() {
            return Ok(());
        }
        self.require_allocation(start, fits)?;
        Ok(self.platform.memory.bus().free(start)?)
    }
}
