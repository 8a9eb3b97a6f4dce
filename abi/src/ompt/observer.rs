//! Turns the runtime's events into callbacks, of the EMI form if the tool has both.

use std::cell::Cell;
use std::ffi::c_uint;
use std::sync::atomic::{AtomicU64, Ordering};

use offsim_runtime::{Construct, DeviceId, Event, Observer, Operation, Site, Timing};

use super::callbacks::{Data, Endpoint, Host};
use super::devices::Devices;
use super::operations::{DataOp, Kind, construct_code};

pub struct Tool {
    host: &'static Host,
    pub devices: Devices,
    last_id: AtomicU64,
}

/// What the tool may keep from the begin of a thread's work to its end.
struct Current {
    is_in_construct: Cell<bool>,
    target: Cell<Data>,
    operation: Cell<Data>,
    teams: Cell<c_uint>,
}

thread_local! {
    static CURRENT: Current = const {
        Current {
            is_in_construct: Cell::new(false),
            target: Cell::new(0),
            operation: Cell::new(0),
            teams: Cell::new(0),
        }
    };
}

impl Observer for Tool {
    fn observe(&self, site: &'static Site, event: &Event<'_>) {
        use Endpoint::{Begin, End};
        CURRENT.with(|current| match *event {
            Event::Begin { device, construct, .. } => {
                self.target(current, Begin, device, construct, site)
            }
            Event::End { device, construct } => self.target(current, End, device, construct, site),
            Event::Started(operation) => self.data_op(current, Begin, operation, site),
            Event::Finished(operation, _) => self.data_op(current, End, operation, site),
            Event::Launch { region, .. } => {
                current.teams.set(region.grid.teams.unwrap_or(0));
                self.submit(current, Begin);
            }
            Event::KernelEnded { .. } => self.submit(current, End),
            Event::ImageLoaded { device, library, bytes } => {
                self.devices.load(device, library, bytes)
            }
            Event::ImageUnloaded { device, library } => self.devices.unload(device, library),
            _ => {}
        });
    }

    fn follows_operations(&self) -> bool {
        true
    }
}

/// The callbacks get numbers, and pointers to data that lasts as long as the thread.
impl Tool {
    pub fn new<'a>(host: &'static Host, names: impl Iterator<Item = &'a str>) -> Self {
        Self { host, devices: Devices::new(host, names), last_id: AtomicU64::new(0) }
    }

    fn new_id(&self) -> Data {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    fn target(
        &self,
        current: &Current,
        endpoint: Endpoint,
        device: DeviceId,
        construct: Construct,
        site: &Site,
    ) {
        let (kind, device) = (construct_code(construct, site.timing), self.devices.number(device));
        let (task, target, code) = ((self.host.task_data)(), &current.target, site.return_address);
        current.is_in_construct.set(endpoint == Endpoint::Begin);
        if let Some(callback) = self.host.target_emi() {
            let target_task = (self.host.target_task_data)();
            // SAFETY: as the type says.
            unsafe { callback(kind, endpoint, device, task, target_task, target.as_ptr(), code) };
        } else {
            if endpoint == Endpoint::Begin {
                target.set(self.new_id());
            }
            // SAFETY: as the type says.
            self.host
                .target()
                .inspect(|it| unsafe { it(kind, endpoint, device, task, target.get(), code) });
        }
        if endpoint == Endpoint::End {
            target.set(0);
        }
    }

    fn data_op(&self, current: &Current, endpoint: Endpoint, operation: &Operation, site: &Site) {
        let Some(op @ DataOp { kind, from, to, len }) = DataOp::of(operation, &self.devices) else {
            return;
        };
        // A construct's own code says that it is deferred.
        let timing = if current.is_in_construct.get() { Timing::InTheCall } else { site.timing };
        let (op, code) = (op.code(timing), site.return_address);
        let Current { target, operation: id, .. } = current;
        if endpoint == Endpoint::Begin {
            id.set(self.new_id());
        }
        // The older form is called once, while the device address is valid.
        let only_endpoint = if kind == Kind::Delete { Endpoint::Begin } else { Endpoint::End };
        // SAFETY: as the type says.
        unsafe {
            if let Some(callback) = self.host.data_op_emi() {
                let (task, target, id) =
                    ((self.host.target_task_data)(), target.as_ptr(), id.as_ptr());
                callback(endpoint, task, target, id, op, from.0, from.1, to.0, to.1, len, code);
            } else if let Some(callback) = self.host.data_op().filter(|_| endpoint == only_endpoint)
            {
                callback(target.get(), id.get(), op, from.0, from.1, to.0, to.1, len, code);
            }
        }
        if endpoint == Endpoint::End && !current.is_in_construct.get() {
            target.set(0);
        }
    }

    fn submit(&self, current: &Current, endpoint: Endpoint) {
        let Current { target, operation: id, teams, .. } = current;
        if endpoint == Endpoint::Begin {
            id.set(self.new_id());
        }
        // SAFETY: as the type says.
        unsafe {
            if let Some(callback) = self.host.submit_emi() {
                callback(endpoint, target.as_ptr(), id.as_ptr(), teams.get());
            } else if let Some(callback) =
                self.host.submit().filter(|_| endpoint == Endpoint::Begin)
            {
                callback(target.get(), id.get(), teams.get());
            }
        }
    }
}
