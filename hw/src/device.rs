//! A GPU behind the [`Device`] trait.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use offsim_gpu::openmp::Stage;
use offsim_runtime::device::{
    AllocationRequest, DeviceError, DeviceInfo, Grid, Image, Kernel, PointerInfo, Pool, Result,
    Route, Rows, Stream, StreamEvent,
};
use offsim_runtime::{Device, DeviceAddr, DeviceSpan, HostAddr, HostSpan, MemoryModel};
use parking_lot::RwLock;

use crate::Gpu;
use crate::backend::{Backend, Memory, Place};
use crate::ledger::{Ledger, Lock, Range, RangeKind};
use crate::program::{Lane, Program, Routine, Seat};

/// Handles by number, each with the index of its device. No lock is held while one is used or dropped.
struct Table<T> {
    made: AtomicUsize,
    live: RwLock<BTreeMap<usize, (usize, Arc<T>)>>,
}

const NO_HANDLE: DeviceError =
    DeviceError::InvalidArgument("no such stream, event, image or kernel");

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { made: AtomicUsize::new(0), live: RwLock::default() }
    }
}

impl<T> Table<T> {
    fn add(&self, device: usize, value: impl Into<Arc<T>>) -> usize {
        let number = self.made.fetch_add(1, Ordering::Relaxed);
        self.live.write().insert(number, (device, value.into()));
        number
    }

    /// One of `device`, or of any.
    fn get(&self, device: Option<usize>, number: usize) -> Result<Arc<T>> {
        let found = self.live.read().get(&number).cloned();
        found
            .filter(|(owner, _)| device.is_none_or(|it| it == *owner))
            .map(|(_, value)| value)
            .ok_or(NO_HANDLE)
    }

    fn take(&self, device: Option<usize>, number: usize) -> Result<Arc<T>> {
        self.get(device, number).inspect(|_| _ = self.live.write().remove(&number))
    }
}

/// The devices of one runtime.
struct Group<B: Backend> {
    seats: Vec<(Arc<B>, DeviceInfo)>,
    model: MemoryModel,
    ledger: Arc<RwLock<Ledger>>,
    lanes: Table<Lane<B>>,
    events: Table<B::Event>,
    routines: Table<Routine<B>>,
    programs: Table<Program<B>>,
}

struct GpuDevice<B: Backend> {
    group: Arc<Group<B>>,
    index: usize,
}

pub fn open<B: Backend>(
    gpus: &[Gpu],
    model: MemoryModel,
    ledger: &Arc<RwLock<Ledger>>,
) -> Result<Vec<Arc<dyn Device>>> {
    let seat = |backend: B| {
        let Gpu { id, name, uid, alignment, reaches_pageable_memory, .. } = backend.gpu().clone();
        (
            Arc::new(backend),
            DeviceInfo { name: id.label(&name), uid, alignment, reaches_pageable_memory },
        )
    };
    let group = Arc::new(Group {
        seats: B::open(gpus)?.into_iter().map(seat).collect(),
        model,
        ledger: Arc::clone(ledger),
        lanes: Table::default(),
        events: Table::default(),
        routines: Table::default(),
        programs: Table::default(),
    });
    Ok((0..gpus.len())
        .map(|index| Arc::new(GpuDevice { group: Arc::clone(&group), index }) as _)
        .collect())
}

impl<B: Backend> Group<B> {
    /// Where an allocation that is asked of `pool` comes from.
    fn source(&self, pool: Pool) -> Pool {
        if (pool, self.model) == (Pool::Device, MemoryModel::Unified) {
            Pool::Managed
        } else {
            pool
        }
    }
}

impl<B: Backend> Drop for Group<B> {
    /// Errors are those of a device that has faulted.
    fn drop(&mut self) {
        self.lanes.live.get_mut().clear();
        let Ledger { ranges, locks } = std::mem::take(&mut *self.ledger.write());
        for (address, Range { kind, owner, .. }) in ranges {
            if let RangeKind::Allocated(pool) = kind {
                // SAFETY: it is live, and each lane has waited for its work.
                let _ = unsafe { self.seats[owner].0.free(self.source(pool), address) };
            }
        }
        locks.into_keys().for_each(|start| _ = self.seats[0].0.unlock(start));
    }
}

impl<B: Backend> GpuDevice<B> {
    fn backend(&self) -> &Arc<B> {
        &self.group.seats[self.index].0
    }

    fn lane(&self, stream: Stream) -> Result<Arc<Lane<B>>> {
        self.group.lanes.get(Some(self.index), stream.0)
    }

    fn program(&self, image: Image) -> Result<Arc<Program<B>>> {
        self.group.programs.get(Some(self.index), image.0)
    }

    /// Checks a range that this device is to use.
    fn place(&self, span: DeviceSpan) -> Result<Place> {
        let pool = match self.query_pointer(span.start()) {
            PointerInfo::Allocated { span: whole, pool } if whole.covers(span) => pool,
            PointerInfo::Peer(whole) if whole.covers(span) => Pool::Device,
            _ => return Err(DeviceError::InvalidRange(span)),
        };
        let is_allocated = || {
            self.group
                .ledger
                .read()
                .range_at(span.start())
                .is_some_and(|it| matches!(it.kind, RangeKind::Allocated(_)))
        };
        let is_own = pool == Pool::Device && (self.group.source(pool) == pool || !is_allocated());
        Ok(Place {
            address: span.start().0,
            memory: if is_own { Memory::Device } else { Memory::Shared },
        })
    }

    fn host_place(&self, address: HostAddr, len: usize) -> Place {
        let span = DeviceAddr(address.0).span(len);
        let is_ours = self.group.ledger.read().range_at(span.start()).is_some();
        let shared = is_ours.then(|| self.place(span).ok()).flatten();
        shared.unwrap_or(Place { address: address.0, memory: Memory::Pageable })
    }
}

// SAFETY: a driver's allocations overlap nothing, and pinned and managed ones are the host's to use.
// Each device range of a copy is checked, and a stream's synchronization waits for its copies.
unsafe impl<B: Backend> Device for GpuDevice<B> {
    fn info(&self) -> &DeviceInfo {
        &self.group.seats[self.index].1
    }

    fn allocate(
        &self,
        AllocationRequest { pool, size, .. }: AllocationRequest,
    ) -> Result<DeviceAddr> {
        if pool == Pool::Managed && !self.backend().gpu().has_managed_memory {
            return Err(DeviceError::Unsupported("managed memory, on this GPU,".into()));
        }
        let address = self.backend().allocate(self.group.source(pool), size)?;
        self.group.ledger.write().add(address.span(size), RangeKind::Allocated(pool), self.index);
        Ok(address)
    }

    fn free(&self, address: DeviceAddr) -> Result<()> {
        let mut ledger = self.group.ledger.write();
        let (&mut Range { owner, .. }, pool) = ledger.allocation(self.index, address)?;
        ledger.ranges.remove(&address);
        // The driver may wait for the device.
        drop(ledger);
        // SAFETY: it was live, and has just left the ledger.
        match unsafe { self.group.seats[owner].0.free(self.group.source(pool), address) } {
            // It goes with the context.
            Err(DeviceError::Fault(_) | DeviceError::Lost) => Ok(()),
            freed => freed,
        }
    }

    fn grant_access(&self, address: DeviceAddr, peers: &[&dyn Device]) -> Result<()> {
        let (seats, unsupported) =
            (&self.group.seats, || DeviceError::Unsupported("peer access".into()));
        let index_of =
            |peer: &&dyn Device| seats.iter().position(|(_, info)| std::ptr::eq(info, peer.info()));
        let mut peers =
            peers.iter().map(index_of).collect::<Option<Vec<_>>>().ok_or_else(unsupported)?;
        peers.retain(|&peer| peer != self.index);
        let mut ledger = self.group.ledger.write();
        let (range, pool) = ledger.allocation(self.index, address)?;
        if self.group.source(pool) == Pool::Device {
            let backends: Vec<&B> = peers.iter().map(|&peer| &*seats[peer].0).collect();
            if !backends
                .iter()
                .all(|peer| self.backend().gpu().peers.contains(&peer.gpu().id.ordinal))
            {
                return Err(unsupported());
            }
            self.backend().grant(address, &backends)?;
        }
        range.peers = peers;
        Ok(())
    }

    fn lock_host(&self, span: HostSpan) -> Result<DeviceAddr> {
        let mut ledger = self.group.ledger.write();
        let alias = match ledger.locks.get(&span.start()) {
            Some(lock) if lock.alias.len() == span.len() => lock.alias,
            Some(_) => {
                return Err(DeviceError::InvalidArgument(
                    "another device has locked a range of another size there",
                ));
            }
            None => self.backend().lock(span)?.span(span.len()),
        };
        // At its own address it stays host memory, of which a copy may take more than is locked.
        if alias.start().0 != span.start().0 {
            ledger.add(alias, RangeKind::Alias, self.index);
        }
        ledger
            .locks
            .entry(span.start())
            .or_insert(Lock { alias, holders: [].into() })
            .holders
            .insert(self.index);
        Ok(alias.start())
    }

    fn unlock_host(&self, address: HostAddr) -> Result<()> {
        let mut ledger = self.group.ledger.write();
        let lock = ledger.locks.get_mut(&address).filter(|it| it.holders.contains(&self.index));
        let lock = lock.ok_or(DeviceError::InvalidArgument("no lock starts at the address"))?;
        lock.holders.remove(&self.index);
        let (alias, is_held) = (lock.alias.start(), !lock.holders.is_empty());
        if is_held {
            return Ok(());
        }
        ledger.locks.remove(&address);
        if alias.0 != address.0 {
            ledger.ranges.remove(&alias);
        }
        self.backend().unlock(address)
    }

    fn query_pointer(&self, address: DeviceAddr) -> PointerInfo {
        let ledger = self.group.ledger.read();
        let Some(&Range { span, kind, owner, ref peers }) = ledger.range_at(address) else {
            drop(ledger);
            return match self.backend().query(address) {
                // The driver's padding after one of ours.
                PointerInfo::Allocated { span, pool }
                    if self.group.ledger.read().ranges.contains_key(&span.start()) =>
                {
                    PointerInfo::Vacant(pool)
                }
                info => info,
            };
        };
        match kind {
            RangeKind::Allocated(pool @ (Pool::Pinned | Pool::Managed)) => {
                PointerInfo::Allocated { span, pool }
            }
            RangeKind::Alias => PointerInfo::Allocated { span, pool: Pool::Pinned },
            _ if owner == self.index => PointerInfo::Allocated { span, pool: Pool::Device },
            RangeKind::Allocated(pool)
                if self.group.source(pool) != pool || peers.contains(&self.index) =>
            {
                PointerInfo::Peer(span)
            }
            _ => PointerInfo::Unknown,
        }
    }

    fn create_stream(&self) -> Result<Stream> {
        Ok(Stream(self.group.lanes.add(self.index, Lane::new(self.backend())?)))
    }

    fn destroy_stream(&self, stream: Stream) -> Result<()> {
        self.group.lanes.take(Some(self.index), stream.0).map(drop)
    }

    fn synchronize(&self, stream: Stream) -> Result<()> {
        self.backend().synchronize(&self.lane(stream)?.stream)
    }

    fn record_event(&self, stream: Stream) -> Result<StreamEvent> {
        Ok(StreamEvent(
            self.group.events.add(self.index, self.backend().record(&self.lane(stream)?.stream)?),
        ))
    }

    fn wait_event(&self, stream: Stream, event: StreamEvent) -> Result<()> {
        self.backend().wait(&self.lane(stream)?.stream, &*self.group.events.get(None, event.0)?)
    }

    fn destroy_event(&self, event: StreamEvent) -> Result<()> {
        self.group.events.take(None, event.0).map(drop)
    }

    unsafe fn copy(&self, stream: Stream, route: Route, len: usize) -> Result<()> {
        // SAFETY: as this method requires.
        unsafe { self.copy_rows(stream, route, Rows::single(len)) }
    }

    unsafe fn copy_rows(&self, stream: Stream, route: Route, rows: Rows) -> Result<()> {
        let [read, written] = rows.extents().map_err(DeviceError::InvalidArgument)?;
        let (from, to) = match route {
            Route::Upload { from, to } => {
                (self.host_place(from, read), self.place(to.span(written))?)
            }
            Route::Download { from, to } => {
                (self.place(from.span(read))?, self.host_place(to, written))
            }
            Route::Within { from, to } => {
                (self.place(from.span(read))?, self.place(to.span(written))?)
            }
        };
        // SAFETY: the device's ends have been checked, and the caller vouches for the host's.
        unsafe { self.backend().copy(&self.lane(stream)?.stream, from, to, rows) }
    }

    fn fill_words(&self, stream: Stream, start: DeviceAddr, word: u32, count: usize) -> Result<()> {
        if !start.0.is_multiple_of(size_of::<u32>()) || count == 0 {
            return Err(DeviceError::InvalidArgument("a fill takes one or more aligned words"));
        }
        self.place(start.span(count.saturating_mul(size_of::<u32>())))?;
        // SAFETY: the range has been checked.
        unsafe { self.backend().fill(&self.lane(stream)?.stream, start, word, count) }
    }

    fn can_run(&self, image: &[u8]) -> bool {
        self.backend().gpu().can_run(image)
    }

    unsafe fn load_image(&self, image: &Arc<[u8]>) -> Result<Image> {
        let seat = Seat { number: self.index, count: self.group.seats.len() };
        // SAFETY: as this method requires.
        Ok(Image(
            self.group
                .programs
                .add(self.index, unsafe { Program::load(self.backend(), image, seat) }?),
        ))
    }

    fn unload_image(&self, image: Image) -> Result<()> {
        let program = self.group.programs.take(Some(self.index), image.0)?;
        self.group
            .routines
            .live
            .write()
            .retain(|_, (_, routine)| !Arc::ptr_eq(&routine.program, &program));
        self.group.ledger.write().ranges.retain(|_, range| range.kind != RangeKind::Global(image));
        match program.run(Stage::Fini) {
            // As when the driver has shut down, at the end of the process.
            Err(DeviceError::Lost) => Ok(()),
            ran => ran,
        }
    }

    fn find_global(&self, image: Image, name: &str) -> Result<DeviceSpan> {
        let span = self.program(image)?.global(name)?;
        self.group.ledger.write().add(span, RangeKind::Global(image), self.index);
        Ok(span)
    }

    fn find_kernel(&self, image: Image, name: &str) -> Result<Kernel> {
        Ok(Kernel(self.group.routines.add(self.index, self.program(image)?.routine(name)?)))
    }

    fn bind_indirect_calls(
        &self,
        image: Image,
        functions: &[(HostAddr, DeviceAddr)],
    ) -> Result<()> {
        self.program(image)?.bind_indirect_calls(functions)
    }

    unsafe fn launch(
        &self,
        stream: Stream,
        kernel: Kernel,
        grid: Grid,
        args: &[usize],
    ) -> Result<()> {
        let (routine, lane) =
            (self.group.routines.get(Some(self.index), kernel.0)?, self.lane(stream)?);
        // SAFETY: as this method requires, and no image is unloaded while its kernels are queued.
        unsafe { routine.launch(&lane, grid, args) }
    }
}
