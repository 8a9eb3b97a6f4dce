//! Runs the program under each seed, and collects what its processes record.

use std::collections::HashSet;
use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Result, bail};
use offsim_check::report::{Report, Reporter, SeedOutcome};
use offsim_check::session::{
    Deadline, FAILURE_STATUS, FINDING_STATUS, HostFallback, JournalReader, Judge, Record,
    SETTINGS_VARIABLE, Settings, Verdict, how_to_build,
};
use offsim_check::{Finding, Kind, Message, Trace};
use offsim_hw::Driver;
use offsim_process::debugger;
use offsim_sim::Schedule;

use super::input::Input;
use super::machine::Machine;
use super::supervisor::Supervisor;
use super::timeline::Follower;
use super::{Options, host_only};
use crate::compiler::{self, Language};
use crate::embedded;
use crate::limits::MemoryCap;
use crate::terminal::tell;

pub struct Session<'a> {
    options: &'a Options,
    folder: &'a Path,
    reporter: Reporter,
    judge: Judge,
    /// The temporary executable, if the program was given as a source file.
    built: Option<PathBuf>,
    /// The executables that have reached the runtime.
    attached: HashSet<OsString>,
    timeline: Option<Follower>,
    this_run: Tally,
}

#[derive(Default)]
struct Tally {
    notices: usize,
    has_told_timeout: bool,
    was_left_to_chance: bool,
}

impl<'a> Session<'a> {
    /// Fills the report. It stops at the first seed under which the program cannot be checked.
    pub fn run(
        options: &'a Options,
        machine: Machine,
        seeds: RangeInclusive<u64>,
        folder: &'a Path,
        reporter: Reporter,
        judge: Judge,
    ) -> Report {
        let mut session = Self {
            options,
            folder,
            reporter,
            judge,
            built: None,
            attached: HashSet::new(),
            timeline: None,
            this_run: Tally::default(),
        };
        if let Err(error) = session.try_seeds(machine, seeds) {
            session.add(Record::Failure(Message::new(format!("{error:#}"))));
        }
        if let Some(timeline) = session.timeline.filter(|_| options.summary) {
            tell(&timeline.summary().to_string());
        }
        session.reporter.finish()
    }

    fn try_seeds(&mut self, mut machine: Machine, seeds: RangeInclusive<u64>) -> Result<()> {
        let (program, preload) = (self.program()?, preload_list(machine.driver)?);
        let (mut journal, mut supervisor) =
            (JournalReader::create(self.folder)?, Supervisor::new()?);
        self.reporter.report.devices = machine.resolve()?;
        self.timeline = Follower::new(self.options, self.folder, &self.reporter.report.devices)?;
        let is_one_of_several = seeds.start() != seeds.end();
        let mut input = if is_one_of_several { Input::repeatable() } else { Input::Inherited };
        for seed in seeds {
            let deadline = self.options.timeout.filter(|_| !self.options.gdb).map(Deadline::after);
            let settings = Settings {
                simulation: machine
                    .simulation
                    .clone()
                    .seed(seed.wrapping_add(machine.simulation.seed)),
                gpus: machine.gpus.clone(),
                host_fallback: self.options.host_fallback(),
                wants_timeline: self.timeline.is_some(),
                finding_status: self.options.error_status().unwrap_or(FINDING_STATUS),
                judge: self.judge,
                deadline,
                folder: self.folder.into(),
            };
            let mut command = Command::new(&program);
            command
                .args(&self.options.command[1..])
                .stdin(input.for_next_run()?)
                .env("LD_PRELOAD", &preload)
                .env(SETTINGS_VARIABLE, settings.encode());
            if self.options.gdb {
                command.env(debugger::VARIABLE, std::process::id().to_string());
            }
            let (status, missed) =
                supervisor.run_until(command, deadline, || self.catch_up(&mut journal))?;
            let missed = missed.or(deadline.filter(|_| self.this_run.has_told_timeout));
            self.explain_ending(status, missed, &supervisor);
            self.timeline.as_mut().map(Follower::end_run).transpose()?;
            if let Some(signal) = supervisor.interruption().filter(|_| is_one_of_several) {
                bail!("signal {signal} stopped the run at seed {seed}");
            }
            let repeatable = settings.simulation.schedule != Schedule::Eager
                && !self.this_run.was_left_to_chance;
            let status = self.conclude(status, missed);
            self.reporter.report.seeds.push(SeedOutcome { seed, status, repeatable });
            if is_one_of_several && status != 0 {
                tell(&format!("offsim: seed {seed} failed with exit status {status}"));
            }
            if !self.reporter.report.failures.is_empty() {
                break;
            }
        }
        Ok(())
    }

    fn catch_up(&mut self, journal: &mut JournalReader) -> Result<()> {
        for (stamp, record) in journal.read()? {
            if let Record::Question(question) = record {
                let verdict =
                    self.options.error_status().map(|_| self.reporter.verdict(stamp.process));
                question.answer(self.folder, verdict.unwrap_or(Verdict::Passes))?;
            }
            let known = self.reporter.report.findings.len();
            self.add_from(stamp.process, record);
            let new = self.reporter.report.findings.get(known);
            if let Some((timeline, finding)) = self.timeline.as_mut().zip(new) {
                timeline.mark(stamp, finding);
            }
        }
        self.timeline.iter_mut().for_each(|timeline| timeline.catch_up(&mut self.reporter));
        Ok(())
    }

    /// Builds it first, if it is a source file.
    fn program(&mut self) -> Result<PathBuf> {
        let program = PathBuf::from(&self.options.command[0]);
        let Some(language) = Language::of(&program) else { return Ok(program) };
        let built = self.folder.join("build").join(program.file_stem().unwrap_or_default());
        std::fs::create_dir(self.folder.join("build"))?;
        compiler::build(&program, language, &self.options.compile_flags, &built)?;
        self.built = built.canonicalize().ok();
        Ok(built)
    }

    /// Says why the program has ended, if it has not said so itself.
    fn explain_ending(&mut self, status: ExitStatus, missed: Option<Deadline>, by: &Supervisor) {
        if let Some(deadline) = missed {
            if !self.this_run.has_told_timeout {
                let finding = Finding::new(Kind::Timeout, deadline.headline(), Trace::default());
                self.add(Record::Fatal(
                    finding.detail("no process that uses a device has said where it is stuck"),
                ));
            }
            return;
        }
        if let Some(signal) = status.signal().filter(|_| self.this_run.notices == 0) {
            let text = format!("the program was ended by signal {signal}");
            self.add(Record::Notice(Message::new(text)));
        }
        let cap = by.has_seen_kill().then(MemoryCap::find).flatten();
        if let Some(cap) = cap.filter(|cap| cap.has_killed) {
            let notice = Message::new(format!("memory may have run out: {cap}"));
            self.add(Record::Notice(notice.help("raise the cap, or map less at a time")));
        }
    }

    /// Ends one run, and gives its exit status.
    fn conclude(&mut self, status: ExitStatus, missed: Option<Deadline>) -> u8 {
        if self.attached.is_empty()
            && missed.is_none()
            && self.options.host_fallback() == HostFallback::Refuse
            && self.reporter.report.failures.is_empty()
        {
            let text = "the program never reached offsim's runtime, so nothing was checked";
            let help = self.options.driver.map_or_else(how_to_build, |driver| {
                format!("it did not initialize the {driver} driver, or loaded one by its full path")
            });
            self.add(Record::Failure(Message::new(text).help(help)));
        }
        self.this_run = Tally::default();
        match (self.reporter.end_run(), self.options.error_status()) {
            (Verdict::Fails, Some(status)) => status,
            _ if !self.reporter.report.failures.is_empty() => FAILURE_STATUS,
            // It has no status of its own.
            _ if missed.is_some() => FINDING_STATUS,
            _ => status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8,
        }
    }

    /// Adds a record of our own.
    fn add(&mut self, record: Record) {
        self.add_from(std::process::id(), record);
    }

    fn add_from(&mut self, process: u32, mut record: Record) {
        match &mut record {
            Record::Attached(process) => {
                self.note_attached(&process.executable);
                if self.built.as_ref().is_some_and(|built| *built == process.executable) {
                    process.executable = self.options.command[0].clone();
                }
            }
            Record::Fatal(it) if it.kind == Kind::Timeout => self.this_run.has_told_timeout = true,
            Record::Notice(_) => self.this_run.notices += 1,
            Record::OrderLeftToChance => self.this_run.was_left_to_chance = true,
            _ => {}
        }
        if let Some(text) = self.reporter.add(process, record) {
            tell(&format!("{text}\n"));
        }
    }

    fn note_attached(&mut self, executable: &OsString) {
        if self.attached.insert(executable.clone())
            && self.options.host_fallback() == HostFallback::Refuse
            && host_only::has_host_only_regions(executable.as_ref())
        {
            let text = format!(
                "{} was built without offloading, so its target regions run on the host",
                executable.display()
            );
            self.add(Record::Failure(Message::new(text).help(how_to_build())));
        }
    }
}

/// The user's own, then ours.
fn preload_list(driver: Option<Driver>) -> Result<OsString> {
    let lists = std::env::var_os("LD_PRELOAD").into_iter().chain([embedded::preload_list(driver)?]);
    Ok(lists.collect::<Vec<_>>().join(":".as_ref()))
}
