//! The rules of the device model, each through the public API. `docs/device-model.md` lists them.

mod coherence;
mod cuda_memory;
mod cuda_streams;
mod device;
mod hsa_memory;
mod hsa_queues;
mod injection;
mod profiles;
mod scheduler;

use std::sync::Arc;
use std::time::Duration;

use offsim_runtime::DeviceAddr;
use offsim_sim::cuda::Cuda;
use offsim_sim::hsa::{Hsa, Pool, Signal, Until};
use offsim_sim::{Agent, DriverError, Options, Platform, PoolKind, Profile, Slice};

const GPU: Agent = Agent::Gpu(0);
const PEER: Agent = Agent::Gpu(1);

/// Three devices under the late schedule, for one host thread.
fn options(profile: Profile) -> Options {
    Options::new(vec![profile; 3]).patience(Duration::ZERO).spin_limit(200_000)
}

fn cuda_with(options: Options) -> Cuda {
    Platform::new(options).unwrap().cuda(0).unwrap()
}

fn cuda() -> Cuda {
    cuda_with(options(Profile::cuda()))
}

fn hsa_with(options: Options) -> Hsa {
    Platform::new(options).unwrap().hsa().unwrap()
}

fn hsa() -> Hsa {
    hsa_with(options(Profile::hsa()))
}

#[track_caller]
fn code<T, Code>(result: Result<T, DriverError<Code>>) -> Code {
    result.err().expect("the call succeeded").code
}

fn word(address: DeviceAddr) -> Slice<u32> {
    Slice::new(address, 1)
}

/// The word that host code sees.
#[track_caller]
fn peek(platform: &Arc<Platform>, address: DeviceAddr) -> u32 {
    let mut bytes = [0; 4];
    platform.host_read(address, &mut bytes).unwrap();
    u32::from_ne_bytes(bytes)
}

#[track_caller]
fn poke(platform: &Arc<Platform>, address: DeviceAddr, value: u32) -> DeviceAddr {
    platform.host_write(address, &value.to_ne_bytes()).unwrap();
    address
}

fn pageable(platform: &Arc<Platform>, value: u32) -> DeviceAddr {
    poke(platform, platform.allocate_pageable(64).unwrap(), value)
}

fn pinned(cuda: &Cuda, value: u32) -> DeviceAddr {
    poke(cuda.platform(), cuda.mem_alloc_host(64).unwrap(), value)
}

fn pool(kind: PoolKind) -> Pool {
    let is_devices = matches!(kind, PoolKind::DeviceCoarse | PoolKind::DeviceFine);
    Pool { owner: if is_devices { GPU } else { Agent::Host }, kind }
}

/// 64 bytes that start with `value`, to which every agent has access.
fn shared(hsa: &Hsa, kind: PoolKind, value: u32) -> DeviceAddr {
    let block = hsa.pool_allocate(pool(kind), 64).unwrap();
    hsa.agents_allow_access(&hsa.agents(), block).unwrap();
    poke(hsa.platform(), block, value)
}

fn await_zero(hsa: &Hsa, signal: &Signal) -> offsim_sim::hsa::Result<i64> {
    hsa.signal_wait_until(signal, Until::Less(1))
}
