//! The search for tail calls: the input is an ELF file, which is searched from each function and each call.

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SectionKind};
use offsim_check::report::tail_calls;

const CALL: u8 = 0xe8;
/// Of each kind, to keep an input quick.
const MAX_STARTS: usize = 8;

/// Checks one input.
pub fn run(object: &[u8]) {
    let Ok(file) = ElfFile64::<LittleEndian>::parse(object) else {
        return assert_eq!(tail_calls::find(object, 0, None), None);
    };
    let code = || {
        let sections = file.sections().filter(|it| it.kind() == SectionKind::Text);
        sections.flat_map(|section| {
            let (start, bytes) = (section.address(), section.data().unwrap_or_default());
            (0..bytes.len()).map(move |at| (start.wrapping_add(at as u64), &bytes[at..]))
        })
    };
    let functions = file.dynamic_symbols().filter(|it| it.size() > 0).map(|it| it.address());
    let calls = code().filter(|(_, bytes)| bytes[0] == CALL).map(|(at, _)| at.wrapping_add(4));
    for start in functions.take(MAX_STARTS).chain(calls.take(MAX_STARTS)) {
        for callee in [None, Some("omp_target_free")] {
            let Some(found) = tail_calls::find(object, start, callee) else { continue };
            let is_jump = |bytes: &[u8]| matches!(bytes, [0xe9, ..] | [0x0f, 0x80..=0x8f, ..]);
            assert!(code().any(|(at, bytes)| at == found && is_jump(bytes)), "{found:#x}");
        }
    }
}
