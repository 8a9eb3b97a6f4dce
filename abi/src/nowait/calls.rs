//! Stand-ins for libomp's task and wait entry points. Each tells the gate and the checker, if they
//! are there, and calls libomp's own. All require what libomp's do.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;

use offsim_decode::slice;
use offsim_watch::race::{self, TaskKind};

use super::host::{Activity, Wait};
use super::plan::{Origin, Plan, Submitted};
pub use super::regions::{fork, fork_teams};
use super::{change_host, during, entries, gate, ordering, this_thread};
use crate::checked;
use crate::libomp::{self, Dependence, Ident, Task, TaskEntry};

/// Among a task's flags.
const DETACHABLE: i32 = 0x40;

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
    // SAFETY: as this function requires.
    unsafe {
        ordering::submit(task, dependences, || through_gate(thread, task, dependences, hand_over))
    }
}

/// # Safety
/// As for [`around_submit`].
unsafe fn through_gate(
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
    let kind = if flags & DETACHABLE == 0 { TaskKind::Host } else { TaskKind::Detached };
    let entry =
        entry.map(|entry| entries::watched(entry, kind, Task::len_of(task_size, shared_size)));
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
    let entry = match checked::order() {
        Some(_) => entries::watched(entry, TaskKind::Target, Task::len_of(task_size, shared_size)),
        None => entry,
    };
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
    ordering::wait(race::Wait::Children, || unsafe {
        waiting(thread, children, || libomp::__kmpc_omp_taskwait(ident, thread))
    })
}

/// Defines a stand-in for a `taskloop` call. The older one is the newer with no modifier.
macro_rules! taskloop {
    ($name:ident $(, $modifier:ident)?) => {
        pub unsafe extern "C" fn $name(
            ident: *const Ident,
            thread: i32,
            task: *mut Task,
            is_deferred: i32,
            lower: *mut u64,
            upper: *mut u64,
            step: i64,
            nogroup: i32,
            schedule: i32,
            grainsize: u64,
            $($modifier: i32,)?
            duplicate: Opaque,
        ) {
            // SAFETY: the caller's own arguments.
            unsafe {
                ordering::taskloop(task, || {
                    libomp::__kmpc_taskloop_5(
                        ident, thread, task, is_deferred, lower, upper, step, nogroup, schedule,
                        grainsize, 0 $(+ $modifier)?, duplicate,
                    )
                })
            }
        }
    };
}

taskloop!(taskloop);
taskloop!(strict_taskloop, modifier);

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
        let dependences = ordering::translate(slice(list, count as usize));
        let call = || {
            libomp::__kmpc_omp_taskwait_deps_51(
                ident,
                thread,
                count,
                list,
                unaliased_count,
                unaliased,
                nowait,
            )
        };
        ordering::wait(race::Wait::Dependences(&dependences), || waiting(thread, wait, call))
    }
}

pub unsafe extern "C" fn begin_taskgroup(ident: *const Ident, thread: i32) {
    let submitted = gate().map_or(0, |gate| gate.state.lock().plan.submitted());
    // It fails only in a destructor of the ending thread, whose group then covers all tasks.
    let _ = TASKGROUPS.try_with(|open| open.borrow_mut().push(submitted));
    checked::order().inspect(|order| order.begin_taskgroup());
    // SAFETY: the caller's own arguments.
    unsafe { libomp::__kmpc_taskgroup(ident, thread) }
}

pub unsafe extern "C" fn end_taskgroup(ident: *const Ident, thread: i32) {
    let after = TASKGROUPS.try_with(|open| open.borrow_mut().pop()).ok().flatten().unwrap_or(0);
    let group = |_: &Plan, origin: Origin| Wait::Taskgroup { after, level: origin.level };
    // SAFETY: the caller's own arguments.
    ordering::wait(race::Wait::Taskgroup, || unsafe {
        waiting(thread, group, || libomp::__kmpc_end_taskgroup(ident, thread))
    })
}

/// Defines stand-ins for functions that hold a barrier, each with what it is to the checker.
macro_rules! barriers {
    ($(fn $name:ident = $real:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? as $meaning:ident;)*) => {$(
        pub unsafe extern "C" fn $name(ident: *const Ident, thread: i32, $($argument: $type),*) $(-> $result)? {
            let barrier = |_: &Plan, origin: Origin| Wait::Barrier { level: origin.level };
            // SAFETY: the caller's own arguments.
            ordering::$meaning(|| unsafe {
                waiting(thread, barrier, || libomp::$real(ident, thread, $($argument),*))
            })
        }
    )*};
}

type Opaque = *mut c_void;

barriers! {
    fn barrier = __kmpc_barrier() as barrier;
    fn cancellable_barrier = __kmpc_cancel_barrier() -> i32 as barrier;
    fn end_serialized_parallel = __kmpc_end_serialized_parallel() as end_serial_region;
    fn copy_private = __kmpc_copyprivate(size: usize, data: Opaque, copy: Opaque, is_source: i32) as barrier;
    fn reduce = __kmpc_reduce(count: i32, size: usize, data: Opaque, combine: Opaque, lock: Opaque) -> i32 as reduction;
    fn reduce_nowait = __kmpc_reduce_nowait(count: i32, size: usize, data: Opaque, combine: Opaque, lock: Opaque) -> i32 as reduction;
    fn end_reduce = __kmpc_end_reduce(lock: Opaque) as reduction;
}
