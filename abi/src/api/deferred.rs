//! Runs a routine's work as a target task, which libomp orders by its depend objects.

use std::ptr::{null, null_mut};

use offsim_runtime::TaskingCall;

use super::depend_objects::DependObjects;
use super::{Routine, tasking};
use crate::libomp::{self, Task};
use crate::nowait::{calls as nowait, chain};

type Work = Box<dyn FnOnce()>;

/// # Safety
/// The objects are the program's, and `work` may run on another thread.
pub(super) unsafe fn defer(routine: Routine, depend: DependObjects, work: Work) -> Option<()> {
    unsafe extern "C" fn run(_thread: i32, task: *mut Task) -> i32 {
        // SAFETY: the work was stored there below, and libomp runs a task once.
        unsafe { (*task).shared.cast::<Work>().read()() };
        0
    }

    // SAFETY: as this function requires, and libomp makes room for the work.
    unsafe {
        let mut dependences = match depend.read(routine.site) {
            Ok(dependences) => dependences,
            Err(why) => return routine.refuse(why),
        };
        chain::end();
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
