//! Differences that have been looked into, and are to be left out of a run.

use std::str::FromStr;

use offsim_reference::text::TextError;
use offsim_reference::{Expected, Model, Op, Scenario, Situation, Situations, Skip};
use serde::Deserialize;
use toml::Spanned;

use crate::Toml;

/// A file of known differences.
#[derive(Clone, Debug, Default)]
pub struct Known(pub Vec<KnownDifference>);

/// One way in which a subject departs from the model.
#[derive(Clone, Debug)]
pub struct KnownDifference {
    /// An operation is left out if it is in all of these.
    pub when: Situations,
    /// Whose fault it is, for people.
    pub why: String,
    /// A scenario that shows it, so that a run can tell when it is gone.
    pub witness: Option<Scenario>,
}

/// Why an operation of a scenario is not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Omission {
    /// The model says so.
    Skipped(Skip),
    /// It would show the known difference at this index.
    Known(usize),
    /// It was a known difference to the run that was recorded.
    KnownWhenRecorded,
}

impl Known {
    /// The index of the first difference that covers an operation in these situations.
    pub fn covering(&self, situations: Situations) -> Option<usize> {
        self.0.iter().position(|difference| situations.has_all(difference.when))
    }

    /// Steps the model, unless the operation is to be left out.
    pub(crate) fn step(&self, model: &mut Model, op: &Op) -> Result<Expected, Omission> {
        let before = (!self.0.is_empty()).then(|| model.clone());
        let expected = model.step(op).map_err(Omission::Skipped)?;
        match self.covering(expected.situations).zip(before) {
            None => Ok(expected),
            Some((index, before)) => {
                *model = before;
                Err(Omission::Known(index))
            }
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: i64,
    #[serde(default)]
    difference: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    when: Spanned<Vec<String>>,
    why: String,
    witness: Option<Spanned<String>>,
}

impl FromStr for Known {
    type Err = TextError;

    fn from_str(text: &str) -> Result<Self, TextError> {
        let toml = Toml::new(text);
        let difference = |Entry { when, why, witness }| {
            let blame = |message: String| toml.blame(&when, message);
            let situation = |name: &String| {
                let found =
                    Situation::ALL.iter().find(|it| it.name().eq_ignore_ascii_case(name.trim()));
                found.copied().ok_or_else(|| {
                    blame(format!(
                        "there is no situation `{name}`; `offsim conform --coverage` lists them"
                    ))
                })
            };
            if when.get_ref().is_empty() {
                return Err(blame("`when` is empty, which would leave out every operation".into()));
            }
            let witness = witness.map(|witness: Spanned<String>| {
                witness
                    .get_ref()
                    .parse()
                    .map_err(|error| toml.blame(&witness, format!("in the witness, {error}")))
            });
            let when = when.get_ref().iter().map(situation).collect::<Result<_, _>>()?;
            Ok(KnownDifference { when, why, witness: witness.transpose()? })
        };
        let file: File = toml.parse()?;
        file.difference.into_iter().map(difference).collect::<Result<_, _>>().map(Self)
    }
}
