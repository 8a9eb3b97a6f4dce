//! User-defined mappers: functions that the compiler generates, which list an item's components.

use std::ffi::c_char;

use super::items::{Bits, RawItem};
use crate::call::{Call, export};

pub type Mapper = unsafe extern "C" fn(*mut Vec<RawItem>, usize, usize, i64, u64, *const c_char);

/// The compiler passes only the direction on to a mapper's components.
const INHERITED: Bits =
    Bits::ALWAYS.union(Bits::DELETE).union(Bits::CLOSE).union(Bits::HOLD).union(Bits::IMPLICIT);

/// # Safety
/// The mapper is the compiler's for this item.
pub unsafe fn components(mapper: Mapper, item: &RawItem) -> Vec<RawItem> {
    let mut components = Vec::new();
    // SAFETY: as this function requires. It hands the vector only to the two functions below.
    unsafe {
        mapper(&raw mut components, item.base, item.begin, item.size, item.bits.bits(), item.name)
    };
    for component in &mut components {
        component.bits =
            (component.bits - Bits::IMPLICIT - Bits::PRESENT) | (item.bits & INHERITED);
        // Before OpenMP 6.0, `present` says nothing of what the members point to.
        if (component.begin.wrapping_sub(item.begin) as u64) < item.size as u64 {
            component.bits |= item.bits & Bits::PRESENT;
        }
    }
    components
}

export! {
    __tgt_push_mapper_component => push;
    __tgt_mapper_num_components => count;
}

extern "C" fn push(
    _: Call,
    components: &mut Vec<RawItem>,
    base: usize,
    begin: usize,
    size: i64,
    bits: u64,
    name: *const c_char,
) {
    components.push(RawItem {
        base,
        begin,
        size,
        bits: Bits::from_bits_retain(bits),
        name,
        mapper: None,
    });
}

#[allow(clippy::ptr_arg, reason = "the handle points to the vector itself")]
extern "C" fn count(_: Call, components: &Vec<RawItem>) -> i64 {
    components.len() as i64
}
