//! LLVM's host OpenMP runtime, found at run time.
//!
//! Our library is preloaded into processes that have no libomp, so it cannot import from it.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};

const SONAMES: [&CStr; 3] = [c"libomp.so.5", c"libomp.so", c"libiomp5.so"];

fn open(extra_flags: c_int) -> Option<*mut c_void> {
    SONAMES.iter().find_map(|name| {
        // SAFETY: the name is a C string, and libomp's constructors are safe to run at any time.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | extra_flags) };
        (!handle.is_null()).then_some(handle)
    })
}

/// Whether libomp is in the process.
pub fn is_loaded() -> bool {
    open(libc::RTLD_NOLOAD).is_some()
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
            let handle = open(libc::RTLD_NOLOAD).or_else(|| open(0))?;
            // SAFETY: the handle is open and never closed, and the name is a C string.
            address = unsafe { libc::dlsym(handle, self.name.as_ptr()) };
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

/// Removes the marker file that libomp makes for this process and removes only at a normal exit.
pub fn remove_registration_file() {
    let name = format!(
        "__KMP_REGISTERED_LIB_{}_{}",
        std::process::id(),
        rustix::process::getuid().as_raw()
    );
    for folder in ["/dev/shm", "/tmp"] {
        // libomp uses only one of the two.
        let _ = std::fs::remove_file(format!("{folder}/{name}"));
    }
}
