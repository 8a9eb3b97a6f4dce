//! Call stacks, captured without allocating.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering};

const MAX_FRAMES: usize = 48;
const KEEP_GOING: c_int = 0;
const STOP: c_int = 5;

unsafe extern "C" {
    fn _Unwind_Backtrace(
        step: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIPInfo(context: *mut c_void, interrupted: *mut c_int) -> usize;
}

/// Calls `function` on the stack that ends at `top`, in a frame that the unwinder can leave.
// SAFETY: it keeps the callee-saved registers, and returns on the stack that it came from.
#[unsafe(naked)]
unsafe extern "C" fn call_on(
    argument: &mut Stack,
    function: extern "C" fn(&mut Stack),
    top: *mut u8,
) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        "mov rbp, rsp",
        ".cfi_def_cfa rbp, 16",
        ".cfi_offset rbp, -16",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

/// The addresses of the calling thread's stack; none if the C library cannot tell.
pub fn bounds_of_this_thread() -> std::ops::Range<usize> {
    let (mut start, mut len) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are used only once the call has initialized them.
    unsafe {
        let mut attributes = std::mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut start, &mut len);
            libc::pthread_attr_destroy(&mut attributes);
        }
    }
    // Without a limit, the first thread's would reach down to the heap, and over what that grows into.
    let top = start as usize + len;
    top - len.min(1 << 30)..top
}

/// Addresses inside the instructions that each frame is executing, innermost first.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Stack {
    len: usize,
    frames: [usize; MAX_FRAMES],
}

impl Stack {
    /// The most frames that a stack keeps.
    pub const CAPACITY: usize = MAX_FRAMES;

    /// A stack with no frames.
    pub const EMPTY: Self = Self { len: 0, frames: [0; MAX_FRAMES] };

    /// The calling thread's stack. Inside a signal handler, the stack that was interrupted.
    pub fn capture() -> Self {
        let mut stack = Self::EMPTY;
        stack.capture_in_place();
        stack
    }

    /// As [`Stack::capture`], for a handler on the program's signal stack. That can be too small for the
    /// unwinder, as those of Rust's threads are.
    pub fn capture_on_spare_stack(&mut self) {
        const WORDS: usize = 4096;
        static IS_TAKEN: AtomicBool = AtomicBool::new(false);
        static mut SPARE: [u128; WORDS] = [0; WORDS];
        extern "C" fn capture(stack: &mut Stack) {
            stack.capture_in_place();
        }
        while IS_TAKEN.swap(true, Ordering::Acquire) {
            std::hint::spin_loop();
        }
        // SAFETY: the flag makes the memory this thread's, and its end is aligned.
        unsafe { call_on(self, capture, (&raw mut SPARE).add(1).cast()) };
        IS_TAKEN.store(false, Ordering::Release);
    }

    /// As [`Stack::capture`], but what was found so far survives a crash of the unwinder.
    pub fn capture_in_place(&mut self) {
        unsafe extern "C" fn step(context: *mut c_void, data: *mut c_void) -> c_int {
            let mut interrupted = 0;
            // SAFETY: the unwinder passes its live context, and `data` is the stack given below.
            let (address, stack) = unsafe {
                (_Unwind_GetIPInfo(context, &mut interrupted), &mut *data.cast::<Stack>())
            };
            if interrupted != 0 {
                stack.len = 0;
            }
            if address == 0 || stack.len == MAX_FRAMES {
                return STOP;
            }
            // A return address may already belong to the next line.
            stack.frames[stack.len] = address - usize::from(interrupted == 0);
            stack.len += 1;
            KEEP_GOING
        }
        self.len = 0;
        // SAFETY: `step` reads its last argument as this stack, which outlives the call.
        unsafe { _Unwind_Backtrace(step, std::ptr::from_mut(self).cast()) };
    }

    /// The frames, innermost first.
    pub fn frames(&self) -> &[usize] {
        &self.frames[..self.len.min(MAX_FRAMES)]
    }
}
