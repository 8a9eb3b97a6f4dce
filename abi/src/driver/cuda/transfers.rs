//! Copies and fills.

use offsim_gpu::cuda::{
    CU_MEMORYTYPE_DEVICE, CU_MEMORYTYPE_HOST, CU_MEMORYTYPE_UNIFIED, Copy2d, Handle,
};
use offsim_runtime::DeviceAddr;
use offsim_runtime::device::Rows;
use offsim_sim::Address;
use offsim_sim::cuda::{Cuda, Element, MemoryType, Result};

use self::Claim::{Device, Either, Host};
use super::contexts::{context, current};
use super::streams::stream;
use super::{finish, invalid, simulator};
use crate::driver::driver_calls;

/// What a call says that an address is.
#[derive(Clone, Copy)]
enum Claim {
    Host,
    Device,
    Either,
}

fn end(context: &Cuda, (claim, address): (Claim, usize), len: usize) -> Result<Address> {
    let memory_type = context.pointer_attributes(DeviceAddr(address)).ok().map(|it| it.memory_type);
    match (claim, memory_type) {
        (Host, Some(MemoryType::Device(_))) if len > 0 => {
            invalid("device memory is passed as the host's")
        }
        // The model then says what is wrong with it.
        (Device, None) => Ok(DeviceAddr(address).into()),
        _ => Ok(simulator()?.named(address, len)),
    }
}

/// Without a stream it is the plain call.
fn copy(
    to: (Claim, usize),
    from: (Claim, usize),
    len: usize,
    handle: Option<Handle>,
) -> Result<()> {
    let (context, stream) = stream(handle.unwrap_or(0))?;
    let (to, from) = (end(context, to, len)?, end(context, from, len)?);
    if handle.is_some() {
        context.memcpy_async(to, from, len, stream)
    } else {
        context.memcpy(to, from, len)
    }
}

fn copy_2d(copy: Option<&Copy2d>, handle: Option<Handle>) -> Result<()> {
    let (context, stream) = stream(handle.unwrap_or(0))?;
    let Some(it) = copy else { return invalid("the copy is null") };
    let rows = Rows {
        width: it.WidthInBytes,
        count: it.Height,
        source_pitch: it.srcPitch,
        destination_pitch: it.dstPitch,
    };
    let start = |memory_type, [host, device, x, y, pitch]: [usize; 5]| {
        let (claim, base) = match memory_type {
            CU_MEMORYTYPE_HOST => (Host, host),
            CU_MEMORYTYPE_DEVICE => (Device, device),
            CU_MEMORYTYPE_UNIFIED => (Either, device),
            _ => return invalid("the memory type is unknown, or an array, which is not modelled"),
        };
        if x.saturating_add(rows.width) > pitch {
            return invalid("a row sticks out of its pitch");
        }
        let len = rows.extent(pitch);
        end(context, (claim, base.saturating_add(y.saturating_mul(pitch)).saturating_add(x)), len)
    };
    let to =
        start(it.dstMemoryType, [it.dstHost, it.dstDevice, it.dstXInBytes, it.dstY, it.dstPitch])?;
    let from =
        start(it.srcMemoryType, [it.srcHost, it.srcDevice, it.srcXInBytes, it.srcY, it.srcPitch])?;
    if handle.is_some() {
        context.memcpy_2d_async(to, from, rows, stream)
    } else {
        context.memcpy_2d(to, from, rows)
    }
}

fn fill(start: DeviceAddr, value: impl Into<Element>, count: usize, handle: Handle) -> Result<()> {
    stream(handle).and_then(|(context, stream)| context.memset_async(start, value, count, stream))
}

/// Rows of `width` elements of so many bytes.
fn each_row(
    start: DeviceAddr,
    pitch: usize,
    element: usize,
    width: usize,
    height: usize,
    fill: impl Fn(DeviceAddr) -> Result<()>,
) -> Result<()> {
    if !pitch.is_multiple_of(element) || height > 1 && pitch < width.saturating_mul(element) {
        return invalid("the pitch is misaligned, or below the width");
    }
    // The last first, so that an overrun writes nothing.
    (0..height).rev().try_for_each(|row| fill(start + row.saturating_mul(pitch)))
}

driver_calls! {
    fn cuMemcpy(to: usize, from: usize, len: usize) { copy((Either, to), (Either, from), len, None) }
    fn cuMemcpyHtoD_v2(to: usize, from: usize, len: usize) { copy((Device, to), (Host, from), len, None) }
    fn cuMemcpyDtoH_v2(to: usize, from: usize, len: usize) { copy((Host, to), (Device, from), len, None) }
    fn cuMemcpyDtoD_v2(to: usize, from: usize, len: usize) { copy((Device, to), (Device, from), len, None) }

    fn cuMemcpyAsync(to: usize, from: usize, len: usize, handle: Handle) {
        copy((Either, to), (Either, from), len, Some(handle))
    }

    fn cuMemcpyHtoDAsync_v2(to: usize, from: usize, len: usize, handle: Handle) {
        copy((Device, to), (Host, from), len, Some(handle))
    }

    fn cuMemcpyDtoHAsync_v2(to: usize, from: usize, len: usize, handle: Handle) {
        copy((Host, to), (Device, from), len, Some(handle))
    }

    fn cuMemcpyDtoDAsync_v2(to: usize, from: usize, len: usize, handle: Handle) {
        copy((Device, to), (Device, from), len, Some(handle))
    }

    fn cuMemcpyPeer(to: usize, to_context: Handle, from: usize, from_context: Handle, len: usize) {
        context(to_context).and(context(from_context))?;
        copy((Device, to), (Device, from), len, None)
    }

    fn cuMemcpyPeerAsync(to: usize, to_context: Handle, from: usize, from_context: Handle, len: usize, handle: Handle) {
        context(to_context).and(context(from_context))?;
        copy((Device, to), (Device, from), len, Some(handle))
    }

    fn cuMemcpy2D_v2 | cuMemcpy2DUnaligned_v2(copy: Option<&Copy2d>) { copy_2d(copy, None) }
    fn cuMemcpy2DAsync_v2(copy: Option<&Copy2d>, handle: Handle) { copy_2d(copy, Some(handle)) }

    fn cuMemsetD8_v2(start: DeviceAddr, value: u8, count: usize) { current()?.memset(start, value, count) }
    fn cuMemsetD16_v2(start: DeviceAddr, value: u16, count: usize) { current()?.memset(start, value, count) }
    fn cuMemsetD32_v2(start: DeviceAddr, value: u32, count: usize) { current()?.memset(start, value, count) }
    fn cuMemsetD8Async(start: DeviceAddr, value: u8, count: usize, handle: Handle) { fill(start, value, count, handle) }
    fn cuMemsetD16Async(start: DeviceAddr, value: u16, count: usize, handle: Handle) { fill(start, value, count, handle) }
    fn cuMemsetD32Async(start: DeviceAddr, value: u32, count: usize, handle: Handle) { fill(start, value, count, handle) }

    fn cuMemsetD2D8_v2(start: DeviceAddr, pitch: usize, value: u8, width: usize, height: usize) {
        each_row(start, pitch, size_of_val(&value), width, height, |row| current()?.memset(row, value, width))
    }

    fn cuMemsetD2D16_v2(start: DeviceAddr, pitch: usize, value: u16, width: usize, height: usize) {
        each_row(start, pitch, size_of_val(&value), width, height, |row| current()?.memset(row, value, width))
    }

    fn cuMemsetD2D32_v2(start: DeviceAddr, pitch: usize, value: u32, width: usize, height: usize) {
        each_row(start, pitch, size_of_val(&value), width, height, |row| current()?.memset(row, value, width))
    }

    fn cuMemsetD2D8Async(start: DeviceAddr, pitch: usize, value: u8, width: usize, height: usize, handle: Handle) {
        each_row(start, pitch, size_of_val(&value), width, height, |row| fill(row, value, width, handle))
    }

    fn cuMemsetD2D16Async(start: DeviceAddr, pitch: usize, value: u16, width: usize, height: usize, handle: Handle) {
        each_row(start, pitch, size_of_val(&value), width, height, |row| fill(row, value, width, handle))
    }

    fn cuMemsetD2D32Async(start: DeviceAddr, pitch: usize, value: u32, width: usize, height: usize, handle: Handle) {
        each_row(start, pitch, size_of_val(&value), width, height, |row| fill(row, value, width, handle))
    }
}
