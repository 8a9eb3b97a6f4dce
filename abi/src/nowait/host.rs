//! What the host's OpenMP threads are doing: running the program's code, or waiting.

use rustc_hash::{FxHashMap, FxHashSet};

use super::plan::Slots;

/// What a thread waits for. Each has the number of parallel regions around the thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// The children of this task.
    Children { parent: usize, level: i32 },
    /// Those in these slots, among the tasks up to this number.
    Tasks { slots: Slots, last: u64, level: i32 },
    /// The tasks after this number, from this level of parallelism inwards.
    Taskgroup { after: u64, level: i32 },
    /// All tasks from this level inwards, and the rest of its team.
    Barrier { level: i32 },
}

impl Wait {
    pub fn is_barrier(self) -> bool {
        matches!(self, Self::Barrier { .. })
    }

    pub fn level(self) -> i32 {
        let (Self::Children { level, .. }
        | Self::Tasks { level, .. }
        | Self::Taskgroup { level, .. }
        | Self::Barrier { level }) = self;
        level
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Running,
    Waiting(Wait),
}

/// A thread outside all parallel regions, tasks and waits is not listed: it may be idle for good.
#[derive(Default)]
pub struct Host {
    /// Innermost last, as a waiting thread runs tasks. Each has the parallel region whose end it
    /// waits for, or 0.
    threads: FxHashMap<libc::pthread_t, Vec<(Activity, usize)>>,
    /// The threads of new teams that have yet to begin.
    starting: usize,
    /// The addresses of the host tasks that could start and have not. A cancelled one never does.
    pub runnable: FxHashSet<usize>,
}

impl Host {
    pub fn begin(&mut self, thread: libc::pthread_t, activity: Activity) {
        self.threads.entry(thread).or_default().push((activity, 0));
    }

    pub fn end(&mut self, thread: libc::pthread_t) {
        if self
            .threads
            .get_mut(&thread)
            .is_some_and(|stack| stack.pop().is_some() && stack.is_empty())
        {
            self.threads.remove(&thread);
        }
    }

    /// A thread begins its part of a parallel region. The first brings the size of the team.
    pub fn join_team(&mut self, thread: libc::pthread_t, size: Option<usize>) {
        self.starting = (self.starting + size.unwrap_or(0)).saturating_sub(1);
        self.begin(thread, Activity::Running);
    }

    /// It has done its part, and waits until [`Host::end_region`].
    pub fn await_team(&mut self, thread: libc::pthread_t, region: usize, level: i32) {
        if let Some(innermost) = self.threads.get_mut(&thread).and_then(|stack| stack.last_mut()) {
            *innermost = (Activity::Waiting(Wait::Barrier { level }), region);
        }
    }

    pub fn end_region(&mut self, region: usize) {
        self.threads.retain(|_, stack| {
            stack.retain(|&(_, awaited)| awaited != region);
            !stack.is_empty()
        });
    }

    /// Whether none of the program's code can run until a wait ends.
    pub fn is_at_rest(&self) -> bool {
        self.starting == 0 && self.innermost().all(|activity| activity != Activity::Running)
    }

    pub fn waits(&self) -> impl Iterator<Item = Wait> {
        self.innermost().filter_map(|activity| match activity {
            Activity::Waiting(wait) => Some(wait),
            Activity::Running => None,
        })
    }

    fn innermost(&self) -> impl Iterator<Item = Activity> {
        self.threads.values().filter_map(|stack| Some(stack.last()?.0))
    }
}
