//! Finds accesses that nothing orders with deferred work.
//!
//! Each task's accesses are collected in segments, which end wherever OpenMP orders it with another.
//! A task knows the segments that happen before it. When a segment ends it is compared with those
//! that ended earlier, so the verdict does not depend on which came first. Two segments of the
//! host are never compared.
//!
//! No access is recorded in a program without deferred work, nor while it has one thread and has
//! waited for all its work. See `Recording`.

mod accesses;
mod authors;
mod byte_set;
mod family;
mod history;
mod known;
mod runs;
mod segment;
mod strand;
mod tasks;
mod thread;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::{Condvar, Mutex};
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::authors::Authors;
pub(crate) use self::byte_set::ByteSet;
pub use self::family::Dependence;
use self::history::History;
use self::known::Known;
pub(crate) use self::known::Worker;
pub(crate) use self::runs::{Runs, frames_from, stack_at};
pub(crate) use self::segment::{Conflict, Mode, Party, Space, Touch, Toucher};
use self::strand::Strand;
pub use self::strand::Team;
pub use self::tasks::{Construct, Submitted, TaskKind, Wait};
use crate::bytes::Bytes;

/// Which of the host's accesses are wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Recording {
    #[default]
    Off,
    /// Those near what deferred work has touched.
    Contended,
    /// Work whose bytes are not known yet could race with any.
    All,
}

/// How many accesses of teams and tasks are recorded for the sake of work that one of them may yet
/// submit. Most never do. It starts anew with each task, and each parallel region not seen before.
const SPECULATION: usize = 1 << 22;

/// Hears what [`Order`] finds out. It is called with no lock held, except where it says otherwise.
pub(crate) trait Listener: Sync {
    /// Called under the lock.
    fn set_recording(&self, recording: Recording);
    /// Deferred work has touched these addresses. That holds until the recording is off.
    fn contend(&self, touched: &ByteSet);
    fn conflict(&self, conflict: Conflict);
    /// All that has happened so far has been compared.
    fn settled(&self);
}

/// The order of a process's tasks.
pub struct Order {
    shared: Mutex<Shared>,
    deferred_ended: Condvar,
    listener: &'static dyn Listener,
    is_recording: AtomicBool,
    /// When deferred work was last submitted or awaited. Every thread ends its segment then.
    epoch: AtomicU64,
    /// The epoch of the host's last atomic access.
    host_atomic: AtomicU64,
    /// Counts the changes of [`Shared::by_locks`].
    lock_version: AtomicU64,
}

#[derive(Default)]
struct Shared {
    /// Whether the program has deferred work at all.
    may_defer: bool,
    recording: Recording,
    /// What has been used of [`SPECULATION`].
    speculated: usize,
    /// The bodies of the parallel regions so far.
    regions: FxHashSet<usize>,
    history: History,
    /// The tasks that have yet to start, by address.
    pending: FxHashMap<usize, Strand>,
    /// A task of each `taskloop` that may still have some, by construct.
    taskloops: Vec<(usize, Strand)>,
    teams: usize,
    tasks: usize,
    /// The deferred tasks that have not ended, by the time of their submission.
    unfinished: FxHashSet<u64>,
    open_segments: usize,
    /// The constructs whose work has outlasted the wait at its submission.
    slow_constructs: FxHashSet<usize>,
    /// All locks, atomics and the like count as one lock.
    by_locks: Known,
    /// So do the reference counts that data constructs drop.
    by_unmapping: Known,
    /// The host's segments up to its last `free`, whose addresses may be another object's now.
    by_freeing: Known,
}

impl Shared {
    fn has_deferred(&self) -> bool {
        !self.unfinished.is_empty() || self.history.has_deferred()
    }

    fn is_settled(&self) -> bool {
        self.unfinished.is_empty() && (self.open_segments == 0 || !self.history.has_deferred())
    }
}

impl Order {
    pub(crate) fn new(listener: &'static dyn Listener) -> Self {
        Self {
            shared: Mutex::default(),
            deferred_ended: Condvar::new(),
            listener,
            is_recording: AtomicBool::new(false),
            epoch: AtomicU64::new(0),
            host_atomic: AtomicU64::new(0),
            lock_version: AtomicU64::new(0),
        }
    }

    /// Has accesses recorded wherever work that is submitted later could race with them.
    pub(crate) fn expect_deferred_work(&self) {
        self.shared.lock().may_defer = true;
    }

    pub(crate) fn is_recording(&self) -> bool {
        self.is_recording.load(Relaxed)
    }

    pub(crate) fn is_locked(&self) -> bool {
        self.shared.is_locked()
    }

    /// Forgets the work on `range` that somebody has waited for, as code without hooks frees that.
    /// It does not use this thread's state.
    pub(crate) fn forget_awaited(&self, range: &Bytes) {
        if self.is_recording() {
            let history = &mut self.shared.lock().history;
            history.forget(Worker::Deferred, |it| it.awaited.is_some() && it.reaches(range));
        }
    }

    /// Whether no race that has happened can still come to light.
    pub(crate) fn is_settled(&self) -> bool {
        self.shared.lock().is_settled()
    }

    fn update_recording(&self, shared: &mut Shared) {
        let is_concurrent = shared.may_defer && shared.teams + shared.tasks > 0;
        let wanted = if !shared.unfinished.is_empty()
            || (is_concurrent && shared.speculated < SPECULATION)
        {
            Recording::All
        } else if is_concurrent || shared.has_deferred() {
            Recording::Contended
        } else {
            Recording::Off
        };
        if std::mem::replace(&mut shared.recording, wanted) != wanted {
            self.is_recording.store(wanted != Recording::Off, Relaxed);
            self.listener.set_recording(wanted);
        }
    }
}
