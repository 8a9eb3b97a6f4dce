//! Calls whose number of arguments is known only at run time.

use std::arch::naked_asm;

const REGISTER_ARGUMENTS: usize = 6;

/// Calls `function` with `leading` and then `rest`, each as one integer argument.
///
/// # Safety
/// The function takes those arguments.
pub unsafe fn call(function: usize, leading: &[usize], rest: &[usize]) {
    let (first, stacked) = rest.split_at(rest.len().min(REGISTER_ARGUMENTS - leading.len()));
    let mut registers = [0; REGISTER_ARGUMENTS];
    registers[..leading.len()].copy_from_slice(leading);
    registers[leading.len()..][..first.len()].copy_from_slice(first);
    // SAFETY: both arrays are as long as stated, and the caller vouches for the function.
    unsafe { call_with(function, &registers, stacked.as_ptr(), stacked.len()) }
}

// SAFETY: follows the System V convention: it keeps rbp, and aligns the stack to 16 at the call.
#[unsafe(naked)]
unsafe extern "C" fn call_with(
    function: usize,
    registers: &[usize; REGISTER_ARGUMENTS],
    stacked: *const usize,
    count: usize,
) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "test cl, 1",
        "jz 2f",
        "push 0",
        "2:",
        "jrcxz 3f",
        "dec rcx",
        "push qword ptr [rdx + 8 * rcx]",
        "jmp 2b",
        "3:",
        "mov r11, rdi",
        "mov rax, rsi",
        "mov rdi, [rax]",
        "mov rsi, [rax + 8]",
        "mov rdx, [rax + 16]",
        "mov rcx, [rax + 24]",
        "mov r8, [rax + 32]",
        "mov r9, [rax + 40]",
        "call r11",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

/// The variable arguments of a call with three fixed ones.
#[repr(C)]
pub struct Variadic {
    in_registers: [usize; 3],
    on_stack: *const usize,
}

impl Variadic {
    /// Copies them out.
    ///
    /// # Safety
    /// The call has `count` variable arguments, all integers or pointers, and has not returned.
    pub unsafe fn collect(&self, count: usize) -> Vec<usize> {
        let stacked = count.saturating_sub(self.in_registers.len());
        // SAFETY: as this function requires.
        let stacked = unsafe { std::slice::from_raw_parts(self.on_stack, stacked) };
        self.in_registers.iter().chain(stacked).take(count).copied().collect()
    }
}

/// Defines `$name(a, b, c, ...)`, which calls `$body(a, b, c, &Variadic)`.
#[macro_export]
macro_rules! variadic {
    ($visibility:vis $name:ident => $body:ident) => {
        // SAFETY: follows the System V convention, and lays out a `Variadic` in its frame.
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "lea rax, [rsp + 8]",
                "sub rsp, 40",
                ".cfi_def_cfa_offset 48",
                "mov [rsp], rcx",
                "mov [rsp + 8], r8",
                "mov [rsp + 16], r9",
                "mov [rsp + 24], rax",
                "mov rcx, rsp",
                "call {body}",
                "add rsp, 40",
                ".cfi_def_cfa_offset 8",
                "ret",
                ".cfi_endproc",
                body = sym $body,
            )
        }
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    unsafe extern "C" fn record(out: &mut Vec<usize>, count: usize, third: usize, rest: &Variadic) {
        out.push(third);
        // SAFETY: the test passes `count` variable arguments.
        out.extend(unsafe { rest.collect(count) });
    }
    variadic!(record_variadic => record);

    #[test]
    fn every_argument_arrives_in_order() {
        for count in 0..12 {
            let sent: Vec<usize> = (100..=100 + count).collect();
            let mut received = Vec::<usize>::new();
            // SAFETY: these are the arguments that `record` reads.
            unsafe {
                call(
                    record_variadic as *const () as usize,
                    &[&raw mut received as usize, count],
                    &sent,
                )
            };
            assert_eq!(received, sent);
        }
    }
}
