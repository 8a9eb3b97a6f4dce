"""NVIDIA's cuda-bindings on the driver: `bindings.py PROBE_PTX [dereference]`."""

import ctypes
import sys
from pathlib import Path
from typing import Any

from cuda.bindings import driver as cu


def call(result: tuple[Any, ...]) -> Any:
    status, *values = result
    assert status == cu.CUresult.CUDA_SUCCESS, cu.cuGetErrorName(status)
    return values[0] if values else None


def download(address: int, size: int) -> bytes:
    result = bytearray(size)
    call(cu.cuMemcpyDtoH(result, address, size))
    return bytes(result)


call(cu.cuInit(0))
device = call(cu.cuDeviceGet(call(cu.cuDeviceGetCount()) - 1))
call(cu.cuCtxSetCurrent(call(cu.cuDevicePrimaryCtxRetain(device))))
assert int(call(cu.cuCtxGetDevice())) == int(device) == 1
stream = call(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING))
first, second = int(call(cu.cuMemAlloc(64))), int(call(cu.cuMemAllocAsync(64, stream)))
if len(sys.argv) > 2:
    print(ctypes.c_char.from_address(first).value)

source = bytes(range(64))
call(cu.cuMemcpyHtoDAsync(first, source, 64, stream))
call(cu.cuMemsetD8Async(first + 1, 0xAB, 2, stream))
call(cu.cuMemsetD16Async(first + 4, 0x1234, 2, stream))
call(cu.cuMemsetD32Async(first + 8, 0x01020304, 1, stream))
call(cu.cuMemcpyDtoDAsync(second, first, 64, stream))
event = call(cu.cuEventCreate(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))
call(cu.cuEventRecord(event, stream))
call(cu.cuEventSynchronize(event))
filled = bytes.fromhex("00abab033412341204030201") + source[12:]
assert download(second, 64) == filled

rows = cu.CUDA_MEMCPY2D()
rows.srcMemoryType = rows.dstMemoryType = cu.CUmemorytype.CU_MEMORYTYPE_DEVICE
rows.srcDevice, rows.srcPitch, rows.srcXInBytes, rows.srcY = first, 16, 1, 1
rows.dstDevice, rows.dstPitch, rows.WidthInBytes, rows.Height = second, 2, 2, 3
call(cu.cuMemcpy2D(rows))
assert download(second, 6) == bytes([17, 18, 33, 34, 49, 50])

attribute = cu.CUpointer_attribute
assert call(cu.cuPointerGetAttribute(attribute.CU_POINTER_ATTRIBUTE_RANGE_SIZE, first + 9)) == 64
assert call(cu.cuPointerGetAttribute(attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, first)) == 1

managed = int(call(cu.cuMemAllocManaged(64, cu.CUmemAttach_flags.CU_MEM_ATTACH_GLOBAL)))
module = call(cu.cuModuleLoadData(Path(sys.argv[1]).read_bytes() + b"\0"))
probe = call(cu.cuModuleGetFunction(module, b"offsim_probe"))
arguments = ((first, managed, 64, 1), (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t))
call(cu.cuLaunchKernel(probe, 2, 1, 1, 32, 1, 1, 0, stream, arguments, 0))
call(cu.cuMemFreeAsync(second, stream))
call(cu.cuStreamSynchronize(stream))
assert ctypes.string_at(managed, 64) == bytes(byte + 1 for byte in filled)

call(cu.cuMemFree(first))
call(cu.cuDevicePrimaryCtxRelease(device))
print("right")
