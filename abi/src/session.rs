//! This process's part in an `offsim run`: its settings, what it reports, and how it ends.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use offsim_check::session::{self, AccessFinding, FAILURE_STATUS, Judge, Process, Record, Verdict};
use offsim_check::timeline::Recorder;
use offsim_check::{Ending, Finding, Message, Severity};
use offsim_process::stdio::Stream;
use offsim_runtime::{Observer, Site};
use parking_lot::Mutex;

pub type Settings = session::Settings<offsim_sim::Options, offsim_hw::GpuId>;

/// The id of the process that has reported an error, which a forked child does not share.
static FAILED_PROCESS: AtomicU32 = AtomicU32::new(0);
/// Likewise for any finding.
static REPORTING_PROCESS: AtomicU32 = AtomicU32::new(0);
static ENDING: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The status with which this thread is ending the process.
    static ENDING_WITH: Cell<Option<i32>> = const { Cell::new(None) };
}

fn try_settings() -> &'static Result<Settings, String> {
    static SETTINGS: OnceLock<Result<Settings, String>> = OnceLock::new();
    SETTINGS.get_or_init(Settings::from_environment)
}

pub fn settings() -> &'static Settings {
    try_settings().as_ref().unwrap_or_else(|error| fail(Message::new(error)))
}

/// Whether OpenMP's devices are the simulator's own, and not a driver's.
pub fn simulates_devices() -> bool {
    settings().gpus.is_empty()
}

/// What records the run's timeline, if `offsim run` wants one.
pub fn timeline_recorder() -> Option<Arc<dyn Observer>> {
    let Settings { wants_timeline, folder, .. } = settings();
    let on_failure = |error| refuse(Message::new(format!("cannot record the timeline: {error}")));
    wants_timeline.then(|| Arc::new(Recorder::new(Path::new(folder), on_failure)) as _)
}

/// Tells `offsim run` that a program has reached the runtime.
pub fn attach() {
    std::panic::set_hook(Box::new(|panic| fail(Message::new(format!("internal error: {panic}")))));
    write(&Record::Attached(Process::this()));
}

fn write(record: &Record) {
    let settings = try_settings().as_ref().ok();
    if settings.is_none_or(|settings| session::append(Path::new(&settings.folder), record).is_err())
        && let Some(headline) = record.headline()
    {
        Stream::Err.write(format!("offsim: {headline}\n").as_bytes());
    }
}

/// Whether this is the first time that `topic` comes up at `site`.
pub fn is_new(site: &'static Site, topic: &str) -> bool {
    static SEEN: Mutex<BTreeSet<(usize, String)>> = Mutex::new(BTreeSet::new());
    SEEN.lock().insert((std::ptr::from_ref(site) as usize, topic.into()))
}

/// Reports a finding after which the program goes on.
pub fn report(finding: Finding) {
    report_as(finding.severity, &Record::Finding(finding));
}

/// Likewise for one of a checked build, which is counted with others of its site.
pub fn report_access(access: AccessFinding) {
    report_as(access.finding.severity, &Record::Access(access));
}

fn report_as(severity: Severity, record: &Record) {
    REPORTING_PROCESS.store(std::process::id(), Ordering::Release);
    if severity == Severity::Error {
        FAILED_PROCESS.store(std::process::id(), Ordering::Release);
    }
    Stream::Out.try_flush();
    write(record);
}

/// Fails the run because offsim cannot do its job, and lets the program handle the error that it gets.
pub fn refuse(message: Message) {
    Stream::Out.try_flush();
    write(&Record::Failure(message));
}

/// Ends the process as a driver would, with this reason.
pub fn abort(why: String) -> ! {
    follow(Message::new(why), Ending::Signal(libc::SIGABRT))
}

/// Tells the user something, once for each site.
pub fn notice(site: &'static Site, message: Message) {
    if is_new(site, &message.message) {
        write(&Record::Notice(message));
    }
}

/// Tells `offsim run` that the seed may not repeat this run's order of `nowait` work.
pub fn note_order_left_to_chance() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| write(&Record::OrderLeftToChance));
}

/// Makes this thread the one that ends the process, and stops it for good if another is. What
/// goes wrong after the first fatal error is only its consequence.
pub fn claim_ending() {
    claim_ending_within(Duration::MAX);
}

/// As [`claim_ending`], for a thread that may hold a lock which the other needs for its report.
pub fn claim_ending_within(patience: Duration) {
    if ENDING.swap(true, Ordering::AcqRel) && ENDING_WITH.get().is_none() {
        std::thread::sleep(patience);
    }
    ENDING_WITH.set(ENDING_WITH.get().or(Some(FAILURE_STATUS.into())));
}

pub fn is_ending() -> bool {
    ENDING.load(Ordering::Acquire)
}

/// Ends the process for a finding.
pub fn stop(finding: Finding) -> ! {
    claim_ending();
    report_as(finding.severity, &Record::Fatal(finding));
    exit_now(settings().finding_status.into())
}

/// Ends the process because offsim cannot do its job.
pub fn fail(message: Message) -> ! {
    claim_ending();
    Stream::Out.try_flush();
    write(&Record::Failure(message));
    exit_now(FAILURE_STATUS.into())
}

/// Ends the process as a kernel asked to.
pub fn follow(message: Message, ending: Ending) -> ! {
    static FOLLOWING: AtomicBool = AtomicBool::new(false);
    claim_ending();
    if FOLLOWING.swap(true, Ordering::AcqRel) {
        // An exit handler has used the dead device.
        exit_now(ENDING_WITH.get().unwrap_or(FAILURE_STATUS.into()));
    }
    Stream::Out.try_flush();
    write(&Record::Notice(message));
    // SAFETY: these are what the kernel would have called or raised on the host.
    unsafe {
        match ending {
            Ending::Exit(status) => {
                ENDING_WITH.set(Some(status));
                libc::exit(status)
            }
            Ending::Signal(signal) => {
                offsim_process::libomp::remove_registration_file(std::process::id());
                if signal != libc::SIGABRT {
                    libc::signal(signal, libc::SIG_DFL);
                    libc::raise(signal);
                }
                libc::abort()
            }
        }
    }
}

/// At a normal exit, fails the process if it has reported an error, so that a test driver
/// between it and `offsim run` sees that too.
pub fn finish() {
    if is_ending() {
        // Another thread may be reporting why the process must fail. A forked child lacks that one.
        claim_ending_within(Duration::from_secs(5));
    }
    let failed = (verdict() == Verdict::Fails).then(|| settings().finding_status.into());
    // After a kernel's `exit`, libomp's finalizer could wait for the very thread that it runs on.
    if let Some(status) = failed.or(ENDING_WITH.get()) {
        // SAFETY: flushing all streams is what `exit` was about to do.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        exit_now(status);
    }
}

fn verdict() -> Verdict {
    let is_this = |process: &AtomicU32| process.load(Ordering::Acquire) == std::process::id();
    let is_asked = is_this(&REPORTING_PROCESS) && settings().judge == Judge::Supervisor;
    let answer = is_asked.then(|| session::ask(Path::new(&settings().folder))).flatten();
    answer.unwrap_or(if is_this(&FAILED_PROCESS) { Verdict::Fails } else { Verdict::Passes })
}

/// Skips exit handlers, which would use the runtime in whatever state the error left it.
fn exit_now(status: i32) -> ! {
    Stream::Out.try_flush();
    Stream::Err.try_flush();
    offsim_process::libomp::remove_registration_file(std::process::id());
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(status) }
}
