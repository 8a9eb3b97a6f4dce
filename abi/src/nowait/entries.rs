//! Shows the gate and the checker when tasks run.
//!
//! Each task construct gets an entry of ours, not each task: libomp copies a `taskloop`'s tasks,
//! and resumes an untied one, unseen.

use std::arch::global_asm;

use offsim_watch::race::{Construct, TaskKind};
use parking_lot::RwLock;

use super::host::Activity;
use super::{change_host, during};
use crate::checked;
use crate::libomp::{Task, TaskEntry};

/// The tasks of any further constructs count as part of the wait that they run in.
const ENTRIES: usize = 1024;
const STRIDE: usize = 16;

/// What each of our entries stands for.
static ORIGINALS: RwLock<Vec<(TaskEntry, Construct)>> = RwLock::new(Vec::new());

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

fn address_of(index: usize) -> usize {
    offsim_task_entries as *const () as usize + index * STRIDE
}

/// An entry that calls `entry`, for tasks of `len` bytes.
pub fn watched(entry: TaskEntry, kind: TaskKind, len: usize) -> TaskEntry {
    let position = |all: &[(TaskEntry, Construct)]| {
        all.iter().position(|&(known, _)| known as usize == entry as usize)
    };
    let known = position(&ORIGINALS.read());
    let index = known.or_else(|| {
        let mut all = ORIGINALS.write();
        if all.len() < ENTRIES && position(&all).is_none() {
            all.push((entry, Construct { id: entry as usize, kind, len }));
        }
        position(&all)
    });
    if index.is_none() {
        checked::ignore_races(&format!("it has more than {ENTRIES} task constructs"));
    }
    // SAFETY: the code there passes its two arguments on to `run`, with its index as the third.
    index.map_or(entry, |index| unsafe {
        std::mem::transmute::<usize, TaskEntry>(address_of(index))
    })
}

/// The construct that an entry of ours stands for.
pub fn construct_of(entry: TaskEntry) -> Option<Construct> {
    let index = (entry as usize).checked_sub(address_of(0))? / STRIDE;
    ORIGINALS.read().get(index).map(|&(_, construct)| construct)
}

unsafe extern "C" fn run(thread: i32, task: *mut Task, index: u32) -> i32 {
    let (original, construct) = ORIGINALS.read()[index as usize];
    // SAFETY: this is the call that libomp would have made.
    let call = || unsafe { original(thread, task) };
    let body = || match checked::order() {
        Some(order) => order.run_task(task as usize, construct, call),
        None => call(),
    };
    if construct.kind == TaskKind::Target {
        return body();
    }
    during(Activity::Running, || {
        change_host(|host| _ = host.runnable.remove(&(task as usize)));
        body()
    })
}
