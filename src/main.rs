//! The `offsim` command.

mod compiler;
mod device_spec;
mod devices;
mod embedded;
mod run;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use offsim_check::session::FAILURE_STATUS;

/// Runs OpenMP offload programs on a strict simulated GPU
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Options),
    Devices(devices::Options),
}

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Run(options) => run::run(&options),
        Command::Devices(options) => devices::show(&options),
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        eprintln!("offsim: error: {error:#}");
        FAILURE_STATUS
    }))
}
