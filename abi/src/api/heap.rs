//! Sits in front of `free` and `realloc`, so that memory starts clean whoever has freed it.

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

/// The allocator's function that comes after ours, which need not be the C library's.
struct Next(&'static CStr, AtomicPtr<c_void>);

static FREE: Next = Next(c"free", AtomicPtr::new(std::ptr::null_mut()));
static REALLOC: Next = Next(c"realloc", AtomicPtr::new(std::ptr::null_mut()));

impl Next {
    #[inline]
    fn get(&self) -> Option<*mut c_void> {
        Some(self.1.load(Ordering::Relaxed)).filter(|it| !it.is_null()).or_else(|| self.find())
    }

    /// Gives `None` if the search itself has called us.
    #[cold]
    fn find(&self) -> Option<*mut c_void> {
        static SEARCHER: AtomicU64 = AtomicU64::new(0);
        // SAFETY: the name is a C string.
        unsafe {
            let this_thread = libc::pthread_self();
            if SEARCHER.swap(this_thread, Ordering::Relaxed) == this_thread {
                return None;
            }
            let found = libc::dlsym(libc::RTLD_NEXT, self.0.as_ptr());
            self.1.store(found, Ordering::Relaxed);
            SEARCHER.store(0, Ordering::Relaxed);
            Some(found)
        }
    }
}

/// A later search would take the loader's lock, and clear the program's `dlerror`.
#[used]
#[unsafe(link_section = ".init_array")]
static FIND_EARLY: extern "C" fn() = {
    extern "C" fn find_early() {
        FREE.get();
        REALLOC.get();
    }
    find_early
};

/// # Safety
/// `block` is null or allocated.
#[inline]
unsafe fn forget(block: *mut c_void) {
    if let Some(watch) = offsim_watch::host::existing().filter(|_| !block.is_null()) {
        // SAFETY: as this function requires.
        watch.before_free(block as usize, unsafe { libc::malloc_usable_size(block) });
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut c_void) {
    // SAFETY: the program's own argument, for a function of the same name.
    unsafe {
        forget(block);
        if let Some(next) = FREE.get() {
            std::mem::transmute::<*mut c_void, unsafe extern "C" fn(*mut c_void)>(next)(block);
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    type Realloc = unsafe extern "C" fn(*mut c_void, usize) -> *mut c_void;
    // SAFETY: the program's own arguments, for a function of the same name.
    unsafe {
        forget(block);
        REALLOC.get().map_or(std::ptr::null_mut(), |next| {
            std::mem::transmute::<*mut c_void, Realloc>(next)(block, size)
        })
    }
}
