//! `offsim run`: starts a program on our runtime, and reports what it finds.

mod host_only;
mod report_file;
mod supervisor;

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, ensure};
use offsim_check::report::{Report, Reporter};
use offsim_check::session::{
    FAILURE_STATUS, FINDING_STATUS, HostFallback, JournalReader, Record, Settings, how_to_build,
};
use offsim_check::{Message, Severity};
use offsim_sim::{Platform, Profile};

use self::report_file::ReportFile;
use crate::compiler::{self, Language};
use crate::device_spec::DeviceSpec;
use crate::embedded;

const DEFAULT_COUNT: usize = 2;

/// Runs a program on simulated devices
///
/// Exits 66 if there is an error finding, 2 if the program could not be checked, and otherwise
/// with the program's own status.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  offsim run -- ./app input.dat\n  \
     offsim run --report findings.json saxpy.c")]
pub struct Options {
    /// The kind of device; repeat it for several kinds
    #[arg(long = "device", value_name = "SPEC", default_value = "sim:cuda")]
    devices: Vec<DeviceSpec>,
    /// How many devices of each kind [default: 2 of one kind, or 1 each of several]
    #[arg(long, value_name = "N")]
    count: Option<usize>,
    /// Decides what fresh memory holds. An even seed guards the ends of blocks,
    /// an odd one their starts
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Writes the findings as JSON, however the program ends
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Lets target regions that have no image for the device run on the host, unchecked
    #[arg(long)]
    allow_host_fallback: bool,
    /// Passes a flag to clang, when PROGRAM is a source file
    #[arg(long = "compile-flag", value_name = "FLAG", allow_hyphen_values = true)]
    compile_flags: Vec<OsString>,
    /// An executable, or a C or C++ file to build first; then its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Options {
    fn host_fallback(&self) -> HostFallback {
        if self.allow_host_fallback { HostFallback::Allow } else { HostFallback::Refuse }
    }

    fn profiles(&self) -> Result<Vec<Profile>> {
        let count = self.count.unwrap_or(if self.devices.len() == 1 { DEFAULT_COUNT } else { 1 });
        let (total, most) = (count.saturating_mul(self.devices.len()), Platform::MAX_DEVICES);
        ensure!(
            (1..=most).contains(&total),
            "a run has 1 to {most} devices, but --count and --device ask for {total}"
        );
        let each = self
            .devices
            .iter()
            .map(|DeviceSpec::Simulated(profile)| std::iter::repeat_n(profile.clone(), count));
        Ok(each.flatten().collect())
    }
}

/// Gives the exit status.
pub fn run(options: &Options) -> Result<u8> {
    let profiles = options.profiles()?;
    let names =
        profiles.iter().enumerate().map(|(number, profile)| profile.device_info(number).name);
    let report = Report::new(names.collect(), options.seed);
    let report_file =
        options.report.as_deref().map(|path| ReportFile::claim(path, &report)).transpose()?;
    // The program may change its directory.
    let temporary = std::path::absolute(std::env::temp_dir())?;
    let folder = tempfile::Builder::new().prefix("offsim-").tempdir_in(&temporary);
    let folder =
        folder.with_context(|| format!("cannot create a folder in {}", temporary.display()))?;

    let mut session = Session {
        reporter: Reporter::new(report, folder.path()),
        attached: HashSet::new(),
        host_fallback: options.host_fallback(),
    };
    let status = session.execute(options, &profiles, folder.path());
    match &status {
        Err(error) => session.add(Record::Failure(Message::new(format!("{error:#}")))),
        Ok(_)
            if session.attached.is_empty()
                && session.host_fallback == HostFallback::Refuse
                && session.reporter.report.failures.is_empty() =>
        {
            let message =
                Message::new("the program never reached offsim's runtime, so nothing was checked");
            session.add(Record::Failure(message.help(how_to_build())));
        }
        Ok(_) => {}
    }

    let report = session.reporter.report;
    report_file.map(|file| file.write(&report)).transpose()?;
    Ok(match status {
        _ if report.count(Severity::Error) > 0 => FINDING_STATUS,
        Ok(status) if report.failures.is_empty() => shell_status(status),
        _ => FAILURE_STATUS,
    })
}

fn shell_status(status: ExitStatus) -> u8 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8
}

struct Session {
    reporter: Reporter,
    /// The executables that have reached the runtime.
    attached: HashSet<OsString>,
    host_fallback: HostFallback,
}

impl Session {
    fn add(&mut self, record: Record) {
        if let Record::Attached(executable) = &record
            && self.attached.insert(executable.clone())
            && self.host_fallback == HostFallback::Refuse
            && host_only::has_host_only_regions(executable.as_ref())
        {
            let text = format!(
                "{} was built without offloading, so its target regions run on the host",
                executable.display()
            );
            self.add(Record::Failure(Message::new(text).help(how_to_build())));
        }
        if let Some(text) = self.reporter.add(record) {
            // With stderr gone, the exit status and the report still tell.
            let _ = writeln!(anstream::stderr(), "{text}\n");
        }
    }

    fn execute(
        &mut self,
        options: &Options,
        profiles: &[Profile],
        folder: &Path,
    ) -> Result<ExitStatus> {
        let mut program = PathBuf::from(&options.command[0]);
        if let Some(language) = Language::of(&program) {
            let built = folder.join("build").join(program.file_stem().unwrap_or_default());
            std::fs::create_dir(folder.join("build"))?;
            compiler::build(&program, language, &options.compile_flags, &built)?;
            program = built;
        }
        let settings = Settings {
            profiles: profiles.iter().map(|profile| profile.name.clone()).collect(),
            seed: options.seed,
            host_fallback: self.host_fallback,
            folder: folder.into(),
        };
        let mut preload = embedded::preload_list()?;
        if let Some(theirs) = std::env::var_os("LD_PRELOAD") {
            preload = [theirs, preload].join(":".as_ref());
        }
        let mut command = Command::new(&program);
        command
            .args(&options.command[1..])
            .env("LD_PRELOAD", preload)
            .env(Settings::VARIABLE, settings.encode());

        let mut journal = JournalReader::create(folder)?;
        let status = supervisor::supervise(command, || {
            journal.read()?.into_iter().for_each(|record| self.add(record));
            Ok(())
        })?;
        if let Some(signal) = status.signal().filter(|_| self.reporter.report.notices.is_empty()) {
            self.add(Record::Notice(Message::new(format!(
                "the program was ended by signal {signal}"
            ))));
        }
        Ok(status)
    }
}
