//! The tool's callbacks, as `omp-tools.h` declares them.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;

use super::Lookup;

/// `ompt_data_t`, and `ompt_id_t`.
pub type Data = u64;

/// `ompt_scope_endpoint_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub enum Endpoint {
    Begin = 1,
    End = 2,
}

/// What libomp offers its offload runtime.
pub struct Host {
    callback: unsafe extern "C" fn(c_int, *mut *mut c_void) -> c_int,
    pub task_data: extern "C" fn() -> *mut Data,
    pub target_task_data: extern "C" fn() -> *mut Data,
}

impl Host {
    /// # Safety
    /// `lookup` is libomp's.
    pub unsafe fn look_up(lookup: Lookup) -> Option<Self> {
        /// # Safety
        /// `F` is the type of libomp's function of this name.
        unsafe fn find<F>(lookup: Lookup, name: &CStr) -> Option<F> {
            // SAFETY: as this function requires.
            unsafe {
                let function = lookup(name.as_ptr());
                (!function.is_null()).then(|| std::mem::transmute_copy(&function))
            }
        }
        // SAFETY: the fields have the types of these functions.
        unsafe {
            Some(Self {
                callback: find(lookup, c"ompt_get_callback")?,
                task_data: find(lookup, c"ompt_get_task_data")?,
                target_task_data: find(lookup, c"ompt_get_target_task_data")?,
            })
        }
    }
}

/// Each method gives the tool's function, if it has one just now.
macro_rules! callbacks {
    ($($code:literal => $name:ident($($parameter:ident: $type:ty),*);)*) => {
        impl Host {$(
            pub fn $name(&self) -> Option<unsafe extern "C" fn($($parameter: $type),*)> {
                let mut function = null_mut();
                // SAFETY: libomp writes one pointer, which has this type for this code.
                unsafe {
                    let is_set = (self.callback)($code, &mut function) == 1;
                    is_set.then(|| std::mem::transmute_copy(&function)).flatten()
                }
            }
        )*}
    };
}

callbacks! {
    8 => target(kind: c_int, endpoint: Endpoint, device: c_int, task: *mut Data, target: Data, code: usize);
    9 => data_op(
        target: Data, id: Data, kind: c_int, from: usize, from_device: c_int, to: usize,
        to_device: c_int, len: usize, code: usize
    );
    10 => submit(target: Data, id: Data, teams: c_uint);
    12 => device_initialize(
        device: c_int, kind: *const c_char, handle: *const c_void, lookup: Option<Lookup>,
        documentation: *const c_char
    );
    13 => device_finalize(device: c_int);
    14 => device_load(
        device: c_int, file: *const c_char, offset: i64, address_in_file: isize, len: usize,
        on_host: *const u8, on_device: isize, module: u64
    );
    15 => device_unload(device: c_int, module: u64);
    33 => target_emi(
        kind: c_int, endpoint: Endpoint, device: c_int, task: *mut Data, target_task: *mut Data,
        target: *mut Data, code: usize
    );
    34 => data_op_emi(
        endpoint: Endpoint, target_task: *mut Data, target: *mut Data, id: *mut Data, kind: c_int,
        from: usize, from_device: c_int, to: usize, to_device: c_int, len: usize, code: usize
    );
    35 => submit_emi(endpoint: Endpoint, target: *mut Data, id: *mut Data, teams: c_uint);
}
