//! Chooses how many teams and threads a kernel gets.

use offsim_gpu::openmp::{KernelEnvironment, Mode, positive};
use offsim_runtime::device::{DeviceError, Grid, Result};

use crate::Limits;

const DEFAULT_WARPS: u32 = 4;
/// Enough teams to keep a compute unit busy. More would only take turns.
const TEAMS_PER_UNIT: u32 = 16;

/// A launch, in one dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Shape {
    pub teams: u32,
    pub threads: u32,
}

impl Shape {
    /// For constructors and destructors.
    pub(crate) const SINGLE: Self = Self { teams: 1, threads: 1 };

    /// `limits.max_threads` is the kernel's own. One that is not OpenMP's has no environment.
    pub(crate) fn choose(
        grid: Grid,
        environment: Option<KernelEnvironment>,
        limits: Limits,
    ) -> Result<Self> {
        let environment = environment.unwrap_or_default();
        let unknown =
            || DeviceError::Unsupported(format!("a kernel of execution mode {}", environment.mode));
        let mode = environment.mode().ok_or_else(unknown)?;
        let usual =
            (DEFAULT_WARPS * limits.warp_size).max(positive(environment.min_threads).unwrap_or(0));
        let serial_warp = if mode == Mode::Generic { limits.warp_size } else { 0 };
        let threads = grid.thread_limit.map_or(usual, |limit| limit.saturating_add(serial_warp));
        let threads = threads
            .min(environment.thread_limit().unwrap_or(u32::MAX))
            .clamp(1, limits.max_threads.max(1));

        let busy = u64::from(TEAMS_PER_UNIT * limits.compute_units);
        let teams = match (grid.teams, mode, grid.trip_count) {
            (_, Mode::NoLoop, trips) => trips.unwrap_or(1).div_ceil(threads.into()),
            (Some(teams), ..) => teams.into(),
            (None, Mode::Bare, _) => 1,
            (None, Mode::Spmd, Some(trips)) => trips.div_ceil(threads.into()).min(busy),
            (None, _, trips) => trips.unwrap_or(busy).min(busy),
        };
        if mode == Mode::NoLoop && teams > limits.max_teams.into() {
            return Err(DeviceError::Unsupported(format!(
                "a loop that needs {teams} teams at once"
            )));
        }
        let most = positive(environment.max_teams).unwrap_or(u32::MAX).min(limits.max_teams);
        Ok(Self { teams: teams.clamp(1, most.max(1).into()) as u32, threads })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Limits = Limits {
        warp_size: 32,
        max_threads: 1024,
        max_teams: 5000,
        compute_units: 10,
        warps_per_unit: 64,
        clock_rate: 0,
    };

    fn choose(
        mode: u8,
        max_threads: i32,
        teams: u32,
        threads: u32,
        trips: u64,
    ) -> Option<(u32, u32)> {
        let grid = Grid {
            teams: Some(teams).filter(|&it| it > 0),
            thread_limit: Some(threads).filter(|&it| it > 0),
            trip_count: Some(trips).filter(|&it| it > 0),
        };
        let environment = KernelEnvironment { mode, max_threads, ..Default::default() };
        Shape::choose(grid, Some(environment), LIMITS).ok().map(|it| (it.teams, it.threads))
    }

    #[test]
    fn clauses_are_kept_within_the_limits_of_the_kernel_and_the_gpu() {
        assert_eq!(choose(2, 0, 3, 64, 1 << 20), Some((3, 64)));
        assert_eq!(choose(2, 0, 9999, 9999, 0), Some((5000, 1024)));
        assert_eq!(choose(2, 96, 1, 0, 0), Some((1, 96)));
    }

    #[test]
    fn only_a_generic_kernel_gets_a_warp_for_its_serial_parts() {
        assert_eq!([1, 2, 3].map(|mode| choose(mode, 0, 1, 64, 0).unwrap().1), [96, 64, 64]);
        assert_eq!(choose(1, 0, 1, u32::MAX, 0), Some((1, 1024)));
    }

    #[test]
    fn teams_cover_the_loop_or_fill_the_gpu() {
        assert_eq!(
            [129, 1 << 20, 0].map(|trips| choose(2, 0, 0, 0, trips).unwrap().0),
            [2, 160, 160]
        );
        assert_eq!([129, 1 << 20].map(|trips| choose(3, 0, 0, 0, trips).unwrap().0), [129, 160]);
        assert_eq!(
            [128_001, 1 << 20].map(|trips| choose(6, 0, 7, 0, trips)),
            [Some((1001, 128)), None]
        );
        assert_eq!([0, 9].map(|mode| choose(mode, 0, 0, 0, 500)), [Some((1, 128)), None]);
    }
}
