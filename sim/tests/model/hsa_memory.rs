//! HSA's rules for pools, grants, fills, copies and locks.

use offsim_runtime::DeviceAddr;
use offsim_runtime::device::Rows;
use offsim_sim::PoolKind::{DeviceCoarse, DeviceFine, HostCoarse, HostFine, HostKernarg};
use offsim_sim::hsa::{Code, Header, Hsa, Place, PointerType, Pool, PoolAccess, Until};
use offsim_sim::{Agent, Availability, Profile};

use crate::{
    GPU, PEER, await_zero, code, hsa, hsa_with, options, pageable, peek, pool, shared, word,
};

/// Whether a kernel on `agent` can store to `address`. If not, that stops the GPU.
fn kernel_reaches(hsa: &Hsa, agent: Agent, address: DeviceAddr) -> bool {
    let (queue, done) = (hsa.queue_create(agent, 64).unwrap(), hsa.signal_create(1));
    queue
        .dispatch(Header::ORDERED, Some(&done), move |kernel| kernel.set(word(address), 0, 1))
        .unwrap();
    await_zero(hsa, &done).map_err(|error| assert_eq!(error.code, Code::MemoryFault)).is_ok()
}

#[test]
fn codes_have_hsas_numbers_and_names() {
    assert_eq!(
        [Code::InvalidArgument, Code::InvalidAllocation].map(|it| it as u32),
        [0x1001, 0x1003]
    );
    assert_eq!(Code::OutOfResources.to_string(), "HSA_STATUS_ERROR_OUT_OF_RESOURCES");
}

#[test]
fn each_agent_lists_its_pools_with_their_flags() {
    let hsa = hsa();
    let flags = |agent| {
        hsa.pools(agent)
            .unwrap()
            .into_iter()
            .map(|it| hsa.pool_info(it).unwrap().global_flags)
            .collect::<Vec<_>>()
    };
    assert_eq!((flags(Agent::Host), flags(PEER)), (vec![2, 3, 4], vec![4, 2]));
    assert_eq!(code(hsa.pools(Agent::Gpu(3))), Code::InvalidAgent);
    assert_eq!(
        code(hsa.pool_allocate(Pool { owner: GPU, kind: HostKernarg }, 4)),
        Code::InvalidMemoryPool
    );
}

#[test]
fn access_is_as_rocr_reports_it() {
    use PoolAccess::{
        AllowedByDefault as Allowed, DisallowedByDefault as Disallowed, NeverAllowed as Never,
    };
    let table = |hsa: &Hsa, kind| {
        [Agent::Host, GPU, PEER].map(|it| hsa.pool_access(it, pool(kind)).unwrap())
    };
    let hsa = hsa();
    for kind in [HostFine, HostKernarg, HostCoarse] {
        assert_eq!(table(&hsa, kind), [Allowed, Disallowed, Disallowed]);
    }
    assert_eq!(table(&hsa, DeviceCoarse), [Disallowed, Allowed, Disallowed]);
    assert_eq!(table(&hsa, DeviceFine), [Never, Allowed, Disallowed]);

    let mut unlinked = Profile::hsa();
    unlinked.peer_access = Availability::Never;
    let hsa = hsa_with(options(unlinked));
    assert_eq!(table(&hsa, DeviceCoarse), [Disallowed, Allowed, Never]);
    let block = hsa.pool_allocate(pool(DeviceCoarse), 4).unwrap();
    assert_eq!(code(hsa.agents_allow_access(&[PEER], block)), Code::InvalidAgent);
}

#[test]
fn an_agents_pools_share_one_memory_in_pages() {
    let mut small = Profile::hsa();
    small.capacity = 8192;
    let hsa = hsa_with(options(small));
    assert_eq!(code(hsa.pool_allocate(pool(DeviceCoarse), 0)), Code::InvalidArgument);
    assert_eq!(code(hsa.pool_allocate(pool(DeviceCoarse), 8193)), Code::InvalidAllocation);
    hsa.pool_free(hsa.pool_allocate(pool(DeviceCoarse), 8192).unwrap()).unwrap();
    let blocks = [DeviceCoarse, DeviceFine].map(|kind| hsa.pool_allocate(pool(kind), 1).unwrap());
    assert!(blocks.iter().all(|block| block.0.is_multiple_of(4096)));
    assert_eq!(code(hsa.pool_allocate(pool(DeviceFine), 1)), Code::OutOfResources);
}

#[test]
fn a_free_takes_null_or_a_live_start_and_does_not_wait() {
    let hsa = hsa();
    let (block, other, done) =
        (shared(&hsa, DeviceCoarse, 0), shared(&hsa, HostFine, 0), hsa.signal_create(1));
    hsa.pool_free(DeviceAddr(0)).unwrap();
    assert_eq!(code(hsa.pool_free(block + 4)), Code::InvalidAllocation);
    assert_eq!(code(hsa.pool_free(pageable(hsa.platform(), 0))), Code::InvalidAllocation);
    hsa.memory_async_copy(Place::new(other, GPU), Place::new(block, GPU), 4, &[], &done).unwrap();
    hsa.pool_free(block).unwrap();
    assert_eq!(code(hsa.pool_free(block)), Code::InvalidAllocation);
    assert_eq!(code(await_zero(&hsa, &done)), Code::MemoryFault);
}

#[test]
fn host_pools_need_a_grant_even_with_xnack() {
    for profile in [Profile::hsa(), Profile::hsa_apu()] {
        let hsa = hsa_with(options(profile));
        assert!(kernel_reaches(&hsa, GPU, shared(&hsa, HostKernarg, 0)));
        assert!(!kernel_reaches(&hsa, GPU, hsa.pool_allocate(pool(HostKernarg), 4).unwrap()));
    }
}

#[test]
fn a_grant_replaces_the_last_and_the_owner_stays() {
    let hsa = hsa();
    let block = hsa.pool_allocate(pool(DeviceCoarse), 8).unwrap();
    assert_eq!(code(hsa.agents_allow_access(&[], block)), Code::InvalidArgument);
    assert_eq!(code(hsa.agents_allow_access(&[PEER], block + 4)), Code::InvalidAllocation);
    hsa.agents_allow_access(&[PEER], block).unwrap();
    assert!(
        kernel_reaches(&hsa, PEER, block) && hsa.platform().host_read(block, &mut [0]).is_err()
    );
    hsa.agents_allow_access(&[Agent::Host], block).unwrap();
    assert_eq!(hsa.pointer_info(block).unwrap().unwrap().agents, [Agent::Host, GPU]);
    assert_eq!(peek(hsa.platform(), block), 1);
    assert!(kernel_reaches(&hsa, GPU, block) && !kernel_reaches(&hsa, PEER, block));
}

#[test]
fn a_fill_takes_aligned_words_within_the_requested_size() {
    let hsa = hsa();
    let (block, host) = (shared(&hsa, DeviceCoarse, 1), pageable(hsa.platform(), 1));
    for (start, count, refusal) in [
        (DeviceAddr(0), 0, Code::InvalidArgument),
        (block + 2, 0, Code::InvalidArgument),
        (block, 17, Code::InvalidAllocation),
        (block, usize::MAX, Code::InvalidAllocation),
        (host, 1, Code::InvalidAllocation),
    ] {
        assert_eq!(code(hsa.memory_fill(start, 7, count)), refusal);
    }
    hsa.memory_fill(DeviceAddr(4), 7, 0).unwrap();
    hsa.memory_fill(block + 4, 0x0102_0304, 15).unwrap();
    assert_eq!([block, block + 60, host].map(|it| peek(hsa.platform(), it)), [1, 0x0102_0304, 1]);

    let apu = hsa_with(options(Profile::hsa_apu()));
    assert_eq!(code(apu.memory_fill(pageable(apu.platform(), 0), 7, 1)), Code::InvalidAllocation);
}

#[test]
fn a_fill_blocks_and_overtakes_queued_work() {
    let hsa = hsa();
    let (block, source, done) =
        (shared(&hsa, DeviceCoarse, 0), shared(&hsa, HostFine, 1), hsa.signal_create(1));
    hsa.memory_async_copy(Place::new(block, GPU), Place::new(source, GPU), 4, &[], &done).unwrap();
    hsa.memory_fill(block, 2, 1).unwrap();
    assert_eq!(peek(hsa.platform(), block), 2);
    await_zero(&hsa, &done).unwrap();
    assert_eq!(peek(hsa.platform(), block), 1);
}

#[test]
fn a_fill_without_a_gpu_mapping_repeats_only_the_low_byte() {
    let hsa = hsa();
    let (ungranted, host) =
        (hsa.pool_allocate(pool(HostFine), 4).unwrap(), pageable(hsa.platform(), 0));
    let alias = hsa.memory_lock(host, 8, &[]).unwrap();
    for start in [ungranted, host, alias + 4] {
        hsa.memory_fill(start, 0x0102_0304, 1).unwrap();
    }
    assert_eq!(
        [ungranted, host, host + 4].map(|it| peek(hsa.platform(), it)),
        [0x0404_0404, 0x0404_0404, 0x0102_0304]
    );
}

#[test]
fn a_blocking_copy_takes_pageable_memory_but_no_null_or_overlap() {
    let hsa = hsa();
    let (block, from, to) = (
        hsa.pool_allocate(pool(DeviceCoarse), 8).unwrap(),
        pageable(hsa.platform(), 5),
        pageable(hsa.platform(), 0),
    );
    hsa.memory_copy(block, from, 4).and(hsa.memory_copy(to, block, 4)).unwrap();
    assert_eq!(peek(hsa.platform(), to), 5);
    assert_eq!(
        [
            code(hsa.memory_copy(block, DeviceAddr(0), 0)),
            code(hsa.memory_copy(block + 2, block, 4))
        ],
        [Code::InvalidArgument; 2]
    );
    assert_eq!(code(hsa.memory_copy(block, from, 9)), Code::InvalidAllocation);
}

#[test]
fn both_agents_of_an_async_copy_must_reach_both_ranges() {
    let lands = |profile, source_agent, source: fn(&Hsa) -> DeviceAddr| {
        let hsa = hsa_with(options(profile));
        let (block, done) =
            (hsa.pool_allocate(pool(DeviceCoarse), 4).unwrap(), hsa.signal_create(1));
        hsa.memory_async_copy(
            Place::new(block, GPU),
            Place::new(source(&hsa), source_agent),
            4,
            &[],
            &done,
        )
        .unwrap();
        await_zero(&hsa, &done).is_ok()
    };
    let paged: fn(&Hsa) -> DeviceAddr = |hsa| pageable(hsa.platform(), 0);
    assert!(lands(Profile::hsa(), GPU, |hsa| shared(hsa, HostFine, 0)));
    assert!(lands(Profile::hsa(), GPU, |hsa| hsa
        .memory_lock(pageable(hsa.platform(), 0), 4, &[])
        .unwrap()));
    assert!(lands(Profile::hsa_apu(), GPU, paged) && !lands(Profile::hsa(), GPU, paged));
    assert!(!lands(Profile::hsa(), Agent::Host, |hsa| shared(hsa, HostFine, 0)));
}

#[test]
fn the_host_is_an_agent_of_locked_memory_but_cannot_use_its_alias() {
    let hsa = hsa();
    let alias = hsa.memory_lock(pageable(hsa.platform(), 7), 4, &[]).unwrap();
    let (block, done) = (shared(&hsa, DeviceCoarse, 0), hsa.signal_create(1));
    hsa.memory_async_copy(Place::new(block, GPU), Place::new(alias, Agent::Host), 4, &[], &done)
        .unwrap();
    await_zero(&hsa, &done).unwrap();
    assert!(peek(hsa.platform(), block) == 7 && hsa.platform().host_read(alias, &mut [0]).is_err());
}

#[test]
fn async_copies_are_ordered_only_by_their_signals() {
    for (is_chained, expected) in [(false, 0), (true, 7)] {
        let hsa = hsa();
        let [first, second, third] =
            [7, 0, 0].map(|value| Place::new(shared(&hsa, HostFine, value), GPU));
        let (one, two) = (hsa.signal_create(1), hsa.signal_create(1));
        hsa.memory_async_copy(second, first, 4, &[], &one).unwrap();
        hsa.memory_async_copy(third, second, 4, &[&one][..usize::from(is_chained)], &two).unwrap();
        await_zero(&hsa, &two).unwrap();
        assert_eq!(peek(hsa.platform(), third.address.get()), expected);
    }
}

#[test]
fn an_empty_async_copy_never_signals() {
    let hsa = hsa();
    let (place, done) = (Place::new(shared(&hsa, HostFine, 0), GPU), hsa.signal_create(1));
    hsa.memory_async_copy(place, place, 0, &[], &done).unwrap();
    let error = hsa.signal_wait_until(&done, Until::Equal(0)).unwrap_err().to_string();
    assert!(error.ends_with("signal 1 is 1, and no queued work changes it"), "{error}");
}

#[test]
fn a_rectangle_takes_a_gpu_and_multiples_of_4() {
    let hsa = hsa();
    let (block, host, done) =
        (shared(&hsa, DeviceCoarse, 0), shared(&hsa, HostFine, 0), hsa.signal_create(1));
    hsa.memory_fill(block, 0, 16).and(hsa.memory_fill(host, 0x0102_0304, 16)).unwrap();
    let rows = Rows { width: 3, count: 2, source_pitch: 4, destination_pitch: 8 };
    let copy = |to, rows, agent| hsa.memory_async_copy_rect(to, host, rows, agent, &[], &done);
    assert_eq!(code(copy(block, rows, Agent::Host)), Code::InvalidAgent);
    for wrong in [
        copy(block + 1, rows, GPU),
        copy(block, Rows { source_pitch: 6, ..rows }, GPU),
        copy(block, Rows { width: 5, ..rows }, GPU),
        copy(host + 32, rows, GPU),
    ] {
        assert_eq!(code(wrong), Code::InvalidArgument);
    }
    copy(block, Rows { count: 0, ..rows }, GPU).and(copy(block, rows, GPU)).unwrap();
    assert_eq!(await_zero(&hsa, &done).unwrap(), 0);
    assert_eq!(
        [0, 4, 8].map(|offset| peek(hsa.platform(), block + offset)),
        [0x02_0304, 0, 0x02_0304]
    );
}

#[test]
fn a_lock_gives_its_agents_another_address() {
    let reaches = |agent, address: fn(DeviceAddr, DeviceAddr) -> DeviceAddr| {
        let hsa = hsa();
        let host = pageable(hsa.platform(), 0);
        let alias = hsa.memory_lock(host, 8, &[GPU]).unwrap();
        kernel_reaches(&hsa, agent, address(host, alias)) && peek(hsa.platform(), host) == 1
    };
    assert!(reaches(GPU, |_, alias| alias));
    assert!(
        !reaches(GPU, |host, _| host)
            && !reaches(PEER, |_, alias| alias)
            && !reaches(GPU, |_, alias| alias + 8)
    );
}

#[test]
fn locks_may_overlap_and_are_undone_by_the_hosts_address() {
    let hsa = hsa();
    let host = pageable(hsa.platform(), 0);
    assert_eq!(
        [code(hsa.memory_lock(host, 0, &[])), code(hsa.memory_lock(DeviceAddr(0), 4, &[]))],
        [Code::InvalidArgument; 2]
    );
    let [first, second] = [host, host + 4].map(|start| hsa.memory_lock(start, 8, &[]).unwrap());
    assert_eq!(code(hsa.memory_unlock(first)), Code::InvalidArgument);
    hsa.memory_unlock(host).unwrap();
    assert!(kernel_reaches(&hsa, PEER, second) && !kernel_reaches(&hsa, GPU, first));
}

#[test]
fn pointer_info_knows_interiors_and_succeeds_for_strangers() {
    let hsa = hsa();
    let (block, host) =
        (hsa.pool_allocate(pool(DeviceFine), 10).unwrap(), pageable(hsa.platform(), 0));
    let info = hsa.pointer_info(block + 9).unwrap().unwrap();
    assert_eq!(
        (info.pointer_type, info.range),
        (PointerType::Allocated(pool(DeviceFine)), block.span(10))
    );
    assert_eq!([block + 10, host].map(|it| hsa.pointer_info(it).unwrap()), [None, None]);
    let alias = hsa.memory_lock(host, 8, &[]).unwrap();
    let info = hsa.pointer_info(host + 1).unwrap().unwrap();
    assert_eq!((info.pointer_type, info.range), (PointerType::Locked(host), alias.span(8)));
    hsa.pool_free(block).unwrap();
    assert_eq!(hsa.pointer_info(block).unwrap(), None);
    assert_eq!(code(hsa.pointer_info(DeviceAddr(0))), Code::InvalidArgument);
}

#[test]
fn kernels_reach_pageable_memory_only_under_xnack() {
    for (profile, expected) in [(Profile::hsa(), false), (Profile::hsa_apu(), true)] {
        let hsa = hsa_with(options(profile));
        assert_eq!(hsa.all_reach_pageable_memory(), expected);
        assert!(
            hsa.platform()
                .host_read(hsa.pool_allocate(pool(DeviceCoarse), 4).unwrap(), &mut [0])
                .is_err()
        );
        assert_eq!(kernel_reaches(&hsa, GPU, pageable(hsa.platform(), 0)), expected);
    }
}

#[test]
fn a_copy_is_the_sources_gpus_work_or_else_the_destinations() {
    let hsa = hsa();
    let [from, to] = [0, 0].map(|value| shared(&hsa, HostFine, value));
    for (source, destination) in [(PEER, GPU), (Agent::Host, Agent::Gpu(2))] {
        let done = hsa.signal_create(1);
        hsa.memory_async_copy(Place::new(to, destination), Place::new(from, source), 4, &[], &done)
            .unwrap();
        await_zero(&hsa, &done).unwrap();
    }
    assert!(hsa.platform().history().iter().map(|copy| copy.device).eq([1, 2]));
}

#[test]
fn blocking_work_is_the_owning_gpus_and_fails_once_that_has_faulted() {
    let hsa = hsa();
    let (block, host) = (
        hsa.pool_allocate(Pool { owner: PEER, kind: DeviceCoarse }, 4).unwrap(),
        shared(&hsa, HostFine, 0),
    );
    hsa.agents_allow_access(&[GPU], block).unwrap();
    assert!(!kernel_reaches(&hsa, PEER, DeviceAddr(4)));
    assert_eq!(
        [code(hsa.memory_fill(block, 0, 1)), code(hsa.memory_copy(block, host, 4))],
        [Code::MemoryFault; 2]
    );
    hsa.memory_fill(host, 0, 1).unwrap();
}

#[test]
fn a_rectangle_of_freed_device_memory_faults_when_it_runs() {
    let hsa = hsa();
    let (block, host, done) =
        (shared(&hsa, DeviceCoarse, 0), shared(&hsa, HostFine, 0), hsa.signal_create(1));
    hsa.pool_free(block).unwrap();
    hsa.memory_async_copy_rect(block, host, Rows::single(4), GPU, &[], &done).unwrap();
    assert_eq!(code(await_zero(&hsa, &done)), Code::MemoryFault);
}
