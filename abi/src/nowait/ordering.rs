//! Tells the checker, if there is one, what libomp's calls mean for the order of tasks.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use offsim_watch::race::{self, Team, Wait};

use super::entries::construct_of;
use crate::checked::order;
use crate::libomp::{self, Dependence, Task};

/// Deferred work may be waiting for the thread that has submitted it.
const PATIENCE: Duration = Duration::from_secs(1);

static RUNS_AT_SUBMISSION: AtomicBool = AtomicBool::new(false);

/// Whether a thread waits for the deferred work that it submits. A race is found either way, but so
/// it cannot first crash the program, and each run tells the same story.
pub fn run_at_submission(wanted: bool) {
    RUNS_AT_SUBMISSION.store(wanted, Ordering::Relaxed);
}

pub fn translate(dependences: &[Dependence]) -> Vec<race::Dependence> {
    let translate = |it: &Dependence| match it.kind {
        _ if it.is_on_all_memory() => race::Dependence::AllMemory,
        Dependence::IN => race::Dependence::In(it.address),
        Dependence::SET => race::Dependence::Set(it.address),
        _ => race::Dependence::Out(it.address),
    };
    dependences.iter().map(translate).collect()
}

/// # Safety
/// `task` is libomp's, and `hand_over` is about to give it back.
pub unsafe fn submit<T>(
    task: *mut Task,
    dependences: &[Dependence],
    hand_over: impl FnOnce() -> T,
) -> T {
    let Some(order) = order() else { return hand_over() };
    // SAFETY: as this function requires.
    let construct = construct_of(unsafe { (*task).entry });
    let submitted =
        construct.and_then(|it| order.submit(task as usize, it, translate(dependences)));
    let result = hand_over();
    if let Some(submitted) = submitted.filter(|_| RUNS_AT_SUBMISSION.load(Ordering::Relaxed)) {
        order.let_finish(submitted, PATIENCE);
    }
    result
}

/// # Safety
/// As for [`submit`].
pub unsafe fn taskloop(task: *mut Task, hand_over: impl FnOnce()) {
    // SAFETY: as this function requires.
    match order().zip(construct_of(unsafe { (*task).entry })) {
        Some((order, construct)) => order.taskloop(construct, hand_over),
        None => hand_over(),
    }
}

pub fn wait<T>(wait: Wait<'_>, call: impl FnOnce() -> T) -> T {
    match order() {
        Some(order) => order.wait(wait, call),
        None => call(),
    }
}

fn level() -> i32 {
    // SAFETY: it has no preconditions.
    unsafe { libomp::omp_get_level() }
}

pub fn barrier<T>(call: impl FnOnce() -> T) -> T {
    wait(Wait::Barrier(level()), call)
}

pub fn end_serial_region<T>(call: impl FnOnce() -> T) -> T {
    wait(Wait::SerialRegion, call)
}

/// Whether it holds a barrier is libomp's choice. Where OpenMP has one, the compiler adds a call.
pub fn reduction<T>(call: impl FnOnce() -> T) -> T {
    let synchronize = || order().inspect(|order| order.synchronize());
    synchronize();
    let result = call();
    synchronize();
    result
}

pub fn fork(region: usize, call: impl FnOnce(Option<&Team>)) {
    match order() {
        Some(order) => order.fork(region, call),
        None => call(None),
    }
}

pub fn run_member(team: Option<&Team>, body: impl FnOnce()) {
    match order().zip(team) {
        Some((order, team)) => order.run_member(team, level(), body),
        None => body(),
    }
}
