//! The state of every byte, in a sparse file that the host and its devices share.
//!
//! Each 4 GiB window of addresses that needs one has a slot in it, with three arrays: a [`State`]
//! and a mark for each byte, and the last writer of each line.

mod carries;
pub mod mailbox;
pub mod plane;
mod state;

use std::os::fd::BorrowedFd;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};

use offsim_instrument::hooks::device::{FORCE, WINDOW_COUNT, WINDOWS, WRITER_SHIFT, WRITERS};
use offsim_process::memory::PAGE;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, mmap_anonymous};
use smallvec::SmallVec;

use self::carries::Carries;
pub use self::carries::Carry;
use self::mailbox::Mailbox;
use self::plane::{Plane, runs};
pub use self::state::{Flaw, State, Use, Writer, around, is_padding};
use crate::bytes::{Bytes, bytes, moved, pieces};

const WINDOW: usize = 1 << 32;
const SLOT: usize = 2 << 30;
const MARKS: usize = 3 << 29;
/// The first is all zeroes, and stands in for each window that has none.
const SLOT_COUNT: usize = 2048;
const MAILBOXES: usize = 1 << 20;
const TABLE: usize = MAILBOXES + Mailbox::COUNT * Mailbox::SIZE + SLOT;
/// Out of the way of heaps, libraries and device addresses.
const PREFERRED_ADDRESS: usize = 0x0800_0000_0000;
pub const LEN: usize = TABLE + SLOT_COUNT * SLOT + PAGE;
const WRITER_LINE: usize = 1 << WRITER_SHIFT;
/// The offset in a slot of the states, the writers and the marks, and what one byte of each is about.
const ARRAYS: [(usize, usize); 3] = [(0, 4), (WRITERS, WRITER_LINE / size_of::<u32>()), (MARKS, 8)];

#[repr(C)]
struct Header {
    slots_used: AtomicUsize,
    fresh_byte: AtomicU8,
    /// Until then no byte of a block has a mark, and their pages need not be touched. Afterwards
    /// any may have one left, which only [`Shadow::set_flaw`] takes away.
    has_taint: AtomicBool,
    launches: AtomicU64,
    carries: Carries,
}

pub struct Shadow {
    start: usize,
}

static SHADOW: OnceLock<Shadow> = OnceLock::new();

#[inline]
pub fn existing() -> Option<&'static Shadow> {
    SHADOW.get()
}

/// Maps [`LEN`] bytes of `file`, unless this process has done so.
pub fn open(file: BorrowedFd<'_>, offset: usize) -> std::io::Result<&'static Shadow> {
    if let Some(shadow) = existing() {
        return Ok(shadow);
    }
    let protection = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the first mapping replaces nothing, and the second only part of the first.
    let start = unsafe {
        let flags = MapFlags::SHARED | MapFlags::NORESERVE;
        let start = mmap(PREFERRED_ADDRESS as *mut _, LEN, protection, flags, file, offset as u64)?;
        // Merely reading a page of the file would allocate it.
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::FIXED;
        mmap_anonymous(start.byte_add(TABLE), SLOT, protection, flags)?;
        madvise(start, LEN, Advice::LinuxDontDump)?;
        start as usize
    };
    Ok(SHADOW.get_or_init(|| Shadow { start }))
}

impl Shadow {
    /// # Safety
    /// A `T` lies at that offset, for which zeroes and shared use are valid.
    unsafe fn at<T>(&self, offset: usize) -> &'static T {
        // SAFETY: as this function requires, and the mapping is never removed.
        unsafe { &*((self.start + offset) as *const T) }
    }

    fn header(&self) -> &Header {
        // SAFETY: it is all atomics.
        unsafe { self.at(0) }
    }

    pub fn mailbox(&self, index: usize) -> &'static Mailbox {
        // SAFETY: each has its own part of the file, and zeroes are an empty one.
        unsafe { self.at(MAILBOXES + index % Mailbox::COUNT * Mailbox::SIZE) }
    }

    /// What checked device code looks at.
    pub fn table(&self) -> *const u8 {
        (self.start + TABLE) as *const u8
    }

    fn force(&self) -> &AtomicUsize {
        // SAFETY: the word is the table's.
        unsafe { self.at(TABLE.wrapping_add_signed(FORCE)) }
    }

    /// Makes kernels call their hook for every access, or stop that.
    pub fn want_all(&self, wanted: bool) {
        self.force().store(if wanted { usize::MAX } else { 0 }, Relaxed);
    }

    #[inline]
    pub fn wants_all(&self) -> bool {
        self.force().load(Relaxed) != 0
    }

    /// Rises whenever a kernel begins or ends.
    #[inline]
    pub fn launches(&self) -> u64 {
        self.header().launches.load(Relaxed)
    }

    /// Gives the new count.
    pub fn count_launch(&self) -> u64 {
        self.header().launches.fetch_add(1, Relaxed) + 1
    }

    pub fn set_fresh_byte(&self, byte: u8) {
        self.header().fresh_byte.store(byte, Relaxed);
    }

    /// An undefined byte that holds anything else was written by code without hooks.
    pub fn is_poison(&self, content: &[u8]) -> bool {
        let fresh = self.header().fresh_byte.load(Relaxed);
        content.iter().all(|&byte| byte == fresh)
    }

    #[inline]
    fn window(&self, address: usize) -> &AtomicUsize {
        let index = address / WINDOW % WINDOW_COUNT;
        // SAFETY: the word is the table's.
        unsafe { self.at(TABLE.wrapping_add_signed(WINDOWS) + index * size_of::<usize>()) }
    }

    #[inline]
    fn slot(&self, address: usize) -> Option<usize> {
        Some(self.window(address).load(Acquire)).filter(|&it| it != 0).map(|it| TABLE + it)
    }

    /// Whether anything within 4 GiB of `address` is followed.
    pub fn is_near_use(&self, address: usize) -> bool {
        self.slot(address).is_some()
    }

    #[cold]
    fn assign_slot(&self, address: usize) -> usize {
        let number = self.header().slots_used.fetch_add(1, Relaxed) + 1;
        assert!(number < SLOT_COUNT, "the checked memory is spread over too many addresses");
        let assigned = self.window(address).compare_exchange(0, number * SLOT, AcqRel, Acquire);
        TABLE + assigned.err().unwrap_or(number * SLOT)
    }

    fn plane<const BITS: usize>(&self, offset: usize) -> Plane<BITS> {
        // SAFETY: a slot has room for a window's cells, and a page follows the last.
        unsafe { Plane::new((self.start + offset) as *mut u8) }
    }

    #[inline]
    fn first_run<const BITS: usize>(&self, array: usize, range: &Bytes) -> (u8, usize) {
        let (offset, base) = (range.start % WINDOW, range.start - range.start % WINDOW);
        let cells = offset..WINDOW.min(range.end - base);
        let (value, end) = match self.slot(base) {
            Some(slot) => self.plane::<BITS>(slot + array).first_run(&cells),
            None => (0, cells.end),
        };
        (value, base + end)
    }

    #[inline]
    fn fill<const BITS: usize>(&self, array: usize, range: Bytes, value: u8) {
        for piece in pieces(range, WINDOW) {
            let slot = self.slot(piece.start);
            if let Some(slot) = slot.or_else(|| (value != 0).then(|| self.assign_slot(piece.start)))
            {
                self.plane::<BITS>(slot + array)
                    .fill(bytes(piece.start % WINDOW, piece.len()), value);
            }
        }
    }

    #[inline]
    pub fn states(&self, range: Bytes) -> impl Iterator<Item = (Bytes, State)> {
        runs(range, |rest| {
            let (value, end) = self.first_run::<2>(0, rest);
            (State::of(value), end)
        })
    }

    /// The state of 1 to 16 bytes, if they have the same.
    #[inline(always)]
    pub fn uniform(&self, address: usize, len: usize) -> Option<State> {
        let (slot, offset) = (TABLE + self.window(address).load(Acquire), address % WINDOW);
        let cell = self.plane::<2>(slot).uniform(offset, len)?;
        (offset + len <= WINDOW).then(|| State::of(cell))
    }

    /// For bytes that [`Shadow::uniform`] has just found in another state than `Newest`.
    #[inline(always)]
    pub fn set_scalar(&self, address: usize, len: usize, state: State) {
        if let Some(slot) = self.slot(address) {
            self.plane::<2>(slot).fill(bytes(address % WINDOW, len), state as u8);
        }
    }

    /// The parts of `range` that are in this state.
    #[inline]
    pub fn parts(&self, range: Bytes, wanted: State) -> impl Iterator<Item = Bytes> {
        self.states(range).filter_map(move |(run, state)| (state == wanted).then_some(run))
    }

    #[inline]
    pub fn has(&self, range: Bytes, wanted: State) -> bool {
        self.parts(range, wanted).next().is_some()
    }

    #[inline]
    pub fn set(&self, range: Bytes, state: State) {
        self.fill::<2>(0, range, state as u8);
    }

    pub fn marks(&self, range: Bytes) -> impl Iterator<Item = (Bytes, bool)> {
        runs(range, |rest| {
            let (value, end) = self.first_run::<1>(MARKS, rest);
            (value != 0, end)
        })
    }

    pub fn mark(&self, range: Bytes, is_marked: bool) {
        self.fill::<1>(MARKS, range, is_marked.into());
    }

    /// The parts of a device's `range` that a kernel must not use.
    #[inline]
    pub fn flaws(&self, range: Bytes) -> impl Iterator<Item = (Bytes, Flaw)> {
        let first_run = |rest: &Bytes| {
            let (run, state) = self.states(rest.clone()).next().expect("it is not empty");
            let flaws = match state {
                State::Newest | State::Synced => return (None, run.end),
                State::Undefined if !self.has_taint() => return (Some(Flaw::Undefined), run.end),
                State::Undefined => [Flaw::Undefined, Flaw::Tainted],
                State::Stale => [Flaw::Stale, Flaw::Outside],
            };
            let (mark, end) = self.first_run::<1>(MARKS, &run);
            (Some(flaws[usize::from(mark)]), end)
        };
        runs(range, first_run).filter_map(|(run, flaw)| Some((run, flaw?)))
    }

    #[inline]
    pub fn has_taint(&self) -> bool {
        self.header().has_taint.load(Relaxed)
    }

    pub fn set_flaw(&self, range: Bytes, flaw: Flaw) {
        if flaw == Flaw::Tainted {
            self.header().has_taint.store(true, Relaxed);
        }
        let is_marked = matches!(flaw, Flaw::Tainted | Flaw::Outside);
        if is_marked || self.has_taint() {
            self.mark(range.clone(), is_marked);
        }
        let is_stale = matches!(flaw, Flaw::Stale | Flaw::Outside);
        self.set(range, if is_stale { State::Stale } else { State::Undefined });
    }

    /// Takes the undefined and stale bytes of `range` for good ones, since we cannot tell any more.
    pub fn forgive(&self, range: Bytes) {
        for (run, _) in self.flaws(range).filter(|&(_, flaw)| flaw != Flaw::Outside) {
            self.set(run, State::Synced);
        }
    }

    /// Gives the flaws that a copy from `source` to `to` takes along, at their new addresses.
    /// Call it before the copy, and set them after the rest of the destination.
    pub fn carried(&self, source: Bytes, to: usize, code: usize) -> SmallVec<[(Bytes, Flaw); 4]> {
        let mut carried = SmallVec::new();
        for (run, flaw) in self.flaws(source.clone()).filter(|&(_, flaw)| flaw != Flaw::Outside) {
            let landed = moved(&run, source.start, to);
            if flaw != Flaw::Undefined || !is_padding(&run, &source) {
                let origin = self.carry_at(run.start).map_or(run.start, |carry| carry.origin);
                self.header().carries.add(&landed, Carry { origin, code });
            }
            carried.push((landed, if flaw == Flaw::Undefined { flaw } else { Flaw::Tainted }));
        }
        carried
    }

    /// Where the flaw of the byte at `address` was copied from, if that was recently.
    pub fn carry_at(&self, address: usize) -> Option<Carry> {
        self.header().carries.find(address)
    }

    fn writer_cell(&self, slot: usize, address: usize) -> &AtomicU32 {
        // SAFETY: a slot has one for each line of its window.
        unsafe { self.at(slot + WRITERS + address % WINDOW / WRITER_LINE * size_of::<u32>()) }
    }

    pub fn writer(&self, address: usize) -> Writer {
        Writer(self.slot(address).map_or(0, |slot| self.writer_cell(slot, address).load(Relaxed)))
    }

    /// Sets the writer of each line of `range`, given its first address there.
    #[inline]
    pub fn set_writers(&self, range: Bytes, writer: impl Fn(usize) -> Writer) {
        for Bytes { start, .. } in pieces(range, WRITER_LINE) {
            self.set_writer(start, writer(start));
        }
    }

    #[inline(always)]
    pub fn set_writer(&self, address: usize, writer: Writer) {
        let slot = self.slot(address).unwrap_or_else(|| self.assign_slot(address));
        self.writer_cell(slot, address).store(writer.0, Relaxed);
    }

    /// Zeroes all about `range` and the 64 KiB around it, and gives their memory back.
    pub fn release(&self, range: Bytes) {
        self.discard_arrays(range, &ARRAYS);
    }

    fn discard_arrays(&self, range: Bytes, arrays: &[(usize, usize)]) {
        for piece in pieces(range, WINDOW) {
            let Some(slot) = self.slot(piece.start) else { continue };
            let cells = bytes(piece.start % WINDOW, piece.len());
            for &(array, per_byte) in arrays {
                let first = cells.start / per_byte / PAGE * PAGE;
                self.discard(
                    self.start + slot + array + first,
                    cells.end.div_ceil(per_byte) - first,
                );
            }
        }
    }

    /// Zeroes the states of `range`, and gives back the memory that is only about it.
    pub fn clear(&self, range: Bytes) {
        /// What one page of the sparsest array is about.
        const UNIT: usize = PAGE * WRITER_LINE / size_of::<u32>();
        let inner = range.start.next_multiple_of(UNIT)..range.end / UNIT * UNIT;
        if inner.is_empty() {
            return self.set(range, State::Newest);
        }
        self.set(range.start..inner.start, State::Newest);
        self.set(inner.end..range.end, State::Newest);
        self.discard_arrays(inner, &ARRAYS[..2]);
    }

    fn discard(&self, start: usize, len: usize) {
        // SAFETY: the pages are the file's, where zeroes are valid everywhere.
        unsafe {
            if madvise(start as *mut _, len.next_multiple_of(PAGE), Advice::LinuxRemove).is_err() {
                (start as *mut u8).write_bytes(0, len);
            }
        }
    }
}
