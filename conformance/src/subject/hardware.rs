//! A driver's GPUs as a back end.

use std::sync::Arc;

use offsim_hw::{Gpu, GpuId};
use offsim_reference::{Features, Memory, PeerAccess, Traits};
use offsim_runtime::{Device, MemoryModel};

use super::{Backend, Identity, Machine, Origin};
use crate::{Error, Result, Schedule, Spec};

/// offsim's simulated drivers have this function, which takes a seed.
type RestartSchedule = extern "C" fn(u64);

/// GPUs of one driver. They lack [`Features::FAULTS`], so no scenario makes a kernel fault on them.
pub struct Hardware {
    gpus: Vec<Gpu>,
    probe: Arc<[u8]>,
    restart_schedule: Option<RestartSchedule>,
}

struct Opened {
    machine: offsim_hw::Machine,
    probe: Arc<[u8]>,
    restart_schedule: Option<RestartSchedule>,
}

impl Hardware {
    /// Asks the driver about them, and opens none yet.
    pub fn new(ids: &[GpuId]) -> Result<Self> {
        let gpus = ids.iter().map(|id| id.describe().map_err(Error)).collect::<Result<Vec<_>>>()?;
        let most = offsim_reference::Device::LIMIT;
        let Some(first) = gpus.first().filter(|_| gpus.len() <= most) else {
            return Err(Error(format!("a scenario has 1 to {most} devices")));
        };
        let probe = offsim_hw::probe_image(first).ok_or_else(|| {
            Error(format!("{}: offsim has no probe kernel for {}", first.id, first.architecture))
        })?;
        let kind =
            |gpu: &Gpu| (gpu.can_run(probe), gpu.has_managed_memory, gpu.reaches_pageable_memory);
        if let Some(other) = gpus.iter().find(|gpu| kind(gpu) != kind(first)) {
            return Err(Error(format!(
                "{} and {} are of different kinds, so test them one at a time",
                first.id, other.id
            )));
        }
        // SAFETY: only offsim's library has this symbol, with this type, and it is never unloaded.
        let found = || unsafe {
            libloading::os::unix::Library::this().get(b"offsim_restart_schedule").ok().map(|it| *it)
        };
        Ok(Self {
            restart_schedule: first.is_simulated().then(found).flatten(),
            probe: probe.into(),
            gpus,
        })
    }
}

impl Backend for Hardware {
    fn identity(&self) -> Identity {
        let (gpus, first) = (&self.gpus, &self.gpus[0]);
        let pairs = gpus.iter().flat_map(|owner| {
            gpus.iter()
                .filter(|it| it.id != owner.id)
                .map(|it| owner.peers.contains(&it.id.ordinal))
        });
        let (all_are_peers, some_are_peers) =
            (pairs.clone().all(|it| it), pairs.clone().any(|it| it));
        let mut features = Features::all() - Features::FAULTS;
        features.set(Features::MANAGED, first.has_managed_memory);
        features.set(Features::PAGEABLE, first.reaches_pageable_memory);
        features.set(Features::UNIFIED, first.has_unified_memory());
        features.set(Features::SCHEDULES, self.restart_schedule.is_some());
        // The model has one answer for all pairs.
        features.set(Features::GRANTS, all_are_peers || !some_are_peers);
        let peers = if all_are_peers { PeerAccess::OnRequest } else { PeerAccess::Never };
        Identity {
            name: Spec::Gpus(gpus.iter().map(|gpu| gpu.id).collect()).to_string(),
            origin: if first.is_simulated() { Origin::Simulated } else { Origin::Hardware },
            traits: Traits { devices: gpus.len(), features, peers },
            product: Some(first.summary()),
        }
    }

    fn open(&self, devices: usize, memory: Memory) -> Result<Box<dyn Machine>> {
        let model =
            if memory == Memory::Unified { MemoryModel::Unified } else { MemoryModel::Discrete };
        let machine = offsim_hw::Machine::open(&self.gpus[..devices], model)
            .map_err(|error| Error(error.to_string()))?;
        Ok(Box::new(Opened {
            machine,
            probe: Arc::clone(&self.probe),
            restart_schedule: self.restart_schedule,
        }))
    }
}

impl Machine for Opened {
    fn devices(&self) -> Vec<Arc<dyn Device>> {
        self.machine.devices()
    }

    fn probe_image(&self) -> Arc<[u8]> {
        Arc::clone(&self.probe)
    }

    fn set_schedule(&self, schedule: Schedule) {
        self.restart_schedule.inspect(|restart| restart(schedule.seed()));
    }

    fn allocate_pageable(&self, size: usize) -> Option<usize> {
        // SAFETY: it takes any size.
        Some(unsafe { libc::malloc(size) } as usize).filter(|&address| address != 0)
    }

    unsafe fn free_pageable(&self, address: usize) {
        // SAFETY: as this method requires.
        unsafe { libc::free(address as *mut _) }
    }
}
