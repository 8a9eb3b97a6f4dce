//! `offsim run`: starts a program on our runtime, once for each seed, and reports what it finds.

mod host_only;
mod input;
mod machine;
mod options;
mod session;
pub mod supervisor;
mod timeline;

use std::io::Write;

use anyhow::{Context, Result};
use offsim_check::report::{Report, SeedOutcome};
use offsim_check::session::{FAILURE_STATUS, FINDING_STATUS};
use offsim_check::{Message, Severity};

pub use self::options::Options;
use self::session::Session;
use crate::report_file::ReportFile;

/// Gives the exit status.
pub fn run(options: &Options) -> Result<u8> {
    let (machine, seeds) = (options.machine()?, options.seed_range()?);
    let report = Report::new(machine.device_names(), options.seed);
    let failures = vec![Message::new("the run did not finish")];
    let unfinished = json(&Report { failures, ..report.clone() })?;
    let report_file =
        options.report.as_deref().map(|path| ReportFile::claim(path, &unfinished)).transpose()?;
    // The program may change its directory.
    let temporary = std::path::absolute(std::env::temp_dir())?;
    let folder = tempfile::Builder::new().prefix("offsim-").tempdir_in(&temporary);
    let folder =
        folder.with_context(|| format!("cannot create a folder in {}", temporary.display()))?;

    let mut report = Session::run(options, machine, seeds, folder.path(), report);
    let failed = failure_to_repeat(&report.seeds);
    report.seed = failed.map_or(report.seed, |outcome| outcome.seed);
    if options.seeds.is_some() && report.failures.is_empty() {
        summarize(options, &report.seeds);
    }
    report_file.map(|file| file.write(&json(&report)?)).transpose()?;
    Ok(match failed {
        _ if report.count(Severity::Error) > 0 => FINDING_STATUS,
        _ if !report.failures.is_empty() => FAILURE_STATUS,
        failed => failed.map_or(0, |outcome| outcome.status),
    })
}

fn json(report: &Report) -> Result<String> {
    Ok(serde_json::to_string_pretty(report).context("cannot write the report")? + "\n")
}

/// One with a finding, and then one that is repeatable, if there is such a one.
fn failure_to_repeat(outcomes: &[SeedOutcome]) -> Option<SeedOutcome> {
    let failed = outcomes.iter().copied().filter(|outcome| outcome.status != 0);
    failed.min_by_key(|it| (it.status != FINDING_STATUS, !it.repeatable))
}

fn summarize(options: &Options, outcomes: &[SeedOutcome]) {
    let tried = outcomes.len();
    let Some(SeedOutcome { seed, repeatable, .. }) = failure_to_repeat(outcomes) else {
        return tell(&format!("offsim: {tried} of {tried} seeds passed"));
    };
    let failed = outcomes.iter().filter(|outcome| outcome.status != 0);
    let failed: Vec<_> = failed.map(|outcome| outcome.seed.to_string()).collect();
    tell(&format!("offsim: {} of {tried} seeds failed: {}", failed.len(), failed.join(", ")));
    let caveat = if repeatable { "" } else { " (any nowait work may land in another order)" };
    tell(&format!("offsim: to repeat seed {seed}{caveat}:\n  {}", options.command_for(seed)));
}

fn tell(text: &str) {
    // With stderr gone, the exit status and the report still tell.
    let _ = writeln!(anstream::stderr(), "{text}");
}
