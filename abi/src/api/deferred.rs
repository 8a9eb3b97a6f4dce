//! Runs a routine's work as a target task, which libomp orders by its depend objects.

use std::ffi::c_int;
use std::ptr::{null, null_mut};

use offsim_decode::slice;
use offsim_runtime::TaskingCall;

use super::{Routine, tasking};
use crate::libomp::{self, Dependence, Task};
use crate::nowait::calls as nowait;

type Work = Box<dyn FnOnce()>;

/// An array of `omp_depend_t`. Each points to its records; the one before them holds their number.
pub struct DependObjects {
    pub count: c_int,
    pub objects: *const *const Dependence,
}

/// # Safety
/// The objects are the program's, and `work` may run on another thread.
pub(super) unsafe fn defer(routine: Routine, depend: DependObjects, work: Work) -> Option<()> {
    unsafe extern "C" fn run(_thread: i32, task: *mut Task) -> i32 {
        // SAFETY: the work was stored there below, and libomp runs a task once.
        unsafe { (*task).shared.cast::<Work>().read()() };
        0
    }

    if depend.count < 0 || (depend.count > 0 && depend.objects.is_null()) {
        return routine.refuse("the list of depend objects is null or has a negative length");
    }
    // SAFETY: the objects have the layout above, and libomp makes room for the work.
    unsafe {
        let mut dependences = Vec::new();
        for &object in slice(depend.objects, depend.count as usize) {
            if object.is_null() {
                return routine.refuse("a depend object is not initialized");
            }
            dependences.extend_from_slice(slice(object, (*object.sub(1)).address));
        }
        tasking::announce(TaskingCall::CreateTargetTask, || routine.site);
        let thread = libomp::__kmpc_global_thread_num(null());
        let task = nowait::allocate_target_task(
            null(),
            thread,
            0,
            size_of::<Task>(),
            size_of::<Work>(),
            run,
            -1,
        );
        (*task).shared.cast::<Work>().write(work);
        tasking::announce(TaskingCall::SubmitWithDependences, || routine.site);
        nowait::submit_with_dependences(
            null(),
            thread,
            task,
            dependences.len() as i32,
            dependences.as_mut_ptr(),
            0,
            null_mut(),
        );
    }
    Some(())
}
