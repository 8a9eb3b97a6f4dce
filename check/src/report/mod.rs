//! A run's findings with their source lines, as text and as JSON.

mod symbols;
pub mod tail_calls;
mod text;

use std::collections::HashMap;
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
    /// The seed of the simulator's choices. Of several, the one to repeat.
    pub seed: u64,
    /// How the program ended under each seed that was tried.
    #[serde(default)]
    pub seeds: Vec<SeedOutcome>,
    /// In the order they were found.
    pub findings: Vec<Finding<Place>>,
    /// What is worth knowing, but no bug in the use of memory.
    pub notices: Vec<Message<Place>>,
    /// Why offsim could not do its job. If there is one, an empty `findings` proves nothing.
    pub failures: Vec<Message<Place>>,
}

/// One run of the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SeedOutcome {
    /// Its seed.
    pub seed: u64,
    /// What `offsim run` exits with under that seed alone.
    pub status: u8,
    /// Whether the seed decided the order of `nowait` work, as far as offsim can tell.
    pub repeatable: bool,
}

impl Report {
    /// A report with nothing in it.
    pub fn new(devices: Vec<String>, seed: u64) -> Self {
        Self {
            version: 1,
            devices,
            seed,
            seeds: Vec::new(),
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
    /// Each text so far, with the number of the run that first had it.
    told: HashMap<String, usize>,
}

impl Reporter {
    /// For the session in `folder`.
    pub fn new(report: Report, folder: &Path) -> Self {
        Self { report, symbolizer: Symbolizer::new(folder), told: HashMap::new() }
    }

    /// Adds a record, and gives its text, with terminal colours. One that an earlier seed has had
    /// too is left out.
    pub fn add(&mut self, record: Record) -> Option<String> {
        let Self { report, symbolizer, told } = self;
        let run = report.seeds.len();
        let mut if_new =
            |text: String| (*told.entry(text.clone()).or_insert(run) == run).then_some(text);
        let mut resolve = |Message { message, place, help }| Message {
            message,
            place: symbolizer.resolve(&place),
            help,
        };
        match record {
            Record::Attached(_) | Record::OrderLeftToChance => None,
            Record::Notice(notice) => {
                let notice = resolve(notice);
                if_new(text::notice(&notice)).inspect(|_| report.notices.push(notice))
            }
            Record::Failure(failure) => {
                Some(text::failure(report.failures.push_mut(resolve(failure))))
            }
            Record::Finding(Finding { kind, severity, message, place, variable, notes, help }) => {
                let place = symbolizer.resolve(&place);
                let notes = notes.into_iter().map(|Note { role, message, place }| Note {
                    role,
                    message,
                    place: symbolizer.resolve(&place),
                });
                let notes = notes.collect();
                let finding = Finding { kind, severity, message, place, variable, notes, help };
                if_new(text::finding(&finding)).inspect(|_| report.findings.push(finding))
            }
        }
    }
}
