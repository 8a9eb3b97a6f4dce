//! Sends each site's finding once, and counts its repeats.
//!
//! A stale or undefined value may be the mere consequence of a race that has yet to come to light.
//! So such a finding waits until that is decided, and is dropped if its data had one.

use std::collections::hash_map;
use std::hash::BuildHasher;

use offsim_check::session::AccessFinding;
use offsim_check::{Finding, Kind};
use offsim_runtime::Name;
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::bytes::Bytes;

/// A function can be given several variables, and a suppression may hide only one of them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SiteKey {
    code: usize,
    kind: Kind,
    variable_hash: u64,
}

impl SiteKey {
    /// `code` is the address of the access's code, or of its construct's record.
    pub fn new(code: usize, kind: Kind, name: Name) -> Self {
        Self::with_variable(code, kind, name.map(|name| name.expression.as_str()))
    }

    pub fn of(code: usize, finding: &Finding) -> Self {
        Self::with_variable(code, finding.kind, finding.variable.as_deref())
    }

    fn with_variable(code: usize, kind: Kind, variable: Option<&str>) -> Self {
        Self { code, kind, variable_hash: FxBuildHasher.hash_one(variable) }
    }
}

/// Takes a finding whose count is of the times since it was last given.
pub type Sink = fn(AccessFinding);

struct Entry {
    /// Its count is of those not sent yet.
    access: AccessFinding,
    sent: u64,
}

#[derive(Default)]
struct State {
    sites: FxHashMap<SiteKey, Entry>,
    /// In order, each with the addresses of its data.
    waiting: Vec<(SiteKey, Bytes)>,
    raced: Vec<usize>,
}

pub struct Reports {
    state: Mutex<State>,
    sink: Sink,
}

impl Entry {
    fn send(&mut self, sink: Sink) {
        if self.access.finding.count > 0 {
            sink(self.access.clone());
            self.sent += std::mem::take(&mut self.access.finding.count);
        }
    }
}

impl State {
    /// Gives the entry if it is new. Another thread may have been faster.
    fn enter(&mut self, key: SiteKey, access: AccessFinding) -> Option<&mut Entry> {
        match self.sites.entry(key) {
            hash_map::Entry::Vacant(new) => Some(new.insert(Entry { access, sent: 0 })),
            hash_map::Entry::Occupied(known) => {
                known.into_mut().access.finding.count += access.finding.count;
                None
            }
        }
    }
}

impl Reports {
    pub fn new(sink: Sink) -> Self {
        Self { state: Mutex::default(), sink }
    }

    pub fn is_locked(&self) -> bool {
        self.state.is_locked()
    }

    /// Counts so many more at a site, if it has a finding.
    pub fn repeat(&self, key: SiteKey, count: u64) -> bool {
        let mut state = self.state.lock();
        let Some(entry) = state.sites.get_mut(&key) else { return false };
        entry.access.finding.count += count;
        // So that a crash loses half of the count at most.
        if entry.sent > 0 && entry.access.finding.count >= entry.sent {
            entry.send(self.sink);
        }
        true
    }

    pub fn send(&self, key: SiteKey, finding: impl Into<AccessFinding>) {
        if let Some(entry) = self.state.lock().enter(key, finding.into()) {
            entry.send(self.sink);
        }
    }

    /// Keeps a finding about `data` until [`Reports::release`].
    pub fn hold(&self, key: SiteKey, finding: Finding, data: Bytes) {
        let mut state = self.state.lock();
        if state.enter(key, finding.into()).is_some() {
            state.waiting.push((key, data));
        }
    }

    pub fn note_race(&self, address: usize) {
        const REMEMBERED: usize = 1024;
        let raced = &mut self.state.lock().raced;
        if raced.len() < REMEMBERED && !raced.contains(&address) {
            raced.push(address);
        }
    }

    pub fn release(&self) {
        let State { sites, waiting, raced } = &mut *self.state.lock();
        for (key, data) in waiting.drain(..) {
            if !raced.iter().any(|address| data.contains(address)) {
                sites.entry(key).and_modify(|entry| entry.send(self.sink));
            }
        }
    }

    /// Sends all that is left.
    pub fn flush(&self) {
        self.release();
        let sites = &mut self.state.lock().sites;
        sites.values_mut().filter(|entry| entry.sent > 0).for_each(|entry| entry.send(self.sink));
    }
}
