//! AMD GPUs, through ROCr.

mod agent;
mod executable;
pub mod kernarg;
mod memory;
mod queue;
mod stream;
mod survey;
mod transfer;

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::OnceLock;

use offsim_gpu::hsa::*;
use offsim_runtime::device::{DeviceError, FaultCause};

pub use self::agent::Agent;
pub use self::survey::gpus;
use crate::Unavailable;

/// What has stopped a GPU. ROCr's signals do not tell, so every wait looks here.
static FAILURE: OnceLock<DeviceError> = OnceLock::new();

/// The runtime, once it is initialized.
#[derive(Clone, Copy)]
struct Hsa(&'static Api);

impl Hsa {
    fn get() -> Result<Self, Unavailable> {
        static API: OnceLock<Result<Api, Unavailable>> = OnceLock::new();
        let load = || {
            let api = Api::load().map_err(|error| Unavailable::of(LIBRARY, error))?;
            // SAFETY: it has no preconditions.
            let status = unsafe { (api.hsa_init)() };
            let why =
                || format!("{LIBRARY} is there, but `hsa_init` gives {}", api.name_of(status));
            match status {
                HSA_STATUS_SUCCESS => Ok(api),
                HSA_STATUS_ERROR_OUT_OF_RESOURCES => {
                    Err(Unavailable::Absent(why() + ", as it does without access to /dev/kfd"))
                }
                _ => Err(Unavailable::Broken(why())),
            }
        };
        API.get_or_init(load).as_ref().map(Self).map_err(Clone::clone)
    }

    /// Makes a GPU's memory fault an error of each wait. ROCr would abort the process.
    fn watch_for_faults(self) -> Result<(), DeviceError> {
        extern "C" fn on_event(event: &Event, _: usize) -> Status {
            let is_fault = event.event_type == HSA_AMD_GPU_MEMORY_FAULT_EVENT;
            FAILURE.get_or_init(|| {
                if is_fault { FaultCause::IllegalAddress.into() } else { DeviceError::Lost }
            });
            HSA_STATUS_SUCCESS
        }
        static STATUS: OnceLock<Status> = OnceLock::new();
        // SAFETY: the handler lasts as long as the process.
        self.check(
            *STATUS.get_or_init(|| unsafe {
                (self.0.hsa_amd_register_system_event_handler)(on_event, 0)
            }),
        )
    }

    fn check(self, status: Status) -> Result<(), DeviceError> {
        Err(match status {
            HSA_STATUS_SUCCESS => return Ok(()),
            HSA_STATUS_ERROR_OUT_OF_RESOURCES => DeviceError::OutOfMemory,
            HSA_STATUS_ERROR_MEMORY_FAULT | HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION => {
                FaultCause::IllegalAddress.into()
            }
            HSA_STATUS_ERROR_EXCEPTION => FaultCause::TRAP.into(),
            HSA_STATUS_ERROR_FATAL => DeviceError::Lost,
            _ => DeviceError::Backend(format!("the driver gives {}", self.0.name_of(status))),
        })
    }

    /// Lets these agents into an allocation.
    fn allow_access(self, agents: &[Handle], address: usize) -> Result<(), DeviceError> {
        // SAFETY: the runtime checks the address, and the list has the length that is given.
        self.check(unsafe {
            (self.0.hsa_amd_agents_allow_access)(agents.len() as u32, agents.as_ptr(), 0, address)
        })
    }

    /// What a call writes.
    fn ask<T: Default>(self, call: impl FnOnce(&mut T) -> Status) -> Result<T, DeviceError> {
        let mut value = T::default();
        self.check(call(&mut value)).map(|()| value)
    }

    /// An attribute of a handle, by one of the `get_info` functions.
    ///
    /// # Safety
    /// The handle suits the function, and `T` is the attribute's type, or longer and made of integers.
    unsafe fn info<T>(
        self,
        get: unsafe extern "C" fn(Handle, u32, *mut c_void) -> Status,
        handle: Handle,
        attribute: u32,
    ) -> Result<T, DeviceError> {
        let mut value = MaybeUninit::<T>::zeroed();
        // SAFETY: as this function requires.
        unsafe {
            self.check(get(handle, attribute, value.as_mut_ptr().cast()))
                .map(|()| value.assume_init())
        }
    }

    /// All that one of the `iterate` functions visits.
    fn list(
        self,
        iterate: impl FnOnce(Visitor, *mut c_void) -> Status,
    ) -> Result<Vec<Handle>, DeviceError> {
        unsafe extern "C" fn add(handle: Handle, list: *mut c_void) -> Status {
            // SAFETY: it is the vector below, which nothing else uses meanwhile.
            unsafe { &mut *list.cast::<Vec<Handle>>() }.push(handle);
            HSA_STATUS_SUCCESS
        }
        self.ask(|list: &mut Vec<Handle>| iterate(add, std::ptr::from_mut(list).cast()))
    }
}

fn require_running() -> Result<(), DeviceError> {
    FAILURE.get().cloned().map_or(Ok(()), Err)
}
