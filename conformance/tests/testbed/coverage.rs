//! offsim's runtime keeps every invariant, and the generator leaves nothing unexercised.

use offsim_conformance::generate::{Focus, Scenarios};
use offsim_conformance::reference::{Op, Situation, Transfer};
use offsim_conformance::*;
use offsim_sim::{Availability, PoolKind, Profile};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::*;

#[test]
fn default_settings_reach_every_situation_and_check_every_invariant() {
    for profile in [Profile::cuda(), Profile::hsa_apu()] {
        let outcome = run(&Campaign::default(), [live(simulated(profile))]);
        assert_passes(&outcome);
        let tally = &outcome.tested[0].tally;
        let unreached: Vec<_> =
            Situation::ALL.iter().filter(|&&it| tally.reached(it) == 0).collect();
        let unchecked: Vec<_> =
            Invariant::ALL.iter().filter(|&&it| tally.checks(it) == 0).collect();
        assert_eq!((unreached, unchecked), (vec![], vec![]));
        assert!(
            (48..=52).contains(&(tally.operations / tally.scenarios)) && tally.omitted.is_empty()
        );
    }
}

#[test]
fn every_alignment_is_filled_with_every_small_length_both_ways() {
    let known = Known::default();
    let scenarios = Scenarios {
        traits: simulated(Profile::cuda()).identity().traits,
        known: &known,
        focus: Focus::Everything,
    };
    let mut seen = std::collections::BTreeSet::new();
    for case in 0..16 {
        for step in Plan::new(&scenarios.case(9, case), scenarios.traits, &known).operations() {
            if let Op::Transfer(Transfer::Fill { to, len, .. }, stream) = step.op {
                seen.insert((to.spot.offset, len, stream.is_some()));
            }
        }
    }
    assert_eq!(seen.len(), 8 * 21 * 2);
}

#[test]
fn a_profile_with_less_is_tested_on_the_rest_and_says_what_was_left_out() {
    let mut profile = Profile::cuda();
    (profile.peer_access, profile.unified_memory) = (Availability::Never, Availability::Never);
    (profile.pools, profile.alignment) = (vec![PoolKind::DeviceCoarse], 16);
    let outcome = run(&few(150), [live(simulated(profile))]);
    assert_passes(&outcome);
    insta::assert_snapshot!(report::summary(&outcome.tested[0]));
}

#[test]
fn two_profiles_differ_only_as_they_declare() {
    let comparison = |other: Profile| {
        let outcome = run(&few(100), [live(simulated(Profile::cuda())), live(simulated(other))]);
        assert_passes(&outcome);
        let Comparison { same, declared } = outcome.comparison.unwrap();
        assert!(same > 4500 && same + declared <= outcome.tested[0].tally.operations);
        declared
    };
    let mut open = Profile::cuda();
    open.peer_access = Availability::Always;
    assert_eq!(comparison(Profile::hsa()), 0);
    assert!(comparison(Profile::cuda_hmm()) > 0 && comparison(open) > 0);
}

#[test]
fn shards_share_out_the_cases() {
    let numbers = |shard: &str| {
        let (campaign, mut numbers) =
            (Campaign { shard: shard.parse().unwrap(), ..few(7) }, Vec::new());
        let note = |number, _: &Plan, _: &Run| {
            numbers.push(number);
            Ok(())
        };
        campaign.run(&mut [live(simulated(Profile::cuda()))], note).unwrap();
        numbers
    };
    assert_eq!(["1/3", "2/3", "3/3", "9/9"].map(numbers), [&[0, 3, 6][..], &[1, 4], &[2, 5], &[]]);
    for bad in ["0/3", "4/3", "1/0", "3", "a/b", "-1/2"] {
        assert!(bad.parse::<Shard>().is_err(), "{bad}");
    }
}

/// As a user's own property test would use the strategy.
#[test]
fn a_mapping_scenario_prints_as_itself_and_gives_everything_back() {
    let (subject, known) = (std::cell::RefCell::new(simulated(Profile::hsa())), Known::default());
    let traits = subject.borrow().identity().traits;
    let config = Config {
        rng_seed: RngSeed::Fixed(1),
        cases: 300,
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(
        &Scenarios { traits, known: &known, focus: Focus::Mapping },
        |scenario| {
            prop_assert_eq!(scenario.to_string().parse(), Ok(scenario.clone()));
            let (plan, run) =
                try_scenario(&mut *subject.borrow_mut(), &scenario, traits.features, &known)
                    .unwrap();
            prop_assert_eq!((run.divergence, plan.is_tidy), (None, true));
            Ok(())
        },
    );
    outcome.unwrap();
}

/// A seed and a case number in a bug report mean the same on every machine.
#[test]
fn a_case_keeps_its_trace() {
    let (mut subject, known) = (simulated(Profile::cuda()), Known::default());
    let traits = subject.identity().traits;
    let scenario = Scenarios { traits, known: &known, focus: Focus::Everything }.case(0, 18);
    let (plan, run) = try_scenario(&mut subject, &scenario, traits.features, &known).unwrap();
    insta::assert_snapshot!(report::trace(&plan, &run.answers, report::Detail::Operations));
}
