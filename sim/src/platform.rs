//! A machine's worth of simulated devices, which share one address space and one scheduler.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use offsim_runtime::device::{Access, DeviceInfo};
use offsim_runtime::{Device, DeviceAddr};
use parking_lot::Mutex;

use crate::agent::Agents;
use crate::device::{Handles, SimDevice};
use crate::inject::{Call, Injector};
use crate::memory::{Home, Intent, Memory, Request, Space};
use crate::native::{CONTROL_STRIDE, Native};
use crate::schedule::{Conditions, OpId, Runner, Scheduler, Signal, Submission};
use crate::work::{Job, Work};
use crate::{
    CpuSet, DeviceProgram, Error, Failure, Injected, Operation, OperationKind, Options, PoolKind,
    Profile, Result, Schedule, cuda,
};

/// What one device has to itself.
pub(crate) struct Seat {
    pub info: DeviceInfo,
    /// The error that has stopped it.
    pub stopped: OnceLock<Error>,
    /// How often a call has returned that error.
    stop_reports: AtomicUsize,
    pub cuda: Mutex<cuda::Context>,
}

/// A set of simulated devices. It shares nothing with other platforms, and any thread may use it.
pub struct Platform {
    pub(crate) options: Options,
    /// Before the memory, which started kernels use until they are dropped.
    pub(crate) scheduler: Scheduler<Job>,
    pub(crate) seats: Vec<Seat>,
    pub(crate) handles: Mutex<Handles>,
    /// `None` if kernels are closures.
    pub(crate) native: Option<Native>,
    injector: Injector,
    /// Set once the host's own memory and code can no longer be relied on.
    pub(crate) is_host_gone: AtomicBool,
    pub(crate) memory: Arc<Memory>,
}

/// Keeps one operation from starting, until it is released or dropped.
#[must_use = "dropping a hold releases it"]
pub struct Hold {
    platform: Arc<Platform>,
    number: u64,
}

impl Platform {
    /// The most devices of one platform.
    pub const MAX_DEVICES: usize = 32;

    /// A platform whose kernels are closures. Its memory costs nothing until it is used.
    pub fn new(options: Options) -> Result<Arc<Self>> {
        options.validate()?;
        let count = options.profiles.len();
        let space = Space::new(&options, vec![Agents::NONE; count], 0)?;
        Ok(Self::assemble(options, Memory::new(space, Some(count)), None))
    }

    /// A platform whose kernels are x86-64 images, run on `cpus`. A device that reaches pageable
    /// memory runs them on threads of this process. Any other starts `program` when it first
    /// loads an image.
    pub fn for_native_kernels(
        options: Options,
        program: DeviceProgram,
        cpus: CpuSet,
    ) -> Result<Arc<Self>> {
        options.validate()?;
        let count = options.profiles.len();
        let process = |device| match options.reaches_pageable_memory(device) {
            true => Agents::HOST,
            false => Agents::gpu(device),
        };
        let space =
            Space::new(&options, (0..count).map(process).collect(), count * CONTROL_STRIDE)?;
        let native = Native::new(&options, &space, program, cpus);
        Ok(Self::assemble(options, Memory::new(space, None), Some(native)))
    }

    fn assemble(options: Options, memory: Memory, native: Option<Native>) -> Arc<Self> {
        let seat = |(device, profile): (usize, &Profile)| Seat {
            info: DeviceInfo {
                name: profile.device_name(),
                uid: format!("offsim-sim-{}-{device}", profile.name),
                alignment: profile.alignment,
                reaches_pageable_memory: options.reaches_pageable_memory(device),
            },
            stopped: OnceLock::new(),
            stop_reports: AtomicUsize::new(0),
            cuda: Mutex::default(),
        };
        let runner = if native.is_some() { Runner::ItsOwnThread } else { Runner::AnyThread };
        Arc::new(Self {
            scheduler: Scheduler::new(&options, runner),
            seats: options.profiles.iter().enumerate().map(seat).collect(),
            handles: Mutex::default(),
            native,
            injector: Injector::new(&options.injections, options.seed),
            is_host_gone: AtomicBool::new(false),
            memory: Arc::new(memory),
            options,
        })
    }

    /// What it was made from.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// The devices, in order, for a [`Runtime`](offsim_runtime::Runtime).
    pub fn devices(self: &Arc<Self>) -> Vec<Arc<dyn Device>> {
        let device = |index| Arc::new(SimDevice::new(Arc::clone(self), index)) as _;
        (0..self.seats.len()).map(device).collect()
    }

    /// Holds the next copy, fill, kernel or host function that this thread queues, and so all
    /// that is ordered after it.
    pub fn hold_next(self: &Arc<Self>) -> Hold {
        Hold { platform: Arc::clone(self), number: self.scheduler.hold_next() }
    }

    /// The operations that have ended, in that order. Not kept for native kernels.
    pub fn history(&self) -> Vec<Operation> {
        self.scheduler.history()
    }

    /// Goes on under [the schedule of this seed](Schedule::of_seed), with no history. If no work
    /// is queued, later work lands as it would on a new platform, which takes far longer to make.
    pub fn restart_schedule(&self, seed: u64) {
        self.scheduler.restart(Schedule::of_seed(seed), seed);
    }

    /// The error that has stopped a device, if one has. Running work may be about to.
    pub fn stop_reason(&self, device: usize) -> Option<Error> {
        self.seats.get(device)?.stopped.get().cloned()
    }

    /// How often calls have met the error that has stopped a device. While that is 0, nobody knows.
    ///
    /// # Panics
    /// If there is no such device.
    pub fn stop_reports(&self, device: usize) -> usize {
        self.seats[device].stop_reports.load(Ordering::Relaxed)
    }

    /// Waits for all the work that a device has been given.
    ///
    /// # Panics
    /// If there is no such device.
    pub fn synchronize(&self, device: usize) -> Result<()> {
        self.wait(device, &self.scheduler.unfinished(device))
    }

    /// Whether there may be damage or injections to take.
    #[inline]
    pub fn has_news(&self) -> bool {
        self.memory.space.has_damage() || !self.options.injections.is_empty()
    }

    /// The injections that have happened since the last call.
    pub fn take_injected(&self) -> Vec<Injected> {
        self.injector.take_happened()
    }

    /// The bytes of a device's own memory that are allocated, in whole units of its alignment.
    ///
    /// # Panics
    /// If there is no such device.
    pub fn bytes_in_use(&self, device: usize) -> usize {
        self.options.profiles[device].capacity - self.memory.space.room(Home::Device(device))
    }

    /// Ordinary host memory, as `malloc` gives. Its bounds are known, so it is safe to name in
    /// copies and kernels.
    pub fn allocate_pageable(&self, size: usize) -> Result<DeviceAddr> {
        self.memory.space.allocate(Home::Pageable, None, size, 0)
    }

    /// Frees what [`Platform::allocate_pageable`] gave.
    pub fn free_pageable(&self, start: DeviceAddr) -> Result<()> {
        match self.memory.space.allocation(start)?.home {
            Home::Pageable => self.memory.bus().free(start),
            _ => Err(Error::InvalidArgument("the memory is not pageable")),
        }
    }

    /// Reads memory as host code would, without waiting for anything. A host that keeps reading
    /// is polling, so queued work lands in time.
    pub fn host_read(&self, start: DeviceAddr, into: &mut [u8]) -> Result<()> {
        self.scheduler.before_read(start.0, self);
        if !into.is_empty() {
            let (mut bus, request) =
                (self.memory.bus(), Request::by_host(Access::Read, start, into.len()));
            let bytes = bus.open(request, Intent::Keep).map_err(Error::BadAccess)?;
            // SAFETY: so many bytes were just checked, and the bus is ours.
            unsafe { bytes.copy_to(into.as_mut_ptr(), into.len()) };
        }
        Ok(())
    }

    /// Writes memory as host code would, without waiting for anything.
    pub fn host_write(&self, start: DeviceAddr, from: &[u8]) -> Result<()> {
        if !from.is_empty() {
            let (mut bus, request) =
                (self.memory.bus(), Request::by_host(Access::Write, start, from.len()));
            let bytes = bus.open(request, Intent::Overwrite).map_err(Error::BadAccess)?;
            // SAFETY: so many bytes were just checked, and the bus is ours.
            unsafe { bytes.copy_from(from.as_ptr(), from.len()) };
        }
        self.after_unqueued_write();
        Ok(())
    }

    /// Whether `address`, which the host has failed to reach, is a device's. Safe in a signal
    /// handler.
    pub fn owns(&self, address: usize) -> bool {
        self.memory.space.arena.addresses().contains(&address)
            || self.native.as_ref().is_some_and(|native| native.owns(address))
    }

    pub(crate) fn profile(&self, device: usize) -> &Profile {
        &self.options.profiles[device]
    }

    pub(crate) fn require_running(&self, device: usize) -> Result<()> {
        let Seat { stopped, stop_reports, .. } = &self.seats[device];
        let Some(error) = stopped.get() else { return Ok(()) };
        stop_reports.fetch_add(1, Ordering::Relaxed);
        Err(error.clone())
    }

    /// Lets kernels that wait for memory see a write that did not go through the scheduler.
    pub(crate) fn after_unqueued_write(&self) {
        self.scheduler.wake_stalled();
        self.scheduler.pass(self);
    }

    /// Stops a device, unless it has stopped already.
    pub(crate) fn stop(&self, device: usize, error: Error) {
        self.seats[device].stopped.get_or_init(|| error);
        // Its stalled kernels have to end too.
        self.scheduler.wake_stalled();
    }

    /// Lets a call whose arguments are sound go ahead, or fails it as injected.
    #[inline]
    pub(crate) fn admit(&self, device: usize, call: Call) -> Result<()> {
        match self.seats[device].stopped.get().is_none() && self.options.injections.is_empty() {
            true => Ok(()),
            false => self.admit_or_fail(device, call),
        }
    }

    #[cold]
    fn admit_or_fail(&self, device: usize, call: Call) -> Result<()> {
        self.require_running(device)?;
        match self.injector.strike(device, call) {
            None => Ok(()),
            Some(Failure::OutOfMemory) => Err(Error::OutOfMemory),
            Some(Failure::FailedCopy) => Err(Error::CopyFailed),
            Some(Failure::LostDevice) => {
                self.stop(device, Error::Lost);
                Err(Error::Lost)
            }
        }
    }

    /// Allocates for `device`, and grants `agents` access.
    pub(crate) fn allocate(
        &self,
        device: usize,
        pool: PoolKind,
        size: usize,
        origin: usize,
        agents: Agents,
    ) -> Result<DeviceAddr> {
        if size == 0 {
            return Err(Error::InvalidArgument("the size is 0"));
        }
        self.admit(device, Call::Allocation)?;
        let space = &self.memory.space;
        let start = space.allocate(Home::of(pool, device), Some(pool), size, origin)?;
        if agents != Agents::NONE {
            space.grant(start, agents).inspect_err(|_| _ = space.free(start))?;
        }
        Ok(start)
    }

    /// Queues work, or a barrier, and runs nothing.
    pub(crate) fn submit(
        &self,
        device: usize,
        work: Option<Work>,
        conditions: Conditions,
        completion: Option<Signal>,
    ) -> OpId {
        self.submit_job(device, work.map(Job::new), conditions, completion)
    }

    pub(crate) fn submit_job(
        &self,
        device: usize,
        work: Option<Job>,
        conditions: Conditions,
        completion: Option<Signal>,
    ) -> OpId {
        let kind = work.as_ref().map_or(OperationKind::Barrier, Job::kind);
        self.scheduler.submit(Submission { device, kind, work, conditions, completion })
    }

    /// Waits for operations. An error that has stopped `device` explains more than any other.
    pub(crate) fn wait(&self, device: usize, ops: &[OpId]) -> Result<()> {
        let waited = self.scheduler.wait(ops, self);
        self.require_running(device).and(waited)
    }
}

impl Hold {
    /// Lets the operation land when the schedule says.
    pub fn release(self) {}

    /// Releases the operation and waits for it, with all that it is ordered after.
    pub fn land(self) -> Result<()> {
        let platform = &*self.platform;
        let held = platform.scheduler.release(self.number);
        let (id, device) =
            held.ok_or(Error::InvalidArgument("no work was queued under the hold"))?;
        platform.wait(device, &[id])
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.platform.scheduler.release(self.number);
        self.platform.scheduler.pass(&*self.platform);
    }
}
