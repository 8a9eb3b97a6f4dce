//! Runs a program's own x86-64 images as kernels: each device's executor, and its images.

mod images;

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use offsim_runtime::device::{DeviceError, Grid, Image, Kernel, Result};
use offsim_runtime::{DeviceAddr, DeviceSpan, HostAddr};
use parking_lot::{Mutex, RwLock};

use self::images::{Global, Images};
use crate::agent::Agents;
use crate::checker::Tag;
use crate::elf::SharedObject;
use crate::executor::{CpuSet, Executor, Failure, Turn};
use crate::kernel::loader;
use crate::memory::{Arena, Region, Space};
use crate::protocol::{Command, Control, Identity};
use crate::{Options, Platform};

/// Leaves room after a control block for what a dying device writes.
pub const CONTROL_STRIDE: usize = 1 << 30;
const _: () = assert!(size_of::<Control>() < CONTROL_STRIDE / 2);
/// How far a device process's own memory reaches from its first mappings.
const PROCESS_ZONE: usize = 256 << 30;

type Sent<T> = std::result::Result<T, Failure>;

/// What a device process runs.
#[derive(Clone, Debug)]
pub struct DeviceProgram {
    /// Its `main` calls [`device_process_main`](crate::device_process_main).
    pub executable: PathBuf,
    /// The library that holds this code, preloaded there as it is in the host. Both sides must
    /// be the same build.
    pub library: PathBuf,
    /// The devices that the program's OpenMP numbers stand for, in order.
    pub numbered: Vec<usize>,
}

/// A kernel to run, apart from its arguments.
#[derive(Clone, Copy)]
pub struct Launch {
    pub kernel: Kernel,
    pub grid: Grid,
    pub tag: Option<Tag>,
}

struct Seat {
    /// Whether its kernels run in a process of their own.
    is_isolated: bool,
    identity: Identity,
    control: Region,
    executor: OnceLock<Result<Executor>>,
    images: RwLock<Images>,
    /// Held while its process catches up with the heaps, so that no kernel overtakes that.
    syncing: Mutex<()>,
    /// The [`Space::page_version`] that it has caught up with.
    synced: AtomicU64,
    running_kernels: AtomicUsize,
}

pub struct Native {
    program: DeviceProgram,
    seats: Vec<Seat>,
    arena: Arc<Arena>,
}

impl Native {
    /// The space's spare region has a [`CONTROL_STRIDE`] for each device.
    pub fn new(options: &Options, space: &Space, program: DeviceProgram, cpus: CpuSet) -> Self {
        let arena = Arc::clone(&space.arena);
        let seats = options.profiles.iter().enumerate().map(|(device, profile)| Seat {
            is_isolated: !options.reaches_pageable_memory(device),
            identity: Identity {
                number: program.numbered.iter().position(|&it| it == device).unwrap_or(device),
                device_count: program.numbered.len(),
                // With one thread, a kernel's parallel regions would not be parallel.
                default_threads: cpus.count().max(2).min(profile.max_threads),
                max_threads: profile.max_threads,
                cpus: cpus.0,
                arena: (arena.addresses().start, arena.addresses().end),
                keys: match options.reaches_pageable_memory(device) {
                    true => (space.keys(Agents::gpu(device)), space.keys(Agents::NONE)),
                    false => Default::default(),
                },
            },
            control: arena
                .region(space.spare.file_offset + device * CONTROL_STRIDE, CONTROL_STRIDE),
            executor: OnceLock::new(),
            images: RwLock::default(),
            syncing: Mutex::new(()),
            synced: AtomicU64::new(0),
            running_kernels: AtomicUsize::new(0),
        });
        Self { seats: seats.collect(), program, arena }
    }

    pub fn is_isolated(&self, device: usize) -> bool {
        self.seats[device].is_isolated
    }

    /// Whether `address` is a device process's own. Safe in a signal handler.
    pub fn owns(&self, address: usize) -> bool {
        let in_process = |pid| offsim_process::memory::is_readable_in(pid, address);
        (0..self.seats.len())
            .any(|device| self.process_near(device, address).is_some_and(in_process))
    }

    /// The id of a device's process, if `address` may be its own memory.
    fn process_near(&self, device: usize, address: usize) -> Option<i32> {
        let process = self.seats[device].executor.get()?.as_ref().ok()?.process()?;
        let is_near = address.abs_diff(process.mappings) < PROCESS_ZONE
            || address.wrapping_sub(process.program_break) < PROCESS_ZONE;
        is_near.then_some(process.id)
    }

    /// The memory of a device at `address` that is in no pool, and whether it is writable.
    #[inline]
    pub fn own_memory_at(&self, device: usize, address: DeviceAddr) -> Option<(DeviceSpan, bool)> {
        if self.is_isolated(device) {
            self.process_near(device, address.0)?;
        }
        self.look_for_own_memory(device, address)
    }

    fn look_for_own_memory(
        &self,
        device: usize,
        address: DeviceAddr,
    ) -> Option<(DeviceSpan, bool)> {
        let seat = &self.seats[device];
        if let Some(Global { span, writable, .. }) = seat.images.read().global_at(address) {
            return Some((span, writable));
        }
        if !seat.is_isolated || offsim_process::memory::is_mapped(address.0, 1) {
            return None;
        }
        let probe = Command::Probe { address: address.0 };
        // SAFETY: a probe accepts any address.
        let bounds = self.command(device, |turn| unsafe { turn.send::<u8>(probe, &[]) });
        let [start, end] = bounds.ok().filter(|[start, end]| start < end)?;
        Some((DeviceSpan::between(DeviceAddr(start), DeviceAddr(end)), true))
    }

    /// A device's executor, started on first use.
    fn executor(&self, device: usize) -> Sent<&Executor> {
        let seat = &self.seats[device];
        let program = seat.is_isolated.then_some(&self.program);
        // SAFETY: the region is this seat's, and this runs once.
        let executor = seat.executor.get_or_init(|| unsafe {
            Executor::start(Arc::clone(&self.arena), seat.control, seat.identity, program)
        });
        executor.as_ref().map_err(|error| Failure::Device(error.clone()))
    }

    fn on_lane<T>(&self, device: usize, body: impl FnOnce(&mut Turn<'_>) -> Sent<T>) -> Sent<T> {
        body(&mut self.executor(device)?.turn()?)
    }

    pub fn command<T>(
        &self,
        device: usize,
        body: impl FnOnce(&mut Turn<'_>) -> Sent<T>,
    ) -> Result<T> {
        let explain = |failure| self.seats[device].images.read().explain(failure, None);
        self.on_lane(device, body).map_err(explain)
    }

    /// Makes a device process map what was allocated, and seal what was freed, since last time.
    fn sync_pages(&self, device: usize, space: &Space) -> Sent<()> {
        let seat = &self.seats[device];
        if seat.synced.load(Ordering::Acquire) == space.page_version() {
            return Ok(());
        }
        let _syncing = seat.syncing.lock();
        let (version, changes) = (space.page_version(), space.take_changes(device));
        if !changes.is_empty() {
            // SAFETY: the heaps name only ranges of the arena.
            self.on_lane(device, |turn| unsafe {
                turn.send_all(&changes, |_, count| Command::ChangePages { count })
            })?;
        }
        seat.synced.store(version, Ordering::Release);
        Ok(())
    }

    /// Shows a change of memory to the kernels that are running already.
    pub fn sync_running(&self, space: &Space) {
        for (device, seat) in self.seats.iter().enumerate() {
            if seat.running_kernels.load(Ordering::SeqCst) > 0 {
                // A dead device is reported by the launch that is waiting for it.
                let _ = self.sync_pages(device, space);
            }
        }
    }

    /// Gives the load bias.
    ///
    /// # Safety
    /// As for [`Native::load_image`].
    unsafe fn load(&self, device: usize, image: &[u8]) -> Sent<usize> {
        if !self.is_isolated(device) {
            // On this thread, which may be in a library's constructor and hold the loader's lock.
            let identity = self.executor(device)?.identity();
            // SAFETY: as this function requires.
            return unsafe { loader::load(image, &identity, &[]) }.map_err(Failure::Command);
        }
        let paths = offsim_process::objects::library_paths();
        let paths: Vec<_> = paths.iter().map(|path| path.as_os_str().as_bytes()).collect();
        // SAFETY: as this function requires; `Load` gets the bytes that it expects.
        self.on_lane(device, |turn| unsafe {
            for bytes in [image, &paths.join(&0)] {
                turn.send_all(bytes, |_, count| Command::Stage { count })?;
            }
            Ok(turn.send::<u8>(Command::Load { image_len: image.len() }, &[])?[0])
        })
    }

    /// # Safety
    /// The image's code is trusted as the program's own code is.
    pub unsafe fn load_image(&self, device: usize, bytes: &Arc<[u8]>) -> Result<Image> {
        let exports = SharedObject::parse(bytes).map_err(DeviceError::BadImage)?.exports();
        let images = &self.seats[device].images;
        // SAFETY: as this function requires.
        let bias = unsafe { self.load(device, bytes) };
        let image = Image(bias.map_err(|failure| images.read().explain(failure, Some(bytes)))?);
        images.write().insert(image, Arc::clone(bytes), exports);
        Ok(image)
    }

    pub fn unload_image(&self, device: usize, image: Image) -> Result<()> {
        let images = &self.seats[device].images;
        images.read().require(image)?;
        if self.is_isolated(device) {
            let unload = Command::Unload { bias: image.0 };
            // SAFETY: the image is loaded there.
            self.command(device, |turn| unsafe { turn.send::<u8>(unload, &[]) })?;
        } else {
            loader::unload(image.0);
        }
        images.write().remove(image);
        Ok(())
    }

    /// The load bias and bytes of each image that a device has loaded.
    pub fn images(&self, device: usize) -> Vec<(usize, Arc<[u8]>)> {
        self.seats[device].images.read().all().collect()
    }

    pub fn find_global(&self, device: usize, image: Image, name: &str) -> Result<DeviceSpan> {
        let mut images = self.seats[device].images.write();
        let global = images.find(image, name)?;
        images.expose(global);
        Ok(global.span)
    }

    pub fn find_kernel(&self, device: usize, image: Image, name: &str) -> Result<Kernel> {
        Ok(Kernel(self.seats[device].images.read().find(image, name)?.span.start().0))
    }

    pub fn bind_indirect_calls(
        &self,
        device: usize,
        image: Image,
        functions: &[(HostAddr, DeviceAddr)],
    ) -> Result<()> {
        self.seats[device].images.read().require(image)?;
        // Without isolation a host address is callable as it is.
        if functions.is_empty() || !self.is_isolated(device) {
            return Ok(());
        }
        // SAFETY: the payload has the type that the command expects.
        self.command(device, |turn| unsafe {
            turn.send_all(functions, |_, count| Command::Redirect { bias: image.0, count })
        })
    }
}

impl Platform {
    pub(crate) fn native(&self) -> Result<&Native> {
        let closures_only =
            || DeviceError::Unsupported("an image, where kernels are closures,".into());
        self.native.as_ref().ok_or_else(closures_only)
    }

    /// Runs a kernel to its end. Whoever queued it has vouched for its arguments.
    pub(crate) fn run_native(&self, device: usize, launch: Launch, args: &[usize]) -> Result<()> {
        let (native, space) = (self.native()?, &self.memory.space);
        let (seat, Launch { kernel, grid, tag }) = (&native.seats[device], launch);
        seat.running_kernels.fetch_add(1, Ordering::SeqCst);
        let run = Command::Run { entry: kernel.0, grid, count: args.len(), tag };
        // SAFETY: `Device::launch` was promised that the arguments suit the kernel.
        let ran = native
            .sync_pages(device, space)
            .and_then(|()| native.on_lane(device, |turn| unsafe { turn.send_words(run, args) }));
        seat.running_kernels.fetch_sub(1, Ordering::SeqCst);
        ran.map_err(|failure| {
            let images = seat.images.read();
            let mut error = images.explain(failure, None);
            // A kernel that ends in a tail call is no longer on the stack.
            if let DeviceError::Fault(fault) = &mut error {
                Arc::make_mut(fault).stack.extend(images.entry_of(kernel));
            }
            error
        })?;
        args.iter().for_each(|&argument| space.check_after_kernel(DeviceAddr(argument)));
        Ok(())
    }
}
