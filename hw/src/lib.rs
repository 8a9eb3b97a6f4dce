//! Real GPUs behind the runtime's [`Device`]. Drivers are loaded at run time, so building needs no
//! vendor's toolkit.
//!
//! Each vendor has a thin `Backend`. The `Device` contract and OpenMP's launch protocol are built once,
//! above it.

mod backend;
mod cuda;
mod device;
mod gpu;
mod hsa;
mod ledger;
mod probe;
mod program;
mod shape;

use std::sync::Arc;

use offsim_runtime::device::{DeviceError, Result};
use offsim_runtime::{Device, DeviceAddr, MemoryModel};
use parking_lot::RwLock;

pub use self::gpu::{Driver, Gpu, GpuId, Limits, Unavailable};
pub use self::hsa::kernarg;
use self::ledger::Ledger;
pub use self::probe::probe_image;
pub use self::shape::Shape;

/// GPUs of one driver that are open for one runtime.
pub struct Machine {
    devices: Vec<Arc<dyn Device>>,
    ledger: Arc<RwLock<Ledger>>,
}

impl Machine {
    /// Opens distinct GPUs. Under unified shared memory, where the host and all of them must reach
    /// it, a device's own memory is managed memory.
    pub fn open(gpus: &[Gpu], model: MemoryModel) -> Result<Self> {
        let unfit =
            gpus.iter().find(|gpu| model == MemoryModel::Unified && !gpu.has_unified_memory());
        if let Some(gpu) = unfit {
            let remedy = if gpu.id.driver == Driver::Cuda { "HMM or ATS" } else { "HSA_XNACK=1" };
            return Err(DeviceError::Unsupported(format!(
                "unified shared memory, on {} without {remedy},",
                gpu.id
            )));
        }
        let ledger = Arc::default();
        let devices = match gpus.first().map(|gpu| gpu.id.driver) {
            Some(driver) if gpus.iter().any(|gpu| gpu.id.driver != driver) => {
                return Err(DeviceError::Unsupported("mixing vendors".into()));
            }
            Some(Driver::Cuda) => device::open::<cuda::Context>(gpus, model, &ledger)?,
            Some(Driver::Hsa) => device::open::<hsa::Agent>(gpus, model, &ledger)?,
            None => Vec::new(),
        };
        Ok(Self { devices, ledger })
    }

    /// In the order that they were named.
    pub fn devices(&self) -> Vec<Arc<dyn Device>> {
        self.devices.clone()
    }

    /// Whether `address` is in memory that they have given out. It does not block, so a signal handler
    /// may ask.
    pub fn owns(&self, address: usize) -> bool {
        self.ledger.try_read().is_some_and(|ledger| ledger.range_at(DeviceAddr(address)).is_some())
    }
}
