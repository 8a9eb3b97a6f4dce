//! Device images: the input is an ELF file, which is read and rewritten as the loader does it.

use std::collections::BTreeSet;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use offsim_sim::elf::{Edit, Export, SharedObject};

/// Checks one input.
pub fn run(image: &[u8]) {
    let has = |at: usize, bytes: &[u8]| image.get(at..at + bytes.len()) == Some(bytes);
    if offsim_sim::can_run(image) {
        assert!(has(0, b"\x7fELF\x02\x01") && has(18, &[62, 0]), "it is not x86-64 ELF");
    }
    let object = match SharedObject::parse(image) {
        Ok(object) => object,
        Err(why) => return assert!(why.starts_with("it is damaged: "), "{why}"),
    };
    let header = FileHeader64::<LE>::parse(image).unwrap();
    let definitions = object.definitions();
    for (name, export) in object.exports() {
        assert_eq!(definitions.get(&name), Some(&export.offset));
        if export.writable {
            check_can_be_written(export, header.program_headers(LE, image).unwrap());
        }
    }

    let kept = object.versioned_libraries();
    let mut edits = object.drop_needed(&kept);
    edits.extend(object.rebind(replacement));
    let edited = apply(&edits, image);
    // Otherwise an edit of one table rightly changes another.
    if tables_are_disjoint(header, image) {
        check_edits(&object, &kept, &edited);
    }
}

/// The runtime copies to all of such a variable, which must not fault.
fn check_can_be_written(export: Export, segments: &[ProgramHeader64<LE>]) {
    let start = export.offset as u128;
    let end = start + export.size.max(1) as u128;
    let bounds = |segment: &ProgramHeader64<LE>| {
        let first = u128::from(segment.p_vaddr(LE));
        (first, first + u128::from(segment.p_memsz(LE)))
    };
    let of_type = |kind| segments.iter().filter(move |segment| segment.p_type(LE) == kind);
    let data = of_type(elf::PT_LOAD).filter(|segment| segment.p_flags(LE).contains(elf::PF_W));
    assert!(data.map(bounds).any(|(first, past)| first <= start && end <= past), "not in data");
    let mut protected = of_type(elf::PT_GNU_RELRO).map(bounds);
    assert!(protected.all(|(first, past)| start.max(first) >= end.min(past)), "made read-only");
}

/// Replaces about half of all names, each by an address of its own.
fn replacement(name: &[u8]) -> Option<usize> {
    let hash = name.iter().fold(0usize, |hash, &byte| hash.wrapping_mul(31) ^ usize::from(byte));
    name.len().is_multiple_of(2).then_some(hash)
}

fn apply(edits: &[Edit], image: &[u8]) -> Vec<u8> {
    let mut edited = image.to_vec();
    edits.iter().for_each(|edit| edit.apply(&mut edited));
    edited
}

fn tables_are_disjoint(header: &FileHeader64<LE>, image: &[u8]) -> bool {
    let sections = header.section_headers(LE, image).unwrap();
    let segments = header.program_headers(LE, image).unwrap();
    let mut ranges = vec![
        (0, size_of_val(header) as u64),
        (header.e_shoff(LE), size_of_val(sections) as u64),
        (header.e_phoff(LE), size_of_val(segments) as u64),
    ];
    ranges.extend(sections.iter().filter_map(|section| section.file_range(LE)));
    ranges.retain(|&(_, len)| len > 0);
    ranges.sort_unstable();
    ranges.is_sorted_by(|&(start, len), &(next, _)| start.saturating_add(len) <= next)
}

fn check_edits(before: &SharedObject<'_>, kept: &[&[u8]], edited: &[u8]) {
    let after = SharedObject::parse(edited).expect("edits leave it whole");
    let mut needed = before.needed();
    needed.retain(|library| kept.contains(library));
    assert_eq!(after.needed(), needed);
    assert_eq!(after.versioned_libraries(), kept);

    let (replaced, left): (Vec<_>, Vec<_>) =
        before.required_imports().partition(|name| replacement(name).is_some());
    assert_eq!(after.required_imports().collect::<Vec<_>>(), left);
    let (old, new) = (before.exports(), after.exports());
    // With two symbols of one name, either may be found.
    let replaced: BTreeSet<_> = replaced.into_iter().filter(|&it| !old.contains_key(it)).collect();
    for name in replaced {
        assert_eq!(Some(new[name].offset), replacement(name));
    }
    for (name, export) in old.iter().filter(|(name, _)| replacement(name).is_none()) {
        assert_eq!((new[name].offset, new[name].size), (export.offset, export.size));
    }

    let mut again = after.drop_needed(kept);
    again.extend(after.rebind(replacement));
    assert!(again.is_empty(), "one round of edits does it all");
}
