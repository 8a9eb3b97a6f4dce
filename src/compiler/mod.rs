//! `offsim cc` and `offsim c++`: clang, with offloading to the simulated device and with hooks.
//!
//! Clang says which jobs it would run. If none compiles source for x86-64, it does the work itself.
//! Else the jobs run from here, and each such one is split around the pass that adds the hooks.

mod clang;
mod flags;
mod job;
mod pipeline;
mod plan;
mod source;
mod workshop;

use std::ffi::OsString;

use anyhow::Result;
use clang::Clang;
use plan::Plan;
pub use source::{Language, build};
use workshop::Workshop;

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Options {
    /// Clang's arguments
    #[arg(allow_hyphen_values = true, trailing_var_arg = true, value_name = "ARG")]
    arguments: Vec<OsString>,
}

/// Gives clang's exit status.
pub fn compile(language: Language, options: &Options) -> Result<u8> {
    let clang = Clang::find()?;
    let mut workshop = Workshop::new()?;
    let given = flags::Given::read(&options.arguments);
    let choices = given.additions();
    let command = |added: &[&str]| {
        let mut command = clang.command(language);
        command.args(added).args(&options.arguments);
        command
    };
    let mut accepted = None;
    if !given.is_dry_run() {
        for added in &choices {
            let listing = command(&[&["-###"], &added[..]].concat());
            if let Some(plan) = Plan::ask(listing, &mut workshop)? {
                accepted = Some((added, plan));
                break;
            }
        }
    }
    let status = match accepted {
        Some((_, plan)) if plan.needs_hooks() => pipeline::run(&plan, &given, &mut workshop)?,
        Some((added, _)) => workshop::code(workshop.run(command(added))?),
        None => workshop::code(workshop.run(command(&choices[0]))?),
    };
    Ok(workshop.interruption().unwrap_or(status))
}
