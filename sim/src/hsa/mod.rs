//! The model with the calls, rules and error codes of HSA, as ROCr has them.
//!
//! ```
//! use offsim_sim::hsa::{Code, Pool};
//! use offsim_sim::{Agent, Options, Platform, PoolKind, Profile};
//!
//! let hsa = Platform::new(Options::new([Profile::hsa()]))?.hsa()?;
//! let block = hsa.pool_allocate(Pool { owner: Agent::Gpu(0), kind: PoolKind::DeviceCoarse }, 64)?;
//! hsa.memory_fill(block, 7, 16)?;
//! assert_eq!(hsa.memory_fill(block + 2, 7, 1).unwrap_err().code, Code::InvalidArgument);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod memory;
mod queue;
mod signal;
mod transfer;

use std::sync::Arc;

use offsim_runtime::device::DeviceError;

pub use self::memory::{PointerInfo, PointerType, Pool, PoolAccess, PoolInfo};
pub use self::queue::{Header, MIN_QUEUE_SIZE, Queue, Scope};
pub use self::signal::Until;
pub use self::transfer::Place;
use crate::agent::Agents;
use crate::error::error_codes;
pub use crate::schedule::Signal;
use crate::{Agent, DriverError, Error, Platform, Vendor};

error_codes! {
    /// An `hsa_status_t` other than success.
    Code, "HSA_STATUS_ERROR" {
        InvalidMemoryPool = 40 _INVALID_MEMORY_POOL,
        MemoryFault = 43 _MEMORY_FAULT,
        InvalidArgument = 0x1001 _INVALID_ARGUMENT,
        InvalidAllocation = 0x1003 _INVALID_ALLOCATION,
        InvalidAgent = 0x1004 _INVALID_AGENT,
        InvalidSignal = 0x1006 _INVALID_SIGNAL,
        InvalidQueue = 0x1007 _INVALID_QUEUE,
        OutOfResources = 0x1008 _OUT_OF_RESOURCES,
        InvalidPacketFormat = 0x1009 _INVALID_PACKET_FORMAT,
        NotInitialized = 0x100b _NOT_INITIALIZED,
        IncompatibleArguments = 0x100d _INCOMPATIBLE_ARGUMENTS,
        InvalidIsa = 0x100f _INVALID_ISA,
        InvalidCodeObject = 0x1010 _INVALID_CODE_OBJECT,
        InvalidExecutable = 0x1011 _INVALID_EXECUTABLE,
        FrozenExecutable = 0x1012 _FROZEN_EXECUTABLE,
        InvalidSymbolName = 0x1013 _INVALID_SYMBOL_NAME,
        Exception = 0x1016 _EXCEPTION,
        InvalidExecutableSymbol = 0x1019 _INVALID_EXECUTABLE_SYMBOL,
        InvalidFile = 0x1020 _INVALID_FILE,
        InvalidCodeObjectReader = 0x1021 _INVALID_CODE_OBJECT_READER,
        Fatal = 0x1026 _FATAL,
    }
}

/// A failed call.
pub type HsaError = DriverError<Code>;
/// What the calls give.
pub type Result<T> = std::result::Result<T, HsaError>;

impl From<Error> for HsaError {
    fn from(cause: Error) -> Self {
        let code = match &cause {
            Error::OutOfMemory | Error::CopyFailed => Code::OutOfResources,
            Error::InvalidArgument(_) | Error::Unsupported(_) => Code::InvalidArgument,
            Error::BadAccess(_) => Code::InvalidAllocation,
            Error::Fault(_) => Code::MemoryFault,
            Error::Panic(_) => Code::Exception,
            Error::Native(DeviceError::Fault(fault) | DeviceError::FaultElsewhere(fault)) => {
                if fault.cause.is_exception() {
                    Code::Exception
                } else {
                    Code::MemoryFault
                }
            }
            Error::BadLaunch(_) => Code::InvalidPacketFormat,
            Error::Lost
            | Error::Deadlock(_)
            | Error::NotPermitted
            | Error::Setup(_)
            | Error::Native(_) => Code::Fatal,
        };
        Self { code, cause }
    }
}

/// The HSA runtime of a platform: the host, and the devices whose vendor is HSA.
///
/// ROCr aborts the process at a fault. Here every wait, and the faulted GPU's work, gives the error.
#[derive(Clone)]
pub struct Hsa {
    platform: Arc<Platform>,
    gpus: Agents,
    /// Describes the host's pools, and runs what no other GPU is named for.
    first_gpu: usize,
}

impl Platform {
    /// The HSA runtime, if a device's vendor is HSA.
    pub fn hsa(self: &Arc<Self>) -> Result<Hsa> {
        let gpus = self.gpus_of(Vendor::Hsa);
        let none = HsaError::refusal(Code::InvalidAgent, "the platform has no HSA device");
        Ok(Hsa { platform: Arc::clone(self), gpus, first_gpu: gpus.gpus().next().ok_or(none)? })
    }
}

impl Hsa {
    /// The platform, for host memory, holds and the history.
    pub fn platform(&self) -> &Arc<Platform> {
        &self.platform
    }

    /// `hsa_iterate_agents`: the host first.
    pub fn agents(&self) -> Vec<Agent> {
        (Agents::HOST | self.gpus).iter().collect()
    }

    /// `HSA_AMD_SYSTEM_INFO_SVM_ACCESSIBLE_BY_DEFAULT`: whether every GPU reaches pageable memory.
    pub fn all_reach_pageable_memory(&self) -> bool {
        self.gpus.gpus().all(|gpu| self.platform.options.reaches_pageable_memory(gpu))
    }

    fn require_agent(&self, agent: Agent) -> Result<Agents> {
        let known = self.agents().contains(&agent).then(|| agent.into());
        known.ok_or(HsaError::refusal(Code::InvalidAgent, "no HSA agent has that number"))
    }

    fn require_agents(&self, agents: &[Agent]) -> Result<Agents> {
        agents.iter().try_fold(Agents::NONE, |all, &agent| Ok(all | self.require_agent(agent)?))
    }

    /// The GPU that does work for `agent`.
    fn gpu_for(&self, agent: Agent) -> usize {
        match agent {
            Agent::Gpu(gpu) => gpu,
            Agent::Host => self.first_gpu,
        }
    }

    fn require_no_fault(&self) -> Result<()> {
        Ok(self.gpus.gpus().try_for_each(|gpu| self.platform.require_running(gpu))?)
    }
}
