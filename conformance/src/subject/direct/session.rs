//! A runtime with its devices, and the buffers, streams and events of the current scenario.

use std::sync::Arc;

use offsim_gpu::PROBE_KERNEL;
use offsim_reference::{
    self as scenario, Answer, Buffer, Memory, Op, Probe, Query, Side, TableRow,
};
use offsim_runtime::device::{DeviceError, Grid, Kernel, Pool, Stream, StreamEvent};
use offsim_runtime::mapping::{Mapping, Storage};
use offsim_runtime::rect::Pair;
use offsim_runtime::{
    Device, DeviceAddr, DeviceId, Entry, EntryKind, HostAddr, Library, Location, MemoryModel,
    Pointer, Runtime, Site,
};
use parking_lot::Mutex;

use super::Machine;
use crate::subject::addresses::{Buffers, counting};
use crate::subject::spy::{Spy, Watch};
use crate::subject::{Addresses, Attempt};
use crate::{Error, Result, Schedule};

pub(super) const SITE: &Site = Site::UNKNOWN;
/// Stands for the probe's target region.
pub(super) const PROBE_ENTRY: HostAddr = HostAddr(1);

/// A runtime with its devices, and the buffers, streams and events of the current scenario.
pub struct Session {
    pub(super) runtime: Runtime,
    pub(super) watch: Arc<Mutex<Watch>>,
    buffers: Buffers,
    /// For each device, the probe and a stream for work that is waited for at once.
    own: Vec<(Kernel, Stream)>,
    streams: [Option<(scenario::Device, Stream)>; scenario::Stream::LIMIT],
    events: [Option<(scenario::Device, StreamEvent)>; scenario::Event::LIMIT],
    machine: Box<dyn Machine>,
}

pub(super) fn id(device: scenario::Device) -> DeviceId {
    DeviceId(device.0.into())
}

pub(super) fn pointer(side: Side, address: usize) -> Pointer {
    Pointer::new(
        if let Side::Device(device) = side { Location::Device(id(device)) } else { Location::Host },
        address,
    )
}

/// The answer that a runtime's error stands for.
pub(super) fn failure(error: offsim_runtime::Error) -> Answer {
    match error {
        offsim_runtime::Error::Launch(_) => Answer::Fault,
        offsim_runtime::Error::Device(_, error) => device_failure(error),
        error => Answer::Refused(error.to_string()),
    }
}

pub(super) fn device_failure(error: DeviceError) -> Answer {
    match error {
        DeviceError::Fault(_) | DeviceError::FaultElsewhere(_) => Answer::Fault,
        DeviceError::Lost | DeviceError::Deadlock(_) | DeviceError::Backend(_) => {
            Answer::Broke(error.to_string())
        }
        error => Answer::Refused(error.to_string()),
    }
}

fn runtime_pool(pool: scenario::Pool) -> Option<(DeviceId, Pool)> {
    match pool {
        scenario::Pool::Pageable => None,
        scenario::Pool::Device(device) => Some((id(device), Pool::Device)),
        scenario::Pool::Pinned(device) => Some((id(device), Pool::Pinned)),
        scenario::Pool::Managed(device) => Some((id(device), Pool::Managed)),
    }
}

impl Addresses for Session {
    fn buffer(&self, buffer: Buffer) -> (usize, scenario::Pool) {
        let (address, _, pool) = self.buffers.get(buffer);
        (address, pool)
    }

    fn mapped(&self, device: scenario::Device, host: usize) -> Attempt<Option<usize>> {
        Ok(self.runtime.mapped_address(id(device), HostAddr(host)).map_err(failure)?.map(|it| it.0))
    }

    unsafe fn copy(&self, from: (Side, usize), to: (Side, usize), len: usize) -> Attempt<()> {
        let (from, to) = (pointer(from.0, from.1), pointer(to.0, to.1));
        // SAFETY: as this method requires.
        unsafe { self.runtime.copy(from, to, Pair::default(), len, SITE) }.map_err(failure)
    }
}

impl Session {
    pub(super) fn new(machine: Box<dyn Machine>, memory: Memory) -> Result<Self> {
        let (watch, image) = (Arc::<Mutex<Watch>>::default(), machine.probe_image());
        let devices = machine.devices();
        let prepare = |device: &Arc<dyn Device>| {
            // SAFETY: the image is the back end's own.
            let image = unsafe { device.load_image(&image) }?;
            Ok((device.find_kernel(image, PROBE_KERNEL)?, device.create_stream()?))
        };
        let own = devices.iter().map(prepare).collect::<std::result::Result<_, DeviceError>>();
        let own =
            own.map_err(|error| Error(format!("cannot prepare the probe kernel: {error}")))?;

        let spies = devices
            .into_iter()
            .map(|device| Arc::new(Spy { device, watch: Arc::clone(&watch) }) as _);
        let model =
            if memory == Memory::Unified { MemoryModel::Unified } else { MemoryModel::Discrete };
        let runtime = Runtime::new(spies.collect(), model, Vec::new())
            .map_err(|error| Error(error.to_string()))?;
        let entry =
            Entry { host: PROBE_ENTRY, symbol: PROBE_KERNEL.into(), kind: EntryKind::Kernel };
        // SAFETY: the image is the back end's own, and a kernel's entry is never dereferenced.
        unsafe { runtime.register(Library { images: vec![image], entries: vec![entry] }) };
        Ok(Self {
            runtime,
            watch,
            buffers: Buffers::new(),
            own,
            streams: [None; _],
            events: [None; _],
            machine,
        })
    }

    pub(super) fn restart(&mut self, schedule: Schedule) -> Result<()> {
        let events = std::mem::take(&mut self.events).into_iter().flatten();
        let streams = std::mem::take(&mut self.streams).into_iter().flatten();
        let mut destroyed = (events
            .map(|(device, event)| self.device(device).destroy_event(event)))
        .chain(streams.map(|(device, stream)| self.device(device).destroy_stream(stream)));
        destroyed
            .try_for_each(|outcome| outcome)
            .map_err(|error| Error(format!("cannot destroy a stream or event: {error}")))?;
        self.machine.set_schedule(schedule);
        Ok(())
    }

    /// The runtime under test.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// A device as the runtime sees it.
    ///
    /// # Panics
    /// If there is no such device.
    pub fn device(&self, device: scenario::Device) -> &dyn Device {
        self.runtime.device(id(device)).expect("the model allows only the setup's devices")
    }

    fn stream(&self, stream: scenario::Stream) -> (scenario::Device, Stream) {
        self.streams[stream.index()].expect("the model allows only open streams")
    }

    /// Lets `queue` add work to `stream`. Without one, it gets another, which is waited for.
    pub fn on_stream(
        &self,
        device: scenario::Device,
        stream: Option<scenario::Stream>,
        queue: impl FnOnce(&dyn Device, Stream) -> std::result::Result<(), DeviceError>,
    ) -> Attempt {
        let (backend, own) = (self.device(device), self.own[device.index()].1);
        match stream {
            Some(stream) => queue(backend, self.stream(stream).1),
            None => queue(backend, own).and(backend.synchronize(own)),
        }
        .map_or_else(|error| Err(device_failure(error)), |()| Ok(Answer::Done))
    }

    /// The answer to give for an attempt, now that the devices' calls have been watched.
    pub fn conclude(&self, attempt: Attempt) -> Answer {
        let mut watch = self.watch.lock();
        watch.failure = None;
        let (Ok(answer) | Err(answer)) = attempt;
        if std::mem::take(&mut watch.saw_misaligned_fill) { Answer::MisalignedFill } else { answer }
    }

    /// # Safety
    /// As for [`Subject::perform`](crate::Subject::perform).
    pub(super) unsafe fn perform(&mut self, op: &Op) -> Answer {
        // SAFETY: as this method requires.
        let attempt = unsafe { self.attempt(op) };
        self.conclude(attempt)
    }

    unsafe fn attempt(&mut self, op: &Op) -> Attempt {
        // SAFETY: the model has checked every range that is used, and that nothing races with it.
        unsafe {
            match *op {
                Op::Write { to, len, first } => return self.store(to, &counting(first, len)),
                Op::Point { at, to } => return self.store(at, &self.address(to)?.to_ne_bytes()),
                Op::Transfer(ref transfer, stream) => return self.transfer(transfer, stream),
                Op::Probe(device, probe, stream) => return self.probe(device, probe, stream),
                Op::Stray(device, at) => {
                    return self.probe(device, Probe { from: at, to: at, len: 1, add: 0 }, None);
                }
                Op::Query(query) => return self.answer(query),
                Op::Construct(ref construct) => self.construct(construct).map_err(failure),
                Op::Allocate { buffer, size, pool } => self.allocate(buffer, size, pool),
                Op::Free { buffer, pool } => self.free(buffer, pool),
                Op::Grant { buffer, ref peers } => {
                    let (address, pool) = self.buffer(buffer);
                    let peers: Vec<_> = peers.iter().map(|&peer| self.device(peer)).collect();
                    let owner =
                        self.device(pool.device().expect("only a device's memory is granted"));
                    owner.grant_access(DeviceAddr(address), &peers).map_err(device_failure)
                }
                Op::Associate { device, host, storage } => {
                    let (span, storage) = (
                        HostAddr(self.own(host.start())).span(host.len),
                        DeviceAddr(self.own(storage)),
                    );
                    self.runtime.associate(id(device), span, storage, SITE).map_err(failure)
                }
                Op::Disassociate { device, host } => self
                    .runtime
                    .disassociate(id(device), HostAddr(self.own(host)), SITE)
                    .map_err(failure),
                Op::Open(stream, device) => (self.device(device).create_stream())
                    .map(|made| self.streams[stream.index()] = Some((device, made)))
                    .map_err(device_failure),
                Op::Record(event, stream) => self.record(event, stream).map_err(device_failure),
                Op::Await(event, stream) => {
                    let ((device, stream), event) =
                        (self.stream(stream), self.events[event.index()]);
                    let (_, event) = event.expect("the model allows only recorded events");
                    self.device(device).wait_event(stream, event).map_err(device_failure)
                }
                Op::Wait(stream) => {
                    let (device, stream) = self.stream(stream);
                    self.device(device).synchronize(stream).map_err(device_failure)
                }
            }
            .map(|()| Answer::Done)
        }
    }

    fn allocate(&mut self, buffer: Buffer, size: usize, pool: scenario::Pool) -> Attempt<()> {
        let address = match runtime_pool(pool) {
            Some((device, pool)) => {
                self.runtime.allocate(device, pool, size, SITE).map_err(failure)?.0
            }
            None => self
                .machine
                .allocate_pageable(size)
                .ok_or(Answer::Refused("out of memory".into()))?,
        };
        self.buffers.insert(buffer, address, size, pool);
        Ok(())
    }

    unsafe fn free(&mut self, buffer: Buffer, pool: scenario::Pool) -> Attempt<()> {
        let (address, _) = self.buffer(buffer);
        match runtime_pool(pool) {
            Some((device, pool)) => {
                self.runtime.free(device, pool, DeviceAddr(address), SITE).map_err(failure)?
            }
            // SAFETY: the model lets only pageable memory be freed so, once nothing uses it.
            None => unsafe { self.machine.free_pageable(address) },
        }
        self.buffers.remove(buffer);
        match self.runtime.take_damage().is_empty() {
            true => Ok(()),
            false => Err(Answer::Broke("bytes outside every allocation have been written".into())),
        }
    }

    fn record(
        &mut self,
        event: scenario::Event,
        stream: scenario::Stream,
    ) -> std::result::Result<(), DeviceError> {
        let (device, stream) = self.stream(stream);
        let new = self.device(device).record_event(stream)?;
        let old = self.events[event.index()].replace((device, new));
        old.map_or(Ok(()), |(device, old)| self.device(device).destroy_event(old))
    }

    unsafe fn probe(
        &self,
        device: scenario::Device,
        probe: Probe,
        stream: Option<scenario::Stream>,
    ) -> Attempt {
        let args =
            [self.address(probe.from)?, self.address(probe.to)?, probe.len, probe.add.into()];
        let kernel = self.own[device.index()].0;
        // SAFETY: these are the probe's arguments, and the model has checked its ranges.
        self.on_stream(device, stream, |device, stream| unsafe {
            device.launch(stream, kernel, Grid::default(), &args)
        })
    }

    unsafe fn answer(&self, query: Query) -> Attempt {
        Ok(match query {
            // SAFETY: the model has checked the range.
            Query::Read { at, len } => unsafe { self.read(at, len) }?,
            // SAFETY: likewise.
            Query::Follow { at, origin } => unsafe { self.follow(at, origin) }?,
            Query::Present { device, at } => {
                Answer::Truth(self.mapped(device, self.own(at))?.is_some())
            }
            Query::Accessible { pointer: it, len } => Answer::Truth(
                self.runtime
                    .is_accessible(pointer(it.side, self.address(it.spot)?), len)
                    .map_err(failure)?,
            ),
            Query::Allocations => Answer::Count(self.watch.lock().allocations),
            Query::Mappings(device) => {
                let mappings = self.runtime.mappings(id(device)).map_err(failure)?;
                let mut rows =
                    mappings.iter().map(|it| self.row(it)).collect::<Attempt<Vec<_>>>()?;
                rows.sort_unstable();
                Answer::Table(rows)
            }
        })
    }

    fn row(&self, mapping: &Mapping) -> Attempt<TableRow> {
        let start = self.buffers.name_of(mapping.host.start().0);
        let start =
            start.ok_or_else(|| Answer::Broke("memory outside every buffer is mapped".into()))?;
        Ok(TableRow {
            section: start.buffer.section(start.offset, mapping.host.len()),
            references: (mapping.storage != Storage::Associated).then_some(mapping.counts.dynamic),
            holds: mapping.counts.holds,
        })
    }
}
