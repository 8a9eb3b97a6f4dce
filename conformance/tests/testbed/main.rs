//! The testbed passes what is right, reaches what it claims to, and catches what is planted.

mod coverage;
mod files;
mod planted;

use offsim_conformance::reference::Scenario;
use offsim_conformance::subject::{Direct, Simulated};
use offsim_conformance::{Campaign, Entrant, Outcome, Subject};
use offsim_sim::Profile;

fn simulated(profile: Profile) -> Direct {
    Direct::new(Simulated(profile))
}

fn live(subject: impl Subject + 'static) -> Entrant {
    Entrant::Live(Box::new(subject))
}

fn run<const N: usize>(campaign: &Campaign, mut entrants: [Entrant; N]) -> Outcome {
    campaign.run(&mut entrants, |_, _, _| Ok(())).unwrap()
}

fn few(cases: u64) -> Campaign {
    Campaign { cases, ..Campaign::default() }
}

fn scenario(body: &str) -> Scenario {
    format!("offsim scenario 1\n{body}").parse().unwrap()
}

#[track_caller]
fn assert_passes(outcome: &Outcome) {
    for tested in &outcome.tested {
        if let Some(failure) = tested.failures.first() {
            panic!(
                "{}",
                offsim_conformance::report::explanation(failure, &[&tested.identity.name])
            );
        }
    }
}
