//! Names and describes GPUs, without opening them.

use std::fmt;
use std::str::FromStr;

use offsim_gpu::SIMULATED;
use offsim_gpu::declare::LoadError;
use offsim_gpu::image::{Architecture, Target};
use serde::{Deserialize, Serialize};

use crate::{cuda, hsa};

/// A vendor's driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Driver {
    Cuda,
    Hsa,
}

/// Such as `cuda:0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuId {
    /// Whose it is.
    pub driver: Driver,
    /// As the driver counts its GPUs.
    pub ordinal: usize,
}

/// What a driver says of a GPU.
#[derive(Clone, Debug)]
pub struct Gpu {
    /// Which it is.
    pub id: GpuId,
    /// Its product name.
    pub name: String,
    /// As the vendor's tools write it.
    pub uid: String,
    /// Such as `CUDA 12.9`.
    pub driver_version: String,
    /// Which images it runs.
    pub architecture: Architecture,
    /// Bytes of its own memory.
    pub capacity: usize,
    /// Of every allocation.
    pub alignment: usize,
    /// Of a launch.
    pub limits: Limits,
    /// Whether it has managed memory that the host may touch while kernels run.
    pub has_managed_memory: bool,
    /// Whether its kernels reach all host memory, by HMM, ATS or XNACK.
    pub reaches_pageable_memory: bool,
    /// The ordinals of the GPUs that can be let into its memory.
    pub peers: Vec<usize>,
}

/// What a GPU can launch, and what suits it.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Limits {
    pub warp_size: u32,
    /// In a team.
    pub max_threads: u32,
    pub max_teams: u32,
    pub compute_units: u32,
    pub warps_per_unit: u32,
    /// Ticks a second of the clock that its kernels read, or 0.
    pub clock_rate: u64,
}

/// Why a GPU cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    /// The driver is not installed, or has no GPU to drive. It says what was looked for.
    #[error("{0}")]
    Absent(String),
    /// The driver does not work.
    #[error("{0}")]
    Broken(String),
}

impl Unavailable {
    pub(crate) fn of(library: &str, error: LoadError) -> Self {
        match error {
            LoadError::NoLibrary(cause) => Self::Absent(format!(
                "looked for {library} in LD_LIBRARY_PATH and the system's library folders: {cause}"
            )),
            LoadError::NoFunction(name) => Self::Broken(format!("{library} lacks `{name}`")),
        }
    }
}

impl Driver {
    /// Both.
    pub const ALL: [Self; 2] = [Self::Cuda, Self::Hsa];

    /// Loads it, once, and describes its GPUs. There is at least one.
    pub fn gpus(self) -> Result<Vec<Gpu>, Unavailable> {
        let gpus = match self {
            Self::Cuda => cuda::gpus()?,
            Self::Hsa => hsa::gpus()?,
        };
        if gpus.is_empty() {
            Err(Unavailable::Absent("the driver finds no GPU".into()))
        } else {
            Ok(gpus)
        }
    }
}

impl GpuId {
    /// Asks its driver. The error names it.
    pub fn describe(self) -> Result<Gpu, String> {
        let gpus = self.driver.gpus().map_err(|why| format!("{self} is not available: {why}"))?;
        let count = gpus.len();
        let gpu = gpus.into_iter().nth(self.ordinal);
        gpu.ok_or_else(|| {
            format!(
                "{self} is not available: the driver has {count} GPU{}",
                if count == 1 { "" } else { "s" }
            )
        })
    }

    /// How outputs name it, if its driver calls it `name`.
    pub fn label(self, name: &str) -> String {
        format!("{self} on {name}")
    }
}

impl Gpu {
    /// Whether the driver is offsim's simulator. Nothing that runs on it is a result of hardware.
    pub fn is_simulated(&self) -> bool {
        self.name.ends_with(SIMULATED)
    }

    /// Whether it can be opened for `unified_shared_memory`.
    pub fn has_unified_memory(&self) -> bool {
        self.has_managed_memory && self.reaches_pageable_memory
    }

    /// Whether `image` is built for it.
    pub fn can_run(&self, image: &[u8]) -> bool {
        Target::of(image).is_ok_and(|target| target.runs_on(&self.architecture))
    }

    /// Its name, its architecture and the driver's version.
    pub fn summary(&self) -> String {
        format!("{}, {}, {}", self.name, self.architecture, self.driver_version)
    }
}

impl FromStr for Driver {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL.into_iter().find(|it| it.to_string() == name).ok_or("there are `cuda` and `hsa`")
    }
}

impl fmt::Display for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cuda => "cuda",
            Self::Hsa => "hsa",
        })
    }
}

impl fmt::Display for GpuId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.driver, self.ordinal)
    }
}

/// What a driver has written to a buffer, up to the first NUL.
pub(crate) fn text(buffer: &[u8]) -> String {
    String::from_utf8_lossy(buffer.split(|&byte| byte == 0).next().unwrap_or_default())
        .trim()
        .into()
}
