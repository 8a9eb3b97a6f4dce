//! LLVM's host OpenMP runtime, found at run time.
//!
//! Our library is preloaded into processes that have no libomp, so it cannot import from it.

use std::ffi::{CStr, CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicPtr, Ordering};

/// Python packages ship copies with a suffix, such as `libomp-a34b3233.so.5`.
const NAME_PREFIXES: [&str; 4] = ["libomp.", "libomp-", "libomp5.", "libiomp5"];

/// Whether a library's file name is one that libomp goes by.
pub fn is_libomp(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    NAME_PREFIXES.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
}

fn loaded_path() -> Option<CString> {
    let path = crate::objects::library_paths().into_iter().find(|path| is_libomp(path))?;
    CString::new(path.as_os_str().as_bytes()).ok()
}

/// Whether libomp is in the process.
pub fn is_loaded() -> bool {
    loaded_path().is_some()
}

fn look_up(name: &CStr) -> *mut c_void {
    // SAFETY: the names are C strings, libomp's constructors are safe to run at any time, and
    // the handle is never closed.
    unsafe {
        let next = libc::dlsym(libc::RTLD_NEXT, name.as_ptr());
        if !next.is_null() {
            return next;
        }
        // It came in with a plug-in, out of the global scope, or is not there yet.
        let path = loaded_path().unwrap_or_else(|| c"libomp.so.5".into());
        let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY);
        if handle.is_null() { handle } else { libc::dlsym(handle, name.as_ptr()) }
    }
}

/// A function of libomp's, looked up on first use.
pub struct Symbol {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Symbol {
    /// Names the function.
    pub const fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicPtr::new(std::ptr::null_mut()) }
    }

    /// libomp's own definition, never one that sits in front of it. Loads libomp if need be.
    pub fn find(&self) -> Option<*mut c_void> {
        let mut address = self.address.load(Ordering::Acquire);
        if address.is_null() {
            address = look_up(self.name);
            self.address.store(address, Ordering::Release);
        }
        (!address.is_null()).then_some(address)
    }

    /// As [`Symbol::find`].
    ///
    /// # Panics
    /// If there is no libomp, or it lacks the function.
    pub fn get(&self) -> *mut c_void {
        self.find().unwrap_or_else(|| panic!("cannot find {:?} in LLVM's libomp", self.name))
    }
}

/// Declares functions of libomp's, and `find_all` to look them up ahead of their first use.
///
/// A lookup waits for the loader's lock, so one made on a helper thread would deadlock with a
/// library constructor that waits for that thread.
#[macro_export]
macro_rules! libomp_functions {
    ($(fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $result:ty)?;)*) => {
        #[allow(non_upper_case_globals)]
        mod symbols {
            $(pub static $name: $crate::libomp::Symbol = $crate::libomp::Symbol::new(
                $crate::libomp::c_name(concat!(stringify!($name), "\0")),
            );)*
        }

        pub fn find_all() {
            $(symbols::$name.find();)*
        }

        $(#[allow(clippy::too_many_arguments)]
        pub unsafe fn $name($($argument: $type),*) $(-> $result)? {
            // SAFETY: the declaration is libomp's, and the caller keeps that function's contract.
            unsafe {
                let function: unsafe extern "C" fn($($type),*) $(-> $result)? =
                    std::mem::transmute(symbols::$name.get());
                function($($argument),*)
            }
        })*
    };
}

/// Turns a name that ends in a NUL into a C string, at compile time.
pub const fn c_name(name: &'static str) -> &'static CStr {
    match CStr::from_bytes_with_nul(name.as_bytes()) {
        Ok(name) => name,
        Err(_) => panic!("the name must end in its only NUL"),
    }
}

/// Removes the marker file that libomp makes for a process and removes only at a normal exit.
pub fn remove_registration_file(process: u32) {
    let name = format!("__KMP_REGISTERED_LIB_{process}_{}", rustix::process::getuid().as_raw());
    for folder in ["/dev/shm", "/tmp"] {
        // libomp uses only one of the two.
        let _ = std::fs::remove_file(format!("{folder}/{name}"));
    }
}
