//! offsim's own runtime as a subject, in this process, on the devices of any back end.

mod constructs;
mod session;
mod transfers;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use offsim_reference::{Answer, Memory, Op, Setup};
use offsim_runtime::Device;

pub use self::session::Session;
use super::{Identity, Subject};
use crate::{Result, Schedule};

/// A kind of device.
pub trait Backend {
    /// What its devices have.
    fn identity(&self) -> Identity;

    /// Opens so many devices.
    fn open(&self, devices: usize, memory: Memory) -> Result<Box<dyn Machine>>;
}

/// Open devices, and the host beside them.
pub trait Machine {
    /// In order.
    fn devices(&self) -> Vec<Arc<dyn Device>>;

    /// An image for them with the kernel `offsim_probe(from, to, len, add)`.
    fn probe_image(&self) -> Arc<[u8]>;

    /// Called while no work is queued. Hardware keeps its own schedule.
    fn set_schedule(&self, schedule: Schedule);

    /// Ordinary host memory, aligned as `malloc`'s is.
    fn allocate_pageable(&self, size: usize) -> Option<usize>;

    /// Gives that back.
    ///
    /// # Safety
    /// It is from [`Machine::allocate_pageable`], and no longer in use.
    unsafe fn free_pageable(&self, address: usize);
}

/// offsim's runtime on a [`Backend`].
pub struct Direct {
    backend: Box<dyn Backend>,
    identity: Identity,
    /// One for each number of devices and kind of memory, as opening costs more than a scenario.
    /// The last is the current scenario's.
    sessions: Vec<((usize, Memory), Session)>,
}

impl Direct {
    /// It opens no device yet.
    pub fn new(backend: impl Backend + 'static) -> Self {
        Self { identity: backend.identity(), backend: Box::new(backend), sessions: Vec::new() }
    }

    /// The state of the scenario that has begun.
    ///
    /// # Panics
    /// If none has.
    pub fn session(&mut self) -> &mut Session {
        &mut self.sessions.last_mut().expect("a scenario has begun").1
    }
}

impl Subject for Direct {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn begin(&mut self, Setup { devices, memory, .. }: Setup, schedule: Schedule) -> Result<()> {
        let session = match self.sessions.iter().position(|(kind, _)| *kind == (devices, memory)) {
            Some(index) => self.sessions.remove(index).1,
            None => Session::new(self.backend.open(devices, memory)?, memory)?,
        };
        self.sessions.push(((devices, memory), session));
        self.session().restart(schedule)
    }

    unsafe fn perform(&mut self, op: &Op) -> Answer {
        let session = self.session();
        // SAFETY: as this method requires. After a panic the answer is wrong, so the session goes.
        let answer = catch_unwind(AssertUnwindSafe(|| unsafe { session.perform(op) }));
        answer.unwrap_or_else(|panic| {
            Answer::Broke(format!("it panicked: {}", offsim_sim::panic_message(&*panic)))
        })
    }

    fn discard(&mut self) {
        self.sessions.pop();
    }
}
