//! The command line of `offsim run`.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use offsim_check::session::HostFallback;
use offsim_hw::Driver;
use offsim_sim::Injection;

use super::machine::Machine;
use crate::device_spec::DeviceSpec;

/// Runs a program on simulated devices, or on GPUs
///
/// Exits 66 if there is an error finding, 2 if the program could not be checked, and otherwise
/// with the program's own status.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  offsim run -- ./app input.dat\n  \
     offsim run --report findings.json saxpy.c\n  \
     offsim run --trace timeline.json --summary -- ./app\n  \
     offsim run --device sim:hsa --seeds 16 -- ./app\n  \
     offsim run --inject out-of-memory=3 -- ./app\n  \
     offsim run --device cuda:0 -- ./app\n  \
     offsim run --driver cuda -- python3 client.py")]
pub struct Options {
    /// The kind of device, as `offsim devices` lists them, or sim:FILE.toml; repeat it for
    /// several kinds or GPUs [default: sim:cuda, or the kind of --driver]
    #[arg(long = "device", value_name = "SPEC")]
    devices: Vec<DeviceSpec>,
    /// Offers the simulated devices as the GPUs of libcuda (cuda) or libhsa-runtime64 (hsa)
    #[arg(long, value_name = "NAME")]
    pub driver: Option<Driver>,
    /// How many simulated devices of each kind [default: 2 of one kind, or 1 each of several]
    #[arg(long, value_name = "N")]
    count: Option<usize>,
    /// Decides when nowait work lands (0: as soon as it can, 1: as late as it can, others: at
    /// random), what fresh memory holds, and which end of a block is guarded
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Runs the program N times, with the seeds from --seed on, and names those that fail
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub seeds: Option<u32>,
    /// Makes a device fail. KIND is out-of-memory, failed-copy or lost-device. WHEN is the 3rd
    /// such call (3), all from it on (3+), or each by chance (10%). It can be repeated
    #[arg(long = "inject", value_name = "KIND=WHEN[@DEVICE]")]
    injections: Vec<Injection>,
    /// Writes the findings as JSON, however the program ends
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
    /// Writes a timeline in Chrome's trace format, which Perfetto opens, however the program ends
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// Prints launches and bytes moved by source line, and the peak device memory
    #[arg(long)]
    pub summary: bool,
    /// Lets target regions that have no image for the device run on the host, unchecked
    #[arg(long)]
    allow_host_fallback: bool,
    /// Passes a flag to the compiler, when PROGRAM is a source file
    #[arg(long = "compile-flag", value_name = "FLAG", allow_hyphen_values = true)]
    pub compile_flags: Vec<OsString>,
    /// An executable, or a C, C++ or Fortran file to build first; then its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

impl Options {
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
        add("--seed", seed.to_string().into());
        words.extend(self.allow_host_fallback.then(|| "--allow-host-fallback".into()));
        words.push("--".into());
        let words = words.iter().chain(&self.command).map(|word| word.as_bytes());
        let line = shlex::bytes::try_join(words).expect("an argument holds no NUL");
        String::from_utf8_lossy(&line).into_owned()
    }
}
