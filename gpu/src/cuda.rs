//! The CUDA driver API, as `cuda.h` 12.9 has it.

#![allow(missing_docs, non_snake_case, reason = "the names are the header's, which explains them")]

use std::ffi::{CStr, c_char, c_int, c_void};

use crate::declare::{constants, entry_points, structs};

pub const LIBRARY: &str = "libcuda.so.1";

/// A `CUresult`.
pub type Status = u32;
/// A context, stream, event, module or function.
pub type Handle = usize;

constants! {
    CUDA_SUCCESS = 0,
    CUDA_ERROR_INVALID_VALUE = 1,
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_DEINITIALIZED = 4,
    CUDA_ERROR_STUB_LIBRARY = 34,
    CUDA_ERROR_NO_DEVICE = 100,
    CUDA_ERROR_ECC_UNCORRECTABLE = 214,
    CUDA_ERROR_PEER_ACCESS_UNSUPPORTED = 217,
    CUDA_ERROR_NOT_FOUND = 500,
    CUDA_ERROR_ILLEGAL_ADDRESS = 700,
    CUDA_ERROR_LAUNCH_TIMEOUT = 702,
    CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED = 704,
    CUDA_ERROR_ASSERT = 710,
    CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED = 712,
    CUDA_ERROR_HARDWARE_STACK_ERROR = 714,
    CUDA_ERROR_ILLEGAL_INSTRUCTION = 715,
    CUDA_ERROR_MISALIGNED_ADDRESS = 716,
    CUDA_ERROR_INVALID_ADDRESS_SPACE = 717,
    CUDA_ERROR_INVALID_PC = 718,
    CUDA_ERROR_LAUNCH_FAILED = 719,
    CUDA_ERROR_NOT_SUPPORTED = 801,
    CUDA_ERROR_UNKNOWN = 999,

    CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 1,
    CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X = 2,
    CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y = 3,
    CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z = 4,
    CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X = 5,
    CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y = 6,
    CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z = 7,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK = 8,
    CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY = 9,
    CU_DEVICE_ATTRIBUTE_WARP_SIZE = 10,
    CU_DEVICE_ATTRIBUTE_MAX_PITCH = 11,
    CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK = 12,
    CU_DEVICE_ATTRIBUTE_GPU_OVERLAP = 15,
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY = 19,
    CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS = 31,
    CU_DEVICE_ATTRIBUTE_PCI_BUS_ID = 33,
    CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR = 39,
    CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT = 40,
    CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING = 41,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR = 81,
    CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR = 82,
    CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY = 83,
    CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS = 88,
    CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS = 89,
    CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM = 91,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,
    CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED = 99,
    CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED = 115,
    CU_DEVICE_ATTRIBUTE_MAX = 144,

    CU_POINTER_ATTRIBUTE_CONTEXT = 1,
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
    CU_POINTER_ATTRIBUTE_DEVICE_POINTER = 3,
    CU_POINTER_ATTRIBUTE_HOST_POINTER = 4,
    CU_POINTER_ATTRIBUTE_IS_MANAGED = 8,
    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
    CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12,

    CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0,
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
    CU_MEMORYTYPE_HOST = 1,
    CU_MEMORYTYPE_DEVICE = 2,
    CU_MEMORYTYPE_UNIFIED = 4,
    CU_STREAM_DEFAULT = 0,
    CU_STREAM_NON_BLOCKING = 1,
    CU_EVENT_BLOCKING_SYNC = 1,
    CU_EVENT_DISABLE_TIMING = 2,
    CU_EVENT_INTERPROCESS = 4,
    CU_MEM_ATTACH_GLOBAL = 1,
    CU_MEM_ATTACH_HOST = 2,
    CU_MEMHOSTALLOC_PORTABLE = 1,
    CU_MEMHOSTALLOC_DEVICEMAP = 2,
    CU_MEMHOSTALLOC_WRITECOMBINED = 4,
    CU_MEMHOSTREGISTER_PORTABLE = 1,
    CU_MEMHOSTREGISTER_DEVICEMAP = 2,
    CU_LAUNCH_PARAM_END_AS_INT = 0,
    CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT = 1,
    CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT = 2,
    CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM = 2,
    CU_GET_PROC_ADDRESS_SUCCESS = 0,
    CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND = 1,
}

structs! {
    Copy2d = CUDA_MEMCPY2D {
        srcXInBytes: usize,
        srcY: usize,
        srcMemoryType: u32,
        srcHost: usize,
        srcDevice: usize,
        srcArray: Handle,
        srcPitch: usize,
        dstXInBytes: usize,
        dstY: usize,
        dstMemoryType: u32,
        dstHost: usize,
        dstDevice: usize,
        dstArray: Handle,
        dstPitch: usize,
        WidthInBytes: usize,
        Height: usize,
    }
}

entry_points! {
    fn cuInit(u32) -> Status;
    fn cuDriverGetVersion(&mut c_int) -> Status;
    fn cuGetErrorName(Status, &mut *const c_char) -> Status;
    fn cuDeviceGetCount(&mut c_int) -> Status;
    fn cuDeviceGet(&mut c_int, c_int) -> Status;
    fn cuDeviceGetName(*mut u8, c_int, c_int) -> Status;
    fn cuDeviceGetUuid(&mut [u8; 16], c_int) -> Status;
    fn cuDeviceTotalMem_v2(&mut usize, c_int) -> Status;
    fn cuDeviceGetAttribute(&mut u32, u32, c_int) -> Status;
    fn cuDeviceCanAccessPeer(&mut c_int, c_int, c_int) -> Status;
    fn cuDevicePrimaryCtxRetain(&mut Handle, c_int) -> Status;
    fn cuDevicePrimaryCtxRelease_v2(c_int) -> Status;
    fn cuCtxPushCurrent_v2(Handle) -> Status;
    fn cuCtxPopCurrent_v2(&mut Handle) -> Status;
    fn cuCtxSynchronize() -> Status;
    fn cuCtxEnablePeerAccess(Handle, u32) -> Status;
    fn cuMemAlloc_v2(&mut usize, usize) -> Status;
    fn cuMemAllocAsync(&mut usize, usize, Handle) -> Status;
    fn cuMemHostAlloc(&mut usize, usize, u32) -> Status;
    fn cuMemAllocManaged(&mut usize, usize, u32) -> Status;
    fn cuMemFree_v2(usize) -> Status;
    fn cuMemFreeHost(usize) -> Status;
    fn cuMemGetInfo_v2(&mut usize, &mut usize) -> Status;
    fn cuMemHostRegister_v2(usize, usize, u32) -> Status;
    fn cuMemHostUnregister(usize) -> Status;
    fn cuMemHostGetDevicePointer_v2(&mut usize, usize, u32) -> Status;
    fn cuPointerGetAttributes(u32, *const u32, *const *mut c_void, usize) -> Status;
    fn cuMemcpy(usize, usize, usize) -> Status;
    fn cuMemcpyAsync(usize, usize, usize, Handle) -> Status;
    fn cuMemcpy2DAsync_v2(&Copy2d, Handle) -> Status;
    fn cuMemsetD32_v2(usize, u32, usize) -> Status;
    fn cuMemsetD32Async(usize, u32, usize, Handle) -> Status;
    fn cuStreamCreate(&mut Handle, u32) -> Status;
    fn cuStreamDestroy_v2(Handle) -> Status;
    fn cuStreamSynchronize(Handle) -> Status;
    fn cuStreamWaitEvent(Handle, Handle, u32) -> Status;
    fn cuEventCreate(&mut Handle, u32) -> Status;
    fn cuEventRecord(Handle, Handle) -> Status;
    fn cuEventDestroy_v2(Handle) -> Status;
    fn cuModuleLoadData(&mut Handle, *const u8) -> Status;
    fn cuModuleUnload(Handle) -> Status;
    fn cuModuleGetFunction(&mut Handle, Handle, *const c_char) -> Status;
    fn cuModuleGetGlobal_v2(&mut usize, &mut usize, Handle, *const c_char) -> Status;
    fn cuFuncGetAttribute(&mut u32, u32, Handle) -> Status;
    fn cuLaunchHostFunc(Handle, extern "C" fn(usize), usize) -> Status;
    fn cuLaunchKernel(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, *const *const usize, usize) -> Status;
}

impl Api {
    /// Such as `CUDA_ERROR_INVALID_VALUE`.
    pub fn name_of(&self, status: Status) -> String {
        let mut name = std::ptr::null();
        // SAFETY: on success the driver gives a static C string.
        unsafe {
            match (self.cuGetErrorName)(status, &mut name) {
                CUDA_SUCCESS if !name.is_null() => CStr::from_ptr(name).to_string_lossy().into(),
                _ => format!("error {status}"),
            }
        }
    }
}
