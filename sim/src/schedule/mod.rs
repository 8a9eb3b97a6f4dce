//! Decides when queued work runs.
//!
//! It has no thread of its own. Work runs inside the host's calls, one step at a time, so the same
//! seed and calls give the same run.

mod caller;
mod choice;
mod graph;
mod signal;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use rustc_hash::FxHashMap;

pub(crate) use self::caller::{ThreadId, as_closure, refuse_in_closure, this_thread};
pub(crate) use self::choice::Runner;
use self::choice::{Chooser, Occasion};
pub(crate) use self::graph::{Condition, Conditions, OpId, Stall};
use self::graph::{Graph, Op};
pub use self::graph::{Operation, OperationKind};
pub use self::signal::Signal;
use crate::dice::Dice;
use crate::{Error, Options, Result, Schedule};

/// A correct host may poll. So after this many queries, or reads of the same place, some work lands.
pub const POLLS_PER_STEP: u32 = 32;
/// It can also poll in ways that look like other work. So after this many waits and reads of any
/// kind, all lands that can.
pub const CALLS_PER_DRAIN: u32 = 1024;
const DICE: &str = "schedule";
/// A host may poll this many places in turn.
const WATCHED: usize = 4;
/// A call that does not wait gives kernels that poll each other only so many turns.
const STALLED_TURNS_IN_PASSING: usize = 16;

/// How far an operation got in its turn.
pub(crate) enum Step<W> {
    Done,
    Failed,
    /// It has got further, and is not done.
    Paused(W),
    Stalled(W, Stall),
}

/// What a scheduler schedules for.
pub(crate) trait Performer<W> {
    /// Gives `work` one turn. Called without the scheduler's lock.
    fn perform(&self, operation: Operation, work: W) -> Step<W>;

    /// Counts the changes to memory that a stalled kernel could see.
    fn changes(&self) -> u64;
}

/// An operation to queue.
pub(crate) struct Submission<W> {
    pub device: usize,
    pub kind: OperationKind,
    /// `None` for a barrier.
    pub work: Option<W>,
    pub conditions: Conditions,
    pub completion: Option<Signal>,
}

pub(crate) struct Scheduler<W> {
    state: Mutex<State<W>>,
    changed: Condvar,
    patience: Duration,
    identity: Arc<()>,
    is_bypassed: AtomicBool,
}

struct State<W> {
    graph: Graph<W>,
    chooser: Chooser,
    operations: u64,
    signals: u64,
    turns: u64,
    running: usize,
    polls: u32,
    calls: u32,
    /// The places that the host has read last.
    read: [usize; WATCHED],
    holds_made: u64,
    /// The holds that wait for their thread's next operation, oldest first.
    open_holds: Vec<(u64, ThreadId)>,
    /// The operation of each of the others.
    held: FxHashMap<u64, OpId>,
    /// `None` if it is not kept.
    history: Option<Vec<Operation>>,
}

type Guard<'a, W> = MutexGuard<'a, State<W>>;

impl<W> Scheduler<W> {
    pub fn new(options: &Options, runner: Runner) -> Self {
        let dice = Dice::new(options.seed, DICE);
        let state = State {
            graph: Graph::new(),
            chooser: Chooser::new(options.schedule, runner, dice),
            operations: 0,
            signals: 0,
            turns: 0,
            running: 0,
            polls: 0,
            calls: 0,
            read: [0; WATCHED],
            holds_made: 0,
            open_holds: Vec::new(),
            held: FxHashMap::default(),
            // A whole program queues too much to remember.
            history: (runner == Runner::AnyThread).then(Vec::new),
        };
        let (state, identity) = (Mutex::new(state), Arc::new(()));
        let is_bypassed = options.schedule == Schedule::Eager && runner == Runner::ItsOwnThread;
        let (changed, patience) = (Condvar::new(), options.patience);
        Self { state, changed, patience, identity, is_bypassed: is_bypassed.into() }
    }

    pub fn restart(&self, schedule: Schedule, seed: u64) {
        let state = &mut *self.state.lock();
        self.is_bypassed.store(false, Ordering::Relaxed);
        state.chooser = Chooser::new(schedule, state.chooser.runner, Dice::new(seed, DICE));
        (state.polls, state.calls, state.read) = (0, 0, [0; WATCHED]);
        state.history.iter_mut().for_each(Vec::clear);
    }

    /// Whether it would run work that waits for nothing at once, and keep no record of it. Then
    /// the caller may do that itself.
    pub fn is_bypassed(&self) -> bool {
        self.is_bypassed.load(Ordering::Relaxed)
    }

    /// Queues an operation, and runs nothing: the caller may hold a lock. Call
    /// [`Scheduler::pass`] afterwards.
    pub fn submit(&self, submission: Submission<W>) -> OpId {
        let Submission { device, kind, work, mut conditions, completion } = submission;
        let (state, thread) = (&mut *self.state.lock(), this_thread());
        state.operations += 1;
        state.turns += 1;
        let id = OpId(state.operations);
        if work.is_some()
            && let Some(first) = state.open_holds.iter().position(|hold| hold.1 == thread)
        {
            let (hold, _) = state.open_holds.remove(first);
            state.held.insert(hold, id);
            conditions.push(Condition::Released);
        }
        if state.graph.ops.is_empty() {
            (state.polls, state.calls) = (0, 0);
        }
        let (label, last_turn) = (Operation { number: id.0, kind, device }, state.turns);
        let dependents = Default::default();
        let op =
            Op { label, work, thread, stall: None, last_turn, completion, conditions, dependents };
        state.graph.insert(id, op);
        self.changed.notify_all();
        id
    }

    /// Runs what the schedule chooses to, at a call that does not wait.
    pub fn pass(&self, performer: &impl Performer<W>) {
        self.run_in_passing(&mut self.state.lock(), performer);
    }

    /// As [`Scheduler::pass`], at a call by which the host is polling.
    pub fn poll(&self, performer: &impl Performer<W>) {
        self.count_poll(&mut self.state.lock(), performer);
    }

    /// As [`Scheduler::pass`], at a read of `address`.
    pub fn before_read(&self, address: usize, performer: &impl Performer<W>) {
        let state = &mut self.state.lock();
        if state.read.contains(&address) {
            self.count_poll(state, performer);
        } else {
            state.read.rotate_right(1);
            state.read[0] = address;
            self.count_call(state, performer);
        }
    }

    /// Polls, and says whether these are all done.
    pub fn are_done(&self, ops: &[OpId], performer: &impl Performer<W>) -> bool {
        let state = &mut self.state.lock();
        if self.count_poll(state, performer) {
            // Not one step in so many polls, or a long queue would take for ever to drain.
            let needed = state.graph.with_ancestors(ops.to_vec());
            self.drain(state, |id| needed.contains(id), performer);
        }
        ops.iter().all(|&id| state.graph.is_done(id))
    }

    /// Runs all that is ready or becomes so, and waits for nothing.
    pub fn run_all(&self, performer: &impl Performer<W>) {
        self.drain(&mut self.state.lock(), |_| true, performer);
    }

    /// Waits until these are all done.
    pub fn wait(&self, ops: &[OpId], performer: &impl Performer<W>) -> Result<()> {
        let mut rest = ops.iter().peekable();
        let is_over = |graph: &Graph<W>| {
            while rest.next_if(|&&id| graph.is_done(id)).is_some() {}
            rest.peek().is_none()
        };
        self.wait_until(is_over, || ops.to_vec(), String::new, self.patience, performer)
    }

    /// Waits until a signal's value is `accepted`.
    pub fn wait_for_signal(
        &self,
        signal: &Signal,
        accepted: impl Fn(i64) -> bool,
        patience: Duration,
        performer: &impl Performer<W>,
    ) -> Result<()> {
        let unchanging = || {
            let (number, value) = (signal.number(), signal.value());
            format!("signal {number} is {value}, and no queued work changes it")
        };
        let producers = || signal.links().producers.iter().copied().collect();
        self.wait_until(|_| accepted(signal.value()), producers, unchanging, patience, performer)
    }

    /// Whether a wait for `signal` is to return before its time. Never twice in a row.
    pub fn wakes_early(&self, signal: &Signal) -> bool {
        let chooser = &mut self.state.lock().chooser;
        let mut links = signal.links();
        links.woke_early = !links.woke_early
            && match chooser.schedule {
                Schedule::Eager => false,
                Schedule::Late => true,
                Schedule::Random => chooser.dice.one_in(2),
            };
        links.woke_early
    }

    /// The unfinished operations of a device, oldest first.
    pub fn unfinished(&self, device: usize) -> Vec<OpId> {
        let state = self.state.lock();
        let of_device = state.graph.ops.iter().filter(|(_, op)| op.label.device == device);
        let mut ops: Vec<_> = of_device.map(|(&id, _)| id).collect();
        ops.sort_unstable();
        ops
    }

    pub fn keep_unfinished(&self, ops: &mut Vec<OpId>) {
        let state = self.state.lock();
        ops.retain(|&id| !state.graph.is_done(id));
    }

    pub fn new_signal(&self, value: i64) -> Signal {
        let mut state = self.state.lock();
        state.signals += 1;
        Signal::new(&self.identity, state.signals, value)
    }

    pub fn owns(&self, signal: &Signal) -> bool {
        signal.belongs_to(&self.identity)
    }

    pub fn change_signal(&self, signal: &Signal, change: impl FnOnce(i64) -> i64) {
        let mut state = self.state.lock();
        state.graph.set_signal(signal, change(signal.value()));
        self.changed.notify_all();
    }

    /// Tells that the host has written memory, which may be what stalled kernels wait for.
    pub fn wake_stalled(&self) {
        let Graph { ops, ready, .. } = &mut self.state.lock().graph;
        for id in &*ready {
            ops.entry(*id).and_modify(|op| op.stall = None);
        }
        self.changed.notify_all();
    }

    /// Holds the next work that this thread queues, and gives the hold's number.
    pub fn hold_next(&self) -> u64 {
        let mut state = self.state.lock();
        self.is_bypassed.store(false, Ordering::Relaxed);
        state.holds_made += 1;
        let hold = state.holds_made;
        state.open_holds.push((hold, this_thread()));
        hold
    }

    /// Gives the operation that was held, if there was one, and its device.
    pub fn release(&self, hold: u64) -> Option<(OpId, usize)> {
        let mut state = self.state.lock();
        state.open_holds.retain(|&(open, _)| open != hold);
        let id = state.held.remove(&hold)?;
        let device = state.graph.ops[&id].label.device;
        state.graph.release(id);
        self.changed.notify_all();
        Some((id, device))
    }

    pub fn history(&self) -> Vec<Operation> {
        self.state.lock().history.clone().unwrap_or_default()
    }

    fn run_in_passing(&self, state: &mut Guard<'_, W>, performer: &impl Performer<W>) {
        let mut stalled_turns = 0;
        while stalled_turns < STALLED_TURNS_IN_PASSING
            && let Some(id) = state.choose(performer, Occasion::Passing)
        {
            stalled_turns += usize::from(state.graph.ops[&id].stall.is_some());
            self.give_turn(state, id, performer);
        }
    }

    /// Says whether this poll was the one at which something had to land.
    fn count_poll(&self, state: &mut Guard<'_, W>, performer: &impl Performer<W>) -> bool {
        if state.graph.ready.is_empty() || caller::is_in_closure() {
            return false;
        }
        self.run_in_passing(state, performer);
        state.polls = (state.polls + 1) % POLLS_PER_STEP;
        let is_due = state.polls == 0;
        if is_due && let Some(id) = state.choose(performer, Occasion::Polling) {
            self.give_turn(state, id, performer);
        }
        is_due
    }

    fn count_call(&self, state: &mut Guard<'_, W>, performer: &impl Performer<W>) {
        if state.graph.ready.is_empty() || caller::is_in_closure() {
            return;
        }
        self.run_in_passing(state, performer);
        state.calls = (state.calls + 1) % CALLS_PER_DRAIN;
        if state.calls == 0 && state.chooser.runner == Runner::AnyThread {
            if let Some(id) = state.choose(performer, Occasion::Polling) {
                self.give_turn(state, id, performer);
            }
            self.drain(state, |_| true, performer);
        }
    }

    /// Runs what is `wanted`, until each is done or has stalled.
    fn drain(
        &self,
        state: &mut Guard<'_, W>,
        wanted: impl Fn(&OpId) -> bool,
        performer: &impl Performer<W>,
    ) {
        let is_fresh = |graph: &Graph<W>, id: &OpId| wanted(id) && graph.ops[id].stall.is_none();
        while let Some(id) =
            state.graph.ready.iter().copied().rfind(|id| is_fresh(&state.graph, id))
        {
            self.give_turn(state, id, performer);
        }
    }

    fn wait_until(
        &self,
        mut is_over: impl FnMut(&Graph<W>) -> bool,
        awaited: impl Fn() -> Vec<OpId>,
        last_resort: impl FnOnce() -> String,
        patience: Duration,
        performer: &impl Performer<W>,
    ) -> Result<()> {
        refuse_in_closure()?;
        let state = &mut self.state.lock();
        let mut needed = None;
        while !is_over(&state.graph) {
            let needed = needed.get_or_insert_with(|| state.graph.with_ancestors(awaited()));
            if let Some(id) = state.choose(performer, Occasion::Waiting(needed)) {
                self.give_turn(state, id, performer);
            } else if state.running > 0 {
                self.changed.wait(state);
            } else if self.changed.wait_for(state, patience).timed_out()
                && state.running == 0
                && !is_over(&state.graph)
                && state.choose(performer, Occasion::Polling).is_none()
            {
                let reason = state.graph.explain_standstill(&state.graph.with_ancestors(awaited()));
                return Err(Error::Deadlock(reason.unwrap_or_else(last_resort)));
            }
        }
        // A host can poll by copying a flag back, too.
        self.count_call(state, performer);
        Ok(())
    }

    fn give_turn(&self, state: &mut Guard<'_, W>, id: OpId, performer: &impl Performer<W>) {
        state.graph.ready.remove(&id);
        let op = state.graph.ops.get_mut(&id).expect("it is ready");
        let (label, work) = (op.label, op.work.take().expect("a ready operation has work"));
        state.running += 1;
        let before = performer.changes();
        let step = MutexGuard::unlocked(state, || performer.perform(label, work));
        state.running -= 1;
        state.turns += 1;
        match step {
            Step::Done | Step::Failed => {
                state.graph.finish(id, matches!(step, Step::Done));
                state.history.iter_mut().for_each(|history| history.push(label));
            }
            Step::Paused(work) => state.put_back(id, work, None),
            // Not the count of now: another thread may have written since the kernel looked.
            Step::Stalled(work, stall) => state.put_back(id, work, Some((stall, before))),
        }
        self.changed.notify_all();
    }
}

impl<W> State<W> {
    fn choose(&mut self, performer: &impl Performer<W>, occasion: Occasion<'_>) -> Option<OpId> {
        if self.graph.ready.is_empty() || caller::is_in_closure() {
            return None;
        }
        self.chooser.choose(&self.graph, performer.changes(), occasion)
    }

    fn put_back(&mut self, id: OpId, work: W, stall: Option<(Stall, u64)>) {
        let op = self.graph.ops.get_mut(&id).expect("it is not done");
        (op.work, op.stall, op.last_turn) = (Some(work), stall, self.turns);
        self.graph.ready.insert(id);
    }
}
