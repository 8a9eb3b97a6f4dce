//! Loads a libomptarget, finds its entry points, and registers the probe's image as a compiler would.

use std::ffi::{c_char, c_int, c_void};
use std::path::Path;

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

/// Aligned, as the library reads its headers in place.
#[repr(C, align(16))]
struct Aligned<T: ?Sized>(T);

static IMAGE: &Aligned<[u8]> = &Aligned(*include_bytes!(concat!(env!("OUT_DIR"), "/probe.so")));
/// Its address names the probe's target region.
pub static PROBE_ENTRY: u8 = 0;

const FIRST_WITH_SONAME: u32 = 15;
/// The first version of LLVM with the longer entries.
const NEW_ENTRIES: u32 = 20;
/// The first that takes attachment as a list item of its own.
const ATTACH_ITEMS: u32 = 22;

/// The compiler's record of a directive's place.
#[repr(C)]
pub struct Ident([i32; 4], *const c_char);

// SAFETY: it points to a constant.
unsafe impl Sync for Ident {}

pub static IDENT: Ident = Ident([0, 2, 0, 22], c";unknown;unknown;0;0;;".as_ptr());

#[repr(C)]
pub struct KernelArgs {
    pub version: u32,
    pub count: u32,
    pub bases: *mut usize,
    pub begins: *mut usize,
    pub sizes: *mut i64,
    pub types: *mut u64,
    /// Names, mappers, trip count, flags, teams, threads and dynamic memory: none of any.
    pub rest: [u64; 8],
}

const _: () = assert!(size_of::<KernelArgs>() == 104);

type Extents = *const usize;
type Depend = *const *const super::tasks::Dependence;
pub type Allocate = unsafe extern "C" fn(usize, c_int) -> usize;
pub type Free = unsafe extern "C" fn(usize, c_int);
pub type DataConstruct = unsafe extern "C" fn(
    &Ident,
    i64,
    i32,
    *mut usize,
    *mut usize,
    *mut i64,
    *mut u64,
    usize,
    usize,
);
pub type Launch = unsafe extern "C" fn(&Ident, i64, i32, i32, &u8, &mut KernelArgs) -> c_int;

/// Defines a struct of functions, and `find`, which gives the name of one that is missing.
macro_rules! functions {
    ($name:ident { $($function:ident: $type:ty),* $(,)? }) => {
        #[derive(Clone, Copy)]
        pub struct $name {
            $(pub $function: $type,)*
        }

        impl $name {
            /// # Safety
            /// The libraries are never unloaded, and the functions have their standard types.
            pub unsafe fn find(libraries: &[&Library]) -> Result<Self, &'static str> {
                Ok(Self {$(
                    $function: (libraries.iter())
                        // SAFETY: as this function requires.
                        .find_map(|library| unsafe { library.get::<$type>(stringify!($function).as_bytes()) }.ok())
                        .map(|symbol| *symbol)
                        .ok_or(stringify!($function))?,
                )*})
            }
        }
    };
}

functions!(Required {
    __tgt_register_lib: unsafe extern "C" fn(*const usize),
    __tgt_target_data_begin_mapper: DataConstruct,
    __tgt_target_data_end_mapper: DataConstruct,
    __tgt_target_data_update_mapper: DataConstruct,
    __tgt_target_kernel: Launch,
    omp_get_num_devices: unsafe extern "C" fn() -> c_int,
    omp_target_alloc: Allocate,
    omp_target_free: Free,
    omp_target_is_present: unsafe extern "C" fn(usize, c_int) -> c_int,
    omp_get_mapped_ptr: unsafe extern "C" fn(usize, c_int) -> usize,
    omp_target_associate_ptr: unsafe extern "C" fn(usize, usize, usize, usize, c_int) -> c_int,
    omp_target_disassociate_ptr: unsafe extern "C" fn(usize, c_int) -> c_int,
    omp_target_memcpy: unsafe extern "C" fn(usize, usize, usize, usize, usize, c_int, c_int) -> c_int,
    omp_target_memcpy_rect: unsafe extern "C" fn(usize, usize, usize, c_int, Extents, Extents, Extents, Extents, Extents, c_int, c_int) -> c_int,
});
functions!(Pinned { llvm_omp_target_alloc_host: Allocate, llvm_omp_target_free_host: Free });
functions!(Managed { llvm_omp_target_alloc_shared: Allocate, llvm_omp_target_free_shared: Free });
functions!(Accessible { omp_target_is_accessible: unsafe extern "C" fn(usize, usize, c_int) -> c_int, });
functions!(Memset {
    omp_target_memset: unsafe extern "C" fn(usize, c_int, usize, c_int) -> usize,
});
functions!(MemsetAsync {
    omp_target_memset_async: unsafe extern "C" fn(usize, c_int, usize, c_int, c_int, Depend) -> usize,
});
functions!(Deferred {
    omp_target_memcpy_async: unsafe extern "C" fn(usize, usize, usize, usize, usize, c_int, c_int, c_int, Depend) -> c_int,
    omp_target_memcpy_rect_async: unsafe extern "C" fn(usize, usize, usize, c_int, Extents, Extents, Extents, Extents, Extents, c_int, c_int, c_int, Depend) -> c_int,
    __kmpc_global_thread_num: unsafe extern "C" fn(&Ident) -> i32,
    __kmpc_omp_target_task_alloc: unsafe extern "C" fn(&Ident, i32, i32, usize, usize, super::tasks::TaskEntry, i64) -> *mut *mut c_void,
    __kmpc_omp_task_with_deps: unsafe extern "C" fn(&Ident, i32, *mut *mut c_void, i32, *mut super::tasks::Dependence, i32, usize) -> i32,
    __kmpc_omp_taskwait: unsafe extern "C" fn(&Ident, i32) -> i32,
});

/// A library's entry points.
pub struct Api {
    pub required: Required,
    pub pinned: Option<Pinned>,
    pub managed: Option<Managed>,
    pub accessible: Option<Accessible>,
    pub memset: Option<Memset>,
    pub memset_async: Option<MemsetAsync>,
    pub deferred: Option<Deferred>,
    pub takes_attach_items: bool,
}

/// LLVM's major version, by the soname of what has been loaded: the library, or one that it wraps.
/// Any other counts as the newest.
fn llvm_version() -> u32 {
    const RTLD_NOLOAD: c_int = 4;
    // SAFETY: nothing is loaded.
    let is_loaded =
        |name: String| unsafe { Library::open(Some(name), RTLD_NOW | RTLD_NOLOAD) }.is_ok();
    let has_soname = |version: &u32| {
        ["", ".1", "git", ".0git"]
            .iter()
            .any(|end| is_loaded(format!("libomptarget.so.{version}{end}")))
    };
    (FIRST_WITH_SONAME..=ATTACH_ITEMS).rev().find(has_soname).unwrap_or(u32::MAX)
}

/// The descriptor of an executable with one target region, as words.
fn descriptor(version: u32) -> &'static [usize] {
    let (entry, name) = (&raw const PROBE_ENTRY as usize, c"offsim_probe".as_ptr() as usize);
    let entry = match version {
        NEW_ENTRIES.. => vec![0, 1 | 1 << 16, entry, name, 0, 0, 0],
        _ => vec![entry, name, 0, 0],
    };
    let (entries, bytes) = (entry.leak().as_ptr_range(), IMAGE.0.as_ptr_range());
    let entries = [entries.start as usize, entries.end as usize];
    let image = [[bytes.start as usize, bytes.end as usize], entries].concat().leak();
    [[1, image.as_ptr() as usize], entries].concat().leak()
}

impl Api {
    /// # Safety
    /// The library is trusted code.
    pub unsafe fn load(path: &Path) -> Result<Self, String> {
        let open = |path: &Path| {
            // SAFETY: as this function requires. Global, since libomp looks for it by name.
            let library = unsafe { Library::open(Some(path), RTLD_NOW | RTLD_GLOBAL) };
            library.map(|library| &*Box::leak(Box::new(library)))
        };
        // The loader would look for a bare name everywhere but here.
        let here = Path::new(".").join(path);
        let library = open(if here.is_file() { &here } else { path }).map_err(|error| {
            let cause =
                std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            format!("cannot load it: {cause}")
        })?;
        // SAFETY: the libraries are leaked, and the types are OpenMP's and LLVM's.
        unsafe {
            let own = &[library];
            let required = Required::find(own)
                .map_err(|name| format!("it is no libomptarget: it lacks `{name}`"))?;
            // A library that does not link libomp still needs it.
            let deferred = Deferred::find(own)
                .ok()
                .or_else(|| Deferred::find(&[library, open("libomp.so.5".as_ref()).ok()?]).ok());
            let version = llvm_version();
            (required.__tgt_register_lib)(descriptor(version).as_ptr());
            Ok(Self {
                required,
                pinned: Pinned::find(own).ok(),
                managed: Managed::find(own).ok(),
                accessible: Accessible::find(own).ok(),
                memset: Memset::find(own).ok(),
                memset_async: MemsetAsync::find(own).ok(),
                deferred,
                takes_attach_items: version >= ATTACH_ITEMS,
            })
        }
    }
}
