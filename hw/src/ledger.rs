//! The memory that a machine has from its driver. A driver rounds sizes, need not notice an overrun, and
//! grants more than it is asked to, so the `Device` contract needs a record.

use std::collections::{BTreeMap, BTreeSet};

use offsim_runtime::device::{DeviceError, Image, Pool, Result};
use offsim_runtime::{DeviceAddr, DeviceSpan, HostAddr};

pub struct Range {
    pub span: DeviceSpan,
    pub kind: RangeKind,
    /// The index of its device.
    pub owner: usize,
    pub peers: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RangeKind {
    Allocated(Pool),
    Global(Image),
    /// Locked host memory, at an address that is not the host's.
    Alias,
}

/// Host memory that is locked, for all GPUs at once.
pub struct Lock {
    pub alias: DeviceSpan,
    /// The indices of the devices that have asked for it.
    pub holders: BTreeSet<usize>,
}

#[derive(Default)]
pub struct Ledger {
    pub ranges: BTreeMap<DeviceAddr, Range>,
    pub locks: BTreeMap<HostAddr, Lock>,
}

impl Ledger {
    pub fn add(&mut self, span: DeviceSpan, kind: RangeKind, owner: usize) {
        if !span.is_empty() {
            self.ranges.insert(span.start(), Range { span, kind, owner, peers: Vec::new() });
        }
    }

    pub fn range_at(&self, address: DeviceAddr) -> Option<&Range> {
        let (_, range) = self.ranges.range(..=address).next_back()?;
        range.span.contains(address).then_some(range)
    }

    /// The allocation that starts at `address`, if the calls of `device` may name it.
    pub fn allocation(&mut self, device: usize, address: DeviceAddr) -> Result<(&mut Range, Pool)> {
        match self.ranges.get_mut(&address) {
            Some(range @ &mut Range { kind: RangeKind::Allocated(pool), owner, .. })
                if pool != Pool::Device || owner == device =>
            {
                Ok((range, pool))
            }
            _ => Err(DeviceError::InvalidArgument(
                "no allocation of this device starts at the address",
            )),
        }
    }
}
