//! The bytes that stand where a program has no business reading.
//!
//! Repeated eight times, each is an address that the processor refuses, so following a pointer
//! read from such memory faults at once and the register tells where it came from.

use std::ops::RangeInclusive;

use offsim_runtime::device::FaultCause;

/// Fresh memory: huge as a float, so that it spoils any result.
const FRESH: RangeInclusive<u8> = 0xf1..=0xfe;
/// Padding: tiny as a float, so that even `+=` changes it.
pub const CANARY: u8 = 0xa5;
/// Freed slab memory: tiny for the same reason.
pub const FREED: u8 = 0xad;

/// The byte for fresh memory under this seed.
pub fn fresh(seed: u64) -> u8 {
    FRESH.start() + (seed % FRESH.len() as u64) as u8
}

/// Explains a malformed address by the register that holds poison, give or take an offset.
pub fn explain(registers: [usize; 16]) -> FaultCause {
    let cause = |register: usize| match register.to_be_bytes() {
        [a, b, c, ..] if a != b || b != c => None,
        [CANARY, ..] => Some(FaultCause::PointerFromOutOfBounds),
        [FREED, ..] => Some(FaultCause::PointerFromFreedMemory),
        [byte, ..] => FRESH.contains(&byte).then_some(FaultCause::PointerNeverWritten),
    };
    registers.into_iter().find_map(cause).unwrap_or(FaultCause::MalformedAddress)
}

/// Bytes of the view. Kernels may be writing to them, so they are never borrowed.
#[derive(Clone, Copy)]
pub struct Bytes {
    start: *mut u8,
    len: usize,
}

impl Bytes {
    /// # Safety
    /// The range lies in an arena's view, which outlives the result.
    pub unsafe fn new(view: usize, len: usize) -> Self {
        Self { start: view as *mut u8, len }
    }

    pub fn fill(self, byte: u8) {
        // SAFETY: the range is mapped, as `new` requires.
        unsafe { super::bulk::fill(self.start, byte, self.len) };
    }

    /// The offset of the first byte that is not `expected`. Mends it and all after it.
    pub fn mend(self, expected: u8) -> Option<usize> {
        // SAFETY: the range is mapped. It equals itself shifted by one only if it is uniform.
        let intact = self.len == 0
            || unsafe {
                *self.start == expected
                    && libc::memcmp(self.start.cast(), self.start.add(1).cast(), self.len - 1) == 0
            };
        if intact {
            return None;
        }
        // SAFETY: every offset is in the range.
        let first = (0..self.len)
            .find(|&offset| unsafe { self.start.add(offset).read_volatile() } != expected);
        self.fill(expected);
        first
    }
}
