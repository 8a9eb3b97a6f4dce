//! Stand-ins for libomp's task and wait entry points. Each tells the gate, if there is one, and
//! calls libomp's own. All require what libomp's do.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};

use offsim_decode::slice;
use offsim_process::call::{Variadic, call};
use offsim_process::variadic;

use super::host::{Activity, Wait};
use super::plan::{Origin, Plan, Submitted};
use super::{change_host, during, gate, host_tasks, this_thread};
use crate::libomp::{self, Dependence, Ident, Task, TaskEntry};

thread_local! {
    /// The entry of the last target task that this thread made. A task does not say what it is.
    static TARGET_ENTRY: Cell<usize> = const { Cell::new(0) };
    /// For each open taskgroup, how many target tasks there had been at its start.
    static TASKGROUPS: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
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

/// Makes `call`, in which libomp waits for what `wait` says.
///
/// # Safety
/// As for [`origin`].
unsafe fn waiting<T>(
    thread: i32,
    wait: impl FnOnce(&Plan, Origin) -> Wait,
    call: impl FnOnce() -> T,
) -> T {
    let Some(gate) = gate() else { return call() };
    // SAFETY: as this function requires.
    let origin = unsafe { origin(thread) };
    let wait = wait(&gate.state.lock().plan, origin);
    during(Activity::Waiting(wait), call)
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
        if dependences.is_empty() {
            change_host(|host| _ = host.runnable.insert(task as usize));
        } else {
            let parent = origin(thread).parent;
            gate.state.lock().plan.add_link(parent, dependences);
        }
    }
    hand_over()
}

pub unsafe extern "C" fn allocate_task(
    ident: *const Ident,
    thread: i32,
    flags: i32,
    task_size: usize,
    shared_size: usize,
    entry: Option<TaskEntry>,
) -> *mut Task {
    if let Some(gate) = gate() {
        gate.state.lock().plan.note_host_task();
    }
    let entry = entry.map(host_tasks::watched);
    // SAFETY: the caller's own arguments, and an entry that calls its own.
    unsafe { libomp::__kmpc_omp_task_alloc(ident, thread, flags, task_size, shared_size, entry) }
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
    let children =
        |_: &Plan, origin: Origin| Wait::Children { parent: origin.parent, level: origin.level };
    // SAFETY: the caller's own arguments.
    unsafe { waiting(thread, children, || libomp::__kmpc_omp_taskwait(ident, thread)) }
}

pub unsafe extern "C" fn wait_for_dependences(
    ident: *const Ident,
    thread: i32,
    count: i32,
    list: *mut Dependence,
    unaliased_count: i32,
    unaliased: *mut Dependence,
) {
    // SAFETY: the caller's own arguments. libomp's own function does the same.
    unsafe { taskwait_for_dependences(ident, thread, count, list, unaliased_count, unaliased, 0) }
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
    // SAFETY: the caller's own arguments. libomp waits with `nowait` too.
    unsafe {
        let wait = |plan: &Plan, origin: Origin| plan.wait_for(origin, slice(list, count as usize));
        waiting(thread, wait, || {
            libomp::__kmpc_omp_taskwait_deps_51(
                ident,
                thread,
                count,
                list,
                unaliased_count,
                unaliased,
                nowait,
            )
        })
    }
}

pub unsafe extern "C" fn begin_taskgroup(ident: *const Ident, thread: i32) {
    let submitted = gate().map_or(0, |gate| gate.state.lock().plan.submitted());
    // It fails only in a destructor of the ending thread, whose group then covers all tasks.
    let _ = TASKGROUPS.try_with(|open| open.borrow_mut().push(submitted));
    // SAFETY: the caller's own arguments.
    unsafe { libomp::__kmpc_taskgroup(ident, thread) }
}

pub unsafe extern "C" fn end_taskgroup(ident: *const Ident, thread: i32) {
    let after = TASKGROUPS.try_with(|open| open.borrow_mut().pop()).ok().flatten().unwrap_or(0);
    let group = |_: &Plan, origin: Origin| Wait::Taskgroup { after, level: origin.level };
    // SAFETY: the caller's own arguments.
    unsafe { waiting(thread, group, || libomp::__kmpc_end_taskgroup(ident, thread)) }
}

/// Defines stand-ins for functions that hold a barrier.
macro_rules! barriers {
    ($(fn $name:ident = $real:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        pub unsafe extern "C" fn $name(ident: *const Ident, thread: i32, $($argument: $type),*) $(-> $result)? {
            let barrier = |_: &Plan, origin: Origin| Wait::Barrier { level: origin.level };
            // SAFETY: the caller's own arguments.
            unsafe { waiting(thread, barrier, || libomp::$real(ident, thread, $($argument),*)) }
        }
    )*};
}

type Opaque = *mut c_void;

barriers! {
    fn barrier = __kmpc_barrier();
    fn cancellable_barrier = __kmpc_cancel_barrier() -> i32;
    fn end_serialized_parallel = __kmpc_end_serialized_parallel();
    fn copy_private = __kmpc_copyprivate(size: usize, data: Opaque, copy: Opaque, is_source: i32);
    fn reduce = __kmpc_reduce(count: i32, size: usize, data: Opaque, combine: Opaque, lock: Opaque) -> i32;
    fn reduce_nowait = __kmpc_reduce_nowait(count: i32, size: usize, data: Opaque, combine: Opaque, lock: Opaque) -> i32;
    fn end_reduce = __kmpc_end_reduce(lock: Opaque);
}

struct Region {
    body: usize,
    arguments: Vec<usize>,
    has_begun: AtomicBool,
}

variadic!(pub fork => fork_with);

/// The barrier that ends a parallel region is no call of the program's, so the body is wrapped.
unsafe extern "C" fn fork_with(ident: *const Ident, count: i32, body: usize, arguments: &Variadic) {
    unsafe extern "C" fn run(thread: *mut i32, place: *mut i32, region: &Region) {
        // SAFETY: they have no preconditions.
        let (size, level) =
            unsafe { (libomp::omp_get_num_threads() as usize, libomp::omp_get_level()) };
        let id = std::ptr::from_ref(region) as usize;
        let if_first = || (!region.has_begun.swap(true, Ordering::Relaxed)).then_some(size);
        change_host(|host| host.join_team(this_thread(), if_first()));
        // SAFETY: this is the call that libomp would have made.
        unsafe { call(region.body, &[thread as usize, place as usize], &region.arguments) };
        change_host(|host| host.await_team(this_thread(), id, level));
    }
    // SAFETY: the caller passes `count` arguments, and the region outlives the fork.
    unsafe {
        let arguments = arguments.collect(count as usize);
        // libomp's own helper team lasts as long as the process, and runs none of the program.
        if ident.is_null() {
            return call(libomp::fork_call_address(), &[0, count as usize, body], &arguments);
        }
        let region = Region { body, arguments, has_begun: AtomicBool::new(false) };
        let id = &raw const region as usize;
        libomp::__kmpc_fork_call(ident, 1, run as *const () as usize, id);
        change_host(|host| host.end_region(id));
    }
}
