//! Loads device images, each with globals of its own and the device's own OpenMP functions.

use std::collections::HashMap;
use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use offsim_process::stdio::Stream;
use offsim_runtime::{DeviceAddr, HostAddr};
use parking_lot::{Mutex, RwLock};
use rustix::fs::{MemfdFlags, memfd_create};

use super::{gpu_calls, process, teams};
use crate::elf::SharedObject;
use crate::protocol::Identity;

/// The start of every loaded image's path, and of no library's.
pub const IMAGE_PATH_PREFIX: &str = "/proc/";

struct Loaded {
    bias: usize,
    handle: usize,
    /// Offsets, by name.
    definitions: HashMap<Vec<u8>, usize>,
    path: CString,
    /// Open while the image is loaded: the loader would take a new file under the same
    /// descriptor number for this one, and debuggers read it.
    file: File,
}

static IMAGES: Mutex<Vec<Loaded>> = Mutex::new(Vec::new());
/// The load bias of the image, the host's function and the device's.
static INDIRECT: RwLock<Vec<(usize, HostAddr, DeviceAddr)>> = RwLock::new(Vec::new());

/// Loads an image and gives its load bias. In a device process, `host_libraries` says where its
/// libraries are.
///
/// # Safety
/// Its constructors, and those of its libraries, are trusted code.
pub unsafe fn load(
    image: &[u8],
    identity: &Identity,
    host_libraries: &[&Path],
) -> Result<usize, String> {
    let object = SharedObject::parse(image)?;
    // Loaded this late, that runtime starts the process over.
    if object.needed().iter().any(|name| name.starts_with(b"libclang_rt.asan")) {
        return Err("it is linked with AddressSanitizer's runtime, which is not supported".into());
    }
    let mut linked = HashMap::new();
    let mut edits = Vec::new();
    if process::is_device_process() {
        // SAFETY: as this function requires.
        linked = unsafe { link(&object, host_libraries) }?;
        edits = object.drop_needed(&object.versioned_libraries());
    }
    edits.extend(object.rebind(|name| {
        let ours = teams::replacement(name, identity).or_else(|| process::replacement(name));
        ours.or_else(|| gpu_calls::replacement(name)).or_else(|| linked.get(name).copied())
    }));
    let mut image = image.to_vec();
    edits.iter().for_each(|edit| edit.apply(&mut image));

    let mut file = File::from(
        memfd_create(c"offsim-image", MemfdFlags::CLOEXEC).map_err(|error| error.to_string())?,
    );
    file.write_all(&image).map_err(|error| error.to_string())?;
    // With `self` in the path, a debugger would read its own descriptor.
    let path = format!("{IMAGE_PATH_PREFIX}{}/fd/{}", std::process::id(), file.as_raw_fd());
    // SAFETY: as this function requires.
    let handle = unsafe { open(path.as_bytes(), libc::RTLD_NOW) }?;
    teams::find_libomp();

    let bias = offsim_process::objects::find_map(|object| {
        (object.name == path.as_bytes()).then_some(object.bias)
    });
    let bias = bias.ok_or("the loader does not list it")?;
    let path = CString::new(path).map_err(|error| error.to_string())?;
    IMAGES.lock().push(Loaded {
        bias,
        handle: handle as usize,
        definitions: object.definitions(),
        path,
        file,
    });
    Ok(bias)
}

/// Runs an image's destructors and unloads it.
pub fn unload(bias: usize) {
    INDIRECT.write().retain(|&(image, ..)| image != bias);
    let Some(image) = IMAGES.lock().extract_if(.., |image| image.bias == bias).next() else {
        return;
    };
    // SAFETY: the handle is open, and whoever loaded the image vouched for its code.
    let stays = unsafe {
        libc::dlclose(image.handle as *mut c_void);
        open(image.path.as_bytes(), libc::RTLD_LAZY | libc::RTLD_NOLOAD).is_ok()
    };
    if stays {
        let _never_closed = image.file.into_raw_fd();
    }
}

pub fn add_indirect_functions(bias: usize, functions: &[(HostAddr, DeviceAddr)]) {
    INDIRECT.write().extend(functions.iter().map(|&(host, device)| (bias, host, device)));
}

/// The device's version of the host function at `address`. Called from a signal handler, but on
/// a thread that was running a kernel and so holds none of our locks.
pub fn indirect_function(address: usize) -> Option<usize> {
    INDIRECT.read().iter().find(|(_, host, _)| host.0 == address).map(|(.., device)| device.0)
}

/// Finds what an image imports, and gives the symbols that other images define.
///
/// It asks for every library of the host's link line. Loading those that it takes nothing from
/// would run their constructors a second time, for nothing.
///
/// # Safety
/// As for [`load`].
unsafe fn link<'a>(
    image: &SharedObject<'a>,
    host_libraries: &[&Path],
) -> Result<HashMap<&'a [u8], usize>, String> {
    // SAFETY: as this function requires.
    let load = |name| unsafe { load_library(name, host_libraries, 0) };
    image.versioned_libraries().into_iter().try_for_each(load)?;

    // What a library declares `target` is in its own image, where the mapping table has it too.
    let in_other_image = |name| {
        IMAGES.lock().iter().find_map(|other| Some(other.bias + other.definitions.get(name)?))
    };
    let mut missing: Vec<_> =
        image.required_imports().filter(|import| !is_defined(import)).collect();
    let linked: HashMap<_, _> =
        missing.iter().filter_map(|&name| Some((name, in_other_image(name)?))).collect();

    for name in image.needed() {
        missing.retain(|import| !linked.contains_key(import) && !is_defined(import));
        if missing.is_empty() {
            break;
        }
        let bytes = std::fs::read(find_library(name, host_libraries)).unwrap_or_default();
        // One that cannot be read is left to the loader, which says what is wrong with it.
        let exports = SharedObject::parse(&bytes).map(|library| library.exports()).ok();
        if exports.is_none_or(|exports| missing.iter().any(|&import| exports.contains_key(import)))
        {
            let name_text = String::from_utf8_lossy(name);
            let note = format!(
                "offsim: kernels use host code from {name_text}; \
                 the device has its own copy, with fresh state\n"
            );
            Stream::Err.write(note.as_bytes());
            load(name)?;
        }
    }
    Ok(linked)
}

/// Loads a library from where the host has it. The host may have found it, or what it needs,
/// through a run path of the executable's, which a device process lacks.
///
/// # Safety
/// As for [`load`].
unsafe fn load_library(name: &[u8], host_libraries: &[&Path], depth: usize) -> Result<(), String> {
    const MAX_DEPTH: usize = 16;
    const SHARED: c_int = libc::RTLD_LAZY | libc::RTLD_GLOBAL;
    let path = find_library(name, host_libraries);
    let open_path = |flags| {
        // SAFETY: as this function requires.
        unsafe { open(path.as_os_str().as_bytes(), flags) }.map(drop)
    };
    open_path(SHARED | libc::RTLD_NOLOAD).or_else(|_| open_path(SHARED)).or_else(|error| {
        let bytes = std::fs::read(path).ok().filter(|_| depth < MAX_DEPTH).ok_or(error)?;
        for needed in SharedObject::parse(&bytes)?.needed() {
            // SAFETY: as this function requires.
            unsafe { load_library(needed, host_libraries, depth + 1) }?;
        }
        open_path(SHARED)
    })
}

fn find_library<'a>(name: &'a [u8], host_libraries: &[&'a Path]) -> &'a Path {
    let name = Path::new(OsStr::from_bytes(name));
    host_libraries.iter().copied().find(|path| path.file_name() == name.file_name()).unwrap_or(name)
}

fn is_defined(symbol: &[u8]) -> bool {
    // SAFETY: the name is a C string.
    CString::new(symbol)
        .is_ok_and(|name| !unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }.is_null())
}

/// # Safety
/// The object's constructors are trusted code.
unsafe fn open(path: &[u8], flags: c_int) -> Result<*mut c_void, String> {
    let path = CString::new(path).map_err(|error| error.to_string())?;
    // SAFETY: the path is a C string, and `dlerror` gives null or a string for this thread.
    unsafe {
        let handle = libc::dlopen(path.as_ptr(), flags);
        if !handle.is_null() {
            return Ok(handle);
        }
        let error = libc::dlerror();
        Err(if error.is_null() {
            "not loaded".into()
        } else {
            CStr::from_ptr(error).to_string_lossy().into_owned()
        })
    }
}
