//! What the compiler calls for `target` and the data constructs.
//!
//! For `nowait` it calls these from a task that libomp has deferred and ordered already, and that
//! the `nowait` module may have held back. So they finish their work before they return, like the others.

use std::ffi::{c_char, c_int};

use offsim_check::{Message, Trace};
use offsim_decode::items::Arrays;
use offsim_decode::mapper::Mapper;
use offsim_gpu::openmp::positive;
use offsim_runtime::device::Grid;
use offsim_runtime::{DeviceId, Error, HostAddr, Site, Timing};

use crate::call::{Call, export};
use crate::libomp::Ident;
use crate::offload::{self, Offload};
use crate::{bad_items, hardware, info, libraries, numbering, session, sites};

export! {
    __tgt_target_kernel => target;
    __tgt_target_data_begin_mapper, __tgt_target_data_begin_nowait_mapper => enter_data;
    __tgt_target_data_end_mapper, __tgt_target_data_end_nowait_mapper => exit_data;
    __tgt_target_data_update_mapper, __tgt_target_data_update_nowait_mapper => update;
    __tgt_target_nowait_query, __tgt_target_sync => nothing_is_pending;
}

const RAN_ON_DEVICE: c_int = 0;
/// Makes the program run its host copy of the region.
const RUN_ON_HOST: c_int = -1;
/// The number of teams of a region that has no `teams` construct.
const NO_TEAMS: i32 = -1;
const KERNEL_ARGS_VERSION: u32 = 3;
const NOWAIT: u64 = 1;
const CUDA_STYLE_LAUNCH: u64 = 2;

#[repr(C)]
struct KernelArgs {
    version: u32,
    count: i32,
    bases: *mut usize,
    begins: *const usize,
    sizes: *const i64,
    types: *const u64,
    names: *const *const c_char,
    mappers: *const Option<Mapper>,
    trip_count: u64,
    flags: u64,
    teams: [i32; 3],
    threads: [i32; 3],
    _dynamic_memory: u32,
}

const _: () = assert!(size_of::<KernelArgs>() == 104);

/// A construct that runs on a device.
struct OnDevice {
    offload: &'static Offload,
    device: DeviceId,
    site: &'static Site,
}

fn on_device(call: Call, site: &'static Site, device: i64) -> Option<OnDevice> {
    let offload = offload::get(call);
    Some(OnDevice { offload, device: numbering::construct_device(device, site)?, site })
}

fn decoded<T>(result: offsim_decode::Result<T>, site: &'static Site) -> T {
    result.unwrap_or_else(|error| bad_items::refuse(error, site))
}

unsafe extern "C" fn target(
    call: Call,
    ident: *const Ident,
    device: i64,
    _teams: i32,
    _threads: i32,
    kernel: HostAddr,
    args: &KernelArgs,
) -> c_int {
    let is_deferred = args.flags & NOWAIT != 0;
    let timing = || if is_deferred { Timing::Deferred } else { Timing::InTheCall };
    // SAFETY: the arguments are the compiler's.
    let site = unsafe { sites::with_timing(call, ident, timing) };
    let Some(OnDevice { offload, device, .. }) = on_device(call, site, device) else {
        return RUN_ON_HOST;
    };
    if args.version != KERNEL_ARGS_VERSION || args.flags & CUDA_STYLE_LAUNCH != 0 {
        let text = format!(
            "`{}` with arguments of version {} and flags {:#x} is not supported",
            call.name(),
            args.version,
            args.flags
        );
        session::fail(
            Message::new(text).at(Trace::here(site)).help(offsim_check::session::how_to_build()),
        );
    }
    if !hardware::gpus().is_empty()
        && args.teams[1..].iter().chain(&args.threads[1..]).any(|&it| it > 1)
    {
        session::fail(
            Message::new("a launch of several dimensions is not supported on a GPU")
                .at(Trace::here(site)),
        );
    }
    let &KernelArgs { count, bases, begins, sizes, types, names, mappers, .. } = args;
    let grid = Grid {
        teams: if args.teams[0] == NO_TEAMS { Some(1) } else { positive(args.teams[0]) },
        thread_limit: positive(args.threads[0]),
        trip_count: Some(args.trip_count).filter(|&count| count > 0),
    };
    // SAFETY: the arrays are the compiler's.
    let region = unsafe { Arrays { count, bases, begins, sizes, types, names, mappers }.region() };
    let mut region = decoded(region, site);
    (region.kernel, region.grid) = (kernel, hardware::with_host_defaults(grid));

    let outcome = offload.construct(site, Some(&region), |runtime| {
        // SAFETY: the compiler made the region for this kernel. Bad host data is caught as a fault.
        match unsafe { runtime.launch(device, &region, site) } {
            // A deferred region that nobody waited for has lost the race with `exit`.
            Err(Error::NoImage(_)) if is_deferred && libraries::executable_is_gone() => {
                Ok(RAN_ON_DEVICE)
            }
            Err(Error::NoImage(_)) if numbering::allows_host_fallback() => Ok(RUN_ON_HOST),
            result => result.map(|()| RAN_ON_DEVICE),
        }
    });
    info::dump_tables_if_asked(&offload.runtime, site);
    outcome
}

/// Defines an entry point with the data constructs' parameters, which calls `$body` unless the
/// construct is for the host.
macro_rules! data_construct {
    ($name:ident => $body:ident) => {
        unsafe extern "C" fn $name(
            call: Call,
            ident: *const Ident,
            device: i64,
            count: i32,
            bases: *mut usize,
            begins: *const usize,
            sizes: *const i64,
            types: *const u64,
            names: *const *const c_char,
            mappers: *const Option<Mapper>,
        ) {
            // SAFETY: the arguments are the compiler's.
            unsafe {
                if let Some(construct) = on_device(call, sites::of_directive(call, ident), device) {
                    construct.$body(Arrays { count, bases, begins, sizes, types, names, mappers });
                }
            }
        }
    };
}

data_construct!(enter_data => enter);
data_construct!(exit_data => exit);
data_construct!(update => update);

/// These require that the arrays are the compiler's. Bad host data is caught as a fault.
impl OnDevice {
    unsafe fn enter(self, arrays: Arrays) {
        let Self { offload, device, site } = self;
        // SAFETY: the arrays are the compiler's, and it reads the answers from them.
        unsafe {
            let (clauses, lookups) =
                decoded(arrays.data(&|notice| bad_items::warn(notice, site)), site);
            let items: Vec<_> = lookups.iter().map(|lookup| lookup.item).collect();
            let addresses = offload.construct(site, None, |runtime| {
                runtime.enter_data(device, &clauses, &items, site)
            });
            for (lookup, address) in lookups.iter().zip(addresses) {
                *lookup.answer = address.map_or(lookup.if_unmapped, |address| address.0);
            }
        }
    }

    unsafe fn exit(self, arrays: Arrays) {
        let Self { offload, device, site } = self;
        // SAFETY: the arrays are the compiler's.
        unsafe {
            let items = decoded(arrays.exit_items(), site);
            offload.construct(site, None, |runtime| runtime.exit_data(device, &items, site));
        }
    }

    unsafe fn update(self, arrays: Arrays) {
        let Self { offload, device, site } = self;
        // SAFETY: the arrays are the compiler's.
        unsafe {
            let items = decoded(arrays.motion(&|notice| bad_items::warn(notice, site)), site);
            offload.construct(site, None, |runtime| runtime.update(device, &items, site));
        }
    }
}

/// libomp calls these to finish work that a construct has left in flight.
extern "C" fn nothing_is_pending(_: Call) {}
