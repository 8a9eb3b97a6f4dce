//! The text form of scenarios, operations and answers, which `docs/scenarios.md` describes.
//!
//! Each has [`Display`](std::fmt::Display) and [`FromStr`].

mod cursor;
mod parse;
mod print;

use std::fmt;
use std::str::FromStr;

use self::cursor::Cursor;
use crate::{Memory, Modifiers, Scenario, Setup};

const VERSION: u64 = 1;
/// Longer than any operation, and than the answer to the longest read.
const MAX_LINE: usize = 3 * Scenario::MAX_BYTES;

/// Each modifier's word. The map types come last, as they are written.
const MODIFIERS: [(Modifiers, &str); 9] = [
    (Modifiers::ALWAYS, "always"),
    (Modifiers::CLOSE, "close"),
    (Modifiers::PRESENT, "present"),
    (Modifiers::HOLD, "hold"),
    (Modifiers::IMPLICIT, "implicit"),
    (Modifiers::DELETE, "delete"),
    (Modifiers::TO.union(Modifiers::FROM), "tofrom"),
    (Modifiers::TO, "to"),
    (Modifiers::FROM, "from"),
];

/// What is wrong with a file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct TextError {
    /// Counted from 1.
    pub line: usize,
    /// What is wrong there.
    pub message: String,
}

/// A line that is not blank, without its comment.
#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    /// Counted from 1.
    pub number: usize,
    /// What it says.
    pub text: &'a str,
}

impl Line<'_> {
    /// Blames this line.
    pub fn error(self, message: impl Into<String>) -> TextError {
        TextError { line: self.number, message: message.into() }
    }

    /// Reads a part of it.
    pub fn parse<T: FromStr<Err = String>>(self, part: &str) -> Result<T, TextError> {
        match part.len() <= MAX_LINE {
            true => part.parse().map_err(|message| self.error(message)),
            false => Err(self.error(format!("the line is longer than {MAX_LINE} bytes"))),
        }
    }
}

/// The lines after the first, which must be `offsim KIND 1`.
pub fn body<'a>(
    text: &'a str,
    kind: &str,
) -> Result<impl Iterator<Item = Line<'a>> + use<'a>, TextError> {
    let line = |(number, text): (usize, &'a str)| {
        let text = text.split('#').next().unwrap_or_default().trim();
        (!text.is_empty()).then_some(Line { number, text })
    };
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let mut lines = (1..).zip(text.lines()).filter_map(line);
    let first = lines.next().unwrap_or(Line { number: 1, text: "" });
    let mut cursor = Cursor::new(first.text);
    let is_of_kind = cursor.accept("offsim") && cursor.accept(kind);
    match cursor.number(u64::MAX).ok().filter(|_| is_of_kind && cursor.end().is_ok()) {
        Some(VERSION) => Ok(lines),
        Some(version) => Err(first.error(format!(
            "this offsim reads version {VERSION} of a {kind}, and the file has version {version}"
        ))),
        None => Err(first.error(format!("a {kind} starts with the line `{}`", heading(kind)))),
    }
}

/// The first line of a file of this kind.
pub fn heading(kind: &str) -> String {
    format!("offsim {kind} {VERSION}")
}

impl Default for Setup {
    fn default() -> Self {
        Self { devices: 2, memory: Memory::Discrete, schedule: 2 }
    }
}

impl Scenario {
    /// Reads one, and gives the line of each operation too.
    pub fn parse_with_lines(text: &str) -> Result<(Self, Vec<usize>), TextError> {
        let (mut scenario, mut numbers) =
            (Self { setup: Setup::default(), ops: Vec::new() }, Vec::new());
        for line in body(text, "scenario")? {
            let mut cursor = Cursor::new(line.text);
            if cursor.starts_setup() {
                if !scenario.ops.is_empty() {
                    return Err(line.error("the setup comes before the first operation"));
                }
                cursor.setup(&mut scenario.setup).map_err(|message| line.error(message))?;
            } else if scenario.ops.len() == Self::MAX_OPS {
                return Err(
                    line.error(format!("a scenario has at most {} operations", Self::MAX_OPS))
                );
            } else {
                scenario.ops.push(line.parse(line.text)?);
                numbers.push(line.number);
            }
        }
        Ok((scenario, numbers))
    }
}

impl FromStr for Scenario {
    type Err = TextError;

    fn from_str(text: &str) -> Result<Self, TextError> {
        Self::parse_with_lines(text).map(|(scenario, _)| scenario)
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n{}", heading("scenario"), self.setup)?;
        self.ops.iter().try_for_each(|op| writeln!(f, "{op}"))
    }
}
