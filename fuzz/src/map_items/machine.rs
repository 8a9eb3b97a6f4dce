//! A runtime on a simulated device, and what must hold after every construct.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use offsim_runtime::device::DeviceError;
use offsim_runtime::mapping::{Clauses, Counts, MapItem, MapType, Mapping, Storage};
use offsim_runtime::{
    DeviceAddr, DeviceId, Error, Event, HostAddr, HostSpan, MemoryModel, Observer, Runtime, Site,
};
use offsim_sim::{Options, Platform, Profile};

use super::host::{Host, POINTER};

const DEVICE: DeviceId = DeviceId(0);
/// So few that constructs often run out of memory midway.
const BLOCKS: usize = 16;
/// A platform is slow to make, but its history grows with each copy.
const INPUTS_PER_PLATFORM: u32 = 1000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Setup {
    Cuda,
    Hsa,
    Unified,
}

pub const SETUPS: [Setup; 3] = [Setup::Cuda, Setup::Hsa, Setup::Unified];

thread_local! {
    /// With how many inputs each has run. One that fails never comes back here.
    static IDLE: RefCell<HashMap<Setup, (Arc<Platform>, u32)>> = RefCell::default();
}

impl Setup {
    fn platform(self) -> Arc<Platform> {
        let (mut profile, blocks) = match self {
            Self::Hsa => (Profile::hsa(), BLOCKS / 4),
            Self::Cuda | Self::Unified => (Profile::cuda(), BLOCKS),
        };
        profile.capacity = blocks * profile.alignment;
        let options = Options::new([profile]);
        let options = if self == Self::Unified { options.unified_shared_memory() } else { options };
        Platform::new(options).unwrap()
    }
}

/// The host addresses of the pointers that are attached.
#[derive(Default)]
struct Attached(Mutex<BTreeSet<HostAddr>>);

impl Observer for Attached {
    fn observe(&self, _: &'static Site, event: &Event<'_>) {
        let mut pointers = self.0.lock().unwrap();
        match event {
            Event::Attached { pointer, .. } => _ = pointers.insert(*pointer),
            Event::Unmapped { mapping, .. } => pointers.retain(|&it| !mapping.host.contains(it)),
            _ => {}
        }
    }
}

/// The table, and the device memory in use.
#[derive(Debug, PartialEq)]
pub struct State {
    mappings: Vec<(HostSpan, DeviceAddr, Storage, Counts)>,
    bytes_in_use: usize,
}

pub struct Machine<'a> {
    setup: Setup,
    platform: Arc<Platform>,
    earlier_inputs: u32,
    runtime: Runtime,
    attached: Arc<Attached>,
    host: &'a Host,
}

impl<'a> Machine<'a> {
    pub fn new(setup: Setup, host: &'a Host) -> Self {
        let idle = IDLE.with_borrow_mut(|idle| idle.remove(&setup));
        let (platform, earlier_inputs) = idle.unwrap_or_else(|| (setup.platform(), 0));
        let model =
            if setup == Setup::Unified { MemoryModel::Unified } else { MemoryModel::Discrete };
        let attached = Arc::new(Attached::default());
        let runtime = Runtime::new(platform.devices(), model, vec![attached.clone()]).unwrap();
        Self { setup, platform, earlier_inputs, runtime, attached, host }
    }

    fn mappings(&self) -> Vec<Mapping> {
        self.runtime.mappings(DEVICE).unwrap()
    }

    pub fn mappings_under(&self, span: HostSpan) -> usize {
        self.mappings().iter().filter(|mapping| !mapping.host.intersection(span).is_empty()).count()
    }

    pub fn state(&self) -> State {
        let mappings = self.mappings().into_iter();
        State {
            mappings: mappings.map(|it| (it.host, it.device, it.storage, it.counts)).collect(),
            bytes_in_use: self.platform.bytes_in_use(0),
        }
    }

    pub fn enter(&self, clauses: &Clauses, lookups: &[MapItem]) -> Option<Vec<Option<DeviceAddr>>> {
        // SAFETY: an item is in `host`, or is so large that it gets no copy of its own.
        let enter = || unsafe { self.runtime.enter_data(DEVICE, clauses, lookups, Site::UNKNOWN) };
        let addresses = self.checked(&[], enter)?;
        let mappings = self.mappings();
        for item in clauses.items.iter().filter(|item| !item.span.is_empty()) {
            let stands_for_it = |mapping: &Mapping| {
                let part_will_do = item.map_type.contains(MapType::IMPLICIT)
                    || mapping.storage == Storage::InPlace;
                let shared = mapping.host.intersection(item.span);
                shared == item.span || (part_will_do && !shared.is_empty())
            };
            assert!(mappings.iter().any(stands_for_it), "{item:?} is not mapped");
        }
        Some(addresses)
    }

    pub fn exit(&self, items: &[MapItem]) -> Option<()> {
        // SAFETY: only what has a copy is copied, and that is in `host`.
        self.checked(items, || unsafe { self.runtime.exit_data(DEVICE, items, Site::UNKNOWN) })
    }

    pub fn update(&self, items: &[MapItem]) {
        let before = self.state();
        // SAFETY: as for `exit`.
        self.checked(items, || unsafe { self.runtime.update(DEVICE, items, Site::UNKNOWN) });
        assert_eq!(self.state(), before, "an update changes the table");
    }

    /// Runs a construct that may write to those of `items` that have `FROM`.
    fn checked<T>(
        &self,
        items: &[MapItem],
        construct: impl FnOnce() -> offsim_runtime::Result<T>,
    ) -> Option<T> {
        let (state, bytes) = (self.state(), self.host.snapshot());
        let pointers = self.attached.0.lock().unwrap().clone();
        let result = construct();
        self.check_table();
        assert!(self.runtime.take_damage().is_empty(), "a copy runs past its block");

        if let Err(error) = &result {
            let is_expected =
                matches!(error, Error::Map(..) | Error::Device(_, DeviceError::OutOfMemory));
            assert!(is_expected, "{error}");
            assert_eq!(self.state(), state, "a failed construct changes the table");
        }
        let now = self.host.snapshot();
        for offset in (0..now.len()).filter(|&offset| now[offset] != bytes[offset]) {
            let byte = self.host.span().start() + offset;
            let asks =
                |item: &MapItem| item.map_type.contains(MapType::FROM) && item.span.contains(byte);
            assert!(result.is_ok() && items.iter().any(asks), "nothing asks to write {byte}");
            let is_pointer = pointers.iter().any(|pointer| pointer.span(POINTER).contains(byte));
            assert!(!is_pointer, "the host's copy of an attached pointer is overwritten");
        }
        result.ok()
    }

    fn check_table(&self) {
        let mut mappings = self.mappings();
        assert!(mappings.is_sorted_by(|a, b| a.host.end() <= b.host.start()), "{mappings:?}");
        assert!(mappings.iter().all(|it| !it.host.is_empty() && it.counts != Counts::default()));

        mappings.retain(|mapping| mapping.storage != Storage::InPlace);
        mappings.sort_by_key(|mapping| mapping.device);
        assert!(mappings.is_sorted_by(|a, b| a.device_span().end() <= b.device), "{mappings:?}");
        let alignment = self.platform.options().profiles[0].alignment;
        let size = |it: &Mapping| it.device_span().end() - it.allocation().unwrap();
        let owned: usize = mappings.iter().map(|it| size(it).next_multiple_of(alignment)).sum();
        assert_eq!(self.platform.bytes_in_use(0), owned, "device memory leaks");
    }

    /// Unmaps all, which must leave the platform fit for the next input.
    pub fn finish(self) {
        for mapping in self.mappings() {
            let release = |map_type| self.exit(&[MapItem::new(mapping.host, map_type)]).unwrap();
            (0..mapping.counts.holds).for_each(|_| release(MapType::HOLD));
            release(MapType::DELETE);
        }
        assert_eq!(self.state(), State { mappings: Vec::new(), bytes_in_use: 0 });
        if self.earlier_inputs < INPUTS_PER_PLATFORM {
            let used = (self.platform, self.earlier_inputs + 1);
            IDLE.with_borrow_mut(|idle| idle.insert(self.setup, used));
        }
    }
}
