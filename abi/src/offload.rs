//! The process's one runtime: made on first use, from the libraries registered by then.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use offsim_check::{Checker, Judgement, Message, Scene, Trace};
use offsim_hw::Machine;
use offsim_runtime::device::DeviceError;
use offsim_runtime::{Error, Event, MemoryModel, Observer, Region, Result, Runtime, Site, Timing};
use offsim_sim::{CpuSet, Platform};
use offsim_watch::host as watch;

use crate::call::Call;
use crate::numbering::{Policy, device_count, policy};
use crate::{
    checked, driver, hardware, host_faults, info, libomp, libraries, nowait, ompt, session,
    simulation, sites, watchdog,
};

pub struct Offload {
    pub runtime: Runtime,
    pub checker: Arc<Checker>,
    devices: Devices,
    constructs_in_progress: AtomicUsize,
}

enum Devices {
    None,
    Simulated(Arc<Platform>),
    Gpus(Machine),
}

/// Those that every run has, as one, since each observer costs a call for each event.
struct StandingObservers(Arc<Checker>);

impl Observer for StandingObservers {
    fn observe(&self, site: &'static Site, event: &Event<'_>) {
        self.0.observe(site, event);
        info::Log.observe(site, event);
        watch::Events.observe(site, event);
    }
}

static OFFLOAD: OnceLock<Offload> = OnceLock::new();
static IS_FORKED_CHILD: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The site that this thread is doing the runtime's work for.
    static WORKING_FOR: Cell<Option<&'static Site>> = const { Cell::new(None) };
}

/// Does what must happen early, on a thread that nothing waits for: see `libomp::find_all` and
/// [`CpuSet::of_this_thread`].
pub fn prepare() -> CpuSet {
    static CPUS: OnceLock<CpuSet> = OnceLock::new();
    *CPUS.get_or_init(|| {
        session::attach();
        watchdog::start();
        // Read now, since the program may clear its environment.
        nowait::set_up(&session::settings().simulation);
        info::read_environment();
        let cpus = CpuSet::of_this_thread();
        if offsim_process::libomp::is_loaded() {
            libomp::find_all();
            crate::api::tasking::find_all();
        }
        cpus
    })
}

fn is_forked_child() -> bool {
    IS_FORKED_CHILD.load(Ordering::Relaxed)
}

/// The runtime, if it exists and is this process's own.
pub fn existing() -> Option<&'static Offload> {
    OFFLOAD.get().filter(|_| !is_forked_child())
}

/// The runtime, for an entry point that needs it.
#[inline]
pub fn get(call: Call) -> &'static Offload {
    existing().unwrap_or_else(|| first_use(call))
}

#[cold]
fn first_use(call: Call) -> &'static Offload {
    offsim_sim::refuse_in_kernel(|| format!("calling `{}` inside a target region", call.name()));
    let here = || Trace::here(sites::of_call(call));
    if is_forked_child() {
        let text = "a child of `fork` cannot use the devices that its parent has used";
        let help = "fork before the first use of a device, or `exec` in the child";
        session::fail(Message::new(text).at(here()).help(help));
    }
    let (cpus, count) = (prepare(), device_count());
    hardware::gpus();
    // A tool's start-up may call us, so no lock is held.
    ompt::connect();
    let mut libraries = libraries::lock();
    OFFLOAD.get_or_init(|| {
        let started = Offload::start(libraries::model(), cpus, count);
        let offload = started.unwrap_or_else(|error| session::fail(Message::new(error).at(here())));
        libraries.hand_to(&offload.runtime);
        offload
    })
}

/// The site that the calling thread is inside the runtime for.
pub fn working_for() -> Option<&'static Site> {
    WORKING_FOR.get()
}

/// Whether locks may be held by threads that will never release them: after a fork, or in an
/// `exit` that has interrupted the runtime or follows a fatal error.
pub fn is_unusable() -> bool {
    is_forked_child() || working_for().is_some() || session::is_ending()
}

/// The runtime, if the process is ending while nothing uses it.
fn idle() -> Option<&'static Offload> {
    existing().filter(|it| !is_unusable() && it.constructs_in_progress.load(Ordering::Acquire) == 0)
}

/// The last checks, after the program's own exit handlers and destructors.
pub fn finish() {
    if !is_unusable() {
        checked::flush();
    }
    if let Some(offload) = idle() {
        offload.runtime.devices().for_each(|(_, device)| device.inspect_memory());
        offload.report_damage(Site::UNKNOWN);
        offload.checker.leaks(&offload.runtime).into_iter().for_each(session::report);
        libraries::warn_if_none_has_registered();
        libraries::unregister_executable();
        checked::flush();
        ompt::finalize_devices();
    }
    let driver = driver::existing().filter(|_| !is_unusable());
    driver.inspect(|driver| driver.finish());
    if idle().is_some() || driver.is_some() {
        simulation::existing().inspect(|platform| simulation::report_missed_injections(platform));
    }
}

/// The part of that which needs a GPU's driver.
pub fn finish_on_devices() {
    idle().inspect(|_| libraries::unregister_executable());
}

impl Offload {
    fn start(model: MemoryModel, cpus: CpuSet, count: u32) -> std::result::Result<Self, String> {
        extern "C" fn after_fork() {
            IS_FORKED_CHILD.store(true, Ordering::Relaxed);
        }

        let devices = match hardware::gpus() {
            _ if count == 0 => Devices::None,
            [] => Devices::Simulated(simulation::platform(cpus)?),
            _ => Devices::Gpus(hardware::open(model)?),
        };
        let backends = match &devices {
            Devices::None => Vec::new(),
            Devices::Simulated(platform) => platform.devices(),
            Devices::Gpus(machine) => machine.devices(),
        };
        let checker = Arc::new(Checker::default());
        let mut observers: Vec<Arc<dyn Observer>> =
            vec![Arc::new(StandingObservers(checker.clone()))];
        let names = || backends.iter().map(|device| device.info().name.as_str());
        observers.extend(ompt::observer(names()));
        observers.extend(session::timeline_recorder());
        let runtime =
            Runtime::new(backends, model, observers).map_err(|error| error.to_string())?;
        checked::follow(model);

        if policy() == Policy::Disabled {
            session::notice(
                Site::UNKNOWN,
                Message::new(
                    "OMP_TARGET_OFFLOAD is `disabled`, so regions run on the host, unchecked",
                ),
            );
        }
        host_faults::catch();
        // SAFETY: the handler only stores to an atomic, and our library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(after_fork)) };
        Ok(Self { runtime, checker, devices, constructs_in_progress: AtomicUsize::new(0) })
    }

    /// Whether `address`, which the host has failed to reach, is a device's. Safe in a signal handler.
    pub fn owns(&self, address: usize) -> bool {
        match &self.devices {
            Devices::None => false,
            Devices::Simulated(platform) => platform.owns(address),
            Devices::Gpus(machine) => machine.owns(address),
        }
    }

    fn attempt<T>(
        &self,
        site: &'static Site,
        work: impl FnOnce(&Runtime) -> Result<T>,
    ) -> Result<T> {
        let outer = WORKING_FOR.replace(Some(site));
        let result = work(&self.runtime);
        WORKING_FOR.set(outer);
        // Hardware notices no damage, and has no failures injected.
        if let Some(platform) = simulation::existing().filter(|it| it.has_news()) {
            self.report_damage(site);
            simulation::report_injections(platform, || site);
        }
        result
    }

    #[cold]
    fn report_damage(&self, site: &'static Site) {
        let is_known =
            |address| watch::existing().is_some_and(|it| it.has_reported_stray_write(address));
        for damage in self.runtime.take_damage().into_iter().filter(|it| !is_known(it.address)) {
            let finding = self.checker.damage(&self.runtime, &[], damage, site);
            if session::is_new(site, &finding.message) {
                session::report(finding);
            }
        }
    }

    /// Does a construct's work. A construct has no way to fail, so any error ends the program.
    pub fn construct<T>(
        &self,
        site: &'static Site,
        region: Option<&Region>,
        work: impl FnOnce(&Runtime) -> Result<T>,
    ) -> T {
        self.constructs_in_progress.fetch_add(1, Ordering::AcqRel);
        let result =
            self.attempt(site, work).unwrap_or_else(|error| self.end(&error, site, region));
        self.constructs_in_progress.fetch_sub(1, Ordering::AcqRel);
        result
    }

    /// Does a routine's work. Gives `None`, after reporting why, if the routine is to fail.
    pub fn routine<T>(
        &self,
        site: &'static Site,
        work: impl FnOnce(&Runtime) -> Result<T>,
    ) -> Option<T> {
        self.attempt(site, work).map_err(|error| self.report_failed_routine(&error, site)).ok()
    }

    #[cold]
    fn report_failed_routine(&self, error: &Error, site: &'static Site) {
        match error {
            Error::Device(_, DeviceError::Fault(_) | DeviceError::FaultElsewhere(_)) => {
                self.end(error, site, None)
            }
            Error::Device(_, DeviceError::CopyFailed | DeviceError::Lost) => {
                if site.timing == Timing::Deferred {
                    self.end(error, site, None);
                }
                if session::is_new(site, &error.to_string()) {
                    session::notice(site, offsim_check::refusal(error, site));
                }
            }
            // A failed allocation is an answer.
            Error::Device(_, DeviceError::OutOfMemory) => {}
            // Judging is slow, so a loop pays for it once.
            _ if session::is_new(site, &format!("{:?}", std::mem::discriminant(error))) => {
                match self
                    .checker
                    .judge(error, Scene { runtime: &self.runtime, site, region: None })
                {
                    Judgement::Bug(finding) => session::report(finding),
                    Judgement::Refused(message) => session::notice(site, message),
                    _ => self.end(error, site, None),
                }
            }
            _ => {}
        }
    }

    #[cold]
    fn end(&self, error: &Error, site: &'static Site, region: Option<&Region>) -> ! {
        if let Error::Device(_, DeviceError::FaultElsewhere(_)) = error {
            // The thread that launched the guilty kernel knows more.
            std::thread::sleep(Duration::from_millis(500));
        }
        session::claim_ending();
        checked::flush();
        info::dump_tables_if_asked(&self.runtime, site);
        match self.checker.judge(error, Scene { runtime: &self.runtime, site, region }) {
            Judgement::Bug(finding) => session::stop(finding),
            Judgement::Ended(message, ending) => session::follow(message, ending),
            Judgement::Refused(message) | Judgement::Failure(message) => {
                let help = if let Error::NoImage(device) = *error {
                    hardware::how_to_build(device)
                } else {
                    None
                };
                session::fail(help.into_iter().fold(message, Message::help))
            }
        }
    }
}
