//! The command line of `offsim run`.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::ValueHint;
use offsim_check::Kind;
use offsim_check::report::{Level, Policy};
use offsim_check::session::{FINDING_STATUS, HostFallback, Judge};
use offsim_hw::Driver;
use offsim_sim::Injection;

use super::machine::Machine;
use super::suppressions;
use crate::device_spec::DeviceSpec;

const DEVICES: &str = "Devices and schedules";
const FINDINGS: &str = "What counts";
const REPORTS: &str = "Reports";

/// Runs a program on simulated devices, or on GPUs
///
/// Exits 66 if there is an error finding, 2 if the program could not be checked, and otherwise
/// with the program's own status. Options can also come from an offsim.toml in this folder or
/// one above it.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  offsim run -- ./app input.dat
  offsim run --report findings.json saxpy.c
  offsim run --sarif findings.sarif --deny leak --timeout 600 -- ctest
  offsim run --trace timeline.json --summary -- ./app
  offsim run --device sim:hsa --seeds 16 -- ./app
  offsim run --inject out-of-memory=3 -- ./app
  offsim run --gdb -- ./app
  offsim run --device cuda:0 -- ./app
  offsim run --driver cuda -- python3 client.py")]
pub struct Options {
    /// Reads options from this file, in place of the nearest offsim.toml
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Reads no offsim.toml
    #[arg(long, conflicts_with = "config")]
    pub no_config: bool,
    /// Ends the run after so long, and says which kernel or wait is stuck
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// Starts gdb at the first fault, in a kernel or on the host. There is then no timeout
    #[arg(long)]
    pub gdb: bool,
    /// Lets target regions that have no image for the device run on the host, unchecked
    #[arg(long)]
    allow_host_fallback: bool,
    /// Passes a flag to the compiler, when PROGRAM is a source file
    #[arg(long = "compile-flag", value_name = "FLAG", allow_hyphen_values = true)]
    pub compile_flags: Vec<OsString>,
    /// An executable, or a C, C++ or Fortran file to build first; then its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,

    /// The kind of device, as `offsim devices` lists them, or sim:FILE.toml; repeat it for
    /// several kinds or GPUs [default: sim:cuda, or the kind of --driver]
    #[arg(help_heading = DEVICES, long = "device", value_name = "SPEC")]
    devices: Vec<DeviceSpec>,
    /// Offers the simulated devices as the GPUs of libcuda (cuda) or libhsa-runtime64 (hsa)
    #[arg(help_heading = DEVICES, long, value_name = "NAME")]
    pub driver: Option<Driver>,
    /// How many simulated devices of each kind [default: 2 of one kind, or 1 each of several]
    #[arg(help_heading = DEVICES, long, value_name = "N")]
    count: Option<usize>,
    /// Decides when nowait work lands (0: as soon as it can, 1: as late as it can, others: at
    /// random), what fresh memory holds, and which end of a block is guarded
    #[arg(help_heading = DEVICES, long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Runs the program N times, with the seeds from --seed on, and names those that fail
    #[arg(help_heading = DEVICES, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub seeds: Option<u32>,
    /// Makes a device fail. KIND is out-of-memory, failed-copy or lost-device. WHEN is the 3rd
    /// such call (3), all from it on (3+), or each by chance (10%). It can be repeated
    #[arg(help_heading = DEVICES, long = "inject", value_name = "KIND=WHEN[@DEVICE]")]
    injections: Vec<Injection>,

    /// Makes findings of these kinds errors
    #[arg(help_heading = FINDINGS, long, value_name = "KIND", value_delimiter = ',')]
    deny: Vec<Kind>,
    /// Makes them warnings
    #[arg(help_heading = FINDINGS, long, value_name = "KIND", value_delimiter = ',')]
    warn: Vec<Kind>,
    /// Hides them
    #[arg(help_heading = FINDINGS, long, value_name = "KIND", value_delimiter = ',')]
    allow: Vec<Kind>,
    /// Those three in the order in which they were given.
    #[arg(skip)]
    pub levels: Vec<(Kind, Level)>,
    /// Hides the findings that this file lists. It can be repeated
    #[arg(help_heading = FINDINGS, long, value_name = "FILE")]
    pub suppressions: Vec<PathBuf>,
    /// The exit status for an error finding; 0 keeps the program's own
    #[arg(help_heading = FINDINGS, long, value_name = "N", default_value_t = FINDING_STATUS)]
    error_exitcode: u8,

    /// Writes the findings as JSON, however the program ends
    #[arg(help_heading = REPORTS, long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Likewise as SARIF 2.1
    #[arg(help_heading = REPORTS, long, value_name = "FILE")]
    pub sarif: Option<PathBuf>,
    /// Likewise as JUnit XML
    #[arg(help_heading = REPORTS, long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Prints the findings as annotations for GitHub Actions too
    #[arg(help_heading = REPORTS, long)]
    pub github_annotations: bool,
    /// Writes a timeline in Chrome's trace format, which Perfetto opens, however the program ends
    #[arg(help_heading = REPORTS, long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// Prints launches and bytes moved by source line, and the peak device memory
    #[arg(help_heading = REPORTS, long)]
    pub summary: bool,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    seconds.filter(|it| !it.is_zero()).ok_or("it takes a number of seconds above 0")
}

impl Options {
    pub fn policy(&self) -> Result<Policy> {
        let files = self.suppressions.iter().map(|path| suppressions::read(path));
        Ok(Policy::new(self.levels.clone(), files.collect::<Result<Vec<_>>>()?.concat()))
    }

    /// The exit status for an error finding, unless that is to be the program's own.
    pub fn error_status(&self) -> Option<u8> {
        Some(self.error_exitcode).filter(|&status| status != 0)
    }

    pub fn judge(&self, policy: &Policy) -> Judge {
        let is_usual = policy.is_empty() && self.error_status().is_some();
        if is_usual { Judge::Process } else { Judge::Supervisor }
    }

    pub fn host_fallback(&self) -> HostFallback {
        if self.allow_host_fallback { HostFallback::Allow } else { HostFallback::Refuse }
    }

    pub fn machine(&self) -> Result<Machine> {
        Machine::new(&self.devices, self.count, self.driver, &self.injections)
    }

    pub fn seed_range(&self) -> Result<RangeInclusive<u64>> {
        let last = self.seed.checked_add(u64::from(self.seeds.unwrap_or(1) - 1));
        Ok(self.seed..=last.context("--seed and --seeds go past the largest seed")?)
    }

    /// The shell command that runs one seed alone.
    pub fn command_for(&self, seed: u64) -> String {
        let mut words: Vec<OsString> =
            vec![std::env::args_os().next().unwrap_or("offsim".into()), "run".into()];
        let mut add = |option: &str, value: OsString| words.extend([option.into(), value]);
        self.driver.iter().for_each(|driver| add("--driver", driver.to_string().into()));
        self.devices.iter().for_each(|spec| add("--device", spec.to_string().into()));
        self.count.iter().for_each(|count| add("--count", count.to_string().into()));
        self.injections.iter().for_each(|it| add("--inject", it.to_string().into()));
        self.compile_flags.iter().for_each(|flag| add("--compile-flag", flag.clone()));
        self.suppressions.iter().for_each(|path| add("--suppressions", path.into()));
        for (kind, level) in &self.levels {
            add(&format!("--{level:?}").to_lowercase(), kind.to_string().into());
        }
        self.timeout.iter().for_each(|it| add("--timeout", it.as_secs_f64().to_string().into()));
        if self.error_exitcode != FINDING_STATUS {
            add("--error-exitcode", self.error_exitcode.to_string().into());
        }
        add("--seed", seed.to_string().into());
        // The file may ask for several seeds, and the rest of it is spelled out here.
        words.extend(self.config.is_some().then(|| "--no-config".into()));
        words.extend(self.allow_host_fallback.then(|| "--allow-host-fallback".into()));
        words.push("--".into());
        let words = words.iter().chain(&self.command).map(|word| word.as_bytes());
        let line = shlex::bytes::try_join(words).expect("an argument holds no NUL");
        String::from_utf8_lossy(&line).into_owned()
    }
}
