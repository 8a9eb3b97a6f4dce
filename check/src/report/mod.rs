//! A run's findings with their source lines, as text and as JSON.

mod symbols;
pub mod tail_calls;
mod text;
pub mod timeline;

use std::collections::HashMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use self::symbols::Symbolizer;
use crate::session::{AccessFinding, Record};
use crate::{Finding, Kind, Message, Note, Severity, Trace};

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

impl Place {
    /// Whether it is further down in the same function, or in a region that clang has made of that.
    fn is_below(&self, other: &Self) -> bool {
        let function = |place: &Self| {
            Some(place.function.as_deref()?.split(['.', ' ', '(']).next()?.to_owned())
        };
        self.file == other.file && function(self) == function(other) && self.line > other.line
    }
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
    /// The index of each finding of a checked build.
    accesses: HashMap<Site, usize>,
}

/// The optimizer makes many instructions of one access, and one line can have many accesses.
#[derive(PartialEq, Eq, Hash)]
struct Site {
    kind: Kind,
    line: Option<(String, u32)>,
    /// The variable or, without a line, the function and the message.
    subject: [Option<String>; 2],
}

impl Site {
    fn of(Finding { kind, place, variable, message, .. }: &Finding<Place>) -> Self {
        let line = place.file.clone().zip(place.line);
        let subject = match line {
            Some(_) => [variable.clone(), None],
            None => [place.function.clone(), Some(message.clone())],
        };
        Self { kind: *kind, line, subject }
    }
}

impl Reporter {
    /// For the session in `folder`.
    pub fn new(report: Report, folder: &Path) -> Self {
        let symbolizer = Symbolizer::new(folder);
        Self { report, symbolizer, told: HashMap::new(), accesses: HashMap::new() }
    }

    /// Adds a record, and gives its text, with terminal colours. One that an earlier seed has had
    /// too is left out, and an access at a known site is only counted.
    pub fn add(&mut self, record: Record) -> Option<String> {
        match record {
            Record::Attached(_) | Record::OrderLeftToChance => None,
            Record::Notice(notice) => {
                let notice = self.resolve_message(notice);
                self.if_new(text::notice(&notice)).inspect(|_| self.report.notices.push(notice))
            }
            Record::Failure(failure) => {
                let failure = self.resolve_message(failure);
                Some(text::failure(self.report.failures.push_mut(failure)))
            }
            Record::Finding(finding) => {
                let finding = self.resolve(finding);
                if self.count_again(&finding) {
                    // An overrun has gone on until it faulted.
                    return self.if_new(text::fatal_repeat(&finding));
                }
                self.if_new(text::finding(&finding)).inspect(|_| self.report.findings.push(finding))
            }
            Record::Access(AccessFinding { finding, reversed }) => {
                let finding = self.resolve(finding);
                let reversed =
                    reversed.map(|it| Finding { count: finding.count, ..self.resolve(*it) });
                let finding =
                    reversed.filter(|it| it.place.is_below(&finding.place)).unwrap_or(finding);
                (!self.count_again(&finding)).then(|| {
                    self.accesses.insert(Site::of(&finding), self.report.findings.len());
                    text::finding(self.report.findings.push_mut(finding))
                })
            }
        }
    }

    /// The user's line in a trace.
    pub fn place(&mut self, trace: &Trace) -> Place {
        self.symbolizer.resolve(trace)
    }

    /// A line for each finding that happened more than once.
    pub fn counts(&self) -> impl Iterator<Item = String> {
        self.report.findings.iter().filter(|finding| finding.count > 1).map(text::count)
    }

    fn count_again(&mut self, finding: &Finding<Place>) -> bool {
        let known = self.accesses.get(&Site::of(finding));
        known.inspect(|&&index| self.report.findings[index].count += finding.count).is_some()
    }

    fn if_new(&mut self, text: String) -> Option<String> {
        let run = self.report.seeds.len();
        (*self.told.entry(text.clone()).or_insert(run) == run).then_some(text)
    }

    fn resolve_message(&mut self, Message { message, place, help }: Message) -> Message<Place> {
        Message { message, place: self.symbolizer.resolve(&place), help }
    }

    fn resolve(&mut self, finding: Finding) -> Finding<Place> {
        let Finding { kind, severity, message, place, variable, notes, help, count } = finding;
        let notes = notes.into_iter().map(|Note { role, message, place }| Note {
            role,
            message,
            place: Some(self.symbolizer.resolve(&place))
                .filter(|it| !symbols::is_in_system_header(it))
                .unwrap_or_default(),
        });
        let (notes, place) = (notes.collect(), self.symbolizer.resolve(&place));
        Finding { kind, severity, message, place, variable, notes, help, count }
    }
}
