//! Questions about this process's address space.

use std::ops::Range;

use rustix::mm::{MsyncFlags, msync};

/// The size of a page on x86-64.
pub const PAGE: usize = 4096;

/// Whether every page of `len` bytes from `start` is mapped, with any protection.
pub fn is_mapped(start: usize, len: usize) -> bool {
    let Some(end) =
        start.checked_add(len.max(1)).and_then(|end| end.checked_next_multiple_of(PAGE))
    else {
        return false;
    };
    let first = start - start % PAGE;
    // SAFETY: on Linux an asynchronous msync only checks that the range is mapped.
    unsafe { msync(first as *mut _, end - first, MsyncFlags::ASYNC) }.is_ok()
}

/// The readable mappings, in order.
fn readable_mappings() -> Vec<Range<usize>> {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let parse = |line: &str| {
        let (range, rest) = line.split_once(' ')?;
        let (start, end) = range.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        rest.starts_with('r').then_some(range)
    };
    String::from_utf8_lossy(&maps).lines().filter_map(parse).collect()
}

/// The readable mapping that holds `address`.
pub fn readable_mapping_at(address: usize) -> Option<Range<usize>> {
    readable_mappings().into_iter().find(|mapping| mapping.contains(&address))
}

/// Whether all `len` bytes from `start` can be read. Slower than [`is_mapped`].
pub fn is_readable(start: usize, len: usize) -> bool {
    /// Up to so many pages are tried one by one, which is cheaper than listing the mappings.
    const FEW_PAGES: usize = 16;
    let Some(last) = start.checked_add(len.max(1) - 1) else { return false };
    let mut pages = start / PAGE..=last / PAGE;
    let own = std::process::id().cast_signed();
    // A failure proves nothing, as a sandbox may forbid the call.
    if len <= FEW_PAGES * PAGE && pages.all(|page| is_readable_in(own, page * PAGE)) {
        return true;
    }
    let extend = |reached, mapping: Range<usize>| {
        if mapping.contains(&reached) { mapping.end } else { reached }
    };
    readable_mappings().into_iter().fold(start, extend) - start >= len.max(1)
}

/// Whether process `pid` can read the byte at `address`. Safe in a signal handler.
pub fn is_readable_in(pid: i32, address: usize) -> bool {
    let mut byte = 0u8;
    let local = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len: 1 };
    // SAFETY: the kernel writes at most one byte, to `byte`, and checks the remote address.
    unsafe { libc::process_vm_readv(pid, &local, 1, &remote, 1, 0) == 1 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_mapped_from_unmapped() {
        let block = vec![1u8; 3 * PAGE];
        let start = block.as_ptr() as usize;
        assert!(is_mapped(start, block.len()));
        assert!(readable_mapping_at(start).is_some_and(|range| range.contains(&start)));
        assert!(is_readable(start, block.len()) && !is_readable(8, 0));
        assert!(!is_mapped(8, 1));
        assert!(!is_mapped(start, usize::MAX));
        assert!(!is_mapped(start, 1 << 46));
        assert_eq!(readable_mapping_at(8), None);
    }
}
