//! Decides when `nowait` work lands.
//!
//! libomp orders target tasks by their dependences and starts each on a helper thread as soon as
//! it can. Under a late or random schedule a task first stops at a gate, until the host waits for
//! it. `plan` says whose turn it is, and `calls` learns of tasks and waits.
//!
//! Holding a task back is always legal, but a correct host may poll for it, or wait in a way that
//! is not seen here. So every task also starts at a deadline.

pub mod calls;
mod plan;

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use offsim_sim::{Options, Schedule};
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustc_hash::FxHashMap;

use self::plan::{Plan, Submitted, Ticket, Wait};
use crate::libomp::{Dependence, Task, TaskEntry};
use crate::offload;

/// libomp's default for `LIBOMP_NUM_HIDDEN_HELPER_THREADS`.
const HELPER_THREADS: usize = 8;
/// How long an exit waits for tasks that nobody else has waited for.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

static GATE: OnceLock<Gate> = OnceLock::new();

struct Gate {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    plan: Plan,
    /// By the address of each task that has yet to come to the gate, its own entry.
    expected: FxHashMap<usize, (TaskEntry, Ticket)>,
}

pub fn set_up(options: &Options) {
    if options.schedule != Schedule::Eager {
        let helpers = std::env::var("LIBOMP_NUM_HIDDEN_HELPER_THREADS").ok();
        let helpers = helpers.and_then(|count| count.trim().parse().ok()).unwrap_or(HELPER_THREADS);
        // The first of them runs no tasks.
        let plan = Plan::new(options.schedule, options.seed, helpers.max(2) - 1);
        let state = Mutex::new(State { plan, expected: FxHashMap::default() });
        GATE.get_or_init(|| Gate { state, changed: Condvar::new() });
    }
}

/// Whether tasks are held back in this process.
pub fn is_scheduled() -> bool {
    gate().is_some()
}

fn gate() -> Option<&'static Gate> {
    GATE.get().filter(|_| !offload::is_forked_child())
}

impl Gate {
    /// Takes over a target task, and calls `hand_over`, which gives it to libomp.
    ///
    /// # Safety
    /// `task` is libomp's, and has not been handed over.
    unsafe fn submit<T>(
        &self,
        task: *mut Task,
        submitted: Submitted<'_>,
        hand_over: impl FnOnce() -> T,
    ) -> T {
        static AT_EXIT: std::sync::Once = std::sync::Once::new();
        // SAFETY: it is a plain function, and our library is never unloaded.
        AT_EXIT.call_once(|| _ = unsafe { libc::atexit(finish_before_exit) });

        let mut state = self.state.lock();
        let ticket = state.plan.add(submitted, Instant::now());
        if let Some(ticket) = ticket {
            // SAFETY: as this function requires.
            let entry = unsafe { std::mem::replace(&mut (*task).entry, run_at_its_turn) };
            state.expected.insert(task as usize, (entry, ticket));
        }
        let early = ticket.filter(|&ticket| state.plan.is_wanted(ticket));
        drop(state);
        self.changed.notify_all();

        let result = hand_over();
        if let Some(ticket) = early {
            self.wait_or_expire(&mut self.state.lock(), ticket, |plan| !plan.has(ticket));
        }
        result
    }

    fn note_host_task(&self, parent: usize, dependences: &[Dependence]) {
        self.state.lock().plan.add_link(parent, dependences);
    }

    /// Lets the tasks that a wait is for take their turns.
    fn open(&self, wait: Wait<'_>) {
        if self.state.lock().plan.want(wait) {
            self.changed.notify_all();
        }
    }

    fn wait_or_expire(
        &self,
        state: &mut MutexGuard<'_, State>,
        ticket: Ticket,
        is_over: impl Fn(&Plan) -> bool,
    ) {
        if Instant::now() >= ticket.deadline {
            return;
        }
        while !is_over(&state.plan) {
            if self.changed.wait_until(state, ticket.deadline).timed_out() {
                return state.plan.note_expiry(ticket, Instant::now());
            }
        }
    }
}

unsafe extern "C" fn run_at_its_turn(thread: i32, task: *mut Task) -> i32 {
    let gate = GATE.get().expect("it put this entry in the task");
    let mut state = gate.state.lock();
    let (entry, ticket) = state.expected.remove(&(task as usize)).expect("libomp runs a task once");
    if state.plan.arrive(ticket, calls::this_thread()) {
        gate.changed.notify_all();
        gate.wait_or_expire(&mut state, ticket, |plan| plan.may_start(ticket, Instant::now()));
    }
    state.plan.start(ticket);
    drop(state);

    // SAFETY: this is the call that libomp would have made, on the task as it was.
    let result = unsafe {
        (*task).entry = entry;
        entry(thread, task)
    };
    gate.state.lock().plan.finish(ticket);
    gate.changed.notify_all();
    result
}

/// A program ends with an implicit barrier, so work that is held back must not be lost, or be
/// taken for a leak.
extern "C" fn finish_before_exit() {
    if let Some(gate) = gate().filter(|_| !offload::is_unusable()) {
        gate.open(Wait::All);
        let is_busy = |state: &mut State| state.plan.is_busy(Instant::now());
        gate.changed.wait_while_for(&mut gate.state.lock(), is_busy, EXIT_PATIENCE);
    }
}
