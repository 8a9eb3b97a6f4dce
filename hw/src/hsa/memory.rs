//! Allocations, and host buffers that are kept for reuse.

use std::sync::Arc;

use offsim_gpu::hsa::*;
use offsim_runtime::device::{DeviceError, Result};
use parking_lot::Mutex;

use super::Hsa;

/// A pool, and the GPUs that are let into all that is allocated from it.
#[derive(Clone)]
pub(super) struct Source {
    pub hsa: Hsa,
    pub pool: Handle,
    pub agents: Vec<Handle>,
}

impl Source {
    pub fn allocate(&self, size: usize) -> Result<usize> {
        let (hsa, mut address) = (self.hsa, 0);
        // SAFETY: the pool is the runtime's, and only what was just allocated is freed.
        unsafe {
            if size
                > hsa.info(
                    hsa.0.hsa_amd_memory_pool_get_info,
                    self.pool,
                    HSA_AMD_MEMORY_POOL_INFO_ALLOC_MAX_SIZE,
                )?
            {
                return Err(DeviceError::OutOfMemory);
            }
            match (hsa.0.hsa_amd_memory_pool_allocate)(self.pool, size, 0, &mut address) {
                HSA_STATUS_ERROR_INVALID_ALLOCATION => return Err(DeviceError::OutOfMemory),
                status => hsa.check(status)?,
            }
            hsa.allow_access(&self.agents, address)
                .map(|()| address)
                .inspect_err(|_| _ = (hsa.0.hsa_amd_memory_pool_free)(address))
        }
    }
}

/// Buffers of one source. Allocating and granting take far longer than a launch.
pub(super) struct Shelf {
    source: Source,
    /// The address and size of each that is not in use.
    spare: Mutex<Vec<(usize, usize)>>,
}

/// It goes back to its shelf, so no queued work may use it when it is dropped.
pub(super) struct Buffer {
    shelf: Arc<Shelf>,
    pub address: usize,
    size: usize,
}

impl Shelf {
    pub fn new(source: Source) -> Arc<Self> {
        Arc::new(Self { source, spare: Mutex::default() })
    }

    pub fn take(self: &Arc<Self>, least: usize) -> Result<Buffer> {
        const SMALLEST: usize = 4096;
        let size = least.next_power_of_two().max(SMALLEST);
        let spare = self.spare.lock().extract_if(.., |it| it.1 == size).next();
        let address =
            spare.map_or_else(|| self.source.allocate(size), |(address, _)| Ok(address))?;
        Ok(Buffer { shelf: Arc::clone(self), address, size })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.shelf.spare.lock().push((self.address, self.size));
    }
}

impl Drop for Shelf {
    fn drop(&mut self) {
        for (address, _) in self.spare.get_mut().drain(..) {
            // SAFETY: it is an allocation that nothing uses.
            unsafe { (self.source.hsa.0.hsa_amd_memory_pool_free)(address) };
        }
    }
}
