//! Makes one list item. Its bits are in any combination, but it keeps the promises that the
//! decoder cannot check: what it reads through, and what may be copied, is host memory.

use std::ffi::{CStr, c_char};

use arbitrary::{Result, Unstructured};
use offsim_decode::items::Bits;
use offsim_decode::strided::{Dimension, MAX_DIMENSIONS};

use super::host::{self, Host};

/// More than any device here has room for, so that nothing of this size is ever copied.
pub const HUGE: usize = 1 << 47;
/// The decoder keeps a name for each address, so there are few.
const NAMES: [&CStr; 8] = [
    c";a[0:n];f.c;1;2;;",
    c";unknown;unknown;0;0;;",
    c";a[1:3:2];f.c;1;2;;",
    c";s.a[i][0:n:k];f.c;1;2;;",
    c";a[1:2:2][1:2];f.c;1;2;;",
    c";a[1:2:k][0:n];f.c;1;2;;",
    c";a[1:2][k][0:n:3];f.c;1;2;;",
    c"",
];

/// The compiler passes strided sections only to `target update`.
#[derive(Clone, Copy, PartialEq)]
pub enum Strides {
    Never,
    Allowed,
}

#[derive(Clone, Debug)]
pub struct Item {
    pub base: usize,
    /// Not used if it is strided.
    pub begin: usize,
    pub size: i64,
    pub bits: Bits,
    pub name: *const c_char,
    /// Empty unless it is strided.
    pub dimensions: Vec<Dimension>,
}

impl Item {
    pub fn new(input: &mut Unstructured<'_>, host: &Host, strides: Strides) -> Result<Self> {
        let mut bits = Bits::from_bits_retain(input.arbitrary::<u16>()?.into());
        let [parent, shape]: [u8; 2] = input.arbitrary()?;
        bits |= Bits::from_bits_retain((i64::from(parent as i8) << 48) as u64);
        let mut dimensions = Vec::new();
        if strides == Strides::Allowed && shape & 1 != 0 {
            bits = (bits | Bits::STRIDED) - Bits::ATTACH;
            dimensions = any_dimensions(input)?;
        }
        let size = match input.arbitrary::<u8>()? {
            0xff => i64::MAX,
            0xfe => HUGE as i64,
            0xfd => -i64::from(input.arbitrary::<u8>()?) - 1,
            small => i64::from(small) % (host::SIZE as i64 / 2),
        };
        let begin = if size == 0 && shape & 2 != 0 { 0 } else { host.any_address(input)? };
        let base = match shape >> 2 & 1 {
            _ if bits.intersects(Bits::POINTER_AND_OBJECT | Bits::ATTACH) => {
                host.any_pointer(input)?
            }
            0 => begin,
            _ => host.any_address(input)?,
        };
        let name = NAMES.get(usize::from(shape >> 4)).map_or(std::ptr::null(), |it| it.as_ptr());
        Ok(Self { base, begin, size, bits, name, dimensions })
    }

    /// What the compiler passes as its begin.
    pub fn passed_begin(&self) -> usize {
        if self.dimensions.is_empty() { self.begin } else { self.dimensions.as_ptr() as usize }
    }
}

/// Padded to as far as the decoder may look.
fn any_dimensions(input: &mut Unstructured<'_>) -> Result<Vec<Dimension>> {
    let len = input.int_in_range(2..=4)?;
    // Nothing in between, or it would depend on this process's layout whether a section is refused.
    let mut number = |limit: usize| {
        Ok(match input.arbitrary::<u8>()? {
            0xff => usize::MAX,
            0xfe => HUGE,
            small => usize::from(small) % limit,
        })
    };
    let mut list = vec![Dimension { offset: 0, count: 0, stride: 0 }; MAX_DIMENSIONS];
    for entry in &mut list[..len] {
        *entry = Dimension { offset: number(4)?, count: number(5)?, stride: number(64)? };
    }
    Ok(list)
}
