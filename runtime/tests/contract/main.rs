//! The runtime keeps its side of the `Device` contract, on a device that takes every liberty.

#[path = "../../src/laws.rs"]
mod laws;
mod lazy_device;
mod regions;
mod routines;

use std::sync::Arc;

use lazy_device::{LazyDevice, Work};
use offsim_runtime::device::{Pool, Route};
use offsim_runtime::mapping::{Attach, AttachWhen, Clauses, MapItem, MapType};
use offsim_runtime::{
    DeviceId, Entry, EntryKind, HostAddr, Library, MemoryModel, Pointer, Region, Runtime, Site,
};

const DEVICE: DeviceId = DeviceId(0);
const SITE: &Site = Site::UNKNOWN;

fn runtime() -> (Runtime, Arc<LazyDevice>) {
    let device = LazyDevice::new();
    (Runtime::new(vec![device.clone()], MemoryModel::Discrete, Vec::new()).unwrap(), device)
}

laws::laws! {
    fn a_fill_is_one_word_fill_and_two_small_copies_on_one_stream(start: u8, len: u16, byte: u8) -> bool {
        let (start, len, size) = (usize::from(start), usize::from(len % 2000), 2256);
        let (runtime, device) = runtime();
        let block = runtime.allocate(DEVICE, Pool::Device, size, SITE).unwrap();
        // SAFETY: no host memory is named.
        unsafe { runtime.fill(Pointer::Device(DEVICE, block + start), byte, len, SITE) }.unwrap();

        let state = device.state.lock();
        let mut expected = vec![0; size];
        expected[start..start + len].fill(byte);
        let fills = state.log.iter().filter(|(_, work)| matches!(work, Work::Fill(..))).count();
        let small_copies =
            state.log.iter().filter(|(_, work)| matches!(work, Work::Copy(_, 1..4))).count();
        state.blocks[&block].0.iter().flat_map(|word| word.to_ne_bytes()).eq(expected)
            && (fills <= 1 && small_copies <= 2 && fills + small_copies == state.log.len())
            && state.log.iter().all(|(stream, _)| *stream == state.log[0].0)
    }
}

fn whole<T>(data: &mut T, map_type: MapType) -> MapItem {
    MapItem::new(HostAddr::of(std::ptr::from_mut(data)).span(size_of::<T>()), map_type)
}

#[test]
fn a_construct_that_fails_at_any_step_changes_nothing() {
    let (mut kept, mut values) = ([1u32; 4], [2u32; 4]);
    let (kept, values) = (whole(&mut kept, MapType::TO), whole(&mut values, MapType::TO));
    let mut pointer = values.base;
    let pointer = whole(&mut pointer, MapType::TO);
    let attach = Attach {
        pointer: pointer.span,
        value: values.base,
        pointee: values.base,
        when: AttachWhen::EitherIsNew,
    };
    let clauses =
        Clauses { items: [kept, pointer, values].into_iter().collect(), attachments: vec![attach] };

    let (runtime, device) = runtime();
    // SAFETY: the items are live locals.
    let enter = |clauses: &Clauses| unsafe {
        runtime.enter_data(DEVICE, clauses, &[pointer, values], SITE)
    };
    enter(&Clauses { items: [kept].into_iter().collect(), attachments: Vec::new() }).unwrap();
    let table = || format!("{:?}", runtime.mappings(DEVICE).unwrap());
    let before = table();

    // Two allocations, two uploads and the attachment.
    for step in 0..5 {
        device.state.lock().fails_after = Some(step);
        assert!(enter(&clauses).is_err(), "step {step}");
        assert_eq!((table(), device.state.lock().blocks.len()), (before.clone(), 1), "step {step}");
    }
    let addresses = enter(&clauses).unwrap();
    let words = device.state.lock().blocks[&addresses[0].unwrap()].0.clone();
    assert_eq!(words[0] as usize | (words[1] as usize) << 32, addresses[1].unwrap().0);
}

#[test]
fn data_that_could_not_be_copied_back_stays_mapped() {
    let mut data = [7u32; 4];
    let item = whole(&mut data, MapType::FROM);
    let (runtime, device) = runtime();
    // SAFETY: the item is a live local, which is read only between the calls.
    unsafe {
        runtime
            .enter_data(
                DEVICE,
                &Clauses { items: [item].into_iter().collect(), attachments: Vec::new() },
                &[],
                SITE,
            )
            .unwrap();
        device.state.lock().fails_after = Some(0);
        assert!(runtime.exit_data(DEVICE, &[item], SITE).is_err());
        runtime.exit_data(DEVICE, &[item], SITE).unwrap();
    }
    assert_eq!((data, device.state.lock().blocks.len()), ([0; 4], 0));
}

#[test]
fn a_region_that_fails_at_any_step_leaves_nothing_mapped() {
    let (mut data, mut private) = ([7u32; 4], 1u32);
    let region = Region {
        clauses: Clauses {
            items: [whole(&mut data, MapType::TO | MapType::FROM)].into_iter().collect(),
            attachments: Vec::new(),
        },
        privates: vec![whole(&mut private, MapType::TO)],
        ..Region::default()
    };
    let (runtime, device) = runtime();
    let entry = Entry { host: region.kernel, symbol: "kernel".into(), kind: EntryKind::Kernel };
    // SAFETY: the device runs no code.
    unsafe { runtime.register(Library { images: vec![Arc::from([])], entries: vec![entry] }) };

    // Two allocations, two uploads, the launch and the copy back.
    for step in 0..=6 {
        device.state.lock().fails_after = Some(step);
        // SAFETY: the items are live locals.
        assert_eq!(unsafe { runtime.launch(DEVICE, &region, SITE) }.is_ok(), step == 6);
        let left = (runtime.mappings(DEVICE).unwrap().len(), device.state.lock().blocks.len());
        assert_eq!(left, (0, 0), "step {step}");
        let is_download =
            |(_, work): &(_, Work)| matches!(work, Work::Copy(Route::Download { .. }, _));
        assert_eq!(device.state.lock().log.iter().any(is_download), step == 6, "step {step}");
    }
}
