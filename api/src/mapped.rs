//! Host memory with a copy on a device.

use bytemuck::Pod;
use offsim_runtime::Site;
use offsim_runtime::mapping::{Clauses, MapItem, MapType};
use offsim_sim::Slice;

use crate::{Gpu, Part, Result};

/// One reference to a mapping, under OpenMP's rules: data moves in when the first is made and back
/// when the last goes, or every time with [`MapType::ALWAYS`]. Under unified shared memory nothing
/// moves, except with [`MapType::CLOSE`].
///
/// Dropping it unmaps, and passes over any error.
#[must_use = "dropping it unmaps the data"]
#[derive(Debug)]
pub struct Mapped<T> {
    gpu: Gpu,
    host: Part<T>,
    device: Slice<T>,
    /// `None` once the reference is gone.
    map_type: Option<MapType>,
}

impl<T: Pod> Mapped<T> {
    pub(crate) fn new(gpu: Gpu, host: Part<T>, map_type: MapType) -> Result<Self> {
        gpu.machine.require_same(&host.block.machine)?;
        if host.block.device().is_some() || host.slice().span().is_empty() {
            return Err(gpu.invalid("only a range of host memory that is not empty can be mapped"));
        }
        let mut mapped = Self { gpu, device: host.slice(), host, map_type: None };
        let item = mapped.item(map_type);
        let clauses = Clauses { items: [item].into_iter().collect(), attachments: Vec::new() };
        let Gpu { machine, id } = &mapped.gpu;
        // SAFETY: the range is live host memory, into which host code never holds a reference.
        let entered =
            unsafe { machine.runtime().enter_data(*id, &clauses, &[item], Site::UNKNOWN) };
        if let [Some(address)] = mapped.settle(entered)?[..] {
            mapped.device = Slice::new(address, mapped.host.len());
        }
        mapped.map_type = Some(map_type);
        Ok(mapped)
    }
}

impl<T> Mapped<T> {
    /// The device's copy, for a kernel to capture.
    pub fn slice(&self) -> Slice<T> {
        self.device
    }

    /// `target update to`.
    pub fn update_device(&self) -> Result<()> {
        self.update(MapType::TO)
    }

    /// `target update from`.
    pub fn update_host(&self) -> Result<()> {
        self.update(MapType::FROM)
    }

    /// Drops the reference. It goes even if the data cannot be copied back.
    pub fn unmap(mut self) -> Result<()> {
        self.leave()
    }

    fn item(&self, map_type: MapType) -> MapItem {
        MapItem::new(self.host.host_address().span(self.host.slice().span().len()), map_type)
    }

    fn update(&self, direction: MapType) -> Result<()> {
        let (Gpu { machine, id }, items) = (&self.gpu, [self.item(direction)]);
        // SAFETY: as in `new`.
        self.settle(unsafe { machine.runtime().update(*id, &items, Site::UNKNOWN) })
    }

    fn leave(&mut self) -> Result<()> {
        let Some(map_type) = self.map_type.take() else { return Ok(()) };
        let Gpu { machine, id } = &self.gpu;
        // SAFETY: as in `new`.
        let exit = |dropped| unsafe {
            machine.runtime().exit_data(*id, &[self.item(map_type - dropped)], Site::UNKNOWN)
        };
        let left = self.settle(exit(MapType::PRESENT));
        if left.is_err() {
            let _ = exit(MapType::PRESENT | MapType::FROM);
        }
        left
    }

    /// After a failed wait a copy may still be queued. Only the simulator would notice that the
    /// host's memory is gone, so on other devices it stays for good.
    fn settle<R>(&self, result: offsim_runtime::Result<R>) -> Result<R> {
        use offsim_runtime::device::DeviceError::{CopyFailed, OutOfMemory};
        if self.gpu.machine.platform().is_none()
            && matches!(&result, Err(offsim_runtime::Error::Device(_, it)) if !matches!(it, CopyFailed | OutOfMemory))
        {
            std::mem::forget(self.host.clone());
        }
        self.gpu.machine.explain(result)
    }
}

impl<T> Drop for Mapped<T> {
    fn drop(&mut self) {
        let gpu = self.gpu.clone();
        gpu.machine.ignoring_errors(gpu.number(), || self.leave());
    }
}
