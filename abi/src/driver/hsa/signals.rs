//! Signals, and the thread that calls their handlers.

use std::sync::Once;
use std::time::{Duration, Instant};

use offsim_check::{Finding, Kind, Message, Trace};
use offsim_gpu::hsa::*;
use offsim_sim::Error;
use offsim_sim::hsa::{Code, Hsa, Result, Signal, Until};
use parking_lot::{Condvar, Mutex};

use super::{faults, finish, hsa, invalid, live, queues, value_calls};
use crate::call::Call;
use crate::driver::table::Table;
use crate::driver::{Out, driver_calls, site_of, spawn};
use crate::session;

/// A wait looks this often for work that other threads have queued for it.
const SLICE: Duration = Duration::from_millis(5);
/// After so long, the user is told what a wait is stuck on.
const SUSPICIOUS: Duration = Duration::from_secs(5);

static SIGNALS: Table<Signal> = Table::new();
static HANDLERS: Mutex<Vec<Handler>> = Mutex::new(Vec::new());
static NEWS: Condvar = Condvar::new();

struct Handler {
    signal: Signal,
    until: Until,
    function: unsafe extern "C" fn(i64, usize) -> bool,
    data: usize,
}

pub fn signal(handle: Handle) -> Result<Signal> {
    hsa().and(live(SIGNALS.get(handle), Code::InvalidSignal))
}

fn until(condition: u32, value: i64) -> Result<Until> {
    match condition {
        HSA_SIGNAL_CONDITION_EQ => Ok(Until::Equal(value)),
        HSA_SIGNAL_CONDITION_NE => Ok(Until::NotEqual(value)),
        HSA_SIGNAL_CONDITION_LT => Ok(Until::Less(value)),
        HSA_SIGNAL_CONDITION_GTE => Ok(Until::AtLeast(value)),
        _ => invalid("there is no such condition"),
    }
}

/// Gives the old value.
fn change(handle: Handle, change: impl FnOnce(i64) -> i64) -> Result<i64> {
    let mut old = 0;
    hsa()?.change_signal(&signal(handle)?, |value| {
        old = value;
        change(value)
    })?;
    NEWS.notify_all();
    Ok(old)
}

fn wait(call: Call, signal: &Signal, until: Until, timeout: Duration) -> Result<i64> {
    let (hsa, start) = (hsa()?, Instant::now());
    loop {
        match hsa.signal_wait_within(signal, until, SLICE.min(timeout)).map_err(|error| error.cause)
        {
            Ok(value) => return Ok(value),
            // Another thread may yet end it.
            Err(Error::Deadlock(why)) if start.elapsed() > SUSPICIOUS => {
                let site = site_of(call);
                session::notice(
                    site,
                    Message::new(format!("`{}` seems stuck: {why}", call.name()))
                        .at(Trace::here(site)),
                );
            }
            Err(Error::Deadlock(_)) => {}
            // A device has stopped. The caller may not know, and come straight back.
            Err(_) => {
                finish(call, Ok(()));
                std::thread::sleep(SLICE.min(timeout));
                return Ok(signal.value());
            }
        }
        if start.elapsed() >= timeout {
            return Ok(signal.value());
        }
    }
}

/// Calls them one at a time, on a thread of the runtime's own.
fn serve_handlers(hsa: &Hsa) -> ! {
    loop {
        let mut handlers = HANDLERS.lock();
        NEWS.wait_while(&mut handlers, |it| it.is_empty());
        let mut waiting = std::mem::take(&mut *handlers);
        drop(handlers);
        let count = waiting.len();
        waiting.retain(|Handler { signal, until, function, data }| {
            // A first wait may return early.
            (0..2).for_each(|_| _ = hsa.signal_wait_within(signal, *until, Duration::ZERO));
            let value = signal.value();
            // SAFETY: it is the program's own function, with its own data.
            !until.holds(value) || unsafe { function(value, *data) }
        });
        faults::deliver();
        let mut handlers = HANDLERS.lock();
        let is_idle = waiting.len() == count && handlers.is_empty();
        handlers.splice(..0, waiting);
        if is_idle {
            NEWS.wait_for(&mut handlers, SLICE);
        }
    }
}

driver_calls! {
    fn hsa_signal_create(value: i64, _count: u32, _consumers: usize, out: Out<Handle>) {
        out.set(|| Ok(SIGNALS.add(hsa()?.signal_create(value))))
    }

    fn hsa_amd_signal_create(value: i64, _count: u32, _consumers: usize, _attributes: u64, out: Out<Handle>) {
        out.set(|| Ok(SIGNALS.add(hsa()?.signal_create(value))))
    }

    fn hsa_signal_destroy[call](handle: Handle) {
        if signal(handle)?.is_pending() {
            let text = "`hsa_signal_destroy` is given the completion signal of work that is still queued";
            session::report(Finding::new(Kind::UseAfterFree, text.into(), Trace::here(site_of(call))).help("wait for it first"));
        }
        SIGNALS.remove(handle);
        Ok(())
    }

    fn hsa_amd_signal_async_handler(handle: Handle, condition: u32, value: i64, function: Option<unsafe extern "C" fn(i64, usize) -> bool>, data: usize) {
        static THREAD: Once = Once::new();
        let (hsa, Some(function)) = (hsa()?, function) else { return invalid("the handler is null") };
        let handler = Handler { signal: signal(handle)?, until: until(condition, value)?, function, data };
        THREAD.call_once(|| spawn(move || serve_handlers(hsa)));
        HANDLERS.lock().push(handler);
        NEWS.notify_all();
        Ok(())
    }
}

value_calls! {
    fn hsa_signal_load_relaxed | hsa_signal_load_scacquire(handle: Handle) -> i64 {
        let signal = signal(handle)?;
        Ok(hsa()?.signal_load(&signal).unwrap_or_else(|_| signal.value()))
    }

    fn hsa_signal_wait_relaxed | hsa_signal_wait_scacquire[call](handle: Handle, condition: u32, value: i64, timeout: u64) -> i64 {
        wait(call, &signal(handle)?, until(condition, value)?, Duration::from_nanos(timeout))
    }

    fn hsa_signal_store_relaxed | hsa_signal_store_screlease[call](handle: Handle, value: i64) -> () {
        match queues::with_doorbell(handle) {
            Some(queue) => queue.ring(value as u64, site_of(call)),
            None => change(handle, |_| value).map(drop),
        }
    }

    fn hsa_signal_add_relaxed | hsa_signal_add_screlease | hsa_signal_add_scacquire | hsa_signal_add_scacq_screl(handle: Handle, amount: i64) -> () {
        change(handle, |value| value.wrapping_add(amount)).map(drop)
    }

    fn hsa_signal_subtract_relaxed | hsa_signal_subtract_screlease | hsa_signal_subtract_scacquire | hsa_signal_subtract_scacq_screl(handle: Handle, amount: i64) -> () {
        change(handle, |value| value.wrapping_sub(amount)).map(drop)
    }

    fn hsa_signal_exchange_relaxed | hsa_signal_exchange_screlease | hsa_signal_exchange_scacquire | hsa_signal_exchange_scacq_screl(handle: Handle, value: i64) -> i64 {
        change(handle, |_| value)
    }

    fn hsa_signal_cas_relaxed | hsa_signal_cas_screlease | hsa_signal_cas_scacquire | hsa_signal_cas_scacq_screl(handle: Handle, expected: i64, value: i64) -> i64 {
        change(handle, |old| if old == expected { value } else { old })
    }
}
