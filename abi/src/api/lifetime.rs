//! Start-up and exit, of libraries and of the process.

use std::ffi::{c_char, c_int};

use offsim_decode::descriptor::{self, Descriptor, UNIFIED_SHARED_MEMORY};
use offsim_decode::strings;
use offsim_runtime::MemoryModel;

use crate::call::{Call, export};
use crate::{libraries, offload, ompt, session};

export! {
    __tgt_register_lib => register;
    __tgt_unregister_lib => unregister;
    __tgt_register_requires => require;
    __tgt_rtl_init, __tgt_rtl_deinit, __tgt_init_all_rtls => start_lazily;
}

unsafe extern "C" fn register(_: Call, descriptor: &Descriptor) {
    // A device loads a library with offload code only for its host functions.
    if offsim_sim::is_device_process() {
        return;
    }
    // SAFETY: the descriptor is the compiler's, and is unregistered before it goes away.
    unsafe {
        let (library, model) = descriptor::decode(descriptor, strings::variable);
        if model == MemoryModel::Unified {
            libraries::require_unified_memory();
        }
        libraries::register(std::ptr::from_ref(descriptor) as usize, library);
    }
}

extern "C" fn unregister(_: Call, descriptor: usize) {
    libraries::unregister(descriptor);
}

extern "C" fn require(_: Call, requirements: u64) {
    if requirements & UNIFIED_SHARED_MEMORY != 0 {
        libraries::require_unified_memory();
    }
}

/// Devices start on first use, and last as long as the process.
extern "C" fn start_lazily(_: Call) {}

/// The library's finalizer. It runs after the exit handlers and destructors of all who need us.
#[unsafe(no_mangle)]
extern "C" fn offsim_finish() {
    offload::finish();
    ompt::after_tool(session::finish);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn offsim_device_main(count: c_int, arguments: *const *const c_char) -> c_int {
    // SAFETY: `link/device.c` calls this as the whole of its `main`.
    unsafe { offsim_sim::device_process_main(count, arguments) }
}
