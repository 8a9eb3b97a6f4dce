//! `offsim cc`, `c++` and `fortran`: clang or flang, with offloading to the simulated device and
//! with hooks.
//!
//! The driver says which jobs it would run. If none compiles source for x86-64, it does the work
//! itself. Else the jobs run from here, and each such one is split around the pass that adds the hooks.

mod driver;
mod flags;
mod job;
mod pipeline;
mod plan;
mod source;
mod workshop;

use std::ffi::OsString;
use std::io::Write;
use std::process::Command;

use anyhow::Result;
pub use driver::{Driver, Family};
use flags::Given;
use pipeline::Pipeline;
use plan::Plan;
pub use source::{Language, build};
use workshop::Workshop;

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Options {
    /// The compiler's arguments
    #[arg(allow_hyphen_values = true, trailing_var_arg = true, value_name = "ARG")]
    arguments: Vec<OsString>,
}

/// The source of a module with the routines that gfortran's `omp_lib` lacks.
const FORTRAN_MODULE: &str = include_str!("../../fortran/offsim_omp_lib.F90");

/// Gives the compiler's exit status.
pub fn compile(language: Language, options: &Options) -> Result<u8> {
    if language == Language::Fortran && options.arguments == ["--print-module"] {
        std::io::stdout().write_all(FORTRAN_MODULE.as_bytes())?;
        return Ok(0);
    }
    let driver = Driver::find(language)?;
    let command = |added: &[&str]| {
        let mut command = driver.command();
        command.args(added).args(&options.arguments);
        command
    };
    let (given, mut workshop) = (Given::read(language, &options.arguments), Workshop::new()?);
    let status = match choose(&given, command, &mut workshop)? {
        (added, Some(plan)) if plan.needs_pipeline() => {
            if given.has_database() {
                workshop.run(command(&[&["-fdriver-only", "-w"], &added[..]].concat()))?;
            }
            Pipeline::new(&given, &mut workshop).run(plan)?
        }
        (added, _) => workshop::code(workshop.run(command(&added))?),
    };
    Ok(workshop.interruption().unwrap_or(status))
}

/// The best flags to add, with the jobs that they lead to. If the driver takes none, it will say why.
fn choose(
    given: &Given,
    command: impl Fn(&[&str]) -> Command,
    workshop: &mut Workshop,
) -> Result<(Vec<&'static str>, Option<Plan>)> {
    let mut choices = given.additions();
    for added in choices.iter().filter(|_| !given.is_dry_run()) {
        if let Some(plan) = Plan::ask(command(&[&["-###"], &added[..]].concat()), workshop)? {
            return Ok((added.clone(), Some(plan)));
        }
    }
    Ok((choices.remove(0), None))
}
