//! The table that each executable or library with offload code registers.

use std::ffi::c_char;
use std::mem::offset_of;

use offsim_runtime::{Entry, EntryKind, HostAddr, Library, MemoryModel, Variable};

use crate::slice;
use crate::strings::{self, variable_name};

const LINK: u32 = 0x1;
const INDIRECT: u32 = 0x8;
const REQUIRES: u32 = 0x10;
/// The bit of a `requires` mask.
pub const UNIFIED_SHARED_MEMORY: u64 = 0x8;
/// CUDA and HIP entries share the table.
const OPENMP_KIND: u16 = 1;
const REFERENCE_SUFFIX: &str = "_decl_tgt_ref_ptr";

/// What `__tgt_register_lib` is given.
#[repr(C)]
pub struct Descriptor {
    image_count: i32,
    images: *const Image,
    entries: [*const u8; 2],
}

#[repr(C)]
struct Image {
    bytes: [*const u8; 2],
    _entries: [*const u8; 2],
}

#[repr(C)]
struct Clang19Entry {
    address: usize,
    name: *const c_char,
    size: usize,
    flags: u32,
    data: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Clang22Entry {
    zero: u64,
    version: u16,
    kind: u16,
    flags: u32,
    address: usize,
    name: *const c_char,
    size: usize,
    data: u64,
    _auxiliary: usize,
}

const _: () = assert!(size_of::<Descriptor>() == 32 && size_of::<Image>() == 32);
const _: () = assert!(size_of::<Clang19Entry>() == 32 && size_of::<Clang22Entry>() == 56);

/// The library, and the memory model that it requires. `variable` makes the names of its globals.
///
/// # Safety
/// The descriptor is the compiler's.
pub unsafe fn decode(
    descriptor: &Descriptor,
    variable: impl Fn(&str) -> &'static Variable,
) -> (Library, MemoryModel) {
    let mut model = MemoryModel::Discrete;
    let mut entries = Vec::new();
    // SAFETY: the compiler's pointers and lengths are valid. A reference entry is a pointer.
    unsafe {
        for raw in raw_entries(between(descriptor.entries))
            .into_iter()
            .filter(|raw| raw.kind == OPENMP_KIND)
        {
            if raw.flags & REQUIRES != 0 {
                if raw.data & UNIFIED_SHARED_MEMORY != 0 {
                    model = MemoryModel::Unified;
                }
                continue;
            }
            let symbol = strings::text(raw.name).unwrap_or_default();
            let referred = symbol
                .strip_suffix(REFERENCE_SUFFIX)
                .or((raw.flags & LINK != 0).then_some(&symbol));
            let kind = match referred {
                _ if raw.flags & INDIRECT != 0 => EntryKind::IndirectFunction,
                _ if raw.size == 0 => EntryKind::Kernel,
                Some(name) => EntryKind::Reference(
                    *(raw.address as *const HostAddr),
                    variable(variable_name(name)),
                ),
                None => EntryKind::Variable(raw.size, variable(variable_name(&symbol))),
            };
            entries.push(Entry { host: HostAddr(raw.address), symbol, kind });
        }
        let images = slice(descriptor.images, descriptor.image_count.max(0) as usize);
        (
            Library {
                images: images.iter().map(|image| between(image.bytes).into()).collect(),
                entries,
            },
            model,
        )
    }
}

/// # Safety
/// The two pointers bound one array.
unsafe fn between<'a>([start, end]: [*const u8; 2]) -> &'a [u8] {
    // SAFETY: as this function requires.
    unsafe { slice(start, (end as usize).saturating_sub(start as usize)) }
}

/// Clang 22's entries start with a zero word and version 1. So does a `requires` entry of clang
/// 19 if its name's address ends in 1, but that has its flag where the other has a name.
fn has_clang_22_layout(table: &[u8]) -> bool {
    let has = |offset: usize, bytes: &[u8]| table.get(offset..offset + bytes.len()) == Some(bytes);
    let is_old_requires = has(offset_of!(Clang19Entry, size), &[0; 8])
        && has(offset_of!(Clang19Entry, flags), &REQUIRES.to_le_bytes())
        && !has(offset_of!(Clang22Entry, kind), &[1, 0, REQUIRES as u8, 0, 0, 0]);
    has(0, &[0; 8]) && has(offset_of!(Clang22Entry, version), &[1, 0]) && !is_old_requires
}

fn raw_entries(table: &[u8]) -> Vec<Clang22Entry> {
    if has_clang_22_layout(table) {
        let entries = table.chunks_exact(size_of::<Clang22Entry>());
        // SAFETY: each chunk has the size of an entry, for which any bytes are valid.
        return entries
            .map(|bytes| unsafe { bytes.as_ptr().cast::<Clang22Entry>().read_unaligned() })
            .collect();
    }
    let upgrade = |bytes: &[u8]| {
        // SAFETY: as above.
        let Clang19Entry { address, name, size, flags, data } =
            unsafe { bytes.as_ptr().cast::<Clang19Entry>().read_unaligned() };
        Clang22Entry {
            zero: 0,
            version: 1,
            kind: OPENMP_KIND,
            flags,
            address,
            name,
            size,
            data: data.into(),
            _auxiliary: 0,
        }
    };
    table.chunks_exact(size_of::<Clang19Entry>()).map(upgrade).collect()
}
