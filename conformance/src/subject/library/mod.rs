//! Another libomptarget as a subject. A child process loads it, so that its crash or hang is an answer.
//!
//! The child's standard input is a socket. It first says `ready TRAITS` or `error REASON`, and then
//! answers each line, which is `begin` or an operation, with one.

mod abi;
mod arrays;
mod client;
mod server;
mod tasks;

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use offsim_reference::{Answer, Op, Setup};

pub use self::server::serve;
use super::{Identity, Origin, Subject};
use crate::{Error, Result, Schedule};

/// The child's first argument.
pub const SERVE_COMMAND: &str = "serve-library";
const BEGIN: &str = "begin";
/// Loading a library can take far longer than any of its calls.
const START_PATIENCE: Duration = Duration::from_secs(60);
/// For a child that has closed its socket to be gone.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);
/// So much of the child's last output goes into a message.
const TAIL: u64 = 300;

/// How to start the child.
#[derive(Clone, Debug)]
pub struct Launcher {
    /// An executable, such as `offsim`, that calls [`serve`] when given [`SERVE_COMMAND`] and a path.
    pub program: PathBuf,
    /// An operation that takes longer has hung.
    pub timeout: Duration,
}

/// Another libomptarget.
pub struct Library {
    path: PathBuf,
    launcher: Launcher,
    identity: Identity,
    server: Option<Server>,
}

struct Server {
    child: Child,
    socket: BufReader<UnixStream>,
    /// Its standard output and error.
    output: File,
}

impl Server {
    fn start(launcher: &Launcher, path: &Path) -> Result<(Self, offsim_reference::Traits)> {
        let spawn = || {
            let ((ours, theirs), output) = (UnixStream::pair()?, tempfile::tempfile()?);
            ours.set_read_timeout(Some(launcher.timeout.max(START_PATIENCE)))?;
            let mut command = Command::new(&launcher.program);
            command.arg(SERVE_COMMAND).arg(path).stdin(OwnedFd::from(theirs));
            let child = command.stdout(output.try_clone()?).stderr(output.try_clone()?).spawn()?;
            std::io::Result::Ok(Self { child, socket: BufReader::new(ours), output })
        };
        let fail = |why: String| Error(format!("lib:{}: {why}", path.display()));
        let mut server = spawn()
            .map_err(|error| fail(format!("cannot run {}: {error}", launcher.program.display())))?;
        let greeting = server
            .receive(0)
            .map_err(|answer| fail(format!("while it was set up, it {answer}")))?;
        let traits = match greeting.split_once(' ') {
            Some(("ready", traits)) => traits.parse().map_err(fail)?,
            _ => return Err(fail(greeting.trim_start_matches("error ").trim().into())),
        };
        server
            .socket
            .get_ref()
            .set_read_timeout(Some(launcher.timeout))
            .map_err(|error| fail(error.to_string()))?;
        Ok((server, traits))
    }

    fn ask(&mut self, line: &str) -> Answer {
        let written = self.output.metadata().map_or(0, |status| status.len());
        // If the child is gone, reading tells how.
        let _ = self.socket.get_ref().write_all(format!("{line}\n").as_bytes());
        let answer = self.receive(written).and_then(|line| line.parse().map_err(Answer::Broke));
        answer.unwrap_or_else(|answer| answer)
    }

    /// The child had written so much before it was asked.
    fn receive(&mut self, written: u64) -> std::result::Result<String, Answer> {
        let mut line = String::new();
        match self.socket.read_line(&mut line) {
            Ok(_) if line.ends_with('\n') => Ok(line),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                Err(Answer::Hung)
            }
            _ => Err(Answer::Broke(self.ending(written))),
        }
    }

    fn ending(&mut self, written: u64) -> String {
        let deadline = Instant::now() + EXIT_PATIENCE;
        let status = loop {
            match self.child.try_wait() {
                Ok(None) if Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(1))
                }
                status => break status.ok().flatten(),
            }
        };
        let how = status.map_or("it closed its standard input".into(), |status| {
            format!("it ended with {status}")
        });
        let mut tail = vec![0; TAIL as usize];
        let end = self.output.metadata().map_or(0, |status| status.len());
        let len =
            self.output.read_at(&mut tail, end.saturating_sub(TAIL).max(written)).unwrap_or(0);
        match String::from_utf8_lossy(&tail[..len]).trim() {
            "" => how,
            said => format!("{how}, after writing: {said}"),
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // It may be gone already. Its exit handlers are of no interest, and could hang.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Library {
    /// Loads the library in a child. It is an error if that shows no device.
    pub fn open(path: &Path, launcher: Launcher) -> Result<Self> {
        let (server, traits) = Server::start(&launcher, path)?;
        let identity = Identity {
            name: format!("lib:{}", path.display()),
            origin: Origin::Library,
            traits,
            product: None,
        };
        Ok(Self { path: path.into(), launcher, identity, server: Some(server) })
    }
}

impl Subject for Library {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn begin(&mut self, _: Setup, _: Schedule) -> Result<()> {
        if self.server.is_none() {
            self.server = Some(Server::start(&self.launcher, &self.path)?.0);
        }
        // A child that cannot answer this cannot answer the first operation either.
        self.server.iter_mut().for_each(|server| _ = server.ask(BEGIN));
        Ok(())
    }

    unsafe fn perform(&mut self, op: &Op) -> Answer {
        self.server.as_mut().expect("a scenario has begun").ask(&op.to_string())
    }

    fn discard(&mut self) {
        self.server = None;
    }
}
