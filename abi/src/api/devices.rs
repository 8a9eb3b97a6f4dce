//! The routines that count, name and describe devices.

use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::OnceLock;

use offsim_process::stdio::Stream;
use offsim_runtime::Location;

use super::Routine;
use crate::call::{Call, export};
use crate::{info, libomp, numbering, offload};

export! {
    // libomp answers the program's own calls of the last three, by asking the first.
    __tgt_get_num_devices, omp_get_num_devices, omp_get_initial_device, omp_get_device_num => count;
    omp_get_uid_from_device => uid_of;
    omp_get_device_from_uid => device_of;
    __tgt_print_device_info => print_info;
    __tgt_set_info_flag => set_info;
    ompx_dump_mapping_tables => dump_tables;
    omp_pause_resource => pause;
    omp_pause_resource_all => pause_all;
}

const INVALID_DEVICE: c_int = -2;

extern "C" fn count(_: Call) -> c_int {
    numbering::device_count() as c_int
}

/// By device number, so the host's is last.
fn uids(routine: Routine) -> &'static [CString] {
    static UIDS: OnceLock<Vec<CString>> = OnceLock::new();
    UIDS.get_or_init(|| {
        let devices =
            routine.offload.runtime.devices().map(|(_, device)| device.info().uid.as_str());
        devices.chain(["HOST"]).map(|uid| CString::new(uid).unwrap_or_default()).collect()
    })
}

extern "C" fn uid_of(call: Call, device: c_int) -> *const c_char {
    let routine = Routine::new(call);
    let number = routine.location(device).map(|location| match location {
        Location::Host => numbering::device_count(),
        Location::Device(device) => device.0,
    });
    number.map_or(std::ptr::null(), |number| uids(routine)[number as usize].as_ptr())
}

unsafe extern "C" fn device_of(call: Call, uid: *const c_char) -> c_int {
    // SAFETY: the program passes null or a string.
    let is_wanted = |known: &CString| !uid.is_null() && **known == *unsafe { CStr::from_ptr(uid) };
    uids(Routine::new(call))
        .iter()
        .position(is_wanted)
        .map_or(INVALID_DEVICE, |number| number as c_int)
}

extern "C" fn print_info(call: Call, device: c_int) -> c_int {
    let routine = Routine::new(call);
    let printed = routine.device(device).and_then(|id| {
        let line =
            routine.run(|runtime| Ok(format!("{id}: {}\n", runtime.device(id)?.info().name)))?;
        Stream::Out.write(line.as_bytes());
        Some(())
    });
    printed.is_some().into()
}

extern "C" fn set_info(_: Call, topics: u32) {
    // Or the environment would be read later, and win.
    offload::prepare();
    info::set_topics(topics);
}

extern "C" fn dump_tables(call: Call) {
    let routine = Routine::new(call);
    info::dump_tables(&routine.offload.runtime, routine.site);
}

/// libomp crashes after a hard pause if another of its root threads is alive, as those that run
/// kernels with unified memory are. A soft pause keeps every promise of a hard one.
fn survivable(kind: c_int) -> c_int {
    const SOFT: c_int = 1;
    const HARD: c_int = 2;
    let shares_process = offload::existing().is_some_and(|offload| {
        offload.runtime.devices().any(|(_, device)| device.info().reaches_pageable_memory)
    });
    if kind == HARD && shares_process { SOFT } else { kind }
}

extern "C" fn pause(_: Call, kind: c_int, device: c_int) -> c_int {
    // SAFETY: it accepts any numbers.
    unsafe { libomp::omp_pause_resource(survivable(kind), device) }
}

extern "C" fn pause_all(_: Call, kind: c_int) -> c_int {
    // SAFETY: it accepts any number.
    unsafe { libomp::omp_pause_resource_all(survivable(kind)) }
}
