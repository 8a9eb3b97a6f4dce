//! The simulator as `libcuda` and `libhsa-runtime64`: C faces on the model, which has the rules.
//!
//! Each function is exported as `offsim_NAME`, so that it hides no real driver's. Under `--driver`, stubs
//! with the driver's sonames pass `NAME` on to it.

mod cuda;
mod evidence;
mod hsa;
mod launch;
mod module;
mod table;

use std::fmt::Display;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use offsim_check::{Message, Trace};
use offsim_runtime::{Device, DeviceAddr, Site};
use offsim_sim::{Address, DriverError, Error, Platform, Profile, Schedule, Vendor};
use parking_lot::{Condvar, Mutex};

use self::evidence::Evidence;
use crate::call::Call;
use crate::{host_faults, offload, session, simulation, sites};

/// A host may poll memory and make no call, so all queued work lands this often.
const DRAIN_INTERVAL: Duration = Duration::from_secs(1);

static SIMULATOR: OnceLock<Simulator> = OnceLock::new();
static IS_DRAIN_DUE: Mutex<bool> = Mutex::new(false);
static DRAIN_BELL: Condvar = Condvar::new();

/// What both faces stand on.
pub struct Simulator {
    platform: Arc<Platform>,
    devices: Vec<Arc<dyn Device>>,
    pub evidence: Evidence,
    process: u32,
}

/// The simulator, if this process has initialized a driver. Safe in a signal handler.
pub fn existing() -> Option<&'static Simulator> {
    SIMULATOR.get().filter(|it| it.process == std::process::id())
}

/// `None` in a child of `fork`, and if the simulated devices are not all `vendor`'s.
fn start(vendor: Vendor) -> Option<&'static Simulator> {
    let cpus = offload::prepare();
    session::settings().simulation.profiles.iter().all(|it| it.vendor == vendor).then_some(())?;
    SIMULATOR.get_or_init(|| {
        let platform =
            simulation::platform(cpus).unwrap_or_else(|error| session::fail(Message::new(error)));
        let drained = Arc::clone(&platform);
        spawn(move || {
            loop {
                let mut is_due = IS_DRAIN_DUE.lock();
                DRAIN_BELL.wait_while_for(&mut is_due, |is_due| !*is_due, DRAIN_INTERVAL);
                *is_due = false;
                drop(is_due);
                drained.drain();
            }
        });
        host_faults::catch();
        Simulator {
            devices: platform.devices(),
            evidence: Evidence::new(&platform),
            platform,
            process: std::process::id(),
        }
    });
    existing()
}

/// Starts a thread that takes none of the program's asynchronous signals.
fn spawn(body: impl FnOnce() + Send + 'static) {
    offsim_process::trap::with_signals_blocked(|| {
        std::thread::spawn(|| {
            offsim_process::trap::prepare_thread(&[libc::SIGSEGV, libc::SIGBUS]);
            body();
        })
    });
}

/// Lets the testbed choose when work lands, as it does on a platform of its own.
#[unsafe(no_mangle)]
extern "C" fn offsim_restart_schedule(seed: u64) {
    existing().inspect(|it| it.platform.restart_schedule(seed));
}

impl Simulator {
    /// Whether `address`, which the host has failed to reach, is a device's. Safe in a signal handler.
    pub fn owns(&self, address: usize) -> bool {
        self.platform.owns(address)
    }

    /// The last checks, as the process ends.
    pub fn finish(&self) {
        self.platform.drain_at_exit();
        self.devices.iter().for_each(|device| device.inspect_memory());
        self.evidence.report_news(&self.platform, || Site::UNKNOWN);
    }

    /// Under an eager schedule, has the driver's own thread call the host function that was just queued.
    fn after_host_function(&self) {
        if self.platform.options().schedule == Schedule::Eager {
            *IS_DRAIN_DUE.lock() = true;
            DRAIN_BELL.notify_one();
        }
    }

    fn profile(&self, device: usize) -> &Profile {
        &self.platform.options().profiles[device]
    }

    /// Any address that the program names. Only the host's own memory is taken on trust.
    fn named(&self, address: usize, len: usize) -> Address {
        let is_devices = || {
            (0..self.devices.len())
                .any(|it| self.platform.image_memory_at(it, DeviceAddr(address)).is_some())
        };
        match !self.platform.owns(address)
            && !is_devices()
            && offsim_process::memory::is_mapped(address, len)
        {
            // SAFETY: the program vouches for its pointers, as it does to a real driver.
            true => unsafe { Address::trusted(address as *const u8) },
            false => DeviceAddr(address).into(),
        }
    }
}

/// Where a call comes from: the program's own line, or the construct that offsim's runtime is in.
fn site_of(call: Call) -> &'static Site {
    offload::working_for().unwrap_or_else(|| sites::of_call(call))
}

/// Where a call writes a result.
#[repr(transparent)]
struct Out<T>(*mut T);

impl<T> Out<T> {
    /// Makes the value only if there is a place for it.
    fn set<E: From<Error>>(self, value: impl FnOnce() -> Result<T, E>) -> Result<(), E> {
        if self.0.is_null() {
            return Err(Error::InvalidArgument("the pointer for the result is null").into());
        }
        // SAFETY: only the program's own argument becomes an `Out`.
        value().map(|value| unsafe { self.0.write_unaligned(value) })
    }

    fn set_if_asked(self, value: T) {
        let _ = self.set::<Error>(|| Ok(value));
    }

    /// For a result whose type depends on what is asked.
    fn put<V, E: From<Error>>(self, value: V) -> Result<(), E> {
        Out(self.0.cast()).set(|| Ok(value))
    }

    /// For a result whose length the program has been told, or has given.
    fn put_bytes<E: From<Error>>(self, bytes: &[u8]) -> Result<(), E> {
        let start = self.0.cast::<u8>();
        // SAFETY: it is not null, and only the program's own argument becomes an `Out`.
        self.put(()).map(|()| unsafe { start.copy_from(bytes.as_ptr(), bytes.len()) })
    }
}

/// A device's name as a C string of at most `room` bytes, which is not 0. Its end says that it is simulated,
/// so it is the start that is cut.
fn fitted(name: &str, room: usize) -> Vec<u8> {
    [&name.as_bytes()[name.len().saturating_sub(room - 1)..], b"\0"].concat()
}

/// A list that the program passes.
///
/// # Safety
/// It is null or has so many elements.
unsafe fn list<'a, T>(start: *const T, count: usize) -> Result<&'a [T], Error> {
    if start.is_null() && count > 0 {
        return Err(Error::InvalidArgument("a list is null"));
    }
    // SAFETY: as this function requires.
    Ok(unsafe { offsim_decode::slice(start, count) })
}

/// Ends each call: reports what has happened meanwhile, and gives the reason for an error, which a real
/// driver would not. offsim's own runtime explains what it cannot work around.
fn conclude<Code: Display>(call: Call, error: Option<&DriverError<Code>>) {
    if let Some(simulator) = existing() {
        simulation::report_injections(&simulator.platform, || site_of(call));
        simulator.evidence.report_news(&simulator.platform, || site_of(call));
    }
    let is_told = |cause: &Error| {
        matches!(
            cause,
            Error::Fault(_)
                | Error::Native(_)
                | Error::BadLaunch(_)
                | Error::Lost
                | Error::OutOfMemory
        )
    };
    if let Some(error) = error.filter(|it| !is_told(&it.cause) && offload::working_for().is_none())
    {
        let site = site_of(call);
        if session::is_new(site, &format!("{} {}", call.name(), error.code)) {
            session::notice(
                site,
                Message::new(format!("`{}` gives {error}", call.name())).at(Trace::here(site)),
            );
        }
    }
}

/// Defines entry points. A body gives a `Result`, which the `finish` in scope turns into the C result. It may
/// use its [`Call`] by the name in brackets.
macro_rules! driver_calls {
    ($($(#[$doc:meta])* fn $($name:ident)|+ $([$call:ident])? ($($argument:ident: $type:ty),* $(,)?) $body:block)*) => {$(
        const _: () = {
            extern "C" fn entry(call: crate::call::Call, $($argument: $type),*) -> u32 {
                $(let $call = call;)?
                let body = move || -> Result<()> { $body };
                finish(call, body())
            }
            crate::call::export! { prefix "offsim_"; $($name),+ => entry; }
        };
    )*};
}
use driver_calls;
