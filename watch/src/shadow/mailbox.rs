//! What one launch tells the host: its bad accesses and, if asked, all bytes that it touched.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use offsim_process::stack::Stack;
use offsim_runtime::device::Access;
use parking_lot::Mutex;

use super::{Carry, Flaw};
use crate::bytes::Bytes;

/// The further sites of one launch go unreported.
const SITES: usize = 256;
/// Of a site's further runs of flawed bytes, only the latest is kept.
const RUNS: usize = 32;
/// A larger footprint is cut off.
const WORDS: usize = 7 << 20;

/// The first bad access at one site.
#[derive(Clone, Copy)]
pub struct Report {
    pub code: usize,
    pub flaw: Flaw,
    pub access: Access,
    /// Of the first flawed byte.
    pub address: usize,
    /// Of the access.
    pub len: usize,
    pub carry: Option<Carry>,
    pub stack: Stack,
}

impl Report {
    /// Where the flaw arose, before any copy.
    pub fn origin(&self) -> usize {
        self.carry.map_or(self.address, |carry| carry.origin)
    }
}

/// All bad accesses at one site.
#[repr(C)]
pub struct Tally {
    count: AtomicU64,
    first: UnsafeCell<MaybeUninit<Report>>,
    run_count: AtomicUsize,
    runs: [[AtomicUsize; 2]; RUNS],
}

impl Tally {
    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    pub fn first(&self) -> &Report {
        // SAFETY: a mailbox shows only tallies that have one, and it stays until the reset.
        unsafe { (*self.first.get()).assume_init_ref() }
    }

    /// The flawed bytes. Whose they are, and whether that is a bug, can differ from one run to the
    /// next. Those outside any block are one run, from the lowest to the highest.
    pub fn runs(&self) -> impl Iterator<Item = Bytes> {
        let runs = &self.runs[..self.run_count.load(Acquire).min(RUNS)];
        runs.iter().map(|[start, end]| start.load(Relaxed)..end.load(Relaxed))
    }

    fn add_run(&self, run: &Bytes, flaw: Flaw) {
        let is_near = |known: Bytes| {
            flaw == Flaw::Outside || known.start <= run.end && run.start <= known.end
        };
        let near = || self.runs().position(is_near);
        let widen = |index: usize| {
            self.runs[index][0].fetch_min(run.start, Relaxed);
            self.runs[index][1].fetch_max(run.end, Relaxed);
        };
        // The last one may be replaced at any time, and widening would then join the two.
        if let Some(index) = near().filter(|&index| index + 1 < RUNS) {
            return widen(index);
        }
        let _only_writer = ADDING.lock();
        near().map_or_else(
            || {
                let index = self.run_count.load(Relaxed).min(RUNS - 1);
                self.runs[index][0].store(run.start, Relaxed);
                self.runs[index][1].store(run.end, Relaxed);
                self.run_count.store(index + 1, Release);
            },
            widen,
        );
    }
}

static ADDING: Mutex<()> = Mutex::new(());

#[repr(C)]
pub struct Mailbox {
    wants_footprint: AtomicBool,
    has_tainted: AtomicBool,
    tally_count: AtomicUsize,
    word_count: AtomicUsize,
    tallies: [Tally; SITES],
    footprint: [AtomicU64; WORDS],
}

// SAFETY: a report is written once, under a lock, before the count that shows it.
unsafe impl Sync for Mailbox {}

const _: () = assert!(size_of::<Mailbox>() <= Mailbox::SIZE);

impl Mailbox {
    pub const COUNT: usize = 4096;
    pub const SIZE: usize = 64 << 20;

    /// Empties it for a launch. No kernel may be using it.
    pub fn reset(&self, wants_footprint: bool) {
        self.wants_footprint.store(wants_footprint, Relaxed);
        self.has_tainted.store(false, Relaxed);
        self.tally_count.store(0, Relaxed);
        self.word_count.store(0, Relaxed);
    }

    pub fn wants_footprint(&self) -> bool {
        self.wants_footprint.load(Relaxed)
    }

    /// Whether the kernel has copied stale bytes.
    pub fn has_tainted(&self) -> bool {
        self.has_tainted.load(Relaxed)
    }

    pub fn note_tainted(&self) {
        self.has_tainted.store(true, Relaxed);
    }

    /// In the order of their first access.
    pub fn tallies(&self) -> &[Tally] {
        &self.tallies[..self.tally_count.load(Acquire).min(SITES)]
    }

    /// Counts a bad access to `run`, and has it described if it is the first of its site.
    pub fn add(&self, code: usize, flaw: Flaw, run: &Bytes, describe: impl FnOnce() -> Report) {
        let known =
            || self.tallies().iter().find(|it| (it.first().code, it.first().flaw) == (code, flaw));
        let start = || {
            let _only_writer = ADDING.lock();
            known().or_else(|| {
                let index = self.tally_count.load(Relaxed);
                let tally = self.tallies.get(index)?;
                tally.count.store(0, Relaxed);
                tally.run_count.store(0, Relaxed);
                // SAFETY: a launch runs in one process, and nobody reads past the count.
                unsafe { (*tally.first.get()).write(describe()) };
                self.tally_count.store(index + 1, Release);
                Some(tally)
            })
        };
        let Some(tally) = known().or_else(start) else { return };
        tally.count.fetch_add(1, Relaxed);
        tally.add_run(run, flaw);
    }

    pub fn set_footprint(&self, words: &[u64]) {
        self.footprint.iter().zip(words).for_each(|(cell, &word)| cell.store(word, Relaxed));
        self.word_count.store(words.len().min(WORDS), Release);
    }

    pub fn footprint(&self) -> impl Iterator<Item = u64> {
        self.footprint[..self.word_count.load(Acquire)].iter().map(|cell| cell.load(Relaxed))
    }
}
