//! What the testbed's scenarios cannot say: locks, null pointers, and copies of many megabytes.

use offsim_runtime::rect::Pair;
use offsim_runtime::{DeviceAddr, Error};

use crate::lazy_device::ALIAS;
use crate::*;

#[test]
fn a_lock_counts_the_ranges_inside_it_and_refuses_those_across_its_ends() {
    let (runtime, device) = runtime();
    let lock =
        |start, len| runtime.lock(DEVICE, HostAddr(start).span(len)).ok().map(|it| it.0 - ALIAS);
    let unlock = |address| runtime.unlock(DEVICE, HostAddr(address)).is_ok();
    let locked =
        || device.state.lock().locked.iter().map(|span| span.start().0).collect::<Vec<_>>();

    assert_eq!(
        [lock(100, 50), lock(110, 10), lock(150, 1), lock(90, 10)],
        [100, 110, 150, 90].map(Some)
    );
    assert_eq!([lock(149, 2), lock(95, 10), lock(0, 8), lock(200, 0)], [None; 4]);
    assert_eq!(locked(), [100, 150, 90]);
    assert!(unlock(149) && unlock(90) && !unlock(151));
    assert_eq!(locked(), [100, 150]);
    assert!(unlock(100) && !unlock(100));
    assert_eq!(locked(), [150]);
}

#[test]
fn null_pointers_and_empty_ranges_are_refused() {
    let (runtime, _) = runtime();
    let block = runtime.allocate(DEVICE, Pool::Device, 8, SITE).unwrap();
    let is_invalid = |result: Result<(), Error>| matches!(result, Err(Error::InvalidArgument(_)));
    for (host, len, storage) in [(0, 8, block), (64, 0, block), (64, 8, DeviceAddr(0))] {
        assert!(is_invalid(runtime.associate(DEVICE, HostAddr(host).span(len), storage, SITE)));
    }
    assert!(is_invalid(runtime.allocate(DEVICE, Pool::Device, 0, SITE).map(drop)));
    // SAFETY: it is refused.
    assert!(is_invalid(unsafe { runtime.fill(Pointer::Host(HostAddr(0)), 0, 1, SITE) }));
    assert!(!runtime.is_accessible(Pointer::Host(HostAddr(0)), 1).unwrap());
}

#[test]
fn a_copy_between_devices_is_staged_a_megabyte_at_a_time() {
    const LEN: usize = (2 << 20) + 5;
    let devices = [LazyDevice::new(), LazyDevice::new()];
    let runtime = Runtime::new(
        devices.iter().map(|it| it.clone() as _).collect(),
        MemoryModel::Discrete,
        Vec::new(),
    )
    .unwrap();
    let [first, second] = [0, 1]
        .map(DeviceId)
        .map(|id| Pointer::Device(id, runtime.allocate(id, Pool::Device, LEN, SITE).unwrap()));
    let (mut source, mut result) =
        ((0..LEN).map(|index| (index % 251) as u8).collect::<Vec<_>>(), vec![0; LEN]);
    let host = |bytes: &mut [u8]| Pointer::Host(HostAddr::of(bytes.as_mut_ptr()));
    for (from, to) in [(host(&mut source), first), (first, second), (second, host(&mut result))] {
        // SAFETY: the host's ends are the two vectors.
        unsafe { runtime.copy(from, to, Pair::default(), LEN, SITE) }.unwrap();
    }
    assert!(source == result);
    let lens: Vec<_> = devices[0]
        .state
        .lock()
        .log
        .iter()
        .map(|(_, work)| if let Work::Copy(_, len) = work { *len } else { 0 })
        .collect();
    assert_eq!(lens, [LEN, 1 << 20, 1 << 20, 5]);
}

#[test]
fn a_bad_range_is_told_from_the_block_that_was_named_if_there_is_one() {
    let (runtime, _) = runtime();
    let block = runtime.allocate(DEVICE, Pool::Device, 8, SITE).unwrap();
    let complaint = |base| {
        let (from, offsets) = (Pointer::Device(DEVICE, block), Pair { source: 0, destination: 16 });
        // SAFETY: no host memory is named.
        unsafe { runtime.copy(from, Pointer::Device(DEVICE, base), offsets, 4, SITE) }
            .unwrap_err()
            .to_string()
    };
    assert_eq!(
        complaint(block),
        format!("the 20 bytes at {block} on device 0 are not memory of that place")
    );
    assert_eq!(
        complaint(DeviceAddr(0x100)),
        "the 4 bytes at 0x110 on device 0 are not memory of that place"
    );
}

#[test]
fn host_memory_is_accessible_only_to_a_device_that_reaches_it() {
    let data = [0u8; 8];
    let answers = [LazyDevice::new(), LazyDevice::reaching_pageable_memory()].map(|device| {
        let runtime = Runtime::new(vec![device], MemoryModel::Discrete, Vec::new()).unwrap();
        runtime
            .is_accessible(Pointer::Device(DEVICE, DeviceAddr(data.as_ptr() as usize)), 8)
            .unwrap()
    });
    assert_eq!(answers, [false, true]);
}
