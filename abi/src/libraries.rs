//! The executable and shared libraries with offload code. They register before there is a
//! runtime, and what they require decides which kind it is.

use std::sync::atomic::{AtomicBool, Ordering};

use offsim_check::Message;
use offsim_check::session::how_to_build;
use offsim_runtime::{Library, LibraryId, MemoryModel, Runtime, Site};
use parking_lot::{Mutex, MutexGuard};

use crate::{numbering, offload, session, sites};

static LIBRARIES: Mutex<Libraries> = Mutex::new(Libraries {
    model: MemoryModel::Discrete,
    any_has_registered: false,
    all: Vec::new(),
});
static EXECUTABLE_IS_GONE: AtomicBool = AtomicBool::new(false);

pub struct Libraries {
    model: MemoryModel,
    any_has_registered: bool,
    /// With the address of its descriptor, each after those that it depends on.
    all: Vec<(usize, Registered)>,
}

enum Registered {
    Waiting(Library),
    InRuntime(LibraryId),
}

/// Held while the runtime is made, so that no library falls between.
pub fn lock() -> MutexGuard<'static, Libraries> {
    LIBRARIES.lock()
}

impl Libraries {
    pub fn model(&self) -> MemoryModel {
        self.model
    }

    pub fn hand_to(&mut self, runtime: &Runtime) {
        for (_, registered) in &mut self.all {
            if let Registered::Waiting(library) = registered {
                // SAFETY: `register` was promised the same.
                *registered = Registered::InRuntime(unsafe { runtime.register(library.clone()) });
            }
        }
    }
}

/// Whether the simulator can run any of those that wait for the runtime.
pub fn any_is_runnable() -> bool {
    lock().all.iter().any(|(_, registered)| match registered {
        Registered::Waiting(library) => {
            library.images.iter().any(|image| offsim_sim::can_run(image))
        }
        Registered::InRuntime(_) => false,
    })
}

/// # Safety
/// As for [`Runtime::register`].
pub unsafe fn register(descriptor: usize, library: Library) {
    offload::prepare();
    let mut libraries = lock();
    let registered = match offload::existing() {
        // SAFETY: as this function requires.
        Some(offload) => Registered::InRuntime(unsafe { offload.runtime.register(library) }),
        None => Registered::Waiting(library),
    };
    libraries.all.push((descriptor, registered));
    libraries.any_has_registered = true;
}

fn is_in_executable(address: usize) -> bool {
    offsim_process::objects::find_map(|first| Some(first.contains(address))) == Some(true)
}

/// The executable asks for this before its destructor functions run, and those may still launch
/// kernels. So it stays until [`unregister_executable`].
pub fn unregister(descriptor: usize) {
    if !is_in_executable(descriptor) && !offload::is_unusable() {
        sites::forget_addresses();
        remove(descriptor);
    }
}

/// Runs the destructors of the executable's globals on the devices.
pub fn unregister_executable() {
    EXECUTABLE_IS_GONE.store(true, Ordering::Release);
    let descriptors: Vec<usize> = lock().all.iter().map(|&(descriptor, _)| descriptor).collect();
    descriptors.into_iter().filter(|&descriptor| is_in_executable(descriptor)).for_each(remove);
}

/// The routines work without an image, but so do target regions that were built for the host.
pub fn warn_if_none_has_registered() {
    if !lock().any_has_registered && !numbering::allows_host_fallback() {
        let text = "the program has no device image, so any target regions ran on the host";
        session::notice(Site::UNKNOWN, Message::new(text).help(how_to_build()));
    }
}

pub fn executable_is_gone() -> bool {
    EXECUTABLE_IS_GONE.load(Ordering::Acquire)
}

fn remove(descriptor: usize) {
    let registered = lock().all.extract_if(.., |(known, _)| *known == descriptor).next();
    if let (Some((_, Registered::InRuntime(id))), Some(offload)) = (registered, offload::existing())
    {
        offload.construct(Site::UNKNOWN, None, |runtime| runtime.unregister(id));
    }
}

pub fn require_unified_memory() {
    let mut libraries = lock();
    libraries.model = MemoryModel::Unified;
    if offload::existing().is_some_and(|offload| offload.runtime.memory_model() != libraries.model)
    {
        let text =
            "a library requires unified_shared_memory, but the devices are in use without it";
        let help = "OpenMP asks for the same `requires` directive in every compilation unit";
        session::fail(Message::new(text).help(help));
    }
}
