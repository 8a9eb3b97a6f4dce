//! The table by which checked host code decides whether to call its hook.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use offsim_instrument::hooks::host::{FORCE, LINE_SHIFT, LINES, LOADS, ORDERS, REACH};
use offsim_process::memory::PAGE;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous};

use crate::bytes::{ADDRESSES, Bytes, common, pieces};
use crate::race::Recording;

const LINE: usize = 1 << LINE_SHIFT;
const _: () = assert!(ADDRESSES.end == LINES * LINE);
/// Out of the way of heaps, libraries and device addresses.
const PREFERRED_ADDRESS: usize = 0x0700_0000_0000;

/// Why a line is wanted.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Reason {
    /// The table has an entry for some of its bytes.
    Listed = 1,
    /// Some of its bytes are marked as undefined.
    Undefined = 2,
    /// It is listed, and some of its bytes may be stale.
    Suspect = 4,
    /// Deferred work has touched some of its bytes.
    Contended = 8,
}

const _: () = assert!(Reason::Listed as u8 == !LOADS);

pub struct Filter {
    table: usize,
}

/// The lines in which an access to `range` can start.
fn lines_of(range: &Bytes) -> Bytes {
    match common(range, &ADDRESSES) {
        range if range.is_empty() => 0..0,
        range => range.start.saturating_sub(REACH - 1) / LINE..range.end.div_ceil(LINE),
    }
}

/// The bytes that an access which starts in a line can reach.
fn reach_of(line: usize) -> Bytes {
    line * LINE..(line + 1) * LINE + REACH - 1
}

impl Filter {
    pub fn new() -> std::io::Result<Self> {
        let (len, flags) = (PAGE + LINES, MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: the mapping replaces nothing.
        unsafe {
            let protection = ProtFlags::READ | ProtFlags::WRITE;
            let start = mmap_anonymous(PREFERRED_ADDRESS as *mut _, len, protection, flags)?;
            madvise(start, len, Advice::LinuxDontDump)?;
            // A huge page for each scattered line would be most of our memory. Not every kernel has them.
            let _ = madvise(start, len, Advice::LinuxNoHugepage);
            Ok(Self { table: start as usize + PAGE })
        }
    }

    pub fn table(&self) -> *const u8 {
        self.table as *const u8
    }

    fn lines(&self) -> &[AtomicU8] {
        // SAFETY: the mapping has so many, and is never removed.
        unsafe { std::slice::from_raw_parts(self.table as *const AtomicU8, LINES) }
    }

    pub fn set(&self, recording: Recording) {
        for (offset, is_set) in
            [(ORDERS, recording != Recording::Off), (FORCE, recording == Recording::All)]
        {
            // SAFETY: the byte lies in the page before the table.
            let switch = unsafe { &*(self.table.wrapping_add_signed(offset) as *const AtomicU8) };
            switch.store(if is_set { u8::MAX } else { 0 }, Relaxed);
        }
    }

    /// The bits of the reasons that a line has.
    #[inline]
    pub fn reasons(&self, address: usize) -> u8 {
        self.lines()[address / LINE % LINES].load(Relaxed)
    }

    #[inline]
    pub fn has(&self, range: &Bytes, reason: Reason) -> bool {
        self.parts(range, reason).next().is_some()
    }

    /// The parts of `range` in lines that have this reason.
    #[inline]
    pub fn parts(&self, range: &Bytes, reason: Reason) -> impl Iterator<Item = Bytes> {
        let has_reason =
            move |part: &Bytes| self.lines()[part.start / LINE].load(Relaxed) & reason as u8 != 0;
        pieces(common(range, &ADDRESSES), LINE).filter(has_reason)
    }

    /// The end of the lines from `address` on that have this reason.
    pub fn end_of(&self, address: usize, reason: Reason) -> usize {
        let lines = self.lines()[address / LINE..].iter();
        (address / LINE + lines.take_while(|it| it.load(Relaxed) & reason as u8 != 0).count())
            * LINE
    }

    pub fn add(&self, range: &Bytes, reason: Reason) {
        for line in
            self.lines()[lines_of(range)].iter().filter(|it| it.load(Relaxed) & reason as u8 == 0)
        {
            line.fetch_or(reason as u8, Relaxed);
        }
    }

    /// Takes the reason from the lines of `range`, unless `holds` says that it still does for the
    /// bytes that a line answers for.
    pub fn remove(&self, range: &Bytes, reason: Reason, holds: impl Fn(Bytes) -> bool) {
        for line in lines_of(range) {
            let cell = &self.lines()[line];
            if cell.load(Relaxed) & reason as u8 != 0 && !holds(reach_of(line)) {
                cell.fetch_and(!(reason as u8), Relaxed);
            }
        }
    }
}
