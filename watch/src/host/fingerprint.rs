//! Notices that code without hooks has written host data.
//!
//! Each line has a hash that is linear in its bytes, so a store with a hook adds its difference, and
//! the hash goes on matching. Any other write spoils it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::bytes::{Bytes, common, content, moved, pieces};

const LINE: usize = 512;
const WORD: usize = size_of::<u32>();

/// Odd, so that no change of one word goes unnoticed.
const WEIGHTS: [u64; LINE / WORD] = {
    let (mut weights, mut index) = ([0; _], 0);
    while index < weights.len() {
        let mixed = (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mixed = (mixed ^ mixed >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        weights[index] = (mixed ^ mixed >> 29) | 1;
        index += 1;
    }
    weights
};

/// The share in its line's hash of `data`, which stands at `address`.
#[inline]
fn weigh(address: usize, data: &[u8]) -> u64 {
    let offset = address % LINE;
    let (head, rest) = data.split_at(data.len().min(offset.wrapping_neg() % WORD));
    let (words, tail) = rest.as_chunks::<WORD>();
    let weights = &WEIGHTS[offset.div_ceil(WORD)..];
    let words = words
        .iter()
        .zip(weights)
        .map(|(&word, &weight)| weight.wrapping_mul(u32::from_le_bytes(word).into()));
    let edges = (offset..).zip(head).chain((offset + data.len() - tail.len()..).zip(tail));
    let edges = edges
        .map(|(at, &byte)| WEIGHTS[at / WORD].wrapping_mul(u64::from(byte) << (at % WORD * 8)));
    words.fold(edges.fold(0, u64::wrapping_add), u64::wrapping_add)
}

/// The hash of a line that was never taken is 0, and matches nothing.
fn hash(address: usize, data: &[u8]) -> u64 {
    weigh(address, data).wrapping_add(WEIGHTS[0] << 1)
}

pub struct Fingerprint {
    range: Bytes,
    lines: Box<[AtomicU64]>,
}

impl Fingerprint {
    pub fn blank(range: Bytes) -> Self {
        let count = range.end.div_ceil(LINE) - range.start / LINE;
        // SAFETY: zero is a valid hash.
        Self { range, lines: unsafe { Box::new_zeroed_slice(count).assume_init() } }
    }

    /// Of `range` once it holds `data`.
    pub fn of(range: Bytes, data: &[u8]) -> Self {
        let fingerprint = Self::blank(range.clone());
        for (line, cell) in fingerprint.lines(&range) {
            cell.store(hash(line.start, &data[moved(&line, range.start, 0)]), Relaxed);
        }
        fingerprint
    }

    pub fn range(&self) -> Bytes {
        self.range.clone()
    }

    #[inline]
    fn cell(&self, address: usize) -> &AtomicU64 {
        &self.lines[address / LINE - self.range.start / LINE]
    }

    /// The whole of each line that `part` has a byte of.
    fn lines(&self, part: &Bytes) -> impl Iterator<Item = (Bytes, &AtomicU64)> {
        let whole = part.start / LINE * LINE..part.end.next_multiple_of(LINE);
        pieces(common(&whole, &self.range), LINE).map(|line| (line.clone(), self.cell(line.start)))
    }

    /// # Safety
    /// `part` is readable. The rest of its lines are in the same pages.
    pub unsafe fn retake(&self, part: &Bytes) {
        for (line, cell) in self.lines(part) {
            // SAFETY: as this function requires.
            cell.store(hash(line.start, unsafe { content(&line) }), Relaxed);
        }
    }

    /// Takes the lines that have no hash yet, if `is_readable` says that all of the range is.
    pub fn complete(&self, is_readable: impl FnOnce() -> bool) {
        let mut blank =
            self.lines(&self.range).filter(|(_, cell)| cell.load(Relaxed) == 0).peekable();
        if blank.peek().is_some() && is_readable() {
            // SAFETY: as just established.
            blank.for_each(|(line, _)| unsafe { self.retake(&line) });
        }
    }

    /// Notes that `part`, which holds `old`, is about to hold `new`.
    #[inline]
    pub fn replace(&self, part: &Bytes, old: &[u8], new: &[u8]) {
        for piece in pieces(part.clone(), LINE) {
            let weight = |data: &[u8]| weigh(piece.start, &data[moved(&piece, part.start, 0)]);
            self.add(piece.start, weight(new).wrapping_sub(weight(old)));
        }
    }

    /// The same for an aligned scalar.
    #[inline(always)]
    pub fn replace_scalar<const LEN: usize>(&self, address: usize, old: [u8; LEN], new: [u8; LEN]) {
        let weights = [address, address + WORD].map(|at| WEIGHTS[at % LINE / WORD]);
        let weight = |scalar: [u8; LEN]| {
            let mut padded = [0; size_of::<u64>()];
            padded[..LEN].copy_from_slice(&scalar);
            let value = u64::from_le_bytes(padded) << (address % WORD * 8);
            let [low, high] = [value & u64::from(u32::MAX), value >> u32::BITS];
            weights[0].wrapping_mul(low).wrapping_add(weights[1].wrapping_mul(high))
        };
        self.add(address, weight(new).wrapping_sub(weight(old)));
    }

    /// Two threads that meet in one line may spoil it, which costs less than a locked addition.
    #[inline(always)]
    fn add(&self, address: usize, difference: u64) {
        let cell = self.cell(address);
        cell.store(cell.load(Relaxed).wrapping_add(difference), Relaxed);
    }

    /// Visits the lines of `part` that were written unseen, and takes them anew.
    ///
    /// # Safety
    /// As for [`Fingerprint::retake`].
    pub unsafe fn verify(&self, part: &Bytes, mut spoiled: impl FnMut(Bytes)) {
        for (line, cell) in self.lines(part) {
            // SAFETY: as this function requires.
            let now = hash(line.start, unsafe { content(&line) });
            if cell.load(Relaxed) != now {
                cell.store(now, Relaxed);
                spoiled(line);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bytes::bytes;

    #[test]
    fn exactly_the_lines_with_unseen_changes_are_spoiled() {
        fn holds(seen: Vec<(u16, Vec<u8>)>, unseen: Option<u16>, skipped: u8) -> bool {
            let mut memory = vec![0u8; 3 * LINE];
            let data = &mut memory[skipped.into()..];
            let range = bytes(data.as_mut_ptr() as usize, data.len());
            let fingerprint = Fingerprint::of(range.clone(), data);
            for (offset, new) in seen {
                let part = bytes(usize::from(offset) % (data.len() - new.len()), new.len());
                let (at, old) = (moved(&part, 0, range.start), &data[part.clone()]);
                let is_aligned = at.start.is_multiple_of(new.len().max(1));
                match (old, &new[..]) {
                    (&[a], &[b]) => fingerprint.replace_scalar(at.start, [a], [b]),
                    _ if new.len() == 8 && is_aligned => {
                        let [old, new] = [old, &new].map(|it| <[u8; 8]>::try_from(it).unwrap());
                        fingerprint.replace_scalar(at.start, old, new);
                    }
                    _ => fingerprint.replace(&at, old, &new),
                }
                data[part].copy_from_slice(&new);
            }
            let unseen = unseen.map(|offset| usize::from(offset) % data.len());
            unseen.inspect(|&offset| data[offset] ^= 0x80);
            let (range, mut spoiled) = (bytes(data.as_ptr() as usize, data.len()), Vec::new());
            // SAFETY: the range is `data`.
            unsafe { fingerprint.verify(&range, |line| spoiled.push(line.start / LINE)) };
            spoiled.into_iter().eq(unseen.map(|offset| (range.start + offset) / LINE))
        }
        crate::laws::check(holds as fn(_, _, _) -> bool);
    }
}
