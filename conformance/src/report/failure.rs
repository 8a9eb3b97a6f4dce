//! One scenario, with its answers or with what went wrong.

use offsim_reference::{Answer, Op, Query};

use super::counted;
use crate::{Failure, Invariant, Plan, Role, Schedule, Step};

/// So many bytes of a long answer are shown.
const WINDOW: usize = 24;
/// So many operations are shown of a scenario that is not shrunk.
const MOST_OPERATIONS: usize = 60;
const MOST_SUSPECTS: usize = 4;

/// An answer on one line, with long bytes cut to those around the one at `focus`.
fn brief(answer: &Answer, focus: usize) -> String {
    match answer {
        Answer::Bytes(bytes) if bytes.len() > WINDOW => {
            let start = focus.saturating_sub(WINDOW / 3).min(bytes.len() - WINDOW);
            let shown = Answer::Bytes(bytes[start..start + WINDOW].to_vec());
            format!("{shown} ({WINDOW} of {}, from number {start})", bytes.len())
        }
        Answer::Table(rows) if rows.is_empty() => "an empty table".into(),
        _ => answer.to_string(),
    }
}

/// How much of a run a trace shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// The scenario's operations.
    Operations,
    /// Every step, with each operation's situations and each check's invariant.
    Everything,
}

/// The steps with their answers.
pub fn trace(plan: &Plan, answers: &[Answer], detail: Detail) -> String {
    let line = |(step, given): (&Step, &Answer)| {
        let asked = format!("{} => {}", step.op, brief(&step.expected.mask(given.clone()), 0));
        match (step.role, detail) {
            (Role::Operation(index), Detail::Operations) => format!("{:>4}  {asked}\n", index + 1),
            (Role::Operation(index), _) => {
                format!("{:>4}  {asked}  ({})\n", index + 1, step.situations)
            }
            (_, Detail::Operations) => String::new(),
            (Role::Check(_), _) => format!("        {asked}  [{}]\n", step.invariant),
            (Role::Closing, _) => format!(" end  {asked}  [{}]\n", step.invariant),
        }
    };
    plan.steps.iter().zip(answers).map(line).collect()
}

/// The scenario, its first diverging operation, and the answers there. `names` are those of the
/// subject that is wrong and of the other one.
pub fn explanation(failure: &Failure, names: &[&str]) -> String {
    let Failure { plan, divergence, .. } = failure;
    let (step, invariant) = (&plan.steps[divergence.step], divergence.invariant);
    // The scenario's operations, and those that end it.
    let is_listed = |step: &&Step| match step.role {
        Role::Operation(_) => true,
        Role::Check(_) => false,
        Role::Closing => !matches!(step.op, Op::Query(_)),
    };
    let listed: Vec<_> = plan.steps[..=divergence.step].iter().filter(is_listed).collect();
    let is_unexplained = step.role == Role::Closing && invariant == Invariant::MemoryUntouched;
    let guilty = listed.last().copied().filter(|_| !is_unexplained);

    let mut notes = vec![
        match guilty {
            None => format!("`{}` shows it at the end:", step.op),
            Some(guilty) if std::ptr::eq(guilty, step) => {
                "the marked operation is the first to diverge:".into()
            }
            Some(_) => format!(
                "the marked operation is the first to diverge, as `{}` then shows:",
                step.op
            ),
        } + &answers(failure, names),
    ];
    if let (Some(index), Op::Query(Query::Read { at, .. })) =
        (step.expected.first_wrong_byte(&divergence.given), &step.op)
    {
        notes.push(format!("the first wrong byte is {}", at.advanced(index)));
    }
    notes.extend(divergence.only_under.map(|schedule| match schedule {
        Schedule::Random(seed) => {
            format!("it passes when work lands late or at once, and fails under schedule {seed}")
        }
        _ => "it passes when work lands late, and fails when it lands at once".into(),
    }));
    // What a file of known differences can name. A wait or the end only brings the cause to light.
    match guilty {
        _ if matches!(step.op, Op::Query(Query::Accessible { .. })) => {
            notes.push(format!("situations: {}", step.situations))
        }
        Some(Step { role: Role::Operation(_), op, situations, .. })
            if !matches!(op, Op::Wait(_)) =>
        {
            notes.push(format!("situations: {situations}"));
        }
        _ => {
            let suspect = |step: &&Step| match step.role {
                Role::Operation(index)
                    if matches!(
                        step.op,
                        Op::Transfer(..) | Op::Probe(..) | Op::Construct(_) | Op::Associate { .. }
                    ) =>
                {
                    Some(format!("situations of {}: {}", index + 1, step.situations))
                }
                _ => None,
            };
            let suspects: Vec<_> = listed.iter().filter_map(suspect).collect();
            notes.extend_from_slice(&suspects[suspects.len().saturating_sub(MOST_SUSPECTS)..]);
        }
    }
    if !failure.repeats {
        notes.push("it passed when it was run again, so it is not shrunk".into());
    } else if plan.operations().count() < failure.original_len {
        notes.push(format!("shrunk from {}", counted(failure.original_len as u64, "operation")));
    }

    let first = listed.len().saturating_sub(MOST_OPERATIONS);
    let line = |&step: &&Step| {
        let mark = if guilty.is_some_and(|guilty| std::ptr::eq(guilty, step)) { '>' } else { ' ' };
        let label = if let Role::Operation(index) = step.role {
            (index + 1).to_string()
        } else {
            "end".into()
        };
        format!("  {mark}{label:>4}  {}\n", step.op)
    };
    format!(
        "error[{invariant}]: on {}, it is not so that {}\n         {}\n{}{}{}",
        names[0],
        invariant.statement(),
        plan.setup,
        if first > 0 { "         ...\n" } else { "" },
        listed[first..].iter().map(line).collect::<String>(),
        notes.iter().map(|note| format!("  = {note}\n")).collect::<String>(),
    )
}

/// A line for the model's answer, and for each subject's.
fn answers(Failure { plan, divergence, other, .. }: &Failure, names: &[&str]) -> String {
    let expected = &plan.steps[divergence.step].expected;
    let focus = expected.first_wrong_byte(&divergence.given).unwrap_or(0);
    let (given, other) =
        (expected.mask(divergence.given.clone()), names.get(1).copied().zip(other.as_ref()));
    let answers: Vec<_> =
        [("the model", expected), (names[0], &given)].into_iter().chain(other).collect();
    let width = answers.iter().map(|(name, _)| name.chars().count() + 1).max().unwrap_or(0);
    let line =
        |(name, answer)| format!("\n      {:width$} {}", format!("{name}:"), brief(answer, focus));
    answers.into_iter().map(line).collect()
}
