//! One task of the program, implicit or explicit, and what it knows.

use std::sync::Arc;

use parking_lot::Mutex;

use super::family::{Dependence, Family};
use super::known::{Known, Worker};
use super::segment::{Member, Time};
use crate::bytes::Bytes;

/// Where several leave what they know.
pub type Gathering = Arc<Mutex<Known>>;

/// The threads of a parallel region.
#[derive(Clone)]
pub struct Team {
    /// Barriers take these in turn. One would let a slow thread learn what a fast one did next.
    pub(super) barriers: [Gathering; 2],
    pub(super) at_fork: Known,
    pub(super) root: Time,
    pub(super) forked: Time,
    pub(super) storages: [Bytes; 2],
}

/// Whom an explicit task tells of its end.
#[derive(Clone)]
pub struct Parent {
    pub family: Arc<Mutex<Family>>,
    pub dependences: Vec<Dependence>,
    pub barrier: Gathering,
    pub taskgroup: Option<Gathering>,
}

impl Parent {
    pub fn is_in(&self, taskgroup: Option<&Gathering>) -> bool {
        self.taskgroup.as_ref().map(Arc::as_ptr) == taskgroup.map(Arc::as_ptr)
    }
}

/// An implicit task's place among its team's barriers.
#[derive(Clone, Copy)]
pub struct Seat {
    /// How many parallel regions are around it.
    pub level: i32,
}

#[derive(Clone)]
pub struct Strand {
    pub worker: Worker,
    pub known: Known,
    pub root: Time,
    pub member: Member,
    pub created: Time,
    /// When it was created, or last created a task.
    pub rank: Time,
    pub barriers: [Gathering; 2],
    /// Its team has passed so many.
    pub phase: usize,
    /// `None` for an explicit task.
    pub seat: Option<Seat>,
    /// Innermost last.
    pub taskgroups: Vec<Gathering>,
    pub children: Option<Arc<Mutex<Family>>>,
    /// Several for a `taskloop`'s task that may be any of theirs.
    pub parents: Vec<Parent>,
    /// libomp's memory for this task and for its parent, which other tasks get next.
    pub storages: [Bytes; 2],
}

impl Strand {
    pub fn implicit(team: &Team, level: i32, now: Time) -> Self {
        Self {
            worker: Worker::Host,
            known: team.at_fork.clone(),
            root: team.root,
            member: Member { team: team.forked, began: now },
            created: now,
            rank: 0,
            barriers: team.barriers.clone(),
            phase: 0,
            seat: Some(Seat { level }),
            taskgroups: Vec::new(),
            children: None,
            parents: Vec::new(),
            storages: team.storages.clone(),
        }
    }

    /// The first task of a thread that the program started.
    pub fn root(now: Time) -> Self {
        let (barriers, at_fork, storages) = Default::default();
        Self::implicit(&Team { barriers, at_fork, root: now, forked: now, storages }, 0, now)
    }

    pub fn fork(&self, now: Time) -> Team {
        let Self { known, root, storages, .. } = self.clone();
        Team { barriers: Default::default(), at_fork: known, root, forked: now, storages }
    }

    pub fn family(&mut self) -> &Arc<Mutex<Family>> {
        self.children.get_or_insert_default()
    }

    pub fn next_barrier(&self) -> &Gathering {
        &self.barriers[self.phase % 2]
    }

    pub fn child(&mut self, worker: Worker, dependences: Vec<Dependence>, now: Time) -> Self {
        let (family, taskgroup) = (Arc::clone(self.family()), self.taskgroups.last().cloned());
        family.lock().unfinished_dependents += usize::from(!dependences.is_empty());
        let barrier = Arc::clone(self.next_barrier());
        Self {
            worker,
            known: self.known.clone(),
            root: self.root,
            member: self.member,
            created: now,
            rank: now,
            barriers: self.barriers.clone(),
            phase: self.phase,
            seat: None,
            taskgroups: taskgroup.iter().cloned().collect(),
            children: None,
            parents: vec![Parent { family, dependences, barrier, taskgroup }],
            storages: [0..0, self.storages[0].clone()],
        }
    }

    /// What an explicit task that starts comes after.
    pub fn predecessors(&self) -> Known {
        let mut known = Known::default();
        for Parent { family, dependences, .. } in &self.parents {
            known.join(&family.lock().predecessors(dependences));
        }
        known
    }

    pub fn end(self) {
        if self.seat.is_some() {
            self.next_barrier().lock().join(&self.known);
        }
        for Parent { family, dependences, barrier, taskgroup } in self.parents {
            family.lock().end_child(&self.known, &dependences);
            taskgroup.iter().chain([&barrier]).for_each(|it| it.lock().join(&self.known));
        }
    }
}
