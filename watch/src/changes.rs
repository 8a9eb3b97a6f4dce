//! Tells where two versions of some bytes differ in a way that matters.
//!
//! The two sides of a mapping rightly hold different pointers, whether they were attached or set by
//! hand. So a pointer is never a change.

use crate::bytes::{ADDRESSES, Bytes, bytes, moved, pieces};

const WORD: usize = size_of::<usize>();
/// Where devices, libraries and most heaps lie, and few numbers do.
const LIKELY_ADDRESSES: Bytes = 1 << 44..ADDRESSES.end;

/// How exactly changes are told.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grain {
    Byte,
    /// The aligned word around each, which gives far fewer runs.
    Word,
}

fn address_in(value: &[u8]) -> Option<usize> {
    Some(usize::from_ne_bytes(value.try_into().ok()?)).filter(|it| LIKELY_ADDRESSES.contains(it))
}

/// Whether a scalar looks like a pointer.
#[inline]
pub fn is_pointer(value: &[u8]) -> bool {
    address_in(value).is_some()
}

/// Whether a scalar's two versions differ.
#[inline(always)]
pub fn is_change(old: &[u8], new: &[u8]) -> bool {
    old != new && !is_pointer(old) && !is_pointer(new)
}

/// Visits the runs of changes in the bytes from `start` on.
pub fn for_each_change(
    start: usize,
    old: &[u8],
    new: &[u8],
    grain: Grain,
    mut visit: impl FnMut(Bytes),
) {
    if old == new {
        return;
    }
    // Here a word may be two integers, so more is asked of a pointer.
    let points = |word| {
        address_in(word)
            .zip(crate::shadow::existing())
            .is_some_and(|(it, shadow)| shadow.is_near_use(it))
    };
    let mut run = start..start;
    let mut add = |part: Bytes| {
        if part.start != run.end {
            Some(std::mem::replace(&mut run, part.clone()))
                .filter(|it| !it.is_empty())
                .map(&mut visit);
        }
        run.end = part.end;
    };
    for word in pieces(bytes(start, old.len()), WORD) {
        let (old, new) = (&old[moved(&word, start, 0)], &new[moved(&word, start, 0)]);
        if old.iter().eq(new) || points(old) || points(new) {
            continue;
        }
        match grain {
            Grain::Word => add(word),
            Grain::Byte => {
                let differing = word.zip(old.iter().zip(new)).filter(|(_, (old, new))| old != new);
                differing.for_each(|(address, _)| add(bytes(address, 1)));
            }
        }
    }
    if !run.is_empty() {
        visit(run);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_are_the_bytes_that_differ_or_their_words() {
        fn holds(pairs: Vec<(bool, bool)>, start: u8) -> bool {
            let (old, new): (Vec<u8>, Vec<u8>) =
                pairs.iter().map(|&(a, b)| (a as u8, b as u8)).unzip();
            let all = bytes(start.into(), old.len());
            let differs = |address: usize| old[address - all.start] != new[address - all.start];
            let found = |grain| {
                let mut found = Vec::new();
                for_each_change(all.start, &old, &new, grain, |run| found.extend(run));
                found.into_iter()
            };
            let in_word =
                |address: &usize| all.clone().any(|it| it / WORD == address / WORD && differs(it));
            found(Grain::Byte).eq(all.clone().filter(|&it| differs(it)))
                && found(Grain::Word).eq(all.clone().filter(in_word))
        }
        crate::laws::check(holds as fn(_, _) -> bool);
    }

    #[test]
    fn a_pointer_is_no_change_and_a_number_is() {
        let zero = 0usize.to_ne_bytes();
        assert!(!is_change(&zero, &(&raw const zero as usize).to_ne_bytes()));
        assert!(
            is_change(&zero, &1.5f64.to_ne_bytes())
                && is_change(&zero, &1_800_000_000_000u64.to_ne_bytes())
        );
    }
}
