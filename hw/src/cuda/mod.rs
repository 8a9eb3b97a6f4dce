//! NVIDIA GPUs, through the CUDA driver API.

mod context;
mod survey;

use std::sync::OnceLock;

use offsim_gpu::cuda::*;
use offsim_runtime::device::{DeviceError, FaultCause};

pub use self::context::Context;
pub use self::survey::gpus;
use crate::Unavailable;

/// Loads and initializes the driver, once.
fn api() -> Result<&'static Api, Unavailable> {
    static API: OnceLock<Result<Api, Unavailable>> = OnceLock::new();
    let load = || {
        let api = Api::load().map_err(|error| Unavailable::of(LIBRARY, error))?;
        // SAFETY: it has no preconditions.
        let status = unsafe { (api.cuInit)(0) };
        let why = || format!("{LIBRARY} is there, but `cuInit` gives {}", api.name_of(status));
        match status {
            CUDA_SUCCESS => Ok(api),
            CUDA_ERROR_NO_DEVICE | CUDA_ERROR_STUB_LIBRARY => Err(Unavailable::Absent(why())),
            _ => Err(Unavailable::Broken(why())),
        }
    };
    API.get_or_init(load).as_ref().map_err(Clone::clone)
}

fn check(api: &Api, status: Status) -> Result<(), DeviceError> {
    Err(match status {
        CUDA_SUCCESS => return Ok(()),
        CUDA_ERROR_OUT_OF_MEMORY => DeviceError::OutOfMemory,
        CUDA_ERROR_INVALID_VALUE => {
            DeviceError::InvalidArgument("the driver gives CUDA_ERROR_INVALID_VALUE")
        }
        CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED => {
            DeviceError::InvalidArgument("part of the range is locked already")
        }
        CUDA_ERROR_PEER_ACCESS_UNSUPPORTED | CUDA_ERROR_NOT_SUPPORTED => {
            DeviceError::Unsupported(format!("a call that gives {}", api.name_of(status)))
        }
        CUDA_ERROR_ILLEGAL_ADDRESS
        | CUDA_ERROR_INVALID_ADDRESS_SPACE
        | CUDA_ERROR_INVALID_PC
        | CUDA_ERROR_LAUNCH_FAILED => FaultCause::IllegalAddress.into(),
        CUDA_ERROR_MISALIGNED_ADDRESS => FaultCause::MalformedAddress.into(),
        CUDA_ERROR_ASSERT => FaultCause::Assertion.into(),
        CUDA_ERROR_HARDWARE_STACK_ERROR => FaultCause::StackOverflow.into(),
        CUDA_ERROR_ILLEGAL_INSTRUCTION => FaultCause::TRAP.into(),
        CUDA_ERROR_ECC_UNCORRECTABLE | CUDA_ERROR_LAUNCH_TIMEOUT | CUDA_ERROR_DEINITIALIZED => {
            DeviceError::Lost
        }
        _ => DeviceError::Backend(format!("the driver gives {}", api.name_of(status))),
    })
}
