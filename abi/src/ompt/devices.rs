//! The lives of devices and of their images, as a tool sees them.

use std::cell::RefCell;
use std::ffi::{CString, c_int};
use std::ptr::null;
use std::sync::atomic::{AtomicBool, Ordering};

use offsim_runtime::{DeviceId, LibraryId};
use parking_lot::ReentrantMutex;

use super::callbacks::Host;

/// OMPT's word for an offset or address that does not apply.
const NONE: isize = -1;

pub struct Devices {
    host: &'static Host,
    all: Vec<Device>,
}

struct Device {
    name: CString,
    /// Set once the tool knows of it.
    is_live: AtomicBool,
    /// Its modules, while it lives. Held during the callbacks, which keeps other threads' work back.
    modules: ReentrantMutex<RefCell<Option<Vec<u64>>>>,
}

impl Devices {
    pub fn new<'a>(host: &'static Host, names: impl Iterator<Item = &'a str>) -> Self {
        let device = |name: &str| Device {
            name: CString::new(name).unwrap_or_default(),
            is_live: AtomicBool::new(false),
            modules: ReentrantMutex::default(),
        };
        Self { host, all: names.map(device).collect() }
    }

    /// OpenMP's number for the host.
    pub fn initial(&self) -> c_int {
        self.all.len() as c_int
    }

    /// The device's number. Before the tool sees that anywhere else, it learns of the device.
    pub fn number(&self, id: DeviceId) -> c_int {
        let (device, number) = (&self.all[id.0 as usize], id.0 as c_int);
        if !device.is_live.load(Ordering::Acquire) {
            let modules = device.modules.lock();
            if modules.borrow().is_none() {
                modules.replace(Some(Vec::new()));
                if let Some(initialize) = self.host.device_initialize() {
                    let handle = std::ptr::from_ref(device).cast();
                    // SAFETY: the name lasts. Without a lookup function, there is no device tracing.
                    unsafe { initialize(number, device.name.as_ptr(), handle, None, null()) };
                }
                device.is_live.store(true, Ordering::Release);
            }
        }
        number
    }

    fn module(&self, id: DeviceId, library: LibraryId) -> u64 {
        library.0 * self.all.len() as u64 + u64::from(id.0) + 1
    }

    pub fn load(&self, id: DeviceId, library: LibraryId, image: &[u8]) {
        let (number, module) = (self.number(id), self.module(id, library));
        let modules = self.all[id.0 as usize].modules.lock();
        modules.borrow_mut().iter_mut().for_each(|modules| modules.push(module));
        if let Some(load) = self.host.device_load() {
            // SAFETY: the image is in no file of its own, and outlives the call.
            unsafe {
                load(number, null(), NONE as i64, NONE, image.len(), image.as_ptr(), NONE, module)
            };
        }
    }

    pub fn unload(&self, id: DeviceId, library: LibraryId) {
        let (modules, module) = (self.all[id.0 as usize].modules.lock(), self.module(id, library));
        let known = modules
            .borrow_mut()
            .as_mut()
            .and_then(|it| it.extract_if(.., |it| *it == module).next());
        self.tell_unloaded(id.0 as c_int, known);
    }

    fn tell_unloaded(&self, number: c_int, modules: impl IntoIterator<Item = u64>) {
        if let Some(unload) = self.host.device_unload() {
            // SAFETY: it takes any numbers.
            modules.into_iter().for_each(|module| unsafe { unload(number, module) });
        }
    }

    pub fn finalize(&self) {
        for (number, device) in (0..).zip(&self.all) {
            let guard = device.modules.lock();
            let Some(modules) = guard.take() else { continue };
            device.is_live.store(false, Ordering::Release);
            self.tell_unloaded(number, modules.into_iter().rev());
            // SAFETY: it takes any number.
            self.host.device_finalize().inspect(|finalize| unsafe { finalize(number) });
        }
    }
}
