//! Streams and events in OpenMP's terms. Each queued operation is a target task with an `out`
//! dependence on a token of its own, and `in` dependences on those that its stream has reached.

use std::ffi::c_void;

use offsim_reference::{Event, Stream};

use super::abi::{Deferred, IDENT};

const IN: u8 = 1;
const OUT: u8 = 3;
const TIED: i32 = 1;
const TASK_SIZE: usize = 40;

/// One item of a `depend` clause. libomp never dereferences the address.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Dependence {
    address: usize,
    len: usize,
    kind: u8,
}

pub type TaskEntry = unsafe extern "C" fn(i32, *mut *mut c_void) -> i32;
type Work = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub struct Tasks {
    tokens: usize,
    streams: [Vec<usize>; Stream::LIMIT],
    events: [Vec<usize>; Event::LIMIT],
}

impl Tasks {
    /// The dependences of the next operation of `stream`.
    pub fn next(&mut self, stream: Stream) -> Vec<Dependence> {
        self.tokens += 1;
        let earlier = std::mem::replace(&mut self.streams[stream.index()], vec![self.tokens]);
        let on = |kind, token: usize| Dependence { address: token * 8, len: 1, kind };
        earlier.into_iter().map(|token| on(IN, token)).chain([on(OUT, self.tokens)]).collect()
    }

    pub fn record(&mut self, event: Event, stream: Stream) {
        self.events[event.index()].clone_from(&self.streams[stream.index()]);
    }

    pub fn await_event(&mut self, event: Event, stream: Stream) {
        let tokens = &mut self.streams[stream.index()];
        tokens.extend(&self.events[event.index()]);
        tokens.sort_unstable();
        tokens.dedup();
    }
}

/// Calls an async routine with a depend object for each dependence.
pub fn with_objects<T>(
    dependences: &[Dependence],
    call: impl FnOnce(i32, *const *const Dependence) -> T,
) -> T {
    // An object points to its records, and the record before them holds their number.
    let records: Vec<_> =
        dependences.iter().map(|&it| [Dependence { address: 1, len: 0, kind: 0 }, it]).collect();
    let objects: Vec<_> = records.iter().map(|pair| pair.as_ptr().wrapping_add(1)).collect();
    call(objects.len() as i32, objects.as_ptr())
}

/// Runs `work` as a deferred target task.
pub fn defer(libomp: &Deferred, mut dependences: Vec<Dependence>, work: Work) {
    unsafe extern "C" fn run(_thread: i32, task: *mut *mut c_void) -> i32 {
        // SAFETY: the work was stored there below, and libomp runs a task once.
        unsafe { (*task).cast::<Work>().read()() };
        0
    }

    // SAFETY: these are the calls that a compiler makes. A task's first word points to its shared data.
    unsafe {
        let thread = (libomp.__kmpc_global_thread_num)(&IDENT);
        let task = (libomp.__kmpc_omp_target_task_alloc)(
            &IDENT,
            thread,
            TIED,
            TASK_SIZE,
            size_of::<Work>(),
            run,
            -1,
        );
        (*task).cast::<Work>().write(work);
        (libomp.__kmpc_omp_task_with_deps)(
            &IDENT,
            thread,
            task,
            dependences.len() as i32,
            dependences.as_mut_ptr(),
            0,
            0,
        );
    }
}

/// Waits for all tasks, which covers any one stream's.
pub fn wait(libomp: &Deferred) {
    // SAFETY: this is `taskwait`.
    unsafe { (libomp.__kmpc_omp_taskwait)(&IDENT, (libomp.__kmpc_global_thread_num)(&IDENT)) };
}
