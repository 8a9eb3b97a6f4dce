//! Picks the next operation among those that may run.

use rustc_hash::FxHashSet;

use super::graph::{Graph, Op, OpId, Stall};
use crate::Schedule;
use crate::dice::Dice;

/// Which threads may run an operation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Runner {
    /// Whichever is in a call.
    AnyThread,
    /// The one that queued it, or one that waits for it. A program's own kernel keeps its thread
    /// until it ends, and may be waiting for what another thread has yet to do.
    ItsOwnThread,
}

/// Why work is to run.
#[derive(Clone, Copy)]
pub(super) enum Occasion<'a> {
    /// A call that does not wait. The schedule is free to run nothing.
    Passing,
    /// The host has polled for so long that something has to land.
    Polling,
    /// The host waits, for these.
    Waiting(&'a FxHashSet<OpId>),
}

pub(super) struct Chooser {
    pub schedule: Schedule,
    pub runner: Runner,
    pub dice: Dice,
}

impl Chooser {
    /// `changes` counts the changes to memory so far.
    pub fn choose<W>(&mut self, graph: &Graph<W>, changes: u64, why: Occasion<'_>) -> Option<OpId> {
        if graph.ready.is_empty() {
            return None;
        }
        let is_needed = |id: &OpId| matches!(why, Occasion::Waiting(all) if all.contains(id));
        let (runner, thread) = (self.runner, super::this_thread());
        let ready =
            graph.ready.iter().map(|&id| (id, &graph.ops[&id])).filter(|(id, op)| {
                runner == Runner::AnyThread || op.thread == thread || is_needed(id)
            });
        let mut fresh = ready.clone().filter(|(_, op)| op.stall.is_none()).map(|(id, _)| id);
        // In turn, so that kernels which poll starve neither each other nor what they wait for.
        let longest_idle = |can_go: &dyn Fn(&Op<W>) -> bool| {
            let able = ready.clone().filter(|(_, op)| can_go(op));
            able.min_by_key(|(_, op)| op.last_turn).map(|(id, _)| id)
        };
        let has_news = |op: &Op<W>| op.stall.is_none_or(|(_, seen)| seen != changes);
        let may_end = |op: &Op<W>| has_news(op) || matches!(op.stall, Some((Stall::Polling, _)));

        match (why, self.schedule) {
            (Occasion::Passing, Schedule::Eager) => {
                fresh.next().or_else(|| longest_idle(&has_news))
            }
            (Occasion::Passing, Schedule::Late) => None,
            (Occasion::Passing, Schedule::Random) if self.dice.one_in(2) => None,
            (Occasion::Passing, Schedule::Random) => {
                self.any_of(fresh).or_else(|| longest_idle(&has_news))
            }
            (Occasion::Polling, _) => longest_idle(&may_end),
            (Occasion::Waiting(_), schedule) => match schedule {
                Schedule::Eager => fresh.next(),
                Schedule::Late => fresh.rfind(is_needed),
                Schedule::Random => self.any_of(fresh),
            }
            .or_else(|| longest_idle(&may_end)),
        }
    }

    fn any_of(&mut self, mut ops: impl Iterator<Item = OpId> + Clone) -> Option<OpId> {
        let count = ops.clone().count();
        (count > 0).then(|| ops.nth(self.dice.below(count))).flatten()
    }
}
