//! Saves the scenarios that fail.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use offsim_conformance::{Failure, Tested, report};

use crate::output_file::draft_beside;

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
        let mut draft = draft_beside(&path)?;
        draft.write_all(text.as_bytes())?;
        match draft.persist_noclobber(&path).map_err(|failure| failure.error) {
            Ok(_) => return Ok(path),
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
            Err(_) if std::fs::read(&path).is_ok_and(|old| old == text.as_bytes()) => {
                return Ok(path);
            }
            Err(_) => {}
        }
    }
    unreachable!("some number is free")
}
