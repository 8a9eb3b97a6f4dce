//! The model with the calls, rules and error codes of CUDA's driver API.
//!
//! ```
//! use offsim_sim::cuda::{Code, Stream};
//! use offsim_sim::{Options, Platform, Profile};
//!
//! let cuda = Platform::new(Options::new([Profile::cuda()]))?.cuda(0)?;
//! let block = cuda.mem_alloc(64)?;
//! cuda.memset(block, 7u32, 16)?;
//! // A plain fill has returned before it has landed.
//! assert_eq!(cuda.stream_query(Stream::LEGACY).unwrap_err().code, Code::NotReady);
//! cuda.synchronize()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod memory;
mod stream;
mod transfer;

use std::sync::Arc;

use offsim_runtime::device::DeviceError;

pub use self::memory::{MemoryType, PointerAttributes};
pub(crate) use self::stream::Context;
pub use self::stream::{Event, Stream, StreamFlags};
pub use self::transfer::{Element, MAX_PITCH};
use crate::agent::Agents;
use crate::error::error_codes;
use crate::{Agent, DriverError, Error, Platform, Problem, Vendor};

error_codes! {
    /// A `CUresult` other than success.
    Code, "CUDA_ERROR_" {
        InvalidValue = 1 INVALID_VALUE,
        OutOfMemory = 2 OUT_OF_MEMORY,
        NotInitialized = 3 NOT_INITIALIZED,
        NoDevice = 100 NO_DEVICE,
        InvalidDevice = 101 INVALID_DEVICE,
        InvalidImage = 200 INVALID_IMAGE,
        InvalidContext = 201 INVALID_CONTEXT,
        NoBinaryForGpu = 209 NO_BINARY_FOR_GPU,
        EccUncorrectable = 214 ECC_UNCORRECTABLE,
        UnsupportedLimit = 215 UNSUPPORTED_LIMIT,
        PeerAccessUnsupported = 217 PEER_ACCESS_UNSUPPORTED,
        FileNotFound = 301 FILE_NOT_FOUND,
        InvalidHandle = 400 INVALID_HANDLE,
        NotFound = 500 NOT_FOUND,
        NotReady = 600 NOT_READY,
        IllegalAddress = 700 ILLEGAL_ADDRESS,
        PeerAccessAlreadyEnabled = 704 PEER_ACCESS_ALREADY_ENABLED,
        PeerAccessNotEnabled = 705 PEER_ACCESS_NOT_ENABLED,
        ContextIsDestroyed = 709 CONTEXT_IS_DESTROYED,
        Assert = 710 ASSERT,
        HostMemoryAlreadyRegistered = 712 HOST_MEMORY_ALREADY_REGISTERED,
        HostMemoryNotRegistered = 713 HOST_MEMORY_NOT_REGISTERED,
        MisalignedAddress = 716 MISALIGNED_ADDRESS,
        LaunchFailed = 719 LAUNCH_FAILED,
        NotPermitted = 800 NOT_PERMITTED,
        NotSupported = 801 NOT_SUPPORTED,
        Unknown = 999 UNKNOWN,
    }
}

/// A failed call.
pub type CudaError = DriverError<Code>;
/// What the calls give.
pub type Result<T> = std::result::Result<T, CudaError>;

impl From<Error> for CudaError {
    fn from(cause: Error) -> Self {
        let code = match &cause {
            Error::OutOfMemory => Code::OutOfMemory,
            Error::InvalidArgument(_) | Error::BadAccess(_) => Code::InvalidValue,
            Error::Unsupported(_) => Code::NotSupported,
            Error::Fault(it) if matches!(it.problem, Problem::Misaligned(_)) => {
                Code::MisalignedAddress
            }
            Error::Fault(_) => Code::IllegalAddress,
            Error::Panic(_) => Code::Assert,
            Error::Native(DeviceError::Fault(fault) | DeviceError::FaultElsewhere(fault)) => {
                if fault.cause.is_exception() {
                    Code::Assert
                } else {
                    Code::IllegalAddress
                }
            }
            Error::Lost => Code::EccUncorrectable,
            Error::BadLaunch(_) => Code::LaunchFailed,
            Error::NotPermitted => Code::NotPermitted,
            Error::CopyFailed | Error::Deadlock(_) | Error::Setup(_) | Error::Native(_) => {
                Code::Unknown
            }
        };
        Self { code, cause }
    }
}

/// The primary context of one device. Once work has faulted, every call gives that error.
#[derive(Clone)]
pub struct Cuda {
    platform: Arc<Platform>,
    device: usize,
}

impl Platform {
    /// The context of a device whose vendor is CUDA.
    pub fn cuda(self: &Arc<Self>, device: usize) -> Result<Cuda> {
        match self.options.profiles.get(device) {
            Some(profile) if profile.vendor == Vendor::Cuda => {
                Ok(Cuda { platform: Arc::clone(self), device })
            }
            _ => Err(CudaError::refusal(Code::InvalidDevice, "no CUDA device has that number")),
        }
    }

    pub(crate) fn gpus_of(&self, vendor: Vendor) -> Agents {
        let all = (0..).map(Agent::Gpu).zip(&self.options.profiles);
        all.filter(|(_, profile)| profile.vendor == vendor).map(|(gpu, _)| gpu).collect()
    }
}

impl Cuda {
    /// The platform, for host memory, holds and the history.
    pub fn platform(&self) -> &Arc<Platform> {
        &self.platform
    }

    /// The device's number.
    pub fn device(&self) -> usize {
        self.device
    }

    /// What every call starts with.
    fn enter(&self) -> Result<()> {
        crate::schedule::refuse_in_closure()?;
        Ok(self.platform.require_running(self.device)?)
    }
}
