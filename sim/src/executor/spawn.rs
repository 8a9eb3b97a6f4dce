//! Starts a device process that the program cannot notice.
//!
//! It must not be the program's child, or `wait` would hang and SIGCHLD would surprise. So a
//! go-between that has no exit signal starts it and exits. Both share our memory until the
//! `exec`, as with `posix_spawn`, so a large program pays nothing for it.

use std::ffi::{CString, OsStr, OsString, c_char, c_int, c_void};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use offsim_process::memory::PAGE;
use offsim_process::trap::with_signals_blocked;
use rustix::fs::{FlockOperation, MemfdFlags, flock, memfd_create};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};
use rustix::process::{Resource, getrlimit};

use crate::DeviceProgram;
use crate::protocol::{Control, descriptor};

/// Linux puts a process's libraries and thread stacks below the room for its main stack. With
/// this much more room than the host has, none of them lands on an address that the host uses.
const ADDRESS_SHIFT: u64 = 16 << 40;
const DESCRIPTORS: usize = descriptor::READY as usize + 1;
const CHILD_STACK: usize = 64 << 10;

/// Host settings that describe the host's threads or tools, not a device's.
const HOST_ONLY: [&str; 4] = ["OMP_", "KMP_", "GOMP_", "LD_PRELOAD"];
const FOR_DEVICES_TOO: [&str; 5] = [
    "OMP_CANCELLATION",
    "OMP_NUM_TEAMS",
    "OMP_TEAMS_THREAD_LIMIT",
    "OMP_MAX_TASK_PRIORITY",
    "OMP_ALLOCATOR",
];
const DEVICE_SETTINGS: [&str; 4] =
    ["OMP_STACKSIZE=64M", "OMP_TOOL=disabled", "KMP_BLOCKTIME=1", "KMP_WARNINGS=0"];

/// Keeps a device process alive: a mapping of a locked file. It needs no descriptor that the
/// program could close, is not inherited by `fork`, and ends with the address space.
pub struct Lifeline(usize);

impl Lifeline {
    /// Also gives the descriptor on which the device waits for the lock.
    fn new() -> io::Result<(Self, File)> {
        let file = memfd_create(c"offsim-lifeline", MemfdFlags::CLOEXEC)?;
        flock(&file, FlockOperation::LockExclusive)?;
        // SAFETY: a new mapping, which nothing ever reads.
        unsafe {
            let page =
                mmap(std::ptr::null_mut(), PAGE, ProtFlags::empty(), MapFlags::SHARED, &file, 0)?;
            let lifeline = Self(page as usize);
            madvise(page, PAGE, Advice::LinuxDontFork)?;
            Ok((lifeline, reopen(&file)?))
        }
    }
}

impl Drop for Lifeline {
    fn drop(&mut self) {
        // SAFETY: the page is ours, and nothing refers to it.
        let _ = unsafe { munmap(self.0 as *mut c_void, PAGE) };
    }
}

/// Opens a file again, with its own position and locks.
fn reopen(file: &impl AsRawFd) -> io::Result<File> {
    File::options()
        .read(true)
        .write(true)
        .open(format!("/proc/thread-self/fd/{}", file.as_raw_fd()))
}

struct Plan {
    path: *const c_char,
    arguments: *const *const c_char,
    environment: *const *const c_char,
    /// What becomes descriptor 0, 1 and so on. All are above those numbers.
    descriptors: [c_int; DESCRIPTORS],
    stack_limit: libc::rlimit,
    device_stack: *mut c_void,
    error: c_int,
}

/// Starts `executable` on the control block at `control_offset` in `memory`, and waits until it
/// is ready or dead.
pub fn spawn(
    DeviceProgram { executable, library, .. }: &DeviceProgram,
    memory: BorrowedFd<'_>,
    control_offset: usize,
    default_threads: u32,
) -> io::Result<Lifeline> {
    let (lifeline, lifeline_file) = Lifeline::new()?;
    let (mut ready, ready_writer) = io::pipe()?;
    // A device holds none of the program's descriptors, so that its pipes still reach their end.
    let null = File::options().read(true).write(true).open("/dev/null")?;
    let mut last_words = reopen(&memory)?;
    last_words.seek(SeekFrom::Start(
        (control_offset + std::mem::offset_of!(Control, last_words)) as u64,
    ))?;

    let sources: [OwnedFd; DESCRIPTORS] = [
        null.try_clone()?.into(),
        null.into(),
        last_words.into(),
        memory.try_clone_to_owned()?,
        lifeline_file.into(),
        ready_writer.into(),
    ];
    let raised = sources
        .into_iter()
        .map(|source| rustix::io::fcntl_dupfd_cloexec(source, DESCRIPTORS as c_int));
    let raised = raised.collect::<Result<Vec<_>, _>>()?;

    let program =
        std::env::current_exe().ok().and_then(|path| path.file_name().map(OsStr::to_owned));
    let arguments = c_strings([
        executable.into(),
        control_offset.to_string().into(),
        program.unwrap_or_default(),
    ])?;
    let environment = c_strings(environment(library, default_threads))?;
    let (argument_list, environment_list) = (pointers(&arguments), pointers(&environment));
    let mut stacks = vec![0u128; 2 * CHILD_STACK / size_of::<u128>()];
    let top = stacks.as_mut_ptr_range().end.cast::<c_void>();
    let mut plan = Plan {
        path: argument_list[0],
        arguments: argument_list.as_ptr(),
        environment: environment_list.as_ptr(),
        descriptors: std::array::from_fn(|index| raised[index].as_raw_fd()),
        stack_limit: shifted_stack_limit(),
        device_stack: top.wrapping_byte_sub(CHILD_STACK),
        error: 0,
    };
    // SAFETY: this thread is suspended while the children run, on stacks of their own. They make
    // only system calls, with no signal handler of the program's able to run.
    with_signals_blocked(|| unsafe {
        let pid = libc::clone(
            go_between,
            top,
            libc::CLONE_VM | libc::CLONE_VFORK,
            (&raw mut plan).cast(),
        );
        if pid < 0 {
            return Err(io::Error::last_os_error());
        }
        libc::waitpid(pid, std::ptr::null_mut(), libc::__WCLONE);
        Ok(())
    })?;
    if plan.error != 0 {
        return Err(io::Error::from_raw_os_error(plan.error));
    }
    drop(raised);
    ready.read_to_end(&mut Vec::new())?;
    Ok(lifeline)
}

fn shifted_stack_limit() -> libc::rlimit {
    let limit = getrlimit(Resource::Stack);
    let most = limit.maximum.unwrap_or(libc::RLIM_INFINITY);
    libc::rlimit {
        rlim_cur: limit.current.unwrap_or(0).saturating_add(ADDRESS_SHIFT).min(most),
        rlim_max: most,
    }
}

fn environment(library: &Path, default_threads: u32) -> Vec<OsString> {
    let inherited = std::env::vars_os().filter(|(name, _)| {
        FOR_DEVICES_TOO.iter().any(|kept| name == kept)
            || !HOST_ONLY.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()))
    });
    let inherited = inherited.map(|(name, value)| [name, value].join(OsStr::new("=")));
    let preload = [OsStr::new("LD_PRELOAD"), library.as_os_str()].join(OsStr::new("="));
    let threads = format!("OMP_NUM_THREADS={default_threads}").into();
    inherited.chain(DEVICE_SETTINGS.map(OsString::from)).chain([preload, threads]).collect()
}

fn c_strings(strings: impl IntoIterator<Item = OsString>) -> io::Result<Vec<CString>> {
    strings.into_iter().map(|string| Ok(CString::new(string.into_vec())?)).collect()
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect()
}

extern "C" fn go_between(plan: *mut c_void) -> c_int {
    // SAFETY: `plan` belongs to the suspended thread. Each call changes only this new process.
    unsafe {
        let plan = plan.cast::<Plan>();
        // Without randomization, host addresses would be valid in the device too.
        let persona = libc::personality(0xffff_ffff);
        libc::personality((persona & !libc::ADDR_NO_RANDOMIZE) as libc::c_ulong);
        libc::setrlimit(libc::RLIMIT_STACK, &(*plan).stack_limit);
        // Out of reach of signals to the program's process group.
        libc::setsid();
        for (number, source) in (0..).zip((*plan).descriptors) {
            libc::dup2(source, number);
        }
        if libc::syscall(libc::SYS_close_range, DESCRIPTORS, c_int::MAX, 0) != 0 {
            let limit = getrlimit(Resource::Nofile).current.unwrap_or(1 << 16);
            (DESCRIPTORS as c_int..limit as c_int).for_each(|number| _ = libc::close(number));
        }
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        if libc::clone(execute, (*plan).device_stack, flags, plan.cast()) < 0 {
            (*plan).error = *libc::__errno_location();
        }
    }
    0
}

extern "C" fn execute(plan: *mut c_void) -> c_int {
    // SAFETY: `plan` and the strings that it points to belong to the suspended thread.
    unsafe {
        let plan = plan.cast::<Plan>();
        libc::execve((*plan).path, (*plan).arguments, (*plan).environment);
        (*plan).error = *libc::__errno_location();
    }
    127
}
