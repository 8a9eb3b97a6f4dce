//! Picks the next operation among those that may run.

use rustc_hash::FxHashSet;

use super::graph::{Graph, Op, OpId, OperationKind, Stall};
use crate::Schedule;
use crate::dice::Dice;

/// So many ready operations can all be looked at, for each choice.
const FEW: usize = 64;

/// Which threads may run an operation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Runner {
    /// Whichever is in a call.
    AnyThread,
    /// The one that queued it, or one that waits for it. A program's own kernel keeps its thread
    /// until it ends, and may be waiting for what another thread has yet to do. A host function may be
    /// waiting for the very thread that queued it, so only a wait runs that.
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
    /// The odds against a random schedule's running anything in passing. They differ by seed, so
    /// that some seeds leave work queued across many calls.
    laziness: usize,
}

impl Chooser {
    pub fn new(schedule: Schedule, runner: Runner, mut dice: Dice) -> Self {
        let laziness = [2, 2, 8, 64][dice.below(4)];
        Self { schedule, runner, dice, laziness }
    }

    /// `changes` counts the changes to memory so far.
    pub fn choose<W>(&mut self, graph: &Graph<W>, changes: u64, why: Occasion<'_>) -> Option<OpId> {
        let (&oldest, &newest) = graph.ready.first().zip(graph.ready.last())?;
        let is_needed = |id: &OpId| matches!(why, Occasion::Waiting(all) if all.contains(id));
        let (runner, thread) = (self.runner, super::this_thread());
        let may_run = |(id, op): &(OpId, &Op<W>)| {
            let is_own = op.thread == thread && op.label.kind != OperationKind::HostFunction;
            runner == Runner::AnyThread || is_own || is_needed(id)
        };
        let ready_from =
            |first| graph.ready.range(first..).map(|&id| (id, &graph.ops[&id])).filter(may_run);
        let fresh_from =
            |first| ready_from(first).filter(|(_, op)| op.stall.is_none()).map(|(id, _)| id);
        let mut fresh = fresh_from(oldest);
        let any_fresh = |dice: &mut Dice| {
            if graph.ready.len() <= FEW {
                let count = fresh_from(oldest).count();
                return fresh_from(oldest).nth(dice.below(count.max(1)));
            }
            // Not evenly, which would take a look at each of them.
            let start = OpId(oldest.0 + dice.below((newest.0 - oldest.0 + 1) as usize) as u64);
            fresh_from(start).chain(fresh_from(oldest)).next()
        };
        // In turn, so that kernels which poll starve neither each other nor what they wait for.
        let longest_idle = |can_go: &dyn Fn(&Op<W>) -> bool| {
            let able = ready_from(oldest).filter(|(_, op)| can_go(op));
            able.min_by_key(|(_, op)| op.last_turn).map(|(id, _)| id)
        };
        let has_news = |op: &Op<W>| op.stall.is_none_or(|(_, seen)| seen != changes);
        let may_end = |op: &Op<W>| has_news(op) || matches!(op.stall, Some((Stall::Polling, _)));

        match (why, self.schedule) {
            (Occasion::Passing, Schedule::Eager) => {
                fresh.next().or_else(|| longest_idle(&has_news))
            }
            (Occasion::Passing, Schedule::Late) => None,
            (Occasion::Passing, Schedule::Random) if !self.dice.one_in(self.laziness) => None,
            (Occasion::Passing, Schedule::Random) => {
                any_fresh(&mut self.dice).or_else(|| longest_idle(&has_news))
            }
            (Occasion::Polling, _) => longest_idle(&may_end),
            (Occasion::Waiting(_), schedule) => match schedule {
                Schedule::Eager => fresh.next(),
                Schedule::Late => fresh.rfind(is_needed),
                Schedule::Random => any_fresh(&mut self.dice),
            }
            .or_else(|| longest_idle(&may_end)),
        }
    }
}
