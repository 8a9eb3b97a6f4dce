//! Which held target task goes next. It is told the time, and neither waits nor calls libomp.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use offsim_sim::{Dice, Schedule};

use super::host::{Host, Wait};
use super::patience::{Expiry, Patience};
use crate::libomp::Dependence;

/// How many other tasks are remembered for their dependences.
const LINKS: usize = 256;
/// A host task that is about to start does not show. So where there are such, the host must have
/// been at rest for this long.
const SETTLING: Duration = Duration::from_millis(5);
/// Or this many times as long, if one is known to be about to start.
const KNOWN_TASK_FACTOR: u32 = 20;
/// But only for so many of those times in all, which bounds the cost.
const SETTLINGS: u32 = 200;

/// A bit for each held task.
pub type Slots = u128;

/// Where a task is submitted.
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

/// Names a held task.
#[derive(Clone, Copy)]
pub struct Ticket {
    number: u64,
    construct: usize,
    submitted: Instant,
    pub deadline: Instant,
}

/// Whether a task may start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    Now,
    /// Then, unless something happens.
    At(Instant),
    NotYet,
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
    /// Every fourth random schedule holds all tasks, to try more orders among them.
    lands_some_early: bool,
    /// How many threads libomp has for these tasks.
    helpers: usize,
    submitted: u64,
    last_submission: Option<Instant>,
    held: Vec<Held>,
    /// The tasks that are not held, but come after some that are.
    links: VecDeque<Link>,
    /// Those that go whatever the host is doing.
    urgent: Slots,
    host: Host,
    last_change: Option<Instant>,
    /// `None` until there has been a host task.
    settlings_left: Option<u32>,
    patience: Patience,
}

fn conflict(a: &Dependence, b: &Dependence) -> bool {
    let may_overlap =
        a.kind == b.kind && [Dependence::IN, Dependence::MUTEX, Dependence::SET].contains(&a.kind);
    a.is_on_all_memory()
        || b.is_on_all_memory()
        || (a.address == b.address && a.address != 0 && !may_overlap)
}

impl Plan {
    pub fn new(schedule: Schedule, seed: u64, helpers: usize) -> Self {
        Self {
            schedule,
            dice: Dice::new(seed, "nowait"),
            lands_some_early: !seed.is_multiple_of(4),
            helpers,
            submitted: 0,
            last_submission: None,
            held: Vec::new(),
            links: VecDeque::new(),
            urgent: 0,
            host: Host::default(),
            last_change: None,
            settlings_left: None,
            patience: Patience::default(),
        }
    }

    /// How many target tasks there have been.
    pub fn submitted(&self) -> u64 {
        self.submitted
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub fn change_host(&mut self, now: Instant) -> &mut Host {
        self.last_change = Some(now);
        &mut self.host
    }

    pub fn note_host_task(&mut self) {
        self.settlings_left.get_or_insert(SETTLINGS);
    }

    /// Gives a task that is to land before the next is submitted. That keeps all that are ready at
    /// the gate, so that a random order repeats. The late schedule holds them all instead.
    pub fn make_room(&mut self) -> Option<Ticket> {
        let is_full = self.schedule == Schedule::Random && self.ready().count() >= self.helpers;
        let (slot, ticket) = self
            .ready()
            .filter(|_| is_full)
            .max_by_key(|task| task.rank)
            .map(|task| (task.slot, task.ticket))?;
        self.urgent |= slot;
        Some(ticket)
    }

    /// Adds a target task, and gives its ticket if it is to be held. One that is urgent at once is
    /// to land before its construct returns.
    pub fn add(&mut self, task: Submitted<'_>, now: Instant) -> Option<Ticket> {
        let Submitted { origin, construct, dependences } = task;
        (self.submitted, self.last_submission) = (self.submitted + 1, Some(now));
        let (rank, is_early) = match self.schedule {
            Schedule::Random => {
                (self.dice.below(usize::MAX) as u64, self.dice.one_in(2) && self.lands_some_early)
            }
            _ => (self.submitted, false),
        };
        // A task that is cancelled never comes to the gate.
        while let Some(gone) = self.held.iter().position(|task| task.is_missing(now)) {
            let link = self.remove(gone);
            self.keep(link);
        }
        let used = self.held.iter().fold(0, |used, task| used | task.slot);
        let slot = !used & used.wrapping_add(1);
        // At the gate it would hold a lock that the task whose turn it is may need.
        let is_exclusive =
            dependences.iter().any(|dependence| dependence.kind == Dependence::MUTEX);
        let Some(patience) = self.patience.of(construct).filter(|_| slot != 0 && !is_exclusive)
        else {
            self.add_link(origin.parent, dependences);
            return None;
        };
        let ticket =
            Ticket { number: self.submitted, construct, submitted: now, deadline: now + patience };
        let link = self.link(origin.parent, dependences);
        if is_early {
            self.urgent |= slot | link.after;
        }
        self.held.push(Held { ticket, slot, origin, rank, progress: Progress::Submitted, link });
        Some(ticket)
    }

    /// Adds a task that is not held.
    pub fn add_link(&mut self, parent: usize, dependences: &[Dependence]) {
        self.keep(self.link(parent, dependences));
    }

    /// The wait of a task for those of its children that these conflict with.
    pub fn wait_for(&self, origin: Origin, dependences: &[Dependence]) -> Wait {
        let slots = self.link(origin.parent, dependences).after;
        Wait::Tasks { slots, last: self.submitted, level: origin.level }
    }

    /// Whether more tasks are ready than can be at the gate, so that libomp picks among them, or
    /// several threads have raced to submit them.
    pub fn is_left_to_chance(&self) -> bool {
        let is_mixed = |pair: &[Held]| pair[0].origin.thread != pair[1].origin.thread;
        self.ready().count() > self.helpers || self.held.windows(2).any(is_mixed)
    }

    pub fn hurry_all(&mut self) {
        self.urgent = self.held.iter().fold(0, |all, task| all | task.slot);
    }

    pub fn has(&self, ticket: Ticket) -> bool {
        self.find(ticket).is_some()
    }

    pub fn is_urgent(&self, ticket: Ticket) -> bool {
        self.find(ticket).is_some_and(|task| task.slot & self.urgent != 0)
    }

    /// A task has come to the gate on `thread`. Says whether it is to stop there: not if that would
    /// stop the very thread that submitted it.
    pub fn arrive(&mut self, ticket: Ticket, thread: libc::pthread_t) -> bool {
        self.set_progress(ticket, Progress::AtTheGate).is_some_and(|origin| origin.thread != thread)
    }

    /// Tasks go one at a time, so that each has landed before the next begins.
    pub fn turn_of(&self, ticket: Ticket, now: Instant) -> Turn {
        let in_progress = |progress| self.held.iter().filter(move |task| task.progress == progress);
        if in_progress(Progress::Running).any(|task| now < task.ticket.deadline) {
            return Turn::NotYet;
        }
        let wanted = self.wanted();
        let is_able = |task: &&Held| {
            task.progress != Progress::Running && !task.is_missing(now) && task.link.after == 0
        };
        let order =
            |task: &&Held| (task.slot & self.urgent != 0, task.slot & wanted != 0, task.rank);
        let best = self.held.iter().filter(is_able).max_by_key(order);
        let Some(best) = best.filter(|task| task.slot & wanted != 0) else { return Turn::NotYet };

        let busy = self.held.iter().filter(|task| task.progress != Progress::Submitted).count();
        let next = match best.progress == Progress::Submitted && busy >= self.helpers {
            // No thread is left to bring it here.
            true => in_progress(Progress::AtTheGate).max_by_key(order),
            false => Some(best),
        };
        let must_settle =
            self.settlings_left.is_some_and(|left| left > 0) && best.slot & self.urgent == 0;
        match self.last_change.map(|change| change + SETTLING * self.settlings_needed()) {
            _ if next.is_none_or(|next| next.ticket.number != ticket.number) => Turn::NotYet,
            Some(settled) if must_settle && now < settled => Turn::At(settled),
            _ => Turn::Now,
        }
    }

    pub fn start(&mut self, ticket: Ticket) {
        self.set_progress(ticket, Progress::Running);
        if self.is_urgent(ticket) {
            return;
        }
        let spent = self.settlings_needed();
        self.settlings_left = self.settlings_left.map(|left| left.saturating_sub(spent));
    }

    pub fn finish(&mut self, ticket: Ticket, now: Instant) {
        self.last_change = Some(now);
        if let Some(index) = self.position(ticket) {
            self.remove(index);
        }
    }

    /// A task's deadline has ended a wait. Says whether its construct is held less from now on.
    pub fn note_expiry(&mut self, ticket: Ticket, now: Instant) -> bool {
        let awaited = self.covered_by(|wait| !wait.is_barrier());
        let quiet_since = ticket.submitted + (ticket.deadline - ticket.submitted) / 4;
        let why = if self.find(ticket).is_some_and(|task| task.slot & awaited != 0)
            && !self.host.is_at_rest()
        {
            Expiry::BehindOtherThreads
        } else if self.last_submission.is_some_and(|last| last > quiet_since) {
            Expiry::HostBusy
        } else {
            Expiry::HostQuiet
        };
        self.patience.run_out(ticket.construct, why, ticket.submitted, now)
    }

    /// As late as can be: only what a wait needs, once nothing else on the host can go on.
    fn wanted(&self) -> Slots {
        let awaited = self.covered_by(|wait| !wait.is_barrier());
        if !self.host.is_at_rest() {
            let hurried = self.held.iter().filter(|task| {
                task.slot & awaited != 0 && self.patience.is_hurried(task.ticket.construct)
            });
            return hurried.fold(self.urgent, |all, task| all | task.slot | task.link.after);
        }
        // A thread in any other wait will run again before a barrier of its own team can end.
        let others = self.host.waits().filter(|wait| !wait.is_barrier()).map(Wait::level).max();
        self.urgent | awaited | self.covered_by(|wait| Some(wait.level()) > others)
    }

    fn covered_by(&self, counts: impl Fn(&Wait) -> bool) -> Slots {
        let covered = self
            .host
            .waits()
            .filter(counts)
            .flat_map(|wait| self.held.iter().filter(move |task| task.is_covered_by(wait)));
        covered.fold(0, |all, task| all | task.slot | task.link.after)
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

    fn settlings_needed(&self) -> u32 {
        if self.host.runnable.is_empty() { 1 } else { KNOWN_TASK_FACTOR }
    }

    fn ready(&self) -> impl Iterator<Item = &Held> {
        self.held.iter().filter(|task| task.link.after == 0)
    }

    fn position(&self, ticket: Ticket) -> Option<usize> {
        self.held.iter().position(|task| task.ticket.number == ticket.number)
    }

    fn find(&self, ticket: Ticket) -> Option<&Held> {
        self.position(ticket).map(|index| &self.held[index])
    }

    fn set_progress(&mut self, ticket: Ticket, progress: Progress) -> Option<Origin> {
        let task = self.position(ticket).map(|index| &mut self.held[index])?;
        task.progress = progress;
        Some(task.origin)
    }

    fn remove(&mut self, index: usize) -> Link {
        let Held { slot, link, .. } = self.held.remove(index);
        self.urgent &= !slot;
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

    fn is_covered_by(&self, wait: Wait) -> bool {
        let number = self.ticket.number;
        match wait {
            Wait::Children { parent, .. } => self.origin.parent == parent,
            Wait::Tasks { slots, last, .. } => self.slot & slots != 0 && number <= last,
            Wait::Taskgroup { after, level } => number > after && self.origin.level >= level,
            Wait::Barrier { level } => self.origin.level >= level,
        }
    }
}

#[cfg(test)]
mod tests;
