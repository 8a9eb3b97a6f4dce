//! Call stacks, captured without allocating.

use std::ffi::{c_int, c_void};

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
