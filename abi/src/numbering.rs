//! How many devices there are, and what a device number means.

use std::sync::{Arc, OnceLock};

use offsim_check::session::HostFallback;
use offsim_check::{Finding, Kind, Trace};
use offsim_runtime::{DeviceId, Location, Site};

use crate::{hardware, libomp, libraries, session};

/// OpenMP's `omp_initial_device`, and the compiler's word for "no device clause".
const UNNAMED_DEVICE: i64 = -1;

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
        // Data constructs would copy stale bytes over what regions compute on the host.
        let gpus = &session::settings().gpus;
        let can_run = |image: &Arc<[u8]>| match gpus.is_empty() {
            true => offsim_sim::can_run(image),
            false => hardware::gpus().iter().any(|gpu| gpu.can_run(image)),
        };
        let all_on_host = || allows_host_fallback() && !libraries::images().iter().any(can_run);
        if policy() == Policy::Disabled || all_on_host() {
            0
        } else if gpus.is_empty() {
            session::settings().simulation.profiles.len() as u32
        } else {
            gpus.len() as u32
        }
    })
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
