//! A platform's devices behind the [`Device`] trait. It holds its callers to the trait's contract,
//! which is the stricter of the two vendors' on every point.

mod streams;

use std::sync::Arc;

use offsim_runtime::device::{
    Access, AllocationRequest, Damage, Device, DeviceError, DeviceInfo, Grid, Image, Kernel,
    PointerInfo, Pool, Result, Route, Rows, Stream, StreamEvent,
};
use offsim_runtime::{DeviceAddr, DeviceSpan, HostAddr, HostSpan};

pub use self::streams::Handles;
use crate::agent::Agents;
use crate::inject::Call;
use crate::memory::{Address, Found, Home, Lock, Request};
use crate::native::Launch;
use crate::probe::{self, PROBE_IMAGE, Probe};
use crate::protocol::PAYLOAD;
use crate::transfer::{Copy, End, Fill};
use crate::work::Work;
use crate::{Actor, Agent, Availability, Error, Platform, elf};

/// Its work skips the scheduler and the handles, whose numbers start at 1.
const IMMEDIATE: Stream = Stream(0);

pub struct SimDevice {
    platform: Arc<Platform>,
    index: usize,
}

impl SimDevice {
    pub fn new(platform: Arc<Platform>, index: usize) -> Self {
        Self { platform, index }
    }

    fn own(&self, address: DeviceAddr) -> End {
        End { start: address.into(), agents: Agents::gpu(self.index) }
    }

    /// The heap whose range holds `address`, if this device's calls may name it.
    fn home_of(&self, address: DeviceAddr) -> Result<Home> {
        match self.platform.memory.space.home_at(address) {
            Some(home @ (Home::Pinned | Home::Managed)) => Ok(home),
            Some(home) if home == Home::Device(self.index) => Ok(home),
            _ => {
                self.platform.memory.space.allocation(address)?;
                Err(DeviceError::InvalidArgument("the address is not this device's"))
            }
        }
    }

    fn is_immediate(&self, stream: Stream) -> bool {
        stream == IMMEDIATE && self.platform.native.is_some()
    }

    /// # Safety
    /// As for [`Device::copy_rows`].
    #[inline(always)]
    unsafe fn queue_copy(&self, stream: Stream, route: Route, rows: Rows) -> Result<()> {
        // SAFETY: as this method requires.
        let host = |address: HostAddr| End::anywhere(unsafe { Address::trusted(address.as_ptr()) });
        let copy = match route {
            Route::Upload { from, to } => Copy::new(host(from), self.own(to), rows),
            Route::Download { from, to } => Copy::new(self.own(from), host(to), rows),
            Route::Within { from, to } => Copy::new(self.own(from), self.own(to), rows),
        };
        if self.is_immediate(stream) {
            self.platform.admit(self.index, Call::Copy)?;
            return Ok(self.platform.copy_now(self.index, &copy)?);
        }
        Ok(self.platform.queue(self.index, stream, Work::Copy(copy))?)
    }

    fn is_probe(&self, image: Image) -> bool {
        self.platform.native.is_none() && image == probe::IMAGE
    }

    fn show_to_running_kernels(&self) {
        if let Some(native) = &self.platform.native {
            native.sync_running(&self.platform.memory.space);
        }
    }

    fn outside_pools(&self, address: DeviceAddr) -> PointerInfo {
        let agents = Agents::gpu(self.index);
        let found = match &self.platform.native {
            Some(native) => {
                native.own_memory_at(self.index, address).map(|(span, _)| (span, Pool::Device))
            }
            None => {
                let (memory, actor) = (&self.platform.memory, Actor::Kernel(self.index));
                let probe =
                    Request { actor, access: Access::Read, start: address.into(), len: 1, agents };
                let is_reached =
                    |lock: &Lock| lock.agents.contains(agents) && memory.resolve(probe).is_ok();
                memory
                    .lock_at(address, agents)
                    .filter(is_reached)
                    .map(|lock| (lock.alias, Pool::Pinned))
            }
        };
        found.map_or(PointerInfo::Unknown, |(span, pool)| PointerInfo::Allocated { span, pool })
    }
}

// SAFETY: allocations lie in the platform's own arena, where pinned and managed ones are mapped
// for the host. A copy is checked against its ranges, and a wait ends only when it has landed.
unsafe impl Device for SimDevice {
    fn info(&self) -> &DeviceInfo {
        &self.platform.seats[self.index].info
    }

    fn allocate(
        &self,
        AllocationRequest { pool, size, origin }: AllocationRequest,
    ) -> Result<DeviceAddr> {
        let (name, agents) = match pool {
            Pool::Device => ("device memory", Agents::NONE),
            Pool::Pinned => ("pinned memory, on this profile,", Agents::gpu(self.index)),
            Pool::Managed => ("managed memory, on this profile,", Agents::gpu(self.index)),
        };
        let Some(kind) = self.platform.profile(self.index).default_pool(pool) else {
            return Err(Error::Unsupported(name).into());
        };
        let address = self.platform.allocate(self.index, kind, size, origin, agents)?;
        self.show_to_running_kernels();
        Ok(address)
    }

    fn free(&self, address: DeviceAddr) -> Result<()> {
        self.home_of(address)?;
        self.platform.memory.bus().free(address)?;
        self.show_to_running_kernels();
        Ok(())
    }

    fn grant_access(&self, address: DeviceAddr, peers: &[&dyn Device]) -> Result<()> {
        let (platform, home) = (&*self.platform, self.home_of(address)?);
        let may_reach = |&peer: &usize| {
            let access = platform.profile(self.index).peer_access_with(platform.profile(peer));
            home != Home::Device(self.index) || peer == self.index || access != Availability::Never
        };
        let number = |peer: &&dyn Device| {
            let number =
                platform.seats.iter().position(|seat| std::ptr::eq(&seat.info, peer.info()));
            number.filter(may_reach).map(Agent::Gpu).ok_or(Error::Unsupported("peer access"))
        };
        let peers: Agents = peers.iter().map(number).collect::<crate::Result<_>>()?;
        platform.memory.space.grant(address, peers | Agents::gpu(self.index))?;
        self.show_to_running_kernels();
        Ok(())
    }

    fn lock_host(&self, span: HostSpan) -> Result<DeviceAddr> {
        if !offsim_process::memory::is_mapped(span.start().0, span.len()) {
            return Err(DeviceError::InvalidArgument("the range is not host memory"));
        }
        let host = DeviceAddr(span.start().0);
        // Another process cannot be let into this one's pages.
        if self.platform.native.is_some() {
            return Ok(host);
        }
        // Not trusted, as this call is safe: closures reach it only if the model allocated it.
        let (agents, vendor) = (Agents::gpu(self.index), self.platform.profile(self.index).vendor);
        let lock = self.platform.memory.space.locks.write().add(
            host.into(),
            span.len(),
            agents,
            vendor,
        )?;
        Ok(lock.alias.start())
    }

    fn unlock_host(&self, address: HostAddr) -> Result<()> {
        let (host, agents) = (DeviceAddr(address.0), Agents::gpu(self.index));
        let unlocked = self.platform.native.is_some()
            || self
                .platform
                .memory
                .bus()
                .unlock(|lock| lock.host.get() == host && lock.agents == agents);
        unlocked.then_some(()).ok_or(DeviceError::InvalidArgument("no lock starts at the address"))
    }

    fn query_pointer(&self, address: DeviceAddr) -> PointerInfo {
        let pool_of = |home| match home {
            Home::Pinned => Some(Pool::Pinned),
            Home::Managed => Some(Pool::Managed),
            // That is how it behaves where kernels reach it, and the model knows its bounds.
            Home::Pageable => self.info().reaches_pageable_memory.then_some(Pool::Managed),
            _ => (home == Home::Device(self.index)).then_some(Pool::Device),
        };
        match self.platform.memory.space.find(address) {
            Found::Allocated(found)
                if found.home == Home::Pageable && pool_of(found.home).is_none() =>
            {
                self.outside_pools(address)
            }
            Found::Allocated(found) if !found.agents.contains(Agents::gpu(self.index)) => {
                PointerInfo::Unknown
            }
            Found::Allocated(found) => match pool_of(found.home) {
                Some(pool) => PointerInfo::Allocated { span: found.span, pool },
                None => PointerInfo::Peer(found.span),
            },
            Found::Vacant(home) => pool_of(home).map_or(PointerInfo::Unknown, PointerInfo::Vacant),
            Found::Outside => self.outside_pools(address),
        }
    }

    fn create_stream(&self) -> Result<Stream> {
        Ok(self.platform.handles.lock().create_stream(self.index))
    }

    fn immediate_stream(&self) -> Option<Stream> {
        self.platform.scheduler.is_bypassed().then_some(IMMEDIATE)
    }

    fn destroy_stream(&self, stream: Stream) -> Result<()> {
        Ok(self.platform.handles.lock().destroy_stream(self.index, stream)?)
    }

    fn synchronize(&self, stream: Stream) -> Result<()> {
        Ok(self.platform.synchronize_stream(self.index, stream)?)
    }

    fn record_event(&self, stream: Stream) -> Result<StreamEvent> {
        Ok(self.platform.handles.lock().record_event(self.index, stream)?)
    }

    fn wait_event(&self, stream: Stream, event: StreamEvent) -> Result<()> {
        Ok(self.platform.wait_event(self.index, stream, event)?)
    }

    fn destroy_event(&self, event: StreamEvent) -> Result<()> {
        Ok(self.platform.handles.lock().destroy_event(event)?)
    }

    unsafe fn copy(&self, stream: Stream, route: Route, len: usize) -> Result<()> {
        // SAFETY: as this method requires.
        unsafe { self.queue_copy(stream, route, Rows::single(len)) }
    }

    unsafe fn copy_rows(&self, stream: Stream, route: Route, rows: Rows) -> Result<()> {
        // SAFETY: as this method requires.
        unsafe { self.queue_copy(stream, route, rows) }
    }

    fn fill_words(&self, stream: Stream, start: DeviceAddr, word: u32, count: usize) -> Result<()> {
        if !start.0.is_multiple_of(size_of::<u32>()) || count == 0 {
            return Err(DeviceError::InvalidArgument("a fill takes one or more aligned words"));
        }
        let len = count.saturating_mul(size_of::<u32>());
        let fill = Fill { to: self.own(start), pattern: word.to_ne_bytes(), len };
        if self.is_immediate(stream) {
            self.platform.admit(self.index, Call::FillOrLaunch)?;
            return Ok(self.platform.fill_now(self.index, &fill)?);
        }
        Ok(self.platform.queue(self.index, stream, Work::Fill(fill))?)
    }

    fn can_run(&self, image: &[u8]) -> bool {
        match self.platform.native {
            Some(_) => elf::is_native(image),
            None => image == PROBE_IMAGE,
        }
    }

    unsafe fn load_image(&self, bytes: &Arc<[u8]>) -> Result<Image> {
        if self.platform.native.is_none() && self.can_run(bytes) {
            return Ok(probe::IMAGE);
        }
        // SAFETY: as this method requires.
        unsafe { self.platform.native()?.load_image(self.index, bytes) }
    }

    fn unload_image(&self, image: Image) -> Result<()> {
        if self.is_probe(image) {
            return Ok(());
        }
        self.platform.native()?.unload_image(self.index, image)
    }

    fn find_global(&self, image: Image, name: &str) -> Result<DeviceSpan> {
        if self.is_probe(image) {
            return Err(DeviceError::NoSuchSymbol(name.into()));
        }
        self.platform.native()?.find_global(self.index, image, name)
    }

    fn find_kernel(&self, image: Image, name: &str) -> Result<Kernel> {
        match &self.platform.native {
            Some(native) => native.find_kernel(self.index, image, name),
            None => probe::find_kernel(image, name),
        }
    }

    fn bind_indirect_calls(
        &self,
        image: Image,
        functions: &[(HostAddr, DeviceAddr)],
    ) -> Result<()> {
        if self.is_probe(image) {
            return Ok(());
        }
        self.platform.native()?.bind_indirect_calls(self.index, image, functions)
    }

    unsafe fn launch(
        &self,
        stream: Stream,
        kernel: Kernel,
        grid: Grid,
        args: &[usize],
    ) -> Result<()> {
        if self.platform.native.is_none() {
            let probe = Work::Probe(Probe::new(kernel, args)?);
            return Ok(self.platform.queue(self.index, stream, probe)?);
        }
        if size_of_val(args) > PAYLOAD {
            return Err(DeviceError::Unsupported(format!(
                "a kernel with {} arguments",
                args.len()
            )));
        }
        let launch = Launch { kernel, grid, tag: crate::checker::take_tag() };
        if self.is_immediate(stream) {
            self.platform.admit(self.index, Call::FillOrLaunch)?;
            return self.platform.run_native(self.index, launch, args);
        }
        Ok(self.platform.queue(self.index, stream, Work::Native(launch, args.to_vec()))?)
    }

    fn inspect_memory(&self) {
        for home in [Home::Device(self.index), Home::Pinned, Home::Managed] {
            self.platform.memory.space.check_all(home);
        }
    }

    fn take_damage(&self) -> Vec<Damage> {
        self.platform.memory.space.take_damage()
    }
}
