//! The life of a device process.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::OnceLock;
use std::time::Duration;

use offsim_process::stdio::Stream;
use offsim_process::trap::signal_set;
use offsim_runtime::device::FaultCause;
use parking_lot::Mutex;
use rustix::fs::{FlockOperation, flock};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{faults, server};
use crate::protocol::{Control, DeathCause, Process, descriptor};

static CONTROL: OnceLock<&'static Control> = OnceLock::new();

type CookieWrite = unsafe extern "C" fn(*mut c_void, *const u8, usize) -> isize;

#[repr(C)]
struct CookieFunctions {
    read: usize,
    write: CookieWrite,
    seek: usize,
    close: usize,
}

unsafe extern "C" {
    static mut program_invocation_short_name: *const c_char;
    fn fopencookie(
        cookie: *mut c_void,
        mode: *const c_char,
        functions: CookieFunctions,
    ) -> *mut libc::FILE;
    fn pthread_setattr_default_np(attributes: *const libc::pthread_attr_t) -> c_int;
}

pub(crate) fn control() -> Option<&'static Control> {
    CONTROL.get().copied()
}

/// Whether this process is a simulated device.
pub fn is_device_process() -> bool {
    control().is_some()
}

/// In a device process, stops the device because a kernel did `what`, which is not supported.
/// Elsewhere it does nothing.
pub fn refuse_in_kernel(what: impl FnOnce() -> String) {
    if let Some(control) = control() {
        faults::die(control, DeathCause::Refusal, what().as_bytes());
    }
}

/// The whole of a device process's `main`.
///
/// # Safety
/// The arguments are `main`'s, and this has been called before any thread was started.
pub unsafe fn device_process_main(count: c_int, arguments: *const *const c_char) -> c_int {
    // SAFETY: as this function requires. `main`'s arguments last as long as the process.
    let started = unsafe {
        match *std::slice::from_raw_parts(arguments, count as usize) {
            [_, offset, program] => {
                CStr::from_ptr(offset).to_str().ok().and_then(|offset| offset.parse().ok()).map(
                    |offset| {
                        // A failed `assert` names the user's program.
                        program_invocation_short_name = program;
                        start(offset)
                    },
                )
            }
            _ => None,
        }
    };
    let error = match started {
        Some(Ok(control)) => start_lanes(control),
        Some(Err(error)) => error,
        None => io::Error::other("this program is started by offsim's runtime, not by hand"),
    };
    eprintln!("offsim-device: {error}");
    2
}

/// # Safety
/// The process was started by `executor::spawn`, and has one thread.
unsafe fn start(control_offset: u64) -> io::Result<&'static Control> {
    // SAFETY: the host has opened the descriptors and initialized the control block, which is
    // never unmapped. The reservation replaces nothing.
    unsafe {
        let program_break = libc::sbrk(0) as usize;
        let memory = BorrowedFd::borrow_raw(descriptor::MEMORY);
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        let control = mmap(
            std::ptr::null_mut(),
            size_of::<Control>(),
            protection,
            MapFlags::SHARED,
            memory,
            control_offset,
        )?;
        let control = *CONTROL.get_or_init(|| &*control.cast::<Control>());

        let (start, end) = control.identity.get().arena;
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::FIXED_NOREPLACE;
        mmap_anonymous(start as *mut c_void, end - start, ProtFlags::empty(), flags)?;

        shrink_stack_limits()?;
        relay(Stream::Out)?;
        relay(Stream::Err)?;
        faults::catch_in_device_process();
        libc::pthread_mutex_lock(control.alive.as_ptr());
        std::thread::Builder::new().spawn(exit_with_host)?;
        // All other signals stay blocked: they are meant for the program.
        libc::pthread_sigmask(
            libc::SIG_UNBLOCK,
            &signal_set(&[libc::SIGTERM]),
            std::ptr::null_mut(),
        );

        let mappings = std::ptr::from_ref(control) as usize;
        control.process.set(Process { id: libc::getpid(), mappings, program_break });
        libc::close(descriptor::READY);
        Ok(control)
    }
}

/// The host raised the stack limit only to move our mappings away from its own. Left so, it would
/// size new threads, and let our main stack grow over an address of the host's stack.
fn shrink_stack_limits() -> io::Result<()> {
    setrlimit(Resource::Stack, Rlimit { current: Some(128 << 10), ..getrlimit(Resource::Stack) })?;
    // SAFETY: the attributes are initialized before use.
    unsafe {
        let mut attributes = std::mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, 8 << 20);
        pthread_setattr_default_np(&attributes);
    }
    Ok(())
}

fn start_lanes(control: &'static Control) -> io::Error {
    let mut lane = 0;
    loop {
        control.new_lane.wait(lane);
        // SAFETY: a device process never unmaps its control block.
        if let Err(error) = unsafe { server::start_lane(control, lane as usize) } {
            return error;
        }
        lane += 1;
    }
}

fn exit_with_host() {
    // SAFETY: the descriptor is never closed.
    let lifeline = unsafe { BorrowedFd::borrow_raw(descriptor::LIFELINE) };
    while flock(lifeline, FlockOperation::LockExclusive) == Err(rustix::io::Errno::INTR) {}
    offsim_process::libomp::remove_registration_file(std::process::id());
    // SAFETY: it has no preconditions. Kernels may be running, so no exit handler must.
    unsafe { libc::_exit(0) }
}

fn send(stream: Stream, text: &[u8]) {
    static WRITER: Mutex<()> = Mutex::new(());
    if let Some(control) = control() {
        let _only_writer = WRITER.lock();
        control.output.write(stream, text, || {
            control.alert_host();
            std::thread::sleep(Duration::from_micros(100));
        });
    }
}

/// `write`, with descriptors 1 and 2 going to the host's streams.
unsafe extern "C" fn write(descriptor: c_int, text: *const u8, len: usize) -> isize {
    // SAFETY: the caller passes `len` readable bytes. A kernel that does not, faults here.
    unsafe {
        match Stream::of_descriptor(descriptor).filter(|_| len > 0) {
            Some(stream) => {
                // Copied first, so that a bad pointer faults before the lock is taken.
                send(stream, &Box::<[u8]>::from(std::slice::from_raw_parts(text, len)));
                len as isize
            }
            None => libc::write(descriptor, text.cast(), len),
        }
    }
}

/// # Safety
/// No other thread is using the stream.
unsafe fn relay(stream: Stream) -> io::Result<()> {
    unsafe extern "C" fn write_cookie(
        descriptor: *mut c_void,
        text: *const u8,
        len: usize,
    ) -> isize {
        // SAFETY: the C library passes its buffer.
        unsafe { write(descriptor as c_int, text, len) }
    }
    let functions = CookieFunctions { read: 0, write: write_cookie, seek: 0, close: 0 };
    // SAFETY: the cookie is only a number, and the new stream is never closed.
    unsafe {
        let file = fopencookie(stream as usize as *mut c_void, c"w".as_ptr(), functions);
        if file.is_null() {
            return Err(io::Error::last_os_error());
        }
        // With nothing held back, a crash loses nothing.
        libc::setvbuf(file, std::ptr::null_mut(), libc::_IONBF, 0);
        stream.replace(file);
    }
    Ok(())
}

extern "C" fn exit(status: c_int) {
    if let Some(control) = control() {
        faults::die(control, DeathCause::Fault(FaultCause::Exit(status)), b"");
    }
}

/// An image has its own copy of Fortran's runtime, which nobody flushes at the end. To a terminal
/// it writes each record at once.
extern "C" fn isatty(descriptor: c_int) -> c_int {
    // SAFETY: it accepts any number.
    Stream::of_descriptor(descriptor).map_or_else(|| unsafe { libc::isatty(descriptor) }, |_| 1)
}

/// What replaces an image's import of this name, for the sake of the process that it is in.
pub(super) fn replacement(name: &[u8]) -> Option<usize> {
    let function = match name {
        b"isatty" => return Some(isatty as *const () as usize),
        b"write" => write as *const (),
        b"exit" | b"_exit" | b"_Exit" | b"quick_exit" => exit as _,
        _ => return None,
    };
    is_device_process().then_some(function as usize)
}
