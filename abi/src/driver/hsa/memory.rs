//! Pools, grants, locks and pointer queries.

use std::ffi::{c_int, c_void};

use offsim_gpu::hsa::{self as c, *};
use offsim_runtime::DeviceAddr;
use offsim_sim::Agent;
use offsim_sim::hsa::{Code, PointerType, Pool, PoolAccess, Result};

use super::agents::{GROUP_BYTES, agent, handle_of};
use super::{finish, hsa, invalid, live, no_attribute, refused, simulator, visit_all};
use crate::call::Call;
use crate::driver::{Out, driver_calls, list, site_of};

/// A pool's handle is its agent's, shifted by this, plus its position among that agent's.
const POOL_SHIFT: u32 = 4;

/// An agent's pools. A GPU's last is its group pool, which the model lacks.
fn pools(owner: Agent) -> Result<impl Iterator<Item = (Handle, Option<Pool>)>> {
    let pools =
        hsa()?.pools(owner)?.into_iter().map(Some).chain((owner != Agent::Host).then_some(None));
    Ok((handle_of(owner) << POOL_SHIFT..).zip(pools))
}

fn pool(handle: Handle) -> Result<(Agent, Option<Pool>)> {
    let owner = hsa().and(live(agent(handle >> POOL_SHIFT).ok(), Code::InvalidMemoryPool))?;
    live(pools(owner)?.find(|it| it.0 == handle), Code::InvalidMemoryPool)
        .map(|(_, pool)| (owner, pool))
}

fn allocate(call: Call, handle: Handle, size: usize) -> Result<DeviceAddr> {
    let (owner, Some(pool)) = pool(handle)? else {
        return refused(Code::InvalidAllocation, "nothing is allocated from a group pool");
    };
    let (device, span) = (
        if let Agent::Gpu(gpu) = owner { gpu } else { 0 },
        hsa()?.pool_allocate(pool, size)?.span(size),
    );
    Ok(simulator()?.evidence.allocated(device, pool.kind.memory(), span, site_of(call)))
}

/// # Safety
/// The list is null or has so many elements.
unsafe fn agents(handles: *const Handle, count: usize) -> Result<Vec<Agent>> {
    // SAFETY: as this function requires.
    unsafe { list(handles, count) }?.iter().map(|&handle| agent(handle)).collect()
}

driver_calls! {
    fn hsa_amd_agent_iterate_memory_pools(handle: Handle, visitor: Option<Visitor>, data: *mut c_void) {
        visit_all(pools(agent(handle)?)?.map(|(handle, _)| handle), visitor, data)
    }

    /// A region is a pool, and every agent lists the host's too.
    fn hsa_agent_iterate_regions(handle: Handle, visitor: Option<Visitor>, data: *mut c_void) {
        let owner = agent(handle)?;
        let of_host = pools(Agent::Host)?.filter(|_| owner != Agent::Host);
        visit_all(pools(owner)?.chain(of_host).map(|(handle, _)| handle), visitor, data)
    }

    /// The two share their attributes' numbers, but for one.
    fn hsa_amd_memory_pool_get_info | hsa_region_get_info(handle: Handle, attribute: u32, out: Out<u8>) {
        let (owner, pool) = pool(handle)?;
        let info = pool.map(|pool| hsa()?.pool_info(pool)).transpose()?;
        match attribute {
            HSA_AMD_MEMORY_POOL_INFO_SEGMENT => out.put(if pool.is_some() { HSA_AMD_SEGMENT_GLOBAL } else { HSA_AMD_SEGMENT_GROUP }),
            HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS => out.put(info.map_or(0, |it| it.global_flags)),
            HSA_AMD_MEMORY_POOL_INFO_SIZE => out.put(info.map_or(GROUP_BYTES as usize, |it| it.size)),
            HSA_AMD_MEMORY_POOL_INFO_ALLOC_MAX_SIZE | HSA_REGION_INFO_ALLOC_MAX_SIZE => out.put(info.map_or(0, |it| it.size)),
            HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED => out.put(pool.is_some()),
            HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE | HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALIGNMENT => out.put(info.map_or(0, |it| it.granule)),
            HSA_AMD_MEMORY_POOL_INFO_ACCESSIBLE_BY_ALL => out.put(owner == Agent::Host),
            _ => no_attribute(),
        }
    }

    fn hsa_amd_agent_memory_pool_get_info(asking: Handle, handle: Handle, attribute: u32, out: Out<u8>) {
        let access = match (agent(asking)?, pool(handle)?) {
            (asking, (_, Some(pool))) => hsa()?.pool_access(asking, pool)?,
            (asking, (owner, None)) if asking == owner => PoolAccess::AllowedByDefault,
            _ => PoolAccess::NeverAllowed,
        };
        if attribute == HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS { out.put(access as u32) } else { no_attribute() }
    }

    fn hsa_amd_memory_pool_allocate[call](handle: Handle, size: usize, _flags: u32, out: Out<DeviceAddr>) {
        out.set(|| allocate(call, handle, size))
    }

    /// All agents reach what comes from one of the host's regions.
    fn hsa_memory_allocate[call](handle: Handle, size: usize, out: Out<DeviceAddr>) {
        out.set(|| {
            let (hsa, start) = (hsa()?, allocate(call, handle, size)?);
            if pool(handle)?.0 == Agent::Host { hsa.agents_allow_access(&hsa.agents(), start) } else { Ok(()) }.map(|()| start)
        })
    }

    fn hsa_amd_memory_pool_free | hsa_memory_free[call](address: DeviceAddr) {
        hsa()?.pool_free(address)?;
        simulator().map(|it| it.evidence.freed(address, site_of(call)))
    }

    fn hsa_amd_agents_allow_access(count: u32, handles: *const Handle, flags: usize, address: DeviceAddr) {
        // SAFETY: the program says that there are so many.
        let agents = unsafe { agents(handles, count as usize) }?;
        if flags == 0 { hsa()?.agents_allow_access(&agents, address) } else { invalid("the flags must be null") }
    }

    fn hsa_amd_memory_lock(address: usize, len: usize, handles: *const Handle, count: c_int, out: Out<DeviceAddr>) {
        if count < 0 || handles.is_null() != (count == 0) {
            return invalid("the list of agents must be null exactly if it is empty");
        }
        // SAFETY: the program says that there are so many.
        let agents = unsafe { agents(handles, count as usize) }?;
        out.set(|| hsa()?.memory_lock(simulator()?.named(address, len), len, &agents))
    }

    fn hsa_amd_memory_unlock(address: DeviceAddr) {
        hsa()?.memory_unlock(address)
    }

    fn hsa_amd_pointer_info(
        address: DeviceAddr,
        out: *mut c::PointerInfo,
        allocate: Option<unsafe extern "C" fn(usize) -> *mut Handle>,
        count: Out<u32>,
        accessible: Out<*mut Handle>,
    ) {
        // SAFETY: the program sets the first field to the size that it knows.
        let size = unsafe { out.cast::<u32>().as_ref() }.map_or(0, |&size| size.min(size_of::<c::PointerInfo>() as u32));
        if size == 0 {
            return invalid("the result is null, or its `size` is not set");
        }
        let mut info = c::PointerInfo { size, r#type: HSA_EXT_POINTER_TYPE_UNKNOWN, ..Default::default() };
        if let Some(found) = hsa()?.pointer_info(address)? {
            let (start, host) = (found.range.start().0, handle_of(Agent::Host));
            (info.agentBaseAddress, info.sizeInBytes) = (start, found.range.len());
            (info.r#type, info.hostBaseAddress, info.agentOwner, info.global_flags) = match found.pointer_type {
                PointerType::Allocated(pool) => {
                    let for_host = if found.agents.contains(&Agent::Host) { start } else { 0 };
                    (HSA_EXT_POINTER_TYPE_HSA, for_host, handle_of(pool.owner), hsa()?.pool_info(pool).map_or(0, |it| it.global_flags))
                }
                PointerType::Locked(at) => (HSA_EXT_POINTER_TYPE_LOCKED, at.0, host, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED),
            };
            if let Some(allocate) = allocate.filter(|_| !count.0.is_null() && !accessible.0.is_null()) {
                let handles: Vec<_> = found.agents.into_iter().map(handle_of).collect();
                // SAFETY: it is the program's own allocator.
                let copy = unsafe { allocate(size_of_val(&handles[..])) };
                Out(copy).put_bytes::<offsim_sim::Error>(bytemuck::cast_slice(&handles)).map_err(|_| offsim_sim::Error::OutOfMemory)?;
                count.set_if_asked(handles.len() as u32);
                accessible.set_if_asked(copy);
            }
        }
        // SAFETY: the program has room for so many bytes.
        unsafe { out.cast::<u8>().copy_from((&raw const info).cast(), size as usize) };
        Ok(())
    }
}
