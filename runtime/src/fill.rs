//! Splits a fill of bytes into what a device can do.

use crate::{DeviceAddr, DeviceSpan};

const WORD: usize = size_of::<u32>();

/// A byte range as an aligned run of words and the bytes on either side of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FillPlan {
    /// Up to three bytes before the first aligned word.
    pub head: DeviceSpan,
    /// Whole, aligned words.
    pub words: DeviceSpan,
    /// Up to three bytes after the last whole word.
    pub tail: DeviceSpan,
}

impl FillPlan {
    /// Plans the fill of `span`.
    pub fn new(span: DeviceSpan) -> Self {
        let head_len = (span.start().0.wrapping_neg() % WORD).min(span.len());
        let head = span.start().span(head_len);
        let words = head.end().span((span.len() - head_len) / WORD * WORD);
        Self { head, words, tail: DeviceSpan::between(words.end(), span.end()) }
    }

    /// The start and number of the words, if there are any.
    pub fn word_fill(&self) -> Option<(DeviceAddr, usize)> {
        (!self.words.is_empty()).then(|| (self.words.start(), self.words.len() / WORD))
    }

    /// The edges that have bytes.
    pub fn edges(&self) -> impl Iterator<Item = DeviceSpan> {
        [self.head, self.tail].into_iter().filter(|edge| !edge.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    quickcheck::quickcheck! {
        fn the_parts_tile_the_range(start: usize, len: usize) -> bool {
            let span = DeviceAddr(start).span(len);
            let FillPlan { head, words, tail } = FillPlan::new(span);
            [span.start(), head.end(), words.end(), tail.end()]
                == [head.start(), words.start(), tail.start(), span.end()]
        }

        fn words_are_aligned_and_edges_small(start: usize, len: u8) -> bool {
            let plan = FillPlan::new(DeviceAddr(start).span(len.into()));
            let whole = |(start, count): (DeviceAddr, usize)| {
                start.0 % 4 == 0 && count * 4 == plan.words.len()
            };
            plan.word_fill().is_none_or(whole) && plan.edges().all(|edge| edge.len() < 4)
        }
    }
}
