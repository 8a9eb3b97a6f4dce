//! What the runtime says of its agents and their pools.

use offsim_gpu::hsa::*;
use offsim_gpu::image::Architecture;
use offsim_runtime::device::{DeviceError, Result};

use super::Hsa;
use crate::gpu::text;
use crate::{Driver, Gpu, GpuId, Limits, Unavailable};

/// The agents, and the pools that offsim allocates from.
pub(super) struct Topology {
    /// With each one's coarse-grained pool.
    pub gpus: Vec<(Handle, Handle)>,
    pub fine_pool: Handle,
    pub kernarg_pool: Handle,
}

impl Hsa {
    pub(super) fn topology(self) -> Result<Topology> {
        let (mut gpus, mut host_pools) = (Vec::new(), Vec::new());
        let lacking =
            |what: &str| DeviceError::Backend(format!("the driver offers no {what} memory"));
        let with = |pools: &[(Handle, u32)], flags: u32, wanted: u32| {
            pools.iter().find(|it| it.1 & flags == wanted).map(|it| it.0)
        };
        let (coarse, fine, kernarg) = (
            HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED,
            HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED,
            HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT,
        );
        // SAFETY: the handles are the runtime's own, and the type is the header's.
        unsafe {
            for agent in self.list(|visit, data| (self.0.hsa_iterate_agents)(visit, data))? {
                match self.info(self.0.hsa_agent_get_info, agent, HSA_AGENT_INFO_DEVICE)? {
                    HSA_DEVICE_TYPE_CPU => host_pools.extend(self.pools(agent)?),
                    HSA_DEVICE_TYPE_GPU => gpus.push((
                        agent,
                        with(&self.pools(agent)?, coarse, coarse)
                            .ok_or_else(|| lacking("coarse-grained GPU"))?,
                    )),
                    _ => {}
                }
            }
        }
        let kernarg_pool = with(&host_pools, kernarg, kernarg).ok_or_else(|| lacking("kernarg"))?;
        Ok(Topology {
            gpus,
            fine_pool: with(&host_pools, fine | kernarg, fine).unwrap_or(kernarg_pool),
            kernarg_pool,
        })
    }

    /// Those that can be allocated from, with their flags.
    fn pools(self, agent: Handle) -> Result<Vec<(Handle, u32)>> {
        let (get, mut pools) = (self.0.hsa_amd_memory_pool_get_info, Vec::new());
        // SAFETY: the handles are the runtime's own, and the types are the header's.
        unsafe {
            for pool in self.list(|visit, data| {
                (self.0.hsa_amd_agent_iterate_memory_pools)(agent, visit, data)
            })? {
                if self.info::<u32>(get, pool, HSA_AMD_MEMORY_POOL_INFO_SEGMENT)?
                    == HSA_AMD_SEGMENT_GLOBAL
                    && self.info::<u8>(get, pool, HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED)?
                        != 0
                {
                    pools
                        .push((pool, self.info(get, pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS)?));
                }
            }
        }
        Ok(pools)
    }

    /// An attribute that is an unsigned integer of any width.
    pub(super) fn system(self, attribute: u32) -> Result<u64> {
        // SAFETY: no such attribute is longer.
        self.ask(|value: &mut u64| unsafe {
            (self.0.hsa_system_get_info)(attribute, std::ptr::from_mut(value).cast())
        })
    }

    fn isas(self, agent: Handle) -> Result<Vec<String>> {
        // SAFETY: the handles are the runtime's own, and there is room for the length that it gives.
        unsafe {
            let name = |isa| {
                let mut name = vec![
                    0;
                    self.info::<u32>(self.0.hsa_isa_get_info_alt, isa, HSA_ISA_INFO_NAME_LENGTH)?
                        as usize
                        + 1
                ];
                self.check((self.0.hsa_isa_get_info_alt)(
                    isa,
                    HSA_ISA_INFO_NAME,
                    name.as_mut_ptr().cast(),
                ))
                .map(|()| text(&name))
            };
            self.list(|visit, data| (self.0.hsa_agent_iterate_isas)(agent, visit, data))?
                .into_iter()
                .map(name)
                .collect()
        }
    }

    fn describe(self, topology: &Topology, ordinal: usize) -> Result<Gpu> {
        let ((agent, pool), get) = (topology.gpus[ordinal], self.0.hsa_agent_get_info);
        // SAFETY: the handles are the runtime's own, and each type is the header's, or longer.
        unsafe {
            let number = |attribute| self.info::<u32>(get, agent, attribute);
            let name = |attribute| self.info::<[u8; 64]>(get, agent, attribute).map(|it| text(&it));
            let of_pool = |pool, attribute| {
                self.info::<usize>(self.0.hsa_amd_memory_pool_get_info, pool, attribute)
            };
            let is_peer = |&other: &usize| {
                let (get, peer) =
                    (self.0.hsa_amd_agent_memory_pool_get_info, topology.gpus[other].0);
                let access = self.ask(|it: &mut u32| {
                    get(
                        peer,
                        pool,
                        HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS,
                        std::ptr::from_mut(it).cast(),
                    )
                });
                other != ordinal
                    && access.is_ok_and(|it| it != HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED)
            };
            let alignment = |pool| of_pool(pool, HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALIGNMENT);
            let max_threads = number(HSA_AGENT_INFO_WORKGROUP_MAX_SIZE)?.max(1);
            Ok(Gpu {
                id: GpuId { driver: Driver::Hsa, ordinal },
                name: name(HSA_AMD_AGENT_INFO_PRODUCT_NAME)
                    .ok()
                    .filter(|it| !it.is_empty())
                    .map_or_else(|| name(HSA_AGENT_INFO_NAME), Ok)?,
                // A GPU that has none says `GPU-XX`.
                uid: name(HSA_AMD_AGENT_INFO_UUID)
                    .ok()
                    .filter(|it| !it.ends_with("-XX"))
                    .unwrap_or_else(|| format!("hsa:{ordinal}")),
                driver_version: format!(
                    "HSA {}.{}",
                    self.system(HSA_SYSTEM_INFO_VERSION_MAJOR)?,
                    self.system(HSA_SYSTEM_INFO_VERSION_MINOR)?
                ),
                architecture: Architecture::Isas(self.isas(agent)?),
                capacity: of_pool(pool, HSA_AMD_MEMORY_POOL_INFO_SIZE)?,
                alignment: alignment(pool)?.min(alignment(topology.fine_pool)?),
                limits: Limits {
                    warp_size: number(HSA_AGENT_INFO_WAVEFRONT_SIZE)?,
                    max_threads,
                    // A grid is counted in threads.
                    max_teams: self.info::<Dim3>(get, agent, HSA_AGENT_INFO_GRID_MAX_DIM)?.x
                        / max_threads,
                    compute_units: number(HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT)?,
                    warps_per_unit: number(HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU)?,
                    clock_rate: self
                        .info(get, agent, HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY)
                        .unwrap_or(0),
                },
                has_managed_memory: true,
                reaches_pageable_memory: self
                    .system(HSA_AMD_SYSTEM_INFO_SVM_ACCESSIBLE_BY_DEFAULT)
                    .is_ok_and(|it| it != 0),
                peers: (0..topology.gpus.len()).filter(is_peer).collect(),
            })
        }
    }
}

pub fn gpus() -> std::result::Result<Vec<Gpu>, Unavailable> {
    let hsa = Hsa::get()?;
    let all = hsa.topology().and_then(|topology| {
        (0..topology.gpus.len()).map(|ordinal| hsa.describe(&topology, ordinal)).collect()
    });
    all.map_err(|error| Unavailable::Broken(error.to_string()))
}
