//! The `offsim` command.

mod compiler;
mod device_spec;
mod devices;
mod embedded;
mod qualify;
mod report_file;
mod run;
mod testbed;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use compiler::Language;
use offsim_check::session::FAILURE_STATUS;
use offsim_conformance::subject::library::SERVE_COMMAND;

/// Runs OpenMP offload programs on a strict simulated GPU or a real one, and tests offload runtimes
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Options),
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
        Command::Serve(options) => testbed::serve(&options),
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        eprintln!("offsim: error: {error:#}");
        FAILURE_STATUS
    }))
}
