//! How long a task may be held. A program that polls in a loop must not pay that each time.

use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};

/// Well over a sleep that hides a race.
pub const FULL: Duration = Duration::from_secs(1);
/// Below this, tasks are not held at all.
const LEAST: Duration = Duration::from_millis(1);
/// What each cut divides it by.
const CUT: u32 = 4;
/// A host that has gone on submitting is probably not waiting, so it takes this many expiries then.
const DOUBTS_PER_CUT: u32 = 16;
/// Every construct's is cut once for this many constructs that have had their own cut.
const CONSTRUCTS_PER_CUT: usize = 8;

/// A construct is known by the entry of its tasks.
#[derive(Default)]
pub struct Patience {
    doubts: FxHashMap<usize, u32>,
    /// Those whose waits do not leave other host threads time to go first.
    hurried: FxHashSet<usize>,
    last_expiry: Option<Instant>,
}

/// Why a task's time ran out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expiry {
    /// A thread waited for it, while others ran or were blocked unseen.
    BehindOtherThreads,
    /// Nothing was submitted for most of that time, as when the host polls.
    HostQuiet,
    HostBusy,
}

impl Patience {
    pub fn of(&self, construct: usize) -> Option<Duration> {
        let own = self.doubts.get(&construct).map_or(0, |doubts| doubts / DOUBTS_PER_CUT);
        let constructs = self.doubts.values().filter(|&&doubts| doubts >= DOUBTS_PER_CUT).count();
        let common = ((constructs + self.hurried.len()) / CONSTRUCTS_PER_CUT) as u32;
        Some(FULL / CUT.saturating_pow(own + common)).filter(|&patience| patience >= LEAST)
    }

    pub fn is_hurried(&self, construct: usize) -> bool {
        self.hurried.contains(&construct)
    }

    /// Says whether that has cut the construct's patience. Tasks that were held together count once.
    pub fn run_out(
        &mut self,
        construct: usize,
        why: Expiry,
        submitted: Instant,
        now: Instant,
    ) -> bool {
        if why == Expiry::BehindOtherThreads && self.hurried.insert(construct) {
            self.last_expiry = Some(now);
            return false;
        }
        if self.last_expiry.is_some_and(|last| last > submitted) {
            return false;
        }
        self.last_expiry = Some(now);
        let doubts = self.doubts.entry(construct).or_default();
        let before = *doubts / DOUBTS_PER_CUT;
        *doubts += if why == Expiry::HostBusy { 1 } else { DOUBTS_PER_CUT };
        *doubts / DOUBTS_PER_CUT > before
    }
}
