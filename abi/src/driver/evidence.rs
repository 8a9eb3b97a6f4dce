//! Turns what goes wrong under a driver into findings.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use offsim_check::{Checker, Finding, Judgement, Kind, Message, Scene, Trace};
use offsim_runtime::device::{Access, DeviceError, Pool};
use offsim_runtime::{
    Block, DeviceAddr, DeviceId, DeviceSpan, Event, FailedLaunch, MemoryModel, Observer, Purpose,
    Runtime, Site,
};
use offsim_sim::{Actor, Error, Platform, Problem, Violation};
use parking_lot::Mutex;

use crate::session;

pub struct Evidence {
    /// It maps nothing. The checker asks it what an address is.
    runtime: Runtime,
    checker: Checker,
    blocks: Mutex<BTreeMap<DeviceAddr, Block>>,
    /// For each device, where its last kernel was launched, and whether its stop has been reported.
    devices: Vec<(Mutex<&'static Site>, AtomicBool)>,
}

impl Evidence {
    pub fn new(platform: &Arc<Platform>) -> Self {
        let devices = platform.devices();
        Self {
            devices: devices
                .iter()
                .map(|_| (Mutex::new(Site::UNKNOWN), AtomicBool::new(false)))
                .collect(),
            runtime: Runtime::new(devices, MemoryModel::Discrete, Vec::new())
                .expect("any device can be discrete"),
            checker: Checker::default(),
            blocks: Mutex::default(),
        }
    }

    pub fn allocated(
        &self,
        device: usize,
        pool: Pool,
        span: DeviceSpan,
        site: &'static Site,
    ) -> DeviceAddr {
        let block = Block {
            device: DeviceId(device as u32),
            span,
            purpose: Purpose::Allocated(pool),
            name: None,
            site,
        };
        self.blocks.lock().insert(span.start(), block);
        span.start()
    }

    pub fn freed(&self, start: DeviceAddr, site: &'static Site) {
        if let Some(block) = self.blocks.lock().remove(&start) {
            self.checker.observe(site, &Event::Freed(&block));
        }
    }

    /// The device for which the block at `address` was allocated.
    pub fn device_of(&self, address: DeviceAddr) -> Option<usize> {
        let blocks = self.blocks.lock();
        let (_, block) =
            blocks.range(..=address).next_back().filter(|(_, it)| it.span.contains(address))?;
        Some(block.device.0 as usize)
    }

    pub fn launched(&self, device: usize, site: &'static Site) {
        *self.devices[device].0.lock() = site;
    }

    pub fn blocks(&self) -> Vec<Block> {
        self.blocks.lock().values().copied().collect()
    }

    pub fn host_fault(&self, access: Access, address: usize, place: Trace) -> Finding {
        let finding =
            self.checker.host_fault(&self.runtime, &self.blocks(), access, address, place);
        match finding.kind {
            Kind::DeviceMemoryOnHost => finding
                .help("copy the data to the host first, or allocate memory that both sides reach"),
            _ => finding,
        }
    }

    /// Reports each stray write, and why a device has stopped, once.
    pub fn report_news(&self, platform: &Platform, site: impl Fn() -> &'static Site) {
        for damage in self.runtime.take_damage() {
            session::report(self.checker.damage(&self.runtime, &self.blocks(), damage, site()));
        }
        for (device, (launched_at, is_reported)) in self.devices.iter().enumerate() {
            let Some(reason) = platform.stop_reason(device) else { continue };
            if is_reported.swap(true, Ordering::AcqRel) {
                continue;
            }
            let launched_at = *launched_at.lock();
            match reason {
                Error::Native(error) => self.report_twin(device, error, launched_at),
                Error::Fault(it) if matches!(it.actor, Actor::Kernel(_)) => {
                    session::report(judge(&it, Trace::of_site(launched_at)))
                }
                Error::Fault(it) => session::report(
                    judge(&it, Trace::here(site()))
                        .detail("it was queued earlier, and came to light in this call"),
                ),
                // A bad launch has been reported, and a loss was injected.
                _ => {}
            }
        }
    }

    /// Reports the failure of a twin's kernel or constructor.
    pub fn report_twin(&self, device: usize, error: DeviceError, site: &'static Site) {
        let device = DeviceId(device as u32);
        let error = match error {
            DeviceError::Fault(fault) | DeviceError::FaultElsewhere(fault) => {
                offsim_runtime::Error::Launch(Box::new(FailedLaunch {
                    device,
                    fault,
                    privates: self.blocks(),
                }))
            }
            error => {
                return session::refuse(Message::new(error.to_string()).at(Trace::of_site(site)));
            }
        };
        match self.checker.judge(&error, Scene { runtime: &self.runtime, site, region: None }) {
            Judgement::Bug(finding) => session::report(finding),
            Judgement::Ended(message, _) | Judgement::Refused(message) => {
                session::notice(site, message)
            }
            Judgement::Failure(message) => session::refuse(message),
        }
    }
}

fn judge(violation: &Violation, place: Trace) -> Finding {
    let kind = match violation.problem {
        Problem::OutOfBounds(_) => Kind::OutOfBounds,
        Problem::Pageable => Kind::HostMemoryOnDevice,
        _ => Kind::InvalidAccess,
    };
    Finding::new(kind, violation.to_string(), place)
}
