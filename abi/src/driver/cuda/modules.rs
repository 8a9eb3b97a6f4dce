//! Modules and launches.

use std::ffi::{CStr, c_char, c_int};
use std::sync::Arc;

use offsim_decode::strings::text;
use offsim_gpu::cuda::*;
use offsim_gpu::image::{Architecture, Kernel, Target, elf_len};
use offsim_process::memory::is_readable;
use offsim_runtime::DeviceAddr;
use offsim_sim::Error;
use offsim_sim::cuda::{Code, Cuda, CudaError, Result};

use super::contexts::current;
use super::devices::{
    COMPUTE_CAPABILITY, MAX_BLOCK, MAX_GRID, MAX_SHARED_BYTES, MULTIPROCESSORS, WARP_SIZE,
};
use super::streams::stream;
use super::{finish, invalid, live, refused, retained, simulator, unsupported};
use crate::call::Call;
use crate::driver::launch::{Function, Launch};
use crate::driver::module::{Module, Unfit};
use crate::driver::table::Table;
use crate::driver::{Out, driver_calls, list, site_of};

const ELF: [u8; 4] = *b"\x7fELF";
/// A fat binary, and the wrapper that nvcc puts around one.
const FAT_BINARIES: [[u8; 4]; 2] = [0xba55_ed50_u32.to_le_bytes(), 0x4662_43b1_u32.to_le_bytes()];

static MODULES: Table<Arc<Module>> = Table::new();
static FUNCTIONS: Table<Function> = Table::new();

fn because(code: Code, why: String) -> CudaError {
    CudaError { code, cause: Error::Setup(why) }
}

/// The program gives only its start.
fn image_at(start: *const u8) -> Result<Arc<[u8]>> {
    let prefix = |len| {
        // SAFETY: the bytes exist, and the program does not change them during the call.
        is_readable(start as usize, len).then(|| unsafe { std::slice::from_raw_parts(start, len) })
    };
    let Some(magic) = prefix(ELF.len()) else {
        return invalid("the image is null or not host memory");
    };
    if magic == ELF {
        let len = elf_len(prefix).map_err(|why| because(Code::InvalidImage, why))?;
        Ok(prefix(len).unwrap_or_default().into())
    } else if FAT_BINARIES.iter().any(|it| magic == it) {
        unsupported("a fat binary, as opposed to PTX or a cubin,")
    } else {
        // SAFETY: what is left is PTX, which is a C string.
        Ok(unsafe { CStr::from_ptr(start.cast()) }.to_bytes().into())
    }
}

fn load(call: Call, bytes: Arc<[u8]>) -> Result<Handle> {
    let loaded = Module::load(
        simulator()?,
        current()?.device(),
        &Architecture::Sm(COMPUTE_CAPABILITY),
        bytes,
        site_of(call),
    );
    loaded.map(|module| MODULES.add(module)).map_err(|unfit| match unfit {
        Unfit::Damaged(why) => because(Code::InvalidImage, why),
        Unfit::OtherGpu(why) => because(Code::NoBinaryForGpu, why),
        Unfit::Twin(error) => Error::Native(error).into(),
    })
}

fn function(handle: Handle) -> Result<(&'static Cuda, Function)> {
    live(FUNCTIONS.get(handle)).and_then(|it| Ok((retained(it.module.device)?, it)))
}

/// Copies a launch's arguments from `kernelParams` or `extra`.
///
/// # Safety
/// Each is null, or as `cuLaunchKernel` takes it for this kernel.
unsafe fn arguments(
    kernel: &Kernel,
    parameters: *const *const u8,
    extra: *const [usize; 2],
) -> Result<Vec<u8>> {
    let mut bytes = vec![0; kernel.argument_bytes];
    // SAFETY: as this function requires.
    unsafe {
        if extra.is_null() {
            for (range, &value) in
                kernel.parameters.iter().zip(list(parameters, kernel.parameters.len())?)
            {
                bytes[range.clone()].copy_from_slice(list(value, range.len())?);
            }
            return Ok(bytes);
        }
        let pairs = (0..)
            .map(|index| extra.add(index))
            .take_while(|it| *it.cast::<usize>() != CU_LAUNCH_PARAM_END_AS_INT as usize);
        let value = |key| {
            pairs.clone().map(|it| *it).find(|it| it[0] == key as usize).map_or(0, |it| it[1])
        };
        let len = (value(CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT) as *const usize)
            .as_ref()
            .copied()
            .unwrap_or(0);
        if !parameters.is_null() || len < bytes.len() {
            return invalid(
                "`extra` takes all of the kernel's arguments, and no `kernelParams` beside it",
            );
        }
        Ok(list(value(CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT) as *const u8, bytes.len())?.to_vec())
    }
}

driver_calls! {
    /// The options are the compiler's, which is not run.
    fn cuModuleLoadData | cuModuleLoadDataEx[call](out: Out<Handle>, image: *const u8) {
        out.set(|| load(call, current().and_then(|_| image_at(image))?))
    }

    fn cuModuleLoad[call](out: Out<Handle>, path: *const c_char) {
        // SAFETY: the program passes null or a C string.
        let path = unsafe { text(path) }.unwrap_or_default();
        let bytes = std::fs::read(&path).map_err(|error| because(Code::FileNotFound, format!("{path}: {error}")));
        out.set(|| load(call, bytes?.into()))
    }

    fn cuModuleUnload(handle: Handle) {
        let module = simulator().and(live(MODULES.remove(handle)))?;
        FUNCTIONS.remove_all(|it| Arc::ptr_eq(&it.module, &module));
        Ok(())
    }

    fn cuModuleGetFunction(out: Out<Handle>, handle: Handle, name: *const c_char) {
        // SAFETY: the program passes null or a C string.
        let (module, name) = (live(MODULES.get(handle))?, unsafe { text(name) });
        match module.image.kernels.iter().position(|it| Some(&it.name) == name.as_ref()) {
            Some(index) => out.set(|| Ok(FUNCTIONS.add(Function { module, index }))),
            None => refused(Code::NotFound, "the module has no such kernel"),
        }
    }

    fn cuModuleGetGlobal_v2(address: Out<DeviceAddr>, len: Out<usize>, handle: Handle, name: *const c_char) {
        // SAFETY: the program passes null or a C string.
        let (module, name) = (live(MODULES.get(handle))?, unsafe { text(name) }.unwrap_or_default());
        if let Target::Ptx(_) = module.image.target {
            return unsupported("a variable of PTX, as opposed to a cubin's,");
        }
        let Some(span) = module.variable(&name)? else { return refused(Code::NotFound, "the module has no such variable") };
        address.set_if_asked(span.start());
        len.set_if_asked(span.len());
        Ok(())
    }

    fn cuFuncGetAttribute(out: Out<u32>, which: u32, handle: Handle) {
        let (_, function) = function(handle)?;
        match which {
            CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => out.put(function.max_threads()),
            CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => out.put(MAX_SHARED_BYTES),
            _ => unsupported("that attribute of a kernel"),
        }
    }

    fn cuFuncSetAttribute(handle: Handle, which: u32, value: u32) {
        function(handle)?;
        match (which, value) {
            (CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, ..=MAX_SHARED_BYTES) => Ok(()),
            _ => unsupported("that attribute or value for a kernel"),
        }
    }

    fn cuFuncGetParamInfo(handle: Handle, index: usize, offset: Out<usize>, len: Out<usize>) {
        let Some(parameter) = function(handle)?.1.kernel().parameters.get(index).cloned() else { return invalid("there is no such parameter") };
        len.set_if_asked(parameter.len());
        offset.put(parameter.start)
    }

    fn cuOccupancyMaxPotentialBlockSize(blocks: Out<u32>, threads: Out<u32>, handle: Handle, _by_size: usize, _shared_bytes: usize, limit: c_int) {
        let (_, function) = function(handle)?;
        let limit = if limit > 0 { limit as u32 } else { u32::MAX };
        blocks.put(MULTIPROCESSORS).and(threads.put(function.max_threads().min(limit)))
    }

    fn cuLaunchKernel[call](
        handle: Handle,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        block_x: u32,
        block_y: u32,
        block_z: u32,
        shared_bytes: u32,
        queue: Handle,
        parameters: *const *const u8,
        extra: *const [usize; 2],
    ) {
        let ((owner, function), (context, stream)) = (function(handle)?, stream(queue)?);
        let (blocks, threads, site) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z], site_of(call));
        let fits = |extents: [u32; 3], most: [u32; 3]| extents.into_iter().zip(most).all(|(it, most)| (1..=most).contains(&it));
        if owner.device() != context.device() {
            return refused(Code::InvalidHandle, "the kernel and the stream are of different contexts");
        } else if !fits(blocks, MAX_GRID) || !fits(threads, MAX_BLOCK) {
            return invalid("the grid or the block is empty or too large");
        } else if threads.iter().product::<u32>() > function.max_threads() {
            return invalid("the block has more threads than the kernel allows");
        } else if shared_bytes > MAX_SHARED_BYTES {
            return invalid("a block has at most 48 KiB of shared memory");
        }
        // SAFETY: they are the program's, for this kernel.
        let arguments = unsafe { arguments(function.kernel(), parameters, extra) }?;
        let stand_in = function.stand_in(site).map_err(|cause| CudaError { code: Code::NotSupported, cause })?;
        let launch = Launch { function, stand_in, blocks, threads, warp_size: WARP_SIZE, arguments, remarks: Vec::new() };
        // SAFETY: a twin has the parameters of its kernel, which the program vouches for.
        unsafe { context.launch_twin(stream, Box::new(move || launch.twin(site))) }
    }
}
