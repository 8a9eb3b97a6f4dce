//! Reads and rewrites x86-64 device images.

use std::collections::HashMap;
use std::mem::offset_of;

use object::LittleEndian as LE;
use object::elf::{self, Dyn64, FileHeader64, Sym64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionTable, Sym, SymbolTable};

type Header = FileHeader64<LE>;

/// Whether `image` is an x86-64 ELF file.
pub fn is_native(image: &[u8]) -> bool {
    Header::parse(image)
        .is_ok_and(|header| header.is_little_endian() && header.e_machine(LE) == elf::EM_X86_64)
}

/// Whether the x86-64 executable or library in `file` needs `symbol` from another.
pub fn imports(file: &[u8], symbol: &str) -> bool {
    SharedObject::parse(file)
        .is_ok_and(|it| it.imports().any(|(name, _)| name == symbol.as_bytes()))
}

/// A symbol that an image defines.
#[derive(Clone, Copy)]
pub struct Export {
    pub offset: usize,
    pub size: usize,
    pub writable: bool,
}

/// By name.
pub type Exports = HashMap<Vec<u8>, Export>;

/// A change to an image's bytes.
pub struct Edit {
    at: usize,
    bytes: Vec<u8>,
}

impl Edit {
    pub fn apply(&self, image: &mut [u8]) {
        image[self.at..][..self.bytes.len()].copy_from_slice(&self.bytes);
    }
}

/// The dynamic linking tables of a shared object.
pub struct SharedObject<'a> {
    bytes: &'a [u8],
    segments: &'a [elf::ProgramHeader64<LE>],
    sections: SectionTable<'a, Header>,
    symbols: SymbolTable<'a, Header>,
}

impl<'a> SharedObject<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, String> {
        let parse = || {
            let header = Header::parse(bytes)?;
            let sections = header.sections(LE, bytes)?;
            let symbols = sections.symbols(LE, bytes, elf::SHT_DYNSYM)?;
            Ok(Self { bytes, segments: header.program_headers(LE, bytes)?, sections, symbols })
        };
        let object = parse().map_err(|error: object::Error| format!("it is damaged: {error}"))?;
        if object.segments.iter().any(|segment| segment.data(LE, bytes).is_err()) {
            return Err("it is damaged: a segment lies past its end".into());
        }
        Ok(object)
    }

    fn named_symbols(&self) -> impl Iterator<Item = (&'a [u8], &'a Sym64<LE>)> {
        self.symbols
            .iter()
            .filter_map(|symbol| Some((symbol.name(LE, self.symbols.strings()).ok()?, symbol)))
    }

    fn imports(&self) -> impl Iterator<Item = (&'a [u8], &'a Sym64<LE>)> {
        self.named_symbols().filter(|(name, symbol)| !name.is_empty() && symbol.is_undefined(LE))
    }

    /// The names that it cannot load without.
    pub fn required_imports(&self) -> impl Iterator<Item = &'a [u8]> {
        self.imports().filter(|(_, symbol)| !symbol.is_weak()).map(|(name, _)| name)
    }

    /// Whether all of these bytes can be written once it is loaded. Segments of other types have
    /// flags and sizes too, such as the stack's, but those map nothing.
    fn is_writable(&self, offset: u64, size: u64) -> bool {
        let Some(end) = offset.checked_add(size.max(1)) else { return false };
        let of_type = |kind| self.segments.iter().filter(move |it| it.p_type(LE) == kind);
        let bounds = |segment: &elf::ProgramHeader64<LE>| {
            segment.p_vaddr(LE)..segment.p_vaddr(LE).saturating_add(segment.p_memsz(LE))
        };
        let data = of_type(elf::PT_LOAD).filter(|it| it.p_flags(LE).contains(elf::PF_W));
        let mut protected = of_type(elf::PT_GNU_RELRO).map(bounds);
        data.map(bounds).any(|data| data.start <= offset && end <= data.end)
            && !protected.any(|range| range.start.max(offset) < range.end.min(end))
    }

    pub fn exports(&self) -> Exports {
        let defined = self.named_symbols().filter(|(_, symbol)| !symbol.is_undefined(LE));
        let export = |symbol: &Sym64<LE>| {
            let (offset, size) = (symbol.st_value(LE), symbol.st_size(LE));
            let writable = self.is_writable(offset, size);
            Export { offset: offset as usize, size: size as usize, writable }
        };
        defined.map(|(name, symbol)| (name.to_vec(), export(symbol))).collect()
    }

    /// The offsets of its exports, and of its functions, which clang hides in an image.
    pub fn definitions(&self) -> HashMap<Vec<u8>, usize> {
        let all = self.sections.symbols(LE, self.bytes, elf::SHT_SYMTAB).unwrap_or_default();
        let functions = all
            .iter()
            .filter(|symbol| symbol.st_type() == elf::STT_FUNC && !symbol.is_undefined(LE));
        let functions = functions.filter_map(|symbol| {
            Some((symbol.name(LE, all.strings()).ok()?.to_vec(), symbol.st_value(LE) as usize))
        });
        functions
            .chain(self.exports().into_iter().map(|(name, export)| (name, export.offset)))
            .collect()
    }

    fn needed_entries(&self) -> Vec<(&'a [u8], &'a Dyn64<LE>)> {
        let Ok(Some((entries, link))) = self.sections.dynamic(LE, self.bytes) else {
            return Vec::new();
        };
        let Ok(strings) = self.sections.strings(LE, self.bytes, link) else { return Vec::new() };
        let needed = entries.iter().filter(|entry| entry.d_tag(LE) == elf::DT_NEEDED);
        needed.filter_map(|entry| Some((entry.string(LE, strings).ok()?, entry))).collect()
    }

    /// The libraries that it asks for.
    pub fn needed(&self) -> Vec<&'a [u8]> {
        self.needed_entries().into_iter().map(|(name, _)| name).collect()
    }

    /// The libraries that it imports versioned symbols from.
    pub fn versioned_libraries(&self) -> Vec<&'a [u8]> {
        let Ok(Some((needs, link))) = self.sections.gnu_verneed(LE, self.bytes) else {
            return Vec::new();
        };
        let Ok(strings) = self.sections.strings(LE, self.bytes, link) else { return Vec::new() };
        needs.map_while(Result::ok).filter_map(|(need, _)| need.file(LE, strings).ok()).collect()
    }

    fn offset_of<T>(&self, record: &T) -> usize {
        std::ptr::from_ref(record) as usize - self.bytes.as_ptr() as usize
    }

    /// Edits that stop it from asking for any library but those in `kept`.
    pub fn drop_needed(&self, kept: &[&[u8]]) -> Vec<Edit> {
        // The loader ignores this tag in a shared object.
        const DT_DEBUG: u64 = 21;
        let dropped = self.needed_entries().into_iter().filter(|(name, _)| !kept.contains(name));
        dropped
            .map(|(_, entry)| Edit {
                at: self.offset_of(entry),
                bytes: DT_DEBUG.to_le_bytes().into(),
            })
            .collect()
    }

    /// Edits that turn imports into local symbols at the absolute addresses that `replacement`
    /// gives. Unlike interposition, that affects this one object, and its constructors too.
    pub fn rebind(&self, replacement: impl Fn(&[u8]) -> Option<usize>) -> Vec<Edit> {
        const LOCAL_FUNCTION: u8 = 2;
        const HIDDEN: u8 = 2;
        const ABSOLUTE: u16 = 0xfff1;
        let edit = |(name, symbol)| {
            let address = replacement(name)?;
            let bytes =
                [&[LOCAL_FUNCTION, HIDDEN][..], &ABSOLUTE.to_le_bytes(), &address.to_le_bytes()]
                    .concat();
            Some(Edit { at: self.offset_of(symbol) + offset_of!(Sym64<LE>, st_info), bytes })
        };
        self.imports().filter_map(edit).collect()
    }
}
