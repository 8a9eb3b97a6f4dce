//! Runs a chain of target tasks on one of libomp's helper threads, as a stream would.
//!
//! Each task that libomp has in hand keeps all its helpers spinning, and they starve the device.
//! So a task with the same dependences as the one submitted just before it, one of which writes,
//! is appended to that one. No order changes: it had to wait for that task and no other, and what
//! comes later and waits for either waits for both.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use offsim_decode::slice;
use parking_lot::Mutex;

use crate::libomp::{self, Dependence, Ident, Task, TaskEntry};

/// Among a task's flags.
const HAS_DESTRUCTORS: i32 = 0x8;
/// As libomp aligns its own.
const TASK_ALIGNMENT: usize = 64;

static HAS_BEGUN: AtomicBool = AtomicBool::new(false);

/// A task in memory of our own, which libomp never sees.
struct Link {
    memory: Box<[std::mem::MaybeUninit<Line>]>,
    flags: i32,
    device: i64,
}

#[repr(align(64))]
struct Line(#[allow(dead_code, reason = "the compiler's code uses it")] [u8; TASK_ALIGNMENT]);

/// The links that have yet to run; `None` once its task has ended.
type Queue = Mutex<Option<VecDeque<Link>>>;

/// What a task must share with the last one to follow it.
#[derive(PartialEq)]
struct Setting {
    parent: usize,
    default_device: i32,
    dependences: Vec<(usize, u8)>,
}

#[derive(Default)]
struct Submitter {
    /// Made and not yet submitted. A constructor of a private copy may make another meanwhile.
    made: Vec<Link>,
    last: Option<(Setting, Arc<Queue>)>,
}

thread_local! {
    static SUBMITTER: RefCell<Submitter> = RefCell::default();
}

/// Fails only in a destructor of the ending thread.
fn with_submitter<T>(body: impl FnOnce(&mut Submitter) -> T) -> Option<T> {
    SUBMITTER.try_with(|submitter| body(&mut submitter.borrow_mut())).ok()
}

/// Whether any task has been made here.
pub fn has_begun() -> bool {
    HAS_BEGUN.load(Ordering::Relaxed)
}

/// Whether this thread has made a task that only this module can take.
pub fn has_unsubmitted() -> bool {
    with_submitter(|submitter| !submitter.made.is_empty()) == Some(true)
}

/// This thread's next task cannot follow its last, since something has come between them.
pub fn end() {
    with_submitter(|submitter| submitter.last = None);
}

impl Link {
    fn task(&mut self) -> *mut Task {
        self.memory.as_mut_ptr().cast()
    }

    /// Takes back one that [`allocate`] has made.
    fn claim(task: *mut Task) -> Option<Self> {
        with_submitter(|it| it.made.pop_if(|link| link.task() == task))?
    }

    /// # Safety
    /// The compiler's code has completed the task, and `thread` is libomp's number for this one.
    unsafe fn run(mut self, thread: i32) {
        let task = self.task();
        // SAFETY: these are the calls that libomp would have made.
        unsafe {
            ((*task).entry)(thread, task);
            self.destroy(thread);
        }
    }

    /// # Safety
    /// Likewise, and it has run.
    unsafe fn destroy(mut self, thread: i32) {
        let task = self.task();
        if self.flags & HAS_DESTRUCTORS != 0 {
            // SAFETY: with that flag, the compiler's code has set them.
            unsafe { (*task).destructors.assume_init()(thread, task) };
        }
    }
}

pub unsafe extern "C" fn allocate(
    ident: *const Ident,
    thread: i32,
    flags: i32,
    task_size: usize,
    shared_size: usize,
    entry: TaskEntry,
    device: i64,
) -> *mut Task {
    let len = Task::len_of(task_size, shared_size);
    let make = |submitter: &mut Submitter| {
        HAS_BEGUN.store(true, Ordering::Relaxed);
        let memory = Box::new_zeroed_slice(len.div_ceil(TASK_ALIGNMENT));
        let task = submitter.made.push_mut(Link { memory, flags, device }).task();
        // SAFETY: the memory has room for the task and its shared data, laid out as libomp does.
        unsafe {
            (&raw mut (*task).entry).write(entry);
            if shared_size > 0 {
                (*task).shared = task.byte_add(len - shared_size).cast();
            }
        }
        task
    };
    // SAFETY: the caller's own arguments.
    with_submitter(make).unwrap_or_else(|| unsafe {
        libomp::__kmpc_omp_target_task_alloc(
            ident,
            thread,
            flags,
            task_size,
            shared_size,
            entry,
            device,
        )
    })
}

/// The task to hand to libomp in place of `task`, unless that has joined a chain.
///
/// # Safety
/// The arguments are those of the call that submits `task`.
unsafe fn carrier_of(
    ident: *const Ident,
    thread: i32,
    task: *mut Task,
    dependences: &[Dependence],
) -> Option<*mut Task> {
    let Some(link) = Link::claim(task) else {
        end();
        return Some(task);
    };
    // SAFETY: as this function requires. The handle lies inside the current task.
    let setting = unsafe {
        Setting {
            parent: libomp::__kmpc_omp_get_target_async_handle_ptr(thread),
            default_device: libomp::omp_get_default_device(),
            dependences: dependences.iter().map(|it| (it.address, it.kind)).collect(),
        }
    };
    let last = with_submitter(|it| it.last.take()).flatten().filter(|(last, _)| *last == setting);
    if let Some((_, queue)) = &last
        && let Some(waiting) = &mut *queue.lock()
    {
        waiting.push_back(link);
        with_submitter(|it| it.last = Some((setting, Arc::clone(queue))));
        return None;
    }

    let (flags, device) = (link.flags & !HAS_DESTRUCTORS, link.device);
    let queue = Arc::new(Mutex::new(Some(VecDeque::from([link]))));
    if is_serial(dependences) {
        with_submitter(|it| it.last = Some((setting, Arc::clone(&queue))));
    }
    // SAFETY: as this function requires, and libomp makes room for the queue.
    unsafe {
        let sizes = (size_of::<Task>(), size_of::<Arc<Queue>>());
        let carrier = libomp::__kmpc_omp_target_task_alloc(
            ident, thread, flags, sizes.0, sizes.1, run_chain, device,
        );
        (*carrier).shared.cast::<Arc<Queue>>().write(queue);
        Some(carrier)
    }
}

/// Whether two tasks with these dependences run one after the other, in the order of submission.
fn is_serial(dependences: &[Dependence]) -> bool {
    let is_write = |it: &Dependence| [Dependence::OUT, Dependence::IN_OUT].contains(&it.kind);
    // libomp passes over a null address.
    dependences.iter().any(|it| is_write(it) && it.address != 0)
        && dependences.iter().all(|it| is_write(it) || it.kind == Dependence::IN)
}

unsafe extern "C" fn run_chain(thread: i32, carrier: *mut Task) -> i32 {
    // SAFETY: `carrier_of` has stored it there, and libomp runs a task once.
    let queue = unsafe { (*carrier).shared.cast::<Arc<Queue>>().read() };
    loop {
        let mut waiting = queue.lock();
        let Some(links) = waiting.take().filter(|links| !links.is_empty()) else { return 0 };
        *waiting = Some(VecDeque::new());
        drop(waiting);
        // SAFETY: each has been submitted.
        links.into_iter().for_each(|link| unsafe { link.run(thread) });
    }
}

pub unsafe extern "C" fn submit(ident: *const Ident, thread: i32, task: *mut Task) -> i32 {
    // SAFETY: the caller's own arguments, and a task that runs its own.
    unsafe {
        carrier_of(ident, thread, task, &[])
            .map_or(0, |task| libomp::__kmpc_omp_task(ident, thread, task))
    }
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
    // SAFETY: the caller's own arguments, and a task that runs its own.
    unsafe {
        // No compiler passes a second list. One that did would get no chain.
        let dependences = if unaliased_count == 0 { slice(list, count as usize) } else { &[] };
        carrier_of(ident, thread, task, dependences).map_or(0, |task| {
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

/// The program runs an undeferred task itself, between this and [`end_undeferred`].
pub unsafe extern "C" fn begin_undeferred(ident: *const Ident, thread: i32, task: *mut Task) {
    end();
    let is_link = with_submitter(|it| it.made.last_mut().map(Link::task) == Some(task));
    if is_link != Some(true) {
        // SAFETY: the caller's own arguments.
        unsafe { libomp::__kmpc_omp_task_begin_if0(ident, thread, task) }
    }
}

pub unsafe extern "C" fn end_undeferred(ident: *const Ident, thread: i32, task: *mut Task) {
    end();
    // SAFETY: the caller's own arguments.
    unsafe {
        match Link::claim(task) {
            Some(link) => link.destroy(thread),
            None => libomp::__kmpc_omp_task_complete_if0(ident, thread, task),
        }
    }
}
