//! Runs a test under many schedules.

use std::fmt;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use offsim_sim::Options;

use crate::{Machine, Result};

/// The seeds under which a test failed.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
pub struct FailedSeeds {
    /// Each with its error, or the message of its panic.
    pub failures: Vec<(u64, String)>,
    /// How many seeds were tried.
    pub tried: u64,
}

/// Runs `test` on a new machine for each seed. Seed 0 is the eager schedule, 1 the late one, and
/// the others are random. A test fails by an error, by a panic, or by a kernel's fault that no call
/// returned to it.
///
/// # Panics
/// If there are no seeds, since that would pass without a test.
pub fn explore(
    options: &Options,
    seeds: Range<u64>,
    mut test: impl FnMut(&Machine) -> Result<()>,
) -> std::result::Result<(), FailedSeeds> {
    assert!(!seeds.is_empty(), "there are no seeds to try");
    let tried = seeds.end - seeds.start;
    let failure = |seed| {
        let run = || {
            let machine = Machine::simulated(options.clone().seed(seed))?;
            test(&machine).and_then(|()| machine.require_no_unseen_fault())
        };
        let message = match catch_unwind(AssertUnwindSafe(run)) {
            Ok(outcome) => outcome.err()?.to_string(),
            Err(panic) => offsim_sim::panic_message(&*panic),
        };
        Some((seed, message))
    };
    let failures: Vec<_> = seeds.filter_map(failure).collect();
    if failures.is_empty() { Ok(()) } else { Err(FailedSeeds { failures, tried }) }
}

impl fmt::Display for FailedSeeds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seeds: Vec<_> = self.failures.iter().map(|(seed, _)| seed.to_string()).collect();
        write!(f, "{} of {} seeds failed: {}", seeds.len(), self.tried, seeds.join(", "))?;
        self.failures.first().map_or(Ok(()), |(seed, message)| {
            write!(
                f,
                "\nseed {seed}: {message}\nto repeat it, explore the seeds {seed}..{}",
                seed + 1
            )
        })
    }
}

/// As it is displayed, since a test that returns it shows this.
impl fmt::Debug for FailedSeeds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
