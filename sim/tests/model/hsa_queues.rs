//! HSA's rules for queues, packets and signals.

use offsim_runtime::DeviceAddr;
use offsim_sim::PoolKind::HostFine;
use offsim_sim::hsa::{Code, Header, Hsa, MIN_QUEUE_SIZE, Queue, Signal, Until};
use offsim_sim::{Agent, Profile, Schedule};

use crate::{GPU, await_zero, code, hsa, hsa_with, options, peek, shared, word};

fn eager() -> Hsa {
    hsa_with(options(Profile::hsa()).schedule(Schedule::Eager))
}

/// Dispatches the store of 1 to a new word.
fn set_flag(hsa: &Hsa, queue: &Queue, header: Header, done: Option<&Signal>) -> DeviceAddr {
    let flag = shared(hsa, HostFine, 0);
    queue.dispatch(header, done, move |kernel| kernel.set(word(flag), 0, 1)).unwrap();
    flag
}

#[test]
fn a_queue_is_a_gpus_and_its_size_a_power_of_two() {
    let hsa = hsa();
    assert_eq!(hsa.queue_create(GPU, 1).unwrap().size(), MIN_QUEUE_SIZE);
    assert_eq!(code(hsa.queue_create(GPU, 100)), Code::InvalidArgument);
    assert_eq!(code(hsa.queue_create(Agent::Host, 64)), Code::InvalidAgent);
}

#[test]
fn only_the_barrier_bit_waits_for_earlier_packets() {
    use Header as H;
    for (headers, expected) in [
        ([H::UNORDERED; 3], [0, 0, 1]),
        ([H::UNORDERED, H::UNORDERED, H::ORDERED], [1, 1, 1]),
        // The last starts after the second has started, and need not wait for its end.
        ([H::UNORDERED, H::ORDERED, H::UNORDERED], [1, 0, 1]),
    ] {
        let hsa = hsa();
        let (queue, done) = (hsa.queue_create(GPU, 64).unwrap(), hsa.signal_create(1));
        let flags = [0, 1, 2]
            .map(|index| set_flag(&hsa, &queue, headers[index], (index == 2).then_some(&done)));
        await_zero(&hsa, &done).unwrap();
        assert_eq!(flags.map(|flag| peek(hsa.platform(), flag)), expected);
    }
}

#[test]
fn barrier_packets_hold_back_later_ones_for_all_or_any_signal() {
    type Barrier = fn(&Queue, &[&Signal], Option<&Signal>) -> offsim_sim::hsa::Result<()>;
    for (barrier, after_one) in [(Queue::barrier_and as Barrier, 0), (Queue::barrier_or, 1)] {
        let hsa = eager();
        let (queue, [a, b, passed]) =
            (hsa.queue_create(GPU, 64).unwrap(), [1; 3].map(|it| hsa.signal_create(it)));
        assert_eq!(code(barrier(&queue, &[&a; 6], None)), Code::InvalidArgument);
        barrier(&queue, &[&a, &b, &a, &b, &a], Some(&passed)).unwrap();
        let flag = set_flag(&hsa, &queue, Header::UNORDERED, None);
        assert_eq!(peek(hsa.platform(), flag), 0);
        // To have been seen at 0 is enough.
        hsa.signal_store(&a, 0).and(hsa.signal_store(&a, 1)).unwrap();
        assert_eq!(peek(hsa.platform(), flag), after_one);
        hsa.signal_subtract(&b, 1).unwrap();
        assert_eq!((peek(hsa.platform(), flag), hsa.signal_load(&passed).unwrap()), (1, 0));
    }
}

#[test]
fn each_packet_decrements_its_signal() {
    let hsa = eager();
    let (queue, done) = (hsa.queue_create(GPU, 64).unwrap(), hsa.signal_create(5));
    set_flag(&hsa, &queue, Header::ORDERED, Some(&done));
    queue.barrier_and(&[], Some(&done)).unwrap();
    assert_eq!(hsa.signal_load(&done).unwrap(), 3);
}

#[test]
fn a_signal_wait_may_return_early() {
    let hsa = hsa();
    let (queue, done) = (hsa.queue_create(GPU, 64).unwrap(), hsa.signal_create(1));
    set_flag(&hsa, &queue, Header::ORDERED, Some(&done));
    assert_eq!([(); 2].map(|()| hsa.signal_wait(&done, Until::Equal(0)).unwrap()), [1, 0]);
}

#[test]
fn a_signal_of_another_platform_is_refused() {
    assert_eq!(code(hsa().signal_store(&hsa().signal_create(1), 0)), Code::InvalidSignal);
}

#[test]
fn a_fault_fails_every_wait_and_the_gpus_later_work() {
    let hsa = eager();
    let queue = hsa.queue_create(GPU, 64).unwrap();
    queue.dispatch(Header::ORDERED, None, |kernel| kernel.set(word(DeviceAddr(8)), 0, 1)).unwrap();
    let later = [
        code(await_zero(&hsa, &hsa.signal_create(1))),
        code(queue.dispatch(Header::ORDERED, None, |_| {})),
    ];
    assert_eq!(later, [Code::MemoryFault; 2]);
}

#[test]
fn a_wait_that_can_never_end_names_its_cause() {
    let hsa = hsa();
    let queues = [(); 3].map(|()| hsa.queue_create(GPU, 64).unwrap());
    let [a, b, forgotten, done] = [1; 4].map(|it| hsa.signal_create(it));
    queues[0].barrier_and(&[&a], Some(&b)).and(queues[1].barrier_and(&[&b], Some(&a))).unwrap();
    let cycle = await_zero(&hsa, &a).unwrap_err().to_string();
    assert!(
        cycle.ends_with(
            "barrier #1 on device 0 waits for signal 1, which is 1 and which is part of a cycle"
        ),
        "{cycle}"
    );

    queues[2].barrier_and(&[&forgotten], None).unwrap();
    set_flag(&hsa, &queues[2], Header::UNORDERED, Some(&done));
    let error = await_zero(&hsa, &done).unwrap_err().to_string();
    assert!(error.ends_with("signal 3, which is 1 and which no queued work changes"), "{error}");
    hsa.signal_store(&forgotten, 0).unwrap();
    assert_eq!(await_zero(&hsa, &done).unwrap(), 0);
}

#[test]
fn each_condition_compares_the_signals_value() {
    let accepted = |until: Until| [0, 1, 2].map(|value| until.holds(value));
    assert_eq!(
        [Until::Equal(1), Until::NotEqual(1), Until::Less(1), Until::AtLeast(1)].map(accepted),
        [[false, true, false], [true, false, true], [true, false, false], [false, true, true]]
    );
}

#[test]
fn a_blocking_fill_wakes_a_kernel_that_waits_for_it() {
    let hsa = eager();
    let (queue, flag) = (hsa.queue_create(GPU, 64).unwrap(), shared(&hsa, HostFine, 0));
    queue
        .dispatch(Header::ORDERED, None, move |kernel| {
            _ = kernel.wait_until(word(flag), 0, |it| it == 1)
        })
        .unwrap();
    hsa.memory_fill(flag, 1, 1).unwrap();
    assert_eq!(hsa.platform().history().len(), 1);
}
