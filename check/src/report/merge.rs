//! When two findings are one, and how the reports of a job's ranks become one.

use super::{Place, Report};
use crate::{Finding, Kind, Message, Severity};

/// The optimizer makes many instructions of one access, and one line can have many accesses.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Site {
    kind: Kind,
    line: Option<(String, u32)>,
    /// The variable or, without a line, the function and the message.
    subject: [Option<String>; 2],
}

impl Site {
    pub fn of(Finding { kind, place, variable, message, .. }: &Finding<Place>) -> Self {
        let line = place.file.clone().zip(place.line);
        let subject = match line {
            Some(_) => [variable.clone(), None],
            None => [place.function.clone(), Some(message.clone())],
        };
        Self { kind: *kind, line, subject }
    }
}

impl Finding<Place> {
    /// Adds the count and the processes of a finding at the same site.
    pub(super) fn absorb(&mut self, other: Self) {
        self.count = self.count.saturating_add(other.count);
        self.programs.extend(other.programs);
        self.ranks.extend(other.ranks);
        if other.severity == Severity::Error {
            self.severity = Severity::Error;
        }
    }
}

fn merge_findings(all: &mut Vec<Finding<Place>>, more: Vec<Finding<Place>>) {
    let mut unmatched: Vec<_> = all.iter().map(Site::of).map(Some).collect();
    for finding in more {
        let site = Some(Site::of(&finding));
        match unmatched.iter().position(|it| *it == site) {
            Some(index) => {
                unmatched[index] = None;
                all[index].absorb(finding);
            }
            None => all.push(finding),
        }
    }
}

fn merge_messages(all: &mut Vec<Message<Place>>, more: Vec<Message<Place>>) {
    for message in more {
        if !all.iter().any(|it| (&it.message, &it.place) == (&message.message, &message.place)) {
            all.push(message);
        }
    }
}

impl Report {
    /// Adds the report of another rank of the same job.
    pub fn merge(mut self, other: Self) -> Self {
        merge_findings(&mut self.findings, other.findings);
        merge_findings(&mut self.suppressed, other.suppressed);
        merge_messages(&mut self.notices, other.notices);
        merge_messages(&mut self.failures, other.failures);
        self.unused_suppressions.retain(|place| other.unused_suppressions.contains(place));
        for outcome in other.seeds {
            match self.seeds.iter_mut().find(|it| it.seed == outcome.seed) {
                Some(known) if known.status == 0 => *known = outcome,
                Some(_) => {}
                None => self.seeds.push(outcome),
            }
        }
        self
    }
}
