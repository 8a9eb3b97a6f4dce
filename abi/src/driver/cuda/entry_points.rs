//! The driver's answers about its own functions and error codes.

use std::ffi::{CString, c_char, c_int};

use offsim_gpu::cuda::*;
use offsim_sim::cuda::{Code, Result};

use super::{finish, invalid};
use crate::driver::{Out, driver_calls};

/// What a name stands for in one version of CUDA, among the functions that are here.
fn suffixes(name: &str, version: c_int) -> &'static [&'static str] {
    match (name, version) {
        ("cuCtxGetDevice" | "cuCtxSynchronize", ..13_000) | ("cuGetProcAddress", ..12_000) => &[""],
        ("cuCtxCreate", 12_050..) => &["_v4"],
        ("cuCtxCreate", 11_040..) => &["_v3"],
        ("cuMemPrefetchAsync", ..12_020) => &[""],
        _ => &["_v2", ""],
    }
}

fn find(name: &str) -> usize {
    let Ok(symbol) = CString::new(format!("offsim_{name}")) else { return 0 };
    // SAFETY: it is a C string.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, symbol.as_ptr()) as usize }
}

/// 0 if there is none. No function here has a form for the per-thread default stream.
fn address_of(name: *const c_char, version: c_int, flags: u64) -> Result<usize> {
    // SAFETY: the program passes null or a C string.
    let Some(name) = (unsafe { offsim_decode::strings::text(name) }) else {
        return invalid("the name is null");
    };
    let takes_stream = [
        "cuMemcpy",
        "cuMemset",
        "cuMemAllocAsync",
        "cuMemFreeAsync",
        "cuStream",
        "cuEventRecord",
        "cuLaunch",
    ];
    let is_per_thread = flags & u64::from(CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) != 0;
    if !name.starts_with("cu")
        || is_per_thread && takes_stream.iter().any(|it| name.starts_with(it))
    {
        return Ok(0);
    }
    Ok(suffixes(&name, version)
        .iter()
        .map(|suffix| find(&format!("{name}{suffix}")))
        .find(|&it| it != 0)
        .unwrap_or(0))
}

driver_calls! {
    fn cuGetProcAddress(name: *const c_char, out: Out<usize>, version: c_int, flags: u64) {
        out.set(|| address_of(name, version, flags))
    }

    fn cuGetProcAddress_v2(name: *const c_char, out: Out<usize>, version: c_int, flags: u64, status: Out<u32>) {
        let address = address_of(name, version, flags)?;
        status.set_if_asked(if address == 0 { CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND } else { CU_GET_PROC_ADDRESS_SUCCESS });
        out.set(|| Ok(address))
    }

    fn cuGetErrorName | cuGetErrorString(status: Status, out: Out<*const u8>) {
        let name = Code::ALL.iter().find(|&&code| code as Status == status).map(|code| code.c_name());
        let name = name.or((status == CUDA_SUCCESS).then_some("CUDA_SUCCESS\0"));
        let name = name.or((status < CUDA_ERROR_UNKNOWN).then_some("an error that the simulated driver never gives\0"));
        out.set(|| -> Result<_> { Ok(name.map_or(std::ptr::null(), str::as_ptr)) })?;
        name.map_or(invalid("there is no such code"), |_| Ok(()))
    }
}
