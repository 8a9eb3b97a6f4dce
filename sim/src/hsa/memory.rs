//! Pools, grants, locks and pointer queries.

use offsim_runtime::{DeviceAddr, DeviceSpan};

use super::{Code, Hsa, HsaError, Result};
use crate::agent::Agents;
use crate::memory::{Address, Allocation, Found, Home};
use crate::{Agent, Availability, Error, Grain, PoolKind, Vendor};

/// A global memory pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool {
    /// The agent that lists it.
    pub owner: Agent,
    /// Which of its pools it is.
    pub kind: PoolKind,
}

/// What `hsa_amd_memory_pool_get_info` tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolInfo {
    /// In bytes. An agent's pools are views of one memory, so their sizes must not be added.
    pub size: usize,
    /// Of every allocation, and the unit of their sizes.
    pub granule: usize,
    /// `HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_*`: kernarg 1, fine-grained 2, coarse-grained 4.
    pub global_flags: u32,
}

/// `hsa_amd_memory_pool_access_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum PoolAccess {
    NeverAllowed = 0,
    AllowedByDefault = 1,
    DisallowedByDefault = 2,
}

/// `hsa_amd_pointer_type_t`, for a pointer that is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PointerType {
    /// In an allocation from this pool.
    Allocated(Pool),
    /// In a locked range that starts here for the host.
    Locked(DeviceAddr),
}

/// What `hsa_amd_pointer_info` tells.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PointerInfo {
    /// Its kind.
    pub pointer_type: PointerType,
    /// The whole of it, as it was requested and as its agents address it.
    pub range: DeviceSpan,
    /// Those with access.
    pub agents: Vec<Agent>,
}

fn no_allocation(cause: Error) -> HsaError {
    HsaError { code: Code::InvalidAllocation, cause }
}

impl Hsa {
    /// `hsa_amd_agent_iterate_memory_pools`.
    pub fn pools(&self, agent: Agent) -> Result<Vec<Pool>> {
        self.require_agent(agent)?;
        let gpu = self.gpu_for(agent);
        // HSA has no managed pool. The runtime's managed memory stands for SVM ranges.
        let is_its =
            |&&kind: &&PoolKind| kind != PoolKind::Managed && Home::of(kind, gpu).owner() == agent;
        let kinds = self.platform.profile(gpu).pools.iter().filter(is_its);
        Ok(kinds.map(|&kind| Pool { owner: agent, kind }).collect())
    }

    /// `hsa_amd_memory_pool_get_info`.
    pub fn pool_info(&self, pool: Pool) -> Result<PoolInfo> {
        self.require_pool(pool)?;
        let profile = self.platform.profile(self.gpu_for(pool.owner));
        let grain = match pool.kind.grain() {
            Grain::Fine => 2,
            Grain::Coarse => 4,
        };
        Ok(PoolInfo {
            size: if pool.owner == Agent::Host { profile.host_capacity } else { profile.capacity },
            granule: profile.alignment,
            global_flags: grain | u32::from(pool.kind == PoolKind::HostKernarg),
        })
    }

    /// `hsa_amd_agent_memory_pool_get_info`.
    pub fn pool_access(&self, agent: Agent, pool: Pool) -> Result<PoolAccess> {
        self.require_agent(agent)?;
        self.require_pool(pool)?;
        let profile = |gpu| self.platform.profile(gpu);
        Ok(match (agent, pool.owner) {
            _ if agent == pool.owner => PoolAccess::AllowedByDefault,
            (_, Agent::Host) => PoolAccess::DisallowedByDefault,
            // The host is in no GPU's hive.
            (Agent::Host, _) if pool.kind.grain() == Grain::Fine => PoolAccess::NeverAllowed,
            (Agent::Host, _) => PoolAccess::DisallowedByDefault,
            (Agent::Gpu(gpu), Agent::Gpu(owner)) => {
                match profile(gpu).peer_access_with(profile(owner)) {
                    Availability::Never => PoolAccess::NeverAllowed,
                    Availability::OnRequest => PoolAccess::DisallowedByDefault,
                    Availability::Always => PoolAccess::AllowedByDefault,
                }
            }
        })
    }

    /// `hsa_amd_memory_pool_allocate`. At first only the pool's owner has access.
    pub fn pool_allocate(&self, pool: Pool, size: usize) -> Result<DeviceAddr> {
        if size > self.pool_info(pool)?.size {
            return Err(HsaError::refusal(Code::InvalidAllocation, "the size is above the pool's"));
        }
        Ok(self.platform.allocate(self.gpu_for(pool.owner), pool.kind, size, 0, Agents::NONE)?)
    }

    /// `hsa_amd_memory_pool_free`. It does not wait for work that uses the memory.
    pub fn pool_free(&self, start: DeviceAddr) -> Result<()> {
        if start.is_null() {
            return Ok(());
        }
        self.pool_of(start)?;
        self.platform.memory.bus().free(start).map_err(no_allocation)
    }

    /// `hsa_amd_agents_allow_access`. It replaces the earlier grant; the owner always stays.
    pub fn agents_allow_access(&self, agents: &[Agent], start: DeviceAddr) -> Result<()> {
        if agents.is_empty() || start.is_null() {
            return Err(Error::InvalidArgument("the pointer is null or the list is empty").into());
        }
        let (granted, pool) = (self.require_agents(agents)?, self.pool_of(start)?);
        for &agent in agents {
            if self.pool_access(agent, pool)? == PoolAccess::NeverAllowed {
                return Err(HsaError::refusal(
                    Code::InvalidAgent,
                    "an agent can never reach the pool",
                ));
            }
        }
        Ok(self.platform.memory.space.grant(start, granted)?)
    }

    /// `hsa_amd_memory_lock`, for all GPUs if `agents` is empty. Gives the coarse-grained address
    /// that they must use, which is not the host's.
    pub fn memory_lock(
        &self,
        host: impl Into<Address>,
        len: usize,
        agents: &[Agent],
    ) -> Result<DeviceAddr> {
        let (host, memory) = (host.into(), &self.platform.memory);
        memory.check_lockable(host, len)?;
        let agents = if agents.is_empty() { self.gpus } else { self.require_agents(agents)? };
        Ok(memory
            .space
            .locks
            .write()
            .add(host, len, agents - Agents::HOST, Vendor::Hsa)?
            .alias
            .start())
    }

    /// `hsa_amd_memory_unlock`, by the host's address. ROCr reports success for a wrong one, which
    /// its header leaves undefined; here that is an error.
    pub fn memory_unlock(&self, host: impl Into<Address>) -> Result<()> {
        let start = host.into().get();
        let unlocked = self
            .platform
            .memory
            .bus()
            .unlock(|lock| lock.vendor == Vendor::Hsa && lock.host.get() == start);
        Ok(unlocked.then_some(()).ok_or(Error::InvalidArgument("no lock starts at the address"))?)
    }

    /// `hsa_amd_pointer_info`. An unknown or freed pointer succeeds, with `None`.
    pub fn pointer_info(&self, address: DeviceAddr) -> Result<Option<PointerInfo>> {
        if address.is_null() {
            return Err(Error::InvalidArgument("the pointer is null").into());
        }
        let space = &self.platform.memory.space;
        let info = |pointer_type, range, agents: Agents| PointerInfo {
            pointer_type,
            range,
            agents: agents.iter().collect(),
        };
        if let Found::Allocated(found) = space.find(address)
            && let Some(pool) = self.own_pool(&found)
        {
            return Ok(Some(info(PointerType::Allocated(pool), found.span, found.agents)));
        }
        for gpu in self.gpus.gpus() {
            if let Some(range) = self.platform.image_memory_at(gpu, address) {
                let pool = Pool { owner: Agent::Gpu(gpu), kind: PoolKind::DeviceCoarse };
                return Ok(Some(info(PointerType::Allocated(pool), range, Agents::gpu(gpu))));
            }
        }
        let locks = space.locks.read();
        let lock = locks.iter().find(|lock| {
            lock.vendor == Vendor::Hsa
                && (lock.alias.contains(address) || lock.host_span().contains(address))
        });
        Ok(lock.map(|lock| info(PointerType::Locked(lock.host.get()), lock.alias, lock.agents)))
    }

    fn require_pool(&self, pool: Pool) -> Result<()> {
        let exists = self.pools(pool.owner).is_ok_and(|pools| pools.contains(&pool));
        exists
            .then_some(())
            .ok_or(HsaError::refusal(Code::InvalidMemoryPool, "the agent has no such pool"))
    }

    fn own_pool(&self, allocation: &Allocation) -> Option<Pool> {
        let pool = Pool { owner: allocation.home.owner(), kind: allocation.pool? };
        self.require_pool(pool).ok().map(|()| pool)
    }

    /// The pool of the allocation that starts at `start`.
    fn pool_of(&self, start: DeviceAddr) -> Result<Pool> {
        let allocation = self.platform.memory.space.allocation(start).map_err(no_allocation)?;
        self.own_pool(&allocation)
            .ok_or(no_allocation(Error::InvalidArgument("the memory is from no HSA pool")))
    }
}
