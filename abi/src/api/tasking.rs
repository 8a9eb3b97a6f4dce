//! Sits in front of libomp's task and wait entry points, and puts them in the event stream.
//!
//! Each ends in a jump to libomp's own function, so that libomp, and an OMPT tool, still see the
//! program as the caller.

use std::ffi::c_void;

use offsim_process::libomp::{Symbol, c_name};
use offsim_runtime::{Event, Observer, Site, TaskingCall};

use crate::call::Call;
use crate::info::{self, Topic};
use crate::libomp::Ident;
use crate::{offload, sites};

pub struct Interposed {
    name: &'static str,
    meaning: TaskingCall,
    real: Symbol,
}

/// Emits the event, if anything is listening.
pub fn announce(call: TaskingCall, site: impl FnOnce() -> &'static Site) {
    if info::wants(Topic::Tasking) {
        match offload::existing() {
            Some(offload) => offload.runtime.emit(site(), Event::Tasking(call)),
            // The first deferred construct is created before the runtime is.
            None => info::Log.observe(site(), &Event::Tasking(call)),
        }
    }
}

unsafe extern "C" fn before(
    ident: *const Ident,
    entry: &'static Interposed,
    return_address: usize,
) -> *mut c_void {
    // SAFETY: each of these functions takes the compiler's `ident` first.
    announce(entry.meaning, || unsafe {
        sites::of_directive(Call::new(return_address, &entry.name), ident)
    });
    entry.real.get()
}

macro_rules! interpose {
    ($($name:ident => $meaning:ident,)*) => {
        #[allow(non_upper_case_globals)]
        mod entries {
            use super::*;
            $(pub static $name: Interposed = Interposed {
                name: stringify!($name),
                meaning: TaskingCall::$meaning,
                real: Symbol::new(c_name(concat!(stringify!($name), "\0"))),
            };)*
        }

        /// Looks up libomp's functions ahead of their first use.
        pub fn find_all() {
            $(entries::$name.real.find();)*
        }

        // SAFETY: it restores every integer argument register and the stack before the jump. None
        // of these functions takes a float.
        $(#[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                ".irp register, rdi, rsi, rdx, rcx, r8, r9, rax",
                "push \\register",
                ".cfi_adjust_cfa_offset 8",
                ".endr",
                "lea rsi, [rip + {entry}]",
                "mov rdx, [rsp + 56]",
                "call {before}",
                "mov r11, rax",
                ".irp register, rax, r9, r8, rcx, rdx, rsi, rdi",
                "pop \\register",
                ".cfi_adjust_cfa_offset -8",
                ".endr",
                "jmp r11",
                ".cfi_endproc",
                entry = sym entries::$name,
                before = sym before,
            )
        })*
    };
}

interpose! {
    __kmpc_omp_task_alloc => CreateTask,
    __kmpc_omp_target_task_alloc => CreateTargetTask,
    __kmpc_omp_task => Submit,
    __kmpc_omp_task_with_deps => SubmitWithDependences,
    __kmpc_omp_task_begin_if0 => BeginUndeferred,
    __kmpc_omp_task_complete_if0 => EndUndeferred,
    __kmpc_omp_taskwait => Taskwait,
    __kmpc_omp_wait_deps => WaitForDependences,
    __kmpc_omp_taskwait_deps_51 => WaitForDependences,
    __kmpc_taskgroup => BeginTaskgroup,
    __kmpc_end_taskgroup => EndTaskgroup,
    __kmpc_barrier => Barrier,
    __kmpc_fork_call => Fork,
}
