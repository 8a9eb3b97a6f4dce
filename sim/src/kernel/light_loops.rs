//! Decides which loops run on one thread, because waking the others would take longer.
//!
//! A trip count does not tell: 64 iterations can be heavy. So each loop is timed, and goes to one
//! thread only once it has been light.

use std::cell::Cell;
use std::time::Duration;

/// About what it costs to fork and join on a crowded machine.
const LIGHT: Duration = Duration::from_micros(15);
/// A loop's first runs have all threads, so that a test which runs it a few times has them.
const FIRST_RUNS: u32 = 16;
const LOOPS: usize = 64;

/// How a loop is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threads {
    One,
    All,
}

/// What is known of a loop.
#[derive(Clone, Copy)]
pub struct History {
    body: usize,
    /// The trip count that the verdict is about.
    trips: usize,
    was_light: bool,
    /// How many more runs get all threads in any case.
    owed: u32,
}

thread_local! {
    static HISTORIES: [Cell<Option<History>>; LOOPS] = const { [const { Cell::new(None) }; LOOPS] };
}

fn slot_of(body: usize) -> usize {
    body / 16 % LOOPS
}

impl History {
    /// Of the loop with this body, as this thread has seen it.
    pub fn of(body: usize) -> Self {
        let known = HISTORIES.with(|all| all[slot_of(body)].get()).filter(|it| it.body == body);
        known.unwrap_or(Self { body, trips: 0, was_light: false, owed: FIRST_RUNS })
    }

    pub fn threads_for(&self, trips: usize) -> Threads {
        match self.was_light && self.owed == 0 && trips / 2 <= self.trips {
            true => Threads::One,
            false => Threads::All,
        }
    }

    /// Notes a run in which the first thread has worked for `took`.
    pub fn note(self, trips: usize, took: Duration) {
        let owed = match self.threads_for(trips) {
            // Enough runs that their needless forks cost as much as this mistake has.
            Threads::One if took > LIGHT => {
                FIRST_RUNS.saturating_add((took.div_duration_f32(LIGHT) * 4.0) as u32)
            }
            _ => self.owed.saturating_sub(1),
        };
        Self { trips, was_light: took <= LIGHT, owed, ..self }.keep();
    }

    /// Notes that the loop asks about its threads, so it may count on having several.
    pub fn note_question(self) {
        Self { owed: u32::MAX, ..self }.keep();
    }

    fn keep(self) {
        HISTORIES.with(|all| all[slot_of(self.body)].set(Some(self)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BRIEF: Duration = Duration::from_micros(1);
    const LONG: Duration = Duration::from_millis(15);

    /// How many of `count` runs get all threads.
    fn parallel_runs(body: usize, count: usize, trips: usize, took: Duration) -> usize {
        let run = |_: &usize| {
            let history = History::of(body);
            history.note(trips, took);
            history.threads_for(trips) == Threads::All
        };
        (0..count).filter(run).count()
    }

    #[test]
    fn time_decides_and_not_the_trip_count() {
        assert_eq!(parallel_runs(0x100, 100, 64, LONG), 100);
        assert_eq!(parallel_runs(0x200, 100, 100_000, BRIEF), FIRST_RUNS as usize);
    }

    #[test]
    fn a_light_loop_that_grows_gets_all_threads_at_once() {
        parallel_runs(0x100, 100, 64, BRIEF);
        assert_eq!(parallel_runs(0x100, 10, 6400, LONG), 10);
    }

    #[test]
    fn a_loop_that_is_heavy_now_and_then_is_misjudged_once() {
        parallel_runs(0x100, 100, 64, BRIEF);
        let round = |_| {
            let heavy = parallel_runs(0x100, 1, 64, LONG);
            parallel_runs(0x100, 100, 64, BRIEF);
            heavy
        };
        assert_eq!((0..20).map(round).sum::<usize>(), 19);
    }
}
