//! Catches the host's own accesses to device memory.
//!
//! The signal handler only records. It then sends the thread, on its own stack, to a function
//! that judges the record and ends the process.

use std::cell::Cell;
use std::time::Duration;

use offsim_check::Trace;
use offsim_process::stack::Stack;
use offsim_process::trap::{self, Access, Role, Trap, Verdict};

use crate::{offload, session};

#[derive(Clone, Copy)]
struct Recorded {
    access: Access,
    address: usize,
    stack: Stack,
}

thread_local! {
    static RECORDED: Cell<Option<Recorded>> = const { Cell::new(None) };
}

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
    trap.rewind_failed_call();
    RECORDED.set(Some(Recorded { access, address, stack: Stack::capture() }));
    trap.divert_to(report);
    Verdict::Handled
}

extern "C" fn report() -> ! {
    let (Recorded { access, address, stack }, offload) =
        RECORDED.get().zip(offload::existing()).expect("the handler saw both");
    if let Some(site) = offload::working_for() {
        // The copy that faulted may have a table locked.
        session::claim_ending_within(Duration::from_secs(2));
        session::stop(offsim_check::host_data_fault(site, access, address));
    }
    session::claim_ending();
    session::stop(offload.checker.host_fault(
        &offload.runtime,
        access,
        address,
        Trace::of_stack(&stack),
    ))
}
