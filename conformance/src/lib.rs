//! One set of invariants, for the simulator, real devices and other people's runtimes.
//!
//! A scenario is [generated](generate) or read. The reference model turns it into a [`Plan`]: its
//! defined operations, each followed by the queries that check it, all with the answers that they must
//! give. A [`Subject`] performs the plan until an answer is wrong. A [`Campaign`] does that for many
//! scenarios, and shrinks those that fail.

mod campaign;
mod check;
mod failure;
pub mod generate;
mod invariant;
mod known;
mod plan;
pub mod questions;
mod recording;
pub mod report;
mod shrink;
mod spec;
pub mod subject;
mod tally;
mod toml_text;

pub use campaign::{Campaign, Comparison, Entrant, Outcome, Shard, Tested};
pub use check::{Divergence, Run, Schedule, try_scenario};
pub use failure::Failure;
pub use invariant::Invariant;
pub use known::{Known, KnownDifference, Omission};
pub use offsim_reference as reference;
pub use plan::{Plan, Role, Step};
pub use recording::{RecordedCase, Recorder, Recording};
pub use spec::Spec;
pub use subject::Subject;
pub use tally::Tally;
#[doc(hidden)]
pub use toml_text::Toml;

/// Why a subject cannot be tested. It says nothing about whether the subject is right.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

/// What the testbed's calls give.
pub type Result<T> = std::result::Result<T, Error>;
