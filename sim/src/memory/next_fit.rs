//! Hands out ranges in a circle, so that a freed one is reused as late as possible.

use std::collections::BTreeMap;
use std::ops::Range;

pub struct NextFit {
    bounds: Range<usize>,
    cursor: usize,
    /// From start to end.
    taken: BTreeMap<usize, usize>,
}

impl NextFit {
    pub fn new(bounds: Range<usize>) -> Self {
        Self { cursor: bounds.start, bounds, taken: BTreeMap::new() }
    }

    pub fn take(&mut self, len: usize) -> Option<usize> {
        let start =
            self.gap_from(self.cursor, len).or_else(|| self.gap_from(self.bounds.start, len))?;
        self.cursor = start + len;
        self.taken.insert(start, self.cursor);
        Some(start)
    }

    pub fn give_back(&mut self, start: usize) {
        self.taken.remove(&start);
    }

    /// `from` is not inside a taken range.
    fn gap_from(&self, mut from: usize, len: usize) -> Option<usize> {
        for (&start, &end) in self.taken.range(from..) {
            if start - from >= len {
                return Some(from);
            }
            from = end;
        }
        (self.bounds.end - from >= len).then_some(from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reuses_a_range_only_after_wrapping() {
        let mut space = NextFit::new(100..130);
        assert_eq!([space.take(10), space.take(10)], [Some(100), Some(110)]);
        space.give_back(100);
        assert_eq!(space.take(11), None);
        assert_eq!([space.take(10), space.take(10), space.take(1)], [Some(120), Some(100), None]);
    }
}
