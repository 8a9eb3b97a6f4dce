//! Which held target task goes next. It is told the time, and neither waits nor calls libomp.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use offsim_sim::{Dice, Schedule};
use rustc_hash::FxHashMap;

use crate::libomp::Dependence;

/// How long a task is held at most: well over a sleep that hides a race.
const PATIENCE: Duration = Duration::from_secs(1);
/// A program that polls in a loop must not pay that each time. So a construct's patience is
/// divided by this whenever it runs out, until it is below the least.
const DECAY: u32 = 4;
const LEAST_PATIENCE: Duration = Duration::from_millis(1);
/// And all constructs' is, each time that it has run out so often in all.
const EXPIRIES_PER_DECAY: u32 = 8;
/// How many other tasks are remembered for their dependences.
const LINKS: usize = 256;

/// A bit for each held task.
type Slots = u128;

const IN: u8 = 1;
const MUTEX: u8 = 4;
const SET: u8 = 8;
const ALL_MEMORY: u8 = 0x80;

/// Where a task is submitted, or waited for.
#[derive(Clone, Copy)]
pub struct Origin {
    /// Tells the current task from all others that have children.
    pub parent: usize,
    pub thread: libc::pthread_t,
    /// How many parallel regions are around it.
    pub level: i32,
}

pub struct Submitted<'a> {
    pub origin: Origin,
    /// Equal for the tasks of one construct.
    pub construct: usize,
    pub dependences: &'a [Dependence],
}

/// What the host is about to wait for.
pub enum Wait<'a> {
    Children(Origin),
    Dependences(Origin, &'a [Dependence]),
    /// What this thread has submitted in the innermost parallel region.
    Barrier(Origin),
    /// What this thread has submitted since the task of this number.
    Taskgroup(Origin, u64),
    All,
}

/// Names a held task.
#[derive(Clone, Copy)]
pub struct Ticket {
    number: u64,
    construct: usize,
    submitted: Instant,
    pub deadline: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Submitted,
    AtTheGate,
    Running,
}

struct Held {
    ticket: Ticket,
    slot: Slots,
    origin: Origin,
    /// The highest goes first.
    rank: u64,
    progress: Progress,
    link: Link,
}

/// What later tasks inherit from a task that they depend on.
struct Link {
    parent: usize,
    dependences: Vec<Dependence>,
    /// The held tasks that it comes after, directly or not.
    after: Slots,
}

pub struct Plan {
    schedule: Schedule,
    dice: Dice,
    /// How many threads libomp has for these tasks.
    helpers: usize,
    submitted: u64,
    held: Vec<Held>,
    /// The tasks that are not held, but come after some that are.
    links: VecDeque<Link>,
    wanted: Slots,
    expiries: FxHashMap<usize, u32>,
    total_expiries: u32,
    last_expiry: Option<Instant>,
}

fn conflict(a: &Dependence, b: &Dependence) -> bool {
    let is_all = |it: &Dependence| it.kind & ALL_MEMORY != 0 || it.address == usize::MAX;
    let may_overlap = a.kind == b.kind && [IN, MUTEX, SET].contains(&a.kind);
    is_all(a) || is_all(b) || (a.address == b.address && a.address != 0 && !may_overlap)
}

impl Plan {
    pub fn new(schedule: Schedule, seed: u64, helpers: usize) -> Self {
        Self {
            schedule,
            dice: Dice::new(seed, "nowait"),
            helpers,
            submitted: 0,
            held: Vec::new(),
            links: VecDeque::new(),
            wanted: 0,
            expiries: FxHashMap::default(),
            total_expiries: 0,
            last_expiry: None,
        }
    }

    /// How many target tasks there have been.
    pub fn submitted(&self) -> u64 {
        self.submitted
    }

    /// Adds a target task, and gives its ticket if it is to be held. One that is wanted at once is
    /// to land before its construct returns.
    pub fn add(&mut self, task: Submitted<'_>, now: Instant) -> Option<Ticket> {
        let Submitted { origin, construct, dependences } = task;
        self.submitted += 1;
        let (rank, is_early) = match self.schedule {
            Schedule::Random => (self.dice.below(usize::MAX) as u64, self.dice.one_in(2)),
            _ => (self.submitted, false),
        };
        // A task that is cancelled never comes to the gate.
        while let Some(gone) = self.held.iter().position(|task| task.is_missing(now)) {
            let link = self.remove(gone);
            self.keep(link);
        }
        let used = self.held.iter().fold(0, |used, task| used | task.slot);
        let slot = !used & used.wrapping_add(1);
        let patience = self.patience(construct);
        // At the gate it would hold a lock that the task whose turn it is may need.
        let is_exclusive = dependences.iter().any(|dependence| dependence.kind == MUTEX);
        if slot == 0 || patience < LEAST_PATIENCE || is_exclusive {
            self.add_link(origin.parent, dependences);
            return None;
        }
        let ticket =
            Ticket { number: self.submitted, construct, submitted: now, deadline: now + patience };
        let link = self.link(origin.parent, dependences);
        if is_early {
            self.wanted |= slot | link.after;
        }
        self.held.push(Held { ticket, slot, origin, rank, progress: Progress::Submitted, link });
        Some(ticket)
    }

    /// Adds a task that is not held.
    pub fn add_link(&mut self, parent: usize, dependences: &[Dependence]) {
        self.keep(self.link(parent, dependences));
    }

    /// Says whether that wants more than was wanted.
    pub fn want(&mut self, wait: Wait<'_>) -> bool {
        let is_local = |task: &Held, origin: Origin| task.origin.thread == origin.thread;
        let awaited = self.held.iter().filter(|task| match wait {
            Wait::Children(origin) => task.origin.parent == origin.parent,
            Wait::Dependences(..) => false,
            Wait::Barrier(origin) => is_local(task, origin) && task.origin.level >= origin.level,
            Wait::Taskgroup(origin, since) => is_local(task, origin) && task.ticket.number > since,
            Wait::All => true,
        });
        let mut wanted = awaited.fold(self.wanted, |all, task| all | task.slot | task.link.after);
        if let Wait::Dependences(origin, dependences) = wait {
            wanted |= self.link(origin.parent, dependences).after;
        }
        std::mem::replace(&mut self.wanted, wanted) != wanted
    }

    pub fn has(&self, ticket: Ticket) -> bool {
        self.position(ticket).is_some()
    }

    pub fn is_wanted(&self, ticket: Ticket) -> bool {
        self.position(ticket).is_some_and(|index| self.held[index].slot & self.wanted != 0)
    }

    /// Whether any task is still to be expected to end.
    pub fn is_busy(&self, now: Instant) -> bool {
        self.held.iter().any(|task| !task.is_missing(now))
    }

    /// A task has come to the gate on `thread`. Says whether it is to stop there: not if that would
    /// stop the very thread that submitted it.
    pub fn arrive(&mut self, ticket: Ticket, thread: libc::pthread_t) -> bool {
        self.set_progress(ticket, Progress::AtTheGate).is_some_and(|origin| origin.thread != thread)
    }

    pub fn may_start(&self, ticket: Ticket, now: Instant) -> bool {
        self.next(now).is_some_and(|next| next.ticket.number == ticket.number)
    }

    pub fn start(&mut self, ticket: Ticket) {
        self.set_progress(ticket, Progress::Running);
    }

    pub fn finish(&mut self, ticket: Ticket) {
        if let Some(index) = self.position(ticket) {
            self.remove(index);
        }
    }

    /// A task's deadline has ended a wait. Those that were held together count once.
    pub fn note_expiry(&mut self, ticket: Ticket, now: Instant) {
        if self.last_expiry.is_none_or(|last| last <= ticket.submitted) {
            self.last_expiry = Some(now);
            self.total_expiries += 1;
            *self.expiries.entry(ticket.construct).or_default() += 1;
        }
    }

    fn patience(&self, construct: usize) -> Duration {
        let own = self.expiries.get(&construct).copied().unwrap_or(0);
        PATIENCE / DECAY.saturating_pow(own + self.total_expiries / EXPIRIES_PER_DECAY)
    }

    /// Tasks go one at a time, so that each has landed before the next begins.
    fn next(&self, now: Instant) -> Option<&Held> {
        let in_progress = |progress| self.held.iter().filter(move |task| task.progress == progress);
        if in_progress(Progress::Running).any(|task| now < task.ticket.deadline) {
            return None;
        }
        let is_wanted = |task: &Held| task.slot & self.wanted != 0;
        let able = self.held.iter().filter(|task| {
            task.progress != Progress::Running && !task.is_missing(now) && task.link.after == 0
        });
        let best = able.filter(|task| is_wanted(task)).max_by_key(|task| task.rank)?;
        let busy = self.held.iter().filter(|task| task.progress != Progress::Submitted).count();
        if best.progress == Progress::Submitted && busy >= self.helpers {
            // No thread is left to bring it here.
            return in_progress(Progress::AtTheGate)
                .max_by_key(|task| (is_wanted(task), task.rank));
        }
        Some(best)
    }

    fn link(&self, parent: usize, dependences: &[Dependence]) -> Link {
        let held = self.held.iter().map(|task| (task.slot, &task.link));
        let earlier = held.chain(self.links.iter().map(|link| (0, link))).filter(|(_, link)| {
            link.parent == parent
                && link.dependences.iter().any(|a| dependences.iter().any(|b| conflict(a, b)))
        });
        let after = earlier.fold(0, |after, (slot, link)| after | slot | link.after);
        Link { parent, dependences: dependences.to_vec(), after }
    }

    fn keep(&mut self, link: Link) {
        if link.after != 0 {
            self.links.push_back(link);
            if self.links.len() > LINKS {
                self.links.pop_front();
            }
        }
    }

    fn position(&self, ticket: Ticket) -> Option<usize> {
        self.held.iter().position(|task| task.ticket.number == ticket.number)
    }

    fn set_progress(&mut self, ticket: Ticket, progress: Progress) -> Option<Origin> {
        let task = self.position(ticket).map(|index| &mut self.held[index])?;
        task.progress = progress;
        Some(task.origin)
    }

    fn remove(&mut self, index: usize) -> Link {
        let Held { slot, link, .. } = self.held.remove(index);
        self.wanted &= !slot;
        self.held.iter_mut().for_each(|task| task.link.after &= !slot);
        self.links.retain_mut(|link| {
            link.after &= !slot;
            link.after != 0
        });
        link
    }
}

impl Held {
    fn is_missing(&self, now: Instant) -> bool {
        self.progress == Progress::Submitted && now >= self.ticket.deadline
    }
}

#[cfg(test)]
mod tests;
