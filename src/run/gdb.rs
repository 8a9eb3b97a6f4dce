//! The debugger that `--gdb` starts.

use std::process::{Command, Stdio};

use anyhow::{Context, Result};

/// The first line of its `--version`.
pub fn version() -> Result<String> {
    let output = Command::new("gdb").arg("--version").stdin(Stdio::null()).output();
    let output = output.context("--gdb needs gdb; on Debian, install gdb")?;
    Ok(String::from_utf8_lossy(&output.stdout).lines().next().unwrap_or_default().into())
}

/// Attaches to a process that is held at a fault, and lets the fault come again.
pub fn command(process: i32) -> Command {
    let mut command = Command::new("gdb");
    command.args(["--quiet", "--pid", &process.to_string(), "--eval-command", "continue"]);
    command
}
