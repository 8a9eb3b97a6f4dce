//! Addresses and byte ranges, typed by the address space they belong to.

use std::fmt;
use std::ops::{Add, Sub};

macro_rules! address_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(transparent)]
        pub struct $name(pub usize);

        impl $name {
            /// Whether this is the null pointer.
            pub fn is_null(self) -> bool {
                self.0 == 0
            }

            /// The `len` bytes from here, cut off at the end of the address space.
            pub fn span(self, len: usize) -> Span<Self> {
                Span { start: self, end: Self(self.0.saturating_add(len)) }
            }
        }

        // Wrapping, since the base of an array section can lie anywhere before or after it.
        impl Add<usize> for $name {
            type Output = Self;
            fn add(self, offset: usize) -> Self {
                Self(self.0.wrapping_add(offset))
            }
        }

        impl Sub for $name {
            type Output = usize;
            fn sub(self, origin: Self) -> usize {
                self.0.wrapping_sub(origin.0)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:#x}", self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({self})", stringify!($name))
            }
        }
    };
}

address_type! {
    /// An address as host code uses it.
    HostAddr
}

address_type! {
    /// An address as a kernel uses it.
    DeviceAddr
}

impl HostAddr {
    /// The address of `pointer`.
    pub fn of<T: ?Sized>(pointer: *const T) -> Self {
        Self(pointer.cast::<u8>() as usize)
    }

    /// The address as a pointer.
    pub fn as_ptr(self) -> *mut u8 {
        self.0 as *mut u8
    }
}

/// The bytes from `start` up to, and without, `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span<A> {
    start: A,
    end: A,
}

/// A range of host memory.
pub type HostSpan = Span<HostAddr>;
/// A range of device memory.
pub type DeviceSpan = Span<DeviceAddr>;

impl<A: Copy + Ord + Sub<Output = usize>> Span<A> {
    /// The bytes between two addresses; none if `end` comes first.
    pub fn between(start: A, end: A) -> Self {
        Self { start, end: end.max(start) }
    }

    /// The first byte.
    pub fn start(self) -> A {
        self.start
    }

    /// One past the last byte.
    pub fn end(self) -> A {
        self.end
    }

    /// The number of bytes.
    pub fn len(self) -> usize {
        self.end - self.start
    }

    /// Whether there are no bytes.
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    /// Whether `address` is one of the bytes.
    pub fn contains(self, address: A) -> bool {
        self.start <= address && address < self.end
    }

    /// Whether all of `other` lies inside.
    pub fn covers(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    /// The bytes that both have.
    pub fn intersection(self, other: Self) -> Self {
        Self::between(self.start.max(other.start), self.end.min(other.end))
    }

    /// How far `address` is from the nearest byte.
    pub fn distance_to(self, address: A) -> usize {
        if address < self.start {
            self.start - address
        } else if address >= self.end {
            (address - self.end).saturating_add(1)
        } else {
            0
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    crate::laws::laws! {
        fn intersection_holds_exactly_the_common_bytes(a: (u8, u8), b: (u8, u8), at: u8) -> bool {
            let span = |(start, len): (u8, u8)| HostAddr(start.into()).span(len.into());
            let (a, b, at) = (span(a), span(b), HostAddr(at.into()));
            a.intersection(b).contains(at) == (a.contains(at) && b.contains(at))
        }

        fn a_span_covers_another_exactly_if_it_has_its_bytes(a: (u8, u8), b: (u8, u8)) -> bool {
            let span = |(start, len): (u8, u8)| HostAddr((start % 8).into()).span(1 + usize::from(len % 8));
            let (a, b) = (span(a), span(b));
            a.covers(b) == (0..b.len()).all(|offset| a.contains(b.start() + offset))
        }

        fn the_distance_is_to_the_nearest_byte(start: u8, len: u8, at: u8) -> bool {
            let (start, len, at) = (usize::from(start % 8), 1 + usize::from(len % 8), usize::from(at % 20));
            let nearest = (start..start + len).map(|byte| byte.abs_diff(at)).min();
            Some(HostAddr(start).span(len).distance_to(HostAddr(at))) == nearest
        }

        fn a_span_never_wraps(start: usize, len: usize) -> bool {
            let span = HostAddr(start).span(len);
            span.start() <= span.end() && span.len() <= len
        }
    }
}
