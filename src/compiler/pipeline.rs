//! Runs the driver's jobs as it would, but with hooks.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};

use super::flags::Given;
use super::job::Job;
use super::plan::{self, Plan};
use super::workshop::{self, Workshop};

const STDIN: &str = "stdin";

/// Gives the first failure's status. Jobs that do not depend on a failed one still run.
pub fn run(plan: &Plan, given: &Given, workshop: &mut Workshop) -> Result<u8> {
    let mut stderr = std::io::stderr();
    for message in &plan.messages {
        if given.is_verbose() || !plan::is_banner(message) {
            stderr.write_all(message)?;
        }
    }
    // The host's job and the device's both read it. `cat` can be interrupted, unlike a read here.
    if plan.jobs.iter().any(Job::reads_stdin) {
        let mut copy = Command::new("cat");
        copy.stdout(File::create(workshop.path(STDIN))?);
        anyhow::ensure!(workshop.run(copy)?.success(), "cannot read the standard input");
    }
    let (mut missing, mut first_failure) = (Vec::<&Path>::new(), None);
    for job in &plan.jobs {
        if missing.iter().any(|file| job.uses(file)) {
            missing.extend(job.output());
            continue;
        }
        if given.is_verbose() {
            stderr.write_all(&job.line())?;
        }
        let status = perform(job, workshop)?;
        if !status.success() {
            // Clang's own jobs have said what is wrong, unless they crashed.
            if (!job.is_clang() || status.code().is_none()) && workshop.interruption().is_none() {
                eprintln!("offsim: error: {} failed with {status}", job.name().display());
            }
            // An earlier build's output would look up to date. But it can be /dev/null.
            if let Some(stale) = job.output().filter(|output| output.is_file()) {
                std::fs::remove_file(stale).ok();
            }
            missing.extend(job.output());
            first_failure.get_or_insert(workshop::code(status));
        }
    }
    Ok(first_failure.unwrap_or(0))
}

fn perform(job: &Job, workshop: &mut Workshop) -> Result<ExitStatus> {
    let Some(side) = job.side() else { return start(job, workshop) };
    let path = workshop.path("module.ll");
    let status = start(&job.front_end(&path), workshop)?;
    if !status.success() {
        return Ok(status);
    }
    // All but the file name in the first comment is ASCII.
    let checked =
        offsim_instrument::instrument(&String::from_utf8_lossy(&std::fs::read(&path)?), side)
            .with_context(|| format!("cannot add hooks to {}", job.input().display()))?;
    std::fs::write(&path, checked).context("cannot write a temporary file")?;
    start(&job.back_end(&path), workshop)
}

fn start(job: &Job, workshop: &mut Workshop) -> Result<ExitStatus> {
    let mut command = job.command();
    if job.reads_stdin() {
        command.stdin(File::open(workshop.path(STDIN))?);
    }
    workshop.run(command)
}
