//! Ranges of addresses, and the program's bytes in them.

use offsim_instrument::hooks::SIGNATURE;
use offsim_process::memory::{PAGE, is_readable};

/// Of either side: the host's and the devices' addresses never meet.
pub type Bytes = std::ops::Range<usize>;

/// No program has any beyond. An access that reaches there has a wild length, and is about to fault.
pub const ADDRESSES: Bytes = 0..1 << 47;

pub fn bytes(start: usize, len: usize) -> Bytes {
    start..start.saturating_add(len)
}

pub fn common(a: &Bytes, b: &Bytes) -> Bytes {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}

pub fn overlap(a: &Bytes, b: &Bytes) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

pub fn covers(outer: &Bytes, inner: &Bytes) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

/// `part` of what starts at `from`, as a part of what starts at `to`.
pub fn moved(part: &Bytes, from: usize, to: usize) -> Bytes {
    bytes(to.wrapping_add(part.start.wrapping_sub(from)), part.len())
}

/// Splits `range` at each multiple of `unit`.
pub fn pieces(range: Bytes, unit: usize) -> impl Iterator<Item = Bytes> {
    let mut start = range.start;
    std::iter::from_fn(move || {
        let piece = start..range.end.min((start / unit + 1).saturating_mul(unit));
        start = piece.end;
        (!piece.is_empty()).then_some(piece)
    })
}

/// # Safety
/// The range is readable, and the result is dropped before the program goes on. If other threads
/// write it meanwhile, that is the program's race and gives arbitrary bytes.
pub unsafe fn content<'a>(range: &Bytes) -> &'a [u8] {
    match range.len() {
        0 => &[],
        // SAFETY: as this function requires.
        len => unsafe { std::slice::from_raw_parts(range.start as *const u8, len) },
    }
}

/// Visits `range` in parts, each with as many copies of `byte`.
pub fn as_filled(range: Bytes, byte: u8, mut visit: impl FnMut(Bytes, &[u8])) {
    const PART: usize = 1024;
    let pattern = [byte; PART];
    pieces(range, PART).for_each(|part| visit(part.clone(), &pattern[..part.len()]));
}

/// The words of a variable, among which are its pointers.
///
/// # Safety
/// It is readable.
pub unsafe fn words_of(variable: &Bytes) -> impl Iterator<Item = usize> {
    // SAFETY: as this function requires.
    unsafe { content(variable) }.as_chunks().0.iter().copied().map(usize::from_ne_bytes)
}

/// Whether the function at `address` has hooks.
pub fn is_checked_function(address: usize) -> bool {
    let Some(start) = address.checked_sub(SIGNATURE.len()) else { return false };
    // Code is readable, but what lies before its page need not be.
    (address % PAGE >= SIGNATURE.len() || is_readable(start, SIGNATURE.len()))
        // SAFETY: as just established.
        && unsafe { content(&(start..address)) } == SIGNATURE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_tile_the_range() {
        assert_eq!(pieces(5..21, 8).collect::<Vec<_>>(), [5..8, 8..16, 16..21]);
        assert_eq!(pieces(8..8, 8).count(), 0);
        assert_eq!(pieces(usize::MAX - 3..usize::MAX, 8).count(), 1);
    }
}
