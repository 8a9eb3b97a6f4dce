//! The unfinished operations, and what each waits for. It makes no choices.

use std::collections::BTreeSet;
use std::fmt;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{Signal, ThreadId};

/// An operation's place among all that a platform was given, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct OpId(pub u64);

/// A piece of queued work, as histories and messages name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operation {
    /// Its place among all that the platform was given, counted from 1.
    pub number: u64,
    /// What it does.
    pub kind: OperationKind,
    /// Whose work it is.
    pub device: usize,
}

/// What an [`Operation`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum OperationKind {
    Copy,
    Fill,
    Kernel,
    HostFunction,
    Allocation,
    Free,
    /// It only orders other work.
    Barrier,
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            OperationKind::Copy => "copy",
            OperationKind::Fill => "fill",
            OperationKind::Kernel => "kernel",
            OperationKind::HostFunction => "host function",
            OperationKind::Allocation => "allocation",
            OperationKind::Free => "free",
            OperationKind::Barrier => "barrier",
        };
        write!(f, "{kind} #{} on device {}", self.number, self.device)
    }
}

/// Something that must happen before an operation starts.
#[derive(Clone)]
pub(crate) enum Condition {
    Done(OpId),
    /// One of these has been seen at 0.
    AnyAtZero(Vec<Signal>),
    /// Its hold has been released.
    Released,
}

pub(crate) type Conditions = SmallVec<[Condition; 1]>;

/// Why a kernel that has started gave up its turn without getting further.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stall {
    /// It seems to be polling memory, but may yet stop by itself.
    Polling,
    /// It goes on only if memory changes.
    Blocked,
    /// The same, as far as can be told from how long it has polled.
    Spinning,
}

pub(super) struct Op<W> {
    pub label: Operation,
    /// `None` for a barrier, and while the work runs.
    pub work: Option<W>,
    /// The thread that queued it.
    pub thread: ThreadId,
    /// With the number of changes to memory that it has seen.
    pub stall: Option<(Stall, u64)>,
    /// When it was queued or last ran, in turns.
    pub last_turn: u64,
    pub completion: Option<Signal>,
    /// Those that are not met yet.
    pub conditions: Conditions,
    pub dependents: SmallVec<[OpId; 2]>,
}

pub(super) struct Graph<W> {
    pub ops: FxHashMap<OpId, Op<W>>,
    /// Those with no condition left that are not running.
    pub ready: BTreeSet<OpId>,
    /// Barriers with no condition left. There is nothing to choose about them.
    passable: Vec<OpId>,
}

impl<W> Graph<W> {
    pub fn new() -> Self {
        Self { ops: FxHashMap::default(), ready: BTreeSet::new(), passable: Vec::new() }
    }

    pub fn is_done(&self, id: OpId) -> bool {
        !self.ops.contains_key(&id)
    }

    pub fn insert(&mut self, id: OpId, mut op: Op<W>) {
        op.conditions.retain(|condition| match condition {
            Condition::Done(earlier) => {
                self.ops.get_mut(earlier).map(|earlier| earlier.dependents.push(id)).is_some()
            }
            Condition::AnyAtZero(signals) if signals.iter().any(|it| it.value() == 0) => false,
            Condition::AnyAtZero(signals) => {
                signals.iter().for_each(|signal| signal.links().waiters.push(id));
                true
            }
            Condition::Released => true,
        });
        if let Some(signal) = &op.completion {
            signal.links().producers.insert(id);
        }
        if op.conditions.is_empty() {
            self.unblock(id, op.label.kind);
        }
        self.ops.insert(id, op);
        self.pass_barriers();
    }

    /// Ends an operation. A failure makes its signal negative.
    pub fn finish(&mut self, id: OpId, succeeded: bool) {
        self.remove(id, succeeded);
        self.pass_barriers();
    }

    pub fn set_signal(&mut self, signal: &Signal, value: i64) {
        self.store(signal, value);
        self.pass_barriers();
    }

    pub fn release(&mut self, id: OpId) {
        self.meet(id, |condition| matches!(condition, Condition::Released));
        self.pass_barriers();
    }

    /// These operations and all that they wait for, directly or not.
    pub fn with_ancestors(&self, mut open: Vec<OpId>) -> FxHashSet<OpId> {
        let mut found = FxHashSet::default();
        while let Some(id) = open.pop() {
            let Some(op) = self.ops.get(&id).filter(|_| found.insert(id)) else { continue };
            for condition in &op.conditions {
                match condition {
                    Condition::Done(earlier) => open.push(*earlier),
                    Condition::AnyAtZero(signals) => {
                        signals.iter().for_each(|it| open.extend(&it.links().producers));
                    }
                    Condition::Released => {}
                }
            }
        }
        found
    }

    /// Says what the oldest of `needed` that waits for no other operation is waiting for.
    pub fn explain_standstill(&self, needed: &FxHashSet<OpId>) -> Option<String> {
        let mut stuck: Vec<_> = needed.iter().filter_map(|id| self.ops.get(id)).collect();
        stuck.sort_by_key(|op| op.label.number);
        let reason = |op: &Op<W>, condition: &Condition, only_roots: bool| match condition {
            Condition::Released => Some(format!("{} is held", op.label)),
            Condition::AnyAtZero(signals) => {
                let signal = signals.first()?;
                let is_root = signal.links().producers.is_empty();
                let (label, number, value) = (op.label, signal.number(), signal.value());
                let why = if is_root { "no queued work changes" } else { "is part of a cycle" };
                (is_root || !only_roots).then(|| {
                    format!("{label} waits for signal {number}, which is {value} and which {why}")
                })
            }
            Condition::Done(_) => None,
        };
        let first = |only_roots| {
            stuck.iter().find_map(|op| match op.stall {
                Some((Stall::Spinning, _)) => Some(format!(
                    "{} seems to wait for a write that it never sees; if it is only long, \
                     raise `Options::spin_limit`",
                    op.label
                )),
                Some(_) => Some(format!("{} waits for a write that it never sees", op.label)),
                None => op.conditions.iter().find_map(|it| reason(op, it, only_roots)),
            })
        };
        first(true).or_else(|| first(false))
    }

    fn unblock(&mut self, id: OpId, kind: OperationKind) {
        match kind {
            OperationKind::Barrier => self.passable.push(id),
            _ => _ = self.ready.insert(id),
        }
    }

    /// In a loop, as a chain of barriers can be longer than the stack is deep.
    fn pass_barriers(&mut self) {
        while let Some(barrier) = self.passable.pop() {
            self.remove(barrier, true);
        }
    }

    fn meet(&mut self, id: OpId, is_met: impl Fn(&Condition) -> bool) {
        if let Some(op) = self.ops.get_mut(&id).filter(|op| !op.conditions.is_empty()) {
            op.conditions.retain(|condition| !is_met(condition));
            if op.conditions.is_empty() {
                let kind = op.label.kind;
                self.unblock(id, kind);
            }
        }
    }

    fn remove(&mut self, id: OpId, succeeded: bool) {
        let Some(op) = self.ops.remove(&id) else { return };
        for dependent in op.dependents {
            self.meet(dependent, |it| matches!(it, Condition::Done(earlier) if *earlier == id));
        }
        if let Some(signal) = op.completion {
            signal.links().producers.remove(&id);
            self.store(&signal, if succeeded { signal.value().wrapping_sub(1) } else { -1 });
        }
    }

    fn store(&mut self, signal: &Signal, value: i64) {
        signal.set(value);
        if value == 0 {
            let is_this = |other: &Signal| other.number() == signal.number();
            let waiters = std::mem::take(&mut signal.links().waiters);
            for waiter in waiters {
                self.meet(
                    waiter,
                    |it| matches!(it, Condition::AnyAtZero(any) if any.iter().any(is_this)),
                );
            }
        }
    }
}
