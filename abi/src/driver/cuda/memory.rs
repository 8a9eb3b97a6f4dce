//! Allocation, registration and pointer queries.

use std::ffi::c_int;

use offsim_gpu::cuda::*;
use offsim_runtime::DeviceAddr;
use offsim_runtime::device::Pool;
use offsim_sim::Error;
use offsim_sim::cuda::{Code, Cuda, MemoryType, PointerAttributes, Result};

use super::contexts::{current, handle_of};
use super::streams::stream;
use super::{finish, invalid, refused, require_flags, simulator, unsupported};
use crate::call::Call;
use crate::driver::{Out, driver_calls, list, site_of};

/// What `cuPointerGetAttributes` gives as the device of an unknown address.
const NO_DEVICE: c_int = -2;
const PITCH_UNIT: usize = 512;

fn allocated(
    call: Call,
    context: &Cuda,
    pool: Pool,
    size: usize,
    made: Result<DeviceAddr>,
) -> Result<DeviceAddr> {
    Ok(simulator()?.evidence.allocated(context.device(), pool, made?.span(size), site_of(call)))
}

fn freed(call: Call, address: DeviceAddr) -> Result<()> {
    simulator().map(|it| it.evidence.freed(address, site_of(call)))
}

/// Writes one `CUpointer_attribute`: that of an unknown address if `found` is `None`.
fn write_attribute(
    out: Out<u8>,
    which: u32,
    address: DeviceAddr,
    found: Option<PointerAttributes>,
) -> Result<()> {
    let memory_type = found.map(|it| it.memory_type);
    let owner = match memory_type {
        Some(MemoryType::Device(device)) => Some(device),
        Some(_) => simulator()?.evidence.device_of(address).or(Some(0)),
        None => None,
    };
    let is_hosts = matches!(memory_type, Some(MemoryType::Host | MemoryType::Managed));
    match which {
        CU_POINTER_ATTRIBUTE_CONTEXT => out.put(owner.map_or(0, handle_of)),
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE => out.put(memory_type.map_or(0, |it| {
            if it == MemoryType::Host { CU_MEMORYTYPE_HOST } else { CU_MEMORYTYPE_DEVICE }
        })),
        CU_POINTER_ATTRIBUTE_DEVICE_POINTER => {
            out.put(found.and_then(|it| it.device_pointer).map_or(0, |it| it.0))
        }
        CU_POINTER_ATTRIBUTE_HOST_POINTER => out.put(if is_hosts { address.0 } else { 0 }),
        CU_POINTER_ATTRIBUTE_IS_MANAGED => {
            out.put(u32::from(memory_type == Some(MemoryType::Managed)))
        }
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL => out.put(owner.map_or(NO_DEVICE, |it| it as c_int)),
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR => out.put(found.map_or(0, |it| it.range.start().0)),
        CU_POINTER_ATTRIBUTE_RANGE_SIZE => out.put(found.map_or(0, |it| it.range.len())),
        _ => unsupported("that pointer attribute"),
    }
}

driver_calls! {
    fn cuMemAlloc_v2[call](out: Out<DeviceAddr>, size: usize) {
        let context = current()?;
        out.set(|| allocated(call, context, Pool::Device, size, context.mem_alloc(size)))
    }

    fn cuMemAllocPitch_v2[call](out: Out<DeviceAddr>, pitch: Out<usize>, width: usize, height: usize, element: u32) {
        let (context, row) = (current()?, width.checked_next_multiple_of(PITCH_UNIT).unwrap_or(usize::MAX));
        if ![4, 8, 16].contains(&element) {
            return invalid("an element has 4, 8 or 16 bytes");
        }
        let size = pitch.put::<usize, Error>(row).map(|()| row.saturating_mul(height))?;
        out.set(|| allocated(call, context, Pool::Device, size, context.mem_alloc(size)))
    }

    fn cuMemAllocAsync[call](out: Out<DeviceAddr>, size: usize, handle: Handle) {
        let (context, stream) = stream(handle)?;
        out.set(|| allocated(call, context, Pool::Device, size, context.mem_alloc_async(size, stream)))
    }

    fn cuMemAllocHost_v2[call](out: Out<DeviceAddr>, size: usize) {
        let context = current()?;
        out.set(|| allocated(call, context, Pool::Pinned, size, context.mem_alloc_host(size)))
    }

    fn cuMemHostAlloc[call](out: Out<DeviceAddr>, size: usize, flags: u32) {
        let context = current()?;
        require_flags(flags, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED)?;
        out.set(|| allocated(call, context, Pool::Pinned, size, context.mem_alloc_host(size)))
    }

    fn cuMemAllocManaged[call](out: Out<DeviceAddr>, size: usize, flags: u32) {
        let context = current()?;
        if ![CU_MEM_ATTACH_GLOBAL, CU_MEM_ATTACH_HOST].contains(&flags) {
            return invalid("the flags must be CU_MEM_ATTACH_GLOBAL or CU_MEM_ATTACH_HOST");
        }
        out.set(|| allocated(call, context, Pool::Managed, size, context.mem_alloc_managed(size)))
    }

    fn cuMemFree_v2[call](address: DeviceAddr) {
        current()?.mem_free(address).and_then(|()| freed(call, address))
    }

    fn cuMemFreeHost[call](address: DeviceAddr) {
        current()?.mem_free_host(address).and_then(|()| freed(call, address))
    }

    fn cuMemFreeAsync[call](address: DeviceAddr, handle: Handle) {
        let (context, stream) = stream(handle)?;
        context.mem_free_async(address, stream).and_then(|()| freed(call, address))
    }

    fn cuMemGetInfo_v2(free: Out<usize>, total: Out<usize>) {
        let bytes = current()?.mem_get_info()?;
        free.put(bytes.0).and(total.put(bytes.1))
    }

    fn cuMemGetAddressRange_v2(start: Out<DeviceAddr>, len: Out<usize>, address: DeviceAddr) {
        let Ok(found) = current()?.pointer_attributes(address) else { return refused(Code::NotFound, "the driver does not know the address") };
        start.set_if_asked(found.range.start());
        len.set_if_asked(found.range.len());
        Ok(())
    }

    /// Where pages are is a matter of timing.
    fn cuMemPrefetchAsync | cuMemPrefetchAsync_v2 | cuMemAdvise | cuMemAdvise_v2(address: DeviceAddr, len: usize) {
        let context = current()?;
        match context.pointer_attributes(address) {
            Ok(found) if found.memory_type == MemoryType::Managed && found.range.covers(address.span(len)) => Ok(()),
            Err(_) if context.platform().options().reaches_pageable_memory(context.device()) => Ok(()),
            _ => invalid("the range is not managed memory"),
        }
    }

    fn cuMemHostRegister_v2(address: usize, len: usize, _flags: u32) {
        current()?.mem_host_register(simulator()?.named(address, len), len)
    }

    fn cuMemHostUnregister(address: DeviceAddr) {
        current()?.mem_host_unregister(address)
    }

    fn cuMemHostGetDevicePointer_v2(out: Out<DeviceAddr>, address: DeviceAddr, flags: u32) {
        require_flags(flags, 0)?;
        match current()?.pointer_attributes(address)? {
            PointerAttributes { memory_type: MemoryType::Host, device_pointer: Some(pointer), .. } => out.put(pointer),
            _ => invalid("it takes pinned or registered memory"),
        }
    }

    fn cuPointerGetAttribute(out: Out<u8>, which: u32, address: DeviceAddr) {
        let found = current()?.pointer_attributes(address)?;
        match (which, found.device_pointer, found.memory_type) {
            (CU_POINTER_ATTRIBUTE_DEVICE_POINTER, None, _) | (CU_POINTER_ATTRIBUTE_HOST_POINTER, _, MemoryType::Device(_)) => {
                invalid("that side cannot reach the memory")
            }
            _ => write_attribute(out, which, address, Some(found)),
        }
    }

    fn cuPointerGetAttributes(count: u32, which: *const u32, outs: *const *mut u8, address: DeviceAddr) {
        let found = match current()?.pointer_attributes(address) {
            Err(error) if matches!(error.cause, Error::InvalidArgument(_)) => None,
            found => Some(found?),
        };
        // SAFETY: the program says that both have so many elements.
        let (which, outs) = unsafe { (list(which, count as usize)?, list(outs, count as usize)?) };
        which.iter().zip(outs).try_for_each(|(&which, &out)| write_attribute(Out(out), which, address, found))
    }
}
