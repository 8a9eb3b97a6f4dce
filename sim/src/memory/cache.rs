//! What one GPU's closure kernels hold of coarse-grained memory.
//!
//! It keeps every byte that they have read until they acquire, and every byte that they have
//! written until they release.

use std::collections::BTreeMap;
use std::ops::Range;

const LINE: usize = u64::BITS as usize;
const LINES_PER_CHUNK: usize = 16;
const CHUNK: usize = LINE * LINES_PER_CHUNK;

#[derive(Clone, Copy)]
struct Line {
    bytes: [u8; LINE],
    /// A bit for each byte that it has.
    held: u64,
}

/// Some bytes, by the address at which this process reaches them, so that aliases share them.
#[derive(Default)]
struct Sparse(BTreeMap<usize, Box<[Line; LINES_PER_CHUNK]>>);

#[derive(Default)]
pub struct Cache {
    read: Sparse,
    /// Over `read`.
    written: Sparse,
    /// How many kernels have started and not ended.
    pub kernels: usize,
}

fn mask(offsets: &Range<usize>) -> u64 {
    u64::MAX >> (LINE - offsets.len()) << offsets.start
}

/// The offsets of each run of set bits.
fn runs(mut bits: u64) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let first = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        let run = first..first + (bits >> first).trailing_ones() as usize;
        bits &= !mask(&run);
        Some(run)
    })
}

/// The lines that hold `len` bytes from `start`, with the mask of those bytes in each.
fn lines(start: usize, len: usize) -> impl Iterator<Item = (usize, u64)> {
    let addresses = (start / LINE * LINE..start + len).step_by(LINE).filter(move |_| len > 0);
    addresses.map(move |at| (at, mask(&(start.saturating_sub(at)..LINE.min(start + len - at)))))
}

impl Sparse {
    fn line(&self, address: usize) -> Option<&Line> {
        self.0.get(&(address / CHUNK)).map(|chunk| &chunk[address % CHUNK / LINE])
    }

    fn line_mut(&mut self, address: usize) -> &mut Line {
        let empty = || Box::new([Line { bytes: [0; LINE], held: 0 }; LINES_PER_CHUNK]);
        &mut self.0.entry(address / CHUNK).or_insert_with(empty)[address % CHUNK / LINE]
    }

    fn put(&mut self, start: usize, bytes: &[u8]) {
        for (address, wanted) in lines(start, bytes.len()) {
            let line = self.line_mut(address);
            for run in runs(wanted) {
                line.bytes[run.clone()]
                    .copy_from_slice(&bytes[address + run.start - start..][..run.len()]);
            }
            line.held |= wanted;
        }
    }

    /// Copies out those of the bytes from `start` that it has.
    fn get(&self, start: usize, into: &mut [u8]) {
        for (address, wanted) in lines(start, into.len()) {
            let Some(line) = self.line(address) else { continue };
            for run in runs(wanted & line.held) {
                into[address + run.start - start..][..run.len()].copy_from_slice(&line.bytes[run]);
            }
        }
    }

    fn forget(&mut self, start: usize, len: usize) {
        for (&index, chunk) in self.0.range_mut(start / CHUNK..(start + len).div_ceil(CHUNK)) {
            let (first, end) = (start.max(index * CHUNK), (start + len).min((index + 1) * CHUNK));
            for (address, unwanted) in lines(first, end - first) {
                chunk[address % CHUNK / LINE].held &= !unwanted;
            }
        }
    }
}

impl Cache {
    /// Takes in those of the bytes that it does not have.
    ///
    /// # Safety
    /// They are readable, and nothing is writing them.
    pub unsafe fn fetch(&mut self, start: *const u8, len: usize) {
        for (address, wanted) in lines(start as usize, len) {
            let line = self.read.line_mut(address);
            for run in runs(wanted & !line.held) {
                let source = (address + run.start) as *const u8;
                // SAFETY: the run is among the bytes.
                line.bytes[run.clone()]
                    .copy_from_slice(unsafe { std::slice::from_raw_parts(source, run.len()) });
            }
            line.held |= wanted;
        }
    }

    /// # Safety
    /// As for [`Cache::fetch`].
    pub unsafe fn read(&mut self, start: *const u8, into: &mut [u8]) {
        // SAFETY: as this function requires.
        unsafe { self.fetch(start, into.len()) };
        self.read.get(start as usize, into);
        self.written.get(start as usize, into);
    }

    pub fn write(&mut self, start: *mut u8, bytes: &[u8]) {
        self.written.put(start as usize, bytes);
    }

    /// Gives each run of written bytes to `store`, with its address.
    pub fn release(&mut self, mut store: impl FnMut(*mut u8, &[u8])) {
        for (index, chunk) in std::mem::take(&mut self.written.0) {
            for (address, line) in (index * CHUNK..).step_by(LINE).zip(&*chunk) {
                for run in runs(line.held) {
                    let (start, bytes) = (address + run.start, &line.bytes[run]);
                    store(start as *mut u8, bytes);
                    self.read.put(start, bytes);
                }
            }
        }
    }

    /// Forgets all but the bytes that it has yet to release.
    pub fn acquire(&mut self) {
        self.read.0.clear();
    }

    /// Forgets bytes that are going away, written or not.
    pub fn forget(&mut self, start: *const u8, len: usize) {
        self.read.forget(start as usize, len);
        self.written.forget(start as usize, len);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), ..Default::default() })]

        #[test]
        fn a_release_stores_exactly_the_written_bytes(
            writes in prop::collection::vec((0..2000usize, 1..1000usize, 1..=u8::MAX), 0..6),
        ) {
            let (mut memory, mut expected, mut cache) = ([0u8; 3000], [0u8; 3000], Cache::default());
            let start = memory.as_mut_ptr();
            for (offset, len, byte) in writes {
                cache.write(start.wrapping_add(offset), &vec![byte; len]);
                expected[offset..offset + len].fill(byte);
            }
            let mut seen = [0; 3000];
            // SAFETY: every range lies in `memory`, which is reached only through `start`.
            unsafe {
                cache.read(start, &mut seen);
                prop_assert_eq!((seen, *start.cast::<[u8; 3000]>()), (expected, [0; 3000]));
                cache.release(|at, bytes| {
                    assert!(!bytes.contains(&0));
                    at.copy_from(bytes.as_ptr(), bytes.len());
                });
            }
            prop_assert_eq!(memory, expected);
        }
    }
}
