//! A code object that is loaded for one agent.

use std::ffi::CString;
use std::sync::Arc;

use offsim_gpu::hsa::*;
use offsim_gpu::image::{self, CodeObjectVersion, Target};
use offsim_runtime::device::{DeviceError, Result};
use offsim_runtime::{DeviceAddr, DeviceSpan};

use super::Hsa;

/// For each thread of a kernel whose need the compiler cannot tell. As LLVM's runtime has it.
const DYNAMIC_STACK_BYTES: u32 = 16 << 10;

pub struct Executable {
    hsa: Hsa,
    agent: Handle,
    version: CodeObjectVersion,
    /// Each is 0 until it has been made.
    handle: Handle,
    reader: Handle,
    /// The runtime reads it for as long as the reader lives.
    _image: Arc<[u8]>,
}

/// What a dispatch packet needs to know.
pub struct Kernel {
    pub object: usize,
    pub version: CodeObjectVersion,
    pub argument_bytes: usize,
    pub group_bytes: u32,
    pub private_bytes: u32,
}

impl Executable {
    /// # Safety
    /// The image's code is trusted.
    pub(super) unsafe fn load(hsa: Hsa, agent: Handle, image: &Arc<[u8]>) -> Result<Self> {
        let Ok(Target::Amdgpu { version, .. }) = Target::of(image) else {
            return Err(DeviceError::BadImage("it is no AMDGPU code object".into()));
        };
        let (api, mut it) =
            (hsa.0, Self { hsa, agent, version, handle: 0, reader: 0, _image: Arc::clone(image) });
        let check = |status| {
            hsa.check(status).map_err(|error| {
                if let DeviceError::Backend(why) = error {
                    DeviceError::BadImage(why)
                } else {
                    error
                }
            })
        };
        // SAFETY: the image outlives the reader, and each handle is live when it is used.
        unsafe {
            let profile = hsa.info(api.hsa_agent_get_info, agent, HSA_AGENT_INFO_PROFILE)?;
            check((api.hsa_code_object_reader_create_from_memory)(
                image.as_ptr(),
                image.len(),
                &mut it.reader,
            ))?;
            check((api.hsa_executable_create_alt)(
                profile,
                HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT,
                0,
                &mut it.handle,
            ))?;
            check((api.hsa_executable_load_agent_code_object)(it.handle, agent, it.reader, 0, 0))?;
            check((api.hsa_executable_freeze)(it.handle, 0))?;
        }
        Ok(it)
    }

    /// The attributes of a symbol of this kind. Each is an unsigned integer.
    fn symbol(&self, name: &str, kind: u32) -> Result<impl Fn(u32) -> Result<usize> + use<>> {
        let (hsa, missing, mut symbol) = (self.hsa, || DeviceError::NoSuchSymbol(name.into()), 0);
        let name = CString::new(name).map_err(|_| missing())?;
        // SAFETY: the executable is live, and the name a C string.
        match unsafe {
            (hsa.0.hsa_executable_get_symbol_by_name)(
                self.handle,
                name.as_ptr(),
                &self.agent,
                &mut symbol,
            )
        } {
            HSA_STATUS_ERROR_INVALID_SYMBOL_NAME => return Err(missing()),
            status => hsa.check(status)?,
        }
        // SAFETY: the callers use it while the executable lives, and for no attribute longer than a word.
        let get = move |attribute| unsafe {
            hsa.info::<usize>(hsa.0.hsa_executable_symbol_get_info, symbol, attribute)
        };
        if get(HSA_EXECUTABLE_SYMBOL_INFO_TYPE)? == kind as usize {
            Ok(get)
        } else {
            Err(missing())
        }
    }

    pub fn global(&self, name: &str) -> Result<DeviceSpan> {
        let get = self.symbol(name, HSA_SYMBOL_KIND_VARIABLE)?;
        Ok(DeviceAddr(get(HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS)?)
            .span(get(HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE)?))
    }

    pub fn kernel(
        &self,
        image::Kernel { name, has_dynamic_stack, .. }: &image::Kernel,
    ) -> Result<Kernel> {
        let get = self.symbol(&format!("{name}.kd"), HSA_SYMBOL_KIND_KERNEL)?;
        // ROCr 5.2 says of every kernel that it has none.
        let least_stack = if *has_dynamic_stack { DYNAMIC_STACK_BYTES } else { 0 };
        Ok(Kernel {
            object: get(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT)?,
            version: self.version,
            argument_bytes: get(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE)?,
            group_bytes: get(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE)? as u32,
            private_bytes: least_stack
                .max(get(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE)? as u32),
        })
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        let api = self.hsa.0;
        for (handle, destroy) in [
            (self.handle, api.hsa_executable_destroy),
            (self.reader, api.hsa_code_object_reader_destroy),
        ] {
            if handle != 0 {
                // SAFETY: it is live, and is not used again.
                unsafe { destroy(handle) };
            }
        }
    }
}
