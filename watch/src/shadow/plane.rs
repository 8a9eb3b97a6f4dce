//! An array of small cells, which threads and processes change without locks.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// Cells of `BITS` bits, the lowest first.
#[derive(Clone, Copy)]
pub struct Plane<const BITS: usize>(*mut u8);

impl<const BITS: usize> Plane<BITS> {
    /// Bytes past the last cell that a scan may read.
    pub const SLACK: usize = size_of::<u64>();
    const PER_BYTE: usize = 8 / BITS;
    const CELL: u8 = (1 << BITS) - 1;

    /// # Safety
    /// Every cell that is used, and `SLACK` bytes more, stay valid for as long as it is.
    pub unsafe fn new(start: *mut u8) -> Self {
        Self(start)
    }

    /// At least 56 bits, from a cell on.
    fn word(self, index: usize) -> u64 {
        // SAFETY: as `new` requires. On x86-64 this reads each byte atomically.
        let word = unsafe { self.0.add(index / Self::PER_BYTE).cast::<u64>().read_unaligned() };
        word >> (index % Self::PER_BYTE * BITS)
    }

    fn repeated(value: u8) -> u64 {
        u64::MAX / u64::from(Self::CELL) * u64::from(value)
    }

    /// The value of 1 to 16 cells, if they have the same.
    #[inline(always)]
    pub fn uniform(self, index: usize, len: usize) -> Option<u8> {
        let word = self.word(index);
        let value = word as u8 & Self::CELL;
        ((word ^ Self::repeated(value)).trailing_zeros() as usize >= len * BITS).then_some(value)
    }

    /// The value of the first cell, and the end of the run of such cells. `range` is not empty.
    #[inline]
    pub fn first_run(self, range: &Range<usize>) -> (u8, usize) {
        let step = 56 / BITS;
        let mut word = self.word(range.start);
        let (value, mut index) = (word as u8 & Self::CELL, range.start);
        loop {
            let equal = ((word ^ Self::repeated(value)).trailing_zeros() as usize / BITS).min(step);
            index += equal;
            if equal < step || index >= range.end {
                return (value, index.min(range.end));
            }
            word = self.word(index);
        }
    }

    #[inline]
    pub fn fill(self, range: Range<usize>, value: u8) {
        let pattern = Self::repeated(value) as u8;
        let (first, last) = (range.start.div_ceil(Self::PER_BYTE), range.end / Self::PER_BYTE);
        let from = |cell: usize| u8::MAX << (cell % Self::PER_BYTE * BITS);
        if first > last {
            return self.change(last, from(range.start) & !from(range.end), pattern);
        }
        if !range.start.is_multiple_of(Self::PER_BYTE) {
            self.change(first - 1, from(range.start), pattern);
        }
        if !range.end.is_multiple_of(Self::PER_BYTE) {
            self.change(last, !from(range.end), pattern);
        }
        // SAFETY: as `new` requires. On x86-64 this writes each byte atomically.
        unsafe {
            match last - first {
                // A scalar's, without the call.
                1 => self.0.add(first).write(pattern),
                2 => self.0.add(first).cast::<[u8; 2]>().write([pattern; 2]),
                len => self.0.add(first).write_bytes(pattern, len),
            }
        }
    }

    fn change(self, index: usize, mask: u8, pattern: u8) {
        // SAFETY: as `new` requires.
        let byte = unsafe { AtomicU8::from_ptr(self.0.add(index)) };
        let changed = |old: u8| Some(old & !mask | pattern & mask).filter(|&new| new != old);
        let _ = byte.try_update(Relaxed, Relaxed, changed);
    }
}

/// The runs of equal values in `range`, given the first of any part of it.
#[inline]
pub fn runs<T>(
    mut range: Range<usize>,
    first_run: impl Fn(&Range<usize>) -> (T, usize),
) -> impl Iterator<Item = (Range<usize>, T)> {
    std::iter::from_fn(move || {
        let (value, end) = (!range.is_empty()).then(|| first_run(&range))?;
        Some((std::mem::replace(&mut range.start, end)..end, value))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agrees_with_an_array<const BITS: usize>(fills: Vec<(u8, u8, u8)>, start: u8) -> bool {
        let (mut memory, mut model) = ([0u8; 256], [0u8; 512]);
        // SAFETY: 512 cells take 128 bytes at most.
        let plane = unsafe { Plane::<BITS>::new(memory.as_mut_ptr()) };
        for (start, len, value) in fills {
            let len = if len % 2 == 0 { len % 9 } else { len };
            let range = usize::from(start)..usize::from(start) + usize::from(len);
            model[range.clone()].fill(value % (1 << BITS));
            plane.fill(range, value % (1 << BITS));
        }
        let few = &model[start.into()..][..1 + usize::from(start % 16)];
        assert_eq!(
            plane.uniform(start.into(), few.len()),
            few.iter().all(|&it| it == few[0]).then_some(few[0])
        );
        let found = runs(start.into()..500, |rest| plane.first_run(rest));
        let wanted = model[start.into()..500].chunk_by(|a, b| a == b);
        found.map(|(run, value)| (run.len(), value)).eq(wanted.map(|run| (run.len(), run[0])))
    }

    #[test]
    fn a_plane_behaves_as_an_array_of_cells() {
        crate::laws::check(agrees_with_an_array::<1> as fn(_, _) -> bool);
        crate::laws::check(agrees_with_an_array::<2> as fn(_, _) -> bool);
    }
}
