//! Checks the accesses of programs that `offsim cc` built.
//!
//! `shadow` holds a state for every device byte, in memory that the host and its devices share.
//! `kernel` and [`host`] are the hooks of the two sides. [`race`] knows which deferred work is
//! ordered with what.

mod array;
mod busy;
mod bytes;
mod changes;
pub mod host;
pub mod kernel;
#[cfg(test)]
mod laws;
pub mod race;
mod shadow;

/// How far below the stack pointer the frames that were left without a return are taken to reach.
const LEFT_FRAMES: usize = 64 << 10;

/// Defines `$name` as a [`Hook`](offsim_instrument::hooks::Hook) that calls `$body` with its own
/// arguments and then an address inside the program's call.
macro_rules! hook {
    ($name:ident => $body:ident) => {
        // SAFETY: it sets the next argument register, and leaves the stack as it is.
        #[unsafe(naked)]
        unsafe extern "C" fn $name(_: usize, _: usize, _: usize, _: offsim_instrument::hooks::Op) {
            std::arch::naked_asm!("mov r8, [rsp]", "dec r8", "jmp {body}", body = sym $body)
        }
    };
}
use hook;
