//! The `interop` construct and its queries.
//!
//! An object names offsim as its foreign runtime, so that a program that tests for CUDA or HIP
//! does not hand our opaque handles to their libraries.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::{null, null_mut};

use offsim_runtime::device::{self, Device, Stream};
use offsim_runtime::{DeviceId, Error, Site, TaskingCall};

use super::tasking;
use crate::call::{Call, export};
use crate::libomp::{Dependence, Ident};
use crate::offload::{self, Offload};
use crate::{nowait, numbering, sites};

export! {
    __tgt_interop_init => init;
    __tgt_interop_use => synchronize;
    __tgt_interop_destroy => destroy;
    // `link/aliases.s` gives these their names.
    offsim_interop_int => get_int;
    offsim_interop_ptr => get_pointer;
    offsim_interop_str => get_string;
    offsim_interop_name => get_name;
    offsim_interop_type_desc => get_type;
    offsim_interop_rc_desc => describe_result;
}

const TARGETSYNC: c_int = 2;
/// Outside the range that OpenMP has assigned.
const FOREIGN_RUNTIME_ID: isize = 0x0ff5;
const UNKNOWN_VENDOR: isize = 0;
/// Of the properties -1, -2 and so on.
const PROPERTY_NAMES: [&CStr; 9] = [
    c"fr_id",
    c"fr_name",
    c"vendor",
    c"vendor_name",
    c"device_num",
    c"platform",
    c"device",
    c"device_context",
    c"targetsync",
];

struct Interop {
    device: DeviceId,
    stream: Option<Stream>,
}

#[derive(Clone, Copy)]
enum Value {
    Int(isize),
    Pointer(usize),
    Text(&'static CStr),
}

/// `omp_interop_rc_t`.
#[derive(Clone, Copy)]
enum Outcome {
    NoValue = 1,
    Success = 0,
    Empty = -1,
    OutOfRange = -2,
    IsInt = -3,
    IsPointer = -4,
    IsText = -5,
    Other = -6,
}

/// # Safety
/// The arguments are the compiler's.
unsafe fn wait_for(
    call: Call,
    ident: *const Ident,
    thread: i32,
    count: i32,
    dependences: *mut Dependence,
) -> &'static Site {
    // SAFETY: as this function requires.
    unsafe {
        let site = sites::of_directive(call, ident);
        if count > 0 {
            tasking::announce(TaskingCall::WaitForDependences, || site);
            nowait::calls::taskwait_for_dependences(
                ident,
                thread,
                count,
                dependences,
                0,
                null_mut(),
                0,
            );
        }
        site
    }
}

/// Makes one call of a back end, as a construct's work.
fn on_device<T>(
    offload: &Offload,
    site: &'static Site,
    device: DeviceId,
    work: impl FnOnce(&dyn Device) -> device::Result<T>,
) -> T {
    offload.construct(site, None, |runtime| {
        work(runtime.device(device)?).map_err(|error| Error::Device(device, error))
    })
}

unsafe extern "C" fn init(
    call: Call,
    ident: *const Ident,
    thread: i32,
    object: *mut *mut Interop,
    kind: c_int,
    device: c_int,
    count: i32,
    dependences: *mut Dependence,
) {
    let offload = offload::get(call);
    // SAFETY: the arguments are the compiler's.
    let site = unsafe { wait_for(call, ident, thread, count, dependences) };
    let interop = numbering::construct_device(device.into(), site).map(|device| {
        let stream = (kind == TARGETSYNC)
            .then(|| on_device(offload, site, device, |backend| backend.create_stream()));
        Box::new(Interop { device, stream })
    });
    // SAFETY: it is the program's variable.
    unsafe { *object = interop.map_or(null_mut(), Box::into_raw) };
}

unsafe extern "C" fn synchronize(
    call: Call,
    ident: *const Ident,
    thread: i32,
    object: *mut *mut Interop,
    _device: c_int,
    count: i32,
    dependences: *mut Dependence,
) {
    // SAFETY: the arguments are the compiler's, and the variable is null or holds our object.
    let (site, interop) =
        unsafe { (wait_for(call, ident, thread, count, dependences), (*object).as_ref()) };
    if let Some(&Interop { device, stream: Some(stream) }) = interop {
        on_device(offload::get(call), site, device, |backend| backend.synchronize(stream));
    }
}

unsafe extern "C" fn destroy(
    call: Call,
    ident: *const Ident,
    thread: i32,
    object: *mut *mut Interop,
    device: c_int,
    count: i32,
    dependences: *mut Dependence,
) {
    // SAFETY: as in `synchronize`. The variable gives up the object.
    let (site, interop) = unsafe {
        synchronize(call, ident, thread, object, device, count, dependences);
        let interop = object.replace(null_mut());
        (sites::of_directive(call, ident), (!interop.is_null()).then(|| *Box::from_raw(interop)))
    };
    if let Some(Interop { device, stream: Some(stream) }) = interop {
        on_device(offload::get(call), site, device, |backend| backend.destroy_stream(stream));
    }
}

fn name_of(property: c_int) -> Option<&'static CStr> {
    PROPERTY_NAMES.get(usize::try_from(-1 - property).ok()?).copied()
}

fn value_of(interop: Option<&Interop>, property: c_int) -> Result<Value, Outcome> {
    let interop = interop.ok_or(Outcome::Empty)?;
    match name_of(property).ok_or(Outcome::OutOfRange)?.to_bytes() {
        b"fr_id" => Ok(Value::Int(FOREIGN_RUNTIME_ID)),
        b"fr_name" => Ok(Value::Text(c"offsim")),
        b"vendor" => Ok(Value::Int(UNKNOWN_VENDOR)),
        b"vendor_name" => Ok(Value::Text(c"unknown")),
        b"device_num" => Ok(Value::Int(interop.device.0 as isize)),
        b"device" | b"device_context" => Ok(Value::Pointer(&raw const interop.device as usize)),
        b"targetsync" => interop
            .stream
            .as_ref()
            .map(|stream| Value::Pointer(std::ptr::from_ref(stream) as usize))
            .ok_or(Outcome::NoValue),
        _ => Err(Outcome::NoValue),
    }
}

/// Gives the property if `extract` accepts its type, and stores the outcome.
fn get<T>(
    interop: Option<&Interop>,
    property: c_int,
    result: Option<&mut c_int>,
    extract: fn(Value) -> Option<T>,
) -> Option<T> {
    let value = value_of(interop, property).and_then(|value| {
        extract(value).ok_or(match value {
            Value::Int(_) => Outcome::IsInt,
            Value::Pointer(_) => Outcome::IsPointer,
            Value::Text(_) => Outcome::IsText,
        })
    });
    if let Some(result) = result {
        *result = value.as_ref().err().copied().unwrap_or(Outcome::Success) as c_int;
    }
    value.ok()
}

extern "C" fn get_int(
    _: Call,
    interop: Option<&Interop>,
    property: c_int,
    result: Option<&mut c_int>,
) -> isize {
    get(
        interop,
        property,
        result,
        |value| if let Value::Int(int) = value { Some(int) } else { None },
    )
    .unwrap_or(0)
}

extern "C" fn get_pointer(
    _: Call,
    interop: Option<&Interop>,
    property: c_int,
    result: Option<&mut c_int>,
) -> usize {
    get(interop, property, result, |value| {
        if let Value::Pointer(pointer) = value { Some(pointer) } else { None }
    })
    .unwrap_or(0)
}

extern "C" fn get_string(
    _: Call,
    interop: Option<&Interop>,
    property: c_int,
    result: Option<&mut c_int>,
) -> *const c_char {
    get(interop, property, result, |value| {
        if let Value::Text(text) = value { Some(text.as_ptr()) } else { None }
    })
    .unwrap_or(null())
}

extern "C" fn get_name(_: Call, _: usize, property: c_int) -> *const c_char {
    name_of(property).map_or(null(), CStr::as_ptr)
}

extern "C" fn get_type(_: Call, interop: Option<&Interop>, property: c_int) -> *const c_char {
    match value_of(interop, property) {
        Ok(Value::Int(_)) => c"omp_intptr_t".as_ptr(),
        Ok(Value::Pointer(_)) => c"void *".as_ptr(),
        Ok(Value::Text(_)) => c"const char *".as_ptr(),
        Err(_) => null(),
    }
}

extern "C" fn describe_result(_: Call, _: usize, result: c_int) -> *const c_char {
    let texts = [
        (Outcome::NoValue, c"the property has no value"),
        (Outcome::Success, c"success"),
        (Outcome::Empty, c"the object is omp_interop_none"),
        (Outcome::OutOfRange, c"there is no such property"),
        (Outcome::IsInt, c"the property is an integer"),
        (Outcome::IsPointer, c"the property is a pointer"),
        (Outcome::IsText, c"the property is a string"),
        (Outcome::Other, c"another error"),
    ];
    texts
        .into_iter()
        .find(|&(outcome, _)| outcome as c_int == result)
        .map_or(null(), |(_, text)| text.as_ptr())
}
