//! Stand-ins for libomp's task and wait entry points. Each tells the gate, if there is one, and
//! calls libomp's own. All require what libomp's do.

use std::cell::{Cell, RefCell};

use offsim_process::call::{Variadic, call};
use offsim_process::variadic;

use super::gate;
use super::plan::{Origin, Submitted, Wait};
use crate::decode::slice;
use crate::libomp::{self, Dependence, Ident, Task, TaskEntry};

thread_local! {
    /// The entry of the last target task that this thread made. A task does not say what it is.
    static TARGET_ENTRY: Cell<usize> = const { Cell::new(0) };
    /// For each open taskgroup, how many target tasks there had been at its start.
    static TASKGROUPS: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
}

pub(super) fn this_thread() -> libc::pthread_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

/// # Safety
/// `thread` is libomp's number for this thread.
unsafe fn origin(thread: i32) -> Origin {
    // SAFETY: as this function requires. The handle lies inside the current task.
    unsafe {
        let parent = libomp::__kmpc_omp_get_target_async_handle_ptr(thread);
        Origin { parent, thread: this_thread(), level: libomp::omp_get_level() }
    }
}

/// # Safety
/// As for [`origin`].
unsafe fn before_wait<'a>(thread: i32, wait: impl FnOnce(Origin) -> Wait<'a>) {
    if let Some(gate) = gate() {
        // SAFETY: as this function requires.
        gate.open(wait(unsafe { origin(thread) }));
    }
}

/// # Safety
/// As for [`origin`], and `task` is about to be handed to libomp by `hand_over`.
unsafe fn around_submit(
    thread: i32,
    task: *mut Task,
    dependences: &[Dependence],
    hand_over: impl FnOnce() -> i32,
) -> i32 {
    let Some(gate) = gate() else { return hand_over() };
    // SAFETY: as this function requires.
    unsafe {
        let construct = (*task).entry as usize;
        if construct == TARGET_ENTRY.get() {
            return gate.submit(
                task,
                Submitted { origin: origin(thread), construct, dependences },
                hand_over,
            );
        }
        if !dependences.is_empty() {
            gate.note_host_task(origin(thread).parent, dependences);
        }
    }
    hand_over()
}

pub unsafe extern "C" fn allocate_target_task(
    ident: *const Ident,
    thread: i32,
    flags: i32,
    task_size: usize,
    shared_size: usize,
    entry: TaskEntry,
    device: i64,
) -> *mut Task {
    TARGET_ENTRY.set(entry as usize);
    // SAFETY: the caller's own arguments.
    unsafe {
        libomp::__kmpc_omp_target_task_alloc(
            ident,
            thread,
            flags,
            task_size,
            shared_size,
            entry,
            device,
        )
    }
}

pub unsafe extern "C" fn submit(ident: *const Ident, thread: i32, task: *mut Task) -> i32 {
    // SAFETY: the caller's own arguments.
    unsafe { around_submit(thread, task, &[], || libomp::__kmpc_omp_task(ident, thread, task)) }
}

pub unsafe extern "C" fn submit_with_dependences(
    ident: *const Ident,
    thread: i32,
    task: *mut Task,
    count: i32,
    list: *mut Dependence,
    unaliased_count: i32,
    unaliased: *mut Dependence,
) -> i32 {
    // SAFETY: the caller's own arguments. The list is copied, as libomp changes it.
    unsafe {
        let dependences = slice(list, count as usize).to_vec();
        around_submit(thread, task, &dependences, || {
            libomp::__kmpc_omp_task_with_deps(
                ident,
                thread,
                task,
                count,
                list,
                unaliased_count,
                unaliased,
            )
        })
    }
}

pub unsafe extern "C" fn taskwait(ident: *const Ident, thread: i32) -> i32 {
    // SAFETY: the caller's own arguments.
    unsafe {
        before_wait(thread, Wait::Children);
        libomp::__kmpc_omp_taskwait(ident, thread)
    }
}

pub unsafe extern "C" fn wait_for_dependences(
    ident: *const Ident,
    thread: i32,
    count: i32,
    list: *mut Dependence,
    unaliased_count: i32,
    unaliased: *mut Dependence,
) {
    // SAFETY: the caller's own arguments.
    unsafe {
        before_wait(thread, |origin| Wait::Dependences(origin, slice(list, count as usize)));
        libomp::__kmpc_omp_wait_deps(ident, thread, count, list, unaliased_count, unaliased);
    }
}

pub unsafe extern "C" fn taskwait_for_dependences(
    ident: *const Ident,
    thread: i32,
    count: i32,
    list: *mut Dependence,
    unaliased_count: i32,
    unaliased: *mut Dependence,
    nowait: i32,
) {
    // SAFETY: the caller's own arguments.
    unsafe {
        before_wait(thread, |origin| Wait::Dependences(origin, slice(list, count as usize)));
        libomp::__kmpc_omp_taskwait_deps_51(
            ident,
            thread,
            count,
            list,
            unaliased_count,
            unaliased,
            nowait,
        );
    }
}

pub unsafe extern "C" fn begin_taskgroup(ident: *const Ident, thread: i32) {
    let submitted = gate().map_or(0, |gate| gate.state.lock().plan.submitted());
    // It fails only in a destructor of the ending thread, whose tasks then meet their deadline.
    let _ = TASKGROUPS.try_with(|open| open.borrow_mut().push(submitted));
    // SAFETY: the caller's own arguments.
    unsafe { libomp::__kmpc_taskgroup(ident, thread) }
}

pub unsafe extern "C" fn end_taskgroup(ident: *const Ident, thread: i32) {
    let since = TASKGROUPS.try_with(|open| open.borrow_mut().pop()).ok().flatten().unwrap_or(0);
    // SAFETY: the caller's own arguments.
    unsafe {
        before_wait(thread, |origin| Wait::Taskgroup(origin, since));
        libomp::__kmpc_end_taskgroup(ident, thread);
    }
}

pub unsafe extern "C" fn barrier(ident: *const Ident, thread: i32) {
    // SAFETY: the caller's own arguments.
    unsafe {
        before_wait(thread, Wait::Barrier);
        libomp::__kmpc_barrier(ident, thread);
    }
}

pub unsafe extern "C" fn cancellable_barrier(ident: *const Ident, thread: i32) -> i32 {
    // SAFETY: the caller's own arguments.
    unsafe {
        before_wait(thread, Wait::Barrier);
        libomp::__kmpc_cancel_barrier(ident, thread)
    }
}

variadic!(pub fork => fork_with);

/// The barrier that ends a parallel region is no call of the program's, so the body is wrapped.
unsafe extern "C" fn fork_with(ident: *const Ident, count: i32, body: usize, arguments: &Variadic) {
    unsafe extern "C" fn run(thread: *mut i32, place: *mut i32, region: &(usize, Vec<usize>)) {
        // SAFETY: this is the call that libomp would have made.
        unsafe {
            call(region.0, &[thread as usize, place as usize], &region.1);
            before_wait(*thread, Wait::Barrier);
        }
    }
    // SAFETY: the caller passes `count` arguments, and the region outlives the fork.
    unsafe {
        let region = (body, arguments.collect(count as usize));
        libomp::__kmpc_fork_call(ident, 1, run as *const () as usize, &raw const region as usize);
    }
}
