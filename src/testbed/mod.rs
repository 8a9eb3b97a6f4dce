//! `offsim conform`, `diff` and `replay`: the testbed's commands.

mod campaign;
mod failures;
pub mod replay;
mod subjects;

pub use self::campaign::{ConformOptions, DiffOptions, conform, diff};
pub use self::subjects::{ServeOptions, serve};

/// The exit status for a broken invariant.
pub const VIOLATION_STATUS: u8 = 1;
