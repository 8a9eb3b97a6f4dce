//! A counter that work waits on, and decrements when it ends.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use parking_lot::Mutex;

use super::graph::OpId;

/// An HSA signal. Clones are the same signal.
#[derive(Clone, Debug)]
pub struct Signal(Arc<Cell>);

/// Changed only under its scheduler's lock.
#[derive(Debug)]
struct Cell {
    /// Tells the signals of one scheduler from those of another.
    scheduler: Arc<()>,
    number: u64,
    value: AtomicI64,
    links: Mutex<Links>,
}

#[derive(Debug, Default)]
pub(super) struct Links {
    /// The work that has not seen it at 0 yet.
    pub waiters: Vec<OpId>,
    /// The unfinished work that will decrement it.
    pub producers: BTreeSet<OpId>,
    /// Whether the last wait for it returned early.
    pub woke_early: bool,
}

impl Signal {
    pub(super) fn new(scheduler: &Arc<()>, number: u64, value: i64) -> Self {
        let (scheduler, value) = (Arc::clone(scheduler), AtomicI64::new(value));
        Self(Arc::new(Cell { scheduler, number, value, links: Mutex::default() }))
    }

    pub(super) fn belongs_to(&self, scheduler: &Arc<()>) -> bool {
        Arc::ptr_eq(&self.0.scheduler, scheduler)
    }

    /// How messages name it. A platform's signals are numbered from 1.
    pub fn number(&self) -> u64 {
        self.0.number
    }

    /// Its value now. Unlike a load, this lets no work land.
    pub fn value(&self) -> i64 {
        self.0.value.load(Ordering::Acquire)
    }

    /// Whether queued work has yet to decrement it.
    pub fn is_pending(&self) -> bool {
        !self.links().producers.is_empty()
    }

    pub(super) fn set(&self, value: i64) {
        self.0.value.store(value, Ordering::Release);
    }

    pub(super) fn links(&self) -> parking_lot::MutexGuard<'_, Links> {
        self.0.links.lock()
    }
}
