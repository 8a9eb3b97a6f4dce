//! A platform's devices behind the [`Device`] trait. It holds its callers to the trait's contract,
//! which is the stricter of the two vendors' on every point.

use std::sync::Arc;

use offsim_runtime::device::{
    Access, AllocationRequest, Damage, Device, DeviceError, DeviceInfo, Grid, Image, Kernel,
    PointerInfo, Pool, Result, Route, Rows, Stream, StreamEvent,
};
use offsim_runtime::{DeviceAddr, DeviceSpan, HostAddr, HostSpan};
use rustc_hash::FxHashMap;

use crate::agent::Agents;
use crate::inject::Call;
use crate::memory::{Address, Found, Home, Lock, Request};
use crate::native::Launch;
use crate::protocol::PAYLOAD;
use crate::schedule::{Condition, OpId};
use crate::transfer::{Copy, End, Fill};
use crate::work::{Job, Work};
use crate::{Actor, Agent, Availability, Error, Platform, elf};

const NO_HANDLE: Error = Error::InvalidArgument("no such stream or event");

/// The streams and events of all of a platform's devices.
#[derive(Default)]
pub struct Handles {
    made: usize,
    streams: FxHashMap<Stream, StreamState>,
    /// The last operation that each marks.
    events: FxHashMap<StreamEvent, Option<OpId>>,
}

struct StreamState {
    device: usize,
    last: Option<OpId>,
    /// The first failure since it was last synchronized.
    error: Option<Error>,
}

impl Handles {
    pub fn report(&mut self, stream: Stream, error: Error) {
        if let Some(state) = self.streams.get_mut(&stream) {
            state.error.get_or_insert(error);
        }
    }

    fn stream(&mut self, device: usize, stream: Stream) -> crate::Result<&mut StreamState> {
        match self.streams.get_mut(&stream) {
            Some(state) if state.device == device => Ok(state),
            _ => Err(NO_HANDLE),
        }
    }

    fn next(&mut self) -> usize {
        self.made += 1;
        self.made
    }
}

impl Platform {
    /// Queues a closure as a kernel, on a stream of one of [`Platform::devices`].
    pub fn launch(
        &self,
        device: usize,
        stream: Stream,
        kernel: impl FnOnce(&mut crate::Kernel) + Send + 'static,
    ) -> crate::Result<()> {
        self.require_closures()?;
        self.queue(device, stream, Call::FillOrLaunch, Work::fenced(Box::new(kernel)))
    }

    /// Queues the setting of bytes at any address as one operation, which a hold covers whole, on a
    /// stream of one of [`Platform::devices`].
    pub fn fill_bytes(
        &self,
        device: usize,
        stream: Stream,
        span: DeviceSpan,
        byte: u8,
    ) -> crate::Result<()> {
        self.handles.lock().stream(device, stream)?;
        let to = End { start: span.start().into(), agents: Agents::gpu(device) };
        let fill = Fill { to, pattern: [byte; 4], len: span.len() };
        self.queue(device, stream, Call::FillOrLaunch, Work::Fill(fill))
    }

    /// Whether all the work queued on a stream of one of [`Platform::devices`] is done. A host
    /// that keeps asking is polling, so the work lands in time.
    pub fn is_idle(&self, device: usize, stream: Stream) -> crate::Result<bool> {
        let last = self.handles.lock().stream(device, stream)?.last;
        let is_idle = self.scheduler.are_done(last.as_slice(), self);
        self.require_running(device).map(|()| is_idle)
    }

    pub(crate) fn require_closures(&self) -> crate::Result<()> {
        let native = Error::Unsupported("a closure, where kernels are native,");
        self.native.is_none().then_some(()).ok_or(native)
    }

    fn queue(&self, device: usize, stream: Stream, call: Call, work: Work) -> crate::Result<()> {
        let mut handles = self.handles.lock();
        let state = handles.stream(device, stream)?;
        if state.last.is_none() && self.scheduler.is_bypassed() {
            drop(handles);
            self.admit(device, call)?;
            return self.do_at_once(device, work);
        }
        self.check_own_ends(device, &work)?;
        self.admit(device, call)?;
        // A program's exit handlers may still copy after its kernel has called `exit`. And the
        // executor, which runs no more kernels, knows whose fault it was.
        let job = Job { work, report_to: self.native.as_ref().map(|_| stream) };
        let after = state.last.map(Condition::Done).into_iter().collect();
        state.last = Some(self.submit_job(device, Some(job), after, None));
        drop(handles);
        self.scheduler.pass(self);
        Ok(())
    }

    /// Refuses a bad device range at the call, as drivers do.
    fn check_own_ends(&self, device: usize, work: &Work) -> crate::Result<()> {
        match work {
            Work::Copy(copy) => {
                let mut own = copy.requests()?.into_iter().filter(|it| it.agents != Agents::NONE);
                own.try_for_each(|request| self.check(device, request).map(drop))
            }
            Work::Fill(fill) => self.check(device, fill.request()).map(drop),
            _ => Ok(()),
        }
    }

    /// The bypass, which saves most of a small operation's time.
    fn do_at_once(&self, device: usize, work: Work) -> crate::Result<()> {
        match work {
            Work::Copy(copy) => self.copy_now(device, &copy),
            Work::Fill(fill) => self.fill_now(device, &fill),
            Work::Native(launch) => self.run_native(device, &launch).map_err(Error::Native),
            _ => unreachable!("only a platform for native kernels bypasses its scheduler"),
        }
    }
}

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

    /// The allocation that starts at `address`, if this device's calls may name it.
    fn home_of(&self, address: DeviceAddr) -> Result<Home> {
        match self.platform.memory.space.allocation(address)?.home {
            home @ (Home::Pinned | Home::Managed) => Ok(home),
            home if home == Home::Device(self.index) => Ok(home),
            _ => Err(DeviceError::InvalidArgument("the address is not this device's")),
        }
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
        let kind =
            self.platform.profile(self.index).default_pool(pool).ok_or(Error::Unsupported(name))?;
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
        let mut handles = self.platform.handles.lock();
        let stream = Stream(handles.next());
        handles.streams.insert(stream, StreamState { device: self.index, last: None, error: None });
        Ok(stream)
    }

    fn destroy_stream(&self, stream: Stream) -> Result<()> {
        let mut handles = self.platform.handles.lock();
        handles.stream(self.index, stream)?;
        handles.streams.remove(&stream);
        Ok(())
    }

    fn synchronize(&self, stream: Stream) -> Result<()> {
        let last = self.platform.handles.lock().stream(self.index, stream)?.last;
        if last.is_none() && self.platform.scheduler.is_bypassed() {
            return Ok(self.platform.require_running(self.index)?);
        }
        let waited = self.platform.wait(self.index, last.as_slice());
        let failed = self.platform.handles.lock().stream(self.index, stream)?.error.take();
        Ok(failed.map_or(waited, Err)?)
    }

    fn record_event(&self, stream: Stream) -> Result<StreamEvent> {
        let mut handles = self.platform.handles.lock();
        let last = handles.stream(self.index, stream)?.last;
        let event = StreamEvent(handles.next());
        handles.events.insert(event, last);
        Ok(event)
    }

    /// The event may be of any of the platform's devices.
    fn wait_event(&self, stream: Stream, event: StreamEvent) -> Result<()> {
        let mut handles = self.platform.handles.lock();
        let marked = *handles.events.get(&event).ok_or(NO_HANDLE)?;
        let state = handles.stream(self.index, stream)?;
        let after = [state.last, marked].into_iter().flatten().map(Condition::Done).collect();
        state.last = Some(self.platform.submit(self.index, None, after, None));
        Ok(())
    }

    fn destroy_event(&self, event: StreamEvent) -> Result<()> {
        self.platform.handles.lock().events.remove(&event).ok_or(NO_HANDLE)?;
        Ok(())
    }

    unsafe fn copy(&self, stream: Stream, route: Route, len: usize) -> Result<()> {
        // SAFETY: as this method requires.
        unsafe { self.copy_rows(stream, route, Rows::single(len)) }
    }

    unsafe fn copy_rows(&self, stream: Stream, route: Route, rows: Rows) -> Result<()> {
        // SAFETY: as this method requires.
        let host = |address: HostAddr| End::anywhere(unsafe { Address::trusted(address.as_ptr()) });
        let copy = match route {
            Route::Upload { from, to } => Copy::new(host(from), self.own(to), rows),
            Route::Download { from, to } => Copy::new(self.own(from), host(to), rows),
            Route::Within { from, to } => Copy::new(self.own(from), self.own(to), rows),
        };
        Ok(self.platform.queue(self.index, stream, Call::Copy, Work::Copy(copy))?)
    }

    fn fill_words(&self, stream: Stream, start: DeviceAddr, word: u32, count: usize) -> Result<()> {
        if !start.0.is_multiple_of(size_of::<u32>()) || count == 0 {
            return Err(DeviceError::InvalidArgument("a fill takes one or more aligned words"));
        }
        let len = count.saturating_mul(size_of::<u32>());
        let fill = Fill { to: self.own(start), pattern: word.to_ne_bytes(), len };
        Ok(self.platform.queue(self.index, stream, Call::FillOrLaunch, Work::Fill(fill))?)
    }

    fn can_run(&self, image: &[u8]) -> bool {
        self.platform.native.is_some() && elf::is_native(image)
    }

    unsafe fn load_image(&self, bytes: &Arc<[u8]>) -> Result<Image> {
        // SAFETY: as this method requires.
        unsafe { self.platform.native()?.load_image(self.index, bytes) }
    }

    fn unload_image(&self, image: Image) -> Result<()> {
        self.platform.native()?.unload_image(self.index, image)
    }

    fn find_global(&self, image: Image, name: &str) -> Result<DeviceSpan> {
        self.platform.native()?.find_global(self.index, image, name)
    }

    fn find_kernel(&self, image: Image, name: &str) -> Result<Kernel> {
        self.platform.native()?.find_kernel(self.index, image, name)
    }

    fn bind_indirect_calls(
        &self,
        image: Image,
        functions: &[(HostAddr, DeviceAddr)],
    ) -> Result<()> {
        self.platform.native()?.bind_indirect_calls(self.index, image, functions)
    }

    unsafe fn launch(
        &self,
        stream: Stream,
        kernel: Kernel,
        grid: Grid,
        args: &[usize],
    ) -> Result<()> {
        self.platform.native()?;
        if size_of_val(args) > PAYLOAD {
            return Err(DeviceError::Unsupported(format!(
                "a kernel with {} arguments",
                args.len()
            )));
        }
        let launch = Work::Native(Launch { kernel, grid, args: args.to_vec() });
        Ok(self.platform.queue(self.index, stream, Call::FillOrLaunch, launch)?)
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
