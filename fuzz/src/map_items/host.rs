//! The host memory that items name.

use std::cell::Cell;

use arbitrary::{Result, Unstructured};
use offsim_runtime::{HostAddr, HostSpan};

pub const POINTER: usize = size_of::<usize>();
/// Items start in the first half, and are at most half as long. Small, so that they often meet.
pub const SIZE: usize = 256;
/// Before and after the data. No item names it.
const MARGIN: usize = 64;

#[repr(align(64))]
struct Bytes([Cell<u8>; MARGIN + SIZE + MARGIN]);

pub struct Host {
    bytes: Box<Bytes>,
    /// How far its pointers are from being aligned, as in a packed struct.
    skew: usize,
}

impl Host {
    /// Memory full of pointers into itself.
    pub fn new(input: &mut Unstructured<'_>) -> Result<Self> {
        let bytes = Box::new(Bytes(std::array::from_fn(|index| Cell::new(index as u8))));
        let host = Self { bytes, skew: input.int_in_range(0..=POINTER - 1)? };
        let spread = usize::from(input.arbitrary::<u8>()?);
        for slot in 0..SIZE / 2 / POINTER {
            let pointee = host.start() + (slot + 1) * spread % SIZE;
            let cells = &host.bytes.0[MARGIN + host.skew + slot * POINTER..];
            cells.iter().zip(pointee.0.to_ne_bytes()).for_each(|(cell, byte)| cell.set(byte));
        }
        Ok(host)
    }

    fn start(&self) -> HostAddr {
        self.span().start() + MARGIN
    }

    /// With its margins.
    pub fn span(&self) -> HostSpan {
        HostAddr::of(self.bytes.0.as_ptr()).span(self.bytes.0.len())
    }

    /// Where an item may start.
    pub fn any_address(&self, input: &mut Unstructured<'_>) -> Result<usize> {
        Ok(self.start().0 + input.int_in_range(0..=SIZE / 2 - 1)?)
    }

    /// Where a pointer is.
    pub fn any_pointer(&self, input: &mut Unstructured<'_>) -> Result<usize> {
        Ok(self.start().0 + self.skew + POINTER * input.int_in_range(0..=SIZE / 2 / POINTER - 2)?)
    }

    /// The bytes of [`Host::span`].
    pub fn snapshot(&self) -> Vec<u8> {
        self.bytes.0.iter().map(Cell::get).collect()
    }
}
