//! Has a subject perform a plan, and finds the first answer that is wrong.

use offsim_reference::{Answer, Features, Op, Scenario, Situation, Traits};

use crate::{Error, Invariant, Known, Plan, Result, Step, Subject};

/// When queued work lands, on a subject that lets that be chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schedule {
    /// Only when a wait needs it.
    Late,
    /// As soon as it can.
    Eager,
    /// As this seed decides.
    Random(u64),
}

impl Schedule {
    /// The simulator's seed for it.
    pub fn seed(self) -> u64 {
        match self {
            Self::Eager => 0,
            Self::Late => 1,
            Self::Random(seed) => seed,
        }
    }
}

/// The first wrong answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Divergence {
    /// The index of its step.
    pub step: usize,
    /// What it breaks.
    pub invariant: Invariant,
    /// What the subject said.
    pub given: Answer,
    /// The schedule, if the plan had passed under another.
    pub only_under: Option<Schedule>,
}

/// How a plan went.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// Under the last schedule that was tried, up to and with the first wrong one.
    pub answers: Vec<Answer>,
    /// The schedules tried after the first.
    pub reruns: usize,
    /// `None` if it passed.
    pub divergence: Option<Divergence>,
}

/// Plans `scenario` for those of `features` that `subject` has, and has it perform the plan: under three
/// schedules, if the plan queues work and the subject lets them be chosen.
pub fn try_scenario(
    subject: &mut dyn Subject,
    scenario: &Scenario,
    features: Features,
    known: &Known,
) -> Result<(Plan, Run)> {
    let traits = subject.identity().traits;
    // What its kernels reach is a fact, and not a feature to do without.
    let features = traits.features & (features | Features::PAGEABLE);
    let plan = Plan::new(scenario, Traits { features, ..traits }, known);
    perform(subject, &plan).map(|run| (plan, run))
}

fn perform(subject: &mut dyn Subject, plan: &Plan) -> Result<Run> {
    let identity = subject.identity();
    let (has, needs) = (identity.traits.devices, plan.setup.devices);
    if has < needs {
        return Err(Error(format!(
            "the scenario needs {needs} devices, and {} has {has}",
            identity.name
        )));
    }
    let is_queued = plan.steps.iter().any(|step| step.situations.has(Situation::Queued));
    let schedules = [Schedule::Late, Schedule::Eager, Schedule::Random(plan.setup.schedule)];
    let count =
        if is_queued && identity.traits.has(Features::SCHEDULES) { schedules.len() } else { 1 };

    let mut run = Run { answers: Vec::with_capacity(plan.steps.len()), ..Run::default() };
    for (reruns, schedule) in schedules.into_iter().enumerate().take(count) {
        // With every operation left out, the subject may not even have the setup.
        if plan.steps.is_empty() || run.divergence.is_some() {
            break;
        }
        subject.begin(plan.setup, schedule)?;
        run.answers.clear();
        run.reruns = reruns;
        run.divergence = plan.steps.iter().enumerate().find_map(|(index, step)| {
            // SAFETY: the model has defined the step, and the subject has kept to the model so far.
            let given = run.answers.push_mut(unsafe { subject.perform(&step.op) });
            judge(index, step, given)
        });
        if run.divergence.is_some() || !plan.is_tidy {
            subject.discard();
        }
        if let Some(divergence) = run.divergence.as_mut().filter(|_| reruns > 0) {
            (divergence.invariant, divergence.only_under) =
                (Invariant::OrderingSchedules, Some(schedule));
        }
    }
    Ok(run)
}

pub(crate) fn judge(index: usize, step: &Step, given: &Answer) -> Option<Divergence> {
    if step.expected.allows(given) {
        return None;
    }
    let invariant = match given {
        Answer::MisalignedFill => Invariant::MemsetAlignedWords,
        Answer::Broke(_) | Answer::Hung => Invariant::Survival,
        Answer::Table(rows)
            if rows.windows(2).any(|it| it[0].section.common(it[1].section).is_some()) =>
        {
            Invariant::MappingDisjoint
        }
        _ => step.invariant,
    };
    Some(Divergence { step: index, invariant, given: given.clone(), only_under: None })
}

/// The invariant that a step is a check of beside its own, as [`judge`] has it.
pub(crate) fn also_checked_by(step: &Step, features: Features) -> Option<Invariant> {
    match (&step.op, &step.expected) {
        (_, Answer::Table(_)) => Some(Invariant::MappingDisjoint),
        (Op::Transfer(..), Answer::Done) => {
            let is_on_device = step.situations.has(Situation::Fill)
                && step.situations.has(Situation::WithinDevice);
            (is_on_device && features.contains(Features::INSIGHT))
                .then_some(Invariant::MemsetAlignedWords)
        }
        _ => None,
    }
}
