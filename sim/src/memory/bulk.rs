//! Fills and first touches of ranges so large that one core would be the limit.
//!
//! The helper threads touch only device memory. A bad host pointer must fault on its caller's thread.

use std::arch::x86_64::{__m128i, _mm_set1_epi8, _mm_sfence, _mm_stream_si128};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use offsim_process::memory::PAGE;
use offsim_process::thread::Thread;
use rustix::mm::{Advice, madvise};

use crate::CpuSet;

/// What a thread takes at a time.
const PIECE: usize = 1 << 20;
/// With less to do, a thread does not earn its start.
const BYTES_PER_THREAD: usize = 4 << 20;
/// More only contend for the memory bus.
const MAX_THREADS: usize = 8;
const HELPER_STACK: usize = 256 << 10;
/// A larger fill would only push everything else out of the cache.
const LARGEST_CACHED_FILL: usize = 32 << 20;
/// How far ahead small blocks get their pages.
pub const READY_AHEAD: usize = 64 << 10;

/// Calls `work` on the pieces of `range`, on as many threads as it is worth.
fn share_out(range: Range<usize>, work: impl Fn(Range<usize>) + Sync) {
    let wanted = (range.len() / BYTES_PER_THREAD).min(MAX_THREADS);
    if wanted < 2 {
        return work(range);
    }
    let next = AtomicUsize::new(range.start / PIECE * PIECE);
    let take_pieces = || {
        let starts = std::iter::repeat_with(|| next.fetch_add(PIECE, Ordering::Relaxed));
        for start in starts.take_while(|&start| start < range.end) {
            work(start.max(range.start)..range.end.min(start + PIECE));
        }
    };
    // SAFETY: each is joined below, and nothing here panics. One that cannot start is not missed.
    let spawn = |_| unsafe { Thread::spawn(HELPER_STACK, Box::new(&take_pieces)) }.ok();
    let threads = wanted.min(CpuSet::of_this_thread().count() as usize);
    let helpers: Vec<_> = (1..threads).filter_map(spawn).collect();
    take_pieces();
    helpers.into_iter().for_each(Thread::join);
}

/// Gives pages to a range of the view that is about to be written, for less than a fault each.
pub fn populate(view: usize, len: usize) {
    share_out(view / PAGE * PAGE..view + len, |piece| {
        // SAFETY: it changes no byte. If Linux is too old for it, the writes fault the pages in.
        let _ = unsafe { madvise(piece.start as *mut _, piece.len(), Advice::LinuxPopulateWrite) };
    });
}

/// # Safety
/// The range is writable device memory.
#[inline]
pub unsafe fn fill(start: *mut u8, byte: u8, len: usize) {
    // SAFETY: as this function requires.
    unsafe {
        if len < 2 * BYTES_PER_THREAD {
            start.write_bytes(byte, len)
        } else {
            fill_large(start as usize..start as usize + len, byte)
        }
    }
}

/// # Safety
/// As for [`fill`].
unsafe fn fill_large(range: Range<usize>, byte: u8) {
    let is_cached = range.len() <= LARGEST_CACHED_FILL;
    // SAFETY: each piece lies in the range.
    share_out(range, |piece| unsafe {
        match is_cached {
            true => (piece.start as *mut u8).write_bytes(byte, piece.len()),
            false => fill_around_cache(piece, byte),
        }
    });
}

/// # Safety
/// As for [`fill`].
unsafe fn fill_around_cache(range: Range<usize>, byte: u8) {
    const LINE: usize = 64;
    let first = range.start.next_multiple_of(LINE).min(range.end);
    let last = (range.end / LINE * LINE).max(first);
    // SAFETY: the three parts tile the range, the middle one is aligned, and every x86-64 has
    // these instructions. The fence orders the stores before the thread's end or return.
    unsafe {
        (range.start as *mut u8).write_bytes(byte, first - range.start);
        for line in (first..last).step_by(LINE) {
            for part in 0..LINE / size_of::<__m128i>() {
                _mm_stream_si128((line as *mut __m128i).add(part), _mm_set1_epi8(byte as i8));
            }
        }
        _mm_sfence();
        (last as *mut u8).write_bytes(byte, range.end - last);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fill_sets_exactly_its_bytes() {
        let mut bytes = vec![0u8; LARGEST_CACHED_FILL + 2 * PIECE];
        let ranges =
            [(3, 61), (1, 2 * BYTES_PER_THREAD + 2), (67, LARGEST_CACHED_FILL + PIECE + 5)];
        for (start, len) in ranges {
            bytes.fill(0);
            // SAFETY: the range lies in the vector.
            unsafe { fill(bytes.as_mut_ptr().add(start), 7, len) };
            let expected = [vec![0; start], vec![7; len], vec![0; bytes.len() - start - len]];
            assert!(bytes == expected.concat(), "{len} bytes at {start}");
        }
    }
}
