//! Recognizes target regions that clang compiled without offloading. They call no runtime, so
//! only their names give them away, unless the optimizer has inlined them.

use std::fs::File;
use std::path::Path;

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol, ReadCache};

const REGION_PREFIX: &[u8] = b"__omp_offloading_";

/// Whether the executable has no device image, but a target region among its symbols.
pub fn has_host_only_regions(executable: &Path) -> bool {
    let Ok(cache) = File::open(executable).map(ReadCache::new) else { return false };
    let Ok(file) = ElfFile64::<LittleEndian, _>::parse(&cache) else { return false };
    let is_region = |name: &[u8]| name.starts_with(REGION_PREFIX);
    file.section_by_name(".llvm.offloading").is_none()
        && file.symbols().any(|symbol| symbol.name_bytes().is_ok_and(is_region))
}
