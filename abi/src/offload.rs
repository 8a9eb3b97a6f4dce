//! The process's one runtime: made on first use, from the libraries registered by then.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use offsim_check::session::{DEVICE_FILE, HostFallback};
use offsim_check::{Checker, Finding, Judgement, Kind, Message, Scene, Trace};
use offsim_runtime::device::DeviceError;
use offsim_runtime::{
    DeviceId, Error, Library, LibraryId, Location, MemoryModel, Region, Result, Runtime, Site,
};
use offsim_sim::{CpuSet, DeviceProgram, Isolation, Options, Platform, Profile};
use parking_lot::Mutex;

use crate::call::Call;
use crate::{host_faults, info, libomp, session, sites};

/// OpenMP's `omp_initial_device`, and the compiler's word for "no device clause".
const UNNAMED_DEVICE: i64 = -1;

pub struct Offload {
    pub runtime: Runtime,
    pub checker: Arc<Checker>,
    /// `None` if there are no devices.
    pub platform: Option<Arc<Platform>>,
    constructs_in_progress: AtomicUsize,
}

static OFFLOAD: OnceLock<Offload> = OnceLock::new();
static IS_FORKED_CHILD: AtomicBool = AtomicBool::new(false);
static HAS_FINISHED: AtomicBool = AtomicBool::new(false);
static LIBRARIES: Mutex<Libraries> =
    Mutex::new(Libraries { model: MemoryModel::Discrete, all: BTreeMap::new() });

thread_local! {
    /// The site that this thread is doing the runtime's work for.
    static WORKING_FOR: Cell<Option<&'static Site>> = const { Cell::new(None) };
}

struct Libraries {
    model: MemoryModel,
    /// By the address of the descriptor.
    all: BTreeMap<usize, Registered>,
}

enum Registered {
    Waiting(Library),
    InRuntime(LibraryId),
}

/// `OMP_TARGET_OFFLOAD`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Policy {
    Disabled,
    Default,
    Mandatory,
}

pub fn policy() -> Policy {
    static POLICY: OnceLock<Policy> = OnceLock::new();
    *POLICY.get_or_init(|| {
        match std::env::var("OMP_TARGET_OFFLOAD").unwrap_or_default().trim().to_lowercase().as_str()
        {
            "disabled" => Policy::Disabled,
            "mandatory" => Policy::Mandatory,
            _ => Policy::Default,
        }
    })
}

/// Whether a region without an image may run on the host.
pub fn allows_host_fallback() -> bool {
    session::settings().host_fallback == HostFallback::Allow && policy() != Policy::Mandatory
}

/// Fixed by the first question. It is also the host's device number.
pub fn device_count() -> u32 {
    static COUNT: OnceLock<u32> = OnceLock::new();
    *COUNT.get_or_init(|| {
        let runnable = |registered: &Registered| match registered {
            Registered::Waiting(library) => {
                library.images.iter().any(|image| offsim_sim::can_run(image))
            }
            Registered::InRuntime(_) => true,
        };
        // Data constructs would copy stale bytes over what regions compute on the host.
        let all_on_host = || allows_host_fallback() && !LIBRARIES.lock().all.values().any(runnable);
        if policy() == Policy::Disabled || all_on_host() {
            0
        } else {
            session::settings().profiles.len() as u32
        }
    })
}

/// Does what must happen early, on a thread that nothing waits for: see `libomp::find_all` and
/// [`CpuSet::of_this_thread`].
pub fn prepare() -> CpuSet {
    static CPUS: OnceLock<CpuSet> = OnceLock::new();
    *CPUS.get_or_init(|| {
        session::attach();
        // Read now, since the program may clear its environment.
        session::settings();
        info::read_environment();
        let cpus = CpuSet::of_this_thread();
        if offsim_process::libomp::is_loaded() {
            libomp::find_all();
            crate::api::tasking::find_all();
        }
        cpus
    })
}

/// The runtime, if it exists and is this process's own.
pub fn existing() -> Option<&'static Offload> {
    OFFLOAD.get().filter(|_| !IS_FORKED_CHILD.load(Ordering::Relaxed))
}

/// The runtime, for an entry point that needs it.
pub fn get(call: Call) -> &'static Offload {
    existing().unwrap_or_else(|| {
        offsim_sim::refuse_in_kernel(|| format!("calling `{}` inside a target region", call.name()));
        let here = || Trace::here(sites::of_call(call));
        if IS_FORKED_CHILD.load(Ordering::Relaxed) {
            let message = Message::new("a child of `fork` cannot use the devices that its parent has used; a GPU's driver forbids that too");
            session::fail(message.at(here()).help("fork before the first use of a device, or `exec` in the child"));
        }
        let (cpus, count) = (prepare(), device_count());
        let mut libraries = LIBRARIES.lock();
        OFFLOAD.get_or_init(|| {
            Offload::start(&mut libraries, cpus, count).unwrap_or_else(|error| session::fail(Message::new(error).at(here())))
        })
    })
}

/// # Safety
/// As for [`Runtime::register`].
pub unsafe fn register(descriptor: usize, library: Library) {
    prepare();
    let mut libraries = LIBRARIES.lock();
    let registered = match existing() {
        // SAFETY: as this function requires.
        Some(offload) => Registered::InRuntime(unsafe { offload.runtime.register(library) }),
        None => Registered::Waiting(library),
    };
    libraries.all.insert(descriptor, registered);
}

pub fn unregister(descriptor: usize) {
    // After a fork, or in an `exit` that interrupted the runtime, locks may never be released.
    if IS_FORKED_CHILD.load(Ordering::Relaxed)
        || WORKING_FOR.get().is_some()
        || session::is_ending()
    {
        return;
    }
    sites::forget_addresses();
    let in_executable =
        offsim_process::objects::find_map(|object| Some(object.contains(descriptor)));
    HAS_FINISHED.fetch_or(in_executable == Some(true), Ordering::Release);
    let registered = LIBRARIES.lock().all.remove(&descriptor);
    if let (Some(Registered::InRuntime(id)), Some(offload)) = (registered, existing()) {
        offload.construct(Site::UNKNOWN, None, |runtime| runtime.unregister(id));
    }
}

/// Whether the executable's own image is gone, because the program is exiting.
pub fn has_finished() -> bool {
    HAS_FINISHED.load(Ordering::Acquire)
}

pub fn require_unified_memory() {
    let mut libraries = LIBRARIES.lock();
    libraries.model = MemoryModel::Unified;
    if existing().is_some_and(|offload| offload.runtime.memory_model() != MemoryModel::Unified) {
        let message = Message::new(
            "a library requires unified_shared_memory, but the devices are already in use without it",
        );
        session::fail(
            message.help("OpenMP asks for the same `requires` directive in every compilation unit"),
        );
    }
}

/// The site that the calling thread is inside the runtime for.
pub fn working_for() -> Option<&'static Site> {
    WORKING_FOR.get()
}

/// The last checks, after the program's own exit handlers.
pub fn finish() {
    if let Some(offload) = existing().filter(|_| working_for().is_none() && !session::is_ending())
        && offload.constructs_in_progress.load(Ordering::Acquire) == 0
    {
        offload.runtime.devices().for_each(|(_, device)| device.inspect_memory());
        offload.report_damage(Site::UNKNOWN);
        offload.checker.leaks(&offload.runtime).into_iter().for_each(session::report);
    }
}

/// The place that a routine's device number names.
pub fn location(number: i64) -> Option<Location> {
    let count = device_count();
    match u32::try_from(number) {
        Ok(device) if device < count => Some(Location::Device(DeviceId(device))),
        _ => (number == UNNAMED_DEVICE || number == i64::from(count)).then_some(Location::Host),
    }
}

/// The device that a construct runs on, or `None` for the host.
pub fn construct_device(number: i64, site: &'static Site) -> Option<DeviceId> {
    let number = match number {
        _ if device_count() == 0 => return None,
        // SAFETY: it has no preconditions.
        UNNAMED_DEVICE => unsafe { libomp::omp_get_default_device() }.into(),
        number => number,
    };
    match location(number).unwrap_or_else(|| session::stop(invalid_device(number, site))) {
        Location::Host => None,
        Location::Device(device) => Some(device),
    }
}

pub fn invalid_device(number: i64, site: &'static Site) -> Finding {
    let count = device_count();
    Finding::new(Kind::InvalidDevice, format!("there is no device {number}"), Trace::here(site))
        .detail(format!("omp_get_num_devices() is {count}, which is also the host's number"))
        .help(
            "check the device number and OMP_DEFAULT_DEVICE, or ask for more devices with --count",
        )
}

impl Offload {
    fn start(
        libraries: &mut Libraries,
        cpus: CpuSet,
        count: u32,
    ) -> std::result::Result<Self, String> {
        extern "C" fn after_fork() {
            IS_FORKED_CHILD.store(true, Ordering::Relaxed);
        }

        let settings = session::settings();
        let profile =
            |name: &String| Profile::built_in(name).ok_or(format!("there is no profile `{name}`"));
        let profiles = settings.profiles[..count as usize]
            .iter()
            .map(profile)
            .collect::<std::result::Result<_, _>>()?;
        let isolation = match libraries.model {
            MemoryModel::Unified => Isolation::None,
            MemoryModel::Discrete => {
                let library = offsim_process::objects::locate(after_fork as *const () as usize);
                let (library, _) = library.ok_or("cannot find our own library")?;
                Isolation::Process(DeviceProgram {
                    executable: library.with_file_name(DEVICE_FILE),
                    library,
                })
            }
        };
        let options = Options { profiles, isolation, seed: settings.seed, cpus };
        let platform = (count > 0)
            .then(|| Platform::new(options))
            .transpose()
            .map_err(|error| error.to_string())?;
        let devices = platform.as_ref().map(Platform::devices).unwrap_or_default();
        let checker = Arc::new(Checker::default());
        let runtime =
            Runtime::new(devices, libraries.model, vec![checker.clone(), Arc::new(info::Log)])
                .map_err(|error| error.to_string())?;

        for registered in libraries.all.values_mut() {
            if let Registered::Waiting(library) = registered {
                // SAFETY: `register` was promised the same.
                *registered = Registered::InRuntime(unsafe { runtime.register(library.clone()) });
            }
        }
        if policy() == Policy::Disabled {
            session::notice(
                Site::UNKNOWN,
                Message::new(
                    "OMP_TARGET_OFFLOAD is `disabled`, so target regions run on the host, unchecked",
                ),
            );
        }
        host_faults::catch();
        // SAFETY: the handler only stores to an atomic, and our library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(after_fork)) };
        Ok(Self { runtime, checker, platform, constructs_in_progress: AtomicUsize::new(0) })
    }

    fn attempt<T>(
        &self,
        site: &'static Site,
        work: impl FnOnce(&Runtime) -> Result<T>,
    ) -> Result<T> {
        let outer = WORKING_FOR.replace(Some(site));
        let result = work(&self.runtime);
        WORKING_FOR.set(outer);
        self.report_damage(site);
        result
    }

    fn report_damage(&self, site: &'static Site) {
        for damage in self.runtime.take_damage() {
            let finding = self.checker.damage(&self.runtime, damage, site);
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
        let error = match self.attempt(site, work) {
            Ok(value) => return Some(value),
            Err(
                error @ Error::Device(_, DeviceError::Fault(_) | DeviceError::FaultElsewhere(_)),
            ) => self.end(&error, site, None),
            // A failed allocation is an answer. And judging is slow, so a loop pays for it once.
            Err(Error::Device(_, DeviceError::OutOfMemory)) => return None,
            Err(error) => error,
        };
        if session::is_new(site, &format!("{:?}", std::mem::discriminant(&error))) {
            match self.checker.judge(&error, Scene { runtime: &self.runtime, site, region: None }) {
                Judgement::Bug(finding) => session::report(finding),
                Judgement::Refused(message) => session::notice(site, message),
                _ => self.end(&error, site, None),
            }
        }
        None
    }

    fn end(&self, error: &Error, site: &'static Site, region: Option<&Region>) -> ! {
        if let Error::Device(_, DeviceError::FaultElsewhere(_)) = error {
            // The thread that launched the guilty kernel knows more.
            std::thread::sleep(Duration::from_millis(500));
        }
        session::claim_ending();
        info::dump_tables_if_asked(&self.runtime, site);
        match self.checker.judge(error, Scene { runtime: &self.runtime, site, region }) {
            Judgement::Bug(finding) => session::stop(finding),
            Judgement::Ended(message, ending) => session::follow(message, ending),
            Judgement::Refused(message) | Judgement::Failure(message) => session::fail(message),
        }
    }
}
