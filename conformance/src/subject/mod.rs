//! What can be tested: offsim's runtime on any [`Backend`], or another libomptarget.

mod addresses;
mod direct;
mod hardware;
pub mod library;
mod simulated;
mod spy;

use offsim_reference::{Answer, Op, Setup, Traits};

pub use self::addresses::{Addresses, Attempt};
pub use self::direct::{Backend, Direct, Machine, Session};
pub use self::hardware::Hardware;
pub use self::simulated::Simulated;
use crate::{Result, Schedule};

/// Where a subject's answers come from. A report never lets one pass for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Origin {
    Simulated,
    /// Another libomptarget, on whatever devices it offers for an x86-64 image.
    Library,
    Hardware,
}

impl Origin {
    /// All of them.
    pub const ALL: [Self; 3] = [Self::Simulated, Self::Library, Self::Hardware];

    /// As files and reports write it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Simulated => "simulated",
            Self::Library => "library",
            Self::Hardware => "hardware",
        }
    }
}

/// What a subject says of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// As `--device` takes it.
    pub name: String,
    /// Where its answers come from.
    pub origin: Origin,
    /// What it has.
    pub traits: Traits,
    /// What a driver says that its GPU is, with its own version.
    pub product: Option<String>,
}

/// Something that performs operations.
pub trait Subject {
    /// It does not change.
    fn identity(&self) -> &Identity;

    /// Gets ready for a scenario. The last one has given everything back, or has been discarded.
    fn begin(&mut self, setup: Setup, schedule: Schedule) -> Result<()>;

    /// Performs one operation of the scenario that has begun.
    ///
    /// # Safety
    /// The model, given this subject's traits, has defined the operation after those since
    /// [`Subject::begin`], and has allowed each of their answers.
    unsafe fn perform(&mut self, op: &Op) -> Answer;

    /// Gives up all state, which a scenario may have left in disorder.
    fn discard(&mut self);
}
