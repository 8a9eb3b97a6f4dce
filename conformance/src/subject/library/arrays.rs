//! A construct's list items, as the parallel arrays that clang 22 passes.

use offsim_reference::{AttachWhen, Construct, Directive, Item, Modifiers, POINTER};

use super::abi::{DataConstruct, IDENT, KernelArgs, Launch, PROBE_ENTRY};
use crate::subject::Addresses;

const ALWAYS: u64 = 0x4;
const KERNEL_ARGUMENT: u64 = 0x20;
const LITERAL: u64 = 0x100;
const ATTACH: u64 = 0x4000;
const MEMBER_OF_SHIFT: u32 = 48;
const KERNEL_ARGS_VERSION: u32 = 3;
const BITS: [(Modifiers, u64); 8] = [
    (Modifiers::TO, 0x1),
    (Modifiers::FROM, 0x2),
    (Modifiers::ALWAYS, ALWAYS),
    (Modifiers::DELETE, 0x8),
    (Modifiers::IMPLICIT, 0x200),
    (Modifiers::CLOSE, 0x400),
    (Modifiers::PRESENT, 0x1000),
    (Modifiers::HOLD, 0x2000),
];

#[derive(Default)]
pub struct Arrays {
    bases: Vec<usize>,
    begins: Vec<usize>,
    sizes: Vec<i64>,
    types: Vec<u64>,
}

impl Arrays {
    pub fn of_construct(construct: &Construct, addresses: &impl Addresses) -> Self {
        let mut arrays = Self::default();
        for (index, &item) in construct.items.iter().enumerate() {
            let parent =
                construct.items[..index].iter().position(|it| it.section.covers(item.section));
            arrays.push_item(
                item,
                parent.map_or(0, |it| (it as u64 + 1) << MEMBER_OF_SHIFT),
                addresses,
            );
        }
        for attachment in &construct.attachments {
            let bits = ATTACH | if attachment.when == AttachWhen::Always { ALWAYS } else { 0 };
            arrays.push(
                addresses.own(attachment.pointer),
                addresses.own(attachment.pointee),
                POINTER,
                bits,
            );
        }
        if let Directive::Target(probe) = construct.directive {
            probe
                .captures()
                .into_iter()
                .for_each(|item| arrays.push_item(item, KERNEL_ARGUMENT, addresses));
            arrays.push_literals(&[probe.len, probe.add.into()]);
        }
        arrays
    }

    pub fn push_literals(&mut self, values: &[usize]) {
        values
            .iter()
            .for_each(|&value| self.push(value, value, POINTER, KERNEL_ARGUMENT | LITERAL));
    }

    fn push_item(&mut self, item: Item, bits: u64, addresses: &impl Addresses) {
        let bits =
            BITS.into_iter().filter(|&(it, _)| item.is(it)).fold(bits, |all, (_, bit)| all | bit);
        let (base, begin) = addresses.base_and_begin(item);
        self.push(base, begin, item.section.len, bits);
    }

    fn push(&mut self, base: usize, begin: usize, size: usize, bits: u64) {
        self.bases.push(base);
        self.begins.push(begin);
        self.sizes.push(size as i64);
        self.types.push(bits);
    }

    /// # Safety
    /// The model allows the construct.
    pub unsafe fn pass_to(mut self, construct: DataConstruct, device: i64) {
        let Self { bases, begins, sizes, types } = &mut self;
        let count = bases.len() as i32;
        // SAFETY: as this method requires, and each array has `count` elements.
        unsafe {
            construct(
                &IDENT,
                device,
                count,
                bases.as_mut_ptr(),
                begins.as_mut_ptr(),
                sizes.as_mut_ptr(),
                types.as_mut_ptr(),
                0,
                0,
            )
        }
    }

    /// Runs the probe, and gives the library's status.
    ///
    /// # Safety
    /// The model allows the launch.
    pub unsafe fn launch(mut self, launch: Launch, device: i64) -> i32 {
        let mut args = KernelArgs {
            version: KERNEL_ARGS_VERSION,
            count: self.bases.len() as u32,
            bases: self.bases.as_mut_ptr(),
            begins: self.begins.as_mut_ptr(),
            sizes: self.sizes.as_mut_ptr(),
            types: self.types.as_mut_ptr(),
            rest: [0; _],
        };
        // SAFETY: as this method requires. The region has no `teams`, and no thread limit.
        unsafe { launch(&IDENT, device, -1, 0, &PROBE_ENTRY, &mut args) }
    }
}
