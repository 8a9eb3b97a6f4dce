//! Makes the simulated platform that `offsim run` asked for, and tells what it injects.

use std::sync::{Arc, OnceLock};

use offsim_check::session::DEVICE_FILE;
use offsim_check::{Message, Trace};
use offsim_runtime::{MemoryModel, Site};
use offsim_sim::{
    Availability, CpuSet, DeviceProgram, Injected, Injection, Options, Platform, Vendor,
};
use parking_lot::Mutex;

use crate::libraries;
use crate::session::{self, Settings};

static HAVE_HAPPENED: Mutex<Vec<Injection>> = Mutex::new(Vec::new());
static PLATFORM: OnceLock<Result<Arc<Platform>, String>> = OnceLock::new();

/// The process's one platform, which OpenMP and the simulated drivers share.
pub fn platform(cpus: CpuSet) -> Result<Arc<Platform>, String> {
    PLATFORM.get_or_init(|| start(cpus)).clone()
}

pub fn existing() -> Option<&'static Platform> {
    shared().map(Arc::as_ref)
}

pub fn shared() -> Option<&'static Arc<Platform>> {
    PLATFORM.get()?.as_ref().ok()
}

fn start(cpus: CpuSet) -> Result<Arc<Platform>, String> {
    let Settings { simulation, gpus, .. } = session::settings();
    let mut options = simulation.clone();
    follow_xnack_request(&mut options);
    if libraries::model() == MemoryModel::Unified {
        options = options.unified_shared_memory();
    }
    let library = offsim_process::objects::locate(start as *const () as usize);
    let (library, _) = library.ok_or("cannot find our own library")?;
    let numbered = match gpus.is_empty() {
        true => (0..options.profiles.len()).collect(),
        false => gpus.iter().map(|gpu| gpu.ordinal).collect(),
    };
    let program =
        DeviceProgram { executable: library.with_file_name(DEVICE_FILE), library, numbered };
    Platform::for_native_kernels(options, program, cpus).map_err(|error| error.to_string())
}

/// As ROCr does. It changes what is checked, so it is not done silently.
fn follow_xnack_request(options: &mut Options) {
    let (wanted, effect) = match std::env::var("HSA_XNACK").as_deref() {
        Ok("0") => (Availability::Never, "HSA_XNACK=0 switches unified memory off"),
        Ok("1") => (Availability::Always, "HSA_XNACK=1 lets kernels reach all host memory"),
        _ => return,
    };
    for profile in options.profiles.iter_mut().filter(|profile| profile.vendor == Vendor::Hsa) {
        if ![Availability::Never, wanted].contains(&profile.unified_memory) {
            profile.unified_memory = wanted;
            let text = format!("{effect} on {}", profile.device_name());
            session::notice(Site::UNKNOWN, Message::new(text));
        }
    }
}

/// Tells of the first time that each injection happens at a site.
pub fn report_injections(platform: &Platform, site: impl Fn() -> &'static Site) {
    for Injected { injection, call, device } in platform.take_injected() {
        let site = site();
        if session::is_new(site, &injection.to_string()) {
            HAVE_HAPPENED.lock().push(injection);
            let noun = injection.failure.noun();
            let text = format!("injected `{injection}`: {noun} {call} fails, on device {device}");
            session::notice(site, Message::new(text).at(Trace::here(site)));
        }
    }
}

/// A run that never met its failure says nothing about how the program handles it.
pub fn report_missed_injections(platform: &Platform) {
    let happened = HAVE_HAPPENED.lock().clone();
    for injection in platform.options().injections.iter().filter(|it| !happened.contains(it)) {
        let text = format!("`{injection}` was to be injected, but never came up");
        session::notice(Site::UNKNOWN, Message::new(text));
    }
}
