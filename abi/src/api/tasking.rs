//! Sits in front of libomp's task and wait entry points, and puts them in the event stream.
//!
//! Each ends in a jump to libomp's own function, so that libomp, and an OMPT tool, still see the
//! program as the caller. Only where `nowait` work is scheduled, checked or chained does it jump to a stand-in.

use std::ffi::c_void;

use offsim_process::libomp::{Symbol, c_name};
use offsim_runtime::{Event, Observer, Site, TaskingCall};

use crate::call::Call;
use crate::info::{self, Topic};
use crate::libomp::Ident;
use crate::nowait::{self, calls, chain};
use crate::{offload, ompt, sites};

pub struct Interposed {
    name: &'static str,
    meaning: TaskingCall,
    real: Symbol,
    /// Has the same signature, and calls the real one.
    stand_in: fn() -> Option<*mut c_void>,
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
    let chaining = chaining_stand_in(entry);
    let following = || nowait::is_followed().then(entry.stand_in).flatten();
    chaining.or_else(following).unwrap_or_else(|| entry.real.get())
}

fn chaining_stand_in(entry: &Interposed) -> Option<*mut c_void> {
    let stand_in = match entry.meaning {
        TaskingCall::CreateTargetTask if may_chain() => chain::allocate as *mut c_void,
        _ if !chain::has_begun() => return None,
        // Checked code has been loaded since.
        _ if nowait::is_followed() && !chain::has_unsubmitted() => return None,
        TaskingCall::Submit if std::ptr::eq(entry, &entries::__kmpc_omp_task) => chain::submit as _,
        TaskingCall::SubmitWithDependences => chain::submit_with_dependences as _,
        TaskingCall::BeginUndeferred => chain::begin_undeferred as _,
        TaskingCall::EndUndeferred => chain::end_undeferred as _,
        _ => {
            chain::end();
            return None;
        }
    };
    Some(stand_in)
}

/// The gate, the checker and a tool each want to see every task.
fn may_chain() -> bool {
    offload::existing().is_some() && !nowait::is_followed() && !ompt::has_tool()
}

macro_rules! interpose {
    ($($name:ident => $meaning:ident $(by $stand_in:ident)?,)*) => {
        #[allow(non_upper_case_globals)]
        mod entries {
            use super::*;
            $(pub static $name: Interposed = Interposed {
                name: stringify!($name),
                meaning: TaskingCall::$meaning,
                real: Symbol::new(c_name(concat!(stringify!($name), "\0"))),
                stand_in: || None$(.or(Some(calls::$stand_in as *mut c_void)))?,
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
    __kmpc_omp_task_alloc => CreateTask by allocate_task,
    __kmpc_omp_target_task_alloc => CreateTargetTask by allocate_target_task,
    __kmpc_omp_task => Submit by submit,
    __kmpc_omp_task_with_deps => SubmitWithDependences by submit_with_dependences,
    __kmpc_omp_task_begin_if0 => BeginUndeferred,
    __kmpc_omp_task_complete_if0 => EndUndeferred,
    __kmpc_omp_taskwait => Taskwait by taskwait,
    __kmpc_omp_wait_deps => WaitForDependences by wait_for_dependences,
    __kmpc_omp_taskwait_deps_51 => WaitForDependences by taskwait_for_dependences,
    __kmpc_taskgroup => BeginTaskgroup by begin_taskgroup,
    __kmpc_end_taskgroup => EndTaskgroup by end_taskgroup,
    __kmpc_barrier => Barrier by barrier,
    __kmpc_cancel_barrier => Barrier by cancellable_barrier,
    __kmpc_end_serialized_parallel => Barrier by end_serialized_parallel,
    __kmpc_copyprivate => Barrier by copy_private,
    __kmpc_reduce => Barrier by reduce,
    __kmpc_reduce_nowait => Barrier by reduce_nowait,
    __kmpc_end_reduce => Barrier by end_reduce,
    __kmpc_fork_call => Fork by fork,
    __kmpc_fork_teams => Fork by fork_teams,
    __kmpc_taskloop => Submit by taskloop,
    __kmpc_taskloop_5 => Submit by strict_taskloop,
}
