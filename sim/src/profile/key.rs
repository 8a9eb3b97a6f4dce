//! The keys of a profile, and the values that each accepts.

use std::ops::RangeInclusive;

use bytesize::ByteSize;
use offsim_process::memory::PAGE;
use offsim_runtime::device::Pool;
use serde::Serialize;

use super::{PoolKind, Profile, Vendor};

const CAPACITIES: RangeInclusive<usize> = PAGE..=4 << 40;
/// Kernels are x86-64 code, which assumes 16.
const ALIGNMENTS: RangeInclusive<usize> = 16..=PAGE;
const THREAD_LIMITS: RangeInclusive<u32> = 1..=1024;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Key {
    Version,
    Description,
    Vendor,
    Capacity,
    HostCapacity,
    Alignment,
    MaxThreads,
    PeerAccess,
    UnifiedMemory,
    Pools,
}

impl Key {
    pub const ALL: [Self; 10] = [
        Self::Version,
        Self::Description,
        Self::Vendor,
        Self::Capacity,
        Self::HostCapacity,
        Self::Alignment,
        Self::MaxThreads,
        Self::PeerAccess,
        Self::UnifiedMemory,
        Self::Pools,
    ];

    /// Says what it accepts.
    pub fn rule(self) -> String {
        let accepted = match self {
            Self::Version => "1; a later one needs a later offsim".into(),
            Self::Description => "text in quotes".into(),
            Self::Vendor => "`cuda` or `hsa`".into(),
            Self::Capacity | Self::HostCapacity => {
                let [least, most] =
                    [CAPACITIES.start(), CAPACITIES.end()].map(|&it| ByteSize(it as u64));
                format!(
                    "from {least:.0} to {most:.0}, as a number of bytes or as in \"16 GiB\" \
                     (units: B, KiB, MiB, GiB, TiB, kB, MB, GB, TB)"
                )
            }
            Self::Alignment => {
                format!("a power of two from {} to {}", ALIGNMENTS.start(), ALIGNMENTS.end())
            }
            Self::MaxThreads => {
                format!("a number from {} to {}", THREAD_LIMITS.start(), THREAD_LIMITS.end())
            }
            Self::PeerAccess | Self::UnifiedMemory => "`never`, `on-request` or `always`".into(),
            Self::Pools => "a list with a device pool and no pool twice, of `device-coarse`, \
                `host-fine` and `managed` or, if the vendor is `hsa`, also of `device-fine`, \
                `host-coarse` and `host-kernarg`"
                .into(),
        };
        format!("`{self}` must be {accepted}")
    }
}

impl Profile {
    /// The first key whose value is not accepted.
    pub(crate) fn flaw(&self) -> Option<Key> {
        let is_cudas =
            |pool| matches!(pool, PoolKind::DeviceCoarse | PoolKind::HostFine | PoolKind::Managed);
        let is_sound = |(index, pool): (usize, &PoolKind)| {
            !self.pools[..index].contains(pool) && (self.vendor == Vendor::Hsa || is_cudas(*pool))
        };
        Key::ALL.into_iter().find(|key| match key {
            Key::Capacity => !CAPACITIES.contains(&self.capacity),
            Key::HostCapacity => !CAPACITIES.contains(&self.host_capacity),
            Key::Alignment => {
                !(self.alignment.is_power_of_two() && ALIGNMENTS.contains(&self.alignment))
            }
            Key::MaxThreads => !THREAD_LIMITS.contains(&self.max_threads),
            Key::Pools => {
                self.default_pool(Pool::Device).is_none()
                    || !self.pools.iter().enumerate().all(is_sound)
            }
            Key::Version
            | Key::Description
            | Key::Vendor
            | Key::PeerAccess
            | Key::UnifiedMemory => false,
        })
    }
}
