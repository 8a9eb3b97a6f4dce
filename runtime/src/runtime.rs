//! The runtime's state, and what all of its operations share.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::{Mutex, RwLock};

use crate::device::{self, Damage, Device, Stream};
use crate::library::LoadedLibraries;
use crate::mapping::{Mapping, Storage, Table};
use crate::memory::{Allocation, Lock};
use crate::{
    Block, DeviceAddr, Error, Event, HostAddr, Observer, Operation, Outcome, Purpose, Result, Site,
};

/// An OpenMP device number other than the host's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceId(pub u32);

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "device {}", self.0)
    }
}

/// The host or a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Location {
    Host,
    Device(DeviceId),
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => f.write_str("the host"),
            Self::Device(device) => device.fmt(f),
        }
    }
}

/// Whether the program requires `unified_shared_memory`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryModel {
    /// Mapped data has a copy on the device.
    Discrete,
    /// Kernels use host data in place, unless it is mapped with `close`. The devices must have been
    /// opened so that the host and all of them reach every allocation.
    Unified,
}

/// An OpenMP offload runtime. Any number of threads may use it at once.
///
/// Each operation has completed when it returns: deferring `nowait` work is the caller's job.
pub struct Runtime {
    pub(crate) devices: Vec<DeviceState>,
    pub(crate) model: MemoryModel,
    pub(crate) libraries_registered: AtomicU64,
    /// The blocks that memory routines made, on all devices.
    pub(crate) allocations: Mutex<BTreeMap<DeviceAddr, Allocation>>,
    observers: Vec<Arc<dyn Observer>>,
    /// Whether any of those follows operations.
    pub(crate) is_followed: bool,
}

/// Locks are taken in the order of the fields.
pub(crate) struct DeviceState {
    pub id: DeviceId,
    pub backend: Arc<dyn Device>,
    pub libraries: LoadedLibraries,
    /// Held for a construct's copies too, so that no thread sees a mapping before its data.
    /// Never held while a kernel runs.
    pub table: RwLock<Table>,
    pub locks: Mutex<BTreeMap<HostAddr, Lock>>,
    idle_streams: Mutex<Vec<Stream>>,
}

impl Runtime {
    /// A runtime whose device numbers are the positions in `devices`.
    pub fn new(
        devices: Vec<Arc<dyn Device>>,
        model: MemoryModel,
        observers: Vec<Arc<dyn Observer>>,
    ) -> Result<Self> {
        let devices = (0..).map(DeviceId).zip(devices).map(|(id, backend)| {
            if model == MemoryModel::Unified && !backend.info().reaches_pageable_memory {
                let unsupported = device::DeviceError::Unsupported("unified shared memory".into());
                return Err(Error::Device(id, unsupported));
            }
            Ok(DeviceState {
                id,
                backend,
                libraries: LoadedLibraries::default(),
                table: RwLock::default(),
                locks: Mutex::default(),
                idle_streams: Mutex::default(),
            })
        });
        Ok(Self {
            devices: devices.collect::<Result<_>>()?,
            model,
            libraries_registered: AtomicU64::new(0),
            allocations: Mutex::default(),
            is_followed: observers.iter().any(|observer| observer.follows_operations()),
            observers,
        })
    }

    /// The devices, in order.
    pub fn devices(&self) -> impl Iterator<Item = (DeviceId, &dyn Device)> {
        self.devices.iter().map(|state| (state.id, &*state.backend))
    }

    /// One device.
    pub fn device(&self, device: DeviceId) -> Result<&dyn Device> {
        Ok(&*self.state(device)?.backend)
    }

    /// Whether kernels use host data in place.
    pub fn memory_model(&self) -> MemoryModel {
        self.model
    }

    /// Tells the observers of an event.
    pub fn emit(&self, site: &'static Site, event: Event<'_>) {
        for observer in &self.observers {
            observer.observe(site, &event);
        }
    }

    /// A copy of a device's mappings, by host address.
    pub fn mappings(&self, device: DeviceId) -> Result<Vec<Mapping>> {
        Ok(self.state(device)?.table.read().iter().copied().collect())
    }

    /// Visits every live block of every device. `visit` must not call the runtime.
    pub fn for_each_block(&self, mut visit: impl FnMut(Block)) {
        for (&address, allocation) in self.allocations.lock().iter() {
            visit(allocation.block(address));
        }
        for state in &self.devices {
            state
                .table
                .read()
                .iter()
                .filter_map(|mapping| state.block_of(mapping))
                .for_each(&mut visit);
        }
    }

    /// The stray writes that the devices have noticed since the last call.
    pub fn take_damage(&self) -> Vec<Damage> {
        let mut damage = Vec::new();
        for state in &self.devices {
            damage.append(&mut state.backend.take_damage());
        }
        damage
    }

    /// Does `work` between the two events of its operation, which it may complete.
    #[inline]
    pub(crate) fn operate<T>(
        &self,
        site: &'static Site,
        mut operation: Operation,
        work: impl FnOnce(&mut Operation) -> Result<T>,
    ) -> Result<T> {
        if self.is_followed {
            self.emit(site, Event::Started(&operation));
        }
        let result = work(&mut operation);
        if self.is_followed {
            let outcome = if result.is_ok() { Outcome::Done } else { Outcome::Failed };
            self.emit(site, Event::Finished(&operation, outcome));
        }
        result
    }

    /// As [`DeviceState::on_stream`], for the program's own work.
    pub(crate) fn on_stream(
        &self,
        state: &DeviceState,
        site: &'static Site,
        queue: impl FnOnce(Stream) -> Result<()>,
    ) -> Result<()> {
        // Those who follow operations tell concurrent ones apart by their streams.
        if let Some(stream) = state.backend.immediate_stream().filter(|_| !self.is_followed) {
            return queue(stream);
        }
        state.on_stream(|stream| {
            if self.is_followed {
                self.emit(site, Event::OnStream { device: state.id, stream });
            }
            queue(stream)
        })
    }

    pub(crate) fn state(&self, device: DeviceId) -> Result<&DeviceState> {
        match self.devices.get(device.0 as usize) {
            Some(state) => Ok(state),
            None => Err(Error::NoSuchDevice(device)),
        }
    }
}

impl Drop for DeviceState {
    fn drop(&mut self) {
        for stream in self.idle_streams.get_mut().drain(..) {
            // A lost device has no streams left to destroy.
            let _ = self.backend.destroy_stream(stream);
        }
    }
}

impl DeviceState {
    /// Names this device in a back end's error.
    pub fn check<T>(&self, result: device::Result<T>) -> Result<T> {
        result.map_err(|error| Error::Device(self.id, error))
    }

    /// Lets `queue` use a stream alone, then waits for its work, even if it failed midway.
    pub fn on_stream(&self, queue: impl FnOnce(Stream) -> Result<()>) -> Result<()> {
        let idle = self.idle_streams.lock().pop();
        let stream = self.check(idle.map_or_else(|| self.backend.create_stream(), Ok))?;
        let queued = queue(stream);
        let done = self.backend.synchronize(stream);
        self.idle_streams.lock().push(stream);
        queued.and(self.check(done))
    }

    /// The device memory that a mapping brought into being.
    pub fn block_of(&self, mapping: &Mapping) -> Option<Block> {
        let host = mapping.host.start();
        let purpose = match mapping.storage {
            Storage::Owned { .. } => Purpose::Mapped(host),
            Storage::PointerSlot => Purpose::PointerSlot(host),
            Storage::Declared => Purpose::Declared(host),
            Storage::InPlace | Storage::Associated => return None,
        };
        let Mapping { name, site, .. } = *mapping;
        Some(Block { device: self.id, span: mapping.device_span(), purpose, name, site })
    }
}
