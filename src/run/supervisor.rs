//! Runs the program to its end, and leaves no process of ours behind.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use offsim_check::session::{DEVICE_FILE, Deadline};
use offsim_process::debugger;
use offsim_process::trap::signal_set;
use rustix::process::{
    Pid, Signal, WaitOptions, WaitStatus, getpid, kill_process, set_child_subreaper,
    set_parent_process_death_signal, wait,
};

use super::descendants::children;
use super::gdb;

/// These, and the two user signals, go to the program. We outlive them, to write the report.
const ENDING: [i32; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];
const TICK: Duration = Duration::from_millis(100);
/// A device exits as soon as its host has. One that stays serves a process that is still running.
const DEVICE_GRACE: Duration = Duration::from_secs(2);
/// After the deadline, the time that processes get to say where they are stuck.
const REPORT_GRACE: Duration = Duration::from_secs(2);

/// Runs programs, one after the other. Make it before any thread, which must inherit its mask.
pub struct Supervisor {
    awaited: libc::sigset_t,
    original: libc::sigset_t,
    interruption: Option<i32>,
    has_seen_kill: bool,
}

impl Supervisor {
    pub fn new() -> Result<Self> {
        // Device processes are orphans by design, and a container may have no init to reap them.
        set_child_subreaper(Some(getpid()))?;
        let others = [libc::SIGUSR1, libc::SIGUSR2, libc::SIGCHLD, debugger::signal()];
        let awaited = signal_set(&[ENDING, others].concat());
        let mut original = signal_set(&[]);
        // SAFETY: the sets are initialized.
        unsafe {
            // If it was inherited as ignored, the program's status would be thrown away.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_BLOCK, &awaited, &mut original);
        }
        Ok(Self { awaited, original, interruption: None, has_seen_kill: false })
    }

    /// The signal by which somebody has asked us to end.
    pub fn interruption(&self) -> Option<i32> {
        self.interruption
    }

    /// Whether SIGKILL has ended a child, as it does when memory runs out.
    pub fn has_seen_kill(&self) -> bool {
        self.has_seen_kill
    }

    /// Runs `command`. Calls `tick` now and then, and once more after the end.
    pub fn run(
        &mut self,
        command: Command,
        tick: impl FnMut() -> Result<()>,
    ) -> Result<ExitStatus> {
        Ok(self.run_until(command, None, tick)?.0)
    }

    /// Likewise. If `deadline` passes, it kills all that the command has started. It gives the
    /// deadline back if the program has outlived it.
    pub fn run_until(
        &mut self,
        command: Command,
        deadline: Option<Deadline>,
        mut tick: impl FnMut() -> Result<()>,
    ) -> Result<(ExitStatus, Option<Deadline>)> {
        // A shell's `exec` leaves us its jobs.
        let strangers: Vec<_> = deadline.iter().flat_map(|_| children()).map(|it| it.id).collect();
        let wants_gdb = command.get_envs().any(|(name, _)| name == debugger::VARIABLE);
        let program = Pid::from_child(&self.spawn(command)?);
        let passed = || deadline.filter(|deadline| deadline.remaining().is_none());
        let mut late_since = None;
        let status = loop {
            match self.next_signal(TICK) {
                Some(signal) if wants_gdb && signal.si_signo == debugger::signal() => {
                    self.debug_sender(&signal)?;
                }
                Some(signal) => pass_on(&signal, program),
                None => {}
            }
            // A program is late only if it runs after the deadline. A tick can be slow.
            let is_late = passed().is_some();
            if let Some(status) = self.reap(program) {
                break status;
            }
            tick()?;
            if is_late && late_since.get_or_insert_with(Instant::now).elapsed() > REPORT_GRACE {
                // It has not been reaped, so the id is still its own.
                kill_process(program, Signal::KILL)?;
            }
        };
        if passed().is_some() {
            self.kill_all_but(&strangers);
        }
        self.await_devices();
        while self.next_signal(Duration::ZERO).is_some() {}
        tick()?;
        Ok((status, late_since.and(deadline)))
    }

    /// Consumes the command, which may hold the reading end of the program's input.
    fn spawn(&self, mut command: Command) -> Result<Child> {
        let original = self.original;
        // SAFETY: the closure makes only system calls.
        unsafe {
            command.pre_exec(move || {
                libc::sigprocmask(libc::SIG_SETMASK, &original, std::ptr::null_mut());
                Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
            });
        }
        command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))
    }

    fn debug_sender(&self, signal: &libc::siginfo_t) -> Result<()> {
        if let Some(sender) = sender(signal) {
            self.spawn(gdb::command(sender))?.wait()?;
        }
        Ok(())
    }

    fn kill_all_but(&mut self, spared: &[Pid]) {
        let deadline = Instant::now() + DEVICE_GRACE;
        let kill_some = || {
            let doomed = children().filter(|child| !spared.contains(&child.id));
            doomed.filter(|child| kill_process(child.id, Signal::KILL).is_ok()).count() > 0
        };
        while kill_some() && Instant::now() < deadline {
            next_signal(&signal_set(&[libc::SIGCHLD]), TICK);
            while let Ok(Some(_)) = self.reap_one() {}
        }
    }

    fn await_devices(&mut self) {
        let deadline = Instant::now() + DEVICE_GRACE;
        while Instant::now() < deadline {
            match self.reap_one() {
                Ok(Some(_)) => {}
                // A device is usually gone before we could look for it.
                Ok(None)
                    if next_signal(&signal_set(&[libc::SIGCHLD]), TICK).is_some()
                        || children().any(|child| child.name == DEVICE_FILE) => {}
                _ => return,
            }
        }
    }

    fn reap_one(&mut self) -> rustix::io::Result<Option<(Pid, WaitStatus)>> {
        let ended = wait(WaitOptions::NOHANG)?;
        if let Some((process, status)) = ended.filter(|(_, status)| status.signaled()) {
            self.has_seen_kill |= status.terminating_signal() == Some(libc::SIGKILL);
            offsim_process::libomp::remove_registration_file(process.as_raw_nonzero().get() as u32);
        }
        Ok(ended)
    }

    /// Reaps every child that has ended. Gives the status of `program`, if it is one of them.
    fn reap(&mut self, program: Pid) -> Option<ExitStatus> {
        let ended = std::iter::from_fn(|| self.reap_one().ok().flatten());
        let (_, status) = ended.filter(|&(pid, _)| pid == program).last()?;
        Some(ExitStatus::from_raw(status.as_raw()))
    }

    fn next_signal(&mut self, timeout: Duration) -> Option<libc::siginfo_t> {
        let signal = next_signal(&self.awaited, timeout)?;
        if ENDING.contains(&signal.si_signo) {
            self.interruption = Some(signal.si_signo);
        }
        Some(signal)
    }
}

/// `None` for the kernel's signals, such as the terminal's, which have reached the program too.
fn sender(signal: &libc::siginfo_t) -> Option<i32> {
    // SAFETY: a signal that a process sent has that process's id.
    (signal.si_code <= 0).then(|| unsafe { signal.si_pid() })
}

fn pass_on(signal: &libc::siginfo_t, program: Pid) {
    let program = program.as_raw_nonzero().get();
    if signal.si_signo != libc::SIGCHLD && sender(signal).is_some_and(|it| it != program) {
        // SAFETY: the program has not been reaped, so the id is still its own.
        unsafe { libc::kill(program, signal.si_signo) };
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
