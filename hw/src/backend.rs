//! One GPU, in its vendor's terms.

use std::sync::Arc;

use offsim_gpu::image::Kernel;
use offsim_runtime::device::{PointerInfo, Pool, Result, Rows};
use offsim_runtime::{DeviceAddr, DeviceSpan, HostAddr, HostSpan};

use crate::{Gpu, Shape};

/// One end of a copy.
#[derive(Clone, Copy)]
pub struct Place {
    pub address: usize,
    pub memory: Memory,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Memory {
    /// The host's, and perhaps unknown to the driver.
    Pageable,
    /// Pinned or managed, and this GPU reaches it.
    Shared,
    /// This GPU's, or a peer's that it reaches.
    Device,
}

impl Place {
    pub fn advanced(self, bytes: usize) -> Self {
        Self { address: self.address + bytes, ..self }
    }
}

/// Where each row starts, in the source and in the destination.
pub fn row_starts(from: Place, to: Place, rows: Rows) -> impl Iterator<Item = (usize, usize)> {
    (0..rows.count).map(move |row| {
        (from.address + row * rows.source_pitch, to.address + row * rows.destination_pitch)
    })
}

/// # Safety
/// The host can use both ends.
pub unsafe fn copy_on_host(from: Place, to: Place, rows: Rows) {
    for (from, to) in row_starts(from, to, rows) {
        // SAFETY: as this function requires.
        unsafe { std::ptr::copy(from as *const u8, to as *mut u8, rows.width) };
    }
}

/// A kernel that a driver has found.
pub struct Function<F> {
    pub handle: F,
    /// As far as the driver knows.
    pub max_threads: u32,
}

/// The calls of a driver for one GPU. Arguments have been checked, and each handle gives itself back
/// when it is dropped.
pub trait Backend: Send + Sync + Sized + 'static {
    type Stream: Send + Sync;
    type Event: Send + Sync;
    type Module: Send + Sync;
    type Kernel: Send + Sync;

    fn open(gpus: &[Gpu]) -> Result<Vec<Self>>;

    fn gpu(&self) -> &Gpu;

    /// Every GPU that was opened with this one reaches pinned and managed memory.
    fn allocate(&self, pool: Pool, size: usize) -> Result<DeviceAddr>;

    /// # Safety
    /// It is an allocation from this pool, which nothing uses any more.
    unsafe fn free(&self, pool: Pool, address: DeviceAddr) -> Result<()>;

    /// Lets at least `peers` into an allocation of this GPU's own memory.
    fn grant(&self, address: DeviceAddr, peers: &[&Self]) -> Result<()>;

    /// For all GPUs.
    fn lock(&self, span: HostSpan) -> Result<DeviceAddr>;

    fn unlock(&self, start: HostAddr) -> Result<()>;

    /// What the driver knows of device and managed memory that others have allocated. Host memory that
    /// they have pinned stays unknown, as it may be only a part of the program's object.
    fn query(&self, address: DeviceAddr) -> PointerInfo;

    fn create_stream(&self) -> Result<Self::Stream>;

    fn synchronize(&self, stream: &Self::Stream) -> Result<()>;

    fn record(&self, stream: &Self::Stream) -> Result<Self::Event>;

    fn wait(&self, stream: &Self::Stream, event: &Self::Event) -> Result<()>;

    /// # Safety
    /// Each row lies in memory of its kind, which stays valid until the copy is done.
    unsafe fn copy(&self, stream: &Self::Stream, from: Place, to: Place, rows: Rows) -> Result<()>;

    /// # Safety
    /// The words are aligned, and lie in one allocation or variable.
    unsafe fn fill(
        &self,
        stream: &Self::Stream,
        start: DeviceAddr,
        word: u32,
        count: usize,
    ) -> Result<()>;

    /// # Safety
    /// The image's code is trusted.
    unsafe fn load(&self, image: &Arc<[u8]>) -> Result<Self::Module>;

    fn global(&self, module: &Self::Module, name: &str) -> Result<DeviceSpan>;

    fn kernel(&self, module: &Self::Module, kernel: &Kernel) -> Result<Function<Self::Kernel>>;

    /// # Safety
    /// The kernel's module stays loaded until it has run, and the arguments suit it.
    unsafe fn launch(
        &self,
        stream: &Self::Stream,
        kernel: &Self::Kernel,
        shape: Shape,
        args: &[usize],
    ) -> Result<()>;

    /// Stores `bytes`, after the stream's work, and waits.
    ///
    /// # Safety
    /// So many bytes of this GPU's memory are there.
    unsafe fn write(&self, stream: &Self::Stream, to: DeviceAddr, bytes: &[u8]) -> Result<()> {
        let from = Place { address: bytes.as_ptr() as usize, memory: Memory::Pageable };
        let to = Place { address: to.0, memory: Memory::Device };
        // SAFETY: as this method requires, and `bytes` outlives the wait.
        unsafe { self.copy(stream, from, to, Rows::single(bytes.len())) }
            .and(self.synchronize(stream))
    }
}

/// Device memory for offsim's own use. No queued work may use it when it is dropped.
pub struct Scratch<B: Backend> {
    backend: Arc<B>,
    pub span: DeviceSpan,
}

impl<B: Backend> Scratch<B> {
    pub fn new(backend: &Arc<B>, size: usize) -> Result<Self> {
        Ok(Self {
            span: backend.allocate(Pool::Device, size)?.span(size),
            backend: Arc::clone(backend),
        })
    }
}

impl<B: Backend> Drop for Scratch<B> {
    fn drop(&mut self) {
        // SAFETY: it was allocated so, and its owners wait before they drop it.
        let _ = unsafe { self.backend.free(Pool::Device, self.span.start()) };
    }
}
