//! Runs many scenarios on one subject, or the same ones on two, and shrinks those that fail.

use std::collections::BTreeMap;
use std::str::FromStr;

use offsim_reference::{Answer, Features, Op, Scenario, Traits};

use crate::generate::{Focus, Scenarios};
use crate::shrink::shrink;
use crate::subject::Identity;
use crate::{
    Error, Failure, Known, Plan, RecordedCase, Recording, Result, Role, Run, Step, Subject, Tally,
    try_scenario,
};

/// Each failure costs a new process or machine, and by then the first ones need mending.
const MOST_FAILURES: u64 = 200;

/// The share of a run that one job takes: every `of`th case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    /// Counted from 1.
    number: u64,
    of: u64,
}

impl Shard {
    /// All cases.
    pub const WHOLE: Self = Self { number: 1, of: 1 };

    fn of_cases(self, cases: u64) -> impl ExactSizeIterator<Item = usize> {
        (self.number as usize - 1..cases as usize).step_by(self.of as usize)
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let parse = |(number, of): (&str, &str)| {
            Some(Self { number: number.trim().parse().ok()?, of: of.trim().parse().ok()? })
        };
        let shard =
            text.split_once('/').and_then(parse).filter(|it| (1..=it.of).contains(&it.number));
        shard.ok_or_else(|| "a shard is K/N, with K from 1 to N, such as 2/4".into())
    }
}

impl std::fmt::Display for Shard {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.number, self.of)
    }
}

/// One side of a run.
pub enum Entrant {
    /// It is asked now.
    Live(Box<dyn Subject>),
    /// It was asked before. Its scenarios are the run's.
    Recorded(Recording),
}

impl Entrant {
    /// The subject's.
    pub fn identity(&self) -> &Identity {
        match self {
            Self::Live(subject) => subject.identity(),
            Self::Recorded(recording) => &recording.identity,
        }
    }

    fn recording(&self) -> Option<&Recording> {
        if let Self::Recorded(recording) = self { Some(recording) } else { None }
    }
}

/// What to run.
#[derive(Clone, Debug)]
pub struct Campaign {
    /// How many scenarios, over all shards.
    pub cases: u64,
    /// Decides which.
    pub seed: u64,
    /// This run's share of them.
    pub shard: Shard,
    /// What to leave out.
    pub known: Known,
}

impl Default for Campaign {
    fn default() -> Self {
        Self { cases: 1000, seed: 0, shard: Shard::WHOLE, known: Known::default() }
    }
}

/// How a run went.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// One for each entrant.
    pub tested: Vec<Tested>,
    /// Of two entrants.
    pub comparison: Option<Comparison>,
    /// The cases that were not run, after too many failures, or one that is a hang or breaks the device.
    pub cases_left: usize,
    /// The indices of the known differences whose witnesses now pass on every live entrant.
    pub outdated: Vec<usize>,
}

/// How one entrant did.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Tested {
    /// With the traits that it was held to.
    pub identity: Identity,
    pub is_recorded: bool,
    pub tally: Tally,
    /// The first for each invariant.
    pub failures: Vec<Failure>,
}

/// The operations that two entrants have both answered rightly.
#[derive(Clone, Copy, Debug, Default)]
pub struct Comparison {
    /// With the same answer.
    pub same: u64,
    /// With answers that differ as their traits do.
    pub declared: u64,
}

impl Outcome {
    /// Whether any entrant broke an invariant.
    pub fn has_failures(&self) -> bool {
        self.tested.iter().any(|tested| !tested.failures.is_empty())
    }
}

impl Campaign {
    /// The indices of the cases that it runs on these entrants.
    pub fn indices(&self, entrants: &[Entrant]) -> impl ExactSizeIterator<Item = usize> + use<> {
        let recorded = entrants.iter().find_map(Entrant::recording);
        self.shard.of_cases(recorded.map_or(self.cases, |it| it.cases.len() as u64))
    }

    /// Runs each case on each of one or two entrants. `observe` then gets its number, and what the first
    /// entrant made of it.
    pub fn run(
        &self,
        entrants: &mut [Entrant],
        mut observe: impl FnMut(u64, &Plan, &Run) -> Result<()>,
    ) -> Result<Outcome> {
        let common = entrants.iter().map(|it| it.identity().traits).reduce(Traits::common);
        let common = common.ok_or(Error("there is nothing to test".into()))?;
        let scenarios = Scenarios { traits: common, known: &self.known, focus: Focus::Everything };
        let mut outcome = Outcome {
            tested: entrants.iter().map(|entrant| Tested::new(entrant, common)).collect(),
            comparison: (entrants.len() == 2).then(Comparison::default),
            cases_left: 0,
            outdated: Vec::new(),
        };

        if let [Entrant::Recorded(first), Entrant::Recorded(second)] = entrants
            && (first.cases.len() != second.cases.len()
                || !first.cases.iter().zip(&second.cases).all(|(a, b)| a.is_same_as(b)))
        {
            let why =
                "the two recordings are of different scenarios; check each with `offsim conform`";
            return Err(Error(why.into()));
        }

        let mut indices = self.indices(entrants);
        for index in indices.by_ref() {
            let (number, scenario) = match entrants.iter().find_map(Entrant::recording) {
                Some(recording) => {
                    (recording.cases[index].number, recording.cases[index].plan.scenario())
                }
                None => (index as u64, scenarios.case(self.seed, index as u64)),
            };
            let runs =
                match self.run_case(entrants, &mut outcome.tested, (index, number), &scenario) {
                    Ok(runs) => runs,
                    // A failure can leave a device unusable, and is still the news.
                    Err(_)
                        if outcome
                            .tested
                            .iter()
                            .any(|it| !it.is_recorded && !it.failures.is_empty()) =>
                    {
                        outcome.cases_left += 1;
                        break;
                    }
                    Err(error) => return Err(error),
                };
            observe(number, &runs[0].0, &runs[0].1)?;
            if let (Some(comparison), [first, second]) = (&mut outcome.comparison, &runs[..]) {
                comparison.add(first, second);
            }
            let must_stop = |(side, (_, run)): (&Tested, &(Plan, Run))| {
                !side.is_recorded
                    && (run.answers.last() == Some(&Answer::Hung)
                        || side.tally.failed() >= MOST_FAILURES)
            };
            if outcome.tested.iter().zip(&runs).any(must_stop) {
                break;
            }
        }
        outcome.cases_left += indices.len()
            + entrants.iter().find_map(Entrant::recording).map_or(0, |it| it.cases_left);
        outcome.outdated = self.outdated(entrants);
        Ok(outcome)
    }

    /// Gives each entrant's plan and run.
    fn run_case(
        &self,
        entrants: &mut [Entrant],
        tested: &mut [Tested],
        (index, number): (usize, u64),
        scenario: &Scenario,
    ) -> Result<Vec<(Plan, Run)>> {
        let mut runs = Vec::new();
        for side in 0..entrants.len() {
            let features = tested[side].identity.traits.features;
            let (plan, run) = match &mut entrants[side] {
                Entrant::Live(subject) => {
                    try_scenario(&mut **subject, scenario, features, &self.known)?
                }
                Entrant::Recorded(recording) => self.judge_recorded(&recording.cases[index])?,
            };
            tested[side].tally.add(&plan, &run, features);
            if let Some(divergence) = &run.divergence
                && tested[side].tally.failures(divergence.invariant) == 1
            {
                let failure = self.investigate(
                    entrants,
                    tested,
                    side,
                    Failure::new(number, &plan, divergence),
                );
                tested[side].failures.push(failure);
            }
            runs.push((plan, run));
        }
        Ok(runs)
    }

    /// What was recorded cannot be left out, and a recorded case ends at its first wrong answer.
    fn judge_recorded(&self, case: &RecordedCase) -> Result<(Plan, Run)> {
        let run = case.judge();
        let is_known = |step: &&Step| self.known.covering(step.situations).is_some();
        let suspect = run.divergence.as_ref().and_then(|wrong| {
            let (earlier, wrong) = (&case.plan.steps[..wrong.step], &case.plan.steps[wrong.step]);
            earlier
                .iter()
                .filter(|step| !matches!(step.op, Op::Query(_)))
                .chain([wrong])
                .find(is_known)
        });
        match suspect {
            None => Ok((case.plan.clone(), run)),
            Some(step) => Err(Error(format!(
                "recorded case {} goes wrong, perhaps by the known difference in `{}`; record it again with --known",
                case.number, step.op
            ))),
        }
    }

    /// Runs one scenario, and shrinks it if it fails.
    pub fn try_one(
        &self,
        subject: &mut dyn Subject,
        scenario: &Scenario,
    ) -> Result<Option<Failure>> {
        let traits = subject.identity().traits;
        let (plan, run) = try_scenario(subject, scenario, traits.features, &self.known)?;
        Ok(run
            .divergence
            .map(|it| shrink(subject, traits.features, &self.known, Failure::new(0, &plan, &it))))
    }

    /// Shrinks a failure of one side, and asks the other about it.
    fn investigate(
        &self,
        entrants: &mut [Entrant],
        tested: &[Tested],
        side: usize,
        mut failure: Failure,
    ) -> Failure {
        let features = |side: usize| tested[side].identity.traits.features;
        if let Entrant::Live(subject) = &mut entrants[side] {
            failure = shrink(&mut **subject, features(side), &self.known, failure);
        }
        if let [_, _] = entrants
            && let Entrant::Live(other) = &mut entrants[1 - side]
            && let Ok((plan, run)) = try_scenario(
                &mut **other,
                &failure.plan.scenario(),
                features(1 - side),
                &self.known,
            )
        {
            let (steps, wrong) = (&failure.plan.steps, failure.divergence.step);
            let is_same =
                |step: &Step| (step.role, &step.op) == (steps[wrong].role, &steps[wrong].op);
            let earlier = steps[..wrong].iter().filter(|step| is_same(step)).count();
            let answered =
                plan.steps.iter().zip(run.answers).filter(|(step, _)| is_same(step)).nth(earlier);
            failure.other = answered.map(|(step, answer)| step.expected.mask(answer));
        }
        failure
    }

    fn outdated(&self, entrants: &mut [Entrant]) -> Vec<usize> {
        let mut is_gone = |witness: &Scenario| {
            entrants.iter_mut().all(|entrant| {
                let Entrant::Live(subject) = entrant else { return false };
                let tried =
                    try_scenario(&mut **subject, witness, Features::all(), &Known::default());
                tried.is_ok_and(|(plan, run)| plan.omitted.is_empty() && run.divergence.is_none())
            })
        };
        (0..self.known.0.len())
            .filter(|&index| self.known.0[index].witness.as_ref().is_some_and(&mut is_gone))
            .collect()
    }
}

impl Tested {
    /// A live entrant is asked only what both can do, and keeps its own reach and schedules.
    fn new(entrant: &Entrant, common: Traits) -> Self {
        let (mut identity, is_recorded) =
            (entrant.identity().clone(), entrant.recording().is_some());
        if !is_recorded {
            identity.traits.features &= common.features | Features::PAGEABLE | Features::SCHEDULES;
        }
        Self { identity, is_recorded, tally: Tally::default(), failures: Vec::new() }
    }
}

impl Comparison {
    fn add(&mut self, first: &(Plan, Run), second: &(Plan, Run)) {
        fn right((plan, run): &(Plan, Run)) -> BTreeMap<usize, &Answer> {
            let len = run.divergence.as_ref().map_or(run.answers.len(), |it| it.step);
            let own = |step: &Step| {
                if let Role::Operation(index) = step.role { Some(index) } else { None }
            };
            plan.steps[..len].iter().filter_map(|step| Some((own(step)?, &step.expected))).collect()
        }
        let others = right(second);
        for (index, answer) in right(first) {
            if let Some(&other) = others.get(&index) {
                *if answer == other { &mut self.same } else { &mut self.declared } += 1;
            }
        }
    }
}
