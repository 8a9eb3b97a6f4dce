//! C functions that return a number, to put in place of an image's imports.

use std::arch::global_asm;

const MAX_CONSTANT: usize = crate::Platform::MAX_DEVICES;
const CONSTANT_STRIDE: usize = 8;

global_asm!(
    ".pushsection .text.offsim_constants, \"ax\", @progbits",
    ".balign {stride}",
    ".globl offsim_constants",
    ".hidden offsim_constants",
    "offsim_constants:",
    ".set .Lconstant, 0",
    ".rept {count}",
    // mov eax, constant
    ".byte 0xb8",
    ".long .Lconstant",
    "ret",
    ".balign {stride}",
    ".set .Lconstant, .Lconstant + 1",
    ".endr",
    ".popsection",
    count = const MAX_CONSTANT + 1,
    stride = const CONSTANT_STRIDE,
);

unsafe extern "C" {
    fn offsim_constants();
}

/// The address of a C function that returns `value`.
pub fn constant_function(value: usize) -> usize {
    assert!(value <= MAX_CONSTANT);
    offsim_constants as *const () as usize + value * CONSTANT_STRIDE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constant_functions_return_their_value() {
        for value in 0..=MAX_CONSTANT {
            // SAFETY: the address is that of such a function.
            let function: extern "C" fn() -> i32 =
                unsafe { std::mem::transmute(constant_function(value)) };
            assert_eq!(function() as usize, value);
        }
    }
}
