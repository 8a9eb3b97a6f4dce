//! When one agent sees another's writes.

use offsim_runtime::DeviceAddr;
use offsim_sim::PoolKind::{self, DeviceCoarse, HostCoarse, HostFine, HostKernarg};
use offsim_sim::hsa::{Header, Hsa, Scope, Signal};
use offsim_sim::{Agent, Error, Kernel, Profile, Schedule};

use crate::{
    GPU, PEER, await_zero, hsa, hsa_with, options, pageable, peek, poke, pool, shared, word,
};

fn eager() -> Hsa {
    hsa_with(options(Profile::hsa()).schedule(Schedule::Eager))
}

fn dispatch(
    hsa: &Hsa,
    agent: Agent,
    header: Header,
    kernel: impl FnOnce(&mut Kernel) + Send + 'static,
) -> Signal {
    let done = hsa.signal_create(1);
    hsa.queue_create(agent, 64).unwrap().dispatch(header, Some(&done), kernel).unwrap();
    done
}

/// What a kernel on `agent` reads.
fn load(hsa: &Hsa, agent: Agent, header: Header, address: DeviceAddr) -> u32 {
    let seen = shared(hsa, HostFine, 0);
    let done = dispatch(hsa, agent, header, move |kernel| {
        let value = kernel.get(word(address), 0);
        kernel.set(word(seen), 0, value);
    });
    await_zero(hsa, &done).unwrap();
    peek(hsa.platform(), seen)
}

/// Starts a kernel that stores 2, does `then`, and runs until the result is called.
fn start_writer(hsa: &Hsa, data: DeviceAddr, then: fn(&mut Kernel)) -> impl FnOnce() {
    let go = shared(hsa, HostFine, 0);
    let done = dispatch(hsa, GPU, Header::ORDERED, move |kernel| {
        kernel.set(word(data), 0, 2);
        then(kernel);
        kernel.wait_until(word(go), 0, |go| go == 1);
    });
    move || {
        poke(hsa.platform(), go, 1);
        await_zero(hsa, &done).unwrap();
    }
}

#[test]
fn only_fine_grained_writes_are_visible_while_the_kernel_runs() {
    for (kind, early) in [(HostFine, 2), (HostKernarg, 2), (HostCoarse, 1), (DeviceCoarse, 1)] {
        let hsa = eager();
        let data = shared(&hsa, kind, 1);
        let finish = start_writer(&hsa, data, |_| {});
        assert_eq!(
            [peek(hsa.platform(), data), load(&hsa, PEER, Header::ORDERED, data)],
            [early; 2],
            "{kind}"
        );
        finish();
        assert_eq!(
            [peek(hsa.platform(), data), load(&hsa, PEER, Header::ORDERED, data)],
            [2; 2],
            "{kind}"
        );
    }
}

#[test]
fn a_peer_sees_fine_grained_device_memory_at_once() {
    let hsa = eager();
    let data = hsa.pool_allocate(pool(PoolKind::DeviceFine), 4).unwrap();
    hsa.agents_allow_access(&[PEER], data).unwrap();
    let _running = start_writer(&hsa, data, |_| {});
    assert_eq!(load(&hsa, PEER, Header::ORDERED, data), 2);
}

#[test]
fn locked_memory_is_coarse_grained() {
    let hsa = eager();
    let host = pageable(hsa.platform(), 1);
    let finish = start_writer(&hsa, hsa.memory_lock(host, 4, &[]).unwrap(), |_| {});
    assert_eq!(peek(hsa.platform(), host), 1);
    finish();
    assert_eq!(peek(hsa.platform(), host), 2);
}

#[test]
fn a_kernel_can_release_before_it_ends() {
    let hsa = eager();
    let data = shared(&hsa, DeviceCoarse, 1);
    let _running = start_writer(&hsa, data, Kernel::release);
    assert_eq!(peek(hsa.platform(), data), 2);
}

#[test]
fn a_running_kernel_sees_new_coarse_grained_bytes_only_after_an_acquire() {
    let hsa = eager();
    let [data, go, before, after] = [(HostCoarse, 1), (HostFine, 0), (HostFine, 0), (HostFine, 0)]
        .map(|(kind, value)| shared(&hsa, kind, value));
    dispatch(&hsa, GPU, Header::ORDERED, move |kernel| {
        kernel.wait_until(word(go), 0, |go| go == 1);
        for seen in [before, after] {
            let value = kernel.get(word(data), 0);
            kernel.set(word(seen), 0, value);
            kernel.acquire();
        }
    });
    poke(hsa.platform(), data, 2);
    poke(hsa.platform(), go, 1);
    assert_eq!([before, after].map(|seen| peek(hsa.platform(), seen)), [1, 2]);
}

#[test]
fn a_packets_fences_reach_as_far_as_their_scope() {
    let within = Header { barrier: true, acquire: Scope::Agent, release: Scope::Agent };
    let hsa = hsa();
    let data = shared(&hsa, DeviceCoarse, 1);
    await_zero(&hsa, &dispatch(&hsa, GPU, within, move |kernel| kernel.set(word(data), 0, 2)))
        .unwrap();
    assert_eq!([load(&hsa, GPU, within, data), peek(hsa.platform(), data)], [2, 1]);
    assert_eq!([load(&hsa, GPU, Header::ORDERED, data), peek(hsa.platform(), data)], [2, 2]);

    poke(hsa.platform(), data, 3);
    assert_eq!([load(&hsa, GPU, within, data), load(&hsa, GPU, Header::ORDERED, data)], [2, 3]);
}

#[test]
fn a_host_that_trusts_a_flag_reads_old_coarse_grained_data() {
    let hsa = hsa();
    let (data, flag) = (shared(&hsa, HostCoarse, 1), shared(&hsa, HostFine, 0));
    dispatch(&hsa, GPU, Header::ORDERED, move |kernel| {
        kernel.set(word(data), 0, 2);
        (1..=11).for_each(|progress| kernel.set(word(flag), 0, progress));
    });
    while peek(hsa.platform(), flag) != 11 {}
    assert_eq!(peek(hsa.platform(), data), 1);
}

#[test]
fn unreleased_writes_to_freed_memory_never_land() {
    let hsa = eager();
    let data = shared(&hsa, DeviceCoarse, 1);
    let finish = start_writer(&hsa, data, |_| {});
    hsa.pool_free(data).unwrap();
    // It gets the same pages.
    let next = shared(&hsa, DeviceCoarse, 5);
    finish();
    assert_eq!(peek(hsa.platform(), next), 5);
}

#[test]
fn polling_coarse_grained_memory_ends_only_with_an_acquire() {
    let outcome = |poll: fn(&mut Kernel, DeviceAddr)| {
        let hsa = eager();
        let flag = shared(&hsa, HostCoarse, 0);
        let done = dispatch(&hsa, GPU, Header::ORDERED, move |kernel| poll(kernel, flag));
        poke(hsa.platform(), flag, 1);
        await_zero(&hsa, &done).map_err(|error| error.cause)
    };
    let acquiring = outcome(|kernel, flag| {
        while kernel.get(word(flag), 0) == 0 {
            kernel.acquire();
        }
    });
    assert_eq!(acquiring.unwrap(), 0);
    let waiting = outcome(|kernel, flag| _ = kernel.wait_until(word(flag), 0, |flag| flag == 1));
    let spinning = outcome(|kernel, flag| while kernel.get(word(flag), 0) == 0 {});
    for stuck in [waiting, spinning] {
        assert!(
            matches!(stuck, Err(Error::Deadlock(why)) if why.contains("for a write that it never sees"))
        );
    }
}

#[test]
fn undoing_a_lock_keeps_the_writes_through_one_that_overlaps_it() {
    let hsa = eager();
    let host = pageable(hsa.platform(), 0);
    let [_, second] = [host, host + 4].map(|start| hsa.memory_lock(start, 8, &[]).unwrap());
    let finish = start_writer(&hsa, second, |_| {});
    hsa.memory_unlock(host).unwrap();
    finish();
    assert_eq!(peek(hsa.platform(), host + 4), 2);
}

#[test]
fn a_packet_that_overtakes_another_still_comes_after_its_acquire() {
    let hsa = hsa();
    let (data, seen, done) =
        (shared(&hsa, DeviceCoarse, 1), shared(&hsa, HostFine, 0), hsa.signal_create(1));
    assert_eq!(load(&hsa, GPU, Header::ORDERED, data), 1);
    poke(hsa.platform(), data, 2);
    let queue = hsa.queue_create(GPU, 64).unwrap();
    queue.dispatch(Header::UNORDERED, None, |_| {}).unwrap();
    let look = move |kernel: &mut Kernel| {
        let value = kernel.get(word(data), 0);
        kernel.set(word(seen), 0, value);
    };
    queue
        .dispatch(Header { acquire: Scope::None, ..Header::UNORDERED }, Some(&done), look)
        .unwrap();
    await_zero(&hsa, &done).unwrap();
    assert_eq!(peek(hsa.platform(), seen), 2);
}
