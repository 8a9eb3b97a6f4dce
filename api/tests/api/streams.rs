//! Streams, events, holds and schedules.

use offsim_api::{Error, Machine, Pool, Profile, Result, explore};

use crate::{cuda, options, profiles};

/// Passes a value along a chain of streams on both devices.
fn relay(machine: &Machine, has_events: bool) -> Result<()> {
    let mut last = (machine.gpu(0)?.allocate_in::<u8>(Pool::Pinned, 7)?, machine.gpu(0)?.stream()?);
    last.1.fill(&last.0, 9)?;
    let mut earlier = Vec::new();
    for gpu in machine.gpus().chain(machine.gpus()) {
        let next = (gpu.allocate_in(Pool::Managed, 7)?, gpu.stream()?);
        if has_events {
            next.1.wait(&last.1.record()?)?;
        }
        next.1.copy(&last.0, &next.0)?;
        earlier.push(std::mem::replace(&mut last, next));
    }
    last.1.synchronize()?;
    assert_eq!(last.0.to_vec()?, [9; 7]);
    Ok(())
}

#[test]
fn events_give_one_result_under_every_schedule_and_their_lack_does_not() {
    for profile in profiles() {
        explore(&options(profile.clone()), 0..32, |machine| relay(machine, true)).unwrap();
        let failed =
            explore(&options(profile), 0..32, |machine| relay(machine, false)).unwrap_err();
        assert!(failed.failures[0].0 == 1 && (8..31).contains(&failed.failures.len()), "{failed}");
        assert!(failed.to_string().contains("seed 1: assertion"));
    }
}

#[test]
fn a_held_copy_stays_in_flight_while_the_host_moves_on() {
    explore(&options(Profile::cuda()), 0..4, |machine| {
        let gpu = machine.gpu(0)?;
        let (stream, source, target) = (gpu.stream()?, machine.host(&[1])?, gpu.upload(&[0])?);
        let hold = machine.hold_next()?;
        stream.copy(&source, &target)?;
        assert!((0..100).all(|_| !stream.is_idle().unwrap()));
        assert!(
            matches!(stream.synchronize(), Err(Error::Deadlock(why)) if why.contains("is held"))
        );
        source.write(&[2])?;
        assert_eq!(target.to_vec()?, [0]);
        hold.release();
        while !stream.is_idle()? {}
        assert_eq!(target.to_vec()?, [2]);
        Ok(())
    })
    .unwrap();
}

#[test]
fn a_host_sees_pinned_memory_change_while_device_memory_is_still_old() -> Result<()> {
    let (_, gpu) = cuda();
    let (data, flags, stream) =
        (gpu.upload(&[1])?, gpu.allocate_in::<u8>(Pool::Pinned, 2)?, gpu.stream()?);
    flags.fill(0)?;
    let (data_slice, flag_slice) = (data.slice(), flags.slice());
    stream.launch(move |kernel| {
        kernel.set(data_slice, 0, 2);
        kernel.set(flag_slice, 0, 1);
        kernel.wait_until(flag_slice, 1, |go| go == 1);
    })?;
    while flags.to_vec()?[0] == 0 {}
    assert_eq!(data.to_vec()?, [1]);
    flags.part(1..).write(&[1]).and(stream.synchronize())?;
    assert_eq!(data.to_vec()?, [2]);
    Ok(())
}

#[test]
fn threads_share_a_machine() {
    explore(&options(Profile::cuda()), 0..4, |machine| {
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..20).try_for_each(|_| relay(machine, true)).unwrap());
            }
        });
        Ok(())
    })
    .unwrap();
}

#[test]
fn unrelated_work_does_not_hide_a_missing_wait() -> Result<()> {
    let (_, gpu) = cuda();
    let (data, other, stream) = (gpu.upload(&[1u8])?, gpu.upload(&[0])?, gpu.stream()?);
    stream.fill(&data, 2)?;
    for _ in 0..100 {
        other.write(&other.to_vec()?)?;
    }
    assert_eq!(data.to_vec()?, [1]);
    while data.to_vec()? != [2] {}
    Ok(())
}

#[test]
fn a_hold_an_event_and_the_device_can_each_be_waited_for() -> Result<()> {
    let (machine, gpu) = cuda();
    let (data, stream) = (gpu.upload(&[0u8; 7])?, gpu.stream()?);
    let hold = machine.hold_next()?;
    stream.fill(&data, 1).and(stream.fill(&data, 2))?;
    let event = stream.record()?;
    stream.fill(&data, 3)?;
    hold.land()?;
    assert_eq!(data.to_vec()?, [1; 7]);
    event.synchronize()?;
    assert_eq!(data.to_vec()?, [2; 7]);
    gpu.synchronize()?;
    assert_eq!(data.to_vec()?, [3; 7]);
    drop(data);
    assert!(stream.is_idle()? && crate::bytes_in_use(&machine) == 0);
    Ok(())
}
