//! Writes the runtime's events to this process's spool.

use std::io;
use std::path::Path;

use offsim_runtime::device::Pool;
use offsim_runtime::mapping::Mapping;
use offsim_runtime::{
    Block, Construct, DeviceId, Event, Location, Name, Observer, Operation, Outcome, Purpose, Site,
};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::spool::SpoolWriter;
use super::{Action, Activity, Entry};
use crate::Trace;

/// The observer that records a timeline.
pub struct Recorder {
    /// `None` after a failure.
    state: Mutex<Option<State>>,
    on_failure: fn(io::Error),
}

struct State {
    spool: SpoolWriter,
    sites: FxHashSet<usize>,
}

impl Recorder {
    /// For the session in `folder`. At its first failure it calls `on_failure`, and gives up.
    pub fn new(folder: &Path, on_failure: fn(io::Error)) -> Self {
        let state = State { spool: SpoolWriter::new(folder), sites: FxHashSet::default() };
        Self { state: Mutex::new(Some(state)), on_failure }
    }
}

impl State {
    fn write(&mut self, site: &'static Site, entry: &Entry) -> io::Result<()> {
        if self.sites.is_empty() {
            let program = std::env::current_exe().unwrap_or_default();
            let name = program.file_name().unwrap_or_default().to_string_lossy();
            self.spool.write(&Entry::Process(name.into()))?;
        }
        if self.sites.insert(number_of(site)) {
            self.spool.write(&Entry::Site(number_of(site), Trace::of_site(site)))?;
        }
        self.spool.write(entry)
    }
}

impl Observer for Recorder {
    fn observe(&self, site: &'static Site, event: &Event<'_>) {
        let Some(entry) = entry_for(site, event) else { return };
        let mut state = self.state.lock();
        if let Some(Err(error)) = state.as_mut().map(|state| state.write(site, &entry)) {
            *state = None;
            (self.on_failure)(error);
        }
    }

    fn follows_operations(&self) -> bool {
        true
    }
}

fn number_of(site: &'static Site) -> usize {
    std::ptr::from_ref(site) as usize
}

fn device_of(location: Location) -> Option<u32> {
    if let Location::Device(device) = location { Some(device.0) } else { None }
}

fn entry_for(site: &'static Site, event: &Event<'_>) -> Option<Entry> {
    let on = |action, device: DeviceId| Activity {
        action,
        site: number_of(site),
        device: Some(device.0),
        name: None,
        bytes: None,
    };
    let with = |activity, name: Name, len: usize| Activity {
        name: name.map(|name| name.expression.clone()),
        bytes: Some(len as u64),
        ..activity
    };
    let of_block =
        |action, block: &Block| with(on(action, block.device), block.name, block.span.len());
    let of_mapping = |action, device, mapping: &Mapping| {
        Entry::Instant(with(on(action, device), mapping.name, mapping.host.len()))
    };
    let memory = |block: &Block, sign: i64| {
        let is_on_device = block.purpose != Purpose::Allocated(Pool::Pinned);
        is_on_device.then(|| Entry::Memory(block.device.0, sign * block.span.len() as i64))
    };
    Some(match *event {
        Event::Begin { device, construct, .. } => {
            let action = match construct {
                Construct::Target => Action::Target,
                Construct::EnterData => Action::EnterData,
                Construct::ExitData => Action::ExitData,
                Construct::Update => Action::Update,
            };
            Entry::Begin(on(action, device))
        }
        Event::Launch { device, kernel, .. } => {
            Entry::Begin(Activity { name: Some(kernel.into()), ..on(Action::Kernel, device) })
        }
        // Their mapping's events tell of these.
        Event::Started(Operation::Associate { .. } | Operation::Disassociate { .. })
        | Event::Finished(Operation::Associate { .. } | Operation::Disassociate { .. }, _) => {
            return None;
        }
        Event::Started(Operation::Allocate(block)) => {
            Entry::Begin(of_block(Action::Allocate, block))
        }
        Event::Started(Operation::Free(block)) => Entry::Begin(of_block(Action::Free, block)),
        Event::Started(&Operation::Copy { from, to, len, name }) => {
            let copy = with(on(Action::Copy(device_of(from.location())), DeviceId(0)), name, len);
            Entry::Begin(Activity { device: device_of(to.location()), ..copy })
        }
        Event::Started(&Operation::Fill { device, span, .. }) => {
            Entry::Begin(with(on(Action::Fill, device), None, span.len()))
        }
        Event::OnStream { device, stream } => Entry::OnStream(device.0, stream.0),
        Event::Finished(_, Outcome::Failed) => Entry::Failed,
        Event::Finished(..) | Event::End { .. } | Event::KernelEnded { .. } => Entry::End,
        Event::Mapped { device, mapping } => of_mapping(Action::Map, device, mapping),
        Event::Recounted { device, mapping } => of_mapping(Action::Remap, device, mapping),
        Event::Unmapped { device, mapping } => of_mapping(Action::Unmap, device, mapping),
        Event::Allocated(block) => memory(block, 1)?,
        Event::Freed(block) => memory(block, -1)?,
        _ => return None,
    })
}
