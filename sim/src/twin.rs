//! What the C driver libraries need beyond the vendors' calls. No GPU code is run, so a launch of some
//! has a twin that runs in its place.

use std::sync::atomic::Ordering;

use offsim_runtime::device::{Access, Grid, Kernel, Pool, Rows};
use offsim_runtime::{DeviceAddr, DeviceSpan};

use crate::agent::Agents;
use crate::memory::{Address, Home, Request};
use crate::native::Launch;
use crate::probe::Probe;
use crate::transfer::{Copy, End, Fill};
use crate::work::Work;
use crate::{Actor, Error, Grain, Platform, Result};

/// What runs in place of a GPU kernel.
pub enum Twin {
    /// The testbed's probe.
    #[allow(missing_docs)]
    Probe { from: Address, to: Address, len: usize, add: u8 },
    /// A kernel of an x86-64 image that the device has loaded.
    #[allow(missing_docs)]
    Native { kernel: Kernel, grid: Grid, args: Vec<usize> },
    /// Its work has been done otherwise.
    Nothing,
}

/// Checks a launch when its turn has come, and chooses its twin. An error stops the device.
pub type Dispatch = Box<dyn FnOnce() -> Result<Twin> + Send>;

impl Twin {
    pub(crate) fn into_work(self) -> Option<Work> {
        match self {
            Self::Probe { from, to, len, add } => Some(Work::Probe(Probe { from, to, len, add })),
            Self::Native { kernel, grid, args } => {
                Some(Work::Native(Launch { kernel, grid, tag: None }, args))
            }
            Self::Nothing => None,
        }
    }
}

impl Platform {
    /// The memory of a device's native kernels at `address` that is in no pool, such as a variable.
    pub fn image_memory_at(&self, device: usize, address: DeviceAddr) -> Option<DeviceSpan> {
        Some(self.native.as_ref()?.own_memory_at(device, address)?.0)
    }

    /// Device memory for a variable of a GPU image, which holds `bytes`, or zeros if there are none. No
    /// injection counts it.
    pub fn allocate_variable(
        &self,
        device: usize,
        size: usize,
        bytes: &[u8],
    ) -> Result<DeviceAddr> {
        let pool = self.profile(device).default_pool(Pool::Device);
        let start = self.memory.space.allocate(Home::Device(device), pool, size.max(1), 0)?;
        self.fill_now(
            device,
            &Fill { to: End::anywhere(start), pattern: [0; 4], len: size.max(1) },
        )?;
        if !bytes.is_empty() {
            // SAFETY: the copy is done before this returns.
            let from = End::anywhere(unsafe { Address::trusted(bytes.as_ptr()) });
            self.copy_now(
                device,
                &Copy::new(from, End::anywhere(start), Rows::single(bytes.len())),
            )?;
        }
        Ok(start)
    }

    /// Checks that a device's kernels reach a range, and gives its grain.
    pub fn require_reach(&self, device: usize, start: Address, len: usize) -> Result<Grain> {
        let (actor, agents) = (Actor::Kernel(device), Agents::gpu(device));
        let target =
            self.memory.resolve(Request { actor, access: Access::Read, start, len, agents });
        Ok(target.map_err(Error::BadAccess)?.grain)
    }

    /// Reads memory as a device's kernel would, at once.
    pub fn peek(&self, device: usize, start: Address, len: usize) -> Result<Vec<u8>> {
        if len == 0 {
            return Ok(Vec::new());
        }
        // Before making room for a length that may be absurd.
        self.require_reach(device, start, len)?;
        let mut bytes = vec![0; len];
        // SAFETY: the copy is done before this returns.
        let to = End::anywhere(unsafe { Address::trusted(bytes.as_mut_ptr()) });
        self.copy_now(
            device,
            &Copy::new(End { start, agents: Agents::gpu(device) }, to, Rows::single(len)),
        )?;
        Ok(bytes)
    }

    /// Runs what the schedule chooses to, as any call does.
    pub fn pass(&self) {
        self.scheduler.pass(self);
    }

    /// As [`Platform::drain`], at the end of the process. Work that needs the host's own memory or code is
    /// passed over, as those may be gone.
    pub fn drain_at_exit(&self) {
        self.is_host_gone.store(true, Ordering::Release);
        self.drain();
    }

    /// Lands all the queued work that can land, whichever thread has queued it.
    pub fn drain(&self) {
        self.scheduler.run_all(self);
    }
}
