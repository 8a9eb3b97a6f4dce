//! What the driver says of its GPUs.

use std::ffi::c_int;

use offsim_gpu::cuda::*;
use offsim_gpu::image::Architecture;

use crate::gpu::text;
use crate::{Driver, Gpu, GpuId, Limits, Unavailable};

/// Of what `cuMemAlloc` gives.
const ALIGNMENT: usize = 256;
/// Kernels read nanoseconds.
const CLOCK_RATE: u64 = 1_000_000_000;

/// What a query writes.
fn ask<T: Default>(api: &Api, query: impl FnOnce(&mut T) -> Status) -> Result<T, Unavailable> {
    let mut value = T::default();
    match query(&mut value) {
        CUDA_SUCCESS => Ok(value),
        status => Err(Unavailable::Broken(format!("the driver gives {}", api.name_of(status)))),
    }
}

pub fn gpus() -> Result<Vec<Gpu>, Unavailable> {
    let api = super::api()?;
    // SAFETY: each only writes its result.
    let handles = unsafe {
        let count = ask(api, |it| (api.cuDeviceGetCount)(it))?;
        (0..count)
            .map(|ordinal| ask(api, |it| (api.cuDeviceGet)(it, ordinal)))
            .collect::<Result<Vec<_>, _>>()?
    };
    (0..handles.len()).map(|ordinal| describe(api, &handles, ordinal)).collect()
}

fn describe(api: &Api, handles: &[c_int], ordinal: usize) -> Result<Gpu, Unavailable> {
    let (handle, mut name) = (handles[ordinal], [0; 256]);
    // SAFETY: each only writes its result, for which there is room.
    unsafe {
        let attribute = |which| ask(api, |it| (api.cuDeviceGetAttribute)(it, which, handle));
        if attribute(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING)? == 0 {
            return Err(Unavailable::Broken(format!("GPU {ordinal} lacks unified addressing")));
        }
        ask(api, |()| (api.cuDeviceGetName)(name.as_mut_ptr(), name.len() as c_int, handle))?;
        let uuid = format!(
            "{:032x}",
            u128::from_be_bytes(ask(api, |it| (api.cuDeviceGetUuid)(it, handle))?)
        );
        let version = ask(api, |it| (api.cuDriverGetVersion)(it))?;
        let is_peer = |&other: &usize| {
            other != ordinal
                && ask(api, |it| (api.cuDeviceCanAccessPeer)(it, handles[other], handle)) == Ok(1)
        };
        let warp_size = attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE)?.max(1);
        Ok(Gpu {
            id: GpuId { driver: Driver::Cuda, ordinal },
            name: text(&name),
            uid: format!(
                "GPU-{}",
                [0..8, 8..12, 12..16, 16..20, 20..32].map(|it| &uuid[it]).join("-")
            ),
            driver_version: format!("CUDA {}.{}", version / 1000, version % 1000 / 10),
            architecture: Architecture::Sm(
                10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                    + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            ),
            capacity: ask(api, |it| (api.cuDeviceTotalMem_v2)(it, handle))?,
            alignment: ALIGNMENT,
            limits: Limits {
                warp_size,
                max_threads: attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
                max_teams: attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
                compute_units: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
                warps_per_unit: attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?
                    / warp_size,
                clock_rate: CLOCK_RATE,
            },
            has_managed_memory: attribute(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)? != 0,
            reaches_pageable_memory: attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS)? != 0,
            peers: (0..handles.len()).filter(is_peer).collect(),
        })
    }
}
