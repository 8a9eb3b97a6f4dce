//! A report in the forms that other programs read.

pub mod github;
pub mod junit;
pub mod sarif;

use std::path::{Path, PathBuf};

use anyhow::Result;
use offsim_check::Severity;
use offsim_check::report::{Place, Report};

pub fn json(report: &Report) -> Result<String> {
    Ok(serde_json::to_string_pretty(report)? + "\n")
}

fn level(severity: Severity) -> &'static str {
    match severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
    }
}

/// The folder that a CI service knows files by: the top of the checkout, or else this one.
struct Root(PathBuf);

impl Root {
    fn find() -> Self {
        let here = std::env::current_dir().unwrap_or_default();
        Self(super::checkout::top(&here).unwrap_or(here))
    }

    /// A place's file, relative if it lies under this folder.
    fn file_of(&self, place: &Place) -> Option<PathBuf> {
        // A compiler that ran in `build` has recorded `build/../src/grid.c`.
        let file = Path::new(place.file.as_deref()?);
        let file = file.canonicalize().unwrap_or(file.into());
        Some(file.strip_prefix(&self.0).unwrap_or(&file).into())
    }
}
