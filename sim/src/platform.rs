//! A machine's worth of simulated devices, which share one address space.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use offsim_runtime::device::{Damage, DeviceError, Pool};
use offsim_runtime::{Device, DeviceAddr};
use parking_lot::Mutex;

use crate::device::SimDevice;
use crate::executor::{CpuSet, Executor, Failure};
use crate::memory::{Arena, GuardBudget, Heap, Reach, Region};
use crate::profile::Profile;
use crate::protocol::{Command, Control, Identity};

/// A pool has this many addresses for each byte of capacity, for gaps and for late reuse.
const ADDRESSES_PER_BYTE: usize = 3;
/// Leaves room after a control block for what a dying device writes.
const CONTROL_STRIDE: usize = 1 << 30;
const _: () = assert!(size_of::<Control>() < CONTROL_STRIDE / 2);
/// How far a device process's own memory reaches from its first mappings.
const PROCESS_ZONE: usize = 256 << 30;

/// Where kernels run.
#[derive(Clone, Debug)]
pub enum Isolation {
    /// In a process for each device.
    Process(DeviceProgram),
    /// On threads of this process, from where they reach all host memory.
    None,
}

/// What a device process runs.
#[derive(Clone, Debug)]
pub struct DeviceProgram {
    /// Its `main` calls [`device_process_main`](crate::device_process_main).
    pub executable: PathBuf,
    /// The library that holds this code, preloaded there as it is in the host. Both sides must
    /// be the same build.
    pub library: PathBuf,
}

/// What to simulate.
#[derive(Clone)]
pub struct Options {
    /// One for each device.
    pub profiles: Vec<Profile>,
    /// Where kernels run.
    pub isolation: Isolation,
    /// Decides what the model is free to choose: the contents of fresh memory, and which end of a
    /// block lies against its guard.
    pub seed: u64,
    /// Where kernels' threads may run. Their number sets a team's default size.
    pub cpus: CpuSet,
}

/// A heap, with what can be known of it without its lock.
pub(crate) struct PoolHeap {
    pub kind: Pool,
    addresses: Range<usize>,
    heap: Mutex<Heap>,
}

/// What one device has to itself.
pub(crate) struct Seat {
    pub memory: PoolHeap,
    control: Region,
    executor: OnceLock<Result<Executor, DeviceError>>,
    /// Held while its process catches up with the heaps, so that no kernel overtakes that.
    syncing: Mutex<()>,
    pub running_kernels: AtomicUsize,
}

/// The memory and the executors of a set of devices.
pub struct Platform {
    pub(crate) options: Options,
    pub(crate) seats: Vec<Seat>,
    pinned: PoolHeap,
    managed: PoolHeap,
    damage: Mutex<Vec<Damage>>,
    has_damage: AtomicBool,
    /// Last, as the heaps point into it.
    arena: Arc<Arena>,
}

impl Platform {
    /// The most devices of one platform.
    pub const MAX_DEVICES: usize = 32;

    /// Reserves the devices' memory. A device's process starts when it first loads an image.
    pub fn new(options: Options) -> Result<Arc<Self>, DeviceError> {
        let count = options.profiles.len();
        let widest = options.profiles.iter().max_by_key(|profile| profile.capacity);
        let widest = widest.filter(|_| count <= Self::MAX_DEVICES);
        let widest =
            widest.ok_or(DeviceError::InvalidArgument("a platform has 1 to 32 devices"))?;
        let alignment =
            options.profiles.iter().map(|profile| profile.alignment).fold(1, usize::max);
        let window = (widest.capacity * ADDRESSES_PER_BYTE).max(16 << 30).next_power_of_two();
        let heaps = (count + 2) * window;
        let arena =
            Arc::new(Arena::new(heaps + count * CONTROL_STRIDE).map_err(DeviceError::Lost)?);

        let isolated = matches!(options.isolation, Isolation::Process(_));
        let guards = GuardBudget::default();
        let pool = |index: usize, kind, capacity, alignment| {
            let region = arena.region(index * window, window);
            let users = if kind == Pool::Device { 1 } else { count };
            let reach = Reach {
                host: !isolated || kind != Pool::Device,
                device_processes: if isolated { users } else { 0 },
            };
            // SAFETY: each heap gets its own region, and the platform keeps the arena.
            let heap = unsafe {
                Heap::new(region, capacity, alignment, options.seed, reach, guards.clone())
            };
            PoolHeap {
                kind,
                addresses: region.address..region.address + window,
                heap: Mutex::new(heap),
            }
        };
        let seats = options.profiles.iter().enumerate().map(|(index, profile)| Seat {
            memory: pool(index, Pool::Device, profile.capacity, profile.alignment),
            control: arena.region(heaps + index * CONTROL_STRIDE, CONTROL_STRIDE),
            executor: OnceLock::new(),
            syncing: Mutex::new(()),
            running_kernels: AtomicUsize::new(0),
        });
        Ok(Arc::new(Self {
            seats: seats.collect(),
            pinned: pool(count, Pool::Pinned, widest.capacity, alignment),
            managed: pool(count + 1, Pool::Managed, widest.capacity, alignment),
            damage: Mutex::default(),
            has_damage: AtomicBool::new(false),
            options,
            arena,
        }))
    }

    /// The devices, in order. Call it once: each has its own images and streams.
    pub fn devices(self: &Arc<Self>) -> Vec<Arc<dyn Device>> {
        (0..self.seats.len())
            .map(|index| Arc::new(SimDevice::new(Arc::clone(self), index)) as _)
            .collect()
    }

    /// Whether `address`, which the host has failed to reach, is a device's. Safe in a signal
    /// handler.
    pub fn owns(&self, address: usize) -> bool {
        let in_process = |pid| offsim_process::memory::is_readable_in(pid, address);
        self.arena.addresses().contains(&address)
            || (0..self.seats.len())
                .any(|device| self.process_near(device, address).is_some_and(in_process))
    }

    /// The id of a device's process, if `address` may be its own memory.
    pub(crate) fn process_near(&self, device: usize, address: usize) -> Option<i32> {
        let process = self.seats[device].executor.get()?.as_ref().ok()?.process()?;
        let is_near = address.abs_diff(process.mappings) < PROCESS_ZONE
            || address.wrapping_sub(process.program_break) < PROCESS_ZONE;
        is_near.then_some(process.id)
    }

    pub(crate) fn is_isolated(&self) -> bool {
        matches!(self.options.isolation, Isolation::Process(_))
    }

    /// The pools that a device's kernels reach.
    pub(crate) fn pools(&self, device: usize) -> [&PoolHeap; 3] {
        [&self.seats[device].memory, &self.pinned, &self.managed]
    }

    pub(crate) fn pool_at(&self, device: usize, address: DeviceAddr) -> Option<&PoolHeap> {
        self.pools(device).into_iter().find(|pool| pool.addresses.contains(&address.0))
    }

    pub(crate) fn with_heap<T>(&self, pool: &PoolHeap, body: impl FnOnce(&mut Heap) -> T) -> T {
        let mut heap = pool.heap.lock();
        let result = body(&mut heap);
        if !heap.damage.is_empty() {
            self.damage.lock().append(&mut heap.damage);
            self.has_damage.store(true, Ordering::Release);
        }
        result
    }

    pub(crate) fn take_damage(&self) -> Vec<Damage> {
        if !self.has_damage.load(Ordering::Acquire) {
            return Vec::new();
        }
        self.has_damage.store(false, Ordering::Release);
        std::mem::take(&mut self.damage.lock())
    }

    /// A device's executor, started on first use.
    pub(crate) fn executor(&self, device: usize) -> Result<&Executor, Failure> {
        let seat = &self.seats[device];
        let executor = seat.executor.get_or_init(|| {
            let Options { profiles, cpus, isolation, .. } = &self.options;
            let max_threads = profiles[device].max_threads;
            let identity = Identity {
                number: device,
                device_count: profiles.len(),
                // With one thread, a kernel's parallel regions would not be parallel.
                default_threads: cpus.count().max(2).min(max_threads),
                max_threads,
                cpus: cpus.0,
                arena: (self.arena.addresses().start, self.arena.addresses().end),
            };
            // SAFETY: the region is this seat's, and this runs once.
            unsafe { Executor::start(Arc::clone(&self.arena), seat.control, identity, isolation) }
        });
        executor.as_ref().map_err(|error| Failure::Device(error.clone()))
    }

    /// Makes a device process map what was allocated, and seal what was freed, since last time.
    pub(crate) fn sync_pages(&self, device: usize) -> Result<(), Failure> {
        if !self.is_isolated() {
            return Ok(());
        }
        let _syncing = self.seats[device].syncing.lock();
        let mut changes = Vec::new();
        for pool in self.pools(device) {
            let process = if pool.kind == Pool::Device { 0 } else { device };
            pool.heap.lock().take_changes(process, &mut changes);
        }
        if changes.is_empty() {
            return Ok(());
        }
        // SAFETY: the heaps name only ranges of the arena.
        unsafe {
            self.executor(device)?
                .turn()?
                .send_all(&changes, |_, count| Command::ChangePages { count })
        }
    }

    /// Shows a change of `device`'s `pool` to the kernels that are running already.
    pub(crate) fn sync_running(&self, device: usize, pool: Pool) {
        for (index, seat) in self.seats.iter().enumerate() {
            if (index == device || pool != Pool::Device)
                && seat.running_kernels.load(Ordering::SeqCst) > 0
            {
                // A dead device is reported by the launch that is waiting for it.
                let _ = self.sync_pages(index);
            }
        }
    }
}
