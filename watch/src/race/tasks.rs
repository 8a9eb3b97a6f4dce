//! What OpenMP's tasks, waits and parallel regions mean for the order.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::known::{Known, Worker};
use super::segment::Time;
use super::strand::Strand;
use super::thread::Thread;
use super::{Dependence, Order, Shared, Team};
use crate::bytes::bytes;

/// What a task construct makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskKind {
    /// Host code.
    Host,
    /// Host code with a `detach` clause.
    Detached,
    /// A `nowait` construct or an async routine.
    Target,
}

/// A task construct.
#[derive(Clone, Copy, Debug)]
pub struct Construct {
    /// Tells it from all others.
    pub id: usize,
    /// What it makes.
    pub kind: TaskKind,
    /// The bytes of each of its tasks, with their private data.
    pub len: usize,
}

/// Deferred work that nothing keeps from starting.
pub struct Submitted {
    construct: usize,
    time: Time,
}

/// What a task waits for.
#[derive(Clone, Copy, Debug)]
pub enum Wait<'a> {
    /// `taskwait`.
    Children,
    /// Those of its children that these conflict with.
    Dependences(&'a [Dependence]),
    /// The end of the innermost `taskgroup`.
    Taskgroup,
    /// A barrier, inside so many parallel regions.
    Barrier(i32),
    /// The end of a parallel region that runs without a team.
    SerialRegion,
}

/// An address above the frames of whatever the caller goes on to call.
#[inline(always)]
fn frame() -> usize {
    let pointer;
    // SAFETY: it only reads a register.
    unsafe { std::arch::asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack)) };
    pointer
}

impl Order {
    /// Runs `body` with this thread's segment closed.
    fn event<T>(&'static self, body: impl FnOnce(&mut Thread, &mut Shared) -> T) -> Option<T> {
        self.on_thread(|thread| {
            let shared = &mut self.shared.lock();
            thread.close(shared);
            let result = body(thread, shared);
            if shared.teams + shared.tasks == 0 && thread.strands.len() == 1 {
                forget_what_is_over(shared, thread.strand());
            }
            self.update_recording(shared);
            result
        })
    }

    /// Call it before libomp gets the task at `task`.
    pub fn submit(
        &'static self,
        task: usize,
        construct: Construct,
        dependences: Vec<Dependence>,
    ) -> Option<Submitted> {
        self.event(|thread, shared| {
            let strand = thread.strand();
            if strand.seat.is_none() && strand.storages[0].start == task {
                // An untied task hands itself in again, to go on later.
                shared.pending.insert(task, strand.clone());
                strand.storages[0] = 0..0;
                return None;
            }
            let is_free =
                dependences.is_empty() || strand.family().lock().unfinished_dependents == 0;
            let is_target = construct.kind == TaskKind::Target;
            let (worker, time) =
                (if is_target { Worker::Deferred } else { Worker::Host }, shared.history.tick());
            let mut child = strand.child(worker, dependences, time);
            (strand.rank, shared.speculated) = (shared.history.tick(), 0);
            if is_target {
                child.known.join(&shared.by_freeing);
                shared.may_defer = true;
                shared.unfinished.insert(time);
                self.epoch.store(time, Relaxed);
            }
            match shared.pending.insert(task, child) {
                // The task that had this address was cancelled.
                Some(cancelled) => _ = shared.unfinished.remove(&cancelled.created),
                None => shared.tasks += 1,
            }
            (is_target && is_free).then_some(Submitted { construct: construct.id, time })
        })?
    }

    /// Waits for work that libomp has been given, so that it is checked in the program's order.
    /// Once that takes longer than `patience`, its construct's is never waited for again.
    pub fn let_finish(&self, Submitted { construct, time }: Submitted, patience: Duration) {
        crate::busy::during(|| {
            let mut shared = self.shared.lock();
            let is_running = |shared: &mut Shared| shared.unfinished.contains(&time);
            if !shared.slow_constructs.contains(&construct)
                && self.deferred_ended.wait_while_for(&mut shared, is_running, patience).timed_out()
            {
                shared.slow_constructs.insert(construct);
            }
        });
    }

    /// Runs `body`, in which libomp makes the tasks of a `taskloop` unseen.
    pub fn taskloop(&'static self, construct: Construct, body: impl FnOnce()) {
        let began = self.event(|thread, shared| {
            let task = thread.strand().child(Worker::Host, Vec::new(), shared.history.tick());
            let new = &task.parents[0];
            shared.taskloops.retain(|(id, earlier)| {
                let old = &earlier.parents[0];
                *id != construct.id
                    || !Arc::ptr_eq(&old.family, &new.family)
                    || !old.is_in(new.taskgroup.as_ref())
            });
            shared.taskloops.push((construct.id, task));
            shared.tasks += 1;
        });
        body();
        if began.is_some() {
            self.event(|_, shared| shared.tasks -= 1);
        }
    }

    /// Runs `body` as the task at `task`.
    pub fn run_task<T>(
        &'static self,
        task: usize,
        construct: Construct,
        body: impl FnOnce() -> T,
    ) -> T {
        let frame = frame();
        let began = self.event(|thread, shared| {
            let mut strand =
                shared.pending.remove(&task).or_else(|| of_taskloop(shared, construct))?;
            let predecessors = strand.predecessors();
            strand.storages[0] = bytes(task, construct.len);
            thread.switch(shared, Some(strand), frame);
            thread.learn(shared, predecessors);
            Some(())
        });
        let result = body();
        if began.flatten().is_some() {
            self.event(|thread, shared| {
                let strand = thread.switch(shared, None, frame);
                let Some(mut strand) = strand.filter(|it| !it.storages[0].is_empty()) else {
                    return;
                };
                shared.tasks -= 1;
                if construct.kind == TaskKind::Target && shared.unfinished.remove(&strand.created) {
                    self.deferred_ended.notify_all();
                }
                strand.known.awaits_event = construct.kind == TaskKind::Detached;
                strand.end();
            });
        }
        result
    }

    /// Starts a `taskgroup`.
    pub fn begin_taskgroup(&'static self) {
        self.on_thread(|thread| thread.strand().taskgroups.push(Arc::default()));
    }

    /// Runs `body`, in which libomp waits.
    pub fn wait<T>(&'static self, wait: Wait<'_>, body: impl FnOnce() -> T) -> T {
        // The barriers of a region without a team are not this task's team's.
        let is_own_barrier = |strand: &Strand| matches!((wait, strand.seat), (Wait::Barrier(level), Some(seat)) if level == seat.level);
        self.event(|thread, _| {
            let strand = thread.strand();
            if is_own_barrier(strand) {
                strand.next_barrier().lock().join(&strand.known);
            }
        });
        let result = body();
        self.event(|thread, shared| {
            let strand = thread.strand();
            let known = match wait {
                Wait::Children => strand.family().lock().await_all(),
                Wait::Dependences(dependences) => strand.family().lock().predecessors(dependences),
                Wait::Taskgroup => {
                    let group = strand.taskgroups.pop().unwrap_or_default();
                    shared.taskloops.retain(|(_, task)| !task.parents[0].is_in(Some(&group)));
                    group.lock().clone()
                }
                Wait::Barrier(_) | Wait::SerialRegion => strand.next_barrier().lock().clone(),
            };
            strand.phase += usize::from(is_own_barrier(strand));
            thread.learn(shared, known);
        });
        result
    }

    /// Runs `body`, which starts a team for the code at `region` and waits for its end.
    pub fn fork(&'static self, region: usize, body: impl FnOnce(Option<&Team>)) {
        let team = self.event(|thread, shared| {
            shared.teams += 1;
            if shared.regions.insert(region) {
                shared.speculated = 0;
            }
            thread.strand().fork(shared.history.tick())
        });
        body(team.as_ref());
        let Some(team) = team else { return };
        self.event(|thread, shared| {
            shared.teams -= 1;
            let mut known = Known::default();
            team.barriers.iter().for_each(|barrier| known.join(&barrier.lock()));
            thread.learn(shared, known);
        });
    }

    /// Runs `body` as this thread's part of a team, inside so many parallel regions.
    pub fn run_member(&'static self, team: &Team, level: i32, body: impl FnOnce()) {
        let frame = frame();
        let began = self.event(|thread, shared| {
            let strand = Strand::implicit(team, level, shared.history.tick());
            thread.switch(shared, Some(strand), frame)
        });
        body();
        if began.is_some() {
            self.event(|thread, shared| thread.switch(shared, None, frame).map(Strand::end));
        }
    }
}

/// A task that belongs to all of a construct's loops, as we cannot tell which is its own.
fn of_taskloop(shared: &mut Shared, construct: Construct) -> Option<Strand> {
    let mut loops = shared.taskloops.iter().rev().filter(|(id, _)| *id == construct.id);
    let mut strand = loops.next()?.1.clone();
    for (_, other) in loops {
        strand.known.join(&other.known);
        strand.parents.extend(other.parents.iter().cloned());
    }
    shared.tasks += 1;
    Some(strand)
}

/// With no team and no task left, only first threads go on.
fn forget_what_is_over(shared: &mut Shared, root: &Strand) {
    for worker in [Worker::Host, Worker::Deferred] {
        shared.history.forget(worker, |it| match it.root == root.root {
            true => root.known.has(it.id),
            false => !it.is_deferred() || it.awaited.is_some(),
        });
    }
    shared.taskloops.clear();
}
