//! The tables and totals of a run.

use std::collections::BTreeMap;

use offsim_reference::{Features, Situation, Skip};

use super::{counted, title, why_unchecked};
use crate::{Invariant, Omission, Tested};

/// Left-aligned columns, the first with its own heading and one more for each subject.
fn columns(corner: &str, tested: &[&Tested], rows: impl Iterator<Item = Vec<String>>) -> String {
    // A GPU's name does not say whether it is real.
    let names = tested.iter().map(|it| match it.identity.product {
        Some(_) => title(&it.identity, it.is_recorded),
        None => format!("{}{}", if it.is_recorded { "recorded " } else { "" }, it.identity.name),
    });
    let rows: Vec<Vec<String>> =
        [[corner.into()].into_iter().chain(names).collect()].into_iter().chain(rows).collect();
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|it| it.chars().count()).max()
    };
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .enumerate()
            .map(|(column, cell)| format!("{cell:0$}  ", width(column).unwrap_or(0)));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// For each invariant and subject, the result and the number of checks.
pub fn table(tested: &[&Tested]) -> String {
    let row = |&invariant: &Invariant| {
        let cell = |tested: &&Tested| match (
            tested.tally.failures(invariant),
            tested.tally.checks(invariant),
        ) {
            (0, 0) => format!("skipped: {}", why_unchecked(tested, invariant)),
            (0, checks) => format!("ok {checks:>7}"),
            (failures, _) => format!("FAILED in {}", counted(failures, "scenario")),
        };
        [invariant.to_string()].into_iter().chain(tested.iter().map(cell)).collect()
    };
    columns("invariant (checks)", tested, Invariant::ALL.iter().map(row))
}

/// For each situation and subject, how many operations were in it.
pub fn coverage(tested: &[&Tested]) -> String {
    let row = |&situation: &Situation| {
        let counts = tested.iter().map(|it| format!("{:>7}", it.tally.reached(situation)));
        [situation.name().into()]
            .into_iter()
            .chain(counts)
            .chain([situation.meaning().into()])
            .collect()
    };
    columns("situation (operations)", tested, Situation::ALL.iter().map(row))
}

/// What one subject ran, reached and left out.
pub fn summary(tested: &Tested) -> String {
    let tally = &tested.tally;
    let reached = Situation::ALL.iter().filter(|&&it| tally.reached(it) > 0).count();
    let mut text = format!(
        "{}: {} with {}, {} failed; {reached} of {} situations reached\n",
        title(&tested.identity, tested.is_recorded),
        counted(tally.scenarios, "scenario"),
        counted(tally.operations, "operation"),
        tally.failed(),
        Situation::ALL.len(),
    );
    text.extend(tested.identity.product.iter().map(|product| format!("  on {product}\n")));
    let mut reasons = BTreeMap::<String, u64>::new();
    for (omission, count) in &tally.omitted {
        let reason = match omission {
            Omission::Known(_) | Omission::KnownWhenRecorded => "for known differences".into(),
            Omission::Skipped(Skip::Undefined(_)) => "as undefined on it".into(),
            Omission::Skipped(Skip::Lacks(features)) if features.contains(Features::CHOICES) => {
                "where OpenMP leaves the result open".into()
            }
            Omission::Skipped(Skip::Lacks(features)) => format!("for lack of `{features}`"),
        };
        *reasons.entry(reason).or_default() += count;
    }
    if !reasons.is_empty() {
        let reasons: Vec<_> =
            reasons.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
        text += &format!("  left out: {}\n", reasons.join(", "));
    }
    text
}
