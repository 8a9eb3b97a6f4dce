//! Splits a fill of bytes into what a device can do.

use crate::device::{Result, Route, Stream};
use crate::{Device, DeviceAddr, DeviceSpan, HostAddr};

const WORD: usize = size_of::<u32>();

/// Each byte as a word. An edge is copied from here, at whatever time its stream gets to it.
static WORDS: [[u8; WORD]; 256] = {
    let (mut words, mut byte) = ([[0; WORD]; 256], 0);
    while byte < words.len() {
        words[byte] = [byte as u8; WORD];
        byte += 1;
    }
    words
};

/// Queues the stores that set exactly the bytes of `span`, which lies in one allocation.
pub fn queue_fill(device: &dyn Device, stream: Stream, span: DeviceSpan, byte: u8) -> Result<()> {
    let (plan, word) = (FillPlan::new(span), &WORDS[usize::from(byte)]);
    if let Some((start, count)) = plan.word_fill() {
        device.fill_words(stream, start, u32::from_ne_bytes(*word), count)?;
    }
    plan.edges().try_for_each(|edge| {
        let route = Route::Upload { from: HostAddr::of(word), to: edge.start() };
        // SAFETY: an edge is shorter than `word`, which is never freed or changed.
        unsafe { device.copy(stream, route, edge.len()) }
    })
}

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

    crate::laws::laws! {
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
