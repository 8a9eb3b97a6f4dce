//! Stand-ins for libomp's forks. The barrier that ends a region is no call of the program's, so the
//! body is wrapped.

use std::sync::atomic::{AtomicBool, Ordering};

use offsim_process::call::{Variadic, call};
use offsim_process::variadic;
use offsim_watch::race::Team;

use super::{change_host, ordering, this_thread};
use crate::libomp::{self, Ident};

struct Region<'a> {
    body: usize,
    arguments: Vec<usize>,
    team: Option<&'a Team>,
    has_begun: AtomicBool,
}

impl<'a> Region<'a> {
    fn new(body: usize, arguments: Vec<usize>, team: Option<&'a Team>) -> Self {
        Self { body, arguments, team, has_begun: AtomicBool::new(false) }
    }

    fn id(&self) -> usize {
        std::ptr::from_ref(self) as usize
    }
}

/// # Safety
/// libomp calls it in place of the region's body.
unsafe extern "C" fn run_body(thread: *mut i32, place: *mut i32, region: &Region<'_>) {
    // SAFETY: this is the call that libomp would have made.
    ordering::run_member(region.team, || unsafe {
        call(region.body, &[thread as usize, place as usize], &region.arguments);
    });
}

variadic!(pub fork => fork_with);

unsafe extern "C" fn fork_with(ident: *const Ident, count: i32, body: usize, arguments: &Variadic) {
    unsafe extern "C" fn run(thread: *mut i32, place: *mut i32, region: &Region<'_>) {
        // SAFETY: they have no preconditions.
        let (size, level) =
            unsafe { (libomp::omp_get_num_threads() as usize, libomp::omp_get_level()) };
        let if_first = || (!region.has_begun.swap(true, Ordering::Relaxed)).then_some(size);
        change_host(|host| host.join_team(this_thread(), if_first()));
        // SAFETY: libomp's own arguments.
        unsafe { run_body(thread, place, region) };
        change_host(|host| host.await_team(this_thread(), region.id(), level));
    }
    // SAFETY: the caller passes `count` arguments, and the region outlives the fork.
    unsafe {
        let arguments = arguments.collect(count as usize);
        // libomp's own helper team lasts as long as the process, and runs none of the program.
        if ident.is_null() {
            return call(libomp::fork_call_address(), &[0, count as usize, body], &arguments);
        }
        ordering::fork(body, |team| {
            let region = Region::new(body, arguments, team);
            libomp::__kmpc_fork_call(ident, 1, run as *const () as usize, region.id());
            change_host(|host| host.end_region(region.id()));
        });
    }
}

variadic!(pub fork_teams => fork_teams_with);

unsafe extern "C" fn fork_teams_with(
    ident: *const Ident,
    count: i32,
    body: usize,
    arguments: &Variadic,
) {
    // SAFETY: as for a parallel region.
    ordering::fork(body, |team| unsafe {
        let region = Region::new(body, arguments.collect(count as usize), team);
        libomp::__kmpc_fork_teams(ident, 1, run_body as *const () as usize, region.id());
    });
}
