//! The functions of the host's OpenMP runtime that we call.

use std::ffi::c_void;

/// The compiler's record of a directive's place.
#[repr(C)]
pub struct Ident {
    _flags: [i32; 4],
    /// `;file;function;line;column;;`
    pub source: *const std::ffi::c_char,
}

/// One item of a `depend` clause.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Dependence {
    pub address: usize,
    pub len: usize,
    pub kind: u8,
}

impl Dependence {
    pub const IN: u8 = 1;
    pub const OUT: u8 = 2;
    pub const IN_OUT: u8 = 3;
    pub const MUTEX: u8 = 4;
    pub const SET: u8 = 8;
    pub const ALL_MEMORY: u8 = 0x80;

    pub fn is_on_all_memory(&self) -> bool {
        self.kind & Self::ALL_MEMORY != 0 || self.address == usize::MAX
    }
}

/// libomp's task, as far as its creator sees it.
#[repr(C)]
pub struct Task {
    pub shared: *mut c_void,
    pub entry: TaskEntry,
    _part: usize,
    /// Of its private copies, if a flag says so.
    pub destructors: std::mem::MaybeUninit<TaskEntry>,
    _priority: usize,
}

impl Task {
    /// libomp puts the pointers to a task's shared data after the task.
    pub fn len_of(task_size: usize, shared_size: usize) -> usize {
        task_size.next_multiple_of(size_of::<usize>()) + shared_size
    }
}

pub type TaskEntry = unsafe extern "C" fn(i32, *mut Task) -> i32;

offsim_process::libomp_functions! {
    fn omp_get_default_device() -> i32;
    fn omp_pause_resource(kind: i32, device: i32) -> i32;
    fn omp_pause_resource_all(kind: i32) -> i32;
    fn __kmpc_global_thread_num(ident: *const Ident) -> i32;
    fn ompt_libomp_connect(client: *const c_void);
    fn omp_get_max_teams() -> i32;
    fn omp_get_teams_thread_limit() -> i32;
    fn omp_get_level() -> i32;
    fn omp_get_num_threads() -> i32;
    fn __kmpc_omp_get_target_async_handle_ptr(thread: i32) -> usize;
    fn __kmpc_omp_task(ident: *const Ident, thread: i32, task: *mut Task) -> i32;
    fn __kmpc_omp_task_begin_if0(ident: *const Ident, thread: i32, task: *mut Task);
    fn __kmpc_omp_task_complete_if0(ident: *const Ident, thread: i32, task: *mut Task);
    fn __kmpc_omp_taskwait(ident: *const Ident, thread: i32) -> i32;
    fn __kmpc_taskgroup(ident: *const Ident, thread: i32);
    fn __kmpc_end_taskgroup(ident: *const Ident, thread: i32);
    fn __kmpc_barrier(ident: *const Ident, thread: i32);
    fn __kmpc_cancel_barrier(ident: *const Ident, thread: i32) -> i32;
    fn __kmpc_fork_call(ident: *const Ident, count: i32, body: usize, argument: usize);
    fn __kmpc_fork_teams(ident: *const Ident, count: i32, body: usize, argument: usize);
    fn __kmpc_taskloop_5(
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
        modifier: i32,
        duplicate: *mut c_void,
    );
    fn __kmpc_end_serialized_parallel(ident: *const Ident, thread: i32);
    fn __kmpc_copyprivate(
        ident: *const Ident,
        thread: i32,
        size: usize,
        data: *mut c_void,
        copy: *mut c_void,
        is_source: i32,
    );
    fn __kmpc_reduce(
        ident: *const Ident,
        thread: i32,
        count: i32,
        size: usize,
        data: *mut c_void,
        combine: *mut c_void,
        lock: *mut c_void,
    ) -> i32;
    fn __kmpc_reduce_nowait(
        ident: *const Ident,
        thread: i32,
        count: i32,
        size: usize,
        data: *mut c_void,
        combine: *mut c_void,
        lock: *mut c_void,
    ) -> i32;
    fn __kmpc_end_reduce(ident: *const Ident, thread: i32, lock: *mut c_void);
    fn __kmpc_omp_task_alloc(
        ident: *const Ident,
        thread: i32,
        flags: i32,
        task_size: usize,
        shared_size: usize,
        entry: Option<TaskEntry>,
    ) -> *mut Task;
    fn __kmpc_omp_target_task_alloc(
        ident: *const Ident,
        thread: i32,
        flags: i32,
        task_size: usize,
        shared_size: usize,
        entry: TaskEntry,
        device: i64,
    ) -> *mut Task;
    fn __kmpc_omp_task_with_deps(
        ident: *const Ident,
        thread: i32,
        task: *mut Task,
        count: i32,
        dependences: *mut Dependence,
        unaliased_count: i32,
        unaliased: *mut Dependence,
    ) -> i32;
    fn __kmpc_omp_taskwait_deps_51(
        ident: *const Ident,
        thread: i32,
        count: i32,
        dependences: *mut Dependence,
        unaliased_count: i32,
        unaliased: *mut Dependence,
        nowait: i32,
    );
}

/// Whether libomp is in the process, and was built with OMPT.
pub fn has_tool_interface() -> bool {
    offsim_process::libomp::is_loaded() && symbols::ompt_libomp_connect.find().is_some()
}

/// For a call with any number of arguments.
pub fn fork_call_address() -> usize {
    symbols::__kmpc_fork_call.get() as usize
}
