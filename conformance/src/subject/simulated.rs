//! The simulator as a back end.

use std::sync::Arc;

use offsim_reference::{Features, Memory, PeerAccess, Scenario, Traits};
use offsim_runtime::device::Pool;
use offsim_runtime::{Device, DeviceAddr};
use offsim_sim::{Availability, Guards, Options, PROBE_IMAGE, Platform, Profile};

use super::{Backend, Identity, Machine, Origin};
use crate::{Error, Result, Schedule};

/// Devices of one profile.
pub struct Simulated(pub Profile);

impl Backend for Simulated {
    fn identity(&self) -> Identity {
        let Self(profile) = self;
        let mut features = Features::all();
        features.set(Features::PINNED, profile.default_pool(Pool::Pinned).is_some());
        features.set(Features::MANAGED, profile.default_pool(Pool::Managed).is_some());
        features.set(Features::PAGEABLE, profile.unified_memory == Availability::Always);
        features.set(Features::UNIFIED, profile.unified_memory != Availability::Never);
        let peers = match profile.peer_access {
            Availability::Never => PeerAccess::Never,
            Availability::OnRequest => PeerAccess::OnRequest,
            Availability::Always => PeerAccess::Always,
        };
        let traits = Traits { devices: offsim_reference::Device::LIMIT, features, peers };
        Identity {
            name: format!("sim:{}", profile.name),
            origin: Origin::Simulated,
            traits,
            product: None,
        }
    }

    fn open(&self, devices: usize, memory: Memory) -> Result<Box<dyn Machine>> {
        // The model knows no capacity, so there is room for the most blocks that a scenario can have.
        let mut profile = self.0.clone();
        let room = Scenario::MAX_OPS
            * (Scenario::MAX_CLAUSES + 1)
            * profile.alignment.max(Scenario::MAX_BYTES);
        (profile.capacity, profile.host_capacity) = (room, room);
        // One thread makes all calls, so nobody else can end a wait.
        let options = Options::new(vec![profile; devices]).patience(std::time::Duration::ZERO);
        // A guard page would turn an overrun by the runtime into a crash of the whole run.
        let options = options.guards(Guards::Canaries);
        let options =
            if memory == Memory::Unified { options.unified_shared_memory() } else { options };
        Ok(Box::new(Platform::new(options).map_err(|error| Error(error.to_string()))?))
    }
}

impl Machine for Arc<Platform> {
    fn devices(&self) -> Vec<Arc<dyn Device>> {
        Platform::devices(self)
    }

    fn probe_image(&self) -> Arc<[u8]> {
        PROBE_IMAGE.into()
    }

    fn set_schedule(&self, schedule: Schedule) {
        self.restart_schedule(schedule.seed());
    }

    fn allocate_pageable(&self, size: usize) -> Option<usize> {
        Platform::allocate_pageable(self, size).ok().map(|address| address.0)
    }

    unsafe fn free_pageable(&self, address: usize) {
        Platform::free_pageable(self, DeviceAddr(address)).expect("it was allocated here");
    }
}
