//! What cubins and code objects have in common.

use std::ops::Range;

use object::read::elf::{ElfFile64, FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol, SymbolKind, elf};

use super::Result;

pub type File<'a> = ElfFile64<'a, LE>;

/// A variable of an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    /// Its symbol.
    pub name: String,
    /// In bytes.
    pub size: usize,
    /// Where in the image its first value is, before any relocation. Empty if that is zero.
    pub initial: Range<usize>,
}

pub fn damaged(error: impl std::fmt::Display) -> String {
    format!("it is damaged: {error}")
}

pub fn parse(bytes: &[u8]) -> Result<File<'_>> {
    File::parse(bytes).map_err(damaged)
}

pub fn variables(bytes: &[u8]) -> Result<Vec<Variable>> {
    let (file, mut variables) = (parse(bytes)?, Vec::new());
    let symbols =
        if file.dynamic_symbol_table().is_some() { file.dynamic_symbols() } else { file.symbols() };
    for symbol in symbols.filter(|it| it.kind() == SymbolKind::Data) {
        let (Some(index), Ok(name)) = (symbol.section_index(), symbol.name()) else { continue };
        let section = file.section_by_index(index).map_err(damaged)?;
        let offset = symbol.address().wrapping_sub(section.address());
        let outside = || damaged(format_args!("`{name}` lies outside its section"));
        offset
            .checked_add(symbol.size())
            .filter(|&end| end <= section.size())
            .ok_or_else(outside)?;
        section.data().map_err(damaged)?;
        let size = symbol.size() as usize;
        let start = section.file_range().map(|(start, _)| start.saturating_add(offset) as usize);
        let initial = start.filter(|_| size > 0).map_or(0..0, |start| start..start + size);
        // A kernel's descriptor is data too.
        if !name.ends_with(".kd") {
            variables.push(Variable { name: name.into(), size, initial });
        }
    }
    Ok(variables)
}

/// The size of an ELF file that is given only by its start. `prefix` gives so many of its bytes, if
/// they exist.
pub fn elf_len<'a>(prefix: impl Fn(usize) -> Option<&'a [u8]>) -> Result<usize> {
    type Header = elf::FileHeader64<LE>;
    let prefix = |len: u64| prefix(len as usize).ok_or_else(|| damaged("it is cut short"));
    let header = Header::parse(prefix(size_of::<Header>() as u64)?).map_err(damaged)?;
    let end = |start: u64, count: u16, size: u16| {
        start.saturating_add(u64::from(count) * u64::from(size))
    };
    let tables = end(header.e_shoff(LE), header.e_shnum(LE), header.e_shentsize(LE)).max(end(
        header.e_phoff(LE),
        header.e_phnum(LE),
        header.e_phentsize(LE),
    ));
    let bytes = prefix(tables)?;
    let sections = header.section_headers(LE, bytes).map_err(damaged)?;
    let segments = header.program_headers(LE, bytes).map_err(damaged)?;
    let ranges = sections
        .iter()
        .filter_map(|it| it.file_range(LE))
        .chain(segments.iter().map(|it| it.file_range(LE)));
    let len = ranges.map(|(start, len)| start.saturating_add(len)).fold(tables, u64::max);
    prefix(len).map(<[u8]>::len)
}
