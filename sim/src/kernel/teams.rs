//! Teams and thread counts as a GPU has them.
//!
//! libomp gives each team a thread and drops teams that do not fit, where a GPU runs thousands
//! in turn. So an image's team functions are replaced: teams run one after the other on the
//! lane's thread, and libomp runs only the parallel regions inside them.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};

use offsim_process::call::{Variadic, call};
use offsim_process::variadic;
use offsim_runtime::device::Grid;

use super::constants::constant_function;
use super::{distribute, parallel, process};
use crate::protocol::Identity;

pub type Ident = *const c_void;

pub mod libomp {
    use super::Ident;
    offsim_process::libomp_functions! {
        fn __kmpc_global_thread_num(ident: Ident) -> i32;
        fn __kmpc_fork_call(ident: Ident, count: i32, body: usize, argument: usize);
        fn __kmpc_push_num_threads(ident: Ident, thread: i32, count: i32);
        fn __kmpc_barrier(ident: Ident, thread: i32);
        fn omp_get_thread_num() -> i32;
        fn omp_get_num_threads() -> i32;
        fn omp_set_num_threads(count: i32);
        fn omp_get_max_teams() -> i32;
        fn omp_get_teams_thread_limit() -> i32;
    }
}

/// Whether an image has brought in libomp. Kernels that need none start faster without.
static HAS_LIBOMP: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub struct Team {
    number: i32,
    count: i32,
    thread_limit: i32,
    default_threads: i32,
}

impl Team {
    pub fn current() -> Self {
        TEAM.get()
    }

    /// Makes this thread one of the team's workers.
    pub fn enlist(self) {
        TEAM.set(self);
    }
}

thread_local! {
    static TEAM: Cell<Team> = const {
        Cell::new(Team { number: 0, count: 1, thread_limit: i32::MAX, default_threads: 1 })
    };
    /// The clauses of the `teams` construct that comes next; 0 where there is none.
    static CLAUSES: Cell<(i32, i32)> = const { Cell::new((0, 0)) };
    /// The number of teams that the launch asks for, likewise, until the kernel takes it.
    static LAUNCHED_TEAMS: Cell<Option<i32>> = const { Cell::new(None) };
    /// The thread count that libomp has for this thread's regions, unless a kernel has set its own.
    static THREADS: Cell<ThreadSetting> = const { Cell::new(ThreadSetting::Inherited) };
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ThreadSetting {
    /// From the environment, which in a device process holds the device's default.
    Inherited,
    Known(i32),
    Unknown,
}

/// Looks up what the replacements need, if libomp is there.
pub fn find_libomp() {
    if offsim_process::libomp::is_loaded() {
        libomp::find_all();
        distribute::find_all();
        HAS_LIBOMP.store(true, Ordering::Release);
    }
}

/// What replaces an image's import of this name on a device.
pub fn replacement(name: &[u8], identity: &Identity) -> Option<usize> {
    // Fortran calls these names if it has no interface. They take no arguments.
    let name = name.strip_suffix(b"_").filter(|it| !it.starts_with(b"omp_set_")).unwrap_or(name);
    let function = match name {
        b"omp_get_device_num" => return Some(constant_function(identity.number)),
        b"omp_get_num_devices" | b"omp_get_initial_device" => {
            return Some(constant_function(identity.device_count));
        }
        b"omp_is_initial_device" => return Some(constant_function(0)),
        b"omp_get_team_num" => team_number as *const (),
        b"omp_get_num_teams" => team_count as _,
        b"omp_get_thread_limit" => thread_limit as _,
        b"omp_set_num_threads" => set_num_threads as _,
        b"omp_set_num_threads_" => set_num_threads_from_fortran as _,
        b"__kmpc_push_num_teams" => push_num_teams as _,
        b"__kmpc_push_num_teams_51" => push_num_teams_range as _,
        b"__kmpc_fork_teams" => fork_teams_variadic as _,
        _ => return parallel::replacement(name).or_else(|| distribute::replacement(name)),
    };
    Some(function as usize)
}

/// Runs a kernel, on a thread that gets the state in which every kernel starts.
pub fn run_kernel(identity: &Identity, grid: Grid, kernel: impl Fn()) {
    let limit = grid.thread_limit.unwrap_or(u32::MAX).min(identity.max_threads);
    CLAUSES.set((0, 0));
    LAUNCHED_TEAMS.set(Some(grid.teams.unwrap_or(0) as i32));
    join(Team {
        number: 0,
        count: 1,
        thread_limit: limit as i32,
        default_threads: identity.default_threads as i32,
    });
    kernel();
    let first = TEAM.get();
    for number in 1..first.count {
        join(Team { number, ..first });
        kernel();
    }
}

/// Makes the running kernel the first of the launch's teams, unless it is one of them already.
pub fn run_kernel_for_each_team() {
    if let Some(teams) = LAUNCHED_TEAMS.take() {
        join(first_team(teams, 0));
    }
}

/// Of a construct with these clauses; 0 where there is none.
fn first_team(teams: i32, thread_limit: i32) -> Team {
    let outer = TEAM.get();
    // SAFETY: they have no preconditions.
    let (default_teams, default_limit) =
        unsafe { (libomp::omp_get_max_teams(), libomp::omp_get_teams_thread_limit()) };
    if !HAS_LIBOMP.load(Ordering::Acquire) {
        // Those calls have loaded it.
        find_libomp();
    }
    let first_set = |values: [i32; 3]| values.into_iter().find(|&value| value > 0).unwrap_or(1);
    Team {
        number: 0,
        count: first_set([teams, default_teams, 1]),
        thread_limit: first_set([thread_limit, default_limit, i32::MAX]).min(outer.thread_limit),
        ..outer
    }
}

fn join(team: Team) {
    TEAM.set(team);
    let wanted = team.default_threads.min(team.thread_limit);
    // Setting it would start libomp, which takes milliseconds that many kernels can do without.
    let is_set = match THREADS.get() {
        ThreadSetting::Inherited => wanted == team.default_threads && process::is_device_process(),
        setting => setting == ThreadSetting::Known(wanted),
    };
    if !is_set && HAS_LIBOMP.load(Ordering::Acquire) {
        set_num_threads(wanted);
        THREADS.set(ThreadSetting::Known(wanted));
    }
}

pub extern "C" fn team_number() -> i32 {
    TEAM.get().number
}

pub extern "C" fn team_count() -> i32 {
    TEAM.get().count
}

pub extern "C" fn thread_limit() -> i32 {
    TEAM.get().thread_limit
}

extern "C" fn set_num_threads_from_fortran(count: &i32) {
    set_num_threads(*count);
}

extern "C" fn set_num_threads(count: i32) {
    THREADS.set(ThreadSetting::Unknown);
    // SAFETY: it accepts any count.
    unsafe { libomp::omp_set_num_threads(count.min(thread_limit())) }
}

extern "C" fn push_num_teams(_: Ident, _: i32, teams: i32, thread_limit: i32) {
    CLAUSES.set((teams, thread_limit));
}

extern "C" fn push_num_teams_range(_: Ident, _: i32, least: i32, most: i32, thread_limit: i32) {
    CLAUSES.set((least.max(most), thread_limit));
}

variadic!(fork_teams_variadic => fork_teams);

unsafe extern "C" fn fork_teams(ident: Ident, count: i32, body: usize, arguments: &Variadic) {
    let (outer, (teams, limit)) = (TEAM.get(), CLAUSES.take());
    let first = first_team(teams, limit);
    // SAFETY: the compiler passes `count` arguments for `body`, after the two thread numbers.
    unsafe {
        let arguments = arguments.collect(count as usize);
        let (global, local) = (libomp::__kmpc_global_thread_num(ident), 0i32);
        for number in 0..first.count {
            join(Team { number, ..first });
            call(body, &[&raw const global as usize, &raw const local as usize], &arguments);
        }
    }
    join(outer);
}
