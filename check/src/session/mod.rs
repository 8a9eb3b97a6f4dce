//! What `offsim run` and the library inside the program tell each other.
//!
//! Settings go down in an environment variable. Records come back through a file that every
//! process of the run appends to, so nothing is lost however a process ends.

mod journal;
mod rank;

use std::ffi::OsString;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::journal::{
    AccessFinding, JournalReader, Process, Question, Record, Stamp, Verdict, append, ask,
};
pub use self::rank::Rank;

/// The exit status for an error finding, unless the user chooses another.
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

/// Who decides whether a process's findings fail it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Judge {
    /// The process, by their usual severity.
    Process,
    /// `offsim run`, which has the user's rules and knows the source lines.
    Supervisor,
}

/// When a run's time is up.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Deadline {
    /// On the clock of a [`Stamp`].
    pub nanoseconds: u64,
    /// The time that was given.
    pub seconds: f64,
}

impl Deadline {
    /// So long from now.
    pub fn after(timeout: Duration) -> Self {
        let nanoseconds = u64::try_from(timeout.as_nanos()).unwrap_or(u64::MAX);
        let nanoseconds = Stamp::now().nanoseconds.saturating_add(nanoseconds);
        Self { nanoseconds, seconds: timeout.as_secs_f64() }
    }

    /// Says that it has passed.
    pub fn headline(self) -> String {
        format!("the program has not ended after {} s", self.seconds)
    }

    /// The time until then; `None` once it has passed.
    pub fn remaining(self) -> Option<Duration> {
        self.nanoseconds.checked_sub(Stamp::now().nanoseconds).map(Duration::from_nanos)
    }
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
    /// What a process exits with if its findings fail it.
    pub finding_status: u8,
    /// Who says whether they do.
    pub judge: Judge,
    /// When a process is to say what it is stuck in, and end.
    pub deadline: Option<Deadline>,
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
