//! Fault signals, caught in front of whichever handler the program has.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use libc::{REG_ERR, REG_RIP, REG_RSP, REG_TRAPNO};

const PAGE_FAULT: i64 = 14;
const ERROR_CODE_WRITE: i64 = 2;
const SEGV_MAPERR: c_int = 1;
const RED_ZONE: usize = 128;

/// What an instruction was doing with an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Access {
    /// Loading from it.
    Read,
    /// Storing to it.
    Write,
    /// Jumping to it.
    Execute,
}

/// A signal, as its handler sees it.
pub struct Trap<'a> {
    info: &'a libc::siginfo_t,
    registers: &'a mut [i64; 23],
}

impl Trap<'_> {
    /// The signal's number.
    pub fn signal(&self) -> c_int {
        self.info.si_signo
    }

    /// Whether the processor raised it, as opposed to `kill` or `abort`.
    pub fn is_fault(&self) -> bool {
        self.info.si_code > 0
    }

    /// The address that could not be reached. A malformed or misaligned one is not reported.
    pub fn page_fault(&self) -> Option<(Access, usize)> {
        if !self.is_fault() || self.registers[REG_TRAPNO as usize] != PAGE_FAULT {
            return None;
        }
        // SAFETY: the kernel fills in the address for a page fault.
        let address = unsafe { self.info.si_addr() } as usize;
        let access = if address == self.registers[REG_RIP as usize] as usize {
            Access::Execute
        } else if self.registers[REG_ERR as usize] & ERROR_CODE_WRITE != 0 {
            Access::Write
        } else {
            Access::Read
        };
        Some((access, address))
    }

    /// Whether nothing at all is mapped at the faulting address.
    pub fn is_unmapped(&self) -> bool {
        self.signal() == libc::SIGSEGV && self.info.si_code == SEGV_MAPERR
    }

    /// The stack pointer.
    pub fn stack_pointer(&self) -> usize {
        self.registers[REG_RSP as usize] as usize
    }

    /// The sixteen general registers.
    pub fn general_registers(&self) -> [usize; 16] {
        std::array::from_fn(|index| self.registers[index] as usize)
    }

    /// Makes the thread go on at `address` when the handler returns.
    pub fn jump_to(&mut self, address: usize) {
        self.registers[REG_RIP as usize] = address as i64;
    }

    /// After a call to an address that holds no code, steps back into the call instruction, so
    /// that the stack can be unwound. The thread must not resume there.
    pub fn rewind_failed_call(&mut self) {
        if let Some((Access::Execute, _)) = self.page_fault() {
            // SAFETY: the call has just pushed its return address on this thread's stack.
            let return_address = unsafe { *(self.stack_pointer() as *const usize) };
            self.jump_to(return_address.wrapping_sub(1));
            self.registers[REG_RSP as usize] += 8;
        }
    }

    /// Makes the thread call `function` on its own stack when the handler returns.
    pub fn divert_to(&mut self, function: extern "C" fn() -> !) {
        let frame = (self.stack_pointer() - RED_ZONE) & !15;
        self.registers[REG_RSP as usize] = (frame - 8) as i64;
        self.jump_to(function as usize);
    }
}

/// What a [`Catcher`] did with a signal.
pub enum Verdict {
    /// It dealt with it: the thread resumes.
    Handled,
    /// The signal is the program's own business.
    NotOurs,
}

/// Runs inside a signal handler.
pub type Catcher = fn(&mut Trap<'_>) -> Verdict;

/// Who asks for signals. Earlier roles are asked first.
#[derive(Clone, Copy)]
pub enum Role {
    /// Watches the threads that run kernels.
    Kernel,
    /// Watches the program's own threads.
    Host,
}

static CATCHERS: [OnceLock<Catcher>; 2] = [const { OnceLock::new() }; 2];
static PREVIOUS: [OnceLock<libc::sigaction>; 32] = [const { OnceLock::new() }; 32];

/// Offers `signals` to `catcher` from now on. What it declines goes to the earlier handler.
pub fn catch(role: Role, signals: &[c_int], catcher: Catcher) {
    CATCHERS[role as usize].get_or_init(|| catcher);
    for &signal in signals {
        // SAFETY: zero is a valid `sigaction`, and `dispatch` has the SA_SIGINFO signature.
        PREVIOUS[signal as usize].get_or_init(|| unsafe {
            let mut ours: libc::sigaction = std::mem::zeroed();
            let mut previous = ours;
            libc::sigaction(signal, std::ptr::null(), &mut previous);
            ours.sa_sigaction = dispatch as *const () as usize;
            ours.sa_mask = previous.sa_mask;
            ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER;
            libc::sigaction(signal, &ours, std::ptr::null_mut());
            previous
        });
    }
}

/// Whether the program had its own handler for `signal` when we began to catch it.
pub fn program_handles(signal: c_int) -> bool {
    previous_handler(signal).is_some()
}

fn previous_handler(signal: c_int) -> Option<&'static libc::sigaction> {
    let previous = PREVIOUS[signal as usize].get()?;
    (![libc::SIG_DFL, libc::SIG_IGN].contains(&previous.sa_sigaction)).then_some(previous)
}

unsafe extern "C" fn dispatch(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes valid records that only this handler uses.
    let mut trap = unsafe {
        Trap {
            info: &*info,
            registers: &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs,
        }
    };
    let mut catchers = CATCHERS.iter().filter_map(OnceLock::get);
    if catchers.any(|catcher| matches!(catcher(&mut trap), Verdict::Handled)) {
        return;
    }
    let recurs = trap.is_fault();
    // SAFETY: the earlier handler gets the arguments and the signal mask that its flags ask for.
    // Returning from this handler restores the mask.
    unsafe {
        let Some(previous) = previous_handler(signal) else {
            libc::signal(signal, libc::SIG_DFL);
            if !recurs {
                libc::raise(signal);
            }
            return;
        };
        if previous.sa_flags & libc::SA_RESETHAND != 0 {
            libc::signal(signal, libc::SIG_DFL);
        }
        if previous.sa_flags & libc::SA_NODEFER == 0 {
            libc::pthread_sigmask(libc::SIG_BLOCK, &signal_set(&[signal]), std::ptr::null_mut());
        }
        // On x86-64 a one-argument handler ignores the other two.
        let handler: unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void) =
            std::mem::transmute(previous.sa_sigaction);
        handler(signal, info, context);
    }
}

/// The set of exactly these signals.
pub fn signal_set(signals: &[c_int]) -> libc::sigset_t {
    // SAFETY: zero is the empty set, and `sigaddset` checks the number.
    unsafe {
        let mut set = std::mem::zeroed();
        for &signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

/// Runs `body` with every signal blocked, so that the threads and processes it starts begin so.
pub fn with_signals_blocked<T>(body: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (signal_set(&[]), signal_set(&[]));
    // SAFETY: both sets are initialized, and only this thread's mask changes.
    unsafe {
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
    }
    let result = body();
    // SAFETY: restores the mask saved above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut()) };
    result
}

/// Lets the calling thread receive `signals` even when its stack has overflowed.
/// The extra stack is never freed, so this is for threads that last.
pub fn prepare_thread(signals: &[c_int]) {
    const SIZE: usize = 128 << 10;
    let memory = Box::leak(Box::<[u8]>::new_uninit_slice(SIZE));
    let stack = libc::stack_t { ss_sp: memory.as_mut_ptr().cast(), ss_flags: 0, ss_size: SIZE };
    // SAFETY: the memory is leaked, so it outlives the thread.
    unsafe {
        libc::sigaltstack(&stack, std::ptr::null_mut());
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &signal_set(signals), std::ptr::null_mut());
    }
}
