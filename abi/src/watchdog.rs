//! At the run's deadline, says what each thread is stuck in, and ends the process.
//!
//! Nothing is tracked until then. A signal makes each thread note its stack and its construct.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use offsim_check::session::{Deadline, LIBRARY_FILE};
use offsim_check::{Finding, Kind, Message, Role, Trace};
use offsim_process::libomp::is_libomp;
use offsim_process::objects;
use offsim_process::stack::Stack;
use offsim_process::thread::Thread;
use offsim_process::trap::{__sigaction, action};
use offsim_runtime::Site;

use crate::{checked, offload, session};

const STACK: usize = 1 << 20;
/// A thread that blocks the signal never answers.
const PATIENCE: Duration = Duration::from_millis(200);
const MOST_THREADS: usize = 256;
const MOST_NOTES: usize = 8;

static SIGHTINGS: [OnceLock<Sighting>; MOST_THREADS] = [const { OnceLock::new() }; MOST_THREADS];
static ANSWERS: AtomicUsize = AtomicUsize::new(0);

struct Sighting {
    site: Option<&'static Site>,
    stack: Stack,
}

/// In the order of how likely each is to be the cause.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Activity {
    Kernel,
    Runtime(&'static str),
    HostCode,
    OpenMpWait,
}

/// Starts watching, if the run has a deadline.
pub fn start() {
    // A process that starts late is not the one that was stuck.
    let Some(deadline) = session::settings().deadline.filter(|it| it.remaining().is_some()) else {
        return;
    };
    let watch = move || {
        std::thread::sleep(deadline.remaining().unwrap_or_default());
        session::claim_ending_within(PATIENCE);
        let finding = finding(deadline, look_at_threads());
        checked::flush();
        session::stop(finding)
    };
    // SAFETY: it borrows nothing.
    if let Err(error) = unsafe { Thread::spawn(STACK, Box::new(watch)) } {
        let text = format!("a timeout cannot say where this process is stuck: {error}");
        session::notice(Site::UNKNOWN, Message::new(text));
    }
}

extern "C" fn note_this_thread(_: c_int) {
    let mut stack = Stack::EMPTY;
    stack.capture_in_place();
    if let Some(slot) = SIGHTINGS.get(ANSWERS.fetch_add(1, Ordering::AcqRel)) {
        let _ = slot.set(Sighting { site: offload::working_for(), stack });
    }
}

fn look_at_threads() -> impl Iterator<Item = &'static Sighting> {
    let tasks = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let threads: Vec<libc::pid_t> =
        tasks.filter_map(|task| task.file_name().to_str()?.parse().ok()).collect();
    let mut handler = action(note_this_thread as *const () as usize);
    handler.sa_flags = libc::SA_RESTART;
    // SAFETY: the handler takes one argument, and the signal goes only to this process's threads.
    unsafe {
        __sigaction(libc::SIGRTMAX(), &handler, std::ptr::null_mut());
        for thread in threads {
            libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, libc::SIGRTMAX());
        }
    }
    let start = Instant::now();
    while start.elapsed() < PATIENCE
        || SIGHTINGS[0].get().is_none() && start.elapsed() < 4 * PATIENCE
    {
        std::thread::sleep(PATIENCE / 4);
    }
    SIGHTINGS.iter().filter_map(OnceLock::get)
}

/// Whose code an address is.
#[derive(PartialEq, Eq)]
enum Owner {
    /// libomp's, or ours in front of it.
    OpenMp,
    System,
    Program,
}

fn owner_of(address: usize) -> Owner {
    let path = objects::find_map(|object| object.contains(address).then(|| object.path()));
    let name = path.as_deref().and_then(|path| path.file_name()?.to_str()).unwrap_or("libc.");
    if name == LIBRARY_FILE || path.as_deref().is_some_and(is_libomp) {
        Owner::OpenMp
    } else if ["libc.", "libpthread.", "linux-vdso."].iter().any(|it| name.starts_with(it)) {
        Owner::System
    } else {
        Owner::Program
    }
}

impl Sighting {
    /// `None` for an idle thread of libomp's.
    fn activity(&self) -> Option<(Activity, Trace)> {
        let stack = Trace::of_stack(&self.stack);
        if let Some(site) = self.site {
            let activity = match site.entry_point {
                "__tgt_target_kernel" => Activity::Kernel,
                name => Activity::Runtime(name),
            };
            return Some((activity, Trace::of_site(site).or(stack)));
        }
        let owners: Vec<_> = self.stack.frames().iter().map(|&frame| owner_of(frame)).collect();
        let callees = &owners[..owners.iter().position(|owner| *owner == Owner::Program)?];
        let is_waiting = callees.contains(&Owner::OpenMp);
        Some((if is_waiting { Activity::OpenMpWait } else { Activity::HostCode }, stack))
    }
}

impl Activity {
    fn describe(self) -> String {
        match self {
            Self::Kernel => "waits for the kernel of a target region".into(),
            Self::Runtime(name) => format!("is inside `{name}`"),
            Self::HostCode => "is in host code".into(),
            Self::OpenMpWait => "waits for OpenMP's tasks, threads or a lock".into(),
        }
    }
}

fn finding(deadline: Deadline, sightings: impl Iterator<Item = &'static Sighting>) -> Finding {
    let mut threads: Vec<_> = sightings.filter_map(Sighting::activity).collect();
    threads.sort_by_key(|&(activity, _)| activity);
    threads.dedup();
    let (mut threads, late) = (threads.into_iter(), deadline.headline());
    let Some((activity, place)) = threads.next() else {
        return Finding::new(Kind::Timeout, late, Trace::default());
    };
    let finding = Finding::new(Kind::Timeout, format!("{late}: it {}", activity.describe()), place);
    threads.take(MOST_NOTES).fold(finding, |finding, (activity, place)| {
        finding.note(Role::Concurrent, format!("another thread {}", activity.describe()), place)
    })
}
