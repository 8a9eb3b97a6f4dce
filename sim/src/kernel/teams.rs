//! Teams and thread counts as a GPU has them.
//!
//! libomp gives each team a thread and drops teams that do not fit, where a GPU runs thousands
//! in turn. So an image's team functions are replaced: teams run one after the other on the
//! lane's thread, and libomp runs only the parallel regions inside them.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};

use offsim_runtime::device::Grid;

use offsim_process::call::{Variadic, call};
use offsim_process::variadic;

use super::constants::constant_function;
use super::faults::{self, Assignment};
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
struct Team {
    number: i32,
    count: i32,
    thread_limit: i32,
    default_threads: i32,
}

thread_local! {
    static TEAM: Cell<Team> = const {
        Cell::new(Team { number: 0, count: 1, thread_limit: i32::MAX, default_threads: 1 })
    };
    /// The clauses of the `teams` construct that comes next; 0 where there is none.
    static CLAUSES: Cell<(i32, i32)> = const { Cell::new((0, 0)) };
    /// The number of teams that the launch asks for, likewise, until the kernel takes it.
    static LAUNCHED_TEAMS: Cell<Option<i32>> = const { Cell::new(None) };
}

/// Looks up what the replacements need, if libomp is there.
pub fn find_libomp() {
    if offsim_process::libomp::is_loaded() {
        libomp::find_all();
        for symbol in [&INIT_4, &INIT_4U, &INIT_8, &INIT_8U] {
            symbol.find();
        }
        if !HAS_LIBOMP.swap(true, Ordering::AcqRel) && super::process::is_device_process() {
            // SAFETY: it has no preconditions. It makes libomp start up, and write its marker.
            unsafe { libomp::omp_get_max_teams() };
            offsim_process::libomp::remove_registration_file();
        }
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
        b"__kmpc_push_num_threads" => push_num_threads as _,
        b"__kmpc_push_num_teams" => push_num_teams as _,
        b"__kmpc_push_num_teams_51" => push_num_teams_range as _,
        b"__kmpc_fork_teams" => fork_teams_variadic as _,
        b"__kmpc_fork_call" => fork_call_variadic as _,
        b"__kmpc_for_static_init_4" => static_init_4 as _,
        b"__kmpc_for_static_init_4u" => static_init_4u as _,
        b"__kmpc_for_static_init_8" => static_init_8 as _,
        b"__kmpc_for_static_init_8u" => static_init_8u as _,
        _ => return None,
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
    if HAS_LIBOMP.load(Ordering::Acquire) {
        set_num_threads(team.default_threads);
    }
}

pub extern "C" fn team_number() -> i32 {
    TEAM.get().number
}

pub extern "C" fn team_count() -> i32 {
    TEAM.get().count
}

extern "C" fn thread_limit() -> i32 {
    TEAM.get().thread_limit
}

extern "C" fn set_num_threads(count: i32) {
    // SAFETY: it accepts any count.
    unsafe { libomp::omp_set_num_threads(count.min(thread_limit())) }
}

pub unsafe extern "C" fn push_num_threads(ident: Ident, thread: i32, count: i32) {
    // SAFETY: the kernel's own arguments, with a count that is no larger.
    unsafe { libomp::__kmpc_push_num_threads(ident, thread, count.min(thread_limit())) }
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

struct Fork {
    team: Team,
    assignment: Option<Assignment>,
    body: usize,
    arguments: Vec<usize>,
}

variadic!(fork_call_variadic => fork_call);

unsafe extern "C" fn fork_call(ident: Ident, count: i32, body: usize, arguments: &Variadic) {
    // SAFETY: the compiler passes `count` arguments for `body`.
    unsafe { fork(ident, body, arguments.collect(count as usize)) }
}

/// Runs a parallel region of the current team.
///
/// # Safety
/// `body` takes these arguments, after the two thread numbers.
pub unsafe fn fork(ident: Ident, body: usize, arguments: Vec<usize>) {
    unsafe extern "C" fn work(global: usize, local: usize, fork: &Fork) {
        // Both stay set, for the tasks that run at the region's closing barrier.
        TEAM.set(fork.team);
        fork.assignment.into_iter().for_each(faults::assign);
        // SAFETY: the compiler made `body` for these arguments.
        unsafe { call(fork.body, &[global, local], &fork.arguments) };
    }
    // SAFETY: as this function requires, and `fork` outlives the region.
    unsafe {
        let fork = Fork {
            team: TEAM.get(),
            assignment: faults::assignment().map(Assignment::for_this_kernel),
            body,
            arguments,
        };
        libomp::__kmpc_fork_call(ident, 1, work as *const () as usize, &raw const fork as usize);
    }
}

/// One team's iterations of a `distribute` loop: inclusive bounds, repeated at a stride.
#[derive(Debug, PartialEq, Eq)]
struct Share {
    lower: i128,
    upper: i128,
    stride: i128,
    has_last: bool,
}

fn share(
    lower: i128,
    upper: i128,
    step: i128,
    chunk: Option<i128>,
    team: i128,
    teams: i128,
) -> Share {
    let trips = if (upper - lower) * step < 0 { 0 } else { (upper - lower) / step + 1 };
    let (first, len, stride, last_team) = match chunk {
        Some(chunk) => {
            let chunk = chunk.clamp(1, trips.max(1));
            let chunks = (trips + chunk - 1) / chunk;
            (team * chunk, chunk, chunk * teams.min(chunks), (chunks - 1) % teams)
        }
        None => {
            let (each, extra) = (trips / teams, trips % teams);
            (
                team * each + team.min(extra),
                each + i128::from(team < extra),
                trips,
                teams.min(trips) - 1,
            )
        }
    };
    let (first, len) = if first < trips { (first, len) } else { (trips, 0) };
    Share {
        lower: lower + first * step,
        upper: lower + (first + len - 1) * step,
        stride: stride.max(1) * step,
        has_last: team == last_team && trips > 0,
    }
}

const DISTRIBUTE_CHUNKED: i32 = 91;
const DISTRIBUTE: i32 = 92;
const SCHEDULE_MODIFIERS: i32 = 3 << 29;

macro_rules! static_init {
    ($name:ident, $symbol:ident = $real:literal, $index:ty, $signed:ty) => {
        static $symbol: offsim_process::libomp::Symbol = offsim_process::libomp::Symbol::new($real);

        unsafe extern "C" fn $name(
            ident: Ident,
            thread: i32,
            schedule: i32,
            last: *mut i32,
            lower: *mut $index,
            upper: *mut $index,
            stride: *mut $signed,
            step: $signed,
            chunk: $signed,
        ) {
            type Real = unsafe extern "C" fn(
                Ident,
                i32,
                i32,
                *mut i32,
                *mut $index,
                *mut $index,
                *mut $signed,
                $signed,
                $signed,
            );
            // SAFETY: the compiler passes valid pointers, and libomp's function has this type.
            unsafe {
                let chunk = match schedule & !SCHEDULE_MODIFIERS {
                    DISTRIBUTE_CHUNKED => Some(chunk.into()),
                    DISTRIBUTE => None,
                    _ => {
                        let real: Real = std::mem::transmute($symbol.get());
                        return real(
                            ident, thread, schedule, last, lower, upper, stride, step, chunk,
                        );
                    }
                };
                let Team { number, count, .. } = TEAM.get();
                let share = share(
                    (*lower).into(),
                    (*upper).into(),
                    step.into(),
                    chunk,
                    number.into(),
                    count.into(),
                );
                (*lower, *upper, *stride) =
                    (share.lower as $index, share.upper as $index, share.stride as $signed);
                *last = share.has_last.into();
            }
        }
    };
}

static_init!(static_init_4, INIT_4 = c"__kmpc_for_static_init_4", i32, i32);
static_init!(static_init_4u, INIT_4U = c"__kmpc_for_static_init_4u", u32, i32);
static_init!(static_init_8, INIT_8 = c"__kmpc_for_static_init_8", i64, i64);
static_init!(static_init_8u, INIT_8U = c"__kmpc_for_static_init_8u", u64, i64);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_teams_run_each_iteration_once() {
        for (trips, teams) in (0..20).flat_map(|trips| (1..8).map(move |teams| (trips, teams))) {
            for chunk in [None, Some(1), Some(3), Some(50)] {
                let (mut ran, mut lasts) = (Vec::new(), 0);
                for team in 0..teams {
                    let Share { mut lower, mut upper, stride, has_last } =
                        share(0, trips - 1, 1, chunk, team, teams);
                    let before = ran.len();
                    // The loop that clang generates.
                    while lower <= upper.min(trips - 1) {
                        ran.extend(lower..=upper.min(trips - 1));
                        (lower, upper) = (lower + stride, upper + stride);
                    }
                    assert_eq!(has_last, ran[before..].contains(&(trips - 1)));
                    lasts += i128::from(has_last);
                }
                ran.sort_unstable();
                assert_eq!(
                    (ran, lasts),
                    ((0..trips).collect(), trips.min(1)),
                    "{teams} teams, chunk {chunk:?}"
                );
            }
        }
    }
}
