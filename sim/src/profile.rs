//! What kind of GPU is simulated.

use offsim_runtime::device::DeviceInfo;

/// The properties of a simulated device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// What follows `sim:` in a device's specification.
    pub name: String,
    /// Bytes of device memory. They are reserved, and cost nothing until they are used.
    pub capacity: usize,
    /// Of every allocation; a power of two, at most a page.
    pub alignment: usize,
    /// The most threads in a team.
    pub max_threads: u32,
}

impl Profile {
    /// The names that [`Profile::built_in`] knows.
    pub const BUILT_IN: [&str; 1] = ["cuda"];

    /// A discrete GPU with CUDA's limits.
    pub fn cuda() -> Self {
        Self { name: "cuda".into(), capacity: 80 << 30, alignment: 256, max_threads: 1024 }
    }

    /// The built-in profile of this name.
    pub fn built_in(name: &str) -> Option<Self> {
        (name == "cuda").then(Self::cuda)
    }

    /// How device `number` of a platform describes itself, with unified memory off.
    pub fn device_info(&self, number: usize) -> DeviceInfo {
        DeviceInfo {
            name: format!("sim:{} (simulated)", self.name),
            uid: format!("offsim-sim-{}-{number}", self.name),
            alignment: self.alignment,
            reaches_pageable_memory: false,
        }
    }
}
