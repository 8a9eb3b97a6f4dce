//! CUDA's rules for allocation, copies, fills, registration and peers.

use offsim_runtime::DeviceAddr;
use offsim_runtime::device::Rows;
use offsim_sim::cuda::{Code, Cuda, MAX_PITCH, MemoryType, Stream, StreamFlags};
use offsim_sim::{Address, Availability, Error, Platform, PoolKind, Problem, Profile};

use crate::{code, cuda, cuda_with, options, pageable, peek, pinned, poke, word};

fn is_idle(cuda: &Cuda) -> bool {
    cuda.stream_query(Stream::LEGACY).is_ok()
}

fn download(cuda: &Cuda, from: DeviceAddr, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    // SAFETY: a plain copy to the host has landed when it returns.
    cuda.memcpy(unsafe { Address::trusted(bytes.as_mut_ptr()) }, from, len).unwrap();
    bytes
}

/// What is wrong with a kernel's store to `address`, if anything. It may stop the device.
fn kernel_problem(cuda: &Cuda, address: DeviceAddr) -> Option<Problem> {
    cuda.launch(Stream::LEGACY, move |kernel| kernel.set(word(address), 0, 1)).unwrap();
    cuda.synchronize().err().map(|error| match error.cause {
        Error::Fault(violation) => violation.problem,
        other => panic!("{other}"),
    })
}

#[test]
fn codes_have_cudas_numbers_and_names() {
    assert_eq!(
        [Code::OutOfMemory, Code::NotReady, Code::IllegalAddress].map(|it| it as u32),
        [2, 600, 700]
    );
    assert_eq!(
        cuda().mem_alloc(0).unwrap_err().to_string(),
        "CUDA_ERROR_INVALID_VALUE: the size is 0"
    );
    assert_eq!(code(Platform::new(options(Profile::hsa())).unwrap().cuda(0)), Code::InvalidDevice);
}

#[test]
fn an_allocation_is_aligned_not_cleared_and_never_empty() {
    let cuda = cuda();
    let block = cuda.mem_alloc(3).unwrap();
    assert!(block.0.is_multiple_of(256) && !download(&cuda, block, 3).contains(&0));
    assert_eq!([code(cuda.mem_alloc(0)), code(cuda.mem_alloc_managed(0))], [Code::InvalidValue; 2]);
}

#[test]
fn capacity_runs_out_in_units_of_the_alignment_and_comes_back() {
    let mut small = Profile::cuda();
    small.capacity = 4096;
    let cuda = cuda_with(options(small));
    assert_eq!(
        [code(cuda.mem_alloc(4097)), code(cuda.mem_alloc(usize::MAX))],
        [Code::OutOfMemory; 2]
    );
    let blocks = [(); 16].map(|()| cuda.mem_alloc(1).unwrap());
    assert_eq!(cuda.mem_get_info().unwrap(), (0, 4096));
    assert_eq!(code(cuda.mem_alloc(1)), Code::OutOfMemory);
    // Managed memory may oversubscribe the device.
    cuda.mem_alloc_managed(1 << 20).unwrap();
    cuda.mem_free(blocks[0]).unwrap();
    assert_eq!(cuda.mem_get_info().unwrap(), (256, 4096));
    // With room, to the byte, a stream-ordered allocation waits for nothing.
    cuda.mem_free(blocks[2]).and(cuda.memset(blocks[1], 0u8, 1)).unwrap();
    for _ in 0..2 {
        cuda.mem_alloc_async(256, Stream::LEGACY).unwrap();
    }
    assert!(cuda.platform().history().is_empty());
}

#[test]
fn a_pool_that_the_profile_lacks_is_not_supported() {
    let mut bare = Profile::cuda();
    bare.pools = vec![PoolKind::DeviceCoarse];
    assert_eq!(code(cuda_with(options(bare)).mem_alloc_managed(4)), Code::NotSupported);
}

#[test]
fn a_free_takes_a_live_start_of_its_own_kind() {
    let cuda = cuda();
    let (block, host) = (cuda.mem_alloc(8).unwrap(), pinned(&cuda, 0));
    for wrong in [cuda.mem_free(block + 4), cuda.mem_free(host), cuda.mem_free_host(block)] {
        assert_eq!(code(wrong), Code::InvalidValue);
    }
    for start in [DeviceAddr(0), block, cuda.mem_alloc_managed(8).unwrap()] {
        cuda.mem_free(start).unwrap();
    }
    cuda.mem_free_host(host).unwrap();
    assert_eq!(code(cuda.mem_free(block)), Code::InvalidValue);
}

#[test]
fn a_free_does_not_wait_for_queued_work() {
    let cuda = cuda();
    let block = cuda.mem_alloc(8).unwrap();
    cuda.memset(block, 0u8, 8).unwrap();
    cuda.mem_free(block).unwrap();
    assert_eq!(code(cuda.synchronize()), Code::IllegalAddress);
}

#[test]
fn stream_ordered_memory_exists_only_between_its_two_points() {
    let attempt = |use_it: fn(&Cuda, DeviceAddr, [Stream; 2])| {
        let cuda = cuda();
        let streams = [(); 2].map(|()| cuda.stream_create(StreamFlags::NonBlocking).unwrap());
        use_it(&cuda, cuda.mem_alloc_async(4, streams[0]).unwrap(), streams);
        cuda.synchronize().map(|()| cuda.platform().bytes_in_use(0)).map_err(|error| error.code)
    };
    let in_order = attempt(|cuda, block, [own, _]| {
        cuda.memset_async(block, 0u8, 4, own).unwrap();
        cuda.mem_free_async(block, own).unwrap();
    });
    let too_early =
        attempt(|cuda, block, [_, other]| cuda.memset_async(block, 0u8, 4, other).unwrap());
    let too_late = attempt(|cuda, block, [own, _]| {
        cuda.mem_free_async(block, own).unwrap();
        cuda.memset_async(block, 0u8, 4, own).unwrap();
    });
    assert_eq!(
        [in_order, too_early, too_late],
        [Ok(0), Err(Code::IllegalAddress), Err(Code::IllegalAddress)]
    );
}

#[test]
fn a_fill_sets_aligned_elements_within_the_requested_size() {
    let cuda = cuda();
    let block = cuda.mem_alloc(13).unwrap();
    cuda.memset(block, 1u8, 13).unwrap();
    cuda.memset(block + 2, 0x0302u16, 3).unwrap();
    cuda.memset(block + 8, 0x0706_0504u32, 1).unwrap();
    cuda.memset(block, 9u32, 0).unwrap();
    for wrong in [
        cuda.memset(block + 1, 0u16, 1),
        cuda.memset(block + 2, 0u32, 1),
        cuda.memset(block, 0u8, 14),
        cuda.memset(block, 0u32, usize::MAX),
        cuda.memset(pageable(cuda.platform(), 0), 0u8, 1),
    ] {
        assert_eq!(code(wrong), Code::InvalidValue);
    }
    assert_eq!(download(&cuda, block, 13), [1, 1, 2, 3, 2, 3, 2, 3, 4, 5, 6, 7, 1]);
}

#[test]
fn a_plain_fill_waits_only_for_pinned_memory() {
    let cuda = cuda();
    let (host, managed) = (pinned(&cuda, 0), cuda.mem_alloc_managed(4).unwrap());
    cuda.memset(host, 7u32, 1).unwrap();
    assert_eq!(peek(cuda.platform(), host), 7);
    for target in [managed, cuda.mem_alloc(4).unwrap()] {
        cuda.memset(target, 7u32, 1).unwrap();
        assert!(!is_idle(&cuda));
        cuda.synchronize().unwrap();
    }
    cuda.memset_async(host, 8u32, 1, Stream::LEGACY).unwrap();
    assert_eq!(peek(cuda.platform(), host), 7);
}

#[test]
fn a_copy_returns_when_its_two_kinds_of_memory_say() {
    let cuda = cuda();
    let [device, other] = [(); 2].map(|()| cuda.mem_alloc(4).unwrap());
    let (paged, locked) = (pageable(cuda.platform(), 0), pinned(&cuda, 0));
    for (from, to, plain_waits, async_waits) in [
        (paged, device, false, false),
        (locked, device, true, false),
        (device, paged, true, false),
        (device, locked, true, false),
        (device, other, false, false),
        (paged, locked, true, true),
    ] {
        cuda.memcpy(to, from, 4).unwrap();
        assert_eq!(is_idle(&cuda), plain_waits);
        cuda.synchronize().unwrap();
        cuda.memcpy_async(to, from, 4, Stream::LEGACY).unwrap();
        assert_eq!(is_idle(&cuda), async_waits);
        cuda.synchronize().unwrap();
    }
}

#[test]
fn a_plain_pageable_upload_drains_the_stream_and_stages_its_source() {
    let cuda = cuda();
    let (device, source, flag) =
        (cuda.mem_alloc(4).unwrap(), pageable(cuda.platform(), 1), pinned(&cuda, 0));
    cuda.memset_async(flag, 1u32, 1, Stream::LEGACY).unwrap();
    cuda.memcpy(device, source, 4).unwrap();
    assert_eq!(peek(cuda.platform(), flag), 1);
    poke(cuda.platform(), source, 2);
    assert_eq!(download(&cuda, device, 4), [1, 0, 0, 0]);
}

#[test]
fn an_async_copy_reads_its_source_when_the_stream_comes_to_it() {
    let cuda = cuda();
    let device = cuda.mem_alloc(4).unwrap();
    for source in [pinned(&cuda, 1), pageable(cuda.platform(), 1)] {
        cuda.memcpy_async(device, source, 4, Stream::LEGACY).unwrap();
        poke(cuda.platform(), source, 2);
        assert_eq!(download(&cuda, device, 4), [2, 0, 0, 0]);
    }
}

#[test]
fn a_copy_must_fit_and_not_overlap() {
    let cuda = cuda();
    let (block, host) = (cuda.mem_alloc(8).unwrap(), pinned(&cuda, 0));
    let unvouched = DeviceAddr(&raw const cuda as usize);
    for wrong in [
        cuda.memcpy(block, host, 9),
        cuda.memcpy(block + 3, block, 4),
        cuda.memcpy(block, unvouched, 4),
    ] {
        assert_eq!(code(wrong), Code::InvalidValue);
    }
    cuda.memcpy(block + 4, block, 4).unwrap();
    cuda.memcpy(block + 99, host, 0).unwrap();
}

#[test]
fn a_2d_copy_moves_rows_whose_pitch_holds_them() {
    let cuda = cuda();
    let (block, host) = (cuda.mem_alloc(8).unwrap(), pageable(cuda.platform(), 0));
    cuda.platform().host_write(host, &[1, 2, 3, 4, 5, 6]).unwrap();
    cuda.memset(block, 0u8, 8).unwrap();
    let rows = Rows { width: 2, count: 2, source_pitch: 3, destination_pitch: 4 };
    cuda.memcpy_2d(block, host, rows).unwrap();
    assert_eq!(download(&cuda, block, 8), [1, 2, 0, 0, 4, 5, 0, 0]);
    // Interleaved rows share no byte.
    let interleaved = Rows { source_pitch: 4, ..rows };
    cuda.memcpy_2d_async(block + 2, block, interleaved, Stream::LEGACY).unwrap();
    assert_eq!(download(&cuda, block, 8), [1, 2, 1, 2, 4, 5, 4, 5]);
    assert_eq!(code(cuda.memcpy_2d(block + 1, block, interleaved)), Code::InvalidValue);
    for source_pitch in [1, MAX_PITCH + 1] {
        assert_eq!(
            code(cuda.memcpy_2d(block, host, Rows { source_pitch, count: 1, ..rows })),
            Code::InvalidValue
        );
    }
}

#[test]
fn registration_makes_a_range_pinned_once() {
    let cuda = cuda();
    let host = pageable(cuda.platform(), 0);
    assert_eq!(code(cuda.mem_host_unregister(host)), Code::HostMemoryNotRegistered);
    assert_eq!(code(cuda.mem_host_register(host, 0)), Code::InvalidValue);
    cuda.mem_host_register(host + 4, 8).unwrap();
    for again in [host + 4, host + 8, host, pinned(&cuda, 0)] {
        assert_eq!(code(cuda.mem_host_register(again, 8)), Code::HostMemoryAlreadyRegistered);
    }
    assert_eq!((kernel_problem(&cuda, host + 8), peek(cuda.platform(), host + 8)), (None, 1));
    cuda.memcpy(cuda.mem_alloc(4).unwrap(), host + 4, 4).unwrap();
    assert!(is_idle(&cuda));
    assert_eq!(code(cuda.mem_host_unregister(host + 8)), Code::HostMemoryNotRegistered);
    cuda.mem_host_unregister(host + 4).unwrap();
    assert_eq!(kernel_problem(&cuda, host + 8), Some(Problem::Pageable));
}

#[test]
fn kernels_reach_pageable_memory_only_under_hmm() {
    for (profile, problem) in
        [(Profile::cuda(), Some(Problem::Pageable)), (Profile::cuda_hmm(), None)]
    {
        let cuda = cuda_with(options(profile));
        let host = pageable(cuda.platform(), 0);
        assert_eq!(code(cuda.pointer_attributes(host)), Code::InvalidValue);
        assert!(cuda.platform().host_read(cuda.mem_alloc(4).unwrap(), &mut [0]).is_err());
        assert_eq!(kernel_problem(&cuda, host), problem);
    }
}

#[test]
fn pinned_and_managed_memory_work_in_every_context() {
    let cuda = cuda();
    let peer = cuda.platform().cuda(1).unwrap();
    for (block, kind) in [
        (pinned(&cuda, 0), MemoryType::Host),
        (cuda.mem_alloc_managed(64).unwrap(), MemoryType::Managed),
    ] {
        let attributes = peer.pointer_attributes(block + 4).unwrap();
        assert_eq!(
            (attributes.memory_type, attributes.range, attributes.device_pointer),
            (kind, block.span(64), Some(block + 4))
        );
        assert_eq!((kernel_problem(&peer, block), peek(cuda.platform(), block)), (None, 1));
        assert_eq!(code(peer.pointer_attributes(block + 64)), Code::InvalidValue);
    }
}

#[test]
fn peer_access_is_one_way_and_copies_need_none() {
    let cuda = cuda();
    let peer = cuda.platform().cuda(1).unwrap();
    let (ours, theirs) = (cuda.mem_alloc(4).unwrap(), peer.mem_alloc(4).unwrap());
    cuda.memcpy(theirs, ours, 4).unwrap();
    assert_eq!(cuda.pointer_attributes(theirs).unwrap().device_pointer, None);
    assert_eq!(code(cuda.disable_peer_access(&peer)), Code::PeerAccessNotEnabled);
    cuda.enable_peer_access(&peer).unwrap();
    assert_eq!(code(cuda.enable_peer_access(&peer)), Code::PeerAccessAlreadyEnabled);
    assert_eq!(code(cuda.enable_peer_access(&cuda)), Code::InvalidContext);
    assert_eq!(kernel_problem(&cuda, theirs), None);
    assert_eq!(kernel_problem(&peer, ours), Some(Problem::NoAccess(crate::PEER)));
    cuda.disable_peer_access(&peer).unwrap();
    assert_eq!(kernel_problem(&cuda, theirs), Some(Problem::NoAccess(crate::GPU)));
}

#[test]
fn the_profile_says_whether_devices_are_peers() {
    for (peer_access, refusal) in
        [(Availability::Never, Some(Code::PeerAccessUnsupported)), (Availability::Always, None)]
    {
        let mut profile = Profile::cuda();
        profile.peer_access = peer_access;
        let cuda = cuda_with(options(profile));
        let peer = cuda.platform().cuda(1).unwrap();
        let toggled = cuda.enable_peer_access(&peer).and(cuda.disable_peer_access(&peer));
        assert_eq!(toggled.err().map(|error| error.code), refusal);
        assert_eq!(
            kernel_problem(&cuda, peer.mem_alloc(4).unwrap()).is_none(),
            cuda.can_access_peer(&peer)
        );
    }
}

#[test]
fn a_stream_reuses_what_it_is_to_free_and_frees_it_once() {
    let cuda = cuda();
    for _ in 0..5 {
        let block = cuda.mem_alloc_async(30 << 30, Stream::LEGACY).unwrap();
        cuda.mem_free_async(block, Stream::LEGACY).unwrap();
        let again = [code(cuda.mem_free_async(block, Stream::LEGACY)), code(cuda.mem_free(block))];
        assert_eq!(again, [Code::InvalidValue; 2]);
    }
    cuda.synchronize().unwrap();
}

#[test]
fn a_copy_cannot_cross_the_end_of_a_registered_range() {
    let cuda = cuda();
    let (host, block) = (pageable(cuda.platform(), 0), cuda.mem_alloc(64).unwrap());
    cuda.mem_host_register(host + 8, 8).unwrap();
    for (offset, len, is_refused) in
        [(0, 8, false), (8, 8, false), (4, 8, true), (12, 8, true), (0, 64, true)]
    {
        assert_eq!(
            [cuda.memcpy(block, host + offset, len), cuda.memcpy(host + offset, block, len)]
                .map(|it| it.is_err()),
            [is_refused; 2]
        );
    }
}
