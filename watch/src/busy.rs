//! Keeps a signal handler's hooks out of the checker while the thread that it interrupted is in there,
//! perhaps with a lock.
//!
//! This is no `thread_local`, whose first use after a `dlclose` may call `free`, and so us.

use std::ffi::c_void;
use std::sync::LazyLock;

static KEY: LazyLock<libc::pthread_key_t> = LazyLock::new(|| {
    let mut key = 0;
    // SAFETY: the key is written before it is used.
    let error = unsafe { libc::pthread_key_create(&mut key, None) };
    assert_eq!(error, 0, "the program has used up its thread-specific keys");
    key
});

/// Runs `body` as the checker's own work. It also keeps `errno`, as a hook may run between a call of
/// the C library and the program's look at that.
pub fn during<T>(body: impl FnOnce() -> T) -> T {
    // SAFETY: the key exists, and it and `errno` are this thread's own.
    unsafe {
        let (errno, before) = (libc::__errno_location(), libc::pthread_getspecific(*KEY));
        let error = errno.read();
        libc::pthread_setspecific(*KEY, std::ptr::dangling::<c_void>());
        let result = body();
        libc::pthread_setspecific(*KEY, before);
        errno.write(error);
        result
    }
}

/// Runs `body` likewise, unless the thread is in the checker already.
pub fn unless_busy(body: impl FnOnce()) {
    // SAFETY: the key exists.
    if unsafe { libc::pthread_getspecific(*KEY) }.is_null() {
        during(body);
    }
}
