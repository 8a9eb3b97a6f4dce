//! What one GPU's closure kernels hold of coarse-grained memory.
//!
//! It keeps every byte that they have read until they acquire, and every byte that they have
//! written until they release.

use std::collections::BTreeMap;

const LINE: usize = u64::BITS as usize;

/// Each mask has a bit for each byte.
struct Line {
    bytes: [u8; LINE],
    valid: u64,
    dirty: u64,
}

/// By the address at which this process reaches the bytes, so that aliases share them.
#[derive(Default)]
pub struct Cache {
    lines: BTreeMap<usize, Line>,
    /// How many kernels have started and not ended.
    pub kernels: usize,
}

/// The lines that hold `len` bytes from `start`, with the offsets of those bytes in each.
fn pieces(start: usize, len: usize) -> impl Iterator<Item = (usize, std::ops::Range<usize>)> {
    let lines = (start / LINE * LINE..start + len).step_by(LINE);
    lines.map(move |line| (line, start.saturating_sub(line)..LINE.min(start + len - line)))
}

impl Cache {
    fn line(&mut self, address: usize) -> &mut Line {
        self.lines.entry(address).or_insert(Line { bytes: [0; LINE], valid: 0, dirty: 0 })
    }

    /// Takes in those of the bytes that it does not have.
    ///
    /// # Safety
    /// They are readable, and nothing is writing them.
    pub unsafe fn fetch(&mut self, start: *const u8, len: usize) {
        for (address, offsets) in pieces(start as usize, len) {
            let line = self.line(address);
            for offset in offsets {
                if line.valid >> offset & 1 == 0 {
                    // SAFETY: it is one of the bytes.
                    line.bytes[offset] = unsafe { ((address + offset) as *const u8).read() };
                    line.valid |= 1 << offset;
                }
            }
        }
    }

    /// # Safety
    /// As for [`Cache::fetch`].
    pub unsafe fn read(&mut self, start: *const u8, mut into: &mut [u8]) {
        // SAFETY: as this function requires.
        unsafe { self.fetch(start, into.len()) };
        for (address, offsets) in pieces(start as usize, into.len()) {
            let part = into.split_off_mut(..offsets.len()).expect("the pieces add up");
            part.copy_from_slice(&self.line(address).bytes[offsets]);
        }
    }

    pub fn write(&mut self, start: *mut u8, mut bytes: &[u8]) {
        for (address, offsets) in pieces(start as usize, bytes.len()) {
            let mask = u64::MAX >> (LINE - offsets.len()) << offsets.start;
            let part = bytes.split_off(..offsets.len()).expect("the pieces add up");
            let line = self.line(address);
            line.bytes[offsets].copy_from_slice(part);
            line.valid |= mask;
            line.dirty |= mask;
        }
    }

    /// Gives each run of written bytes to `store`, with its address.
    pub fn release(&mut self, mut store: impl FnMut(*mut u8, &[u8])) {
        for (&address, line) in &mut self.lines {
            while line.dirty != 0 {
                let first = line.dirty.trailing_zeros() as usize;
                let len = (line.dirty >> first).trailing_ones() as usize;
                store((address + first) as *mut u8, &line.bytes[first..first + len]);
                line.dirty &= !(u64::MAX >> (LINE - len) << first);
            }
        }
    }

    /// Forgets all but the bytes that it has yet to release.
    pub fn acquire(&mut self) {
        self.lines.retain(|_, line| {
            line.valid = line.dirty;
            line.dirty != 0
        });
    }

    /// Forgets bytes that are going away, written or not.
    pub fn forget(&mut self, start: *const u8, len: usize) {
        let (start, end) = (start as usize, start as usize + len);
        for (&address, line) in self.lines.range_mut(start / LINE * LINE..end) {
            for offset in (0..LINE).filter(|offset| (start..end).contains(&(address + offset))) {
                line.valid &= !(1 << offset);
            }
            line.dirty &= line.valid;
        }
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
            writes in prop::collection::vec((0..200usize, 1..100usize, 1..=u8::MAX), 0..6),
        ) {
            let (mut memory, mut expected, mut cache) = ([0u8; 300], [0u8; 300], Cache::default());
            let start = memory.as_mut_ptr();
            for (offset, len, byte) in writes {
                cache.write(start.wrapping_add(offset), &vec![byte; len]);
                expected[offset..offset + len].fill(byte);
            }
            let mut seen = [0; 300];
            // SAFETY: every range lies in `memory`, which is reached only through `start`.
            unsafe {
                cache.read(start, &mut seen);
                prop_assert_eq!((seen, *start.cast::<[u8; 300]>()), (expected, [0; 300]));
                cache.release(|at, bytes| {
                    assert!(!bytes.contains(&0));
                    at.copy_from(bytes.as_ptr(), bytes.len());
                });
            }
            prop_assert_eq!(memory, expected);
        }
    }
}
