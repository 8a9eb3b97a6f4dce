//! Turns the compiler's tables, arrays and bits into the runtime's types.

pub mod descriptor;
pub mod items;
pub mod mapper;
mod strided;

/// `count` elements from `start`, which may be null if there are none.
///
/// # Safety
/// As for [`std::slice::from_raw_parts`].
pub unsafe fn slice<'a, T>(start: *const T, count: usize) -> &'a [T] {
    // SAFETY: as this function requires.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, count) } }
}
