//! The executable and shared libraries with offload code. They register before there is a
//! runtime, and what they require decides which kind it is.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use offsim_check::Message;
use offsim_check::session::how_to_build;
use offsim_runtime::{Library, LibraryId, MemoryModel, Runtime, Site};
use parking_lot::{Mutex, MutexGuard};

use crate::{checked, hardware, numbering, offload, ompt, session, sites};

/// Apart from the libraries, as a simulated driver asks for it while the runtime is being made.
static MODEL: Mutex<MemoryModel> = Mutex::new(MemoryModel::Discrete);
static LIBRARIES: Mutex<Libraries> =
    Mutex::new(Libraries { any_has_registered: false, all: Vec::new() });
static EXECUTABLE_IS_GONE: AtomicBool = AtomicBool::new(false);

pub struct Libraries {
    any_has_registered: bool,
    /// With the address of its descriptor, each after those that it depends on.
    all: Vec<(usize, Registered)>,
}

enum Registered {
    Waiting(Library),
    /// With its images.
    InRuntime(LibraryId, Vec<Arc<[u8]>>),
}

impl Registered {
    fn images(&self) -> &[Arc<[u8]>] {
        let (Self::Waiting(Library { images, .. }) | Self::InRuntime(_, images)) = self;
        images
    }
}

/// Held while the runtime is made, so that no library falls between.
pub fn lock() -> MutexGuard<'static, Libraries> {
    LIBRARIES.lock()
}

pub fn model() -> MemoryModel {
    *MODEL.lock()
}

impl Libraries {
    pub fn hand_to(&mut self, runtime: &Runtime) {
        for (_, registered) in &mut self.all {
            if let Registered::Waiting(library) = registered {
                // SAFETY: `register` was promised the same.
                *registered = Registered::InRuntime(
                    unsafe { runtime.register(library.clone()) },
                    library.images.clone(),
                );
            }
        }
    }
}

/// The images of them all.
pub fn images() -> Vec<Arc<[u8]>> {
    lock().all.iter().flat_map(|(_, registered)| registered.images().to_vec()).collect()
}

/// The x86-64 image of the library that has this GPU image.
pub fn twin_of(image: &[u8]) -> Option<Arc<[u8]>> {
    let libraries = lock();
    let mut all = libraries.all.iter().map(|(_, registered)| registered.images());
    all.find(|images| images.iter().any(|it| **it == *image))?
        .iter()
        .find(|it| offsim_sim::can_run(it))
        .cloned()
}

/// # Safety
/// As for [`Runtime::register`].
pub unsafe fn register(descriptor: usize, library: Library) {
    offload::prepare();
    hardware::gpus();
    ompt::connect_if_named();
    checked::declare_variables(&library);
    let (mut libraries, images) = (lock(), library.images.clone());
    let registered = match offload::existing() {
        Some(offload) => {
            // SAFETY: as this function requires.
            Registered::InRuntime(unsafe { offload.runtime.register(library) }, images)
        }
        None => Registered::Waiting(library),
    };
    libraries.all.push((descriptor, registered));
    libraries.any_has_registered = true;
}

pub fn is_in_executable(address: usize) -> bool {
    offsim_process::objects::find_map(|first| Some(first.contains(address))) == Some(true)
}

/// The executable asks for this before its destructor functions run, and those may still launch
/// kernels. So it stays until [`unregister_executable`].
pub fn unregister(descriptor: usize) {
    if offload::is_unusable() {
        return;
    }
    if is_in_executable(descriptor) {
        // By then a tool's own static objects are gone.
        ompt::finalize_devices();
    } else {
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
    if let (Some((_, Registered::InRuntime(id, _))), Some(offload)) =
        (registered, offload::existing())
    {
        offload.construct(Site::UNKNOWN, None, |runtime| runtime.unregister(id));
    }
}

pub fn require_unified_memory() {
    let _libraries = lock();
    *MODEL.lock() = MemoryModel::Unified;
    if offload::existing().is_some_and(|offload| offload.runtime.memory_model() != model()) {
        let text =
            "a library requires unified_shared_memory, but the devices are in use without it";
        let help = "OpenMP asks for the same `requires` directive in every compilation unit";
        session::fail(Message::new(text).help(help));
    }
}
