//! Tells the program that a GPU has stopped, as ROCr does: by a callback, or else by ending it.

use std::sync::atomic::{AtomicU64, Ordering};

use offsim_gpu::hsa::*;
use offsim_runtime::device::{DeviceError, FaultCause};
use offsim_sim::hsa::{Code, HsaError, Result};
use offsim_sim::{Agent, Error};
use parking_lot::Mutex;

use super::agents::handle_of;
use super::{finish, hsa, invalid, queues, simulator};
use crate::driver::driver_calls;
use crate::session;

static HANDLERS: Mutex<Vec<(EventHandler, usize)>> = Mutex::new(Vec::new());
/// A bit for each GPU.
static DELIVERED: AtomicU64 = AtomicU64::new(0);

fn address_of(error: &Error) -> usize {
    match error {
        Error::Fault(violation) => violation.span.start().0,
        Error::Native(DeviceError::Fault(fault)) => match fault.cause {
            FaultCause::Unreachable(_, address) => address.0,
            _ => 0,
        },
        _ => 0,
    }
}

pub fn deliver() {
    let Ok(simulator) = simulator() else { return };
    for gpu in 0..simulator.devices.len() {
        let Some(cause) = simulator.platform.stop_reason(gpu) else { continue };
        if DELIVERED.fetch_or(1 << gpu, Ordering::AcqRel) >> gpu & 1 != 0 {
            continue;
        }
        simulator.evidence.report_news(&simulator.platform, || offsim_runtime::Site::UNKNOWN);
        let (virtual_address, HsaError { code, cause }) = (address_of(&cause), cause.into());
        let is_handled = match code {
            Code::MemoryFault => {
                let memory_fault = MemoryFault {
                    agent: handle_of(Agent::Gpu(gpu)),
                    virtual_address,
                    fault_reason_mask: HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT,
                };
                let (event, handlers) = (
                    Event { event_type: HSA_AMD_GPU_MEMORY_FAULT_EVENT, memory_fault },
                    HANDLERS.lock().clone(),
                );
                // SAFETY: each is the program's own function, with its own data.
                handlers
                    .into_iter()
                    .filter(
                        |&(handler, data)| unsafe { handler(&event, data) } == HSA_STATUS_SUCCESS,
                    )
                    .count()
                    > 0
            }
            // The call that met an injected loss has given it.
            code => queues::tell_of_error(gpu, code) || matches!(cause, Error::Lost),
        };
        if !is_handled {
            session::abort(format!(
                "no handler takes {code} of GPU {gpu}, so the program is aborted, as ROCr does"
            ));
        }
    }
}

driver_calls! {
    fn hsa_amd_register_system_event_handler(handler: Option<EventHandler>, data: usize) {
        let (_, Some(handler)) = (hsa()?, handler) else { return invalid("the handler is null") };
        HANDLERS.lock().push((handler, data));
        Ok(())
    }
}
