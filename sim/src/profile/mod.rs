//! What kind of GPU is simulated.

mod key;
mod parse;

use std::fmt;

use serde::{Deserialize, Serialize};

use self::key::Key;
pub use self::parse::ProfileError;

const BUILT_IN: [(&str, &str); 4] = [
    ("cuda", include_str!("../../profiles/cuda.toml")),
    ("cuda-hmm", include_str!("../../profiles/cuda-hmm.toml")),
    ("hsa", include_str!("../../profiles/hsa.toml")),
    ("hsa-apu", include_str!("../../profiles/hsa-apu.toml")),
];

/// The properties of a simulated device. Start from a built-in one or from TOML, and change fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Profile {
    /// What follows `sim:` in a device's specification.
    pub name: String,
    /// One line, for people.
    pub description: String,
    /// Whose rules it follows.
    pub vendor: Vendor,
    /// Bytes of device memory, which all its device pools share. They cost nothing until used.
    pub capacity: usize,
    /// Bytes that the host pools share, and likewise of managed memory.
    pub host_capacity: usize,
    /// Of every allocation, and the unit in which it uses up capacity.
    pub alignment: usize,
    /// The most threads in a team.
    pub max_threads: u32,
    /// When the kernels of other devices of its vendor reach its memory, and its own theirs.
    pub peer_access: Availability,
    /// When its kernels reach pageable host memory, as under HMM or XNACK.
    pub unified_memory: Availability,
    /// What can be allocated from. The first of each kind of memory is that kind's default.
    pub pools: Vec<PoolKind>,
}

/// Whose rules a device follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Vendor {
    /// NVIDIA's driver API.
    Cuda,
    /// AMD's ROCr.
    Hsa,
}

/// When a device has a feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Availability {
    /// Asking for it is an error.
    Never,
    /// Once it has been asked for.
    OnRequest,
    /// From the start.
    Always,
}

/// A memory pool: where its memory is, and how coherent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PoolKind {
    /// A device's ordinary memory.
    DeviceCoarse,
    /// A device's memory that is coherent while kernels run.
    DeviceFine,
    /// Pinned host memory that kernels cache.
    HostCoarse,
    /// Ordinary pinned host memory.
    HostFine,
    /// Fine-grained host memory that may hold a dispatch's arguments.
    HostKernarg,
    /// Memory that moves to whoever uses it.
    Managed,
}

/// When one agent's writes become visible to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grain {
    /// After the writer's release and the reader's acquire.
    Coarse,
    /// At once.
    Fine,
}

impl PoolKind {
    /// How coherent it is.
    pub fn grain(self) -> Grain {
        match self {
            Self::DeviceCoarse | Self::HostCoarse => Grain::Coarse,
            Self::DeviceFine | Self::HostFine | Self::HostKernarg | Self::Managed => Grain::Fine,
        }
    }

    /// The kind of memory that it is to the runtime.
    pub fn memory(self) -> offsim_runtime::device::Pool {
        use offsim_runtime::device::Pool;
        match self {
            Self::DeviceCoarse | Self::DeviceFine => Pool::Device,
            Self::HostCoarse | Self::HostFine | Self::HostKernarg => Pool::Pinned,
            Self::Managed => Pool::Managed,
        }
    }
}

/// Shows each of these as it is written in a profile.
macro_rules! display_as_written {
    ($($name:ident),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
display_as_written!(Vendor, Availability, PoolKind, Key);

impl Profile {
    /// The names of the built-in profiles.
    pub fn built_in_names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.into_iter().map(|(name, _)| name)
    }

    /// The built-in profile of this name.
    pub fn built_in(name: &str) -> Option<Self> {
        let (_, text) = BUILT_IN.into_iter().find(|&(known, _)| known == name)?;
        Some(parse::built_in(name, text))
    }

    fn known(name: &str) -> Self {
        Self::built_in(name).expect("it is built in")
    }

    /// `sim:cuda`: a discrete GPU with CUDA's rules.
    pub fn cuda() -> Self {
        Self::known("cuda")
    }

    /// `sim:cuda-hmm`: the same, with kernels that reach all host memory.
    pub fn cuda_hmm() -> Self {
        Self::known("cuda-hmm")
    }

    /// `sim:hsa`: a discrete GPU with HSA's rules.
    pub fn hsa() -> Self {
        Self::known("hsa")
    }

    /// `sim:hsa-apu`: an APU with HSA's rules, whose kernels reach all host memory.
    pub fn hsa_apu() -> Self {
        Self::known("hsa-apu")
    }

    /// What a device of this profile calls itself.
    pub fn device_name(&self) -> String {
        format!("sim:{} (simulated)", self.name)
    }

    /// The pool that a kind of memory comes from, unless another is named.
    pub fn default_pool(&self, memory: offsim_runtime::device::Pool) -> Option<PoolKind> {
        self.pools.iter().copied().find(|pool| pool.memory() == memory)
    }

    /// When two devices reach each other's memory.
    pub fn peer_access_with(&self, other: &Self) -> Availability {
        match self.vendor == other.vendor {
            true => self.peer_access.min(other.peer_access),
            false => Availability::Never,
        }
    }
}
