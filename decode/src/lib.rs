//! Turns the compiler's tables, arrays and bits into the runtime's types.
//!
//! It exports no C symbol and never ends the process: bad input comes back as an [`Error`].

mod cache;
pub mod descriptor;
pub mod items;
pub mod mapper;
mod problem;
pub mod strided;
pub mod strings;

pub use cache::AddressCache;
pub use problem::{Doubt, Error, Flaw, Notice, Result};

/// `count` elements from `start`, which may be null if there are none.
///
/// # Safety
/// As for [`std::slice::from_raw_parts`].
pub unsafe fn slice<'a, T>(start: *const T, count: usize) -> &'a [T] {
    // SAFETY: as this function requires.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, count) } }
}
