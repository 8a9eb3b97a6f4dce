//! The metadata of an AMDGPU code object.

use object::LittleEndian as LE;
use object::read::elf::SectionHeader;
use serde::Deserialize;

use super::elf::{damaged, parse};
use super::{Kernel, Result};

const METADATA_NOTE: u32 = 32;
/// Real metadata is five levels deep.
const MOST_DEPTH: usize = 32;

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "amdhsa.target")]
    target: String,
    #[serde(rename = "amdhsa.kernels")]
    kernels: Vec<KernelNote>,
}

#[derive(Deserialize)]
struct KernelNote {
    #[serde(rename = ".name")]
    name: String,
    #[serde(rename = ".args", default)]
    arguments: Vec<Argument>,
    #[serde(rename = ".kernarg_segment_size")]
    argument_bytes: u32,
    #[serde(rename = ".max_flat_workgroup_size")]
    max_threads: u32,
    #[serde(rename = ".group_segment_fixed_size")]
    group_bytes: u32,
    #[serde(rename = ".private_segment_fixed_size")]
    private_bytes: u32,
    #[serde(rename = ".uses_dynamic_stack", default)]
    has_dynamic_stack: bool,
}

#[derive(Deserialize)]
struct Argument {
    #[serde(rename = ".offset")]
    offset: u32,
    #[serde(rename = ".size")]
    size: u32,
    #[serde(rename = ".value_kind")]
    kind: String,
}

fn metadata(bytes: &[u8]) -> Result<Metadata> {
    for section in parse(bytes)?.elf_section_table().iter() {
        for note in section.notes(LE, bytes).map_err(damaged)?.into_iter().flatten() {
            let note = note.map_err(damaged)?;
            if note.name() == b"AMDGPU" && note.n_type(LE).0 == METADATA_NOTE {
                let mut reader = rmp_serde::Deserializer::from_read_ref(note.desc());
                reader.set_max_depth(MOST_DEPTH);
                return Metadata::deserialize(&mut reader).map_err(damaged);
            }
        }
    }
    Err(damaged("it has no metadata"))
}

/// Such as `amdgcn-amd-amdhsa--gfx90a:xnack-`.
pub fn isa(bytes: &[u8]) -> Result<String> {
    Ok(metadata(bytes)?.target)
}

pub fn kernels(bytes: &[u8]) -> Result<Vec<Kernel>> {
    let describe = |note: KernelNote| {
        let KernelNote { name, group_bytes, private_bytes, has_dynamic_stack, .. } = note;
        let mut kernel = Kernel {
            name,
            argument_bytes: note.argument_bytes as usize,
            max_threads: Some(note.max_threads),
            group_bytes,
            private_bytes,
            has_dynamic_stack,
            ..Kernel::default()
        };
        for Argument { offset, size, kind } in note.arguments {
            let range = offset as usize..offset as usize + size as usize;
            match kind.strip_prefix("hidden_") {
                Some(name) => kernel.implicit.push((name.into(), range)),
                None => kernel.parameters.push(range),
            }
        }
        kernel
    };
    Ok(metadata(bytes)?.kernels.into_iter().map(describe).collect())
}
