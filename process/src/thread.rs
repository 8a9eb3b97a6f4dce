//! Threads of our own, inside someone else's process.
//!
//! Not `std::thread`: that takes the loader's lock, which a library constructor that is waiting
//! for such a thread holds. They block all signals, which must go to the program's threads.

use std::ffi::c_void;
use std::io;

use crate::trap::with_signals_blocked;

type Body<'a> = Box<dyn FnOnce() + Send + 'a>;

/// A thread that runs on if this is dropped.
pub struct Thread(libc::pthread_t);

impl Thread {
    /// Runs `body` on a stack of `stack` bytes, with a guard as large below it.
    ///
    /// # Safety
    /// What `body` borrows lasts until it has returned.
    pub unsafe fn spawn(stack: usize, body: Body<'_>) -> io::Result<Self> {
        extern "C" fn run(body: *mut c_void) -> *mut c_void {
            // SAFETY: it is the box made below.
            (unsafe { Box::from_raw(body.cast::<Body<'_>>()) })();
            std::ptr::null_mut()
        }

        let body = Box::into_raw(Box::new(body));
        // SAFETY: the attributes are initialized before use, and the thread or this call owns the box.
        unsafe {
            let (mut attributes, mut thread) = (std::mem::zeroed(), 0);
            libc::pthread_attr_init(&mut attributes);
            libc::pthread_attr_setstacksize(&mut attributes, stack);
            libc::pthread_attr_setguardsize(&mut attributes, stack);
            let error = with_signals_blocked(|| {
                libc::pthread_create(&mut thread, &attributes, run, body.cast())
            });
            libc::pthread_attr_destroy(&mut attributes);
            if error != 0 {
                drop(Box::from_raw(body));
                return Err(io::Error::from_raw_os_error(error));
            }
            Ok(Self(thread))
        }
    }

    /// Waits for its end.
    pub fn join(self) {
        // SAFETY: the thread is joinable, and this consumes the only handle.
        unsafe { libc::pthread_join(self.0, std::ptr::null_mut()) };
    }
}
