//! The schedules, holds, polling, and waits that cannot end.

use std::collections::HashSet;
use std::time::Duration;

use offsim_sim::cuda::{Cuda, Stream, StreamFlags};
use offsim_sim::{Error, Operation, Profile, Schedule, Slice};

use crate::{cuda, cuda_with, options, peek, pinned, poke, word};

fn under(seed: u64) -> Cuda {
    cuda_with(options(Profile::cuda()).seed(seed))
}

fn streams<const N: usize>(cuda: &Cuda) -> [Stream; N] {
    [(); N].map(|()| cuda.stream_create(StreamFlags::NonBlocking).unwrap())
}

fn order(cuda: &Cuda) -> Vec<u64> {
    cuda.platform().history().iter().map(|operation| operation.number).collect()
}

/// Two fills on each of two streams.
fn order_of_four_fills(seed: u64) -> Vec<u64> {
    let cuda = under(seed);
    let ([a, b], block) = (streams(&cuda), cuda.mem_alloc(4).unwrap());
    for stream in [a, a, b, b] {
        cuda.memset_async(block, 0u8, 4, stream).unwrap();
    }
    cuda.synchronize().unwrap();
    order(&cuda)
}

#[test]
fn eager_is_oldest_first_late_newest_first_and_random_every_legal_order() {
    assert_eq!([order_of_four_fills(0), order_of_four_fills(1)], [[1, 2, 3, 4], [3, 4, 1, 2]]);
    let seen: HashSet<_> = (2..400).map(order_of_four_fills).collect();
    let legal =
        [[1, 2, 3, 4], [1, 3, 2, 4], [1, 3, 4, 2], [3, 1, 2, 4], [3, 1, 4, 2], [3, 4, 1, 2]];
    assert_eq!(seen, legal.map(Vec::from).into());
}

#[test]
fn late_work_lands_only_when_a_wait_needs_it() {
    let cuda = cuda();
    let ([a, b], block) = (streams(&cuda), cuda.mem_alloc(4).unwrap());
    for stream in [a, b, a] {
        cuda.memset_async(block, 0u8, 4, stream).unwrap();
    }
    assert_eq!(order(&cuda), []);
    cuda.stream_synchronize(a).unwrap();
    assert_eq!(order(&cuda), [1, 3]);
}

/// Racing kernels, and a host that looks at them as they run.
fn racy_run(seed: u64) -> (Vec<Operation>, Vec<u32>) {
    let cuda = under(seed);
    let (streams, cell, mut seen) = (streams::<3>(&cuda), pinned(&cuda, 0), Vec::new());
    for step in 0..12 {
        let stir = move |kernel: &mut offsim_sim::Kernel| {
            for _ in 0..3 {
                let value = kernel.get(word(cell), 0);
                kernel.set(word(cell), 0, value.wrapping_mul(31).wrapping_add(step));
            }
        };
        cuda.launch(streams[step as usize % 3], stir).unwrap();
        seen.push(peek(cuda.platform(), cell));
    }
    cuda.synchronize().unwrap();
    seen.push(peek(cuda.platform(), cell));
    (cuda.platform().history(), seen)
}

#[test]
fn the_same_seed_and_calls_give_the_same_run() {
    let runs = || (0..24).map(racy_run).collect::<Vec<_>>();
    let (first, second) = std::thread::scope(|scope| {
        let elsewhere = scope.spawn(runs);
        (runs(), elsewhere.join().unwrap())
    });
    assert_eq!(first, second);
    assert_eq!(first.iter().map(|(_, seen)| seen).collect::<HashSet<_>>().len(), 24);
}

#[test]
fn a_hold_stops_one_operation_and_what_follows_it_under_every_schedule() {
    for seed in 0..8 {
        let cuda = under(seed);
        let ([held, free], block) = (streams(&cuda), cuda.mem_alloc(4).unwrap());
        let hold = cuda.platform().hold_next();
        for stream in [held, held, free] {
            cuda.memset_async(block, 0u8, 4, stream).unwrap();
        }
        cuda.stream_synchronize(free).unwrap();
        let error = cuda.stream_synchronize(held).unwrap_err();
        assert!(
            matches!(error.cause, Error::Deadlock(why) if why == "fill #1 on device 0 is held")
        );
        assert_eq!(order(&cuda), [3]);
        hold.land().unwrap();
        assert_eq!(order(&cuda)[..2], [3, 1]);
        cuda.synchronize().unwrap();
    }
}

#[test]
fn a_wait_gives_other_threads_time_to_end_it() {
    let cuda = cuda_with(options(Profile::cuda()).patience(Duration::from_secs(200)));
    let (hold, flag) = (cuda.platform().hold_next(), pinned(&cuda, 0));
    cuda.launch(Stream::LEGACY, move |kernel| _ = kernel.wait_until(word(flag), 0, |it| it == 1))
        .unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| cuda.synchronize().unwrap());
        std::thread::sleep(Duration::from_millis(20));
        hold.release();
        std::thread::sleep(Duration::from_millis(20));
        poke(cuda.platform(), flag, 1);
    });
    assert_eq!(order(&cuda), [1]);
}

#[test]
fn a_host_that_polls_in_any_way_sees_the_work_land() {
    let polls: [fn(&Cuda, Stream, offsim_runtime::DeviceAddr) -> bool; 3] = [
        |cuda, _, flag| peek(cuda.platform(), flag) == 1,
        |cuda, stream, _| cuda.stream_query(stream).is_ok(),
        |cuda, _, flag| {
            let copy = pinned(cuda, 0);
            cuda.memcpy(copy, flag, 4).is_ok()
                && cuda.platform().history().iter().any(|it| it.number == 1)
        },
    ];
    for (seed, has_landed) in (0..4).flat_map(|seed| polls.map(|poll| (seed, poll))) {
        let cuda = under(seed);
        let ([stream], flag) = (streams(&cuda), pinned(&cuda, 0));
        cuda.memset_async(flag, 1u32, 1, stream).unwrap();
        assert!((0..=offsim_sim::CALLS_PER_DRAIN).any(|_| has_landed(&cuda, stream, flag)));
    }
}

#[test]
fn kernels_that_poll_let_the_host_and_other_streams_go_on() {
    for seed in 0..8 {
        let cuda = under(seed);
        let ([a, b, c, d], [from_host, from_stream, beats]) =
            (streams(&cuda), [0; 3].map(|it| pinned(&cuda, it)));
        cuda.launch(a, move |kernel| while kernel.get(word(from_host), 0) == 0 {}).unwrap();
        // These two keep storing, so each always has news for the other.
        for stream in [b, c] {
            cuda.launch(stream, move |kernel| {
                while kernel.get(word(from_stream), 0) == 0 {
                    kernel.set(word(beats), 0, 1);
                }
            })
            .unwrap();
        }
        cuda.memset_async(from_stream, 1u32, 1, d).unwrap();
        poke(cuda.platform(), from_host, 1);
        for stream in [a, b, c] {
            cuda.stream_synchronize(stream).unwrap();
        }
    }
}

#[test]
fn a_kernel_that_rereads_a_value_is_not_taken_for_stuck() {
    let cuda = cuda_with(options(Profile::cuda()).schedule(Schedule::Eager));
    let cell = pinned(&cuda, 1);
    cuda.launch(Stream::LEGACY, move |kernel| {
        let sum = (0..100_000).map(|_| kernel.get(word(cell), 0)).sum();
        kernel.set(word(cell), 0, sum);
    })
    .unwrap();
    cuda.synchronize().unwrap();
    assert_eq!(peek(cuda.platform(), cell), 100_000);
}

#[test]
fn dropping_a_platform_unwinds_its_running_kernels() {
    let (cuda, witness) = (under(0), std::sync::Arc::new(()));
    let (flag, captured) = (Slice::<u32>::new(pinned(&cuda, 0), 1), witness.clone());
    cuda.launch(Stream::LEGACY, move |kernel| {
        let _captured = captured;
        kernel.wait_until(flag, 0, |flag| flag == 1);
    })
    .unwrap();
    assert_eq!(std::sync::Arc::strong_count(&witness), 2);
    drop(cuda);
    assert_eq!(std::sync::Arc::strong_count(&witness), 1);
}

#[test]
fn a_long_queue_behind_a_hold_drains() {
    let cuda = cuda();
    let (block, event, hold) =
        (cuda.mem_alloc(4).unwrap(), cuda.event_create().unwrap(), cuda.platform().hold_next());
    for _ in 0..20_000 {
        cuda.memset(block, 0u8, 4).unwrap();
    }
    for _ in 0..50_000 {
        cuda.event_record(event, Stream::LEGACY).unwrap();
    }
    hold.release();
    cuda.event_synchronize(event).unwrap();
    assert_eq!(order(&cuda).len(), 20_000);
}

#[test]
fn a_random_schedule_interleaves_kernels_so_that_updates_get_lost() {
    let total = |seed| {
        let cuda = under(seed);
        let (cell, result) = (cuda.mem_alloc(4).unwrap(), pinned(&cuda, 0));
        cuda.memcpy(cell, result, 4).unwrap();
        for stream in streams::<2>(&cuda) {
            let increment = move |kernel: &mut offsim_sim::Kernel| {
                let value = kernel.get(word(cell), 0);
                kernel.set(word(cell), 0, value + 1);
            };
            cuda.launch(stream, increment).unwrap();
        }
        cuda.synchronize().and(cuda.memcpy(result, cell, 4)).unwrap();
        peek(cuda.platform(), result)
    };
    assert_eq!((0..16).map(total).collect::<HashSet<_>>(), [1, 2].into());
}

#[test]
fn a_kernel_that_polls_device_memory_does_not_starve_its_writer() {
    let polls: [fn(&mut offsim_sim::Kernel, Slice<u32>); 2] = [
        |kernel, flags| {
            while kernel.get(flags, 0) == 0 {
                kernel.set(flags, 1, 1);
            }
        },
        |kernel, flags| while (0..flags.len()).all(|index| kernel.get(flags, index) == 0) {},
    ];
    for poll in polls {
        let cuda = cuda();
        let ([poller, writer], flags) =
            (streams(&cuda), Slice::new(cuda.mem_alloc(64).unwrap(), 16));
        cuda.memset(flags.address(), 0u32, 16).and(cuda.synchronize()).unwrap();
        cuda.launch(poller, move |kernel| poll(kernel, flags)).unwrap();
        cuda.launch(writer, move |kernel| kernel.set(flags, 0, 1)).unwrap();
        cuda.stream_synchronize(poller).unwrap();
    }
}
