//! The simulator holds its callers to the `Device` contract.

use std::sync::Arc;

use offsim_runtime::device::{
    AllocationRequest, DeviceError, PointerInfo, Pool, Route, Stream, StreamEvent,
};
use offsim_runtime::{Device, DeviceAddr, HostAddr};
use offsim_sim::{Availability, Options, Platform, Profile};

fn devices() -> Vec<Arc<dyn Device>> {
    Platform::new(Options::new(vec![Profile::cuda(); 2])).unwrap().devices()
}

fn allocate(device: &dyn Device, pool: Pool, size: usize) -> DeviceAddr {
    device.allocate(AllocationRequest { pool, size, origin: 0 }).unwrap()
}

#[test]
fn a_fill_stores_whole_aligned_words_inside_one_block() {
    let device = &devices()[0];
    let (block, first, second) = (
        allocate(&**device, Pool::Device, 80_002),
        device.create_stream().unwrap(),
        device.create_stream().unwrap(),
    );
    assert!(matches!(
        device.fill_words(first, block + 2, 0, 1),
        Err(DeviceError::InvalidArgument(_))
    ));
    assert!(matches!(
        device.fill_words(first, block, 0, 20_001),
        Err(DeviceError::InvalidRange(_))
    ));
    assert!(matches!(
        device.fill_words(first, block, 0, usize::MAX),
        Err(DeviceError::InvalidRange(_))
    ));

    device.fill_words(first, block, 0x0102_0304, 20_000).unwrap();
    device.wait_event(second, device.record_event(first).unwrap()).unwrap();
    let mut words = vec![0u32; 20_000];
    // SAFETY: `words` has that many bytes, and is read only after the synchronization.
    unsafe {
        device.copy(
            second,
            Route::Download { from: block, to: HostAddr::of(words.as_mut_ptr()) },
            80_000,
        )
    }
    .unwrap();
    device.synchronize(second).unwrap();
    assert!(words.iter().all(|&word| word == 0x0102_0304));
}

#[test]
fn a_peer_knows_memory_only_while_it_is_granted() {
    let devices = devices();
    let (owner, peer) = (&*devices[0], &*devices[1]);
    for pool in [Pool::Device, Pool::Pinned, Pool::Managed] {
        let block = allocate(owner, pool, 100);
        let known = PointerInfo::Allocated { span: block.span(100), pool };
        assert_eq!(
            (owner.query_pointer(block + 99), owner.query_pointer(block + 100)),
            (known, PointerInfo::Vacant(pool))
        );
        assert_eq!(peer.query_pointer(block), PointerInfo::Unknown);
        owner.grant_access(block, &[peer]).unwrap();
        let lent = if pool == Pool::Device { PointerInfo::Peer(block.span(100)) } else { known };
        assert_eq!(peer.query_pointer(block), lent);
        owner.grant_access(block, &[]).unwrap();
        assert_eq!(
            (owner.query_pointer(block), peer.query_pointer(block)),
            (known, PointerInfo::Unknown)
        );
        assert!(owner.grant_access(block + 1, &[]).is_err() && owner.free(block + 1).is_err());
    }
}

#[test]
fn only_a_capable_peer_of_the_same_platform_and_vendor_is_granted() {
    let mut lonely = Profile::cuda();
    lonely.peer_access = Availability::Never;
    let platform = Platform::new(Options::new([Profile::cuda(), Profile::hsa(), lonely])).unwrap();
    let (own, foreign) = (platform.devices(), devices());
    let block = allocate(&*own[0], Pool::Device, 4);
    for peer in [&own[1], &own[2], &foreign[1]] {
        assert!(matches!(own[0].grant_access(block, &[&**peer]), Err(DeviceError::Unsupported(_))));
    }
    assert!(own[1].free(block).is_err());
}

#[test]
fn a_locked_range_is_reached_at_the_address_that_the_lock_gives() {
    for (profile, is_alias) in [(Profile::cuda(), false), (Profile::hsa(), true)] {
        let platform = Platform::new(Options::new([profile])).unwrap();
        let (device, host) = (&platform.devices()[0], platform.allocate_pageable(64).unwrap());
        let locked = device.lock_host(HostAddr(host.0).span(64)).unwrap();
        let known = PointerInfo::Allocated { span: locked.span(64), pool: Pool::Pinned };
        assert_eq!((locked != host, device.query_pointer(locked)), (is_alias, known));
        device.unlock_host(HostAddr(host.0)).unwrap();
        assert_eq!(device.query_pointer(locked), PointerInfo::Unknown);
        assert!(device.unlock_host(HostAddr(host.0)).is_err());
    }
}

#[test]
fn made_up_handles_and_images_are_refused() {
    let device = &devices()[0];
    let stream = device.create_stream().unwrap();
    assert!(
        device.synchronize(Stream(99)).is_err()
            && device.wait_event(stream, StreamEvent(99)).is_err()
    );
    device.destroy_stream(stream).unwrap();
    assert!(device.synchronize(stream).is_err());
    let image: Arc<[u8]> = Arc::from(&b"BC\xc0\xde"[..]);
    assert!(!device.can_run(&image));
    // SAFETY: it holds no code.
    assert!(matches!(unsafe { device.load_image(&image) }, Err(DeviceError::Unsupported(_))));
}
