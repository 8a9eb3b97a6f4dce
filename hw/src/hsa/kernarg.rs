//! Lays out the arguments of an AMD kernel.

use offsim_gpu::image::CodeObjectVersion;

use crate::Shape;

/// The state of the device library's `malloc`, which starts as zeros.
pub const HEAP_BYTES: usize = 128 << 10;

/// What the implicit arguments tell a kernel.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Implicit {
    pub shape: Shape,
    pub heap: usize,
    pub queue: usize,
}

/// The `len` bytes of a kernarg segment. The optimizer may have dropped the implicit arguments, or
/// their end, so only what fits is written. Those of version 4 are all zero.
pub fn segment(
    version: CodeObjectVersion,
    len: usize,
    explicit: &[usize],
    implicit: Implicit,
) -> Vec<u8> {
    let mut bytes = bytemuck::cast_slice(explicit).to_vec();
    if version >= CodeObjectVersion::V5 {
        let Implicit { shape: Shape { teams, threads }, heap, queue } = implicit;
        let (block_counts, group_sizes, dimensions) = ([teams, 1, 1], [threads as u16, 1, 1], 1u16);
        let fields: [(usize, &[u8]); 5] = [
            (0, bytemuck::bytes_of(&block_counts)),
            (12, bytemuck::bytes_of(&group_sizes)),
            (64, &dimensions.to_ne_bytes()),
            (96, &heap.to_ne_bytes()),
            (200, &queue.to_ne_bytes()),
        ];
        for (offset, value) in fields {
            bytes.resize(size_of_val(explicit) + offset, 0);
            bytes.extend(value);
        }
    }
    bytes.resize(len, 0);
    bytes
}
