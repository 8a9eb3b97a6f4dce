//! User-defined mappers: functions that the compiler generates, which list an item's components.

use std::ffi::c_char;

use crate::items::{Bits, RawItem};

/// Takes a handle, then an item's base, begin, size, map type and name.
pub type Mapper = unsafe extern "C" fn(*mut Components, usize, usize, i64, u64, *const c_char);

/// What a mapper's handle points to.
pub struct Components(Vec<RawItem>);

impl Components {
    /// Adds one.
    pub fn push(&mut self, base: usize, begin: usize, size: i64, bits: u64, name: *const c_char) {
        let bits = Bits::from_bits_retain(bits);
        self.0.push(RawItem { base, begin, size, bits, name, mapper: None });
    }

    /// How many there are so far.
    pub fn count(&self) -> usize {
        self.0.len()
    }
}

/// The compiler passes only the direction on to a mapper's components.
const INHERITED: Bits =
    Bits::ALWAYS.union(Bits::DELETE).union(Bits::CLOSE).union(Bits::HOLD).union(Bits::IMPLICIT);

/// # Safety
/// The mapper is the compiler's for this item.
pub(crate) unsafe fn components(mapper: Mapper, item: &RawItem) -> Vec<RawItem> {
    let mut components = Components(Vec::new());
    // SAFETY: as this function requires. It uses the handle only to push and to count.
    unsafe {
        mapper(&raw mut components, item.base, item.begin, item.size, item.bits.bits(), item.name)
    };
    for component in &mut components.0 {
        component.bits =
            (component.bits - Bits::IMPLICIT - Bits::PRESENT) | (item.bits & INHERITED);
        // Before OpenMP 6.0, `present` says nothing of what the members point to.
        if (component.begin.wrapping_sub(item.begin) as u64) < item.size as u64 {
            component.bits |= item.bits & Bits::PRESENT;
        }
    }
    components.0
}
