//! Scenarios a second on one thread, as `offsim conform` runs them, and where the time goes.

use std::hint::black_box;
use std::time::{Duration, Instant};

use offsim_conformance::generate::{Focus, Scenarios};
use offsim_conformance::subject::{Direct, Simulated};
use offsim_conformance::{Campaign, Entrant, Plan, Spec};

const CASES: u64 = 20_000;

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}

fn main() {
    let campaign = Campaign { cases: CASES, ..Campaign::default() };
    println!(
        "{:<14}{:>13}{:>12}{:>12}{:>10}{:>12}",
        "device", "scenarios/s", "operations", "generating", "planning", "performing"
    );
    for profile in Spec::built_in() {
        let mut entrants = [Entrant::Live(Box::new(Direct::new(Simulated(profile))))];
        let (traits, known) = (entrants[0].identity().traits, &campaign.known);
        let scenarios = Scenarios { traits, known, focus: Focus::Everything };
        let ((), generating) =
            timed(|| (0..CASES).for_each(|case| _ = black_box(scenarios.case(0, case))));
        let ((), both) = timed(|| {
            (0..CASES)
                .for_each(|case| _ = black_box(Plan::new(&scenarios.case(0, case), traits, known)))
        });
        let (outcome, whole) =
            timed(|| campaign.run(&mut entrants, |_, _, _| Ok(())).expect("the simulator starts"));
        assert!(!outcome.has_failures());

        let share = |part: Duration| format!("{:.0}%", 100.0 * part.div_duration_f64(whole));
        println!(
            "{:<14}{:>13.0}{:>12.1}{:>12}{:>10}{:>12}",
            entrants[0].identity().name,
            CASES as f64 / whole.as_secs_f64(),
            outcome.tested[0].tally.operations as f64 / CASES as f64,
            share(generating),
            share(both.saturating_sub(generating)),
            share(whole.saturating_sub(both)),
        );
    }
}
