//! A simulated device behind the [`Device`] trait.
//!
//! It does each operation before the call returns, which is one of the orders that the trait
//! allows. So streams and events have nothing left to order.

mod bytes;
mod images;

use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use offsim_runtime::device::{
    AllocationRequest, Damage, Device, DeviceError, DeviceInfo, Grid, Image, Kernel, PointerInfo,
    Pool, Result, Route, Rows, Stream, StreamEvent,
};
use offsim_runtime::{DeviceAddr, DeviceSpan, HostAddr, HostSpan};
use parking_lot::RwLock;

use self::images::Images;
use crate::Platform;
use crate::elf::{self, SharedObject};
use crate::executor::{Failure, Turn};
use crate::kernel::loader;
use crate::memory::Heap;
use crate::protocol::{Command, PAYLOAD};

pub struct SimDevice {
    platform: Arc<Platform>,
    index: usize,
    info: DeviceInfo,
    images: RwLock<Images>,
    /// The number of streams and events handed out.
    handles: AtomicUsize,
}

impl SimDevice {
    pub fn new(platform: Arc<Platform>, index: usize) -> Self {
        let info = DeviceInfo {
            reaches_pageable_memory: !platform.is_isolated(),
            ..platform.options.profiles[index].device_info(index)
        };
        Self { platform, index, info, images: RwLock::default(), handles: AtomicUsize::new(0) }
    }

    fn new_handle(&self) -> usize {
        self.handles.fetch_add(1, Ordering::Relaxed)
    }

    fn require_handle(&self, handle: usize) -> Result<()> {
        let known = handle < self.handles.load(Ordering::Relaxed);
        known.then_some(()).ok_or(DeviceError::InvalidArgument("no such stream or event"))
    }

    fn on_lane<T>(
        &self,
        body: impl FnOnce(&mut Turn<'_>) -> std::result::Result<T, Failure>,
    ) -> std::result::Result<T, Failure> {
        body(&mut self.platform.executor(self.index)?.turn()?)
    }

    fn command<T>(
        &self,
        body: impl FnOnce(&mut Turn<'_>) -> std::result::Result<T, Failure>,
    ) -> Result<T> {
        self.on_lane(body).map_err(|failure| self.images.read().explain(failure, None))
    }

    /// Gives the load bias.
    ///
    /// # Safety
    /// As for [`Device::load_image`].
    unsafe fn load(&self, image: &[u8]) -> std::result::Result<usize, Failure> {
        if !self.platform.is_isolated() {
            // On this thread, which may be in a library's constructor and hold the loader's lock.
            let identity = self.platform.executor(self.index)?.identity();
            // SAFETY: as this function requires.
            return unsafe { loader::load(image, &identity, &[]) }.map_err(Failure::Command);
        }
        let paths = offsim_process::objects::library_paths();
        let paths: Vec<_> = paths.iter().map(|path| path.as_os_str().as_bytes()).collect();
        // SAFETY: as this function requires; `Load` gets the bytes that it expects.
        self.on_lane(|turn| unsafe {
            for bytes in [image, &paths.join(&0)] {
                turn.send_all(bytes, |_, count| Command::Stage { count })?;
            }
            Ok(turn.send::<u8>(Command::Load { image_len: image.len() }, &[])?[0])
        })
    }
}

impl Device for SimDevice {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, request: AllocationRequest) -> Result<DeviceAddr> {
        let pool =
            self.platform.pools(self.index).into_iter().find(|pool| pool.kind == request.pool);
        let pool = pool.ok_or(DeviceError::InvalidArgument("no such pool"))?;
        let address =
            self.platform.with_heap(pool, |heap| heap.allocate(request.size, request.origin))?;
        self.platform.sync_running(self.index, pool.kind);
        Ok(address)
    }

    fn free(&self, address: DeviceAddr) -> Result<()> {
        let pool = self.platform.pool_at(self.index, address);
        let pool = pool.ok_or(DeviceError::InvalidArgument("the address is not this device's"))?;
        self.platform.with_heap(pool, |heap| heap.free(address))?;
        self.platform.sync_running(self.index, pool.kind);
        Ok(())
    }

    fn grant_access(&self, address: DeviceAddr, peers: &[&dyn Device]) -> Result<()> {
        match self.query_pointer(address) {
            PointerInfo::Allocated { span, .. } if span.start() == address => {
                let reaches = |peer: &&dyn Device| {
                    matches!(peer.query_pointer(address), PointerInfo::Allocated { .. })
                };
                peers
                    .iter()
                    .all(reaches)
                    .then_some(())
                    .ok_or(DeviceError::Unsupported("peer access".into()))
            }
            _ => Err(DeviceError::InvalidArgument("no allocation starts at the address")),
        }
    }

    /// Locking speeds up a real copy. It does not let this model's kernels reach the range.
    fn lock_host(&self, span: HostSpan) -> Result<DeviceAddr> {
        let mapped = offsim_process::memory::is_mapped(span.start().0, span.len());
        mapped
            .then_some(DeviceAddr(span.start().0))
            .ok_or(DeviceError::InvalidArgument("the range is not host memory"))
    }

    fn unlock_host(&self, _: HostAddr) -> Result<()> {
        Ok(())
    }

    fn query_pointer(&self, address: DeviceAddr) -> PointerInfo {
        let allocated = |span, pool| PointerInfo::Allocated { span, pool };
        match self.platform.pool_at(self.index, address) {
            Some(pool) => {
                let block = self.platform.with_heap(pool, |heap| heap.block_at(address));
                block.map_or(PointerInfo::Vacant(pool.kind), |span| allocated(span, pool.kind))
            }
            None => self
                .own_memory_at(address)
                .map_or(PointerInfo::Unknown, |(span, _)| allocated(span, Pool::Device)),
        }
    }

    fn create_stream(&self) -> Result<Stream> {
        Ok(Stream(self.new_handle()))
    }

    fn destroy_stream(&self, stream: Stream) -> Result<()> {
        self.require_handle(stream.0)
    }

    fn synchronize(&self, stream: Stream) -> Result<()> {
        self.require_handle(stream.0)
    }

    fn record_event(&self, stream: Stream) -> Result<StreamEvent> {
        self.require_handle(stream.0).map(|()| StreamEvent(self.new_handle()))
    }

    fn wait_event(&self, stream: Stream, event: StreamEvent) -> Result<()> {
        self.require_handle(stream.0).and(self.require_handle(event.0))
    }

    fn destroy_event(&self, event: StreamEvent) -> Result<()> {
        self.require_handle(event.0)
    }

    unsafe fn copy(&self, stream: Stream, route: Route, len: usize) -> Result<()> {
        // SAFETY: as this method requires.
        unsafe { self.copy_rows(stream, route, Rows::single(len)) }
    }

    unsafe fn copy_rows(&self, stream: Stream, route: Route, rows: Rows) -> Result<()> {
        self.require_handle(stream.0)?;
        // SAFETY: as this method requires.
        unsafe { self.copy_now(route, rows) }
    }

    fn fill_words(&self, stream: Stream, start: DeviceAddr, word: u32, count: usize) -> Result<()> {
        self.require_handle(stream.0)?;
        self.fill_now(start, word, count)
    }

    fn can_run(&self, image: &[u8]) -> bool {
        elf::is_native(image)
    }

    unsafe fn load_image(&self, bytes: &Arc<[u8]>) -> Result<Image> {
        let exports = SharedObject::parse(bytes).map_err(DeviceError::BadImage)?.exports();
        // SAFETY: as this method requires.
        let bias = unsafe { self.load(bytes) };
        let image =
            Image(bias.map_err(|failure| self.images.read().explain(failure, Some(bytes)))?);
        self.images.write().insert(image, Arc::clone(bytes), exports);
        Ok(image)
    }

    fn unload_image(&self, image: Image) -> Result<()> {
        self.images.read().require(image)?;
        if self.platform.is_isolated() {
            // SAFETY: the image is loaded there.
            self.command(|turn| unsafe {
                turn.send::<u8>(Command::Unload { bias: image.0 }, &[])
            })?;
        } else {
            loader::unload(image.0);
        }
        self.images.write().remove(image);
        Ok(())
    }

    fn find_global(&self, image: Image, name: &str) -> Result<DeviceSpan> {
        let mut images = self.images.write();
        let global = images.find(image, name)?;
        images.expose(global);
        Ok(global.span)
    }

    fn find_kernel(&self, image: Image, name: &str) -> Result<Kernel> {
        Ok(Kernel(self.images.read().find(image, name)?.span.start().0))
    }

    fn bind_indirect_calls(
        &self,
        image: Image,
        functions: &[(HostAddr, DeviceAddr)],
    ) -> Result<()> {
        self.images.read().require(image)?;
        // Without isolation a host address is callable as it is.
        if functions.is_empty() || !self.platform.is_isolated() {
            return Ok(());
        }
        // SAFETY: the payload has the type that the command expects.
        self.command(|turn| unsafe {
            turn.send_all(functions, |_, count| Command::Redirect { bias: image.0, count })
        })
    }

    unsafe fn launch(
        &self,
        stream: Stream,
        kernel: Kernel,
        grid: Grid,
        args: &[usize],
    ) -> Result<()> {
        self.require_handle(stream.0)?;
        if size_of_val(args) > PAYLOAD {
            return Err(DeviceError::Unsupported(format!(
                "a kernel with {} arguments",
                args.len()
            )));
        }
        let running = &self.platform.seats[self.index].running_kernels;
        running.fetch_add(1, Ordering::SeqCst);
        let run = Command::Run { entry: kernel.0, grid, count: args.len() };
        // SAFETY: as this method requires.
        let ran = self
            .platform
            .sync_pages(self.index)
            .and_then(|()| self.on_lane(|turn| unsafe { turn.send(run, args) }));
        running.fetch_sub(1, Ordering::SeqCst);
        ran.map_err(|failure| {
            let images = self.images.read();
            let mut error = images.explain(failure, None);
            // A kernel that ends in a tail call is no longer on the stack.
            if let DeviceError::Fault(fault) = &mut error {
                Arc::make_mut(fault).stack.extend(images.entry_of(kernel));
            }
            error
        })?;

        for address in args.iter().copied().map(DeviceAddr) {
            if let Some(pool) = self.platform.pool_at(self.index, address) {
                self.platform.with_heap(pool, |heap| heap.check_after_kernel(address));
            }
        }
        Ok(())
    }

    fn inspect_memory(&self) {
        for pool in self.platform.pools(self.index) {
            self.platform.with_heap(pool, Heap::check_all);
        }
    }

    fn take_damage(&self) -> Vec<Damage> {
        self.platform.take_damage()
    }
}
