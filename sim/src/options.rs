//! What to simulate.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Availability, Error, Injection, Platform, Profile, Result};

/// How a platform picks among the legal orders of queued work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Schedule {
    /// Work lands as soon as it can, oldest first.
    Eager,
    /// Work lands only when a wait needs it or the host keeps polling, newest first.
    Late,
    /// The seed decides.
    Random,
}

impl Schedule {
    /// Eager for seed 0, late for 1 and random for the rest, so that a range of seeds tries all.
    pub fn of_seed(seed: u64) -> Self {
        match seed {
            0 => Self::Eager,
            1 => Self::Late,
            _ => Self::Random,
        }
    }
}

/// Whether the program asks for unified shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum UnifiedMemory {
    NotRequested,
    Requested,
}

/// What stands beside small blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Guards {
    /// Pages that fault, within a budget, and canaries.
    Pages,
    /// Only canaries. That spares system calls where no machine code uses the memory.
    Canaries,
}

/// What to simulate.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Options {
    /// One for each device.
    pub profiles: Vec<Profile>,
    /// Decides what the model is free to choose: a random schedule, random injections, the
    /// contents of fresh memory, and which end of a block lies against its guard.
    pub seed: u64,
    /// When queued work lands.
    pub schedule: Schedule,
    /// What is to go wrong.
    pub injections: Vec<Injection>,
    /// Switches on unified memory where a profile has it on request. As OpenMP asks, the host and
    /// all devices then reach every device's memory too.
    pub unified_memory: UnifiedMemory,
    /// How long a wait that nothing queued can end gives other host threads to end it, before it
    /// is reported as a deadlock.
    pub patience: Duration,
    /// After so many loads from the same few places that tell it nothing new, with no store, a
    /// closure kernel is taken to be waiting for a write.
    pub spin_limit: u64,
    /// What stands beside blocks of less than 1 MiB.
    pub guards: Guards,
}

impl Options {
    /// These devices, with a late schedule, seed 0, two seconds of patience and a spin limit of 2^24.
    pub fn new(profiles: impl IntoIterator<Item = Profile>) -> Self {
        Self {
            profiles: profiles.into_iter().collect(),
            seed: 0,
            schedule: Schedule::Late,
            injections: Vec::new(),
            unified_memory: UnifiedMemory::NotRequested,
            patience: Duration::from_secs(2),
            spin_limit: 1 << 24,
            guards: Guards::Pages,
        }
    }

    /// Sets the seed, and with it the schedule, by [`Schedule::of_seed`].
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, schedule: Schedule::of_seed(seed), ..self }
    }

    /// Sets the schedule alone.
    pub fn schedule(self, schedule: Schedule) -> Self {
        Self { schedule, ..self }
    }

    /// Adds a failure.
    pub fn inject(mut self, injection: Injection) -> Self {
        self.injections.push(injection);
        self
    }

    /// Asks for unified shared memory, as OpenMP's `requires` does.
    pub fn unified_shared_memory(self) -> Self {
        Self { unified_memory: UnifiedMemory::Requested, ..self }
    }

    /// Sets the patience. Zero suits a test with one host thread.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Sets the spin limit.
    pub fn spin_limit(self, spin_limit: u64) -> Self {
        Self { spin_limit, ..self }
    }

    /// Sets the guards.
    pub fn guards(self, guards: Guards) -> Self {
        Self { guards, ..self }
    }

    /// Whether a device's kernels reach pageable host memory.
    pub fn reaches_pageable_memory(&self, device: usize) -> bool {
        match self.profiles[device].unified_memory {
            Availability::Never => false,
            Availability::OnRequest => self.unified_memory == UnifiedMemory::Requested,
            Availability::Always => true,
        }
    }

    /// Says why no platform can be made from these.
    pub fn validate(&self) -> Result<()> {
        let (count, most) = (self.profiles.len(), Platform::MAX_DEVICES);
        if !(1..=most).contains(&count) {
            return Err(Error::Setup(format!("a platform has 1 to {most} devices, not {count}")));
        }
        let in_profile = |(device, profile): (usize, &Profile)| {
            let name = profile.device_name();
            if let Some(key) = profile.flaw() {
                return Some(format!("{name}: {}", key.rule()));
            }
            let lacks = !self.reaches_pageable_memory(device);
            (lacks && self.unified_memory == UnifiedMemory::Requested).then(|| {
                format!("unified shared memory is required, but it is off for good on {name}")
            })
        };
        let flaw = self.profiles.iter().enumerate().find_map(in_profile);
        let flaw = flaw.or_else(|| self.injections.iter().find_map(|it| it.flaw(count)));
        flaw.map_or(Ok(()), |flaw| Err(Error::Setup(flaw)))
    }
}
