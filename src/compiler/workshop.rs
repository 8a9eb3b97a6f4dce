//! Runs the compiler's programs with a temporary folder that is removed even after a signal.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::run::supervisor::Supervisor;

pub struct Workshop {
    supervisor: Supervisor,
    folder: TempDir,
}

/// As a shell would give it.
pub fn code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}

impl Workshop {
    pub fn new() -> Result<Self> {
        let supervisor = Supervisor::new()?;
        let folder =
            TempDir::with_prefix("offsim-cc-").context("cannot make a temporary folder")?;
        Ok(Self { supervisor, folder })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// After an interruption it starts nothing, and fails as if that had ended the command.
    pub fn run(&mut self, mut command: Command) -> Result<ExitStatus> {
        if let Some(signal) = self.supervisor.interruption() {
            return Ok(ExitStatus::from_raw(signal));
        }
        command.env("TMPDIR", self.folder.path());
        self.supervisor.run(command, || Ok(()))
    }

    /// The exit status, if a signal has asked us to end.
    pub fn interruption(&self) -> Option<u8> {
        self.supervisor.interruption().map(|signal| code(ExitStatus::from_raw(signal)))
    }
}
