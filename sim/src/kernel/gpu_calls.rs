//! The functions of a GPU's device runtime that flang's kernels call, even on x86-64.
//!
//! Such a kernel has no call that starts its teams: a GPU runs the whole kernel once for each. Here
//! they take turns on the lane's thread, which forks where the kernel has a parallel region.

use std::ffi::c_void;
use std::ops::Range;

use super::parallel;
use super::teams::{self, Ident, libomp};

/// What `__kmpc_target_init` gives a thread that is to run the kernel's own code.
const MAIN_THREAD: i32 = -1;

/// The start of a kernel's environment.
#[repr(C)]
struct Environment {
    _modes: [u8; 3],
    _threads: [i32; 2],
    _least_teams: i32,
    /// 0 if the construct leaves it open.
    most_teams: i32,
}

/// What replaces an image's import of this name.
pub fn replacement(name: &[u8]) -> Option<usize> {
    let function = match name.strip_prefix(b"__kmpc_")? {
        b"target_init" => begin as *const (),
        b"target_deinit" => end as _,
        b"parallel_60" => parallel as _,
        name => {
            let name = name.strip_suffix(b"u").unwrap_or(name);
            match (name.strip_suffix(b"_static_loop_4"), name.strip_suffix(b"_static_loop_8")) {
                (Some(kind), _) => loop_of::<u32>(kind)?,
                (_, kind) => loop_of::<u64>(kind?)?,
            }
        }
    };
    Some(function as usize)
}

/// A signed count is never negative, so it takes the unsigned function.
fn loop_of<I: Index>(kind: &[u8]) -> Option<*const ()> {
    Some(match kind {
        b"for" => among_threads::<I> as _,
        b"distribute" => among_teams::<I> as _,
        b"distribute_for" => among_both::<I> as _,
        _ => return None,
    })
}

extern "C" fn begin(environment: &Environment) -> i32 {
    if environment.most_teams >= 0 {
        teams::run_kernel_for_each_team();
    }
    MAIN_THREAD
}

extern "C" fn end() {}

unsafe extern "C" fn parallel(
    ident: Ident,
    thread: i32,
    condition: i32,
    threads: i32,
    _binding: i32,
    body: usize,
    _wrapper: usize,
    arguments: *const usize,
    count: usize,
) {
    // SAFETY: the compiler passes `count` arguments for `body`.
    unsafe {
        match (condition, threads) {
            (0, _) => parallel::push_num_threads(ident, thread, 1),
            (_, 1..) => parallel::push_num_threads(ident, thread, threads),
            _ => {}
        }
        parallel::fork(ident, body, (0..count).map(|index| *arguments.add(index)).collect());
    }
}

trait Index: Copy + Into<u64> {
    fn narrowed(index: u64) -> Self;
}

impl Index for u32 {
    fn narrowed(index: u64) -> Self {
        index as Self
    }
}

impl Index for u64 {
    fn narrowed(index: u64) -> Self {
        index
    }
}

type Body<I> = unsafe extern "C" fn(I, *mut c_void);

/// One of several teams or threads.
#[derive(Clone, Copy)]
struct Worker {
    number: u64,
    count: u64,
}

impl Worker {
    fn team() -> Self {
        Self { number: teams::team_number() as u64, count: teams::team_count() as u64 }
    }

    fn thread() -> Self {
        // SAFETY: they have no preconditions.
        let (number, count) =
            unsafe { (libomp::omp_get_thread_num(), libomp::omp_get_num_threads()) };
        Self { number: number as u64, count: count as u64 }
    }

    /// Its part of `all`: chunks in turn or, if `chunk` is 0, one even share.
    fn part(self, all: Range<u64>, chunk: u64) -> impl Iterator<Item = Range<u64>> {
        let (Self { number, count }, trips) = (self, all.end - all.start);
        let (each, extra) = (trips / count, trips % count);
        let (first, len, stride) = match chunk {
            0 => (number * each + number.min(extra), each + u64::from(number < extra), u64::MAX),
            _ => (number.saturating_mul(chunk), chunk, count.saturating_mul(chunk)),
        };
        let starts = (first..trips).step_by(stride as usize);
        starts.map(move |start| all.start + start..all.start + trips.min(start.saturating_add(len)))
    }
}

/// # Safety
/// `body` takes these iterations and `data`.
unsafe fn run<I: Index>(body: Body<I>, data: *mut c_void, part: impl Iterator<Item = Range<u64>>) {
    // SAFETY: as this function requires.
    part.flatten().for_each(|index| unsafe { body(I::narrowed(index), data) });
}

unsafe extern "C" fn among_threads<I: Index>(
    ident: Ident,
    body: Body<I>,
    data: *mut c_void,
    trips: I,
    _threads: I,
    chunk: I,
) {
    // SAFETY: the compiler's own arguments, and every thread of the team comes here.
    unsafe {
        run(body, data, Worker::thread().part(0..trips.into(), chunk.into()));
        // Flang emits no barrier after a loop, with or without `nowait`.
        libomp::__kmpc_barrier(ident, libomp::__kmpc_global_thread_num(ident));
    }
}

unsafe extern "C" fn among_teams<I: Index>(
    _: Ident,
    body: Body<I>,
    data: *mut c_void,
    trips: I,
    chunk: I,
) {
    // SAFETY: the compiler's own arguments.
    unsafe { run(body, data, Worker::team().part(0..trips.into(), chunk.into())) }
}

unsafe extern "C" fn among_both<I: Index>(
    _: Ident,
    body: Body<I>,
    data: *mut c_void,
    trips: I,
    _threads: I,
    team_chunk: I,
    thread_chunk: I,
) {
    let (of_team, thread) =
        (Worker::team().part(0..trips.into(), team_chunk.into()), Worker::thread());
    // SAFETY: the compiler's own arguments.
    unsafe { run(body, data, of_team.flat_map(|part| thread.part(part, thread_chunk.into()))) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_workers_run_each_iteration_once() {
        for (trips, count) in (0..20).flat_map(|trips| (1..8).map(move |count| (trips, count))) {
            for chunk in [0, 1, 3, 50, u64::MAX] {
                let part = |number| Worker { number, count }.part(5..5 + trips, chunk).flatten();
                let mut ran: Vec<_> = (0..count).flat_map(part).collect();
                ran.sort_unstable();
                assert!(ran.into_iter().eq(5..5 + trips), "{trips} on {count}, chunk {chunk}");
            }
        }
    }
}
