//! What `offsim run` and the library inside the program tell each other.
//!
//! Settings go down in an environment variable. Records come back through a file that every
//! process of the run appends to, so nothing is lost however a process ends.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Finding, Message, Trace};

/// The exit status for an error finding.
pub const FINDING_STATUS: u8 = 66;
/// The exit status when offsim cannot do its job.
pub const FAILURE_STATUS: u8 = 2;
/// The file name of the preloaded library.
pub const LIBRARY_FILE: &str = "liboffsim.so";
/// The file name of the device process's executable, which lies beside the library.
pub const DEVICE_FILE: &str = "offsim-device";
/// What makes clang build a program that offsim can run.
pub const OFFLOAD_FLAGS: [&str; 2] = ["-fopenmp", "-fopenmp-targets=x86_64-unknown-linux-gnu"];

/// How to build a program so that it reaches a simulated device.
pub fn how_to_build() -> String {
    format!(
        "compile and link with clang 19 to 22 and `{} -g`; to run target regions on the host \
         unchecked, pass --allow-host-fallback",
        OFFLOAD_FLAGS.join(" ")
    )
}

/// What to do with a target region that no device can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum HostFallback {
    Refuse,
    Allow,
}

/// How the library is to run. `S` describes the simulated devices, and `G` names a driver's GPU.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings<S, G> {
    /// What to simulate.
    pub simulation: S,
    /// The program's OpenMP devices. If there are none, those are the simulated ones.
    pub gpus: Vec<G>,
    /// For regions without an image.
    pub host_fallback: HostFallback,
    /// Whether to record the [`timeline`](crate::timeline).
    pub wants_timeline: bool,
    /// The journal's folder.
    pub folder: OsString,
}

/// The environment variable that holds the [`Settings`].
pub const SETTINGS_VARIABLE: &str = "OFFSIM_SESSION";

impl<S: Serialize + DeserializeOwned, G: Serialize + DeserializeOwned> Settings<S, G> {
    /// The variable's value.
    pub fn encode(&self) -> String {
        serde_json::to_string(self).expect("settings are plain data")
    }

    /// Reads the variable.
    pub fn from_environment() -> Result<Self, String> {
        let value = std::env::var(SETTINGS_VARIABLE)
            .map_err(|_| "the program was not started by `offsim run`")?;
        serde_json::from_str(&value)
            .map_err(|error| format!("{SETTINGS_VARIABLE} is damaged: {error}"))
    }
}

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

/// One line of the journal, after its [`Stamp`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Record {
    /// A process of this executable has reached the runtime.
    Attached(OsString),
    /// The seed did not decide the whole order of `nowait` work.
    OrderLeftToChance,
    /// A bug in the program.
    Finding(Finding),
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
            Self::Attached(_) | Self::OrderLeftToChance => None,
            Self::Finding(finding) | Self::Access(AccessFinding { finding, .. }) => {
                Some(format!("{}: {}", finding.kind, finding.message))
            }
            Self::Notice(message) | Self::Failure(message) => Some(message.message.clone()),
        }
    }

    fn traces(&self) -> Vec<&Trace> {
        // A reversed race has the same places.
        match self {
            Self::Attached(_) | Self::OrderLeftToChance => Vec::new(),
            Self::Finding(finding) | Self::Access(AccessFinding { finding, .. }) => {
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
