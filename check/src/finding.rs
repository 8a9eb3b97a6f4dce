//! What a checker has to say, as data.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Trace;

/// A kind of bug.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Kind {
    /// A kernel or routine uses host data or code as if it were a device's.
    HostMemoryOnDevice,
    /// The host dereferences a device pointer.
    DeviceMemoryOnHost,
    /// Memory of one device is used on another.
    WrongDevice,
    /// Device memory is used after it was freed or unmapped.
    UseAfterFree,
    /// Something is freed that is not a live allocation.
    InvalidFree,
    /// A list item extends or straddles a mapping.
    MappingConflict,
    /// A `present` list item is not.
    NotPresent,
    /// Memory is still allocated or mapped at exit.
    Leak,
    /// An access lies outside the block that it was meant for.
    OutOfBounds,
    /// Device bytes are used that were never written.
    UninitializedRead,
    /// A kernel reads a copy that the host has changed since.
    StaleOnDevice,
    /// The host reads data that a device has changed since.
    StaleOnHost,
    /// An access conflicts with deferred work, and nothing orders the two.
    UnsynchronizedAccess,
    /// A null, malformed or otherwise wild pointer is used.
    InvalidAccess,
    /// A construct names a device that does not exist.
    InvalidDevice,
    /// A kernel runs out of stack.
    StackOverflow,
    /// A construct maps more than the device holds.
    OutOfMemory,
    /// A device fails under work that has no way to report that.
    DeviceFailure,
    /// A simulated driver is given a launch or packet that breaks its image's or the vendor's rules.
    InvalidLaunch,
    /// The program has not ended in the time that it was given.
    Timeout,
}

impl Kind {
    /// Every kind.
    pub const ALL: &[Self] = &[
        Self::HostMemoryOnDevice,
        Self::DeviceMemoryOnHost,
        Self::WrongDevice,
        Self::UseAfterFree,
        Self::InvalidFree,
        Self::MappingConflict,
        Self::NotPresent,
        Self::Leak,
        Self::OutOfBounds,
        Self::UninitializedRead,
        Self::StaleOnDevice,
        Self::StaleOnHost,
        Self::UnsynchronizedAccess,
        Self::InvalidAccess,
        Self::InvalidDevice,
        Self::StackOverflow,
        Self::OutOfMemory,
        Self::DeviceFailure,
        Self::InvalidLaunch,
        Self::Timeout,
    ];

    /// Whether it fails a run, unless the user says otherwise.
    pub fn severity(self) -> Severity {
        match self {
            Self::Leak => Severity::Warning,
            _ => Severity::Error,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let wanted = name.trim().to_lowercase().replace('_', "-");
        Self::ALL.iter().copied().find(|kind| kind.to_string() == wanted).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(Self::to_string).collect();
            format!("there is no kind `{name}`; there are {}", names.join(", "))
        })
    }
}

/// How bad a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    /// It fails the run.
    Error,
    /// It does not.
    Warning,
}

/// One bug. `P` is how places are given: as a [`Trace`] at first, as a source line in a report.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding<P = Trace> {
    /// What kind.
    pub kind: Kind,
    /// How bad.
    pub severity: Severity,
    /// What happened, in one line.
    pub message: String,
    /// The guilty line.
    #[serde(flatten)]
    pub place: P,
    /// The list item concerned, as the user wrote it.
    pub variable: Option<String>,
    /// The data's story.
    pub notes: Vec<Note<P>>,
    /// The likely fix.
    pub help: Option<String>,
    /// How often it happened there, as far as that is counted.
    #[serde(default = "once")]
    pub count: u64,
    /// In a report, the executables that had it.
    #[serde(default)]
    pub programs: BTreeSet<String>,
    /// In a report, the MPI ranks that had it.
    #[serde(default)]
    pub ranks: BTreeSet<u32>,
}

fn once() -> u64 {
    1
}

/// One step of a finding's story.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Note<P = Trace> {
    /// Which step.
    pub role: Role,
    /// Reads on with "at" and the place, if there is one.
    pub message: String,
    /// Where.
    #[serde(flatten)]
    pub place: P,
}

/// What a [`Note`] tells of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Role {
    Allocated,
    Mapped,
    Freed,
    Launched,
    Written,
    Copied,
    NotCopied,
    Concurrent,
    Detail,
}

/// Something to tell the user that is not a bug in their program's use of memory.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Message<P = Trace> {
    /// What happened.
    pub message: String,
    /// Where, if anywhere.
    #[serde(flatten)]
    pub place: P,
    /// What to do about it.
    pub help: Option<String>,
}

impl Finding {
    /// A finding with no story yet.
    pub fn new(kind: Kind, message: String, place: Trace) -> Self {
        Self {
            kind,
            severity: kind.severity(),
            message,
            place,
            variable: None,
            notes: Vec::new(),
            help: None,
            count: 1,
            programs: BTreeSet::new(),
            ranks: BTreeSet::new(),
        }
    }

    /// Adds a step to the story.
    pub fn note(mut self, role: Role, message: impl Into<String>, place: Trace) -> Self {
        self.notes.push(Note { role, message: message.into(), place });
        self
    }

    /// Adds a fact that has no place.
    pub fn detail(self, message: impl Into<String>) -> Self {
        self.note(Role::Detail, message, Trace::default())
    }

    /// Sets the fix.
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Sets the variable, unless it is unknown or already set.
    pub fn about(self, name: offsim_runtime::Name) -> Self {
        Self {
            variable: self.variable.or_else(|| name.map(|name| name.expression.clone())),
            ..self
        }
    }
}

impl<P: Default> Message<P> {
    /// A message with no place or help.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), place: P::default(), help: None }
    }

    /// Sets the place.
    pub fn at(self, place: P) -> Self {
        Self { place, ..self }
    }

    /// Sets what to do.
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_has_every_kind() {
        // Serde's error lists the variants.
        let error = serde_json::from_str::<Kind>(r#""?""#).unwrap_err().to_string();
        let variants: Vec<_> = error.split('`').skip(3).step_by(2).collect();
        assert_eq!(variants, Kind::ALL.iter().map(Kind::to_string).collect::<Vec<_>>());
    }
}
