//! Recovers the frame that a tail call took off the stack.
//!
//! In `void release(void *p) { omp_target_free(p, 0); }` the call becomes a jump, so the return
//! address names the caller of `release`. This finds that jump in the x86-64 code.

use object::{
    Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget, SymbolKind,
};

const CALL: u8 = 0xe8;
const MAX_CHAIN: usize = 4;

type File<'a> = object::read::elf::ElfFile64<'a, object::LittleEndian>;

/// `offset` is the last byte of a call, or the start of a function, in the ELF file `object`. Gives the
/// one jump by which the called function can have left the object for `callee`, or for any function if
/// that is `None`.
pub fn find(object: &[u8], offset: u64, callee: Option<&str>) -> Option<u64> {
    let file = File::parse(object).ok()?;
    let function = match function_size(&file, offset) {
        Some(_) => offset,
        None => match *code_at(&file, offset.checked_sub(4)?)?.first_chunk()? {
            [CALL, a, b, c, d] => relative(offset + 1, [a, b, c, d]),
            _ => return None,
        },
    };
    let mut exits = Vec::new();
    collect_exits(&file, function, callee, MAX_CHAIN, &mut exits);
    (exits.len() == 1).then(|| exits[0])
}

fn collect_exits(
    file: &File<'_>,
    function: u64,
    callee: Option<&str>,
    depth: usize,
    exits: &mut Vec<u64>,
) {
    // A shared library calls its own functions through stubs too.
    let own = |name| file.symbol_by_name(name).filter(|symbol| symbol.is_definition());
    let function =
        import_at(file, function).and_then(own).map_or(function, |symbol| symbol.address());
    let body = function_size(file, function)
        .and_then(|size| code_at(file, function)?.get(..size as usize));
    let Some(body) = body.filter(|_| depth > 0) else { return };
    // Bytes that merely look like a jump all but never hit the start of a stub or function.
    for (at, start) in (function..).zip(0..body.len()) {
        let target = match body[start..] {
            [0xe9, a, b, c, d, ..] => relative(at + 5, [a, b, c, d]),
            [0x0f, 0x80..=0x8f, a, b, c, d, ..] => relative(at + 6, [a, b, c, d]),
            _ => continue,
        };
        match import_at(file, target).filter(|name| own(name).is_none()) {
            Some(name) if callee.is_none_or(|callee| callee == name) => exits.push(at),
            None if target.wrapping_sub(function) >= body.len() as u64 => {
                collect_exits(file, target, callee, depth - 1, exits)
            }
            _ => {}
        }
    }
}

fn relative(next_instruction: u64, displacement: [u8; 4]) -> u64 {
    next_instruction.wrapping_add_signed(i32::from_le_bytes(displacement).into())
}

fn function_size(file: &File<'_>, start: u64) -> Option<u64> {
    let mut symbols = file.symbols().chain(file.dynamic_symbols());
    let found = symbols.find(|symbol| {
        symbol.address() == start && symbol.kind() == SymbolKind::Text && symbol.size() > 0
    });
    found.map(|symbol| symbol.size())
}

fn code_at<'a>(file: &File<'a>, address: u64) -> Option<&'a [u8]> {
    let mut code = file.sections().filter(|section| section.kind() == object::SectionKind::Text);
    code.find_map(|section| {
        let rest = section.data().ok()?.get(address.checked_sub(section.address())? as usize..)?;
        (!rest.is_empty()).then_some(rest)
    })
}

/// The function that the linker's stub at `address` jumps to.
fn import_at<'a>(file: &File<'a>, address: u64) -> Option<&'a str> {
    const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
    let stub = code_at(file, address)?;
    let jump = stub.strip_prefix(&ENDBR64).unwrap_or(stub);
    let jump = jump.strip_prefix(&[0xf2]).unwrap_or(jump);
    let [0xff, 0x25, a, b, c, d, ..] = *jump else { return None };
    let slot = relative(address + (stub.len() - jump.len()) as u64 + 6, [a, b, c, d]);
    let (_, relocation) = file.dynamic_relocations()?.find(|(at, _)| *at == slot)?;
    let RelocationTarget::Symbol(index) = relocation.target() else { return None };
    file.dynamic_symbol_table()?.symbol_by_index(index).ok()?.name().ok()
}
