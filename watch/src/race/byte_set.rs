//! A set of addresses that stays small for long runs and for scattered bytes.

use rustc_hash::FxHashMap;

use crate::bytes::{Bytes, bytes, common, overlap, pieces};
use crate::shadow::plane::{Plane, runs};

const CHUNK: usize = offsim_process::memory::PAGE;
/// With room for a scan past the end.
type Bits = [u8; CHUNK / 8 + Plane::<1>::SLACK];
/// Takes the place of a run's bounds in the encoding.
const SCATTERED: u64 = u64::MAX;

#[derive(Clone)]
enum Chunk {
    Run(u16, u16),
    Scattered(Box<Bits>),
}

#[derive(Clone, Default)]
pub struct ByteSet {
    /// By first address.
    chunks: FxHashMap<usize, Chunk>,
    bounds: Bytes,
    scattered: usize,
}

fn fill(bits: &mut Bits, cells: Bytes) {
    // SAFETY: the array has a cell for each byte of a chunk, and the slack.
    unsafe { Plane::<1>::new(bits.as_mut_ptr()) }.fill(cells, 1);
}

impl Chunk {
    fn runs(&self, within: Bytes) -> impl Iterator<Item = Bytes> {
        let first_run = |rest: &Bytes| match self {
            Self::Run(start, _) if rest.start < usize::from(*start) => {
                (0, rest.end.min((*start).into()))
            }
            Self::Run(_, end) if rest.start < usize::from(*end) => (1, rest.end.min((*end).into())),
            Self::Run(..) => (0, rest.end),
            Self::Scattered(bits) => {
                // SAFETY: as in `fill`, and this only reads.
                unsafe { Plane::<1>::new(bits.as_ptr().cast_mut()) }.first_run(rest)
            }
        };
        runs(within, first_run).filter_map(|(run, bit)| (bit != 0).then_some(run))
    }
}

impl From<Bytes> for ByteSet {
    fn from(range: Bytes) -> Self {
        std::iter::once(range).collect()
    }
}

impl FromIterator<Bytes> for ByteSet {
    fn from_iter<I: IntoIterator<Item = Bytes>>(ranges: I) -> Self {
        let mut set = Self::default();
        ranges.into_iter().for_each(|range| set.insert(range));
        set
    }
}

impl ByteSet {
    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// A range that covers all. It is the smallest, unless the set was decoded or has lost bytes.
    pub fn bounds(&self) -> Bytes {
        self.bounds.clone()
    }

    /// Roughly the memory that it takes.
    pub fn weight(&self) -> usize {
        self.chunks.capacity() * size_of::<(usize, Chunk)>() + self.scattered * size_of::<Bits>()
    }

    fn widen(&mut self, range: &Bytes) {
        self.bounds = match self.bounds.is_empty() {
            true => range.clone(),
            false => self.bounds.start.min(range.start)..self.bounds.end.max(range.end),
        };
    }

    #[inline]
    pub fn insert(&mut self, range: Bytes) {
        // A walk down the columns of a matrix comes here with every element.
        let offset = range.start % CHUNK;
        if (1..=8 - offset % 8).contains(&range.len())
            && let Some(Chunk::Scattered(bits)) = self.chunks.get_mut(&(range.start - offset))
        {
            bits[offset / 8] |= u8::MAX >> (8 - range.len()) << (offset % 8);
            return self.widen(&range);
        }
        self.insert_pieces(range);
    }

    fn insert_pieces(&mut self, range: Bytes) {
        for piece in pieces(range, CHUNK) {
            self.widen(&piece);
            let cells = bytes(piece.start % CHUNK, piece.len());
            let (first, last) = (cells.start as u16, cells.end as u16);
            let chunk =
                self.chunks.entry(piece.start - cells.start).or_insert(Chunk::Run(first, last));
            match chunk {
                Chunk::Run(start, end) if first <= *end && *start <= last => {
                    (*start, *end) = (first.min(*start), last.max(*end));
                }
                &mut Chunk::Run(start, end) => {
                    let mut bits = Box::new([0; _]);
                    fill(&mut bits, start.into()..end.into());
                    fill(&mut bits, cells);
                    *chunk = Chunk::Scattered(bits);
                    self.scattered += 1;
                }
                Chunk::Scattered(bits) => fill(bits, cells),
            }
        }
    }

    /// Removes `range`, and what shares a page with it.
    pub fn remove_around(&mut self, range: &Bytes) {
        let range = common(range, &self.bounds);
        if range.len() / CHUNK < self.chunks.len() {
            pieces(range, CHUNK).for_each(|it| _ = self.chunks.remove(&(it.start / CHUNK * CHUNK)));
        } else {
            self.chunks.retain(|&start, _| !overlap(&bytes(start, CHUNK), &range));
        }
    }

    /// The start of each page of which it has a byte.
    pub fn pages(&self) -> impl Iterator<Item = usize> {
        self.chunks.keys().copied()
    }

    /// In no order, and split at each page.
    pub fn runs(&self) -> impl Iterator<Item = Bytes> {
        self.chunks.iter().flat_map(|(&start, chunk)| {
            chunk.runs(0..CHUNK).map(move |run| start + run.start..start + run.end)
        })
    }

    /// Its lowest address in `range`.
    pub fn first_in(&self, range: &Bytes) -> Option<usize> {
        let range = common(range, &self.bounds);
        let in_piece = |piece: Bytes| {
            let start = piece.start / CHUNK * CHUNK;
            let cells = bytes(piece.start - start, piece.len());
            Some(start + self.chunks.get(&start)?.runs(cells).next()?.start)
        };
        if range.len() / CHUNK < self.chunks.len() {
            return pieces(range, CHUNK).find_map(in_piece);
        }
        self.chunks.keys().filter_map(|&start| in_piece(common(&bytes(start, CHUNK), &range))).min()
    }

    /// The lowest address that both have.
    pub fn first_shared(&self, other: &Self) -> Option<usize> {
        if !overlap(&self.bounds, &other.bounds) {
            return None;
        }
        let mut sets = [self, other];
        sets.sort_by_key(|set| set.chunks.len());
        let in_chunk = |(start, ours): (&usize, &Chunk)| {
            let theirs = sets[1].chunks.get(start)?;
            Some(start + ours.runs(0..CHUNK).find_map(|run| theirs.runs(run).next())?.start)
        };
        sets[0].chunks.iter().filter_map(in_chunk).min()
    }

    pub fn encode(&self, words: &mut Vec<u64>) {
        words.push(self.chunks.len() as u64);
        for (&start, chunk) in &self.chunks {
            words.push(start as u64);
            match chunk {
                &Chunk::Run(start, end) => words.push(u64::from(start) << 16 | u64::from(end)),
                Chunk::Scattered(bits) => {
                    words.push(SCATTERED);
                    words.extend(bits.as_chunks().0.iter().copied().map(u64::from_ne_bytes));
                }
            }
        }
    }

    /// Takes as much of an encoded set as is there.
    pub fn decode(words: &mut impl Iterator<Item = u64>) -> Self {
        let mut set = Self::default();
        for _ in 0..words.next().unwrap_or(0) {
            let (Some(start), Some(shape)) = (words.next(), words.next()) else { break };
            let chunk = if shape == SCATTERED {
                let mut bits: Box<Bits> = Box::new([0; _]);
                for (cell, word) in bits.as_chunks_mut().0.iter_mut().zip(words.by_ref()) {
                    *cell = word.to_ne_bytes();
                }
                set.scattered += 1;
                Chunk::Scattered(bits)
            } else {
                Chunk::Run((shape >> 16) as u16, shape as u16)
            };
            set.widen(&bytes(start as usize, CHUNK));
            set.chunks.insert(start as usize, chunk);
        }
        set
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    type Ranges = Vec<(u16, u8)>;

    fn range((start, len): (u16, u8)) -> Bytes {
        bytes(usize::from(start) % (3 * CHUNK), if len == u8::MAX { CHUNK + 9 } else { len.into() })
    }

    fn build(ranges: Ranges) -> (ByteSet, BTreeSet<usize>) {
        let (mut set, mut model) = (ByteSet::default(), BTreeSet::new());
        for range in ranges.into_iter().take(12).map(range) {
            set.insert(range.clone());
            model.extend(range);
        }
        (set, model)
    }

    #[test]
    fn it_behaves_as_a_set_of_addresses() {
        fn holds(a: Ranges, b: Ranges, within: (u16, u8)) -> bool {
            let ((a, a_model), (b, b_model)) = (build(a), build(b));
            let mut words = Vec::new();
            a.encode(&mut words);
            let decoded = ByteSet::decode(&mut words.into_iter());
            decoded.runs().flatten().collect::<BTreeSet<_>>() == a_model
                && decoded.first_shared(&b) == a_model.intersection(&b_model).next().copied()
                && a.first_in(&range(within)) == a_model.range(range(within)).next().copied()
        }
        crate::laws::check(holds as fn(_, _, _) -> bool);
    }
}
