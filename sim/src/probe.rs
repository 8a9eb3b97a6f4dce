//! The testbed's probe kernel. It is built in, since a closure costs a thread.

use offsim_runtime::DeviceAddr;
use offsim_runtime::device::{Access, DeviceError, Image, Kernel};

use crate::agent::Agents;
use crate::memory::{Address, Request};
use crate::{Actor, Error, Platform, Result};

/// The one image that a platform for closures loads. It has no globals, and one kernel:
/// `offsim_probe(from, to, len, add)` sets each of `len` bytes at `to` to the one at `from` plus `add`.
pub const PROBE_IMAGE: &[u8] = b"offsim probe image";

pub(crate) const IMAGE: Image = Image(0);
const KERNEL: Kernel = Kernel(0);
const KERNEL_NAME: &str = "offsim_probe";

/// One launch of it.
pub(crate) struct Probe {
    pub from: Address,
    pub to: Address,
    pub len: usize,
    pub add: u8,
}

pub(crate) fn find_kernel(image: Image, name: &str) -> std::result::Result<Kernel, DeviceError> {
    let is_known = (image, name) == (IMAGE, KERNEL_NAME);
    is_known.then_some(KERNEL).ok_or_else(|| DeviceError::NoSuchSymbol(name.into()))
}

impl Probe {
    pub fn new(kernel: Kernel, args: &[usize]) -> Result<Self> {
        match (kernel, args) {
            (KERNEL, &[from, to, len, add]) => Ok(Self {
                from: DeviceAddr(from).into(),
                to: DeviceAddr(to).into(),
                len,
                add: add as u8,
            }),
            _ => Err(Error::InvalidArgument("the only kernel is the probe, with four arguments")),
        }
    }
}

impl Platform {
    /// Runs it in one turn, through any cache of the device and with both fences.
    pub(crate) fn run_probe(
        &self,
        device: usize,
        Probe { from, to, len, add }: Probe,
    ) -> Result<()> {
        let (actor, agents) = (Actor::Kernel(device), Agents::gpu(device));
        let request = |access, start| Request { actor, access, start, len, agents };
        if len == 0 {
            return Ok(());
        }
        // Before making room for a length that may be absurd.
        self.memory.resolve(request(Access::Read, from)).map_err(Error::Fault)?;
        let (mut bus, mut bytes) = (self.memory.bus(), vec![0; len]);
        bus.acquire(device);
        bus.load(device, request(Access::Read, from), &mut bytes).map_err(Error::Fault)?;
        bytes.iter_mut().for_each(|byte| *byte = byte.wrapping_add(add));
        bus.store(device, request(Access::Write, to), &bytes).map_err(Error::Fault)?;
        bus.release(device);
        Ok(())
    }
}
