//! The testbed's probe kernel, for each vendor.

use crate::Gpu;

macro_rules! images {
    ($($processor:literal),*) => {
        &[include_bytes!("../probe/probe.ptx"), $(include_bytes!(concat!("../probe/", $processor, ".hsaco")),)*]
    };
}

/// The driver compiles PTX for any NVIDIA GPU. AMD's generic targets need ROCm 6.4, so they come last.
const IMAGES: &[&[u8]] = images![
    "gfx906",
    "gfx908",
    "gfx90a",
    "gfx942",
    "gfx950",
    "gfx1030",
    "gfx1100",
    "gfx9-generic",
    "gfx10-1-generic",
    "gfx10-3-generic",
    "gfx11-generic",
    "gfx12-generic"
];

/// An image with [`PROBE_KERNEL`](offsim_gpu::PROBE_KERNEL) that `gpu` can run.
pub fn probe_image(gpu: &Gpu) -> Option<&'static [u8]> {
    IMAGES.iter().copied().find(|image| gpu.can_run(image))
}
