//! Entry points that exist only to say, by name, that offsim cannot do what they ask.

use std::ffi::c_int;

use offsim_check::session::how_to_build;
use offsim_check::{Message, Trace};

use crate::call::{Call, export};
use crate::{numbering, session, sites};

export! {
    __tgt_target, __tgt_target_mapper, __tgt_target_nowait, __tgt_target_nowait_mapper,
    __tgt_target_teams, __tgt_target_teams_mapper, __tgt_target_teams_nowait,
    __tgt_target_teams_nowait_mapper, __tgt_target_kernel_nowait,
    __tgt_target_data_begin, __tgt_target_data_begin_nowait,
    __tgt_target_data_end, __tgt_target_data_end_nowait,
    __tgt_target_data_update, __tgt_target_data_update_nowait,
    __kmpc_push_target_tripcount, __kmpc_push_target_tripcount_mapper => of_old_compilers;

    __tgt_activate_record_replay, __tgt_target_kernel_replay,
    __tgt_interop_get, __tgt_interop_use60, __tgt_interop_release,
    ompx_interop_add_completion_callback,
    llvmLaunchKernel, __llvmPushCallConfiguration, __llvmPopCallConfiguration => unsupported;

    GOMP_target_ext => of_gcc;
}

fn refusal(call: Call) -> Message {
    offsim_sim::refuse_in_kernel(|| format!("`{}`", call.name()));
    Message::new(format!("`{}` is not supported", call.name()))
        .at(Trace::here(sites::of_call(call)))
}

extern "C" fn unsupported(call: Call) -> ! {
    session::fail(refusal(call))
}

extern "C" fn of_old_compilers(call: Call) -> ! {
    session::fail(
        refusal(call).help("only compilers older than clang 19 call it; build with clang 19 to 22"),
    )
}

/// Catches gcc's target regions even in a run where other code does reach the runtime.
unsafe extern "C" fn of_gcc(
    call: Call,
    device: c_int,
    body: usize,
    count: usize,
    addresses: usize,
    sizes: usize,
    kinds: usize,
    flags: u32,
    depend: usize,
    args: usize,
) {
    if !numbering::allows_host_fallback() {
        let message = Message::new(
            "this target region was built by gcc, whose runtime would run it on the host",
        );
        session::fail(message.at(Trace::here(sites::of_call(call))).help(how_to_build()));
    }
    // SAFETY: the caller links libgomp, whose function has this type. The handle is never closed.
    unsafe {
        let libgomp = libc::dlopen(c"libgomp.so.1".as_ptr(), libc::RTLD_LAZY);
        let real = libc::dlsym(
            if libgomp.is_null() { libc::RTLD_NEXT } else { libgomp },
            c"GOMP_target_ext".as_ptr(),
        );
        let real: Option<
            unsafe extern "C" fn(c_int, usize, usize, usize, usize, usize, u32, usize, usize),
        > = std::mem::transmute(real);
        real.unwrap_or_else(|| unsupported(call))(
            device, body, count, addresses, sizes, kinds, flags, depend, args,
        );
    }
}
