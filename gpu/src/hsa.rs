//! The HSA runtime with AMD's extensions, as ROCr's headers have it.

#![allow(missing_docs, non_snake_case, reason = "the names are the headers', which explain them")]
#![allow(non_upper_case_globals, reason = "so are those of the directions")]

use std::ffi::{CStr, c_char, c_int, c_void};

use crate::declare::{constants, entry_points, structs};

pub const LIBRARY: &str = "libhsa-runtime64.so.1";

/// An `hsa_status_t`.
pub type Status = u32;
/// An agent, pool, signal, ISA, reader, executable or symbol.
pub type Handle = usize;
/// What an `iterate` function calls.
pub type Visitor = unsafe extern "C" fn(Handle, *mut c_void) -> Status;
pub type QueueCallback = unsafe extern "C" fn(Status, *mut Queue, usize);
pub type EventHandler = unsafe extern "C" fn(&Event, usize) -> Status;

// Later than the headers of ROCr 5.2, which Debian has.
pub const HSA_AMD_AGENT_INFO_MEMORY_AVAIL: u32 = 0xa015;
pub const HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY: u32 = 0xa016;
pub const HSA_AMD_SYSTEM_INFO_XNACK_ENABLED: u32 = 0x206;

constants! {
    HSA_STATUS_SUCCESS = 0,
    HSA_STATUS_ERROR_INVALID_ARGUMENT = 0x1001,
    HSA_STATUS_ERROR_INVALID_ALLOCATION = 0x1003,
    HSA_STATUS_ERROR_OUT_OF_RESOURCES = 0x1008,
    HSA_STATUS_ERROR_INVALID_SYMBOL_NAME = 0x1013,
    HSA_STATUS_ERROR_EXCEPTION = 0x1016,
    HSA_STATUS_ERROR_FATAL = 0x1026,
    HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION = 41,
    HSA_STATUS_ERROR_MEMORY_FAULT = 43,

    HSA_SYSTEM_INFO_VERSION_MAJOR = 0,
    HSA_SYSTEM_INFO_VERSION_MINOR = 1,
    HSA_SYSTEM_INFO_TIMESTAMP = 2,
    HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY = 3,
    HSA_SYSTEM_INFO_SIGNAL_MAX_WAIT = 4,
    HSA_SYSTEM_INFO_ENDIANNESS = 5,
    HSA_SYSTEM_INFO_MACHINE_MODEL = 6,
    HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED = 0x201,
    HSA_AMD_SYSTEM_INFO_SVM_ACCESSIBLE_BY_DEFAULT = 0x202,

    HSA_AGENT_INFO_NAME = 0,
    HSA_AGENT_INFO_VENDOR_NAME = 1,
    HSA_AGENT_INFO_FEATURE = 2,
    HSA_AGENT_INFO_MACHINE_MODEL = 3,
    HSA_AGENT_INFO_PROFILE = 4,
    HSA_AGENT_INFO_DEFAULT_FLOAT_ROUNDING_MODE = 5,
    HSA_AGENT_INFO_WAVEFRONT_SIZE = 6,
    HSA_AGENT_INFO_WORKGROUP_MAX_DIM = 7,
    HSA_AGENT_INFO_WORKGROUP_MAX_SIZE = 8,
    HSA_AGENT_INFO_GRID_MAX_DIM = 9,
    HSA_AGENT_INFO_GRID_MAX_SIZE = 10,
    HSA_AGENT_INFO_FBARRIER_MAX_SIZE = 11,
    HSA_AGENT_INFO_QUEUES_MAX = 12,
    HSA_AGENT_INFO_QUEUE_MIN_SIZE = 13,
    HSA_AGENT_INFO_QUEUE_MAX_SIZE = 14,
    HSA_AGENT_INFO_QUEUE_TYPE = 15,
    HSA_AGENT_INFO_NODE = 16,
    HSA_AGENT_INFO_DEVICE = 17,
    HSA_AGENT_INFO_CACHE_SIZE = 18,
    HSA_AGENT_INFO_ISA = 19,
    HSA_AGENT_INFO_VERSION_MAJOR = 21,
    HSA_AGENT_INFO_VERSION_MINOR = 22,
    HSA_AGENT_INFO_FAST_F16_OPERATION = 24,
    HSA_AMD_AGENT_INFO_CHIP_ID = 0xa000,
    HSA_AMD_AGENT_INFO_CACHELINE_SIZE = 0xa001,
    HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT = 0xa002,
    HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY = 0xa003,
    HSA_AMD_AGENT_INFO_DRIVER_NODE_ID = 0xa004,
    HSA_AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY = 0xa008,
    HSA_AMD_AGENT_INFO_PRODUCT_NAME = 0xa009,
    HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU = 0xa00a,
    HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU = 0xa00b,
    HSA_AMD_AGENT_INFO_UUID = 0xa011,
    HSA_ISA_INFO_NAME_LENGTH = 0,
    HSA_ISA_INFO_NAME = 1,
    HSA_DEVICE_TYPE_CPU = 0,
    HSA_DEVICE_TYPE_GPU = 1,
    HSA_AGENT_FEATURE_KERNEL_DISPATCH = 1,
    HSA_MACHINE_MODEL_LARGE = 1,
    HSA_ENDIANNESS_LITTLE = 0,
    HSA_PROFILE_BASE = 0,
    HSA_PROFILE_FULL = 1,
    HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT = 0,
    HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR = 2,

    HSA_AMD_MEMORY_POOL_INFO_SEGMENT = 0,
    HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS = 1,
    HSA_AMD_MEMORY_POOL_INFO_SIZE = 2,
    HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED = 5,
    HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE = 6,
    HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALIGNMENT = 7,
    HSA_AMD_MEMORY_POOL_INFO_ACCESSIBLE_BY_ALL = 15,
    HSA_AMD_MEMORY_POOL_INFO_ALLOC_MAX_SIZE = 16,
    HSA_REGION_INFO_ALLOC_MAX_SIZE = 4,
    HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS = 0,
    HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED = 0,
    HSA_AMD_SEGMENT_GLOBAL = 0,
    HSA_AMD_SEGMENT_GROUP = 3,
    HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT = 1,
    HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED = 2,
    HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED = 4,
    HSA_EXT_POINTER_TYPE_UNKNOWN = 0,
    HSA_EXT_POINTER_TYPE_HSA = 1,
    HSA_EXT_POINTER_TYPE_LOCKED = 2,
    hsaHostToHost = 0,
    hsaHostToDevice = 1,
    hsaDeviceToHost = 2,
    hsaDeviceToDevice = 3,

    HSA_SIGNAL_CONDITION_EQ = 0,
    HSA_SIGNAL_CONDITION_NE = 1,
    HSA_SIGNAL_CONDITION_LT = 2,
    HSA_SIGNAL_CONDITION_GTE = 3,
    HSA_WAIT_STATE_BLOCKED = 0,
    HSA_QUEUE_TYPE_MULTI = 0,
    HSA_QUEUE_TYPE_SINGLE = 1,
    HSA_QUEUE_FEATURE_KERNEL_DISPATCH = 1,
    HSA_PACKET_TYPE_INVALID = 1,
    HSA_PACKET_TYPE_KERNEL_DISPATCH = 2,
    HSA_PACKET_TYPE_BARRIER_AND = 3,
    HSA_PACKET_TYPE_BARRIER_OR = 5,
    HSA_PACKET_HEADER_BARRIER = 8,
    HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE = 9,
    HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE = 11,
    HSA_FENCE_SCOPE_NONE = 0,
    HSA_FENCE_SCOPE_AGENT = 1,
    HSA_FENCE_SCOPE_SYSTEM = 2,
    HSA_AMD_GPU_MEMORY_FAULT_EVENT = 0,
    HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT = 1,

    HSA_SYMBOL_KIND_VARIABLE = 0,
    HSA_SYMBOL_KIND_KERNEL = 1,
    HSA_EXECUTABLE_SYMBOL_INFO_TYPE = 0,
    HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH = 1,
    HSA_EXECUTABLE_SYMBOL_INFO_NAME = 2,
    HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE = 9,
    HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE = 11,
    HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_ALIGNMENT = 12,
    HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE = 13,
    HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE = 14,
    HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK = 15,
    HSA_EXECUTABLE_SYMBOL_INFO_AGENT = 20,
    HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS = 21,
    HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT = 22,
}

structs! {
    Queue = hsa_queue_t {
        r#type: u32,
        features: u32,
        base_address: usize,
        doorbell_signal: Handle,
        size: u32,
        reserved1: u32,
        id: u64,
    }
    DispatchPacket = hsa_kernel_dispatch_packet_t {
        header: u16,
        setup: u16,
        workgroup_size_x: u16,
        workgroup_size_y: u16,
        workgroup_size_z: u16,
        reserved0: u16,
        grid_size_x: u32,
        grid_size_y: u32,
        grid_size_z: u32,
        private_segment_size: u32,
        group_segment_size: u32,
        kernel_object: usize,
        kernarg_address: usize,
        reserved2: u64,
        completion_signal: Handle,
    }
    BarrierPacket = hsa_barrier_and_packet_t {
        header: u16,
        reserved0: u16,
        reserved1: u32,
        dep_signal: [Handle; 5],
        reserved2: u64,
        completion_signal: Handle,
    }
    PointerInfo = hsa_amd_pointer_info_t {
        size: u32,
        r#type: u32,
        agentBaseAddress: usize,
        hostBaseAddress: usize,
        sizeInBytes: usize,
        userData: usize,
        agentOwner: Handle,
        global_flags: u32,
    }
    PitchedPointer = hsa_pitched_ptr_t {
        base: usize,
        pitch: usize,
        slice: usize,
    }
    Dim3 = hsa_dim3_t {
        x: u32,
        y: u32,
        z: u32,
    }
    MemoryFault = hsa_amd_gpu_memory_fault_info_t {
        agent: Handle,
        virtual_address: usize,
        fault_reason_mask: u32,
    }
    Event = hsa_amd_event_t {
        event_type: u32,
        memory_fault: MemoryFault,
    }
}

/// The slot of a queue. Its first word, which has the header, is stored last.
pub type Packet = [u32; 16];

entry_points! {
    fn hsa_init() -> Status;
    fn hsa_status_string(Status, &mut *const c_char) -> Status;
    fn hsa_system_get_info(u32, *mut c_void) -> Status;
    fn hsa_iterate_agents(Visitor, *mut c_void) -> Status;
    fn hsa_agent_get_info(Handle, u32, *mut c_void) -> Status;
    fn hsa_agent_iterate_isas(Handle, Visitor, *mut c_void) -> Status;
    fn hsa_isa_get_info_alt(Handle, u32, *mut c_void) -> Status;
    fn hsa_amd_register_system_event_handler(EventHandler, usize) -> Status;
    fn hsa_amd_agent_iterate_memory_pools(Handle, Visitor, *mut c_void) -> Status;
    fn hsa_amd_memory_pool_get_info(Handle, u32, *mut c_void) -> Status;
    fn hsa_amd_agent_memory_pool_get_info(Handle, Handle, u32, *mut c_void) -> Status;
    fn hsa_amd_memory_pool_allocate(Handle, usize, u32, &mut usize) -> Status;
    fn hsa_amd_memory_pool_free(usize) -> Status;
    fn hsa_amd_agents_allow_access(u32, *const Handle, usize, usize) -> Status;
    fn hsa_amd_memory_lock(usize, usize, *const Handle, c_int, &mut usize) -> Status;
    fn hsa_amd_memory_unlock(usize) -> Status;
    fn hsa_amd_pointer_info(usize, &mut PointerInfo, usize, usize, usize) -> Status;
    fn hsa_amd_memory_fill(usize, u32, usize) -> Status;
    fn hsa_amd_memory_async_copy(usize, Handle, usize, Handle, usize, u32, *const Handle, Handle) -> Status;
    fn hsa_amd_memory_async_copy_rect(&PitchedPointer, &Dim3, &PitchedPointer, &Dim3, &Dim3, Handle, u32, u32, *const Handle, Handle) -> Status;
    fn hsa_signal_create(i64, u32, usize, &mut Handle) -> Status;
    fn hsa_signal_destroy(Handle) -> Status;
    fn hsa_signal_store_screlease(Handle, i64) -> ();
    fn hsa_signal_wait_scacquire(Handle, u32, i64, u64, u32) -> i64;
    fn hsa_queue_create(Handle, u32, u32, QueueCallback, usize, u32, u32, &mut *mut Queue) -> Status;
    fn hsa_queue_destroy(*mut Queue) -> Status;
    fn hsa_queue_add_write_index_relaxed(*mut Queue, u64) -> u64;
    fn hsa_queue_load_read_index_scacquire(*mut Queue) -> u64;
    fn hsa_code_object_reader_create_from_memory(*const u8, usize, &mut Handle) -> Status;
    fn hsa_code_object_reader_destroy(Handle) -> Status;
    fn hsa_executable_create_alt(u32, u32, usize, &mut Handle) -> Status;
    fn hsa_executable_load_agent_code_object(Handle, Handle, Handle, usize, usize) -> Status;
    fn hsa_executable_freeze(Handle, usize) -> Status;
    fn hsa_executable_destroy(Handle) -> Status;
    fn hsa_executable_get_symbol_by_name(Handle, *const c_char, &Handle, &mut Handle) -> Status;
    fn hsa_executable_symbol_get_info(Handle, u32, *mut c_void) -> Status;
}

impl Api {
    /// Such as `HSA_STATUS_ERROR_INVALID_ARGUMENT`.
    pub fn name_of(&self, status: Status) -> String {
        let mut text = std::ptr::null();
        // SAFETY: on success the driver gives a static C string.
        let text = unsafe {
            match (self.hsa_status_string)(status, &mut text) {
                HSA_STATUS_SUCCESS if !text.is_null() => CStr::from_ptr(text).to_string_lossy(),
                _ => return format!("status {status:#x}"),
            }
        };
        text.split(':').next().unwrap_or_default().into()
    }
}
