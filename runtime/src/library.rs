//! Executables and shared libraries with offload code, and their images on each device.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use crate::device::{Image, Kernel, Route};
use crate::mapping::{Counts, Mapping, Storage};
use crate::runtime::DeviceState;
use crate::{DeviceAddr, DeviceId, Event, HostAddr, Result, Runtime, Site, Variable};

/// Longer than an image takes to load, unless its thread is stuck behind the dynamic loader.
const LOAD_PATIENCE: Duration = Duration::from_millis(250);

/// The offload code of one executable or shared library.
#[derive(Clone, Debug)]
pub struct Library {
    /// The same code, once for each target that it was built for.
    pub images: Vec<Arc<[u8]>>,
    /// What the host and the images have in common.
    pub entries: Vec<Entry>,
}

/// Something that exists on both sides.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Its address on the host.
    pub host: HostAddr,
    /// Its symbol in the image.
    pub symbol: String,
    /// What it is.
    pub kind: EntryKind,
}

/// What an [`Entry`] is.
#[derive(Clone, Copy, Debug)]
pub enum EntryKind {
    /// A target region. Its host address only identifies it.
    Kernel,
    /// A `declare target` variable of so many bytes.
    Variable(usize, &'static Variable),
    /// The pointer through which code reaches a variable that has no instance in the image: a
    /// `link` variable, or any under unified shared memory. It holds this host address.
    Reference(HostAddr, &'static Variable),
    /// An `indirect` function. The symbol is a pointer to the device's version.
    IndirectFunction,
}

/// A registered [`Library`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LibraryId(pub u64);

/// What the registered libraries have become on one device.
#[derive(Default)]
pub(crate) struct LoadedLibraries {
    /// Only keeps threads from loading the same image side by side.
    loading: Mutex<()>,
    /// Never held while an image is loaded or unloaded. That can wait for the dynamic loader,
    /// whose lock is held by the constructors and destructors that call us.
    lists: Mutex<Lists>,
    has_pending: AtomicBool,
    pub symbols: RwLock<Symbols>,
}

#[derive(Default)]
struct Lists {
    pending: Vec<(LibraryId, Arc<Library>)>,
    loaded: Vec<Loaded>,
}

#[derive(Default)]
pub(crate) struct Symbols {
    /// A region in an inline function can be in several libraries; the first that is loaded runs.
    pub kernels: FxHashMap<HostAddr, Vec<LoadedKernel>>,
    pub functions: FxHashMap<HostAddr, DeviceAddr>,
}

#[derive(Clone)]
pub(crate) struct LoadedKernel {
    pub handle: Kernel,
    /// Each launch in progress holds a clone.
    pub name: Arc<str>,
    image: Image,
}

struct Loaded {
    id: LibraryId,
    image: Image,
    variables: Vec<HostAddr>,
    functions: Vec<(HostAddr, DeviceAddr)>,
}

impl Runtime {
    /// Makes a library known. A device loads its image when the device is next used.
    ///
    /// # Safety
    /// The images are trusted code, and the entries stay valid until it is unregistered.
    pub unsafe fn register(&self, library: Library) -> LibraryId {
        let id = LibraryId(self.libraries_registered.fetch_add(1, Ordering::Relaxed));
        let library = Arc::new(library);
        for DeviceState { libraries, .. } in &self.devices {
            let mut lists = libraries.lists.lock();
            lists.pending.push((id, Arc::clone(&library)));
            libraries.has_pending.store(true, Ordering::Release);
        }
        id
    }

    /// Unloads a library's images and unmaps its variables.
    pub fn unregister(&self, id: LibraryId) -> Result<()> {
        let unloaded = self.devices.iter().map(|state| {
            let mut lists = state.libraries.lists.lock();
            lists.pending.retain(|(pending, _)| *pending != id);
            let loaded = lists.loaded.extract_if(.., |library| library.id == id).next();
            let idle = loaded.and_then(|loaded| self.unbind(state, &loaded));
            drop(lists);
            idle.map_or(Ok(()), |image| state.check(state.backend.unload_image(image)))
        });
        unloaded.fold(Ok(()), Result::and)
    }

    /// A device's state, with all registered libraries loaded.
    pub(crate) fn ready(&self, device: DeviceId) -> Result<&DeviceState> {
        let state = self.state(device)?;
        if state.libraries.has_pending.load(Ordering::Acquire) {
            self.load_pending(state)?;
        }
        Ok(state)
    }

    #[cold]
    fn load_pending(&self, state: &DeviceState) -> Result<()> {
        let libraries = &state.libraries;
        while libraries.has_pending.load(Ordering::Acquire) {
            let _loading = if state.backend.info().reaches_pageable_memory {
                // The image may be loaded into this process, and we may hold the loader's lock.
                libraries.loading.try_lock_for(LOAD_PATIENCE)
            } else {
                Some(libraries.loading.lock())
            };
            let lists = libraries.lists.lock();
            let next = lists.pending.first().cloned();
            libraries.has_pending.store(next.is_some(), Ordering::Release);
            drop(lists);
            next.map(|(id, library)| self.load(state, id, &library)).transpose()?;
        }
        Ok(())
    }

    fn load(&self, state: &DeviceState, id: LibraryId, library: &Library) -> Result<()> {
        let is_this = |(pending, _): &(LibraryId, _)| *pending == id;
        let runnable = library.images.iter().find(|image| state.backend.can_run(image));
        let Some(bytes) = runnable.filter(|_| !library.entries.is_empty()) else {
            state.libraries.lists.lock().pending.retain(|pending| !is_this(pending));
            return Ok(());
        };
        // SAFETY: whoever registered the library vouched for its images.
        let image = state.check(unsafe { state.backend.load_image(bytes) })?;

        let mut lists = state.libraries.lists.lock();
        let mut bound = Ok(());
        // Meanwhile it may have been unregistered, or loaded by another thread.
        if let Some(position) = lists.pending.iter().position(is_this) {
            self.emit(Site::UNKNOWN, Event::ImageLoaded { device: state.id, library: id, bytes });
            let mut loaded = Loaded { id, image, variables: Vec::new(), functions: Vec::new() };
            bound =
                (library.entries.iter().try_for_each(|entry| self.bind(state, entry, &mut loaded)))
                    .and_then(|()| {
                        state.check(state.backend.bind_indirect_calls(image, &loaded.functions))
                    });
            if bound.is_ok() {
                state.libraries.symbols.write().functions.extend(loaded.functions.iter().copied());
                lists.pending.remove(position);
                lists.loaded.push(loaded);
                return Ok(());
            }
            self.unbind(state, &loaded);
        }
        drop(lists);
        bound.and(state.check(state.backend.unload_image(image)))
    }

    fn bind(&self, state: &DeviceState, entry: &Entry, loaded: &mut Loaded) -> Result<()> {
        let (backend, image) = (&state.backend, loaded.image);
        let global =
            || state.check(backend.find_global(image, &entry.symbol)).map(|span| span.start());
        let copy_word = |route| {
            state.on_stream(|stream| {
                // SAFETY: each route below has a local word as its host end,
                // which outlives the copy.
                state.check(unsafe { backend.copy(stream, route, size_of::<usize>()) })
            })
        };
        let (len, name, device) = match entry.kind {
            EntryKind::Kernel => {
                let handle = state.check(backend.find_kernel(image, &entry.symbol))?;
                let kernel = LoadedKernel { handle, name: entry.symbol.as_str().into(), image };
                state.libraries.symbols.write().kernels.entry(entry.host).or_default().push(kernel);
                return Ok(());
            }
            EntryKind::IndirectFunction => {
                let mut function = DeviceAddr(0);
                copy_word(Route::Download {
                    from: global()?,
                    to: HostAddr::of(&raw mut function),
                })?;
                loaded.functions.push((entry.host, function));
                return Ok(());
            }
            EntryKind::Variable(len, name) => (len, name, global()?),
            EntryKind::Reference(variable, name) => {
                // Right under unified shared memory. Otherwise a kernel that uses the variable
                // unmapped faults at an address that names it, which null would not.
                let slot = global()?;
                copy_word(Route::Upload { from: HostAddr::of(&variable), to: slot })?;
                (size_of::<usize>(), name, slot)
            }
        };

        let mapping = Mapping {
            host: entry.host.span(len),
            base: entry.host,
            device,
            storage: Storage::Declared,
            counts: Counts::default(),
            name: Some(name),
            site: Site::UNKNOWN,
        };
        let mut table = state.table.write();
        // An inline variable has an entry in each translation unit that uses it.
        if len > 0 && table.overlapping(mapping.host).next().is_none() {
            table.insert(mapping);
            loaded.variables.push(entry.host);
            self.emit(Site::UNKNOWN, Event::Mapped { device: state.id, mapping: &mapping });
        }
        Ok(())
    }

    /// Gives the image to unload, unless a kernel of it is running: a program may exit at such a
    /// time, and taking the code away would make the kernel fault.
    fn unbind(&self, state: &DeviceState, library: &Loaded) -> Option<Image> {
        let mut symbols = state.libraries.symbols.write();
        let mut in_use = false;
        symbols.kernels.retain(|_, kernels| {
            for kernel in kernels.extract_if(.., |kernel| kernel.image == library.image) {
                in_use |= Arc::strong_count(&kernel.name) > 1;
            }
            !kernels.is_empty()
        });
        for (host, _) in &library.functions {
            symbols.functions.remove(host);
        }
        drop(symbols);
        let mut table = state.table.write();
        for mapping in library.variables.iter().filter_map(|&start| table.remove(start)) {
            self.emit(Site::UNKNOWN, Event::Unmapped { device: state.id, mapping: &mapping });
        }
        self.emit(Site::UNKNOWN, Event::ImageUnloaded { device: state.id, library: library.id });
        (!in_use).then_some(library.image)
    }
}
