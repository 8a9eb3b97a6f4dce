//! What can be known of a byte, and which loads that makes findings.

use crate::bytes::Bytes;

/// What is known of a device's byte. At a host address, only `Stale` means anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum State {
    /// Written on the device since it was last copied. Also what nobody follows.
    Newest = 0,
    /// The same as on the host, as far as we know.
    Synced = 1,
    /// Never written. With a mark: copied from a stale byte.
    Undefined = 2,
    /// The other side has a newer value. With a mark: not part of any block.
    Stale = 3,
}

impl State {
    #[inline]
    pub(super) fn of(cell: u8) -> Self {
        [Self::Newest, Self::Synced, Self::Undefined, Self::Stale][usize::from(cell % 4)]
    }
}

/// What is wrong with using a device's byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Flaw {
    Undefined,
    Stale,
    /// Copied from a stale byte.
    Tainted,
    Outside,
}

/// How much of what it loads the program needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Value,
    /// Of a struct or buffer.
    SomeBytes,
    /// Of a bit-field's unit or a vector, whose other parts may rightly be stale.
    Part,
}

impl Use {
    /// The bytes that must all be undefined. A struct is passed in pieces, of which one may be a
    /// member that is not in use.
    pub fn undefined_for_a_finding(self, load: &Bytes) -> Bytes {
        const PIECE: usize = size_of::<u64>();
        match self {
            Self::SomeBytes if load.len() <= PIECE => {
                load.start.saturating_sub(PIECE)..load.end + PIECE
            }
            _ => load.clone(),
        }
    }
}

/// The low half of the address of the code that wrote a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Writer(pub u32);

impl Writer {
    pub fn at(code: usize) -> Self {
        Self(code as u32)
    }

    /// Its offset in the object at `start`, if it lies there.
    pub fn offset_in(self, start: usize, len: usize) -> Option<usize> {
        Some(self.0.wrapping_sub(start as u32) as usize).filter(|&it| self.0 != 0 && it < len)
    }
}

/// The aligned bytes around a load. Its own are too few to tell poison from a value that looks like it.
pub fn around(load: &Bytes) -> Bytes {
    const UNIT: usize = 16;
    load.start / UNIT * UNIT..load.end.next_multiple_of(UNIT)
}

/// Whether an undefined `run` of a copy is likely the padding of a struct, whose story nobody will
/// ask for.
pub fn is_padding(run: &Bytes, copied: &Bytes) -> bool {
    run.len() < size_of::<u64>() && run.len() < copied.len()
}
