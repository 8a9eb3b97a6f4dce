//! Builds the source file that `offsim run` is given.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

use super::clang::{Clang, PACKAGES};

/// The language of a source file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    C,
    Cxx,
}

impl Language {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "c" => Some(Self::C),
            "cc" | "cpp" | "cxx" | "c++" | "C" => Some(Self::Cxx),
            _ => None,
        }
    }
}

/// Builds `source` into `program`. The compiler's own messages go to the user.
pub fn build(source: &Path, language: Language, flags: &[OsString], program: &Path) -> Result<()> {
    std::fs::metadata(source).with_context(|| format!("cannot read {}", source.display()))?;
    Clang::find()?;
    // In a process of its own, since compiling takes over the signals and the children.
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(if language == Language::C { "cc" } else { "c++" });
    command.arg("-O1").arg(source).args(flags).args(["-lm", "-o"]).arg(program);
    if !command.stdin(Stdio::null()).status().context("cannot run the compiler")?.success() {
        bail!("{} does not build; if clang lacks OpenMP offloading: {PACKAGES}", source.display());
    }
    Ok(())
}
