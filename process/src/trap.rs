//! Fault signals, caught in front of whichever handler the program has.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Once, OnceLock};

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
static PROGRAMS: [ProgramsAction; 32] = [const { ProgramsAction::new() }; 32];

unsafe extern "C" {
    /// The C library's `sigaction`, under a name that we do not sit in front of.
    pub fn __sigaction(
        signal: c_int,
        new: *const libc::sigaction,
        old: *mut libc::sigaction,
    ) -> c_int;
}

/// What the program wants done with a signal that we catch. Atomics, since handlers change it.
struct ProgramsAction {
    caught: Once,
    handler: AtomicUsize,
    flags: AtomicI32,
    mask: AtomicU64,
}

/// An action with this handler, no flags and an empty mask.
pub fn action(handler: libc::sighandler_t) -> libc::sigaction {
    libc::sigaction {
        sa_sigaction: handler,
        sa_mask: signal_set(&[]),
        sa_flags: 0,
        sa_restorer: None,
    }
}

impl ProgramsAction {
    const fn new() -> Self {
        Self {
            caught: Once::new(),
            handler: AtomicUsize::new(0),
            flags: AtomicI32::new(0),
            mask: AtomicU64::new(0),
        }
    }

    fn get(&self) -> libc::sigaction {
        let mut action = action(self.handler.load(Ordering::Acquire));
        action.sa_flags = self.flags.load(Ordering::Relaxed);
        // SAFETY: a set starts with the word that holds all of Linux's signals.
        unsafe { (&raw mut action.sa_mask).cast::<u64>().write(self.mask.load(Ordering::Relaxed)) };
        action
    }

    fn set(&self, action: &libc::sigaction) {
        // SAFETY: as in `get`.
        self.mask
            .store(unsafe { (&raw const action.sa_mask).cast::<u64>().read() }, Ordering::Relaxed);
        self.flags.store(action.sa_flags, Ordering::Relaxed);
        self.handler.store(action.sa_sigaction, Ordering::Release);
    }
}

/// Offers `signals` to `catcher` from now on. What it declines goes to the program's handler.
pub fn catch(role: Role, signals: &[c_int], catcher: Catcher) {
    crate::debugger::read_environment();
    CATCHERS[role as usize].get_or_init(|| catcher);
    let mut ours = action(dispatch as *const () as usize);
    ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER;
    for &signal in signals {
        let programs = &PROGRAMS[signal as usize];
        programs.caught.call_once(|| {
            let mut previous = action(libc::SIG_DFL);
            // SAFETY: both actions are valid, and `dispatch` has the SA_SIGINFO signature.
            unsafe {
                __sigaction(signal, std::ptr::null(), &mut previous);
                programs.set(&previous);
                __sigaction(signal, &ours, std::ptr::null_mut());
            }
        });
    }
}

/// If we catch `signal`, does what `sigaction` would behind our handler, and gives the old action.
pub fn exchange_programs_action(
    signal: c_int,
    new: Option<&libc::sigaction>,
) -> Option<libc::sigaction> {
    let programs =
        PROGRAMS.get(signal as usize).filter(|programs| programs.caught.is_completed())?;
    let old = programs.get();
    new.inspect(|new| programs.set(new));
    Some(old)
}

/// Whether the program has its own handler for a signal that we catch.
pub fn program_handles(signal: c_int) -> bool {
    ![libc::SIG_DFL, libc::SIG_IGN].contains(&PROGRAMS[signal as usize].get().sa_sigaction)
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
    let programs = &PROGRAMS[signal as usize];
    let mut wanted = programs.get();
    // SAFETY: the program's handler gets the arguments and the signal mask that it asked for.
    // Returning from this handler restores the mask.
    unsafe {
        match wanted.sa_sigaction {
            libc::SIG_IGN if !trap.is_fault() => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                __sigaction(signal, &action(libc::SIG_DFL), std::ptr::null_mut());
                // A fault comes again by itself, at the instruction that a debugger should see.
                if !trap.is_fault() {
                    libc::raise(signal);
                }
            }
            handler => {
                if wanted.sa_flags & libc::SA_RESETHAND != 0 {
                    programs.set(&action(libc::SIG_DFL));
                }
                if wanted.sa_flags & libc::SA_NODEFER == 0 {
                    libc::sigaddset(&mut wanted.sa_mask, signal);
                }
                libc::pthread_sigmask(libc::SIG_BLOCK, &wanted.sa_mask, std::ptr::null_mut());
                // On x86-64 a one-argument handler ignores the other two.
                let handler: unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void) =
                    std::mem::transmute(handler);
                handler(signal, info, context);
            }
        }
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
