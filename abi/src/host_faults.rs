//! Catches the host's own accesses to device memory.
//!
//! The signal handler only records. It then sends the thread, on its own stack, to a function
//! that judges the record and ends the process.

use std::cell::Cell;
use std::time::Duration;

use offsim_check::Trace;
use offsim_process::stack::Stack;
use offsim_process::trap::{self, Access, Role, Trap, Verdict};
use offsim_runtime::DeviceAddr;

use crate::{checked, driver, offload, session};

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
    let Some((access, address)) = trap.page_fault() else { return Verdict::NotOurs };
    let is_device_memory = offload::existing().is_some_and(|offload| offload.owns(address))
        || driver::existing().is_some_and(|driver| driver.owns(address));
    // A program with its own handler may protect pages on purpose, and supply them on demand.
    let is_bad_host_data = offload::working_for().is_some()
        && (trap.is_unmapped() || !trap::program_handles(trap.signal()));
    if !is_device_memory && !is_bad_host_data {
        return Verdict::NotOurs;
    }
    if offsim_process::debugger::takes_over(trap) {
        return Verdict::Handled;
    }
    trap.rewind_failed_call();
    let mut stack = Stack::EMPTY;
    stack.capture_on_spare_stack();
    RECORDED.set(Some(Recorded { access, address, stack }));
    trap.divert_to(report);
    Verdict::Handled
}

extern "C" fn report() -> ! {
    let Recorded { access, address, stack } = RECORDED.get().expect("the handler has set it");
    if let Some(site) = offload::working_for() {
        // The copy that faulted may have a table locked.
        session::claim_ending_within(Duration::from_secs(2));
        offsim_watch::host::existing().inspect(|watch| watch.release());
        session::stop(offsim_check::host_data_fault(site, access, address));
    }
    session::claim_ending();
    checked::flush();
    let place = Trace::of_stack(&stack);
    // Of a block that both know, the runtime has more to tell.
    let offload = offload::existing().filter(|offload| offload.owns(address));
    session::stop(match (offload, driver::existing()) {
        (Some(offload), driver) => {
            let others = driver.map(|it| it.evidence.blocks()).unwrap_or_default();
            let mut is_listed = false;
            offload
                .runtime
                .for_each_block(|block| is_listed |= block.span.contains(DeviceAddr(address)));
            offload.checker.host_fault(
                &offload.runtime,
                if is_listed { &[] } else { &others },
                access,
                address,
                place,
            )
        }
        (None, driver) => {
            driver.expect("the handler saw one of them").evidence.host_fault(access, address, place)
        }
    })
}
