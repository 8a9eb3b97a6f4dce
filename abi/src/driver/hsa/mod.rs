//! The simulator as `libhsa-runtime64`, over [`offsim_sim::hsa`].

mod agents;
mod executables;
mod faults;
mod memory;
mod packets;
mod queues;
mod signals;
mod transfers;

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use offsim_check::{Finding, Kind, Trace};
use offsim_gpu::hsa::{HSA_STATUS_SUCCESS, Handle, Status, Visitor};
use offsim_sim::hsa::{Code, Hsa, HsaError, Result};
use offsim_sim::{Error, Vendor};

use super::{Out, Simulator, driver_calls, site_of};
use crate::call::Call;
use crate::session;

static HSA: OnceLock<Hsa> = OnceLock::new();
/// Calls of `hsa_init`, less those of `hsa_shut_down`.
static USERS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// What a visitor has stopped this thread's iteration with.
    static BROKEN_BY: std::cell::Cell<Option<Status>> = const { std::cell::Cell::new(None) };
}

fn refused<T>(code: Code, why: &'static str) -> Result<T> {
    Err(HsaError::refusal(code, why))
}

fn invalid<T>(why: &'static str) -> Result<T> {
    refused(Code::InvalidArgument, why)
}

fn live<T>(found: Option<T>, code: Code) -> Result<T> {
    found.map_or(refused(code, "it is no live handle of that kind"), Ok)
}

fn no_attribute<T>() -> Result<T> {
    Err(Error::Unsupported("that attribute").into())
}

fn simulator() -> Result<&'static Simulator> {
    let simulator = super::existing().filter(|_| USERS.load(Ordering::Acquire) > 0);
    simulator.map_or(
        refused(
            Code::NotInitialized,
            "`hsa_init` has not been called, or was undone, or was before a `fork`",
        ),
        Ok,
    )
}

fn hsa() -> Result<&'static Hsa> {
    simulator().map(|_| HSA.get().expect("it is set before there is a user"))
}

/// Calls `visit` until it gives something other than success, which becomes the call's result.
fn iterate(
    handles: impl IntoIterator<Item = Handle>,
    mut visit: impl FnMut(Handle) -> Status,
) -> Result<()> {
    BROKEN_BY.set(handles.into_iter().map(&mut visit).find(|&status| status != HSA_STATUS_SUCCESS));
    Ok(())
}

fn visit_all(
    handles: impl IntoIterator<Item = Handle>,
    visitor: Option<Visitor>,
    data: *mut c_void,
) -> Result<()> {
    let Some(visitor) = visitor else { return invalid("the callback is null") };
    // SAFETY: it is the program's own function, with its own data.
    iterate(handles, |handle| unsafe { visitor(handle, data) })
}

fn finish(call: Call, result: Result<()>) -> Status {
    // Clients ask for attributes and symbols to learn whether there are any.
    let is_answer = |error: &&HsaError| {
        error.code == Code::InvalidSymbolName
            || call.name().contains("_get_info") && matches!(error.cause, Error::Unsupported(_))
    };
    let broken_by = BROKEN_BY.take();
    super::conclude(call, result.as_ref().err().filter(|error| !is_answer(error)));
    faults::deliver();
    result.map_or_else(|error| error.code as Status, |()| broken_by.unwrap_or(HSA_STATUS_SUCCESS))
}

/// Ends a call that has no status to fail by. ROCr would follow the bad handle.
fn must<T>(call: Call, result: Result<T>) -> T {
    let value = result.unwrap_or_else(|error| {
        session::stop(Finding::new(
            Kind::InvalidAccess,
            format!("`{}` cannot go on: {error}", call.name()),
            Trace::here(site_of(call)),
        ))
    });
    finish(call, Ok(()));
    value
}

/// As `driver_calls!`, for the functions that give a value and no status.
macro_rules! value_calls {
    ($($(#[$doc:meta])* fn $($name:ident)|+ $([$call:ident])? ($($argument:ident: $type:ty),* $(,)?) -> $result:ty $body:block)*) => {$(
        const _: () = {
            extern "C" fn entry(call: crate::call::Call, $($argument: $type),*) -> $result {
                $(let $call = call;)?
                let body = move || -> Result<$result> { $body };
                super::must(call, body())
            }
            crate::call::export! { prefix "offsim_"; $($name),+ => entry; }
        };
    )*};
}
use value_calls;

driver_calls! {
    fn hsa_init() {
        let Some(simulator) = super::start(Vendor::Hsa) else {
            return refused(Code::OutOfResources, "the simulated devices are not HSA's, or are those of the parent of a `fork`");
        };
        let _ = HSA.set(simulator.platform.hsa()?);
        USERS.fetch_add(1, Ordering::AcqRel);
        Ok(())
    }

    fn hsa_shut_down() {
        simulator().map(|_| _ = USERS.fetch_update(Ordering::AcqRel, Ordering::Acquire, |users| users.checked_sub(1)))
    }

    fn hsa_status_string(status: Status, out: Out<*const u8>) {
        let name = Code::ALL.iter().find(|&&code| code as Status == status).map(|code| code.c_name());
        let name = name.or((status == HSA_STATUS_SUCCESS).then_some("HSA_STATUS_SUCCESS\0"));
        out.set(|| name.map_or(invalid("this driver never gives that status"), |name| Ok(name.as_ptr())))
    }
}
