//! Performs operations through a library's C entry points, as a compiled program would.

use std::ffi::c_int;
use std::path::Path;
use std::sync::atomic::{AtomicI32, Ordering};

use offsim_reference::{
    Answer, Buffer, Construct, Device, Directive, Features, Op, PeerAccess, Pool, Probe, Query,
    Side, Stream, Traits, Transfer,
};

use super::abi::{Allocate, Api, Deferred, Free};
use super::arrays::Arrays;
use super::tasks::{self, Tasks, with_objects};
use crate::subject::addresses::{Buffers, columns, counting};
use crate::subject::{Addresses, Attempt};

/// After each buffer, as a library need not notice an overrun.
const RED_ZONE: usize = 16;
const CANARY: u8 = 0xa5;
const DECLARED: &str = "the model allows only what the traits declare";

/// Of the queued launches since the last wait: not 0 if one failed.
static LAUNCH_STATUS: AtomicI32 = AtomicI32::new(0);

pub struct Client {
    pub traits: Traits,
    api: Api,
    host: c_int,
    buffers: Buffers,
    has_canary: [bool; Buffer::LIMIT],
    /// Each pageable buffer's bytes. Words, for `malloc`'s alignment.
    pageable: Vec<(Buffer, Vec<u128>)>,
    tasks: Tasks,
    /// OpenMP does not say that an async rectangle copies its arrays, so they outlive the call.
    shapes: Vec<[Vec<usize>; 5]>,
}

fn status(routine: &str, status: c_int) -> Attempt {
    if status == 0 {
        Ok(Answer::Done)
    } else {
        Err(Answer::Refused(format!("`{routine}` returns {status}")))
    }
}

impl Addresses for Client {
    fn buffer(&self, buffer: Buffer) -> (usize, Pool) {
        let (address, _, pool) = self.buffers.get(buffer);
        (address, pool)
    }

    fn mapped(&self, device: Device, host: usize) -> Attempt<Option<usize>> {
        // SAFETY: it takes any address.
        Ok(Some(unsafe { (self.api.required.omp_get_mapped_ptr)(host, device.0.into()) })
            .filter(|&it| it != 0))
    }

    unsafe fn copy(&self, from: (Side, usize), to: (Side, usize), len: usize) -> Attempt<()> {
        // SAFETY: as this method requires.
        let returned = unsafe {
            (self.api.required.omp_target_memcpy)(
                to.1,
                from.1,
                len,
                0,
                0,
                self.number(to.0),
                self.number(from.0),
            )
        };
        status("omp_target_memcpy", returned).map(drop)
    }
}

impl Client {
    /// # Safety
    /// The library is trusted code.
    pub unsafe fn load(path: &Path) -> Result<Self, String> {
        // SAFETY: as this function requires.
        let api = unsafe { Api::load(path) }?;
        // SAFETY: the library has been set up.
        let host = unsafe { (api.required.omp_get_num_devices)() };
        if host <= 0 {
            return Err("it shows no device for an x86-64 image, so all would run on the host; is OMP_TARGET_OFFLOAD `disabled`?".into());
        }
        let pageable = Box::new(0u8);
        // SAFETY: it takes any address.
        let reaches = |it: super::abi::Accessible| unsafe {
            (it.omp_target_is_accessible)(&raw const *pageable as usize, 1, 0) != 0
        };
        let declared = [
            (Features::PINNED, api.pinned.is_some()),
            (Features::MANAGED, api.managed.is_some()),
            (Features::PAGEABLE, api.accessible.is_some_and(reaches)),
            (Features::MEMSET, api.memset.is_some()),
            (Features::MEMSET_ASYNC, api.memset_async.is_some()),
            (Features::ACCESSIBLE, api.accessible.is_some()),
            (Features::ATTACH, api.takes_attach_items),
            (Features::STREAMS, api.deferred.is_some()),
        ];
        let features = declared.into_iter().filter(|&(_, has)| has).map(|(it, _)| it).collect();
        let traits = Traits {
            devices: Device::LIMIT.min(host as usize),
            features,
            peers: PeerAccess::OnRequest,
        };
        Ok(Self {
            traits,
            api,
            host,
            buffers: Buffers::new(),
            has_canary: [false; _],
            pageable: Vec::new(),
            tasks: Tasks::default(),
            shapes: Vec::new(),
        })
    }

    pub fn restart(&mut self) {
        self.tasks = Tasks::default();
        self.shapes.clear();
    }

    fn number(&self, side: Side) -> c_int {
        if let Side::Device(device) = side { device.0.into() } else { self.host }
    }

    fn deferred(&self) -> Deferred {
        self.api.deferred.expect(DECLARED)
    }

    /// # Safety
    /// As for [`Subject::perform`](crate::Subject::perform).
    pub unsafe fn perform(&mut self, op: &Op) -> Answer {
        // SAFETY: as this method requires.
        unsafe { self.attempt(op) }.unwrap_or_else(|answer| answer)
    }

    unsafe fn attempt(&mut self, op: &Op) -> Attempt {
        let api = self.api.required;
        // SAFETY: the model has checked every range that is used, and that nothing races with it.
        unsafe {
            match *op {
                Op::Allocate { buffer, size, pool } => return self.allocate(buffer, size, pool),
                Op::Free { buffer, pool } => return self.free(buffer, pool),
                Op::Write { to, len, first } => return self.store(to, &counting(first, len)),
                Op::Point { at, to } => return self.store(at, &self.address(to)?.to_ne_bytes()),
                Op::Transfer(ref transfer, stream) => return self.transfer(transfer, stream),
                Op::Probe(device, probe, stream) => return self.probe(device, probe, stream),
                Op::Construct(ref construct) => return self.construct(construct),
                Op::Query(query) => return self.answer(query),
                Op::Associate { device, host, storage } => {
                    let (start, (base, _)) = (self.own(host.start()), self.buffer(storage.buffer));
                    let returned = (api.omp_target_associate_ptr)(
                        start,
                        base,
                        host.len,
                        storage.offset,
                        device.0.into(),
                    );
                    return status("omp_target_associate_ptr", returned);
                }
                Op::Disassociate { device, host } => {
                    return status(
                        "omp_target_disassociate_ptr",
                        (api.omp_target_disassociate_ptr)(self.own(host), device.0.into()),
                    );
                }
                Op::Wait(_) => {
                    tasks::wait(&self.deferred());
                    return status("__tgt_target_kernel", LAUNCH_STATUS.swap(0, Ordering::AcqRel));
                }
                Op::Open(..) => {}
                Op::Record(event, stream) => self.tasks.record(event, stream),
                Op::Await(event, stream) => self.tasks.await_event(event, stream),
                Op::Grant { .. } | Op::Stray(..) => unreachable!("{DECLARED}"),
            }
        }
        Ok(Answer::Done)
    }

    fn allocator(&self, pool: Pool) -> Option<(Allocate, Free, c_int)> {
        let (allocate, free) = match pool {
            Pool::Pinned(_) => self
                .api
                .pinned
                .map(|it| (it.llvm_omp_target_alloc_host, it.llvm_omp_target_free_host))
                .expect(DECLARED),
            Pool::Managed(_) => self
                .api
                .managed
                .map(|it| (it.llvm_omp_target_alloc_shared, it.llvm_omp_target_free_shared))
                .expect(DECLARED),
            Pool::Device(_) | Pool::Pageable => {
                (self.api.required.omp_target_alloc, self.api.required.omp_target_free)
            }
        };
        Some((allocate, free, pool.device()?.0.into()))
    }

    fn allocate(&mut self, buffer: Buffer, size: usize, pool: Pool) -> Attempt {
        let address = match self.allocator(pool) {
            // SAFETY: it takes any size.
            Some((allocate, _, device)) => unsafe { allocate(size + RED_ZONE, device) },
            None => {
                let words = vec![0; (size + RED_ZONE).div_ceil(size_of::<u128>())];
                self.pageable.push_mut((buffer, words)).1.as_mut_ptr() as usize
            }
        };
        if address == 0 {
            return Err(Answer::Refused("the allocation gives null".into()));
        }
        self.buffers.insert(buffer, address, size, pool);
        // SAFETY: the red zone was allocated with the buffer.
        unsafe { self.store(buffer.at(size), &[CANARY; RED_ZONE]) }?;
        // Where a copy is broken, that is for another check to say.
        self.has_canary[buffer.index()] = self.is_canary_intact(buffer)?;
        Ok(Answer::Done)
    }

    fn is_canary_intact(&self, buffer: Buffer) -> Attempt<bool> {
        let (_, size, _) = self.buffers.get(buffer);
        // SAFETY: the red zone was allocated with the buffer, and no operation names it.
        Ok(unsafe { self.load(buffer.at(size), RED_ZONE) }? == [CANARY; RED_ZONE])
    }

    unsafe fn free(&mut self, buffer: Buffer, pool: Pool) -> Attempt {
        if self.has_canary[buffer.index()] && !self.is_canary_intact(buffer)? {
            return Err(Answer::Broke(format!(
                "bytes just past the end of {buffer} have been written"
            )));
        }
        if let Some((_, free, device)) = self.allocator(pool) {
            // SAFETY: the model has checked that it is of this pool, and no longer in use.
            unsafe { free(self.buffer(buffer).0, device) };
        }
        self.buffers.remove(buffer);
        self.pageable.retain(|&(other, _)| other != buffer);
        Ok(Answer::Done)
    }

    unsafe fn transfer(&mut self, transfer: &Transfer, stream: Option<Stream>) -> Attempt {
        let dependences = stream.map(|stream| self.tasks.next(stream));
        let to = transfer.destination();
        let (target, to_device) = (self.address(to.spot)?, self.number(to.side));
        // SAFETY: the model has checked the ranges.
        unsafe {
            match *transfer {
                Transfer::Words { .. } => unreachable!("{DECLARED}"),
                Transfer::Fill { len, value, .. } => {
                    let returned = match dependences {
                        None => (self.api.memset.expect(DECLARED).omp_target_memset)(
                            target, value, len, to_device,
                        ),
                        Some(it) => with_objects(&it, |count, objects| {
                            (self.api.memset_async.expect(DECLARED).omp_target_memset_async)(
                                target, value, len, to_device, count, objects,
                            )
                        }),
                    };
                    let wrong = || {
                        Answer::Refused("`omp_target_memset` does not return its pointer".into())
                    };
                    (returned == target).then_some(Answer::Done).ok_or_else(wrong)
                }
                Transfer::Copy { from, len, .. } => {
                    let ((to, to_offset), from_device) =
                        (self.base_and_offset(to)?, self.number(from.side));
                    let (from, from_offset) = self.base_and_offset(from)?;
                    let returned = match dependences {
                        None => (self.api.required.omp_target_memcpy)(
                            to,
                            from,
                            len,
                            to_offset,
                            from_offset,
                            to_device,
                            from_device,
                        ),
                        Some(it) => with_objects(&it, |count, objects| {
                            (self.deferred().omp_target_memcpy_async)(
                                to,
                                from,
                                len,
                                to_offset,
                                from_offset,
                                to_device,
                                from_device,
                                count,
                                objects,
                            )
                        }),
                    };
                    status("omp_target_memcpy", returned)
                }
                Transfer::Rect { from, element, ref axes, .. } => {
                    let (source, from_device, rank) =
                        (self.address(from.spot)?, self.number(from.side), axes.len() as c_int);
                    let [volume, from_at, from_of, to_at, to_of] =
                        self.shapes.push_mut(columns(axes)).each_ref().map(|it| it.as_ptr());
                    let returned = match dependences {
                        None => (self.api.required.omp_target_memcpy_rect)(
                            target,
                            source,
                            element,
                            rank,
                            volume,
                            to_at,
                            from_at,
                            to_of,
                            from_of,
                            to_device,
                            from_device,
                        ),
                        Some(it) => with_objects(&it, |count, objects| {
                            (self.deferred().omp_target_memcpy_rect_async)(
                                target,
                                source,
                                element,
                                rank,
                                volume,
                                to_at,
                                from_at,
                                to_of,
                                from_of,
                                to_device,
                                from_device,
                                count,
                                objects,
                            )
                        }),
                    };
                    status("omp_target_memcpy_rect", returned)
                }
            }
        }
    }

    unsafe fn probe(&mut self, device: Device, probe: Probe, stream: Option<Stream>) -> Attempt {
        let (mut arrays, launch) = (Arrays::default(), self.api.required.__tgt_target_kernel);
        arrays.push_literals(&[
            self.address(probe.from)?,
            self.address(probe.to)?,
            probe.len,
            probe.add.into(),
        ]);
        // SAFETY: the model has checked the ranges, and lets nothing race with queued work.
        let run = move || unsafe { arrays.launch(launch, device.0.into()) };
        let Some(stream) = stream else { return status("__tgt_target_kernel", run()) };
        let work = Box::new(move || _ = LAUNCH_STATUS.fetch_or(run(), Ordering::AcqRel));
        tasks::defer(&self.deferred(), self.tasks.next(stream), work);
        Ok(Answer::Done)
    }

    unsafe fn construct(&self, construct: &Construct) -> Attempt {
        let (api, arrays, device) =
            (self.api.required, Arrays::of_construct(construct, self), construct.device.0.into());
        // SAFETY: the model has checked the construct.
        unsafe {
            match construct.directive {
                Directive::Enter => arrays.pass_to(api.__tgt_target_data_begin_mapper, device),
                Directive::Exit => arrays.pass_to(api.__tgt_target_data_end_mapper, device),
                Directive::Update => arrays.pass_to(api.__tgt_target_data_update_mapper, device),
                Directive::Target(_) => {
                    return status(
                        "__tgt_target_kernel",
                        arrays.launch(api.__tgt_target_kernel, device),
                    );
                }
            }
        }
        Ok(Answer::Done)
    }

    unsafe fn answer(&self, query: Query) -> Attempt {
        // SAFETY: the model has checked the ranges that are read, and the routines take any address.
        unsafe {
            match query {
                Query::Read { at, len } => self.read(at, len),
                Query::Follow { at, origin } => self.follow(at, origin),
                Query::Present { device, at } => Ok(Answer::Truth(
                    (self.api.required.omp_target_is_present)(self.own(at), device.0.into()) != 0,
                )),
                Query::Accessible { pointer, len } => {
                    let ask = self.api.accessible.expect(DECLARED).omp_target_is_accessible;
                    Ok(Answer::Truth(
                        ask(self.address(pointer.spot)?, len, self.number(pointer.side)) != 0,
                    ))
                }
                Query::Mappings(_) | Query::Allocations => unreachable!("{DECLARED}"),
            }
        }
    }
}
