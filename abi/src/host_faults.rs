//! Catches the host's own accesses to device memory.
//!
//! The signal handler only records. It then sends the thread, on its own stack, to a function
//! that judges the record and ends the process.

use std::sync::OnceLock;

use offsim_check::Trace;
use offsim_process::stack::Stack;
use offsim_process::trap::{self, Access, Role, Trap, Verdict};

use crate::{offload, session};

struct Recorded {
    access: Access,
    address: usize,
    stack: Stack,
}

static RECORDED: OnceLock<Recorded> = OnceLock::new();

pub fn catch() {
    trap::catch(Role::Host, &[libc::SIGSEGV, libc::SIGBUS], on_signal);
}

fn on_signal(trap: &mut Trap<'_>) -> Verdict {
    let (Some(offload), Some((access, address))) = (offload::existing(), trap.page_fault()) else {
        return Verdict::NotOurs;
    };
    let is_device_memory = offload.platform.as_ref().is_some_and(|platform| platform.owns(address));
    // A program with its own handler may protect pages on purpose, and supply them on demand.
    let is_bad_host_data = offload::working_for().is_some()
        && (trap.is_unmapped() || !trap::program_handles(trap.signal()));
    if !is_device_memory && !is_bad_host_data {
        return Verdict::NotOurs;
    }
    session::claim_ending();
    trap.rewind_failed_call();
    RECORDED.get_or_init(|| Recorded { access, address, stack: Stack::capture() });
    trap.divert_to(report);
    Verdict::Handled
}

extern "C" fn report() -> ! {
    let (&Recorded { access, address, ref stack }, offload) =
        RECORDED.get().zip(offload::existing()).expect("the handler saw both");
    session::stop(match offload::working_for() {
        Some(site) => offsim_check::host_data_fault(site, access, address),
        None => {
            offload.checker.host_fault(&offload.runtime, access, address, Trace::of_stack(stack))
        }
    })
}
