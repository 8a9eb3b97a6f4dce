//! What the system, its agents and their ISAs say of themselves.

use std::ffi::c_void;
use std::time::{SystemTime, UNIX_EPOCH};

use offsim_gpu::hsa::*;
use offsim_gpu::image::Architecture;
use offsim_sim::Agent;
use offsim_sim::hsa::{Code, MIN_QUEUE_SIZE, Result};

use super::{finish, hsa, live, no_attribute, simulator, visit_all};
use crate::driver::{Out, driver_calls, fitted};

const FIRST_AGENT: Handle = 0x100;
const ISA_OFFSET: Handle = 0x1000;
/// Timestamps and timeouts are in nanoseconds.
const TICKS_PER_SECOND: u64 = 1_000_000_000;
const NAME_BYTES: usize = 64;
// The shape of a launch is that of one die of an MI250X.
const PROCESSOR: &str = "gfx90a";
const COMPUTE_UNITS: u32 = 110;
pub const WAVEFRONT_SIZE: u32 = 64;
pub const GROUP_BYTES: u32 = 64 << 10;
pub const MAX_QUEUE_SIZE: u32 = 128 << 10;

pub fn handle_of(agent: Agent) -> Handle {
    FIRST_AGENT + size_of::<Handle>() * if let Agent::Gpu(gpu) = agent { gpu + 1 } else { 0 }
}

pub fn agent(handle: Handle) -> Result<Agent> {
    live(hsa()?.agents().into_iter().find(|&it| handle_of(it) == handle), Code::InvalidAgent)
}

pub fn gpu(handle: Handle) -> Result<usize> {
    live(if let Agent::Gpu(gpu) = agent(handle)? { Some(gpu) } else { None }, Code::InvalidAgent)
}

fn isa(gpu: usize) -> Result<String> {
    let xnack =
        if simulator()?.platform.options().reaches_pageable_memory(gpu) { '+' } else { '-' };
    Ok(format!("amdgcn-amd-amdhsa--{PROCESSOR}:sramecc+:xnack{xnack}"))
}

pub fn architecture(gpu: usize) -> Result<Architecture> {
    Ok(Architecture::Isas(vec![isa(gpu)?]))
}

fn put_name(out: Out<u8>, name: &str) -> Result<()> {
    let (name, mut bytes) = (fitted(name, NAME_BYTES), [0; NAME_BYTES]);
    bytes[..name.len()].copy_from_slice(&name);
    out.put(bytes)
}

/// What is a matter of timing is 0.
fn describe(agent: Agent, attribute: u32, out: Out<u8>) -> Result<()> {
    let simulator = simulator()?;
    let (gpu, node) =
        if let Agent::Gpu(gpu) = agent { (Some(gpu), gpu as u32 + 1) } else { (None, 0) };
    let (profile, of_gpu) =
        (gpu.map(|gpu| simulator.profile(gpu)), |value: u32| gpu.map_or(0, |_| value));
    let max_threads = profile.map_or(0, |it| it.max_threads);
    match attribute {
        HSA_AGENT_INFO_NAME => put_name(out, if gpu.is_some() { PROCESSOR } else { "host" }),
        HSA_AMD_AGENT_INFO_PRODUCT_NAME => {
            put_name(out, &profile.map_or("host".into(), |it| it.device_name()))
        }
        HSA_AGENT_INFO_VENDOR_NAME => put_name(out, if gpu.is_some() { "AMD" } else { "CPU" }),
        HSA_AMD_AGENT_INFO_UUID => match gpu {
            Some(gpu) => out.put::<[u8; 21], _>(
                format!("GPU-0ff5{gpu:012x}\0")
                    .into_bytes()
                    .try_into()
                    .expect("it has 20 characters"),
            ),
            None => out.put(*b"CPU-XX\0"),
        },
        HSA_AGENT_INFO_DEVICE => {
            out.put(if gpu.is_some() { HSA_DEVICE_TYPE_GPU } else { HSA_DEVICE_TYPE_CPU })
        }
        HSA_AGENT_INFO_PROFILE => {
            out.put(if gpu.is_some() { HSA_PROFILE_BASE } else { HSA_PROFILE_FULL })
        }
        HSA_AGENT_INFO_FEATURE => out.put(of_gpu(HSA_AGENT_FEATURE_KERNEL_DISPATCH)),
        HSA_AGENT_INFO_DEFAULT_FLOAT_ROUNDING_MODE => out.put(HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR),
        HSA_AGENT_INFO_ISA => out.put(gpu.map_or(0, |_| handle_of(agent) + ISA_OFFSET)),
        HSA_AGENT_INFO_MACHINE_MODEL => out.put(HSA_MACHINE_MODEL_LARGE),
        HSA_AGENT_INFO_NODE | HSA_AMD_AGENT_INFO_DRIVER_NODE_ID => out.put(node),
        HSA_AGENT_INFO_VERSION_MAJOR | HSA_AGENT_INFO_VERSION_MINOR => out.put(1u16),
        HSA_AGENT_INFO_WAVEFRONT_SIZE => out.put(of_gpu(WAVEFRONT_SIZE)),
        HSA_AGENT_INFO_WORKGROUP_MAX_DIM => out.put([max_threads as u16; 3]),
        HSA_AGENT_INFO_WORKGROUP_MAX_SIZE => out.put(max_threads),
        HSA_AGENT_INFO_GRID_MAX_DIM => out.put([of_gpu(u32::MAX); 3]),
        HSA_AGENT_INFO_GRID_MAX_SIZE => out.put(of_gpu(u32::MAX)),
        HSA_AGENT_INFO_FBARRIER_MAX_SIZE | HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU => {
            out.put(of_gpu(32))
        }
        HSA_AGENT_INFO_QUEUES_MAX => out.put(of_gpu(128)),
        HSA_AGENT_INFO_QUEUE_MIN_SIZE => out.put(of_gpu(MIN_QUEUE_SIZE)),
        HSA_AGENT_INFO_QUEUE_MAX_SIZE => out.put(of_gpu(MAX_QUEUE_SIZE)),
        HSA_AGENT_INFO_QUEUE_TYPE => out.put(HSA_QUEUE_TYPE_MULTI),
        HSA_AGENT_INFO_FAST_F16_OPERATION => out.put(gpu.is_some()),
        HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT => out.put(of_gpu(COMPUTE_UNITS)),
        HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU => out.put(of_gpu(4)),
        HSA_AMD_AGENT_INFO_CACHELINE_SIZE => out.put(64u32),
        HSA_AGENT_INFO_CACHE_SIZE => out.put([0u32; 4]),
        HSA_AMD_AGENT_INFO_CHIP_ID
        | HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY
        | HSA_AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY => out.put(0u32),
        HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY => out.put(TICKS_PER_SECOND),
        HSA_AMD_AGENT_INFO_MEMORY_AVAIL => match gpu.zip(profile) {
            Some((gpu, profile)) => {
                out.put(profile.capacity - simulator.platform.bytes_in_use(gpu))
            }
            None => no_attribute(),
        },
        _ => no_attribute(),
    }
}

driver_calls! {
    fn hsa_system_get_info(attribute: u32, out: Out<u8>) {
        let is_unified = hsa()?.all_reach_pageable_memory();
        match attribute {
            HSA_SYSTEM_INFO_VERSION_MAJOR | HSA_SYSTEM_INFO_VERSION_MINOR => out.put(1u16),
            HSA_SYSTEM_INFO_TIMESTAMP => out.put(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64),
            HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY => out.put(TICKS_PER_SECOND),
            HSA_SYSTEM_INFO_SIGNAL_MAX_WAIT => out.put(u64::MAX),
            HSA_SYSTEM_INFO_ENDIANNESS => out.put(HSA_ENDIANNESS_LITTLE),
            HSA_SYSTEM_INFO_MACHINE_MODEL => out.put(HSA_MACHINE_MODEL_LARGE),
            HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED => out.put(false),
            HSA_AMD_SYSTEM_INFO_SVM_ACCESSIBLE_BY_DEFAULT | HSA_AMD_SYSTEM_INFO_XNACK_ENABLED => out.put(is_unified),
            _ => no_attribute(),
        }
    }

    fn hsa_iterate_agents(visitor: Option<Visitor>, data: *mut c_void) {
        visit_all(hsa()?.agents().into_iter().map(handle_of), visitor, data)
    }

    fn hsa_agent_get_info(handle: Handle, attribute: u32, out: Out<u8>) {
        describe(agent(handle)?, attribute, out)
    }

    fn hsa_agent_iterate_isas(handle: Handle, visitor: Option<Visitor>, data: *mut c_void) {
        visit_all((agent(handle)? != Agent::Host).then_some(handle + ISA_OFFSET), visitor, data)
    }

    fn hsa_isa_get_info_alt(handle: Handle, attribute: u32, out: Out<u8>) {
        let name = isa(hsa().and(live(gpu(handle.wrapping_sub(ISA_OFFSET)).ok(), Code::InvalidIsa))?)? + "\0";
        match attribute {
            HSA_ISA_INFO_NAME_LENGTH => out.put(name.len() as u32),
            HSA_ISA_INFO_NAME => out.put_bytes(name.as_bytes()),
            _ => no_attribute(),
        }
    }
}
