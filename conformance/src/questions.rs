//! What CUDA's documents leave open, and the model assumes. Each question is put to whichever driver is
//! loaded, so a GPU's answers can be laid beside the model's.
//!
//! None runs a kernel, or overruns a block by more than a word.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use offsim_gpu::cuda::*;

use crate::{Error, Result, Schedule};

const BLOCK: usize = 256;
const PAGE: usize = offsim_process::memory::PAGE;
const LEGACY_STREAM: Handle = 0;
/// That a call which does not wait may take on a busy machine.
const LONGEST_CALL: Duration = Duration::from_secs(3);

/// One of [`QUESTIONS`].
pub struct Question {
    /// For people. No two are the same.
    pub text: &'static str,
    /// The one under which the model takes the most liberty here.
    pub schedule: Schedule,
    ask: unsafe fn(&Cuda) -> String,
}

/// A driver with a current context, and memory to try things on.
struct Cuda {
    api: Api,
    device: usize,
    managed: usize,
    /// Two whole pages of pageable memory.
    host: usize,
}

macro_rules! questions {
    ($($text:literal, $schedule:ident => |$cuda:ident, $api:ident| $body:expr,)*) => {
        /// All of them.
        pub const QUESTIONS: &[Question] = &[$(Question {
            text: $text,
            schedule: Schedule::$schedule,
            ask: |$cuda| {
                let $api = &$cuda.api;
                // SAFETY: each call gets memory of `Cuda` or local results, or is one that the driver checks.
                unsafe { $body }
            },
        },)*];
    };
}

questions! {
    "A misaligned fill", Eager => |it, api| it.outcome((api.cuMemsetD32_v2)(it.device + 1, 0, 1)),
    "A fill of no element", Eager => |it, api| it.outcome((api.cuMemsetD32_v2)(it.device, 0, 0)),
    "A fill that overruns", Eager => |it, api| it.outcome((api.cuMemsetD32_v2)(it.device, 0, BLOCK / 4 + 1)),
    "A fill of pageable memory", Eager => |it, api| it.outcome((api.cuMemsetD32_v2)(it.host, 0, 1)),
    // This one is documented to wait, and shows that a wait is seen.
    "A plain copy to pageable memory", Late => |it, api| it.patience(|| (api.cuMemcpy)(it.host, it.device, 4)),
    "A plain fill of managed memory", Late => |it, api| it.patience(|| (api.cuMemsetD32_v2)(it.managed, 0, 1)),
    "A plain copy to managed memory", Late => |it, api| it.patience(|| (api.cuMemcpy)(it.managed, it.device, 4)),
    "An async copy to pageable memory", Late => |it, api| it.patience(|| (api.cuMemcpyAsync)(it.host, it.device, 4, LEGACY_STREAM)),
    "An async copy from pageable memory", Late => |it, api| {
        let (source, result) = (it.host as *mut u8, (it.host + PAGE) as *mut u8);
        source.write_volatile(1);
        let returned = it.patience(|| {
            let status = (api.cuMemcpyAsync)(it.device, it.host, 1, LEGACY_STREAM);
            source.write_volatile(2);
            status
        });
        (api.cuMemcpy)(result as usize, it.device, 1);
        format!("{returned}, and reads it {}", if result.read_volatile() == 1 { "at once" } else { "later" })
    },
    "A copy that overlaps itself", Eager => |it, api| it.outcome((api.cuMemcpy)(it.device + 4, it.device, 8)),
    "A copy of no byte", Eager => |it, api| it.outcome((api.cuMemcpy)(it.device, it.host, 0)),
    "A copy that overruns", Eager => |it, api| it.outcome((api.cuMemcpy)(it.device, it.host, BLOCK + 4)),
    "A 2D copy within a device, of pitch 7", Eager => |it, api| {
        let mut copy = Copy2d { WidthInBytes: 3, Height: 4, ..Copy2d::default() };
        (copy.srcMemoryType, copy.srcDevice, copy.srcPitch) = (CU_MEMORYTYPE_DEVICE, it.device, 7);
        (copy.dstMemoryType, copy.dstDevice, copy.dstPitch) = (CU_MEMORYTYPE_DEVICE, it.device + 128, 7);
        it.outcome((api.cuMemcpy2DAsync_v2)(&copy, LEGACY_STREAM))
    },
    "Registering a range that overlaps another", Eager => |it, api| {
        (api.cuMemHostRegister_v2)(it.host, PAGE, 0);
        it.outcome((api.cuMemHostRegister_v2)(it.host + PAGE / 2, PAGE, 0))
    },
    "Registering a second range in one page", Eager => |it, api| {
        (api.cuMemHostRegister_v2)(it.host, 64, 0);
        it.outcome((api.cuMemHostRegister_v2)(it.host + 128, 64, 0))
    },
    "The alignment of 1,000 blocks of a byte", Eager => |it, _api| {
        let addresses = (0..1000).fold(0, |all, _| all | it.allocate(1));
        format!("{} bytes", 1usize << addresses.trailing_zeros().min(30))
    },
    "The capacity that they take", Eager => |it, api| {
        let free = || {
            let mut free = 0;
            (api.cuMemGetInfo_v2)(&mut free, &mut 0);
            free
        };
        let before = free();
        (0..1000).for_each(|_| _ = it.allocate(1));
        format!("{} bytes", before.saturating_sub(free()))
    },
    "Freeing null", Eager => |it, api| it.outcome((api.cuMemFree_v2)(0)),
    "Freeing an interior pointer", Eager => |it, api| it.outcome((api.cuMemFree_v2)(it.device + 8)),
    "Freeing twice", Eager => |it, api| {
        (api.cuMemFree_v2)(it.device);
        it.outcome((api.cuMemFree_v2)(it.device))
    },
    "A free", Late => |it, api| it.patience(|| (api.cuMemFree_v2)(it.device)),
    "A stream-ordered allocation of no byte", Eager => |it, api| it.outcome((api.cuMemAllocAsync)(&mut 0, 0, LEGACY_STREAM)),
    "The attributes of pageable memory", Eager => |it, api| {
        let (wanted, mut values) = ([CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL], [0i32; 2]);
        let places = values.each_mut().map(|value| std::ptr::from_mut(value).cast::<c_void>());
        let outcome = it.outcome((api.cuPointerGetAttributes)(2, wanted.as_ptr(), places.as_ptr(), it.host));
        format!("{outcome}: type {}, device {}", values[0], values[1])
    },
}

impl Question {
    /// Gives the answer. An error may stick, so a process asks one question, and then ends.
    pub fn ask(&self, ordinal: usize) -> Result<String> {
        let api =
            Api::load().map_err(|error| Error(format!("cannot load {LIBRARY}: {error:?}")))?;
        let host = (Vec::leak(vec![0u8; 3 * PAGE]).as_mut_ptr() as usize).next_multiple_of(PAGE);
        let (mut cuda, mut handle, mut context) = (Cuda { api, device: 0, managed: 0, host }, 0, 0);
        // SAFETY: each only writes its result, and the question gets live memory.
        unsafe {
            let (api, allocated) = (&cuda.api, &mut cuda.device);
            let check = |status| {
                if status == CUDA_SUCCESS {
                    Ok(())
                } else {
                    Err(Error(format!("the driver gives {}", api.name_of(status))))
                }
            };
            check((api.cuInit)(0))?;
            check((api.cuDeviceGet)(&mut handle, ordinal as i32))?;
            check((api.cuDevicePrimaryCtxRetain)(&mut context, handle))?;
            check((api.cuCtxPushCurrent_v2)(context))?;
            check((api.cuMemAlloc_v2)(allocated, BLOCK))?;
            // Without any, its questions are answered by an error.
            (api.cuMemAllocManaged)(&mut cuda.managed, BLOCK, CU_MEM_ATTACH_GLOBAL);
            Ok((self.ask)(&cuda))
        }
    }
}

impl Cuda {
    fn name_of(&self, status: Status) -> String {
        self.api.name_of(status).replace("CUDA_ERROR_", "").replace("CUDA_", "")
    }

    /// What a call gave, and what its work then came to.
    fn outcome(&self, status: Status) -> String {
        // SAFETY: it has no preconditions.
        match unsafe { (self.api.cuCtxSynchronize)() } {
            CUDA_SUCCESS => self.name_of(status),
            later => format!("{}, then {}", self.name_of(status), self.name_of(later)),
        }
    }

    /// Whether a call waits for the work that the default stream has.
    fn patience(&self, call: impl FnOnce() -> Status) -> String {
        static HAS_RETURNED: AtomicBool = AtomicBool::new(false);
        static IS_DONE: AtomicBool = AtomicBool::new(false);
        extern "C" fn dawdle(_: usize) {
            let start = Instant::now();
            while !HAS_RETURNED.load(Ordering::Acquire) && start.elapsed() < LONGEST_CALL {
                std::thread::sleep(Duration::from_millis(1));
            }
            IS_DONE.store(true, Ordering::Release);
        }
        // SAFETY: the function lasts as long as the process.
        let queued = unsafe { (self.api.cuLaunchHostFunc)(LEGACY_STREAM, dawdle, 0) };
        let (status, has_waited) =
            (if queued == CUDA_SUCCESS { call() } else { queued }, IS_DONE.load(Ordering::Acquire));
        HAS_RETURNED.store(true, Ordering::Release);
        match self.outcome(status) {
            failure if failure != self.name_of(CUDA_SUCCESS) => failure,
            _ if has_waited => "waits".into(),
            _ => "returns early".into(),
        }
    }

    /// # Safety
    /// The context is current.
    unsafe fn allocate(&self, size: usize) -> usize {
        let mut address = 0;
        // SAFETY: it only writes its result.
        unsafe { (self.api.cuMemAlloc_v2)(&mut address, size) };
        address
    }
}
