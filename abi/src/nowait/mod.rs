//! Decides when `nowait` work lands.
//!
//! libomp orders target tasks by their dependences and starts each on a helper thread as soon as
//! it can. Under a late or random schedule a task first stops at a gate, until the host cannot go
//! on without it. `plan` says whose turn it is, and `calls` learns of tasks and waits.
//!
//! Holding a task back is always legal, but a correct host may poll for it, or wait in a way that
//! is not seen here. So every task also starts at a deadline.

pub mod calls;
pub mod chain;
mod entries;
mod host;
mod ordering;
mod patience;
mod plan;
mod regions;

use std::sync::Once;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::time::{Duration, Instant};

use offsim_check::Message;
use offsim_runtime::Site;
use offsim_sim::{Options, Schedule};
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustc_hash::FxHashMap;

use self::host::{Activity, Host};
use self::plan::{Plan, Submitted, Ticket, Turn};
use crate::libomp::{Task, TaskEntry};
use crate::{checked, offload, session};

/// libomp's default for `LIBOMP_NUM_HIDDEN_HELPER_THREADS`.
const HELPER_THREADS: usize = 8;
/// How long an exit waits for the next of the tasks that nobody else has waited for.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

/// Null unless tasks are held. A gate is never freed.
static GATE: AtomicPtr<Gate> = AtomicPtr::new(std::ptr::null_mut());

struct Gate {
    state: Mutex<State>,
    changed: Condvar,
    /// How many threads libomp has for target tasks.
    helpers: usize,
}

struct State {
    plan: Plan,
    /// By the address of each task that has yet to come to the gate, its own entry.
    expected: FxHashMap<usize, (TaskEntry, Option<Ticket>)>,
    /// How many have come and not ended.
    arrived: usize,
}

pub fn set_up(options: &Options) {
    // A thread that the child does not have may hold the old gate's lock.
    extern "C" fn after_fork() {
        gate().inspect(|old| Gate::install(&session::settings().simulation, old.helpers));
    }
    if options.schedule == Schedule::Eager {
        ordering::run_at_submission(helper_threads() > 0);
    } else {
        Gate::install(options, helper_threads());
        // SAFETY: glibc lets the handler allocate, and our library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(after_fork)) };
    }
}

fn helper_threads() -> usize {
    let setting = |name| std::env::var(name).unwrap_or_default().trim().to_lowercase();
    let count = setting("LIBOMP_NUM_HIDDEN_HELPER_THREADS").parse().unwrap_or(HELPER_THREADS);
    match &*setting("LIBOMP_USE_HIDDEN_HELPER_TASK") {
        "0" | "false" | "off" | "no" => 0,
        // The first of them runs no tasks.
        _ => count.saturating_sub(1),
    }
}

/// Whether this thread's tasks and waits concern the gate or the checker. A kernel's own do not.
pub fn is_followed() -> bool {
    (gate().is_some() || checked::order().is_some()) && !offsim_sim::is_kernel_thread()
}

fn gate() -> Option<&'static Gate> {
    // SAFETY: it is null, or a leaked box.
    unsafe { GATE.load(Ordering::Acquire).as_ref() }
}

fn change_host(change: impl FnOnce(&mut Host)) {
    let Some(gate) = gate() else { return };
    let plan = &mut gate.state.lock().plan;
    change(plan.change_host(Instant::now()));
    if !plan.is_empty() {
        gate.changed.notify_all();
    }
}

/// Runs `body` as what this thread is doing.
fn during<T>(activity: Activity, body: impl FnOnce() -> T) -> T {
    change_host(|host| host.begin(this_thread(), activity));
    let result = body();
    change_host(|host| host.end(this_thread()));
    result
}

fn this_thread() -> libc::pthread_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

impl Gate {
    fn install(options: &Options, helpers: usize) {
        let plan = Plan::new(options.schedule, options.seed, helpers.max(1));
        let state = Mutex::new(State { plan, expected: FxHashMap::default(), arrived: 0 });
        let gate = Box::new(Self { state, changed: Condvar::new(), helpers });
        GATE.store(Box::into_raw(gate), Ordering::Release);
    }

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
        static FIRST: Once = Once::new();
        FIRST.call_once(|| self.before_first_task());

        let mut state = self.state.lock();
        if let Some(first_out) = state.plan.make_room() {
            self.await_end(&mut state, first_out);
        }
        let ticket = state.plan.add(submitted, Instant::now());
        // SAFETY: as this function requires.
        let entry = unsafe { std::mem::replace(&mut (*task).entry, run_at_its_turn) };
        state.expected.insert(task as usize, (entry, ticket));
        let early = ticket.filter(|&ticket| state.plan.is_urgent(ticket));
        drop(state);

        let result = hand_over();
        if let Some(ticket) = early {
            self.await_end(&mut self.state.lock(), ticket);
        }
        result
    }

    fn before_first_task(&self) {
        // SAFETY: it is a plain function, and our library is never unloaded.
        unsafe { libc::atexit(finish_before_exit) };
        if self.helpers < 2 {
            let text =
                "libomp has too few helper threads for all `nowait` work to be held and reordered";
            let help = "unset LIBOMP_USE_HIDDEN_HELPER_TASK and LIBOMP_NUM_HIDDEN_HELPER_THREADS";
            session::notice(Site::UNKNOWN, Message::new(text).help(help));
        }
    }

    fn await_end(&self, state: &mut MutexGuard<'_, State>, ticket: Ticket) {
        self.changed.notify_all();
        self.await_turn(
            state,
            ticket,
            |plan, _| if plan.has(ticket) { Turn::NotYet } else { Turn::Now },
        );
    }

    /// Waits until `turn` says to go on, or until the ticket's deadline.
    fn await_turn(
        &self,
        state: &mut MutexGuard<'_, State>,
        ticket: Ticket,
        turn: impl Fn(&Plan, Instant) -> Turn,
    ) {
        let mut now = Instant::now();
        if now >= ticket.deadline {
            return;
        }
        while now < ticket.deadline {
            let next_look = match turn(&state.plan, now) {
                Turn::Now => return,
                Turn::At(then) => then.min(ticket.deadline),
                Turn::NotYet => ticket.deadline,
            };
            self.changed.wait_until(state, next_look);
            now = Instant::now();
        }
        session::note_order_left_to_chance();
        if state.plan.note_expiry(ticket, now) {
            let text = "some `nowait` work was still pending at the end of its delay; in case the \
                        program polls, that work is held for less time from now on";
            session::notice(Site::UNKNOWN, Message::new(text));
        }
    }
}

unsafe extern "C" fn run_at_its_turn(thread: i32, task: *mut Task) -> i32 {
    let gate = gate().expect("it put this entry in the task");
    let mut state = gate.state.lock();
    let (entry, ticket) = state.expected.remove(&(task as usize)).expect("libomp runs a task once");
    state.arrived += 1;
    if let Some(ticket) = ticket {
        if state.plan.arrive(ticket, this_thread()) {
            gate.changed.notify_all();
            gate.await_turn(&mut state, ticket, |plan, now| plan.turn_of(ticket, now));
        }
        if state.plan.is_left_to_chance() {
            session::note_order_left_to_chance();
        }
        state.plan.start(ticket);
    }
    drop(state);

    // SAFETY: this is the call that libomp would have made, on the task as it was.
    let result = unsafe {
        (*task).entry = entry;
        entry(thread, task)
    };
    let mut state = gate.state.lock();
    state.arrived -= 1;
    if let Some(ticket) = ticket {
        state.plan.finish(ticket, Instant::now());
    }
    gate.changed.notify_all();
    result
}

/// A program ends with an implicit barrier, so work that is held back, or is queued behind such
/// work, must not be lost or be taken for a leak.
extern "C" fn finish_before_exit() {
    if let Some(gate) = gate().filter(|_| !offload::is_unusable()) {
        let mut state = gate.state.lock();
        state.plan.hurry_all();
        gate.changed.notify_all();
        // A task that was cancelled never comes.
        while state.arrived + state.expected.len() > 0
            && !gate.changed.wait_for(&mut state, EXIT_PATIENCE).timed_out()
        {}
    }
}
