//! Runs the program to its end, and leaves no process of ours behind.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use offsim_check::session::DEVICE_FILE;
use offsim_process::trap::signal_set;
use rustix::process::{
    Pid, Signal, WaitOptions, WaitStatus, getpid, set_child_subreaper,
    set_parent_process_death_signal, wait,
};

/// These, and the two user signals, go to the program. We outlive them, to write the report.
const ENDING: [i32; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];
const TICK: Duration = Duration::from_millis(100);
/// A device exits as soon as its host has. One that stays serves a process that is still running.
const DEVICE_GRACE: Duration = Duration::from_secs(2);

/// Runs programs, one after the other. Make it before any thread, which must inherit its mask.
pub struct Supervisor {
    awaited: libc::sigset_t,
    original: libc::sigset_t,
    interruption: Option<i32>,
}

impl Supervisor {
    pub fn new() -> Result<Self> {
        // Device processes are orphans by design, and a container may have no init to reap them.
        set_child_subreaper(Some(getpid()))?;
        let awaited =
            signal_set(&[&ENDING[..], &[libc::SIGUSR1, libc::SIGUSR2, libc::SIGCHLD]].concat());
        let mut original = signal_set(&[]);
        // SAFETY: the sets are initialized.
        unsafe {
            // If it was inherited as ignored, the program's status would be thrown away.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_BLOCK, &awaited, &mut original);
        }
        Ok(Self { awaited, original, interruption: None })
    }

    /// The signal by which somebody has asked us to end.
    pub fn interruption(&self) -> Option<i32> {
        self.interruption
    }

    /// Runs `command`. Calls `tick` now and then, and once more after the end.
    pub fn run(
        &mut self,
        mut command: Command,
        mut tick: impl FnMut() -> Result<()>,
    ) -> Result<ExitStatus> {
        let original = self.original;
        // SAFETY: the closure makes only system calls.
        unsafe {
            command.pre_exec(move || {
                libc::sigprocmask(libc::SIG_SETMASK, &original, std::ptr::null_mut());
                Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
            });
        }
        let child = command
            .spawn()
            .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let program = Pid::from_child(&child);
        // It may hold the reading end of the program's input.
        drop(command);

        let status = loop {
            if let Some(signal) = self.next_signal(TICK).filter(|signal| is_for(program, signal)) {
                // SAFETY: the program has not been reaped, so the id is still its own.
                unsafe { libc::kill(program.as_raw_nonzero().get(), signal.si_signo) };
            }
            if let Some(status) = reap(program) {
                break status;
            }
            tick()?;
        };
        await_devices();
        while self.next_signal(Duration::ZERO).is_some() {}
        tick()?;
        Ok(status)
    }

    fn next_signal(&mut self, timeout: Duration) -> Option<libc::siginfo_t> {
        let signal = next_signal(&self.awaited, timeout)?;
        if ENDING.contains(&signal.si_signo) {
            self.interruption = Some(signal.si_signo);
        }
        Some(signal)
    }
}

fn await_devices() {
    let deadline = Instant::now() + DEVICE_GRACE;
    while Instant::now() < deadline {
        match reap_one() {
            Ok(Some(_)) => {}
            // Looking through /proc takes milliseconds, and a device is usually gone sooner.
            Ok(None)
                if next_signal(&signal_set(&[libc::SIGCHLD]), TICK).is_some()
                    || has_device_child() => {}
            _ => return,
        }
    }
}

fn next_signal(awaited: &libc::sigset_t, timeout: Duration) -> Option<libc::siginfo_t> {
    let timeout =
        libc::timespec { tv_sec: timeout.as_secs() as i64, tv_nsec: timeout.subsec_nanos().into() };
    // SAFETY: zero is a valid `siginfo_t`, and all three pointers are valid.
    unsafe {
        let mut info = std::mem::zeroed();
        (libc::sigtimedwait(awaited, &mut info, &timeout) > 0).then_some(info)
    }
}

/// The terminal's signals, and those that the program sends to its group, have reached it already.
fn is_for(program: Pid, signal: &libc::siginfo_t) -> bool {
    // SAFETY: a signal that a process sent has that process's id.
    signal.si_signo != libc::SIGCHLD
        && signal.si_code <= 0
        && unsafe { signal.si_pid() } != program.as_raw_nonzero().get()
}

fn reap_one() -> rustix::io::Result<Option<(Pid, WaitStatus)>> {
    let ended = wait(WaitOptions::NOHANG)?;
    if let Some((process, _)) = ended.filter(|(_, status)| status.signaled()) {
        offsim_process::libomp::remove_registration_file(process.as_raw_nonzero().get() as u32);
    }
    Ok(ended)
}

/// Reaps every child that has ended. Gives the status of `program`, if it is one of them.
fn reap(program: Pid) -> Option<ExitStatus> {
    let ended = std::iter::from_fn(|| reap_one().ok().flatten());
    ended
        .filter(|&(pid, _)| pid == program)
        .last()
        .map(|(_, status)| ExitStatus::from_raw(status.as_raw()))
}

fn has_device_child() -> bool {
    let (name, parent) = (format!(" ({DEVICE_FILE}) "), std::process::id().to_string());
    let is_device_child = |stat: String| {
        stat.split_once(&name).is_some_and(|(_, rest)| rest.split(' ').nth(1) == Some(&parent))
    };
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    processes
        .filter_map(|process| std::fs::read_to_string(process.path().join("stat")).ok())
        .any(is_device_child)
}
