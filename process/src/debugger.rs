//! Holds a thread at its fault until `offsim run --gdb` has attached a debugger.

use std::sync::atomic::{AtomicI32, AtomicU8, Ordering};
use std::time::Duration;

use crate::trap::Trap;

/// The environment variable with the id of the process that starts the debugger.
pub const VARIABLE: &str = "OFFSIM_DEBUGGER_PARENT";

const POLL: Duration = Duration::from_millis(10);
/// So many times, which only a debugger that cannot attach uses up.
const POLLS: usize = 2000;

static PARENT: AtomicI32 = AtomicI32::new(0);
static STAGE: AtomicU8 = AtomicU8::new(NOT_CALLED);
const NOT_CALLED: u8 = 0;
const CALLED: u8 = 1;
const OVER: u8 = 2;

/// The signal by which a process asks for the debugger.
pub fn signal() -> libc::c_int {
    libc::SIGRTMIN()
}

pub(crate) fn read_environment() {
    if let Some(parent) = std::env::var(VARIABLE).ok().and_then(|id| id.parse().ok()) {
        PARENT.store(parent, Ordering::Relaxed);
    }
}

/// Calls the debugger, if one is wanted and this is the first fault. Gives true if the handler is
/// to return at once, so that the instruction faults again under its eyes. Safe in a signal handler.
pub fn takes_over(trap: &Trap<'_>) -> bool {
    let parent = PARENT.load(Ordering::Relaxed);
    if parent <= 0 {
        return false;
    }
    match STAGE.fetch_max(CALLED, Ordering::AcqRel) {
        // SAFETY: neither call takes a pointer. Under Yama only ancestors could attach otherwise.
        NOT_CALLED => unsafe {
            libc::prctl(libc::PR_SET_PTRACER, parent as libc::c_ulong, 0, 0, 0);
            libc::kill(parent, signal());
        },
        CALLED => {}
        _ => return false,
    }
    let has_come = (0..POLLS).any(|_| {
        std::thread::sleep(POLL);
        is_traced()
    });
    STAGE.store(OVER, Ordering::Release);
    if has_come && !trap.is_fault() {
        // SAFETY: it has no preconditions. An `abort` does not come again, so stop in its handler.
        unsafe { libc::raise(libc::SIGTRAP) };
    }
    has_come && trap.is_fault()
}

fn is_traced() -> bool {
    const FIELD: &[u8] = b"\nTracerPid:\t";
    let mut status = [0; 512];
    let flags = rustix::fs::OFlags::RDONLY | rustix::fs::OFlags::CLOEXEC;
    let file = rustix::fs::open(c"/proc/thread-self/status", flags, rustix::fs::Mode::empty());
    let len = file.and_then(|file| rustix::io::read(file, &mut status)).unwrap_or(0);
    status[..len].windows(FIELD.len() + 1).any(|it| it.starts_with(FIELD) && !it.ends_with(b"0"))
}
