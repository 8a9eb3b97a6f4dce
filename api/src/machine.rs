//! A host and its devices.

use std::sync::Arc;

use bytemuck::Pod;
use offsim_runtime::device::DeviceError;
use offsim_runtime::{Device, DeviceId, MemoryModel, Runtime};
use offsim_sim::{Hold, Operation, Options, Platform, UnifiedMemory};
use parking_lot::{Mutex, MutexGuard};

use crate::{Buffer, Error, Gpu, Result};

/// A host and its devices. Clones are the same machine, and all that it makes keeps it alive.
#[derive(Clone)]
pub struct Machine(Arc<Shared>);

struct Shared {
    runtime: Runtime,
    /// `None` for devices that the caller made.
    platform: Option<Arc<Platform>>,
    /// Held by host code that touches a buffer, if there is no platform to do that for it.
    host_access: Mutex<()>,
    /// For each device, how often a destructor has passed over the error that stopped it.
    ignored_stops: Mutex<Vec<usize>>,
}

impl Machine {
    /// Simulated devices, whose kernels are closures.
    pub fn simulated(options: Options) -> Result<Self> {
        let model = match options.unified_memory {
            UnifiedMemory::Requested => MemoryModel::Unified,
            UnifiedMemory::NotRequested => MemoryModel::Discrete,
        };
        let platform = Platform::new(options)?;
        Self::new(platform.devices(), model, Some(platform))
    }

    /// Any devices. All works on them but what needs the simulator: closure kernels, holds, queries
    /// of a stream, waits for a whole device and the history.
    pub fn with_devices(devices: Vec<Arc<dyn Device>>, model: MemoryModel) -> Result<Self> {
        Self::new(devices, model, None)
    }

    fn new(
        devices: Vec<Arc<dyn Device>>,
        model: MemoryModel,
        platform: Option<Arc<Platform>>,
    ) -> Result<Self> {
        let ignored_stops = Mutex::new(vec![0; devices.len()]);
        let runtime = Runtime::new(devices, model, Vec::new())?;
        Ok(Self(Arc::new(Shared { runtime, platform, host_access: Mutex::new(()), ignored_stops })))
    }

    /// The device of this number.
    pub fn gpu(&self, number: usize) -> Result<Gpu> {
        self.gpus()
            .nth(number)
            .ok_or_else(|| Error::Invalid(format!("there is no device {number}")))
    }

    /// All devices, in order.
    pub fn gpus(&self) -> impl Iterator<Item = Gpu> {
        self.runtime().devices().map(|(id, _)| Gpu::new(self.clone(), id))
    }

    /// Ordinary, pageable host memory that holds `values`, to map or to copy in a stream.
    pub fn host<T: Pod>(&self, values: &[T]) -> Result<Buffer<T>> {
        let buffer = Buffer::pageable(self, values.len())?;
        buffer.write(values).map(|()| buffer)
    }

    /// Holds the next copy, fill or kernel that this thread queues, and so all that is ordered
    /// after it.
    pub fn hold_next(&self) -> Result<Hold> {
        Ok(self.require_platform()?.hold_next())
    }

    /// The operations that have ended, in that order. The same seed and calls give the same.
    pub fn history(&self) -> Result<Vec<Operation>> {
        Ok(self.require_platform()?.history())
    }

    /// The model, for each vendor's own calls, if the machine is [simulated](Machine::simulated).
    pub fn platform(&self) -> Option<&Arc<Platform>> {
        self.0.platform.as_ref()
    }

    /// Not public: its safe calls could free what a [`Buffer`] owns.
    pub(crate) fn runtime(&self) -> &Runtime {
        &self.0.runtime
    }

    pub(crate) fn require_platform(&self) -> Result<&Arc<Platform>> {
        self.platform().ok_or_else(|| Error::Invalid("only a simulated machine can do that".into()))
    }

    pub(crate) fn require_same(&self, other: &Self) -> Result<()> {
        let foreign = || Error::Invalid("the buffer, event or device is of another machine".into());
        Arc::ptr_eq(&self.0, &other.0).then_some(()).ok_or_else(foreign)
    }

    pub(crate) fn host_access(&self) -> MutexGuard<'_, ()> {
        self.0.host_access.lock()
    }

    /// Does a destructor's work, whose error reaches nobody.
    pub(crate) fn ignoring_errors(&self, device: usize, work: impl FnOnce() -> Result<()>) {
        let reports = || self.platform().map_or(0, |platform| platform.stop_reports(device));
        let before = reports();
        if work().is_err() {
            self.0.ignored_stops.lock()[device] += reports() - before;
        }
    }

    /// Fails if a kernel has faulted or panicked, and no call has returned that.
    pub(crate) fn require_no_unseen_fault(&self) -> Result<()> {
        let Some(platform) = self.platform() else { return Ok(()) };
        let ignored = self.0.ignored_stops.lock().clone();
        let unseen = (0..)
            .zip(ignored)
            .filter(|&(device, ignored)| platform.stop_reports(device) == ignored);
        let mut reasons =
            unseen.filter_map(|(device, _)| platform.stop_reason(device)).map(Error::from);
        reasons.find(|reason| !matches!(reason, Error::Lost)).map_or(Ok(()), Err)
    }

    /// Replaces a fault by the model's own account of it, which has the line.
    pub(crate) fn explain<T>(&self, result: offsim_runtime::Result<T>) -> Result<T> {
        result.map_err(|error| match (&error, self.platform()) {
            (
                &offsim_runtime::Error::Device(DeviceId(device), DeviceError::Fault(_)),
                Some(platform),
            ) => platform.stop_reason(device as usize).map_or_else(|| error.into(), Error::from),
            _ => error.into(),
        })
    }
}

impl std::fmt::Debug for Machine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.gpus()).finish()
    }
}
