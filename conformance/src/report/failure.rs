//! One scenario, with its answers or with what went wrong.

use std::fmt::Write;

use offsim_reference::{Answer, Op, Query};

use super::counted;
use crate::{Failure, Plan, Role, Schedule};

/// So many bytes of a long answer are shown.
const WINDOW: usize = 24;
/// So many operations are shown of a scenario that is not shrunk.
const MOST_OPERATIONS: usize = 60;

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

/// Each step that is `shown`, with its answer.
pub fn trace(plan: &Plan, answers: &[Answer], is_shown: impl Fn(Role) -> bool) -> String {
    let steps = plan.steps.iter().zip(answers).filter(|(step, _)| is_shown(step.role));
    steps.fold(String::new(), |text, (step, given)| {
        let answer = brief(&step.expected.mask(given.clone()), 0);
        text + &match step.role {
            Role::Operation(index) => format!("{:>4}  {} => {answer}\n", index + 1, step.op),
            Role::Check(_) | Role::Closing => {
                format!("        {} => {answer}  [{}]\n", step.op, step.invariant)
            }
        }
    })
}

/// The scenario, its first diverging operation, and the answers there. `names` are those of the
/// subject that is wrong and of the other one.
pub fn explanation(failure: &Failure, names: &[&str]) -> String {
    let mut text = String::new();
    write_explanation(&mut text, failure, names).expect("a string takes any text");
    text
}

fn write_explanation(out: &mut String, failure: &Failure, names: &[&str]) -> std::fmt::Result {
    let Failure { plan, divergence, .. } = failure;
    let (step, invariant) = (&plan.steps[divergence.step], divergence.invariant);
    let guilty = if let Role::Operation(index) | Role::Check(index) = step.role {
        Some(index)
    } else {
        None
    };
    writeln!(
        out,
        "error[{invariant}]: on {}, it is not so that {}",
        names[0],
        invariant.statement()
    )?;

    let operations: Vec<_> = plan.operations().collect();
    let end = guilty.map_or(operations.len(), |index| index + 1);
    writeln!(out, "        {}", plan.setup)?;
    let first = end.saturating_sub(MOST_OPERATIONS);
    if first > 0 {
        writeln!(out, "        ...")?;
    }
    for (index, operation) in operations.iter().enumerate().take(end).skip(first) {
        let mark = if guilty == Some(index) { '>' } else { ' ' };
        writeln!(out, "  {mark}{:>3}  {}", index + 1, operation.op)?;
    }

    match step.role {
        Role::Operation(index) => {
            writeln!(out, "  = operation {} is the first to diverge:", index + 1)
        }
        Role::Check(index) => writeln!(
            out,
            "  = operation {} is the first to diverge, as `{}` then shows:",
            index + 1,
            step.op
        ),
        Role::Closing => {
            writeln!(out, "  = it diverges after the last operation, at `{}`:", step.op)
        }
    }?;
    let wrong_byte = step.expected.first_wrong_byte(&divergence.given);
    let given = step.expected.mask(divergence.given.clone());
    let other = names.get(1).copied().zip(failure.other.as_ref());
    let answers: Vec<_> =
        [("the model", &step.expected), (names[0], &given)].into_iter().chain(other).collect();
    let width = answers.iter().map(|(name, _)| name.chars().count() + 1).max().unwrap_or(0);
    for (name, answer) in answers {
        writeln!(
            out,
            "      {:width$} {}",
            format!("{name}:"),
            brief(answer, wrong_byte.unwrap_or(0))
        )?;
    }
    if let (Some(index), Op::Query(Query::Read { at, .. })) = (wrong_byte, &step.op) {
        writeln!(out, "  = the first wrong byte is {}", at.advanced(index))?;
    }
    match divergence.only_under {
        None | Some(Schedule::Late) => Ok(()),
        Some(Schedule::Eager) => {
            writeln!(out, "  = it passes when work lands late, and fails when it lands at once")
        }
        Some(Schedule::Random(seed)) => writeln!(
            out,
            "  = it passes when work lands late or at once, and fails under schedule {seed}"
        ),
    }?;
    // What a file of known differences can name.
    let blamed = guilty
        .map(|index| operations[index])
        .filter(|_| !matches!(step.op, Op::Query(Query::Accessible { .. })));
    writeln!(out, "  = situations: {}", blamed.unwrap_or(step).situations)?;
    match (failure.repeats, operations.len()) {
        (false, _) => writeln!(out, "  = it passed when it was run again, so it is not shrunk"),
        (true, len) if len < failure.original_len => {
            writeln!(
                out,
                "  = shrunk from the {} of case {}",
                counted(failure.original_len as u64, "operation"),
                failure.case
            )
        }
        (true, _) => Ok(()),
    }
}
