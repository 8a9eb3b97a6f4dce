//! A library's table of entries, in the layouts of clang 19 and 22.

use std::ffi::CStr;
use std::sync::LazyLock;

use arbitrary::{Result, Unstructured};
use offsim_decode::descriptor::{self, Descriptor};
use offsim_runtime::{EntryKind, HostAddr, MemoryModel, Variable};

const LINK: u32 = 0x1;
const INDIRECT: u32 = 0x8;
const REQUIRES: u32 = 0x10;
const UNIFIED_SHARED_MEMORY: u32 = 0x8;
const OPENMP: u16 = 1;
const OTHER_LANGUAGES: [u16; 3] = [2, 4, 8];
/// Where an executable without PIE, one with it and a shared library have their strings.
const STRING_AREAS: [usize; 3] = [0x20_0000, 0x5555_0000_0000, 0x7f00_0000_0000];

/// What an entry's address points to. Only a reference's is read.
static REFERENT: usize = 0x1234_5678;
/// Decoding leaks its names, unless it is given these.
static VARIABLES: LazyLock<[Variable; 2]> =
    LazyLock::new(|| ["global", "linked"].map(|name| Variable { expression: name.into() }));

fn variable(expression: &str) -> &'static Variable {
    VARIABLES.iter().find(|it| it.expression == expression).expect("no other is declared")
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Clang19,
    Clang22,
}

#[derive(Clone, Copy, Default)]
struct Fields {
    language: u16,
    flags: u32,
    address: usize,
    name: usize,
    size: usize,
    data: u32,
}

impl Fields {
    fn words(self, layout: Layout) -> Vec<usize> {
        let Self { language, flags, address, name, size, data } = self;
        let (language, flags, data) = (usize::from(language), flags as usize, data as usize);
        match layout {
            Layout::Clang19 => vec![address, name, size, flags | data << 32],
            Layout::Clang22 => {
                vec![0, 1 | language << 16 | flags << 32, address, name, size, data, 0]
            }
        }
    }
}

/// An entry other than `requires`, with its symbol and what it must be read as.
fn declaration(input: &mut Unstructured<'_>) -> Result<(Fields, &'static CStr, EntryKind)> {
    let size = input.int_in_range(1..=isize::MAX as usize)?;
    let reference = EntryKind::Reference(HostAddr(REFERENT), variable("linked"));
    let (symbol, flags, size, kind) = *input.choose(&[
        (c"__omp_offloading_1_2_main_l3", 0, 0, EntryKind::Kernel),
        (c"global", 0, size, EntryKind::Variable(size, variable("global"))),
        (c"linked_decl_tgt_ref_ptr", 0, 8, reference),
        (c"linked_decl_tgt_ref_ptr", LINK, 8, reference),
        (c"linked", LINK, 8, reference),
        (c"__omp_offloading_1_2_callback_l4", INDIRECT, 8, EntryKind::IndirectFunction),
    ])?;
    let address = match kind {
        EntryKind::Reference(..) => HostAddr::of(&raw const REFERENT).0,
        _ => input.int_in_range(1..=usize::MAX)?,
    };
    let name = symbol.as_ptr() as usize;
    Ok((Fields { language: OPENMP, flags, address, name, size, data: 0 }, symbol, kind))
}

pub fn check_table(mut input: Unstructured<'_>) -> Result<()> {
    let layout = *input.choose(&[Layout::Clang19, Layout::Clang22])?;
    let (mut table, mut expected, mut model) = (Vec::new(), Vec::new(), MemoryModel::Discrete);
    for _ in 0..input.int_in_range(0..=8)? {
        let fields = if input.arbitrary()? {
            // Its name is never read, so may be at any address.
            let name = input.choose(&STRING_AREAS)? + input.int_in_range(0..=0xff_ffff)?;
            let data = u32::from(input.arbitrary::<u8>()?);
            if data & UNIFIED_SHARED_MEMORY != 0 {
                model = MemoryModel::Unified;
            }
            Fields { language: OPENMP, flags: REQUIRES, name, data, ..Fields::default() }
        } else if layout == Layout::Clang22 && input.arbitrary()? {
            let (flags, data) = input.arbitrary::<(u8, u32)>()?;
            let language = *input.choose(&OTHER_LANGUAGES)?;
            Fields { language, flags: flags.into(), data, ..declaration(&mut input)?.0 }
        } else {
            let (fields, symbol, kind) = declaration(&mut input)?;
            expected.push((HostAddr(fields.address), symbol.to_str().unwrap(), kind));
            fields
        };
        table.extend(fields.words(layout));
    }
    let image = input.take_rest();

    let (entries, bytes) = (table.as_ptr_range(), image.as_ptr_range());
    let entries = [entries.start as usize, entries.end as usize];
    let images = [bytes.start as usize, bytes.end as usize, entries[0], entries[1]];
    let words = [1, images.as_ptr() as usize, entries[0], entries[1]];
    // SAFETY: these are a descriptor's fields, and all that is read through them is alive.
    let (library, required) =
        unsafe { descriptor::decode(&*words.as_ptr().cast::<Descriptor>(), variable) };

    assert_eq!(required, model);
    assert!(library.images.iter().map(|bytes| &**bytes).eq([image]));
    let read: Vec<_> = library.entries.iter().map(|it| (it.host, &it.symbol, it.kind)).collect();
    assert_eq!(format!("{read:?}"), format!("{expected:?}"));
    Ok(())
}
