//! An OpenMP offload runtime over an abstract [`Device`].
//!
//! The [`Runtime`] owns each device's data environment, runs constructs and memory routines on
//! it, and tells its [`Observer`]s what it did. It knows no back end and passes no judgement:
//! what goes wrong comes back as a typed [`Error`].

mod address;
mod block;
mod data;
pub mod device;
mod error;
mod event;
pub mod fill;
mod launch;
#[cfg(test)]
mod laws;
mod library;
pub mod mapping;
mod memory;
pub mod rect;
mod runtime;
mod source;
mod transfer;

pub use address::{DeviceAddr, DeviceSpan, HostAddr, HostSpan, Span};
pub use block::{Block, Purpose};
pub use device::Device;
pub use error::{Error, FailedLaunch, Result};
pub use event::{Construct, Event, Observer, Operation, Outcome, TaskingCall};
pub use launch::{Argument, PointerPatch, Region};
pub use library::{Entry, EntryKind, Library, LibraryId};
pub use runtime::{DeviceId, Location, MemoryModel, Runtime};
pub use source::{CodeAddress, CodeObject, Name, Site, SourceLine, Timing, Variable};
pub use transfer::Pointer;

/// A list that is usually short, and then costs no allocation.
pub type List<T> = smallvec::SmallVec<[T; 4]>;
