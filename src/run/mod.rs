//! `offsim run`: starts a program on our runtime, once for each seed, and reports what it finds.

mod checkout;
mod configuration;
mod descendants;
mod formats;
mod gdb;
mod host_only;
mod input;
mod job;
mod machine;
mod options;
mod outputs;
mod session;
pub mod supervisor;
mod suppressions;
mod timeline;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Error, Result};
use offsim_check::report::{Report, Reporter, SeedOutcome};
use offsim_check::session::FAILURE_STATUS;
use offsim_check::{Message, Severity};
use tempfile::TempDir;

pub use self::configuration::check as check_configuration;
pub use self::gdb::version as gdb_version;
pub use self::options::Options;
use self::outputs::Outputs;
use self::session::Session;
use crate::terminal::tell;

/// Gives the exit status.
pub fn run(given: &Options) -> Result<u8> {
    let options = &configuration::apply(given).map_err(|error| refuse(given, error))?;
    let prepare = || {
        options.gdb.then(gdb::version).transpose()?;
        Ok((options.machine()?, options.seed_range()?, options.policy()?, private_folder()?))
    };
    let (machine, seeds, policy, folder) = prepare().map_err(|error| refuse(options, error))?;
    let report = Report::new(machine.device_names(), options.seed);
    let failures = vec![Message::new("the run did not finish")];
    let outputs = Outputs::claim(options, &Report { failures, ..report.clone() })?;

    let judge = options.judge(&policy);
    let reporter = Reporter::new(report, folder.path(), policy);
    let mut report = Session::run(options, machine, seeds, folder.path(), reporter, judge);
    let failed = failure_to_repeat(options, &report.seeds);
    report.seed = failed.map_or(report.seed, |outcome| outcome.seed);
    outputs.finish(&report)?;
    if options.seeds.is_some() && report.failures.is_empty() {
        summarize(options, &report.seeds);
    }
    Ok(match (failed, options.error_status()) {
        (_, Some(status)) if report.count(Severity::Error) > 0 => status,
        _ if !report.failures.is_empty() => FAILURE_STATUS,
        (failed, _) => failed.map_or(0, |outcome| outcome.status),
    })
}

/// Puts why the run cannot begin into its reports, so that older ones do not pass for them.
fn refuse(options: &Options, error: Error) -> Error {
    let failures = vec![Message::new(format!("{error:#}"))];
    let report = Report { failures, ..Report::new(Vec::new(), options.seed) };
    if let Err(also) = Outputs::claim(options, &report).and_then(|it| it.finish(&report)) {
        tell(&format!("offsim: error: {also:#}"));
    }
    error
}

/// A temporary folder that other users cannot look into.
pub fn private_folder() -> Result<TempDir> {
    // The program may change its directory.
    let temporary = std::path::absolute(std::env::temp_dir())?;
    let private = Permissions::from_mode(0o700);
    let folder =
        tempfile::Builder::new().prefix("offsim-").permissions(private).tempdir_in(&temporary);
    folder.with_context(|| format!("cannot create a folder in {}", temporary.display()))
}

/// One with a finding, and then one that is repeatable, if there is such a one.
fn failure_to_repeat(options: &Options, outcomes: &[SeedOutcome]) -> Option<SeedOutcome> {
    let failed = outcomes.iter().copied().filter(|outcome| outcome.status != 0);
    failed.min_by_key(|it| (Some(it.status) != options.error_status(), !it.repeatable))
}

fn summarize(options: &Options, outcomes: &[SeedOutcome]) {
    let tried = outcomes.len();
    let Some(SeedOutcome { seed, repeatable, .. }) = failure_to_repeat(options, outcomes) else {
        return tell(&format!("offsim: {tried} of {tried} seeds passed"));
    };
    let failed = outcomes.iter().filter(|outcome| outcome.status != 0);
    let failed: Vec<_> = failed.map(|outcome| outcome.seed.to_string()).collect();
    tell(&format!("offsim: {} of {tried} seeds failed: {}", failed.len(), failed.join(", ")));
    let caveat = if repeatable { "" } else { " (any nowait work may land in another order)" };
    tell(&format!("offsim: to repeat seed {seed}{caveat}:\n  {}", options.command_for(seed)));
}
