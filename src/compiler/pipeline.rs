//! Runs the driver's jobs as it would, but with hooks.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, ensure};

use super::flags::Given;
use super::job::Job;
use super::plan::{self, Plan};
use super::workshop::{self, Workshop};

const STDIN: &str = "stdin";
/// Flang has no switch for these. Each job repeats the first, which the driver gives if the user
/// chose the version of OpenMP. Hooks are the cause of the second.
const NEEDLESS_WARNINGS: [&str; 2] =
    ["in flang is still incomplete", "the optimizer was unable to perform the requested"];

pub struct Pipeline<'a> {
    given: &'a Given,
    workshop: &'a mut Workshop,
    /// What the last front end for the host printed. The device's usually has the same to say.
    host_diagnostics: Vec<u8>,
}

impl<'a> Pipeline<'a> {
    pub fn new(given: &'a Given, workshop: &'a mut Workshop) -> Self {
        Self { given, workshop, host_diagnostics: Vec::new() }
    }

    /// Gives the first failure's status. Jobs that do not depend on a failed one still run.
    pub fn run(mut self, mut plan: Plan) -> Result<u8> {
        for message in &plan.messages {
            if self.given.is_verbose() || !plan::is_banner(message) {
                std::io::stderr().write_all(message)?;
            }
        }
        self.share_stdin(&mut plan.jobs)?;
        let (mut missing, mut first_failure) = (Vec::<PathBuf>::new(), None);
        for job in &mut plan.jobs {
            if !missing.iter().any(|file| job.uses(file)) {
                let status = self.perform(job)?;
                if status.success() {
                    continue;
                }
                self.clear_up(job, status);
                first_failure.get_or_insert(workshop::code(status));
            }
            missing.extend(job.output().map(Path::to_owned));
        }
        Ok(first_failure.unwrap_or(0))
    }

    /// Saves it, since the host's job and the device's both read it.
    fn share_stdin(&mut self, jobs: &mut [Job]) -> Result<()> {
        if !jobs.iter().any(Job::reads_stdin) {
            return Ok(());
        }
        // Signals reach only what the workshop runs, so a read here could not be interrupted.
        let (mut copy, path) = (Command::new("cat"), self.workshop.path(STDIN));
        copy.stdout(File::create(&path)?);
        let copied = self.workshop.run(copy)?.success();
        ensure!(copied || self.workshop.interruption().is_some(), "cannot read the standard input");
        // Clang 19 names a kernel after its file, and crashes if there is none.
        if read_lossy(&path)?.contains("omp target") {
            jobs.iter_mut().filter(|job| job.reads_stdin()).for_each(Job::name_stdin);
        }
        Ok(())
    }

    fn clear_up(&self, failed: &Job, status: ExitStatus) {
        // The compiler's own jobs have said what is wrong, unless they crashed.
        if (!failed.is_compiler() || status.code().is_none())
            && self.workshop.interruption().is_none()
        {
            eprintln!("offsim: error: {} failed with {status}", failed.name().display());
        }
        // An earlier build's output would look up to date. But it can be /dev/null.
        if let Some(stale) = failed.output().filter(|output| output.is_file()) {
            std::fs::remove_file(stale).ok();
        }
    }

    fn perform(&mut self, job: &mut Job) -> Result<ExitStatus> {
        if job.is_for_device() {
            job.keep_debug_information();
            self.use_source_of_header(job)?;
        }
        if self.given.is_verbose() {
            std::io::stderr().write_all(&job.line())?;
        }
        let Some(side) = job.side() else { return self.run_plainly(job) };
        let path = self.workshop.path("module.ll");
        let status = self.run_front_end(&job.front_end(&path))?;
        if !status.success() {
            return Ok(status);
        }
        // All but the file name in the first comment is ASCII.
        let checked = offsim_instrument::instrument(&read_lossy(&path)?, side)
            .with_context(|| format!("cannot add hooks to {}", job.input().display()))?;
        std::fs::write(&path, checked).context("cannot write a temporary file")?;
        self.run_plainly(&job.back_end(&path))
    }

    fn run_plainly(&mut self, job: &Job) -> Result<ExitStatus> {
        if !job.is_flang() {
            return self.workshop.run(self.command(job)?);
        }
        let (status, diagnostics) = self.run_for_diagnostics(job)?;
        std::io::stderr().write_all(&diagnostics)?;
        Ok(status)
    }

    fn run_for_diagnostics(&mut self, job: &Job) -> Result<(ExitStatus, Vec<u8>)> {
        let (mut command, path) = (self.command(job)?, self.workshop.path("diagnostics"));
        command.stderr(File::create(&path)?);
        let (status, diagnostics) = (self.workshop.run(command)?, std::fs::read(path)?);
        let lines = diagnostics.split_inclusive(|&byte| byte == b'\n');
        let is_news = |line: &&[u8]| {
            !NEEDLESS_WARNINGS.iter().any(|it| String::from_utf8_lossy(line).contains(it))
        };
        Ok((status, lines.filter(is_news).flatten().copied().collect()))
    }

    /// A precompiled header is made for the host, and the device's job would refuse it.
    fn use_source_of_header(&mut self, job: &mut Job) -> Result<()> {
        let Some(mut describe) = job.describe_precompiled_header() else { return Ok(()) };
        let path = self.workshop.path("header");
        describe.stdout(File::create(&path)?).stderr(Stdio::null());
        self.workshop.run(describe)?;
        let description = std::fs::read(path)?;
        let mut lines = description.split(|&byte| byte == b'\n');
        if let Some(source) = lines.find_map(|line| line.strip_prefix(b"  Input file: ")) {
            job.replace_precompiled_header(OsStr::from_bytes(source));
        }
        Ok(())
    }

    fn run_front_end(&mut self, job: &Job) -> Result<ExitStatus> {
        let (status, diagnostics) = self.run_for_diagnostics(job)?;
        if !job.is_for_device() || diagnostics != self.host_diagnostics {
            std::io::stderr().write_all(&diagnostics)?;
        }
        if !job.is_for_device() {
            self.host_diagnostics = diagnostics;
        }
        Ok(status)
    }

    fn command(&self, job: &Job) -> Result<Command> {
        let mut command = job.command();
        if job.reads_stdin() {
            command.stdin(File::open(self.workshop.path(STDIN))?);
        }
        Ok(command)
    }
}

fn read_lossy(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).context("cannot read a temporary file")?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
