//! Executables and shared libraries with offload code, and their images on each device.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use crate::device::{Image, Kernel, Route};
use crate::mapping::{Counts, Mapping, Storage};
use crate::runtime::DeviceState;
use crate::{DeviceAddr, DeviceId, Event, HostAddr, Result, Runtime, Site, Variable};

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
pub struct LibraryId(u64);

#[derive(Default)]
pub(crate) struct Registry {
    libraries: Mutex<Vec<(LibraryId, Arc<Library>)>>,
    newest: AtomicU64,
}

/// What the registered libraries have become on one device.
#[derive(Default)]
pub(crate) struct LoadedLibraries {
    loaded: Mutex<Vec<Loaded>>,
    /// Libraries up to this id have been seen to.
    newest: AtomicU64,
    pub symbols: RwLock<Symbols>,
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
        let mut libraries = self.registry.libraries.lock();
        let id = LibraryId(self.registry.newest.fetch_add(1, Ordering::AcqRel) + 1);
        libraries.push((id, Arc::new(library)));
        id
    }

    /// Unloads a library's images and unmaps its variables.
    pub fn unregister(&self, id: LibraryId) -> Result<()> {
        self.registry.libraries.lock().retain(|(known, _)| *known != id);
        let unloaded = self.devices.iter().map(|state| {
            let mut loaded = state.libraries.loaded.lock();
            loaded
                .extract_if(.., |library| library.id == id)
                .try_for_each(|library| self.unload(state, &library))
        });
        unloaded.fold(Ok(()), Result::and)
    }

    /// A device's state, with all registered libraries loaded.
    pub(crate) fn ready(&self, device: DeviceId) -> Result<&DeviceState> {
        let state = self.state(device)?;
        let seen = &state.libraries.newest;
        if seen.load(Ordering::Acquire) < self.registry.newest.load(Ordering::Acquire) {
            let mut loaded = state.libraries.loaded.lock();
            let registered = self.registry.libraries.lock().clone();
            for (id, library) in
                registered.iter().filter(|(id, _)| id.0 > seen.load(Ordering::Acquire))
            {
                loaded.extend(self.load(state, *id, library)?);
                seen.store(id.0, Ordering::Release);
            }
            // The newest may be gone already, and must not keep every call on this slow path.
            let libraries = self.registry.libraries.lock();
            if libraries.last().is_none_or(|(id, _)| id.0 <= seen.load(Ordering::Acquire)) {
                seen.store(self.registry.newest.load(Ordering::Acquire), Ordering::Release);
            }
        }
        Ok(state)
    }

    fn load(
        &self,
        state: &DeviceState,
        id: LibraryId,
        library: &Library,
    ) -> Result<Option<Loaded>> {
        let runnable = library.images.iter().find(|image| state.backend.can_run(image));
        let Some(bytes) = runnable.filter(|_| !library.entries.is_empty()) else { return Ok(None) };
        // SAFETY: whoever registered the library vouched for its images.
        let image = state.check(unsafe { state.backend.load_image(bytes) })?;
        self.emit(Site::UNKNOWN, Event::ImageLoaded { device: state.id, bytes });

        let mut loaded = Loaded { id, image, variables: Vec::new(), functions: Vec::new() };
        let bound =
            library.entries.iter().try_for_each(|entry| self.bind(state, entry, &mut loaded));
        if let Err(error) = bound
            .and_then(|()| state.check(state.backend.bind_indirect_calls(image, &loaded.functions)))
        {
            // The first error is the cause; a failure to clean up would only hide it.
            let _ = self.unload(state, &loaded);
            return Err(error);
        }
        state.libraries.symbols.write().functions.extend(loaded.functions.iter().copied());
        Ok(Some(loaded))
    }

    fn bind(&self, state: &DeviceState, entry: &Entry, loaded: &mut Loaded) -> Result<()> {
        let (backend, image) = (&state.backend, loaded.image);
        let global =
            || state.check(backend.find_global(image, &entry.symbol)).map(|span| span.start());
        let copy_word = |route| {
            state.on_stream(|stream| {
                // SAFETY: each route below has a local word as its host end, which outlives the copy.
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

    fn unload(&self, state: &DeviceState, library: &Loaded) -> Result<()> {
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
        drop(table);
        // A program may exit while a kernel runs. Taking its code away would make that fault.
        if in_use {
            return Ok(());
        }
        state.check(state.backend.unload_image(library.image))
    }
}
