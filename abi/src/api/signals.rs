//! Sits in front of the C library's ways to install a signal handler. A SIGSEGV handler that the
//! program installs late would otherwise replace ours, and hide its accesses to device memory.
//! For a signal that we do not catch, these are the C library's own functions.

use std::ffi::c_int;

use libc::sighandler_t;
use offsim_process::trap::{__sigaction, action, exchange_programs_action};

unsafe extern "C" {
    // The C library's other names for `signal` and `__sysv_signal`.
    fn bsd_signal(signal: c_int, handler: sighandler_t) -> sighandler_t;
    fn sysv_signal(signal: c_int, handler: sighandler_t) -> sighandler_t;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: each pointer is null or valid, and `new` is read before `old` is written.
    unsafe {
        let Some(previous) = exchange_programs_action(signal, new.as_ref()) else {
            return __sigaction(signal, new, old);
        };
        if !old.is_null() {
            old.write(previous);
        }
    }
    0
}

fn exchange(signal: c_int, handler: sighandler_t, sa_flags: c_int) -> Option<sighandler_t> {
    let new = libc::sigaction { sa_flags, ..action(handler) };
    Some(exchange_programs_action(signal, Some(&new))?.sa_sigaction)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: the program's own arguments.
    exchange(signal, handler, libc::SA_RESTART)
        .unwrap_or_else(|| unsafe { bsd_signal(signal, handler) })
}

/// What `signal` compiles to in strict ISO C.
#[unsafe(no_mangle)]
unsafe extern "C" fn __sysv_signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: the program's own arguments.
    exchange(signal, handler, libc::SA_RESETHAND | libc::SA_NODEFER)
        .unwrap_or_else(|| unsafe { sysv_signal(signal, handler) })
}
