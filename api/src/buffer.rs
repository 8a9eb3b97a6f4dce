//! Owned memory, and ranges of it.

use std::alloc::Layout;
use std::ops::{Deref, RangeBounds};
use std::sync::Arc;

use bytemuck::Pod;
use offsim_runtime::device::Pool;
use offsim_runtime::{DeviceAddr, HostAddr, Site};
use offsim_sim::Slice;

use crate::{Error, Gpu, Machine, Result};

/// What every kind of memory is aligned to.
const ALIGNMENT: usize = 16;

/// Elements in device, pinned, managed or pageable memory. All that a [`Part`] can do, it does
/// for the whole.
///
/// The memory is freed when the buffer, its parts and its mappings are gone, and each stream that
/// has copied or filled it has been seen to finish. A kernel's [`Slice`] does not keep it.
pub struct Buffer<T>(Part<T>);

/// A range of a [`Buffer`].
pub struct Part<T> {
    pub(crate) block: Arc<Block>,
    slice: Slice<T>,
}

#[derive(Debug)]
pub(crate) struct Block {
    pub machine: Machine,
    start: DeviceAddr,
    source: Source,
}

#[derive(Debug)]
enum Source {
    Pool(Gpu, Pool),
    /// The simulator's pageable memory, whose bounds it knows.
    Model,
    Heap(Layout),
}

impl Block {
    /// The device whose own memory it is, which the host cannot dereference.
    pub fn device(&self) -> Option<&Gpu> {
        match &self.source {
            Source::Pool(gpu, Pool::Device) => Some(gpu),
            _ => None,
        }
    }

    /// The device that copies it for the host. Only the simulator lets the host in by itself.
    fn copier(&self) -> Option<&Gpu> {
        match &self.source {
            Source::Pool(gpu, _) if self.machine.platform().is_none() => Some(gpu),
            _ => self.device(),
        }
    }

    pub fn is_pageable(&self) -> bool {
        !matches!(self.source, Source::Pool(..))
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // It was allocated from there, so only a broken back end can refuse.
        match &self.source {
            Source::Pool(gpu, pool) => {
                _ = self.machine.runtime().free(gpu.id, *pool, self.start, Site::UNKNOWN)
            }
            Source::Model => _ = self.machine.platform().map(|it| it.free_pageable(self.start)),
            // SAFETY: it was allocated with this layout, and no work that names it is left.
            Source::Heap(layout) => unsafe {
                std::alloc::dealloc(self.start.0 as *mut u8, *layout)
            },
        }
    }
}

/// At least a byte, as no pool allocates none.
fn layout_of<T>(len: usize) -> Result<Layout> {
    if align_of::<T>() > ALIGNMENT {
        return Err(Error::Invalid(format!("an element's alignment must be at most {ALIGNMENT}")));
    }
    let size = len.checked_mul(size_of::<T>()).ok_or(Error::OutOfMemory)?;
    Layout::from_size_align(size.max(1), ALIGNMENT).map_err(|_| Error::OutOfMemory)
}

impl<T: Pod> Buffer<T> {
    pub(crate) fn in_pool(gpu: &Gpu, pool: Pool, len: usize) -> Result<Self> {
        let allocated = gpu.machine.runtime().allocate(
            gpu.id,
            pool,
            layout_of::<T>(len)?.size(),
            Site::UNKNOWN,
        );
        Ok(Self::new(
            &gpu.machine,
            gpu.machine.explain(allocated)?,
            Source::Pool(gpu.clone(), pool),
            len,
        ))
    }

    pub(crate) fn pageable(machine: &Machine, len: usize) -> Result<Self> {
        let layout = layout_of::<T>(len)?;
        let (start, source) = match machine.platform() {
            Some(platform) => (platform.allocate_pageable(layout.size())?, Source::Model),
            // SAFETY: the size is not 0.
            None => (
                DeviceAddr(unsafe { std::alloc::alloc_zeroed(layout) } as usize),
                Source::Heap(layout),
            ),
        };
        if start.is_null() {
            Err(Error::OutOfMemory)
        } else {
            Ok(Self::new(machine, start, source, len))
        }
    }

    fn new(machine: &Machine, start: DeviceAddr, source: Source, len: usize) -> Self {
        let block = Arc::new(Block { machine: machine.clone(), start, source });
        Self(Part { block, slice: Slice::new(start, len) })
    }

    /// Lets the kernels and streams of exactly `peers` use this device memory, beside its own
    /// device's. It replaces any earlier grant.
    pub fn share_with(&self, peers: &[&Gpu]) -> Result<()> {
        let Block { machine, start, .. } = &*self.0.block;
        let owner = self
            .0
            .block
            .device()
            .ok_or_else(|| Error::Invalid("only device memory is shared by a grant".into()))?;
        peers.iter().try_for_each(|peer| machine.require_same(&peer.machine))?;
        let peers: Vec<_> = peers.iter().map(|peer| peer.backend()).collect();
        owner.explain(owner.backend().grant_access(*start, &peers))
    }
}

impl<T> Deref for Buffer<T> {
    type Target = Part<T>;

    fn deref(&self) -> &Part<T> {
        &self.0
    }
}

impl<T> Part<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.slice.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.slice.is_empty()
    }

    /// Its address and length, for a kernel to capture.
    pub fn slice(&self) -> Slice<T> {
        self.slice
    }

    /// The elements in `range`.
    ///
    /// # Panics
    /// If the range is not within it.
    #[track_caller]
    pub fn part(&self, range: impl RangeBounds<usize>) -> Self {
        Self { block: Arc::clone(&self.block), slice: self.slice.part(range) }
    }

    pub(crate) fn host_address(&self) -> HostAddr {
        HostAddr(self.slice.address().0)
    }

    pub(crate) fn require_len(&self, len: usize) -> Result<()> {
        let differ =
            || Error::Invalid(format!("{len} elements do not fit a range of {}", self.len()));
        (len == self.len()).then_some(()).ok_or_else(differ)
    }
}

/// These have landed when they return, and are not ordered against any stream.
impl<T: Pod> Part<T> {
    /// Reads all elements.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let machine = &self.block.machine;
        if let Some(gpu) = self.block.copier() {
            let staging = Buffer::pageable(machine, self.len())?;
            return Self::on_own_stream(gpu, self, &staging).and_then(|()| staging.to_vec());
        }
        let mut values = vec![T::zeroed(); self.len()];
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut values);
        if let Some(platform) = machine.platform() {
            platform.host_read(self.slice.address(), bytes)?;
        } else {
            let (_alone, start) = (machine.host_access(), self.host_address().as_ptr());
            for (offset, byte) in bytes.iter_mut().enumerate() {
                // SAFETY: the block is live, and ours. Volatile, as a device may be writing it.
                *byte = unsafe { start.add(offset).read_volatile() };
            }
        }
        Ok(values)
    }

    /// Writes all elements.
    pub fn write(&self, values: &[T]) -> Result<()> {
        self.require_len(values.len())?;
        let (machine, bytes): (_, &[u8]) = (&self.block.machine, bytemuck::cast_slice(values));
        if let Some(gpu) = self.block.copier() {
            return Self::on_own_stream(gpu, &machine.host(values)?.0, self);
        }
        if let Some(platform) = machine.platform() {
            return Ok(platform.host_write(self.slice.address(), bytes)?);
        }
        let (_alone, start) = (machine.host_access(), self.host_address().as_ptr());
        for (offset, &byte) in bytes.iter().enumerate() {
            // SAFETY: the block is live, and ours. Volatile, as a device may be reading it.
            unsafe { start.add(offset).write_volatile(byte) };
        }
        Ok(())
    }

    /// Sets every byte, as `omp_target_memset` does.
    pub fn fill(&self, byte: u8) -> Result<()> {
        let Some(gpu) = self.block.copier() else {
            let mut value = T::zeroed();
            bytemuck::bytes_of_mut(&mut value).fill(byte);
            return self.write(&vec![value; self.len()]);
        };
        let stream = gpu.stream()?;
        stream.fill(self, byte)?;
        stream.synchronize()
    }

    /// Copies from a range of the same length anywhere, as `omp_target_memcpy` does.
    pub fn copy_from(&self, source: impl Into<Self>) -> Result<()> {
        let source = source.into();
        self.require_len(source.len())?;
        self.write(&source.to_vec()?)
    }

    /// Never from the caller's own slice: after a deadlock the copy is still queued.
    fn on_own_stream(gpu: &Gpu, from: &Self, to: &Self) -> Result<()> {
        let stream = gpu.stream()?;
        stream.copy(from, to)?;
        stream.synchronize()
    }
}

impl<T> Clone for Part<T> {
    fn clone(&self) -> Self {
        self.part(..)
    }
}

impl<T> From<&Buffer<T>> for Part<T> {
    fn from(buffer: &Buffer<T>) -> Self {
        buffer.0.clone()
    }
}

impl<T> From<&Part<T>> for Part<T> {
    fn from(part: &Part<T>) -> Self {
        part.clone()
    }
}

impl<T> std::fmt::Debug for Part<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.slice.fmt(f)
    }
}

impl<T> std::fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}
