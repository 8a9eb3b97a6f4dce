//! What one launch tells the host: its bad accesses and, if asked, all bytes that it touched.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use offsim_process::stack::Stack;
use offsim_runtime::device::Access;
use parking_lot::Mutex;

use super::{Carry, Flaw};

/// The further sites of one launch go unreported.
const SITES: usize = 256;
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

#[repr(C)]
pub struct Mailbox {
    wants_footprint: AtomicBool,
    has_tainted: AtomicBool,
    report_count: AtomicUsize,
    word_count: AtomicUsize,
    reports: [(AtomicU64, UnsafeCell<MaybeUninit<Report>>); SITES],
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
        self.report_count.store(0, Relaxed);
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

    fn entries(&self) -> impl Iterator<Item = (&AtomicU64, &Report)> {
        let written = &self.reports[..self.report_count.load(Acquire).min(SITES)];
        // SAFETY: those before the count are written, and stay as they are until the reset.
        written.iter().map(|(count, report)| (count, unsafe { (*report.get()).assume_init_ref() }))
    }

    /// Counts a bad access, and has it described if it is the first of its site.
    pub fn add(&self, code: usize, flaw: Flaw, describe: impl FnOnce() -> Report) {
        static ADDING: Mutex<()> = Mutex::new(());
        let count_again = || {
            let known = self.entries().find(|(_, it)| (it.code, it.flaw) == (code, flaw));
            known.map(|(count, _)| count.fetch_add(1, Relaxed)).is_some()
        };
        if count_again() {
            return;
        }
        let _only_writer = ADDING.lock();
        let index = self.report_count.load(Relaxed);
        if !count_again()
            && let Some((count, report)) = self.reports.get(index)
        {
            count.store(1, Relaxed);
            // SAFETY: a launch runs in one process, and nobody reads past the count.
            unsafe { (*report.get()).write(describe()) };
            self.report_count.store(index + 1, Release);
        }
    }

    /// Each with its count, in the order of their first access.
    pub fn reports(&self) -> impl Iterator<Item = (&Report, u64)> {
        self.entries().map(|(count, report)| (report, count.load(Relaxed)))
    }

    pub fn set_footprint(&self, words: &[u64]) {
        self.footprint.iter().zip(words).for_each(|(cell, &word)| cell.store(word, Relaxed));
        self.word_count.store(words.len().min(WORDS), Release);
    }

    pub fn footprint(&self) -> impl Iterator<Item = u64> {
        self.footprint[..self.word_count.load(Acquire)].iter().map(|cell| cell.load(Relaxed))
    }
}
