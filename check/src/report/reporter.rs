//! Builds a report from a journal's records.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::merge::Site;
use super::symbols::{self, Symbolizer};
use super::{Place, Policy, Report, text};
use crate::session::{AccessFinding, Process, Record, Verdict};
use crate::{Finding, Message, Note, Role, Severity, Trace};

/// Looks places up, applies the user's policy, and tells each finding once.
pub struct Reporter {
    /// The report so far.
    pub report: Report,
    symbolizer: Symbolizer,
    policy: Policy,
    processes: HashMap<u32, Process>,
    /// The processes that have had an error.
    failed: HashSet<u32>,
    run_has_error: bool,
    has_ended_a_process: bool,
    /// Each notice so far, with the number of the run that first had it.
    notices: HashMap<String, usize>,
    known: HashMap<Site, Vec<Known>>,
    suppressed: HashMap<Site, usize>,
}

/// A finding of the report.
struct Known {
    index: usize,
    source: Source,
    processes: HashSet<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    /// A checked build's hook, which counts.
    Hook,
    Runtime,
    /// The runtime, which has ended the process for it.
    Fatal,
}

impl Reporter {
    /// For the session in `folder`.
    pub fn new(report: Report, folder: &Path, policy: Policy) -> Self {
        Self {
            report,
            symbolizer: Symbolizer::new(folder),
            policy,
            processes: HashMap::new(),
            failed: HashSet::new(),
            run_has_error: false,
            has_ended_a_process: false,
            notices: HashMap::new(),
            known: HashMap::new(),
            suppressed: HashMap::new(),
        }
    }

    /// Adds a process's record, and gives its text, with terminal colours. What another seed or
    /// process has had too is only counted, and so is an access at a known site.
    pub fn add(&mut self, process: u32, record: Record) -> Option<String> {
        match record {
            Record::Attached(attached) => {
                // Its id may have been another's.
                self.failed.remove(&process);
                self.processes.insert(process, attached);
                None
            }
            Record::Question(_) | Record::OrderLeftToChance => None,
            Record::Notice(notice) => {
                let notice = self.resolve_message(notice);
                let (text, run) = (text::notice(&notice), self.report.seeds.len());
                let is_new = *self.notices.entry(text.clone()).or_insert(run) == run;
                is_new.then_some(text).inspect(|_| self.report.notices.push(notice))
            }
            Record::Failure(failure) => {
                let failure = self.resolve_message(failure);
                Some(text::failure(self.report.failures.push_mut(failure)))
            }
            Record::Finding(finding) => {
                let finding = self.resolve(finding);
                self.add_finding(process, finding, Source::Runtime)
            }
            Record::Fatal(finding) => {
                self.has_ended_a_process = true;
                let finding = self.resolve(finding);
                self.add_finding(process, finding, Source::Fatal)
            }
            Record::Access(AccessFinding { finding, reversed }) => {
                let finding = self.resolve(finding);
                let reversed =
                    reversed.map(|it| Finding { count: finding.count, ..self.resolve(*it) });
                let finding =
                    reversed.filter(|it| it.place.is_below(&finding.place)).unwrap_or(finding);
                self.add_finding(process, finding, Source::Hook)
            }
        }
    }

    /// Whether a process has had an error so far.
    pub fn verdict(&self, process: u32) -> Verdict {
        if self.failed.contains(&process) { Verdict::Fails } else { Verdict::Passes }
    }

    /// Whether any has had one since the last call.
    pub fn end_run(&mut self) -> Verdict {
        if std::mem::take(&mut self.run_has_error) { Verdict::Fails } else { Verdict::Passes }
    }

    /// The user's line in a trace.
    pub fn place(&mut self, trace: &Trace) -> Place {
        self.symbolizer.resolve(trace)
    }

    /// The whole report.
    pub fn finish(self) -> Report {
        // A run that was cut short says nothing about them.
        let is_complete = self.report.failures.is_empty() && !self.has_ended_a_process;
        let unused = self.policy.unused().filter(|_| is_complete);
        Report { unused_suppressions: unused.cloned().collect(), ..self.report }
    }

    fn add_finding(
        &mut self,
        id: u32,
        mut finding: Finding<Place>,
        source: Source,
    ) -> Option<String> {
        let process = self.processes.get(&id);
        finding.programs.extend(process.map(|it| it.executable.to_string_lossy().into_owned()));
        finding.ranks.extend(process.and_then(|it| it.rank));
        let needs_naming =
            process.is_some_and(|it| it.rank.is_some() || it.parent != std::process::id());

        match (self.policy.severity(&finding), source) {
            (Some(Severity::Error), Source::Fatal) => {}
            (_, Source::Fatal) => {
                let message = "the program cannot go on, so this is an error in any case".into();
                finding.notes.push(Note { role: Role::Detail, message, place: Place::default() });
            }
            (Some(severity), _) => finding.severity = severity,
            (None, _) => {
                self.suppress(finding);
                return None;
            }
        }
        if finding.severity == Severity::Error {
            self.failed.insert(id);
            self.run_has_error = true;
        }

        let findings = &mut self.report.findings;
        let at_site = self.known.entry(Site::of(&finding)).or_default();
        let is_same = |known: &&mut Known| match known.source {
            Source::Hook => true,
            _ => source != Source::Hook && !known.processes.contains(&id),
        };
        let Some(known) = at_site.iter_mut().find(is_same) else {
            at_site.push(Known { index: findings.len(), source, processes: [id].into() });
            let finding = findings.push_mut(finding);
            return Some(text::finding(finding, needs_naming.then(|| text::processes(finding))));
        };
        known.processes.insert(id);
        // An overrun has gone on until it faulted.
        let has_become_fatal = (known.source, source) == (Source::Hook, Source::Fatal);
        let text = has_become_fatal.then(|| text::fatal_repeat(&finding));
        findings[known.index].absorb(finding);
        text
    }

    fn suppress(&mut self, finding: Finding<Place>) {
        let all = &mut self.report.suppressed;
        let index = *self.suppressed.entry(Site::of(&finding)).or_insert(all.len());
        match all.get_mut(index) {
            Some(known) => known.absorb(finding),
            None => all.push(finding),
        }
    }

    fn resolve_message(&mut self, Message { message, place, help }: Message) -> Message<Place> {
        Message { message, place: self.symbolizer.resolve(&place), help }
    }

    fn resolve(&mut self, finding: Finding) -> Finding<Place> {
        let Finding {
            kind,
            severity,
            message,
            place,
            variable,
            notes,
            help,
            count,
            programs,
            ranks,
        } = finding;
        let notes = notes.into_iter().map(|Note { role, message, place }| Note {
            role,
            message,
            place: Some(self.symbolizer.resolve(&place))
                .filter(|it| !symbols::is_in_system_header(it))
                .unwrap_or_default(),
        });
        let (notes, place) = (notes.collect(), self.symbolizer.resolve(&place));
        Finding { kind, severity, message, place, variable, notes, help, count, programs, ranks }
    }
}
