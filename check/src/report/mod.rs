//! A run's findings with their source lines, as text and as JSON.

mod merge;
mod policy;
mod reporter;
mod symbols;
pub mod tail_calls;
pub mod text;
pub mod timeline;

use serde::{Deserialize, Serialize};

pub use self::policy::{Level, Policy, Suppression};
pub use self::reporter::Reporter;
use crate::{Finding, Message, Severity};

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
    /// Those that the user has allowed or suppressed.
    #[serde(default)]
    pub suppressed: Vec<Finding<Place>>,
    /// The suppressions that matched nothing, each at its own line.
    #[serde(default)]
    pub unused_suppressions: Vec<Place>,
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
            suppressed: Vec::new(),
            unused_suppressions: Vec::new(),
            notices: Vec::new(),
            failures: Vec::new(),
        }
    }

    /// How many findings are this bad.
    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }
}
