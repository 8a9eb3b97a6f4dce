//! What a run did and when, on its way from the program to `offsim run`.
//!
//! Each process writes its entries to a spool of mapped files, so that it makes no system call for
//! one, and loses none in a crash.

mod recorder;
mod spool;

pub use recorder::Recorder;
use serde::{Deserialize, Serialize};
pub use spool::SpoolReader;

use crate::Trace;

/// A host thread's step, or a device's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum Action {
    Target,
    EnterData,
    ExitData,
    Update,
    Map,
    /// A construct has found its item mapped, or leaves it so.
    Remap,
    Unmap,
    Allocate,
    Free,
    /// From this device, or else from the host.
    Copy(Option<u32>),
    Fill,
    Kernel,
}

/// An [`Action`], and what it concerns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Activity {
    /// What is done.
    pub action: Action,
    /// The process's number for an [`Entry::Site`].
    pub site: usize,
    /// Where, or for a copy where to. `None` is the host.
    pub device: Option<u32>,
    /// The variable, or the kernel's symbol.
    pub name: Option<String>,
    /// The data's size.
    pub bytes: Option<u64>,
}

/// One line of a spool, after its [`Stamp`](crate::session::Stamp).
#[derive(Debug, Serialize, Deserialize)]
pub enum Entry {
    /// The first: the executable's name.
    Process(String),
    /// Comes before the first use of its number.
    Site(usize, Trace),
    /// The thread begins something, inside what it has begun before.
    Begin(Activity),
    /// What it has begun last goes to this device and stream.
    OnStream(u32, usize),
    /// That has ended.
    End,
    /// That has failed.
    Failed,
    /// Something that takes no time.
    Instant(Activity),
    /// A device's allocated memory has grown or shrunk by so many bytes.
    Memory(u32, i64),
}
