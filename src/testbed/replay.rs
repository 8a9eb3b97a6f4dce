//! `offsim replay`: runs one scenario from a file.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use offsim_conformance::reference::{Features, Scenario};
use offsim_conformance::report::Detail;
use offsim_conformance::{Entrant, Failure, Omission, Plan, Role, Spec, report, try_scenario};

use super::VIOLATION_STATUS;
use super::subjects::SubjectOptions;
use crate::terminal::print;
use crate::text_file;

/// Runs a scenario, shows its answers, and holds them to the model
///
/// Exits 1 if an invariant is broken, and 2 if the scenario cannot be run.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  offsim replay offsim-failures/memset-exact-1.scenario\n  \
     offsim replay --checks --device sim:hsa examples/attach.scenario")]
pub struct Options {
    /// A scenario, as `conform` and `diff` save them
    #[arg(value_name = "FILE")]
    scenario: PathBuf,
    /// sim:NAME, sim:FILE.toml, cuda:N, hsa:N or lib:PATH
    #[arg(long, value_name = "SPEC", default_value = "sim:cuda")]
    device: Spec,
    /// Shows each operation's situations, and the queries that check it, too
    #[arg(long)]
    checks: bool,
    #[command(flatten)]
    subject: SubjectOptions,
}

/// Gives the exit status.
pub fn replay(options: &Options) -> Result<u8> {
    let path = options.scenario.display();
    let (scenario, lines) =
        text_file::read(&options.scenario, text_file::SMALL, Scenario::parse_with_lines)?;
    ensure!(!scenario.ops.is_empty(), "{path} has no operation");
    let known = options.subject.known()?;
    let Entrant::Live(mut subject) = options.subject.open(&options.device)? else {
        bail!(
            "a recording cannot run a scenario; check it with `offsim conform --device {}`",
            options.device
        )
    };
    let title = report::title(subject.identity(), false);

    // To leave an operation out would pass a scenario that was not run.
    let plan = Plan::new(&scenario, subject.identity().traits, &known);
    for &(role, omission) in &plan.omitted {
        let Role::Operation(index) = role else { continue };
        let place = format!(
            "{path}, line {}: `{}` cannot be run on {title}",
            lines[index], scenario.ops[index]
        );
        match omission {
            Omission::KnownWhenRecorded => unreachable!("the plan is not a recording's"),
            Omission::Skipped(skip) => bail!("{place}: {skip}"),
            Omission::Known(index) => {
                bail!("{place}: it is a known difference: {}", known.0[index].why.trim())
            }
        }
    }

    let (plan, run) = try_scenario(&mut *subject, &scenario, Features::all(), &known)?;
    let detail = if options.checks { Detail::Everything } else { Detail::Operations };
    print(&report::trace(&plan, &run.answers, detail));
    let Some(divergence) = &run.divergence else {
        let schedules = if run.reruns > 0 {
            format!(", under each of {} schedules", run.reruns + 1)
        } else {
            String::new()
        };
        print(&format!(
            "{title} passes: {} answers are the model's{schedules}\n",
            run.answers.len()
        ));
        return Ok(0);
    };
    print(&format!("\n{}", report::explanation(&Failure::new(0, &plan, divergence), &[&title])));
    Ok(VIOLATION_STATUS)
}
