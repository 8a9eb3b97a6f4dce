//! Allocation, copies and fills.

use offsim_api::{Buffer, Error, Machine, MapType, MemoryModel, Pool, Profile, Result, Slice};
use offsim_sim::Platform;

use crate::{bytes_in_use, cuda, options, profiles, start};

/// A buffer of each kind of memory: device 0's, device 1's, pinned, managed and pageable.
fn every_kind(machine: &Machine, len: usize) -> Result<[Buffer<u8>; 5]> {
    let gpu = machine.gpu(0)?;
    let [pinned, managed] = [Pool::Pinned, Pool::Managed].map(|pool| gpu.allocate_in(pool, len));
    Ok([
        gpu.allocate(len)?,
        machine.gpu(1)?.allocate(len)?,
        pinned?,
        managed?,
        machine.host(&vec![0; len])?,
    ])
}

fn fills_and_copies_exactly(machine: &Machine) -> Result<()> {
    for from in every_kind(machine, 11)? {
        from.fill(1)?;
        from.part(1..10).fill(2)?;
        from.part(5..=5).write(&[3])?;
        for to in every_kind(machine, 11)? {
            to.copy_from(&from)?;
            assert_eq!(to.to_vec()?, [1, 2, 2, 2, 2, 3, 2, 2, 2, 2, 1]);
        }
    }
    Ok(())
}

#[test]
fn every_kind_of_memory_is_filled_and_copied_on_every_profile_and_schedule() {
    for profile in profiles() {
        offsim_api::explore(&options(profile), 0..4, fills_and_copies_exactly).unwrap();
    }
}

#[test]
fn all_but_closures_works_on_devices_that_the_caller_made() -> Result<()> {
    let devices = Platform::new(options(Profile::hsa()))?.devices();
    let machine = Machine::with_devices(devices, MemoryModel::Discrete)?;
    fills_and_copies_exactly(&machine)?;

    let (gpu, host) = (machine.gpu(0)?, machine.host(&[1u8, 2])?);
    let mapped = gpu.map(&host, MapType::TO | MapType::FROM)?;
    host.write(&[0, 0])?;
    mapped.unmap()?;
    assert_eq!(host.to_vec()?, [1, 2]);
    assert!(matches!(gpu.run(|_| {}), Err(Error::Invalid(_))));
    Ok(())
}

#[test]
fn accessibility_is_whether_a_kernel_succeeds() -> Result<()> {
    for (profile, kind) in
        profiles().flat_map(|profile| (0..5).map(move |kind| (profile.clone(), kind)))
    {
        let (machine, gpu) = start(options(profile));
        let buffers = every_kind(&machine, 10)?;
        let slice = buffers[kind].slice();
        let expected = [true, false, true, true, gpu.info().reaches_pageable_memory][kind];
        assert_eq!(gpu.can_access(slice)?, expected);
        assert!(!gpu.can_access(Slice::<u8>::new(slice.address(), 11))?, "{kind}");
        assert_eq!(gpu.run(move |kernel| kernel.set(slice, 9, 1)).is_ok(), expected);
    }
    Ok(())
}

#[test]
fn a_grant_lets_a_peer_in_until_it_is_replaced() -> Result<()> {
    let (machine, gpu) = cuda();
    let (peer, buffer) = (machine.gpu(1)?, gpu.upload(&[1])?);
    let (stream, copy) = (peer.stream()?, peer.allocate(1)?);
    assert!(matches!(stream.copy(&buffer, &copy), Err(Error::Invalid(_))));
    buffer.share_with(&[&peer])?;
    stream.copy(&buffer, &copy).and(stream.synchronize())?;
    assert_eq!((copy.to_vec()?, peer.can_access(buffer.slice())?), (vec![1], true));
    buffer.share_with(&[])?;
    assert!(!peer.can_access(buffer.slice())?);
    Ok(())
}

#[test]
fn memory_goes_with_its_last_owner_or_queued_use() -> Result<()> {
    let (machine, gpu) = cuda();
    let (stream, buffer) = (gpu.stream()?, gpu.allocate::<u8>(256)?);
    stream.fill(&buffer, 0)?;
    drop(buffer);
    assert_eq!(bytes_in_use(&machine), 256);
    stream.synchronize()?;
    assert_eq!(bytes_in_use(&machine), 0);
    Ok(())
}

#[test]
fn empty_buffers_work_and_misfits_are_refused() -> Result<()> {
    let ((machine, gpu), (_, stranger)) = (cuda(), cuda());
    let (empty, buffer, stream) = (gpu.upload::<u32>(&[])?, gpu.upload(&[1, 2, 3])?, gpu.stream()?);
    assert_eq!(empty.fill(0).and(empty.to_vec())?, []);
    assert!(matches!(gpu.allocate::<u64>(usize::MAX), Err(Error::OutOfMemory)));
    for refused in [
        buffer.write(&[1]),
        stream.copy(buffer.part(..2), buffer.part(1..)),
        stream.copy(&buffer, &stranger.allocate(3)?),
        stream.fill(&machine.host(&[0])?, 0),
        stream.wait(&stranger.stream()?.record()?),
        gpu.map(&buffer, MapType::TO).map(drop),
        machine.gpu(2).map(drop),
    ] {
        assert!(matches!(refused, Err(Error::Invalid(_))), "{refused:?}");
    }
    assert_eq!(buffer.to_vec()?, [1, 2, 3]);
    Ok(())
}

#[test]
fn a_hundred_machines_live_side_by_side() {
    let all_exist = std::sync::Barrier::new(100);
    std::thread::scope(|scope| {
        for number in 0..100 {
            let all_exist = &all_exist;
            scope.spawn(move || {
                let machine = Machine::simulated(offsim_api::Options::new([Profile::cuda()]));
                let buffer = machine.and_then(|machine| machine.gpu(0)?.upload(&[number]));
                all_exist.wait();
                assert_eq!(buffer.unwrap().to_vec().unwrap(), [number]);
            });
        }
    });
}
