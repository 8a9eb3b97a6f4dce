//! Failures on demand, in each vendor's terms.

use offsim_sim::PoolKind::{DeviceCoarse, HostFine};
use offsim_sim::cuda::{self, Stream};
use offsim_sim::hsa::{self, Place};
use offsim_sim::{Failure, Injection, Platform, Profile};

use crate::{GPU, await_zero, code, cuda_with, hsa_with, options, peek, pinned, pool, shared};

/// Which of 40 allocations fail, counted from 1. They alternate between two devices.
fn failed_allocations(injection: &str, seed: u64) -> Vec<usize> {
    let platform =
        Platform::new(options(Profile::cuda()).seed(seed).inject(injection.parse().unwrap()))
            .unwrap();
    let failed: Vec<_> = (1..=40)
        .filter(|call| platform.cuda((call + 1) % 2).unwrap().mem_alloc(4).is_err())
        .collect();
    assert_eq!(platform.take_injected().len(), failed.len());
    failed
}

#[test]
fn the_chosen_calls_fail() {
    assert_eq!(failed_allocations("out-of-memory=3", 0), [3]);
    assert_eq!(failed_allocations("out-of-memory=38+", 0), [38, 39, 40]);
    assert_eq!(failed_allocations("out-of-memory=3@1", 0), [6]);
    assert_eq!(failed_allocations("out-of-memory=100%", 0).len(), 40);
    assert_eq!(failed_allocations("failed-copy=1+", 0), []);
}

#[test]
fn the_seed_decides_which_calls_fail_at_random() {
    let failed = |seed| failed_allocations("out-of-memory=25%", seed);
    assert!(failed(1) == failed(1) && failed(1) != failed(2));
    assert!((200..300).contains(&(0..25).map(|seed| failed(seed).len()).sum::<usize>()));
}

#[test]
fn an_injection_reads_as_it_prints_and_nonsense_is_refused() {
    for text in ["out-of-memory=3", "failed-copy=2+", "lost-device=10%@1"] {
        assert_eq!(text.parse::<Injection>().unwrap().to_string(), text);
    }
    for text in ["", "oom=1", "failed-copy", "failed-copy=0", "failed-copy=101%", "failed-copy=1@x"]
    {
        assert!(text.parse::<Injection>().is_err(), "{text}");
    }
    for injection in
        [Injection::at(Failure::FailedCopy, 0), Injection::at(Failure::FailedCopy, 1).on_device(3)]
    {
        assert!(Platform::new(options(Profile::cuda()).inject(injection)).is_err());
    }
}

#[test]
fn running_out_of_memory_has_each_vendors_code() {
    let injection = Injection::at(Failure::OutOfMemory, 1);
    assert_eq!(
        code(cuda_with(options(Profile::cuda()).inject(injection)).mem_alloc(4)),
        cuda::Code::OutOfMemory
    );
    let hsa = hsa_with(options(Profile::hsa()).inject(injection));
    assert_eq!(code(hsa.pool_allocate(pool(DeviceCoarse), 4)), hsa::Code::OutOfResources);
}

#[test]
fn a_failed_copy_moves_nothing_and_the_device_lives_on() {
    let injection = Injection::at(Failure::FailedCopy, 1);
    let cuda = cuda_with(options(Profile::cuda()).inject(injection));
    let (from, to) = (pinned(&cuda, 1), pinned(&cuda, 0));
    assert_eq!(
        (code(cuda.memcpy(to, from, 4)), peek(cuda.platform(), to)),
        (cuda::Code::Unknown, 0)
    );
    cuda.memcpy(to, from, 4).unwrap();

    // HSA tells only by the signal.
    let hsa = hsa_with(options(Profile::hsa()).inject(injection));
    let [from, to] = [1, 0].map(|value| Place::new(shared(&hsa, HostFine, value), GPU));
    let outcomes = [(); 2].map(|()| {
        let done = hsa.signal_create(1);
        hsa.memory_async_copy(to, from, 4, &[], &done).unwrap();
        (await_zero(&hsa, &done).unwrap(), peek(hsa.platform(), to.address.get()))
    });
    assert_eq!(outcomes, [(-1, 0), (0, 1)]);
}

#[test]
fn a_lost_device_drops_its_queued_work_and_stays_lost() {
    let cuda = cuda_with(options(Profile::cuda()).inject(Injection::at(Failure::LostDevice, 3)));
    let flag = pinned(&cuda, 0);
    cuda.memset_async(flag, 1u32, 1, Stream::LEGACY).unwrap();
    let calls = [
        code(cuda.launch(Stream::LEGACY, |_| {})),
        code(cuda.synchronize()),
        code(cuda.mem_alloc(4)),
    ];
    assert_eq!(calls, [cuda::Code::EccUncorrectable; 3]);
    assert!((0..100).all(|_| peek(cuda.platform(), flag) == 0));
    cuda.platform().cuda(1).unwrap().mem_alloc(4).unwrap();
}
