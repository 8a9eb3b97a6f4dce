//! The arguments of a target region that the testbed's probe does not have.

use offsim_runtime::{Argument, PointerPatch, Purpose};

use crate::lazy_device::DEVICE_FUNCTION;
use crate::*;

const HOST_FUNCTION: HostAddr = HostAddr(0x40);

/// Gives the kernel's arguments, as [`lazy_device::State::arguments`] has them.
fn launch(region: &Region) -> Vec<(usize, Option<usize>)> {
    let (runtime, device) = runtime();
    let entry = |host, kind| Entry { host, symbol: "any".into(), kind };
    let entries = vec![
        entry(region.kernel, EntryKind::Kernel),
        entry(HOST_FUNCTION, EntryKind::IndirectFunction),
    ];
    // SAFETY: the device runs no code, and the tests' items are live locals.
    unsafe {
        runtime.register(Library { images: vec![Arc::from([])], entries });
        runtime.launch(DEVICE, region, SITE).unwrap();
    }
    std::mem::take(&mut device.state.lock().arguments)
}

#[test]
fn a_private_pointer_is_patched_to_mapped_or_private_data() {
    let (mut mapped, mut private) = ([1usize; 2], [2usize; 2]);
    let (mapped, private) = (whole(&mut mapped, MapType::TO), whole(&mut private, MapType::TO));
    let mut pointers = [mapped.base + 8, private.base + 8, HostAddr(0x80)];
    let patches = pointers
        .iter()
        .map(|it| PointerPatch { pointer: HostAddr::of(it), value: *it, pointee: it.span(8) })
        .collect();
    let arguments = launch(&Region {
        clauses: Clauses { items: [mapped].into_iter().collect(), attachments: Vec::new() },
        privates: [private]
            .into_iter()
            .chain(pointers.iter_mut().map(|it| whole(it, MapType::TO)))
            .collect(),
        patches,
        arguments: [Argument::Mapped(mapped)]
            .into_iter()
            .chain((0..4).map(Argument::Private))
            .collect(),
        ..Region::default()
    });
    let values: Vec<_> = arguments.iter().map(|(_, value)| value.unwrap()).collect();
    assert_eq!(values, [1, 2, arguments[0].0 + 8, arguments[1].0 + 8, 0x80]);
}

#[test]
fn a_captured_pointer_to_an_indirect_function_becomes_the_devices() {
    let captured =
        |address: HostAddr| Argument::Mapped(MapItem::new(address.span(0), MapType::empty()));
    let arguments = vec![
        captured(HOST_FUNCTION),
        captured(HostAddr(0x80)),
        Argument::Literal(HOST_FUNCTION.0, None),
    ];
    let arguments = launch(&Region { arguments: arguments.into(), ..Region::default() });
    assert_eq!(arguments, [DEVICE_FUNCTION, 0x80, HOST_FUNCTION.0].map(|value| (value, None)));
}

#[test]
fn a_pointer_that_is_mapped_only_to_be_attached_has_a_block_of_its_own_kind() {
    let (runtime, device) = runtime();
    let mut pointer = 0usize;
    let slot = whole(&mut pointer, MapType::POINTER_SLOT);
    // SAFETY: nothing is copied.
    unsafe {
        runtime.enter_data(
            DEVICE,
            &Clauses { items: [slot].into_iter().collect(), attachments: Vec::new() },
            &[],
            SITE,
        )
    }
    .unwrap();
    let mut blocks = Vec::new();
    runtime.for_each_block(|block| blocks.push((block.purpose, block.span)));
    let allocated = device.state.lock().blocks.keys().map(|start| start.span(8)).next();
    assert_eq!(blocks, [(Purpose::PointerSlot(slot.base), allocated.unwrap())]);
}

#[test]
fn an_implicit_item_leaves_only_the_mapping_that_it_entered() {
    let (runtime, _) = runtime();
    let mut data = [0u8; 16];
    let all = whole(&mut data, MapType::IMPLICIT);
    let [low, high] =
        [0, 8].map(|offset| MapItem::new((all.base + offset).span(4), MapType::empty()));
    let clauses = |items: Vec<_>| Clauses { items: items.into(), attachments: Vec::new() };
    // The region makes a second mapping under its implicit item.
    let region = Region { clauses: clauses(vec![all, high]), ..Region::default() };
    let entry = Entry { host: region.kernel, symbol: "any".into(), kind: EntryKind::Kernel };
    // SAFETY: the device runs no code, and nothing is copied.
    unsafe {
        runtime.register(Library { images: vec![Arc::from([])], entries: vec![entry] });
        runtime.enter_data(DEVICE, &clauses(vec![low]), &[], SITE).unwrap();
        runtime.launch(DEVICE, &region, SITE).unwrap();
    }
    let left: Vec<_> =
        runtime.mappings(DEVICE).unwrap().iter().map(|it| (it.host, it.counts.dynamic)).collect();
    assert_eq!(left, [(low.span, 1)]);
}
