//! Initialization, and what a device says of itself.

use std::ffi::c_int;

use offsim_gpu::cuda::*;
use offsim_runtime::device::Pool;
use offsim_sim::Profile;
use offsim_sim::cuda::{Code, Cuda, MAX_PITCH, Result};

use super::{all_contexts, finish, initialize, invalid, refused, require_flags};
use crate::driver::{Out, driver_calls, fitted};

/// CUDA 12.9, whose header the model follows.
const VERSION: c_int = 12_090;
// The shape of a launch is an H100's.
pub const COMPUTE_CAPABILITY: u32 = 90;
pub const WARP_SIZE: u32 = 32;
pub const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
pub const MAX_SHARED_BYTES: u32 = 48 << 10;
pub const MULTIPROCESSORS: u32 = 132;

pub fn device(number: c_int) -> Result<&'static Cuda> {
    let found = all_contexts()?.get(number as usize);
    found.map_or(refused(Code::InvalidDevice, "no device has that number"), |(context, _)| {
        Ok(context)
    })
}

pub fn profile(context: &Cuda) -> &Profile {
    &context.platform().options().profiles[context.device()]
}

/// What is not modelled is 0.
fn attribute(context: &Cuda, which: u32) -> u32 {
    let (profile, options) = (profile(context), context.platform().options());
    match which {
        CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK => profile.max_threads,
        CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR => 2048,
        CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X..=CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z => {
            MAX_BLOCK[(which - CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X) as usize]
        }
        CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X..=CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z => {
            MAX_GRID[(which - CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X) as usize]
        }
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK
        | CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR
        | CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN => MAX_SHARED_BYTES,
        CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY
        | CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK
        | CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR => 64 << 10,
        CU_DEVICE_ATTRIBUTE_WARP_SIZE => WARP_SIZE,
        CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT => MULTIPROCESSORS,
        CU_DEVICE_ATTRIBUTE_MAX_PITCH => MAX_PITCH as u32,
        CU_DEVICE_ATTRIBUTE_PCI_BUS_ID => context.device() as u32,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => COMPUTE_CAPABILITY / 10,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR => COMPUTE_CAPABILITY % 10,
        CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY | CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS => {
            profile.default_pool(Pool::Managed).is_some().into()
        }
        CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS => {
            options.reaches_pageable_memory(context.device()).into()
        }
        CU_DEVICE_ATTRIBUTE_GPU_OVERLAP
        | CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY
        | CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS
        | CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT
        | CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING
        | CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM
        | CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED => 1,
        _ => 0,
    }
}

driver_calls! {
    fn cuInit(flags: u32) {
        require_flags(flags, 0).and_then(|()| initialize())
    }

    fn cuDriverGetVersion(out: Out<c_int>) {
        out.set(|| Ok(VERSION))
    }

    fn cuDeviceGetCount(out: Out<c_int>) {
        out.set(|| Ok(all_contexts()?.len() as c_int))
    }

    fn cuDeviceGet(out: Out<c_int>, ordinal: c_int) {
        out.set(|| device(ordinal).map(|_| ordinal))
    }

    fn cuDeviceGetName(out: Out<u8>, len: c_int, number: c_int) {
        let name = profile(device(number)?).device_name();
        if len < 1 { invalid("there is no room for the name") } else { out.put_bytes(&fitted(&name, len as usize)) }
    }

    fn cuDeviceGetUuid | cuDeviceGetUuid_v2(out: Out<[u8; 16]>, number: c_int) {
        let uuid = u128::from_be_bytes(*b"offsim-sim\0\0\0\0\0\0") + device(number)?.device() as u128;
        out.set(|| Ok(uuid.to_be_bytes()))
    }

    fn cuDeviceTotalMem_v2(out: Out<usize>, number: c_int) {
        out.set(|| Ok(profile(device(number)?).capacity))
    }

    fn cuDeviceGetAttribute(out: Out<u32>, which: u32, number: c_int) {
        let context = device(number)?;
        match which {
            1..CU_DEVICE_ATTRIBUTE_MAX => out.set(|| Ok(attribute(context, which))),
            _ => invalid("there is no such attribute"),
        }
    }

    fn cuDeviceComputeCapability(major: Out<u32>, minor: Out<u32>, number: c_int) {
        device(number).and(major.put(COMPUTE_CAPABILITY / 10)).and(minor.put(COMPUTE_CAPABILITY % 10))
    }

    fn cuDeviceGetPCIBusId(out: Out<u8>, len: c_int, number: c_int) {
        let id = format!("0000:{:02x}:00.0\0", device(number)?.device());
        if len < id.len() as c_int { invalid("there is no room for the id") } else { out.put_bytes(id.as_bytes()) }
    }

    fn cuDeviceCanAccessPeer(out: Out<c_int>, number: c_int, peer: c_int) {
        out.set(|| Ok(device(number)?.can_access_peer(device(peer)?).into()))
    }
}
