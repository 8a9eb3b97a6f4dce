//! A subject's answers in a file, so that they can be checked where the subject is not.
//!
//! It holds every step that was performed. So it does not depend on the generator or the planner,
//! and it is the model of the offsim that reads it which judges the answers.

use std::io::{self, Write};
use std::str::FromStr;

use offsim_reference::text::{self, Line, TextError};
use offsim_reference::{Answer, Expected, Model, Op, Scenario};

use crate::check::judge;
use crate::plan::invariant_of;
use crate::subject::{Identity, Origin};
use crate::{Omission, Plan, Role, Run, Step};

const KIND: &str = "recording";
const CHECK: &str = "check";
const CLOSE: &str = "close";
const KNOWN: &str = "known";
const PRODUCT: &str = "product";
const UNRUN: &str = "unrun";

/// What a subject answered.
#[derive(Clone, Debug)]
pub struct Recording {
    /// The subject's.
    pub identity: Identity,
    /// In the order that they were run.
    pub cases: Vec<RecordedCase>,
    /// How many more its run would have had, if it had not stopped early.
    pub cases_left: usize,
}

/// One scenario of a [`Recording`].
#[derive(Clone, Debug)]
pub struct RecordedCase {
    /// In its run.
    pub number: u64,
    /// The steps that were performed, with what the model expects of them.
    pub plan: Plan,
    /// One for each step.
    pub answers: Vec<Answer>,
}

impl RecordedCase {
    /// Holds the answers to the model.
    pub fn judge(&self) -> Run {
        let mut pairs = self.plan.steps.iter().zip(&self.answers).enumerate();
        let divergence = pairs.find_map(|(index, (step, given))| judge(index, step, given));
        let len = divergence.as_ref().map_or(self.answers.len(), |it| it.step + 1);
        Run { answers: self.answers[..len].to_vec(), reruns: 0, divergence }
    }

    /// Whether it is the same scenario. One that went wrong has ended early.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (self.number, self.plan.setup) == (other.number, other.plan.setup)
            && self
                .plan
                .operations()
                .zip(other.plan.operations())
                .all(|(own, other)| own.op == other.op)
    }
}

/// Writes a recording as the run goes.
pub struct Recorder<W> {
    out: W,
    cases: usize,
}

impl<W: Write> Recorder<W> {
    /// Starts the file.
    pub fn new(
        mut out: W,
        Identity { name, origin, traits, product }: &Identity,
    ) -> io::Result<Self> {
        let plain = |text: &str| text.replace(|c: char| c.is_control() || c == '#', "_");
        writeln!(
            out,
            "{}\ndevice {}\norigin {}\ntraits {traits}",
            text::heading(KIND),
            plain(name),
            origin.name()
        )?;
        product.iter().try_for_each(|product| writeln!(out, "{PRODUCT} {}", plain(product)))?;
        Ok(Self { out, cases: 0 })
    }

    /// Adds the steps that have an answer.
    pub fn add(&mut self, number: u64, plan: &Plan, answers: &[Answer]) -> io::Result<()> {
        self.cases += 1;
        writeln!(self.out, "\ncase {number}: {}", plan.setup)?;
        let known =
            plan.omitted.iter().filter(|(_, why)| !matches!(why, Omission::Skipped(_))).count();
        if known > 0 {
            writeln!(self.out, "{KNOWN} {known}")?;
        }
        for (step, given) in plan.steps.iter().zip(answers) {
            match step.role {
                Role::Operation(_) => {}
                Role::Check(_) => write!(self.out, "  {CHECK} {}: ", step.invariant)?,
                Role::Closing => write!(self.out, "  {CLOSE} {}: ", step.invariant)?,
            }
            writeln!(self.out, "{} => {}", step.op, step.expected.mask(given.clone()))?;
        }
        Ok(())
    }

    /// Ends the file, so that one that was cut short can be told.
    pub fn finish(mut self, cases_left: usize) -> io::Result<W> {
        if cases_left > 0 {
            writeln!(self.out, "\n{UNRUN} {}", cases_left.min(u32::MAX as usize))?;
        }
        writeln!(self.out, "\nend {}", self.cases)?;
        self.out.flush().map(|()| self.out)
    }
}

/// What follows `word` and a space.
fn after<'a>(line: Line<'a>, word: &str) -> Option<&'a str> {
    let (first, rest) = line.text.split_once(char::is_whitespace)?;
    first.eq_ignore_ascii_case(word).then_some(rest.trim())
}

struct CaseReader {
    case: RecordedCase,
    model: Model,
    operations: usize,
}

impl CaseReader {
    fn new(line: Line<'_>, heading: &str, identity: &Identity) -> Result<Self, TextError> {
        let parts = heading
            .split_once(':')
            .and_then(|(number, setup)| Some((number.trim().parse().ok()?, setup)));
        let (number, setup) = parts.ok_or_else(|| line.error("expected `case NUMBER: SETUP`"))?;
        let setup: offsim_reference::Setup = line.parse(setup)?;
        if setup.devices > identity.traits.devices {
            return Err(line.error("the case has more devices than were recorded"));
        }
        let plan = Plan { setup, steps: Vec::new(), omitted: Vec::new(), is_tidy: false };
        Ok(Self {
            case: RecordedCase { number, plan, answers: Vec::new() },
            model: Model::new(identity.traits, setup),
            operations: 0,
        })
    }

    fn read_step(&mut self, line: Line<'_>) -> Result<(), TextError> {
        if let Some(count) = after(line, KNOWN) {
            let count: u16 =
                count.parse().map_err(|_| line.error("expected a number of operations"))?;
            self.case.plan.omitted =
                vec![(Role::Closing, Omission::KnownWhenRecorded); count.into()];
            return Ok(());
        }
        let (role, rest) =
            match (after(line, CHECK), after(line, CLOSE), self.operations.checked_sub(1)) {
                (Some(_), _, None) => return Err(line.error("a check follows an operation")),
                (Some(rest), _, Some(last)) => (Role::Check(last), rest),
                (_, Some(rest), _) => (Role::Closing, rest),
                _ => (Role::Operation(self.operations), line.text),
            };
        let (invariant, rest) = match role {
            Role::Operation(_) => (None, rest),
            _ => {
                let (name, rest) =
                    rest.split_once(':').ok_or_else(|| line.error("expected `INVARIANT:`"))?;
                (Some(line.parse(name)?), rest)
            }
        };
        let (op, answer) =
            rest.split_once("=>").ok_or_else(|| line.error("expected `OPERATION => ANSWER`"))?;
        let (op, given): (Op, _) = (line.parse(op)?, line.parse(answer)?);
        self.operations += usize::from(invariant.is_none() || op.queued_on().is_some());
        if self.operations > Scenario::MAX_OPS {
            return Err(line.error(format!("a case has at most {} operations", Scenario::MAX_OPS)));
        }
        let Expected { answer: expected, situations } = self
            .model
            .step(&op)
            .map_err(|skip| line.error(format!("`{op}` cannot have been run: {skip}")))?;
        let invariant = invariant.unwrap_or_else(|| invariant_of(&op, situations));
        self.case.plan.steps.push(Step { role, op, expected, situations, invariant });
        self.case.answers.push(given);
        Ok(())
    }
}

impl FromStr for Recording {
    type Err = TextError;

    fn from_str(text: &str) -> Result<Self, TextError> {
        let cut_short = || TextError {
            line: text.lines().count(),
            message: "the recording is cut short".into(),
        };
        let mut lines = text::body(text, KIND)?;
        let mut field = |word| {
            let line = lines.next().ok_or_else(cut_short)?;
            after(line, word)
                .map(|value| (line, value))
                .ok_or_else(|| line.error(format!("expected `{word}` and its value")))
        };
        let ((_, name), (line, origin)) = (field("device")?, field("origin")?);
        let origin = Origin::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(origin));
        let origin = origin
            .ok_or_else(|| line.error("the origin is `simulated`, `library` or `hardware`"))?;
        let traits = field("traits").and_then(|(line, traits)| line.parse(traits))?;
        let mut identity = Identity { name: name.into(), origin, traits, product: None };

        let (mut cases, mut reader, mut cases_left) = (Vec::new(), None::<CaseReader>, 0);
        while let Some(line) = lines.next() {
            if let Some(heading) = after(line, "case") {
                cases.extend(
                    reader.replace(CaseReader::new(line, heading, &identity)?).map(|it| it.case),
                );
            } else if let Some(product) = after(line, PRODUCT).filter(|_| reader.is_none()) {
                identity.product = Some(product.into());
            } else if let Some(count) = after(line, UNRUN) {
                cases_left =
                    count.parse::<u32>().map_err(|_| line.error("expected a number of cases"))?
                        as usize;
            } else if let Some(count) = after(line, "end") {
                cases.extend(reader.map(|it| it.case));
                return match lines.next() {
                    Some(line) => Err(line.error("this follows the end of the recording")),
                    None if count.parse() == Ok(cases.len()) => {
                        Ok(Self { identity, cases, cases_left })
                    }
                    None => {
                        Err(line
                            .error(format!("the recording has {} cases, not {count}", cases.len())))
                    }
                };
            } else {
                reader.as_mut().ok_or_else(|| line.error("expected `case`"))?.read_step(line)?;
            }
        }
        Err(cut_short())
    }
}
