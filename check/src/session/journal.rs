//! The file that every process of a run appends its records to, and the answers that come back.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Rank;
use crate::{Finding, Message, Trace};

/// `offsim run` answers within a tick, unless it is stopped or is printing to a full pipe.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(2);

/// A finding of a checked build.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AccessFinding {
    /// What happened.
    pub finding: Finding,
    /// For a race between two threads' work, the same told from its other access. Only the source
    /// can say which of the two comes later in the program.
    pub reversed: Option<Box<Finding>>,
}

impl From<Finding> for AccessFinding {
    fn from(finding: Finding) -> Self {
        Self { finding, reversed: None }
    }
}

/// Who did something, and when.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Stamp {
    pub process: u32,
    pub thread: u32,
    /// On the monotonic clock, which all processes share.
    pub nanoseconds: u64,
}

impl Stamp {
    /// The calling thread, now.
    pub fn now() -> Self {
        let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
        Self {
            process: std::process::id(),
            thread: rustix::thread::gettid().as_raw_nonzero().get() as u32,
            nanoseconds: time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64,
        }
    }
}

/// A process of the run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Process {
    /// What it runs.
    pub executable: OsString,
    /// The id of its parent.
    pub parent: u32,
    /// Its place in an MPI job.
    pub rank: Option<u32>,
}

impl Process {
    /// The calling one.
    pub fn this() -> Self {
        Self {
            executable: std::env::current_exe().unwrap_or_default().into(),
            parent: std::os::unix::process::parent_id(),
            rank: Rank::of_this_process().map(|rank| rank.number),
        }
    }
}

/// One line of the journal, after its [`Stamp`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Record {
    /// This process has reached the runtime.
    Attached(Process),
    /// The process is about to exit, and waits to hear whether its findings fail it.
    Question(Question),
    /// The seed did not decide the whole order of `nowait` work.
    OrderLeftToChance,
    /// A bug in the program.
    Finding(Finding),
    /// One that ends the process.
    Fatal(Finding),
    /// So many more times that a checked build's access has had this bug.
    Access(AccessFinding),
    /// Worth knowing; it does not change the exit status.
    Notice(Message),
    /// offsim cannot do its job.
    Failure(Message),
}

impl Record {
    /// What it says, without its places.
    pub fn headline(&self) -> Option<String> {
        match self {
            Self::Attached(_) | Self::Question(_) | Self::OrderLeftToChance => None,
            Self::Finding(finding)
            | Self::Fatal(finding)
            | Self::Access(AccessFinding { finding, .. }) => {
                Some(format!("{}: {}", finding.kind, finding.message))
            }
            Self::Notice(message) | Self::Failure(message) => Some(message.message.clone()),
        }
    }

    fn traces(&self) -> Vec<&Trace> {
        // A reversed race has the same places.
        match self {
            Self::Attached(_) | Self::Question(_) | Self::OrderLeftToChance => Vec::new(),
            Self::Finding(finding)
            | Self::Fatal(finding)
            | Self::Access(AccessFinding { finding, .. }) => {
                finding.notes.iter().map(|note| &note.place).chain([&finding.place]).collect()
            }
            Self::Notice(message) | Self::Failure(message) => vec![&message.place],
        }
    }
}

fn journal_in(folder: &Path) -> PathBuf {
    folder.join("journal")
}

/// Appends a record to the journal in `folder`, with the device images that it refers to. Holds
/// no descriptor between calls, since the program may close any.
pub fn append(folder: &Path, record: &Record) -> io::Result<()> {
    for code in record.traces().into_iter().flat_map(Trace::code) {
        let path = folder.join(&code.file);
        if let Some(image) = code.image.as_ref().filter(|_| !path.exists()) {
            let partial = path.with_extension(std::process::id().to_string());
            std::fs::write(&partial, image)?;
            std::fs::rename(partial, path)?;
        }
    }
    let mut line = serde_json::to_vec(&(Stamp::now(), record))?;
    line.push(b'\n');
    // One write, so that the records of several processes do not mix.
    File::options().append(true).open(journal_in(folder))?.write_all(&line)
}

/// Whether a process's findings fail it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Verdict {
    Passes,
    Fails,
}

/// A request for a [`Verdict`]. The answer is a symbolic link, since one appears whole.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Question(Stamp);

impl Question {
    fn path(self, folder: &Path) -> PathBuf {
        folder.join(format!("verdict-{}-{}", self.0.process, self.0.nanoseconds))
    }

    /// Lets the process that asked go on.
    pub fn answer(self, folder: &Path, verdict: Verdict) -> io::Result<()> {
        std::os::unix::fs::symlink(format!("{verdict:?}"), self.path(folder))
    }
}

/// Asks `offsim run` about this process's findings so far. `None` if it does not answer.
pub fn ask(folder: &Path) -> Option<Verdict> {
    let (question, start) = (Question(Stamp::now()), Instant::now());
    append(folder, &Record::Question(question)).ok()?;
    while start.elapsed() < PATIENCE && folder.exists() {
        if let Ok(answer) = question.path(folder).read_link() {
            let is_it = |verdict: &Verdict| answer == format!("{verdict:?}");
            return [Verdict::Passes, Verdict::Fails].into_iter().find(is_it);
        }
        std::thread::sleep(POLL);
    }
    None
}

/// Follows a journal as it grows.
pub struct JournalReader {
    file: File,
    unfinished: Vec<u8>,
}

impl JournalReader {
    /// Creates an empty journal in `folder`.
    pub fn create(folder: &Path) -> io::Result<Self> {
        Ok(Self { file: File::create_new(journal_in(folder))?, unfinished: Vec::new() })
    }

    /// The complete records since the last call. A damaged one becomes a failure.
    pub fn read(&mut self) -> io::Result<Vec<(Stamp, Record)>> {
        io::copy(&mut self.file, &mut self.unfinished)?;
        let complete =
            self.unfinished.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let lines: Vec<u8> = self.unfinished.drain(..complete).collect();
        let damaged = |error| {
            let message = Message::new(format!("a record of the run is damaged: {error}"));
            (Stamp::now(), Record::Failure(message))
        };
        let records = lines.split_inclusive(|&byte| byte == b'\n');
        Ok(records.map(|line| serde_json::from_slice(line).unwrap_or_else(damaged)).collect())
    }
}
