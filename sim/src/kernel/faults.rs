//! Records why a kernel's thread cannot go on. The host makes sense of the record.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering};

use offsim_process::trap::{self, Access, Role, Trap, Verdict};
use offsim_process::{debugger, objects};
use offsim_runtime::DeviceAddr;
use offsim_runtime::device::FaultCause;

use super::{loader, process};
use crate::checker::Tag;
use crate::memory::poison;
use crate::protocol::{Command, Control, DeathCause, Text};

const MEMORY_SIGNALS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];
const SIGNALS: [c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGABRT];

/// The lane that a thread works for.
#[derive(Clone, Copy)]
pub struct Assignment {
    control: &'static Control,
    lane: usize,
    /// For a thread of libomp's, the command and [`RETIRED_LANES`] that it holds for. Such a
    /// thread runs a kernel's tasks after it has left our code, and may serve the host later.
    expiry: Option<(u32, usize)>,
}

/// Counts the lanes whose control block may be gone.
static RETIRED_LANES: AtomicUsize = AtomicUsize::new(0);

impl Assignment {
    fn progress(&self) -> u32 {
        self.control.lanes[self.lane].reply.rings()
    }

    /// The same, for the threads that help with the lane's current kernel.
    pub fn for_this_kernel(self) -> Self {
        Self { expiry: Some((self.progress(), RETIRED_LANES.load(Ordering::Acquire))), ..self }
    }
}

thread_local! {
    static ASSIGNMENT: Cell<Option<Assignment>> = const { Cell::new(None) };
    static PREPARED: Cell<bool> = const { Cell::new(false) };
    /// Set on the thread that writes the death record.
    static RECORDING: Cell<bool> = const { Cell::new(false) };
}

/// Catches what kernels raise in a device process.
pub fn catch_in_device_process() {
    trap::catch(Role::Kernel, &SIGNALS, on_signal);
}

/// Catches the memory faults of kernels that run among the program's own threads.
pub fn catch_in_host_process() {
    trap::catch(Role::Kernel, &MEMORY_SIGNALS, on_signal);
}

/// Whether the calling thread is running a native kernel.
pub fn is_kernel_thread() -> bool {
    assignment().is_some()
}

/// The tag of the kernel that the calling thread is running.
pub fn kernel_tag() -> Option<Tag> {
    let Assignment { control, lane, .. } = assignment()?;
    // SAFETY: the host leaves a lane's command alone while the device carries it out.
    match unsafe { &*control.lanes[lane].command.as_ptr() } {
        Command::Run { tag, .. } => *tag,
        _ => None,
    }
}

pub fn assignment() -> Option<Assignment> {
    ASSIGNMENT.get().filter(|assignment| {
        assignment.expiry.is_none_or(|(command, retired)| {
            retired == RETIRED_LANES.load(Ordering::Acquire) && command == assignment.progress()
        })
    })
}

/// Charges the calling thread's faults to a lane, and lets it into that device's memory, unless
/// the thread is a lane's own.
pub fn assign(assignment: Assignment) {
    if !PREPARED.replace(true) {
        trap::prepare_thread(&SIGNALS);
    }
    if ASSIGNMENT.get().is_none_or(|current| current.expiry.is_some()) {
        ASSIGNMENT.set(Some(assignment));
        // SAFETY: the identity never changes.
        let (own, all) = unsafe { (*assignment.control.identity.as_ptr()).keys };
        own.admit_this_thread(all);
    }
}

/// Runs `serve` as a lane's own thread.
pub fn as_lane(control: &'static Control, lane: usize, serve: impl FnOnce()) {
    assign(Assignment { control, lane, expiry: None });
    serve();
    ASSIGNMENT.set(None);
    RETIRED_LANES.fetch_add(1, Ordering::AcqRel);
}

fn on_signal(trap: &mut Trap<'_>) -> Verdict {
    let Some(control) = assignment().map(|assignment| assignment.control).or_else(process::control)
    else {
        return Verdict::NotOurs;
    };
    if let Some((Access::Execute, address)) = trap.page_fault()
        && let Some(function) = loader::indirect_function(address)
    {
        trap.jump_to(function);
        return Verdict::Handled;
    }
    if debugger::takes_over(trap) {
        return Verdict::Handled;
    }
    let cause = cause_of(trap);
    trap.rewind_failed_call();
    die(control, DeathCause::Fault(cause), b"")
}

fn cause_of(trap: &Trap<'_>) -> FaultCause {
    // A push or call faults just below the stack pointer, and a new frame just above it.
    const FRAME: usize = 64 << 20;
    const BELOW: usize = 4096;
    match trap.page_fault() {
        _ if !trap.is_fault() || !MEMORY_SIGNALS.contains(&trap.signal()) => {
            FaultCause::Signal(trap.signal())
        }
        Some(_) if trap.signal() == libc::SIGBUS => FaultCause::Signal(trap.signal()),
        Some((access, address)) => {
            let pointer = trap.stack_pointer();
            let in_new_frame = address.wrapping_sub(pointer) < FRAME && !is_readable(pointer);
            match in_new_frame || pointer.wrapping_sub(address) < BELOW {
                true => FaultCause::StackOverflow,
                false => FaultCause::Unreachable(access, DeviceAddr(address)),
            }
        }
        None => poison::explain(trap.general_registers()),
    }
}

fn is_readable(address: usize) -> bool {
    // SAFETY: the kernel checks the address. It reads a path there, and changes nothing.
    unsafe {
        libc::access(address as *const _, libc::F_OK) == 0
            || *libc::__errno_location() != libc::EFAULT
    }
}

/// Stops the device. Safe in a signal handler.
pub fn die(control: &'static Control, cause: DeathCause, refusal: &[u8]) -> ! {
    let death = &control.death;
    // SAFETY: only the thread that won the claim writes the record, and only before publishing.
    unsafe {
        if death.claim() {
            RECORDING.set(true);
            death.cause.set(cause);
            death.lane.set(assignment().map(|assignment| assignment.lane));
            death.refusal.set(Text::new(refusal));
            // On a smashed stack this faults and comes back here, with the frames found so far.
            (*death.stack.as_ptr()).capture_in_place();
        }
        if RECORDING.replace(false) {
            for (&frame, slot) in (*death.stack.as_ptr()).frames().iter().zip(&death.objects) {
                objects::find_map(|object| {
                    object.contains(frame).then(|| slot.set((object.bias, Text::new(object.name))))
                });
            }
            death.publish();
            control.alert_host();
        }
    }
    // A device process lives until its host is gone, so that its memory can still be looked at.
    loop {
        // SAFETY: it has no preconditions.
        unsafe { libc::pause() };
    }
}
