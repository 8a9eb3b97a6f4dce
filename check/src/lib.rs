//! Turns a runtime's events, errors and faults into findings, and renders them.
//!
//! A [`Checker`] runs inside the program and writes [`Finding`]s, with raw code addresses, to the
//! [`session`]'s journal. The `report` module looks those up and prints them, in another process.

mod finding;
mod judge;
mod kernel_name;
#[cfg(feature = "report")]
pub mod report;
pub mod session;
pub mod timeline;
mod trace;

pub use finding::{Finding, Kind, Message, Note, Role, Severity};
pub use judge::{Actor, Checker, Ending, Judgement, Scene, block, host_data_fault, refusal};
pub use kernel_name::kernel_origin;
pub use trace::{Frame, Trace};
