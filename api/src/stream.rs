//! Queues of work, and the events that order one after another.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::Pod;
use offsim_runtime::device::{self, DeviceError, Route};
use offsim_runtime::fill::queue_fill;
use offsim_sim::Kernel;
use parking_lot::Mutex;

use crate::buffer::Block;
use crate::{Gpu, Part, Result};

/// A queue of work on one device. Its work lands in order, and in any order against that of other
/// streams, unless an [`Event`] ties them.
///
/// Dropping it waits for its work, and passes over any error.
#[derive(Debug)]
pub struct Stream {
    gpu: Gpu,
    handle: device::Stream,
    /// What its queued work names.
    in_use: Mutex<Vec<Arc<Block>>>,
    /// Whether it has been given work since it was last waited for.
    is_unawaited: AtomicBool,
}

/// A point in a stream.
#[derive(Debug)]
pub struct Event {
    gpu: Gpu,
    handle: device::StreamEvent,
}

impl Stream {
    pub(crate) fn new(gpu: Gpu) -> Result<Self> {
        let handle = gpu.explain(gpu.backend().create_stream())?;
        Ok(Self { gpu, handle, in_use: Mutex::default(), is_unawaited: false.into() })
    }

    /// Queues a copy between ranges of one length that do not overlap. One must be memory that
    /// this device can use, and the other may be that too, or host memory.
    pub fn copy<T: Pod>(&self, from: impl Into<Part<T>>, to: impl Into<Part<T>>) -> Result<()> {
        let (from, to): (Part<T>, Part<T>) = (from.into(), to.into());
        to.require_len(from.len())?;
        let (source, destination) = (from.slice().span(), to.slice().span());
        if !source.intersection(destination).is_empty() {
            return Err(self.gpu.invalid("the source and the destination overlap"));
        }
        let route = match (from.block.is_pageable(), to.block.is_pageable()) {
            (true, true) => {
                return Err(self.gpu.invalid("a stream cannot copy within pageable memory"));
            }
            (true, false) => Route::Upload { from: from.host_address(), to: destination.start() },
            (false, true) => Route::Download { from: source.start(), to: to.host_address() },
            (false, false) => Route::Within { from: source.start(), to: destination.start() },
        };
        // SAFETY: the stream keeps both blocks until it has been synchronized, and host code never
        // holds a reference into them.
        self.queue(&[&from, &to], || unsafe {
            self.gpu.backend().copy(self.handle, route, source.len())
        })
    }

    /// Queues the setting of every byte of memory that this device can use.
    pub fn fill<T: Pod>(&self, part: impl Into<Part<T>>, byte: u8) -> Result<()> {
        let part: Part<T> = part.into();
        if part.block.is_pageable() {
            return Err(self.gpu.invalid("a stream cannot fill pageable memory"));
        }
        let (Gpu { machine, id }, span) = (&self.gpu, part.slice().span());
        self.queue(&[&part], || match machine.platform() {
            Some(platform) => Ok(platform.fill_bytes(id.0 as usize, self.handle, span, byte)?),
            None => queue_fill(self.gpu.backend(), self.handle, span, byte),
        })
    }

    /// Queues a closure as a kernel. It acquires as it starts, and releases as it ends.
    pub fn launch(&self, kernel: impl FnOnce(&mut Kernel) + Send + 'static) -> Result<()> {
        let platform = self.gpu.machine.require_platform()?;
        self.note_work();
        Ok(platform.launch(self.gpu.number(), self.handle, kernel)?)
    }

    /// Marks the work queued so far.
    pub fn record(&self) -> Result<Event> {
        let handle = self.gpu.explain(self.gpu.backend().record_event(self.handle))?;
        Ok(Event { gpu: self.gpu.clone(), handle })
    }

    /// Holds back the work queued from now on, until the work that `event` marks has landed. On a
    /// simulated machine the event may be of another device.
    pub fn wait(&self, event: &Event) -> Result<()> {
        self.gpu.machine.require_same(&event.gpu.machine)?;
        if event.gpu.id != self.gpu.id {
            self.gpu.machine.require_platform()?;
        }
        self.gpu.explain(self.gpu.backend().wait_event(self.handle, event.handle))
    }

    /// Waits until all its work has landed. Gives the error that has stopped the device, if one has.
    pub fn synchronize(&self) -> Result<()> {
        let mut awaited = std::mem::take(&mut *self.in_use.lock());
        self.is_unawaited.store(false, Ordering::Release);
        let waited = self.gpu.explain(self.gpu.backend().synchronize(self.handle));
        if waited.is_err() {
            self.in_use.lock().append(&mut awaited);
        }
        waited
    }

    /// Whether all its work has landed. A host that keeps asking is polling, so in time it has.
    pub fn is_idle(&self) -> Result<bool> {
        let platform = self.gpu.machine.require_platform()?;
        let mut named = std::mem::take(&mut *self.in_use.lock());
        let is_idle = platform.is_idle(self.gpu.number(), self.handle);
        if !matches!(is_idle, Ok(true)) {
            self.in_use.lock().append(&mut named);
        }
        Ok(is_idle?)
    }

    fn note_work(&self) {
        self.is_unawaited.store(true, Ordering::Release);
    }

    fn queue<T>(
        &self,
        parts: &[&Part<T>],
        queue: impl FnOnce() -> device::Result<()>,
    ) -> Result<()> {
        parts.iter().try_for_each(|part| self.gpu.machine.require_same(&part.block.machine))?;
        if parts[0].slice().span().is_empty() {
            return Ok(());
        }
        let queued = queue();
        // Afterwards, or a wait on another thread could let go of them before the work is queued.
        // After a failure too, as part of a fill may be queued.
        self.in_use.lock().extend(parts.iter().map(|part| Arc::clone(&part.block)));
        self.note_work();
        match queued {
            Err(DeviceError::InvalidRange(_)) => {
                Err(self.gpu.invalid("it has no access to the memory"))
            }
            queued => self.gpu.explain(queued),
        }
    }
}

impl Event {
    /// Waits until the work that it marks has landed.
    pub fn synchronize(&self) -> Result<()> {
        let stream = self.gpu.stream()?;
        stream.wait(self)?;
        stream.synchronize()
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if *self.is_unawaited.get_mut() {
            self.gpu.machine.ignoring_errors(self.gpu.number(), || self.synchronize());
        }
        // Work may still be queued. Only the simulator would notice that its memory is gone.
        if self.gpu.machine.platform().is_none() {
            std::mem::forget(std::mem::take(self.in_use.get_mut()));
        }
        let _ = self.gpu.backend().destroy_stream(self.handle);
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // A lost device has no events left to destroy.
        let _ = self.gpu.backend().destroy_event(self.handle);
    }
}
