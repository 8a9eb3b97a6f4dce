//! The `offsim` command.

mod compiler;
mod device_spec;
mod devices;
mod doctor;
mod embedded;
mod limits;
mod output_file;
mod qualify;
mod run;
mod terminal;
mod testbed;
mod text_file;

use std::ffi::OsStr;
use std::process::{ExitCode, Stdio};

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand};
use compiler::Language;
use offsim_check::session::FAILURE_STATUS;
use offsim_conformance::subject::library::SERVE_COMMAND;

/// Runs OpenMP offload programs on a strict simulated GPU or a real one, and tests offload runtimes
#[derive(Parser)]
#[command(
    version,
    after_help = "Examples:
  offsim run app.c                    builds one file with checks, and runs it
  offsim cc -O2 app.c -o app          clang, with a check of every access
  offsim run -- ./app input.dat       runs a program on the simulated GPU
  offsim run --junit r.xml -- ctest   checks every test of a project
  offsim doctor                       checks this machine's set-up
  offsim conform                      tests offsim's runtime with generated scenarios"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(Box<run::Options>),
    /// Compiles and links C as clang does, with offloading and with a check of every access
    Cc(compiler::Options),
    /// Likewise for C++
    #[command(name = "c++")]
    Cxx(compiler::Options),
    /// Likewise for Fortran, as flang does; --print-module gives a module for gfortran
    Fortran(compiler::Options),
    Conform(testbed::ConformOptions),
    Diff(testbed::DiffOptions),
    Replay(testbed::replay::Options),
    Qualify(qualify::Options),
    Devices(devices::Options),
    /// Checks the compilers and this machine's limits, and runs a correct and a buggy program
    Doctor,
    /// Prints a shell's completions
    #[command(after_help = "Example:
  offsim completions bash > ~/.local/share/bash-completion/completions/offsim")]
    Completions {
        shell: clap_complete::Shell,
    },
    #[command(name = qualify::ASK_COMMAND, hide = true)]
    Ask(qualify::AskOptions),
    #[command(name = SERVE_COMMAND, hide = true)]
    Serve(testbed::ServeOptions),
}

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Run(options) => run::run(&options),
        Command::Cc(options) => compiler::compile(Language::C, &options),
        Command::Cxx(options) => compiler::compile(Language::Cxx, &options),
        Command::Fortran(options) => compiler::compile(Language::Fortran, &options),
        Command::Conform(options) => testbed::conform(&options),
        Command::Diff(options) => testbed::diff(&options),
        Command::Replay(options) => testbed::replay::replay(&options),
        Command::Qualify(options) => qualify::qualify(&options),
        Command::Ask(options) => qualify::ask(&options),
        Command::Devices(options) => devices::show(&options),
        Command::Doctor => doctor::examine(),
        Command::Completions { shell } => Ok(print_completions(shell)),
        Command::Serve(options) => testbed::serve(&options),
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        eprintln!("offsim: error: {error:#}");
        FAILURE_STATUS
    }))
}

fn print_completions(shell: clap_complete::Shell) -> u8 {
    let all = Cli::command();
    // The generator would offer the hidden subcommands too.
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let version = env!("CARGO_PKG_VERSION");
    let (mut command, mut text) =
        (clap::Command::new("offsim").version(version).subcommands(shown), Vec::new());
    clap_complete::generate(shell, &mut command, "offsim", &mut text);
    terminal::print(&String::from_utf8_lossy(&text));
    0
}

/// Another `offsim`, with no input.
fn offsim<T: AsRef<OsStr>>(
    arguments: impl IntoIterator<Item = T>,
) -> Result<std::process::Command> {
    let own = std::env::current_exe().context("cannot find offsim's own executable")?;
    let mut command = std::process::Command::new(own);
    command.args(arguments).stdin(Stdio::null());
    Ok(command)
}
