//! Reads the testbed's text files, and saves the scenarios that fail.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use offsim_conformance::reference::text::TextError;
use offsim_conformance::{Failure, Tested, report};

/// For a scenario or a file of known differences.
pub const SMALL: u64 = 4 << 20;
/// For a recording.
pub const LARGE: u64 = 1 << 30;

/// Parses a file of at most `limit` bytes.
pub fn read<T>(
    path: &Path,
    limit: u64,
    parse: impl FnOnce(&str) -> Result<T, TextError>,
) -> Result<T> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    let is_utf16 = bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff");
    ensure!(!is_utf16, "{}, line 1: the file is in UTF-16; save it as UTF-8", path.display());

    let text = String::from_utf8_lossy(&bytes);
    let last_line = text.lines().count();
    let outcome = match parse(&text) {
        // An error in what was read whole comes first.
        outcome
            if bytes.len() as u64 > limit
                && outcome.as_ref().err().is_none_or(|it| it.line >= last_line) =>
        {
            Err(TextError {
                line: last_line,
                message: format!("the file is longer than {} MiB", limit >> 20),
            })
        }
        outcome => outcome,
    };
    outcome.map_err(|error| anyhow!("{}, {error}", path.display()))
}

/// Saves a failure's scenario in `folder`, under a name that no other scenario has there.
pub fn save(folder: &Path, tested: &Tested, failure: &Failure) -> Result<PathBuf> {
    let (invariant, device) = (
        failure.divergence.invariant,
        report::title(&tested.identity, tested.is_recorded).replace(char::is_control, " "),
    );
    let text = format!(
        "# From case {}. It breaks `{invariant}` on {device}.\n{}",
        failure.case,
        failure.plan.scenario()
    );
    std::fs::create_dir_all(folder)?;
    // Shards can share the folder, and an earlier run's file may still be needed.
    for number in 1.. {
        let path = folder.join(format!("{invariant}-{number}.scenario"));
        match File::create_new(&path) {
            Ok(mut file) => {
                return Ok(std::io::Write::write_all(&mut file, text.as_bytes()).map(|()| path)?);
            }
            Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => {
                return Err(error.into());
            }
            Err(_) if std::fs::read(&path).is_ok_and(|old| old == text.as_bytes()) => {
                return Ok(path);
            }
            Err(_) => {}
        }
    }
    unreachable!("some number is free")
}
