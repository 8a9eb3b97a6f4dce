//! A GPU's primary context, which it shares with any other user of CUDA in the process.

use std::ffi::{CString, c_int, c_void};
use std::sync::Arc;

use offsim_gpu::cuda::*;
use offsim_gpu::image::Kernel;
use offsim_runtime::device::{DeviceError, PointerInfo, Pool, Result, Rows};
use offsim_runtime::{DeviceAddr, DeviceSpan, HostAddr, HostSpan};

use super::check;
use crate::backend::{Backend, Function, Memory, Place, copy_on_host, row_starts};
use crate::{Gpu, Shape};

struct Retained {
    api: &'static Api,
    device: c_int,
    handle: Handle,
}

pub struct Context {
    retained: Arc<Retained>,
    gpu: Gpu,
    max_pitch: usize,
}

/// A stream, event or module.
pub struct Object {
    context: Arc<Retained>,
    handle: Handle,
    destroy: unsafe extern "C" fn(Handle) -> Status,
}

impl Retained {
    /// Makes calls in this context, and leaves the thread's own as it was.
    fn status(&self, calls: impl FnOnce(&Api) -> Status) -> Status {
        // SAFETY: the context is retained, and what is popped was pushed just before.
        unsafe {
            match (self.api.cuCtxPushCurrent_v2)(self.handle) {
                CUDA_SUCCESS => {
                    let status = calls(self.api);
                    // It fails only with an error that sticks, which the next call gives again.
                    (self.api.cuCtxPopCurrent_v2)(&mut 0);
                    status
                }
                failure => failure,
            }
        }
    }
}

impl Drop for Retained {
    fn drop(&mut self) {
        // SAFETY: it was retained once, and is not used again.
        unsafe { (self.api.cuDevicePrimaryCtxRelease_v2)(self.device) };
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is not used again.
        self.context.status(|_| unsafe { (self.destroy)(self.handle) });
    }
}

impl Context {
    fn retain(gpu: &Gpu) -> Result<Self> {
        let api = super::api().map_err(|why| DeviceError::Backend(why.to_string()))?;
        let (mut device, mut handle, mut max_pitch) = (0, 0, 0);
        // SAFETY: each only writes its result.
        unsafe {
            check(api, (api.cuDeviceGet)(&mut device, gpu.id.ordinal as c_int))?;
            check(
                api,
                (api.cuDeviceGetAttribute)(&mut max_pitch, CU_DEVICE_ATTRIBUTE_MAX_PITCH, device),
            )?;
            check(api, (api.cuDevicePrimaryCtxRetain)(&mut handle, device))?;
        }
        Ok(Self {
            retained: Arc::new(Retained { api, device, handle }),
            gpu: gpu.clone(),
            max_pitch: max_pitch as usize,
        })
    }

    fn call(&self, calls: impl FnOnce(&Api) -> Status) -> Result<()> {
        check(self.retained.api, self.retained.status(calls))
    }

    /// What a call writes.
    fn ask<T: Default>(&self, call: impl FnOnce(&Api, &mut T) -> Status) -> Result<T> {
        let mut value = T::default();
        self.call(|api| call(api, &mut value)).map(|()| value)
    }

    fn own(&self, handle: Handle, destroy: unsafe extern "C" fn(Handle) -> Status) -> Object {
        Object { context: Arc::clone(&self.retained), handle, destroy }
    }

    fn find<T: Default>(
        &self,
        name: &str,
        lookup: impl FnOnce(&Api, &CString, &mut T) -> Status,
    ) -> Result<T> {
        let (missing, mut found) = (|| DeviceError::NoSuchSymbol(name.into()), T::default());
        let name = CString::new(name).map_err(|_| missing())?;
        match self.retained.status(|api| lookup(api, &name, &mut found)) {
            CUDA_ERROR_NOT_FOUND => Err(missing()),
            status => check(self.retained.api, status).map(|()| found),
        }
    }

    /// # Safety
    /// As for [`Backend::copy`].
    unsafe fn queue_rows(
        &self,
        api: &Api,
        stream: Handle,
        from: Place,
        to: Place,
        rows: Rows,
    ) -> Status {
        let memory_type = |place: Place| {
            if place.memory == Memory::Pageable {
                CU_MEMORYTYPE_HOST
            } else {
                CU_MEMORYTYPE_UNIFIED
            }
        };
        let copy = Copy2d {
            srcMemoryType: memory_type(from),
            srcHost: from.address,
            srcDevice: from.address,
            srcPitch: rows.source_pitch,
            dstMemoryType: memory_type(to),
            dstHost: to.address,
            dstDevice: to.address,
            dstPitch: rows.destination_pitch,
            WidthInBytes: rows.width,
            Height: rows.count,
            ..Copy2d::default()
        };
        let fits =
            rows.count > 1 && rows.source_pitch.max(rows.destination_pitch) <= self.max_pitch;
        // SAFETY: as this method requires.
        unsafe {
            let row = |(from, to)| (api.cuMemcpyAsync)(to, from, rows.width, stream);
            match fits.then(|| (api.cuMemcpy2DAsync_v2)(&copy, stream)) {
                // Within a device, the driver may refuse a pitch that it has not chosen itself.
                None | Some(CUDA_ERROR_INVALID_VALUE) => row_starts(from, to, rows)
                    .map(row)
                    .find(|&it| it != CUDA_SUCCESS)
                    .unwrap_or(CUDA_SUCCESS),
                Some(status) => status,
            }
        }
    }

    /// For a pageable end of which only a part is registered, which the driver refuses.
    ///
    /// # Safety
    /// As for [`Backend::copy`].
    unsafe fn copy_through_buffer(
        &self,
        stream: &Object,
        from: Place,
        to: Place,
        rows: Rows,
    ) -> Result<()> {
        let mut buffer = Vec::<u8>::new();
        buffer.try_reserve_exact(rows.width * rows.count).map_err(|_| DeviceError::OutOfMemory)?;
        let between = Place { address: buffer.as_mut_ptr() as usize, memory: Memory::Pageable };
        let (inward, outward) = (
            Rows { destination_pitch: rows.width, ..rows },
            Rows { source_pitch: rows.width, ..rows },
        );
        self.synchronize(stream)?;
        // SAFETY: as this method requires, and the buffer has room and outlives the wait.
        unsafe {
            let by_driver = |from, to, rows| {
                self.call(|api| self.queue_rows(api, stream.handle, from, to, rows))
                    .and(self.synchronize(stream))
            };
            if from.memory == Memory::Pageable {
                copy_on_host(from, between, inward);
                by_driver(between, to, outward)
            } else {
                by_driver(from, between, inward).map(|()| copy_on_host(between, to, outward))
            }
        }
    }
}

impl Backend for Context {
    type Stream = Object;
    type Event = Object;
    type Module = Object;
    type Kernel = Handle;

    fn open(gpus: &[Gpu]) -> Result<Vec<Self>> {
        gpus.iter().map(Self::retain).collect()
    }

    fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    fn allocate(&self, pool: Pool, size: usize) -> Result<DeviceAddr> {
        // SAFETY: each takes any size, and only writes its result.
        let address = self.ask(|api, address| unsafe {
            match pool {
                Pool::Device => (api.cuMemAlloc_v2)(address, size),
                Pool::Pinned => (api.cuMemHostAlloc)(
                    address,
                    size,
                    CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP,
                ),
                Pool::Managed => (api.cuMemAllocManaged)(address, size, CU_MEM_ATTACH_GLOBAL),
            }
        });
        address.map(DeviceAddr)
    }

    unsafe fn free(&self, pool: Pool, address: DeviceAddr) -> Result<()> {
        // SAFETY: as this method requires.
        self.call(|api| unsafe {
            (if pool == Pool::Pinned { api.cuMemFreeHost } else { api.cuMemFree_v2 })(address.0)
        })
    }

    /// Peer access is for all of a context's memory, and stays.
    fn grant(&self, _: DeviceAddr, peers: &[&Self]) -> Result<()> {
        peers.iter().try_for_each(|peer| {
            // SAFETY: both contexts are retained.
            peer.call(|api| match unsafe { (api.cuCtxEnablePeerAccess)(self.retained.handle, 0) } {
                CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED => CUDA_SUCCESS,
                status => status,
            })
        })
    }

    fn lock(&self, span: HostSpan) -> Result<DeviceAddr> {
        let (start, flags) =
            (span.start().0, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
        // SAFETY: the driver checks the range, and only pins it.
        unsafe {
            self.call(|api| (api.cuMemHostRegister_v2)(start, span.len(), flags))?;
            let alias = self.ask(|api, alias| (api.cuMemHostGetDevicePointer_v2)(alias, start, 0));
            alias.map(DeviceAddr).inspect_err(|_| _ = self.unlock(span.start()))
        }
    }

    fn unlock(&self, start: HostAddr) -> Result<()> {
        // SAFETY: the driver checks the address.
        self.call(|api| unsafe { (api.cuMemHostUnregister)(start.0) })
    }

    fn query(&self, address: DeviceAddr) -> PointerInfo {
        const WANTED: [u32; 5] = [
            CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CU_POINTER_ATTRIBUTE_IS_MANAGED,
            CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
            CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        ];
        let mut values = [0usize; WANTED.len()];
        let places = values.each_mut().map(|value| std::ptr::from_mut(value).cast::<c_void>());
        // SAFETY: it takes any address, and no attribute is longer than a word.
        let asked = self.call(|api| unsafe {
            (api.cuPointerGetAttributes)(
                WANTED.len() as u32,
                WANTED.as_ptr(),
                places.as_ptr(),
                address.0,
            )
        });
        let [memory_type, is_managed, ordinal, start, len] = values;
        let span = DeviceAddr(start).span(len);
        let pool = match memory_type as u32 {
            _ if asked.is_err() || !span.contains(address) => return PointerInfo::Unknown,
            _ if is_managed != 0 => Pool::Managed,
            CU_MEMORYTYPE_DEVICE if ordinal == self.gpu.id.ordinal => Pool::Device,
            _ => return PointerInfo::Unknown,
        };
        PointerInfo::Allocated { span, pool }
    }

    fn create_stream(&self) -> Result<Object> {
        // SAFETY: it only writes its result.
        let stream = self
            .ask(|api, stream| unsafe { (api.cuStreamCreate)(stream, CU_STREAM_NON_BLOCKING) })?;
        Ok(self.own(stream, self.retained.api.cuStreamDestroy_v2))
    }

    fn synchronize(&self, stream: &Object) -> Result<()> {
        // SAFETY: the stream is live.
        self.call(|api| unsafe { (api.cuStreamSynchronize)(stream.handle) })
    }

    fn record(&self, stream: &Object) -> Result<Object> {
        // SAFETY: the first only writes its result, and both handles are live for the second.
        unsafe {
            let event =
                self.ask(|api, event| (api.cuEventCreate)(event, CU_EVENT_DISABLE_TIMING))?;
            let event = self.own(event, self.retained.api.cuEventDestroy_v2);
            self.call(|api| (api.cuEventRecord)(event.handle, stream.handle)).map(|()| event)
        }
    }

    fn wait(&self, stream: &Object, event: &Object) -> Result<()> {
        // SAFETY: both handles are live.
        self.call(|api| unsafe { (api.cuStreamWaitEvent)(stream.handle, event.handle, 0) })
    }

    /// The driver may read a pageable source at the call, ahead of the stream. So whatever writes such
    /// memory is waited for: a download at once, and a kernel before the next upload.
    unsafe fn copy(&self, stream: &Object, from: Place, to: Place, rows: Rows) -> Result<()> {
        if from.memory == Memory::Pageable && self.gpu.reaches_pageable_memory {
            self.synchronize(stream)?;
        }
        // SAFETY: as this method requires.
        let queue = |api: &Api| unsafe { self.queue_rows(api, stream.handle, from, to, rows) };
        match self.retained.status(queue) {
            CUDA_ERROR_INVALID_VALUE if [from.memory, to.memory].contains(&Memory::Pageable) => {
                // SAFETY: likewise.
                return unsafe { self.copy_through_buffer(stream, from, to, rows) };
            }
            CUDA_ERROR_UNKNOWN => return Err(DeviceError::CopyFailed),
            status => check(self.retained.api, status)?,
        }
        if to.memory == Memory::Pageable { self.synchronize(stream) } else { Ok(()) }
    }

    unsafe fn fill(
        &self,
        stream: &Object,
        start: DeviceAddr,
        word: u32,
        count: usize,
    ) -> Result<()> {
        // SAFETY: as this method requires.
        self.call(|api| unsafe { (api.cuMemsetD32Async)(start.0, word, count, stream.handle) })
    }

    unsafe fn load(&self, image: &Arc<[u8]>) -> Result<Object> {
        // PTX has to end in a NUL.
        let image = [image, &[0][..]].concat();
        // SAFETY: it is a whole image, and the caller trusts its code.
        match self.ask(|api, module| unsafe { (api.cuModuleLoadData)(module, image.as_ptr()) }) {
            Err(DeviceError::Backend(why)) => Err(DeviceError::BadImage(format!(
                "{why}; it supports {}, and no image from a later major version",
                self.gpu.driver_version
            ))),
            module => Ok(self.own(module?, self.retained.api.cuModuleUnload)),
        }
    }

    fn global(&self, module: &Object, name: &str) -> Result<DeviceSpan> {
        // SAFETY: the module is live, and the name a C string.
        let (start, len) = self.find(name, |api, name, (start, len)| unsafe {
            (api.cuModuleGetGlobal_v2)(start, len, module.handle, name.as_ptr())
        })?;
        Ok(DeviceAddr(start).span(len))
    }

    fn kernel(&self, module: &Object, Kernel { name, .. }: &Kernel) -> Result<Function<Handle>> {
        // SAFETY: the module is live, and the name a C string.
        unsafe {
            let handle = self.find(name, |api, name, handle| {
                (api.cuModuleGetFunction)(handle, module.handle, name.as_ptr())
            })?;
            let max_threads = self.ask(|api, it| {
                (api.cuFuncGetAttribute)(it, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, handle)
            })?;
            Ok(Function { handle, max_threads })
        }
    }

    unsafe fn launch(
        &self,
        stream: &Object,
        kernel: &Handle,
        shape: Shape,
        args: &[usize],
    ) -> Result<()> {
        let pointers: Vec<_> = args.iter().map(std::ptr::from_ref).collect();
        let pointers = if args.is_empty() { std::ptr::null() } else { pointers.as_ptr() };
        // SAFETY: as this method requires. The driver copies the arguments.
        self.call(|api| unsafe {
            (api.cuLaunchKernel)(
                *kernel,
                shape.teams,
                1,
                1,
                shape.threads,
                1,
                1,
                0,
                stream.handle,
                pointers,
                0,
            )
        })
    }
}
