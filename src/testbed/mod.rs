//! `offsim conform`, `diff` and `replay`: the testbed's commands.

mod campaign;
mod files;
pub mod replay;
mod subjects;

use std::io::Write;

pub use self::campaign::{ConformOptions, DiffOptions, conform, diff};
pub use self::subjects::{ServeOptions, serve};

/// The exit status for a broken invariant.
pub const VIOLATION_STATUS: u8 = 1;

pub fn print(text: &str) {
    // With stdout gone, the exit status and the report still tell.
    let _ = std::io::stdout().write_all(text.as_bytes());
}
