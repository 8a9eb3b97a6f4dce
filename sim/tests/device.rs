//! The simulator holds its callers to the `Device` contract.

use std::sync::Arc;

use offsim_runtime::device::{
    AllocationRequest, DeviceError, PointerInfo, Pool, Route, Stream, StreamEvent,
};
use offsim_runtime::{Device, DeviceAddr, HostAddr};
use offsim_sim::{CpuSet, Isolation, Options, Platform, Profile};

fn devices() -> Vec<Arc<dyn Device>> {
    let profiles = vec![Profile::cuda(); 2];
    Platform::new(Options {
        profiles,
        isolation: Isolation::None,
        seed: 0,
        cpus: CpuSet::of_this_thread(),
    })
    .unwrap()
    .devices()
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
fn only_shared_pools_are_known_to_a_peer() {
    let devices = devices();
    let (owner, peer) = (&*devices[0], &*devices[1]);
    for pool in [Pool::Device, Pool::Pinned, Pool::Managed] {
        let block = allocate(owner, pool, 100);
        let known = PointerInfo::Allocated { span: block.span(100), pool };
        assert_eq!(
            (owner.query_pointer(block + 99), owner.query_pointer(block + 100)),
            (known, PointerInfo::Vacant(pool))
        );
        assert_eq!(peer.query_pointer(block) == known, pool != Pool::Device);
        assert_eq!(owner.grant_access(block, &[peer]).is_ok(), pool != Pool::Device);
        assert!(owner.grant_access(block + 1, &[]).is_err() && owner.free(block + 1).is_err());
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
    let image: Arc<[u8]> = Arc::from(&b"BC\xc0\xde"[..]);
    assert!(!device.can_run(&image));
    // SAFETY: it holds no code.
    assert!(matches!(unsafe { device.load_image(&image) }, Err(DeviceError::BadImage(_))));
}
