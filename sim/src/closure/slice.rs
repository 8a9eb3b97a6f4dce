//! A typed range of memory, as kernels and copies name it.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use offsim_runtime::{DeviceAddr, DeviceSpan};

/// So many `T` from an address. Like a raw pointer it owns nothing and can dangle, but every use
/// of it is checked.
pub struct Slice<T> {
    address: DeviceAddr,
    len: usize,
    element: PhantomData<fn() -> T>,
}

impl<T> Slice<T> {
    /// `len` elements from any address.
    pub fn new(address: DeviceAddr, len: usize) -> Self {
        Self { address, len, element: PhantomData }
    }

    /// Where it starts.
    pub fn address(self) -> DeviceAddr {
        self.address
    }

    /// The number of elements.
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether it has none.
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// Its bytes.
    pub fn span(self) -> DeviceSpan {
        self.address.span(self.len.saturating_mul(size_of::<T>()))
    }

    /// The elements in `range`.
    ///
    /// # Panics
    /// If the range is not within it.
    #[track_caller]
    pub fn part(self, range: impl RangeBounds<usize>) -> Self {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len,
        };
        assert!(start <= end && end <= self.len, "{start}..{end} is not within 0..{}", self.len);
        Self::new(self.address + start.wrapping_mul(size_of::<T>()), end - start)
    }
}

impl<T> Clone for Slice<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Slice<T> {}

impl<T> fmt::Debug for Slice<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}; {}] at {}", std::any::type_name::<T>(), self.len, self.address)
    }
}
