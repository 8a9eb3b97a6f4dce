//! What an offload runtime must do, written down without any of offsim's own logic.
//!
//! A [`Scenario`] is a program of [operations](Op) on named buffers. The [`Model`] steps through one
//! and gives each operation's [`Answer`], or says that the operation has none and must not be run.
//! Neither holds an address, so both mean the same on every machine.

mod answer;
mod model;
mod scenario;
mod situation;
pub mod text;
mod traits;

pub use answer::{Answer, TableRow};
pub use model::{Expected, Model, Skip};
pub use scenario::*;
pub use situation::{Situation, Situations};
pub use traits::{Features, PeerAccess, Traits};
