//! The kernels of a cubin. NVIDIA does not document its attributes; these are what ptxas 13 writes.

use object::read::elf::Sym;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::elf::{damaged, parse};
use super::{Kernel, Result};

/// In a symbol's `st_other`.
const IS_KERNEL: u8 = 0x10;
/// The format of an attribute whose value is the size of the data after it.
const SIZED: u8 = 4;
const MAX_THREADS: u8 = 0x05;
const PARAMETER: u8 = 0x17;
const PARAMETER_BYTES: u8 = 0x19;
/// A parameter's size is in the bits above these.
const SIZE_SHIFT: u32 = 18;

pub fn kernels(bytes: &[u8]) -> Result<Vec<Kernel>> {
    let file = parse(bytes)?;
    let symbols = file.symbols().filter(|it| it.kind() == SymbolKind::Text && !it.is_undefined());
    let kernels =
        symbols.filter(|it| it.elf_symbol().st_other().0 & IS_KERNEL != 0).map(|symbol| {
            let name = symbol.name().map_err(damaged)?;
            let attributes = file.section_by_name(&format!(".nv.info.{name}")).map(|it| it.data());
            let kernel =
                describe(name, attributes.transpose().map_err(damaged)?.unwrap_or_default());
            kernel.ok_or_else(|| damaged(format_args!("the attributes of `{name}` are cut short")))
        });
    kernels.collect()
}

fn describe(name: &str, mut attributes: &[u8]) -> Option<Kernel> {
    let mut kernel = Kernel { name: name.into(), ..Kernel::default() };
    while let Some(&[format, attribute, low, high]) = attributes.split_off(..4) {
        let value = usize::from(u16::from_le_bytes([low, high]));
        let data = attributes.split_off(..if format == SIZED { value } else { 0 })?;
        let word = |index: usize| data.as_chunks().0.get(index).copied().map(u32::from_le_bytes);
        match attribute {
            MAX_THREADS => {
                kernel.max_threads =
                    Some(word(0)?.saturating_mul(word(1)?).saturating_mul(word(2)?))
            }
            PARAMETER => {
                let offset = (word(1)? >> 16) as usize;
                kernel.parameters.push(offset..offset + (word(2)? >> SIZE_SHIFT) as usize);
            }
            PARAMETER_BYTES => kernel.argument_bytes = value,
            _ => {}
        }
    }
    kernel.parameters.sort_by_key(|it| it.start);
    Some(kernel)
}
