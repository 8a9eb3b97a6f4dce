//! What a user-defined mapper calls to list an item's components.

use std::ffi::c_char;

use offsim_decode::mapper::Components;

use crate::call::{Call, export};

export! {
    __tgt_push_mapper_component => push;
    __tgt_mapper_num_components => count;
}

extern "C" fn push(
    _: Call,
    components: &mut Components,
    base: usize,
    begin: usize,
    size: i64,
    bits: u64,
    name: *const c_char,
) {
    components.push(base, begin, size, bits, name);
}

extern "C" fn count(_: Call, components: &Components) -> i64 {
    components.count() as i64
}
