//! Counts what a run has checked, reached and left out.

use std::collections::BTreeMap;

use offsim_reference::{Answer, Features, Situation};

use crate::check::also_checked_by;
use crate::{Invariant, Omission, Plan, Role, Run};

/// What has been asked of one subject.
#[derive(Clone, Debug)]
pub struct Tally {
    /// Those that were run.
    pub scenarios: u64,
    /// Their own operations that were performed, without checks and reruns.
    pub operations: u64,
    /// What was left out, by its reason.
    pub omitted: BTreeMap<Omission, u64>,
    checks: [u64; Invariant::ALL.len()],
    failures: [u64; Invariant::ALL.len()],
    reached: [u64; Situation::ALL.len()],
}

impl Default for Tally {
    fn default() -> Self {
        let omitted = BTreeMap::new();
        Self {
            scenarios: 0,
            operations: 0,
            omitted,
            checks: [0; _],
            failures: [0; _],
            reached: [0; _],
        }
    }
}

impl Tally {
    /// Counts a run on a subject with these features.
    pub fn add(&mut self, plan: &Plan, run: &Run, features: Features) {
        plan.omitted.iter().for_each(|&(_, why)| *self.omitted.entry(why).or_default() += 1);
        let performed = if run.reruns > 0 { &plan.steps } else { &plan.steps[..run.answers.len()] };
        if performed.is_empty() {
            return;
        }
        self.scenarios += 1;
        self.checks[Invariant::Survival as usize] += 1;
        self.checks[Invariant::OrderingSchedules as usize] += run.reruns as u64;
        for step in performed {
            // That a call returns says nothing yet of what it has done.
            let is_evidence = step.expected != Answer::Done
                || matches!(step.invariant, Invariant::MemoryLifetime | Invariant::AccessibleProbe);
            self.checks[step.invariant as usize] += u64::from(is_evidence);
            also_checked_by(step, features)
                .into_iter()
                .for_each(|it| self.checks[it as usize] += 1);
            if let Role::Operation(_) = step.role {
                self.operations += 1;
                step.situations.iter().for_each(|it| self.reached[it as usize] += 1);
            }
        }
        run.divergence.iter().for_each(|it| self.failures[it.invariant as usize] += 1);
    }

    /// The answers that were held to an invariant; for two of them, the scenarios and the reruns.
    pub fn checks(&self, invariant: Invariant) -> u64 {
        self.checks[invariant as usize]
    }

    /// The scenarios that broke it first.
    pub fn failures(&self, invariant: Invariant) -> u64 {
        self.failures[invariant as usize]
    }

    /// All scenarios that failed.
    pub fn failed(&self) -> u64 {
        self.failures.iter().sum()
    }

    /// The scenarios' own operations that were in a situation.
    pub fn reached(&self, situation: Situation) -> u64 {
        self.reached[situation as usize]
    }
}
