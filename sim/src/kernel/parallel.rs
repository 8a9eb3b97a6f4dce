//! The parallel regions inside a team, which libomp runs.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use offsim_process::call::{Variadic, call};
use offsim_process::variadic;

use super::distribute;
use super::faults::{self, Assignment};
use super::light_loops::{History, Threads};
use super::teams::{Ident, Team, libomp, thread_limit};

thread_local! {
    /// Whether the next parallel region has a `num_threads` clause.
    static HAS_THREAD_CLAUSE: Cell<bool> = const { Cell::new(false) };
    /// Set when a kernel asks for its thread's number or their count.
    static HAS_ASKED: Cell<bool> = const { Cell::new(false) };
    static LAST_PART_TOOK: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// What replaces an image's import of this name on a device.
pub fn replacement(name: &[u8]) -> Option<usize> {
    let function = match name {
        b"omp_get_thread_num" => thread_number as *const (),
        b"omp_get_num_threads" => thread_count as _,
        b"__kmpc_push_num_threads" => push_num_threads as _,
        b"__kmpc_fork_call" => fork_call_variadic as _,
        _ => return None,
    };
    Some(function as usize)
}

extern "C" fn thread_number() -> i32 {
    HAS_ASKED.set(true);
    // SAFETY: it has no preconditions.
    unsafe { libomp::omp_get_thread_num() }
}

extern "C" fn thread_count() -> i32 {
    HAS_ASKED.set(true);
    // SAFETY: it has no preconditions.
    unsafe { libomp::omp_get_num_threads() }
}

pub unsafe extern "C" fn push_num_threads(ident: Ident, thread: i32, count: i32) {
    HAS_THREAD_CLAUSE.set(true);
    // SAFETY: the kernel's own arguments, with a count that is no larger.
    unsafe { libomp::__kmpc_push_num_threads(ident, thread, count.min(thread_limit())) }
}

struct Fork {
    team: Team,
    assignment: Option<Assignment>,
    body: usize,
    arguments: Vec<usize>,
    /// Whether to time the first thread's part.
    is_timed: bool,
    /// Whether any thread has asked for its number or their count.
    has_asked: AtomicBool,
}

variadic!(fork_call_variadic => fork_call);

unsafe extern "C" fn fork_call(ident: Ident, count: i32, body: usize, arguments: &Variadic) {
    // SAFETY: the compiler passes `count` arguments for `body`.
    unsafe { fork(ident, body, arguments.collect(count as usize)) }
}

/// Runs a parallel region of the current team.
///
/// # Safety
/// `body` takes these arguments, after the two thread numbers.
pub unsafe fn fork(ident: Ident, body: usize, arguments: Vec<usize>) {
    unsafe extern "C" fn work(global: usize, local: &i32, fork: &Fork) {
        // Both stay set, for the tasks that run at the region's closing barrier.
        fork.team.enlist();
        fork.assignment.into_iter().for_each(faults::assign);
        let had_asked = HAS_ASKED.take();
        let start = (fork.is_timed && *local == 0).then(Instant::now);
        // SAFETY: the compiler made `body` for these arguments.
        unsafe { call(fork.body, &[global, std::ptr::from_ref(local) as usize], &fork.arguments) };
        start.inspect(|start| LAST_PART_TOOK.set(start.elapsed()));
        if HAS_ASKED.get() {
            fork.has_asked.store(true, Ordering::Relaxed);
        }
        HAS_ASKED.set(had_asked || HAS_ASKED.get());
    }

    let has_thread_clause = HAS_THREAD_CLAUSE.take();
    let trips = distribute::combined_loop(&arguments).filter(|_| !has_thread_clause);
    let timed = trips.map(|trips| (History::of(body), trips));
    let fork = Fork {
        team: Team::current(),
        assignment: faults::assignment().map(Assignment::for_this_kernel),
        body,
        arguments,
        is_timed: timed.is_some(),
        has_asked: AtomicBool::new(false),
    };
    // SAFETY: as this function requires, and `fork` outlives the region.
    unsafe {
        if timed.is_some_and(|(history, trips)| history.threads_for(trips) == Threads::One) {
            libomp::__kmpc_push_num_threads(ident, libomp::__kmpc_global_thread_num(ident), 1);
        }
        libomp::__kmpc_fork_call(ident, 1, work as *const () as usize, &raw const fork as usize);
    }
    match timed {
        Some((history, _)) if fork.has_asked.load(Ordering::Relaxed) => history.note_question(),
        Some((history, trips)) => history.note(trips, LAST_PART_TOOK.get()),
        None => {}
    }
}
