//! The command line of `offsim run`.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use offsim_check::session::HostFallback;
use offsim_sim::{Injection, Platform};

use crate::device_spec::DeviceSpec;

const DEFAULT_DEVICE: &str = "sim:cuda";
const DEFAULT_COUNT: usize = 2;

/// Runs a program on simulated devices
///
/// Exits 66 if there is an error finding, 2 if the program could not be checked, and otherwise
/// with the program's own status.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  offsim run -- ./app input.dat\n  \
     offsim run --report findings.json saxpy.c\n  \
     offsim run --device sim:hsa --seeds 16 -- ./app\n  \
     offsim run --inject out-of-memory=3 -- ./app")]
pub struct Options {
    /// The kind of device, as `offsim devices` lists them, or sim:FILE.toml; repeat it for
    /// several kinds
    #[arg(long = "device", value_name = "SPEC", default_value = DEFAULT_DEVICE)]
    devices: Vec<DeviceSpec>,
    /// How many devices of each kind [default: 2 of one kind, or 1 each of several]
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
    /// Lets target regions that have no image for the device run on the host, unchecked
    #[arg(long)]
    allow_host_fallback: bool,
    /// Passes a flag to clang, when PROGRAM is a source file
    #[arg(long = "compile-flag", value_name = "FLAG", allow_hyphen_values = true)]
    pub compile_flags: Vec<OsString>,
    /// An executable, or a C or C++ file to build first; then its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

impl Options {
    pub fn host_fallback(&self) -> HostFallback {
        if self.allow_host_fallback { HostFallback::Allow } else { HostFallback::Refuse }
    }

    /// What to simulate, but for the seed.
    pub fn simulation(&self) -> Result<offsim_sim::Options> {
        let count = self.count.unwrap_or(if self.devices.len() == 1 { DEFAULT_COUNT } else { 1 });
        let (total, most) = (count.saturating_mul(self.devices.len()), Platform::MAX_DEVICES);
        ensure!(
            (1..=most).contains(&total),
            "a run has 1 to {most} devices, but --count and --device ask for {total}"
        );
        let each = self.devices.iter().map(|DeviceSpec::Simulated(profile)| profile);
        let mut simulation =
            offsim_sim::Options::new(each.flat_map(|it| std::iter::repeat_n(it.clone(), count)));
        simulation.injections.clone_from(&self.injections);
        simulation.validate()?;
        Ok(simulation)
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
        if !self.devices.iter().map(DeviceSpec::to_string).eq([DEFAULT_DEVICE]) {
            self.devices.iter().for_each(|spec| add("--device", spec.to_string().into()));
        }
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
