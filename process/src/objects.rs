//! The executable and shared objects that are loaded.
//!
//! Built on `dl_iterate_phdr`. Unlike `dladdr` it does not wait for the lock that the loader
//! holds while constructors run, and a constructor may be waiting for us.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// One loaded object, borrowed from the loader.
pub struct Object<'a> {
    /// The path it was loaded by. Empty for the executable.
    pub name: &'a [u8],
    /// What the loader added to its link-time addresses.
    pub bias: usize,
    segments: &'a [libc::Elf64_Phdr],
}

impl Object<'_> {
    /// Whether one of its segments holds `address`.
    pub fn contains(&self, address: usize) -> bool {
        let linked = address.wrapping_sub(self.bias) as u64;
        self.segments.iter().any(|segment| {
            segment.p_type == libc::PT_LOAD
                && linked.wrapping_sub(segment.p_vaddr) < segment.p_memsz
        })
    }

    /// From its bias to the end of its last segment.
    pub fn extent(&self) -> std::ops::Range<usize> {
        let loaded = self.segments.iter().filter(|segment| segment.p_type == libc::PT_LOAD);
        let end = loaded.map(|segment| segment.p_vaddr + segment.p_memsz).max().unwrap_or(0);
        self.bias..self.bias + end as usize
    }

    /// Its file, as an absolute path.
    pub fn path(&self) -> PathBuf {
        let path = match self.name {
            [] => std::env::current_exe(),
            name => std::path::absolute(OsStr::from_bytes(name)),
        };
        path.unwrap_or_default()
    }
}

/// Visits the objects in load order until `visit` gives an answer. Does not allocate.
pub fn find_map<T>(mut visit: impl FnMut(&Object<'_>) -> Option<T>) -> Option<T> {
    type Visitor<'a> = &'a mut dyn FnMut(&Object<'_>) -> bool;

    unsafe extern "C" fn step(info: *mut libc::dl_phdr_info, _: usize, data: *mut c_void) -> c_int {
        // SAFETY: the loader keeps `info`, its name and its headers valid during the call, and
        // `data` is the visitor passed below.
        unsafe {
            let info = &*info;
            let object = Object {
                name: CStr::from_ptr(info.dlpi_name).to_bytes(),
                bias: info.dlpi_addr as usize,
                segments: std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            };
            (*data.cast::<Visitor<'_>>())(&object).into()
        }
    }

    let mut answer = None;
    let mut visitor: Visitor<'_> = &mut |object| {
        answer = visit(object);
        answer.is_some()
    };
    // SAFETY: `step` reads its last argument as the visitor, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visitor).cast()) };
    answer
}

/// The file that holds `address`, and the address as that file was linked.
pub fn locate(address: usize) -> Option<(PathBuf, usize)> {
    find_map(|object| object.contains(address).then(|| (object.path(), address - object.bias)))
}

/// The files of all loaded shared libraries.
pub fn library_paths() -> Vec<PathBuf> {
    let mut paths = Vec::new();
    find_map(|object| {
        if object.name.contains(&b'/') {
            paths.push(object.path());
        }
        None::<()>
    });
    paths
}
