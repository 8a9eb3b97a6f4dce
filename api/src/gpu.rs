//! One device of a machine.

use bytemuck::Pod;
use offsim_runtime::device::{self, DeviceInfo, Pool};
use offsim_runtime::mapping::MapType;
use offsim_runtime::{Device, DeviceId, HostAddr, Pointer};
use offsim_sim::{Kernel, Slice};

use crate::{Buffer, Error, Machine, Mapped, Part, Result, Stream};

/// One device of a [`Machine`].
#[derive(Clone)]
pub struct Gpu {
    pub(crate) machine: Machine,
    pub(crate) id: DeviceId,
}

impl Gpu {
    pub(crate) fn new(machine: Machine, id: DeviceId) -> Self {
        Self { machine, id }
    }

    /// Its number.
    pub fn number(&self) -> usize {
        self.id.0 as usize
    }

    /// Its name, alignment and whether it reaches pageable memory.
    pub fn info(&self) -> &DeviceInfo {
        self.backend().info()
    }

    /// Device memory for `len` elements. On the simulator it holds poison.
    pub fn allocate<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.allocate_in(Pool::Device, len)
    }

    /// The same from any pool. The host and all devices reach pinned and managed memory.
    pub fn allocate_in<T: Pod>(&self, pool: Pool, len: usize) -> Result<Buffer<T>> {
        Buffer::in_pool(self, pool, len)
    }

    /// Device memory that holds `values`.
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Buffer<T>> {
        let buffer = self.allocate(values.len())?;
        buffer.write(values).map(|()| buffer)
    }

    /// A stream that is ordered against no other.
    pub fn stream(&self) -> Result<Stream> {
        Stream::new(self.clone())
    }

    /// Runs a closure as a kernel, and waits for it alone.
    pub fn run(&self, kernel: impl FnOnce(&mut Kernel) + Send + 'static) -> Result<()> {
        let stream = self.stream()?;
        stream.launch(kernel)?;
        stream.synchronize()
    }

    /// Waits for the work of all its streams. Only a simulated machine can.
    pub fn synchronize(&self) -> Result<()> {
        Ok(self.machine.require_platform()?.synchronize(self.number())?)
    }

    /// Maps host memory, as `target data` does, until the result is unmapped or dropped.
    pub fn map<T: Pod>(&self, host: impl Into<Part<T>>, map_type: MapType) -> Result<Mapped<T>> {
        Mapped::new(self.clone(), host.into(), map_type)
    }

    /// Whether the first element of `host` is mapped, as `omp_target_is_present` says.
    pub fn is_present<T>(&self, host: Slice<T>) -> Result<bool> {
        Ok(self.machine.runtime().mapped_address(self.id, HostAddr(host.address().0))?.is_some())
    }

    /// Whether its kernels may use all of `slice`, as `omp_target_is_accessible` says.
    pub fn can_access<T>(&self, slice: Slice<T>) -> Result<bool> {
        let start = Pointer::Device(self.id, slice.address());
        // A closure is let into no host memory but the machine's own.
        let is_known = self.machine.platform().is_none_or(|it| it.owns(slice.address().0));
        Ok(is_known && self.machine.runtime().is_accessible(start, slice.span().len())?)
    }

    pub(crate) fn backend(&self) -> &dyn Device {
        self.machine.runtime().device(self.id).expect("the machine made this from its own list")
    }

    pub(crate) fn explain<T>(&self, result: device::Result<T>) -> Result<T> {
        self.machine.explain(result.map_err(|error| offsim_runtime::Error::Device(self.id, error)))
    }

    pub(crate) fn invalid(&self, what: &str) -> Error {
        Error::Invalid(format!("{}: {what}", self.id))
    }
}

impl std::fmt::Debug for Gpu {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.id, self.info().name)
    }
}
