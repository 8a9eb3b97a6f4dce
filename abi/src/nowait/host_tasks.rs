//! Shows the gate when the program's own tasks run.
//!
//! Each task construct gets an entry of ours, not each task: libomp copies a `taskloop`'s tasks,
//! and resumes an untied one, unseen.

use std::arch::global_asm;

use parking_lot::RwLock;

use super::host::Activity;
use super::{change_host, during};
use crate::libomp::{Task, TaskEntry};

/// The tasks of any further constructs count as part of the wait that they run in.
const ENTRIES: usize = 1024;
const STRIDE: usize = 16;

/// What each of our entries stands for.
static ORIGINALS: RwLock<Vec<TaskEntry>> = RwLock::new(Vec::new());

global_asm!(
    ".pushsection .text.offsim_task_entries, \"ax\", @progbits",
    ".balign {stride}",
    ".globl offsim_task_entries",
    ".hidden offsim_task_entries",
    "offsim_task_entries:",
    ".set .Lentry, 0",
    ".rept {count}",
    // mov edx, entry
    ".byte 0xba",
    ".long .Lentry",
    "jmp {run}",
    ".balign {stride}",
    ".set .Lentry, .Lentry + 1",
    ".endr",
    ".popsection",
    count = const ENTRIES,
    stride = const STRIDE,
    run = sym run,
);

unsafe extern "C" {
    fn offsim_task_entries();
}

/// An entry that tells the gate, and calls `original`.
pub fn watched(original: TaskEntry) -> TaskEntry {
    let position = |all: &[TaskEntry]| all.iter().position(|&it| it as usize == original as usize);
    let known = position(&ORIGINALS.read());
    let index = known.or_else(|| {
        let mut all = ORIGINALS.write();
        if all.len() < ENTRIES && position(&all).is_none() {
            all.push(original);
        }
        position(&all)
    });
    let address = |index| offsim_task_entries as *const () as usize + index * STRIDE;
    // SAFETY: the code there passes its two arguments on to `run`, with its index as the third.
    index.map_or(original, |index| unsafe {
        std::mem::transmute::<usize, TaskEntry>(address(index))
    })
}

unsafe extern "C" fn run(thread: i32, task: *mut Task, index: u32) -> i32 {
    let original = ORIGINALS.read()[index as usize];
    during(Activity::Running, || {
        change_host(|host| _ = host.runnable.remove(&(task as usize)));
        // SAFETY: this is the call that libomp would have made.
        unsafe { original(thread, task) }
    })
}
