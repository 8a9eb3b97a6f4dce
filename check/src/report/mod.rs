//! A run's findings with their source lines, as text and as JSON.

mod symbols;
mod tail_calls;
mod text;

use std::path::Path;

use serde::{Deserialize, Serialize};

use self::symbols::Symbolizer;
use crate::session::Record;
use crate::{Finding, Message, Note, Severity};

/// A line of the user's code, as far as it is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// Absolute, if the debug information says where the compiler ran.
    pub file: Option<String>,
    /// Counted from 1.
    pub line: Option<u32>,
    /// Counted from 1, in bytes.
    pub column: Option<u32>,
    /// The enclosing function.
    pub function: Option<String>,
}

/// What `--report` writes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// Of this format.
    pub version: u32,
    /// The devices that the run offered. A simulated one says so.
    pub devices: Vec<String>,
    /// The seed of the simulator's choices.
    pub seed: u64,
    /// In the order they were found.
    pub findings: Vec<Finding<Place>>,
    /// What is worth knowing, but no bug in the use of memory.
    pub notices: Vec<Message<Place>>,
    /// Why offsim could not do its job. If there is one, an empty `findings` proves nothing.
    pub failures: Vec<Message<Place>>,
}

impl Report {
    /// A report with nothing in it.
    pub fn new(devices: Vec<String>, seed: u64) -> Self {
        Self {
            version: 1,
            devices,
            seed,
            findings: Vec::new(),
            notices: Vec::new(),
            failures: Vec::new(),
        }
    }

    /// How many findings are this bad.
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }
}

/// Builds a [`Report`] from a journal's records.
pub struct Reporter {
    /// The report so far.
    pub report: Report,
    symbolizer: Symbolizer,
}

impl Reporter {
    /// For the session in `folder`.
    pub fn new(report: Report, folder: &Path) -> Self {
        Self { report, symbolizer: Symbolizer::new(folder) }
    }

    /// Adds a record, and gives its text, with terminal colours.
    pub fn add(&mut self, record: Record) -> Option<String> {
        let mut resolve = |Message { message, place, help }| Message {
            message,
            place: self.symbolizer.resolve(&place),
            help,
        };
        match record {
            Record::Attached(_) => None,
            Record::Notice(notice) => {
                Some(text::notice(self.report.notices.push_mut(resolve(notice))))
            }
            Record::Failure(failure) => {
                Some(text::failure(self.report.failures.push_mut(resolve(failure))))
            }
            Record::Finding(Finding { kind, severity, message, place, variable, notes, help }) => {
                let place = self.symbolizer.resolve(&place);
                let notes = notes.into_iter().map(|Note { role, message, place }| Note {
                    role,
                    message,
                    place: self.symbolizer.resolve(&place),
                });
                let finding = Finding {
                    kind,
                    severity,
                    message,
                    place,
                    variable,
                    notes: notes.collect(),
                    help,
                };
                Some(text::finding(self.report.findings.push_mut(finding)))
            }
        }
    }
}
