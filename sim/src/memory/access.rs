//! Decides whether an access is allowed, and keeps the caches in step with it.

use std::sync::atomic::{AtomicU64, Ordering};

use offsim_runtime::device::Access;
use offsim_runtime::{DeviceAddr, DeviceSpan};
use parking_lot::{Mutex, MutexGuard};

use super::cache::Cache;
use super::{Found, Home, Intent, Lock, Space};
use crate::agent::Agents;
use crate::{Actor, Agent, Error, Grain, Problem, Result, Violation};

/// One end of a copy or fill: an address that the model gave out or, if vouched for, any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    address: DeviceAddr,
    is_trusted: bool,
}

impl Address {
    /// Host memory that the model knows nothing of, and takes for pageable.
    ///
    /// # Safety
    /// The bytes that a call names from here stay valid, and are not otherwise in use, until its
    /// work has landed or the platform is dropped. For a lock, until it is undone.
    pub unsafe fn trusted(pointer: *const u8) -> Self {
        Self { address: DeviceAddr(pointer as usize), is_trusted: true }
    }

    /// The number.
    pub fn get(self) -> DeviceAddr {
        self.address
    }

    /// Whether it is the host's own memory, of which the model knows nothing.
    pub(crate) fn is_trusted(self) -> bool {
        self.is_trusted
    }

    pub(crate) fn advanced(self, bytes: usize) -> Self {
        Self { address: self.address + bytes, ..self }
    }
}

impl From<DeviceAddr> for Address {
    fn from(address: DeviceAddr) -> Self {
        Self { address, is_trusted: false }
    }
}

/// An access that is about to be made.
#[derive(Clone, Copy)]
pub struct Request {
    pub actor: Actor,
    pub access: Access,
    pub start: Address,
    pub len: usize,
    /// Each of these must have access. A driver that stages pageable memory itself needs none.
    pub agents: Agents,
}

impl Request {
    pub fn span(&self) -> DeviceSpan {
        self.start.get().span(self.len)
    }

    pub fn violation(&self, problem: Problem) -> Box<Violation> {
        Violation::new(self.actor, self.access, self.span(), problem)
    }
}

/// Where an allowed access goes.
#[derive(Clone, Copy)]
pub struct Target {
    /// Not through any alias.
    span: DeviceSpan,
    pub grain: Grain,
    /// [`Home::Pinned`] for a locked range.
    pub home: Home,
    is_in_heap: bool,
}

pub struct Memory {
    pub space: Space,
    /// The devices whose kernels reach pageable memory, and the host.
    unified: Agents,
    /// One for each device. `None` if kernels are machine code, which goes around them.
    caches: Option<Mutex<Vec<Cache>>>,
    changes: AtomicU64,
}

/// The right to move bytes. Where kernels are closures it is exclusive, so that a program with a
/// race has a wrong result and no undefined behaviour.
pub struct Bus<'a> {
    memory: &'a Memory,
    caches: Option<MutexGuard<'a, Vec<Cache>>>,
}

impl Memory {
    /// With a cache for each of `cached_devices`.
    pub fn new(space: Space, cached_devices: Option<usize>) -> Self {
        let caches =
            |count| Mutex::new(std::iter::repeat_with(Cache::default).take(count).collect());
        let unified = space.everyone(Home::Pageable);
        Self { space, unified, caches: cached_devices.map(caches), changes: AtomicU64::new(0) }
    }

    #[inline]
    pub fn bus(&self) -> Bus<'_> {
        Bus { memory: self, caches: self.caches.as_ref().map(Mutex::lock) }
    }

    /// Grows whenever something has changed that a closure kernel could notice.
    pub fn changes(&self) -> u64 {
        self.changes.load(Ordering::Acquire)
    }

    pub fn resolve(&self, request: Request) -> std::result::Result<Target, Box<Violation>> {
        self.locate(request, Lookup::ThroughLocks).map_err(|problem| request.violation(problem))
    }

    /// Checks that a range to lock is host memory, and says which kind.
    pub fn check_lockable(&self, start: Address, len: usize) -> Result<Home> {
        if len == 0 || start.get().is_null() {
            return Err(Error::InvalidArgument("the pointer is null or the size is 0"));
        }
        let request = Request { start, ..Request::by_host(Access::Read, start.get(), len) };
        Ok(self.resolve(request).map_err(Error::BadAccess)?.home)
    }

    /// The lock whose alias holds `address`, preferring one that lets `agents` in.
    pub fn lock_at(&self, address: DeviceAddr, agents: Agents) -> Option<Lock> {
        let locks = self.space.locks.read();
        let holding = locks.iter().filter(|lock| lock.alias.contains(address));
        holding.max_by_key(|lock| lock.agents.contains(agents)).copied()
    }

    fn locate(&self, request: Request, lookup: Lookup) -> std::result::Result<Target, Problem> {
        let span = request.span();
        let missing = |allowed: Agents| (request.agents - allowed).iter().next();
        let found = self.space.find(span.start());
        let is_pageable = match found {
            Found::Allocated(allocation) => allocation.home == Home::Pageable,
            Found::Vacant(_) => return Err(Problem::NotAllocated),
            Found::Outside => true,
        };
        if is_pageable
            && lookup == Lookup::ThroughLocks
            && let Some(lock) = self.lock_at(span.start(), request.agents - Agents::HOST)
        {
            // The host counts as an agent of the range, but its code cannot use an alias.
            let is_alias = lock.alias.start() != lock.host.get();
            let allowed = match (is_alias, request.actor) {
                (true, Actor::Host) => lock.agents,
                _ => lock.agents | Agents::HOST,
            };
            match (missing(allowed), lock.alias.covers(span)) {
                (None, true) => {
                    let start = lock.host.advanced(span.start() - lock.alias.start());
                    let behind = Request { start, agents: Agents::NONE, ..request };
                    let target = self.locate(behind, Lookup::Direct)?;
                    return Ok(Target { grain: lock.grain(), home: Home::Pinned, ..target });
                }
                (Some(agent), _) if is_alias => return Err(Problem::NoAccess(agent)),
                (None, false) if is_alias => return Err(Problem::OutOfBounds(lock.alias)),
                // To the others, the host's own address is still pageable memory.
                _ => {}
            }
        }
        match found {
            Found::Allocated(it) if !it.span.covers(span) => Err(Problem::OutOfBounds(it.span)),
            Found::Allocated(it) if !it.is_usable => Err(Problem::NotYetAllocated),
            Found::Allocated(it) => match missing(it.agents) {
                Some(_) if is_pageable => Err(Problem::Pageable),
                Some(agent) => Err(Problem::NoAccess(agent)),
                None => Ok(Target { span, grain: it.grain(), home: it.home, is_in_heap: true }),
            },
            _ if self.space.arena.addresses().contains(&span.start().0) => {
                Err(Problem::NotAllocated)
            }
            _ if !request.start.is_trusted || span.len() < request.len => Err(Problem::Foreign),
            _ if missing(self.unified).is_some() => Err(Problem::Pageable),
            _ => Ok(Target { span, grain: Grain::Fine, home: Home::Pageable, is_in_heap: false }),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Lookup {
    ThroughLocks,
    Direct,
}

type Outcome<T> = std::result::Result<T, Box<Violation>>;

impl Bus<'_> {
    /// Checks an access that goes around the caches, and gives the bytes to make it on.
    #[inline]
    pub fn open(&mut self, request: Request, intent: Intent) -> Outcome<*mut u8> {
        let (Address { address, is_trusted }, space) = (request.start, &self.memory.space);
        // The host's end of most copies, about which there is nothing to look up.
        let is_plain = is_trusted
            && request.agents == Agents::NONE
            && !space.arena.addresses().contains(&address.0);
        let bytes = if is_plain { address.0 as *mut u8 } else { self.reach(request, intent)?.0 };
        if request.access == Access::Write {
            // SAFETY: the bytes were just checked, and the bus is ours.
            unsafe { self.before_store(bytes, request.len) };
        }
        Ok(bytes)
    }

    /// A kernel's load.
    pub fn load(&mut self, device: usize, request: Request, into: &mut [u8]) -> Outcome<()> {
        let (bytes, grain) = self.reach(Request { len: into.len(), ..request }, Intent::Keep)?;
        // SAFETY: so many bytes were just checked, and the bus is ours.
        unsafe {
            match (grain, self.caches().get_mut(device)) {
                (Grain::Coarse, Some(cache)) => cache.read(bytes, into),
                _ => bytes.copy_to(into.as_mut_ptr(), into.len()),
            }
        }
        Ok(())
    }

    /// A kernel's store. Gives the grain of the memory.
    pub fn store(&mut self, device: usize, request: Request, from: &[u8]) -> Outcome<Grain> {
        let (bytes, grain) = self.reach(Request { len: from.len(), ..request }, Intent::Keep)?;
        match (grain, self.caches().get_mut(device)) {
            (Grain::Coarse, Some(cache)) => cache.write(bytes, from),
            // SAFETY: so many bytes were just checked, and the bus is ours.
            _ => unsafe { bytes.copy_from(from.as_ptr(), from.len()) },
        }
        self.note_change();
        Ok(grain)
    }

    /// Lets a device's kernels see what other agents have released.
    pub fn acquire(&mut self, device: usize) {
        self.caches().get_mut(device).into_iter().for_each(Cache::acquire);
    }

    /// Shows other agents what a device's kernels have written.
    pub fn release(&mut self, device: usize) {
        let Some(mut cache) = self.caches().get_mut(device).map(std::mem::take) else { return };
        // SAFETY: the bytes were checked when they were written, and are forgotten when freed.
        cache.release(|at, bytes| unsafe {
            self.before_store(at, bytes.len());
            at.copy_from(bytes.as_ptr(), bytes.len());
        });
        self.caches()[device] = cache;
    }

    pub fn kernel_started(&mut self, device: usize) {
        self.caches()[device].kernels += 1;
    }

    pub fn kernel_ended(&mut self, device: usize) {
        self.caches()[device].kernels -= 1;
    }

    pub fn free(&mut self, start: DeviceAddr) -> Result<()> {
        if self.caches.is_some() {
            let span = self.memory.space.allocation(start)?.span;
            self.forget(self.memory.space.open(span, Intent::Locate), span.len());
        }
        self.memory.space.free(start)
    }

    /// Undoes the newest lock that is `wanted`, and says whether there was one.
    pub fn unlock(&mut self, wanted: impl Fn(&Lock) -> bool) -> bool {
        let space = &self.memory.space;
        let Some(lock) = space.locks.write().remove(wanted) else { return false };
        let mut unlocked = vec![lock.host_span()];
        for kept in space.locks.read().iter().map(Lock::host_span) {
            let around = |span: DeviceSpan| {
                let (before, after) = (span.end().min(kept.start()), span.start().max(kept.end()));
                [DeviceSpan::between(span.start(), before), DeviceSpan::between(after, span.end())]
            };
            unlocked =
                unlocked.into_iter().flat_map(around).filter(|span| !span.is_empty()).collect();
        }
        for span in unlocked {
            let bytes = space.open(span, Intent::Keep).unwrap_or(span.start().0 as *mut u8);
            self.forget(Some(bytes), span.len());
        }
        true
    }

    fn forget(&mut self, bytes: Option<*mut u8>, len: usize) {
        if let Some(bytes) = bytes {
            self.caches().iter_mut().for_each(|cache| cache.forget(bytes, len));
            self.note_change();
        }
    }

    fn caches(&mut self) -> &mut [Cache] {
        self.caches.as_deref_mut().map_or(&mut [], Vec::as_mut_slice)
    }

    fn note_change(&self) {
        if self.caches.is_some() {
            self.memory.changes.fetch_add(1, Ordering::AcqRel);
        }
    }

    #[inline]
    fn reach(&self, request: Request, intent: Intent) -> Outcome<(*mut u8, Grain)> {
        let opened = self.memory.space.open_for(request.agents, request.span(), intent);
        opened.map_or_else(|| self.reach_outside_pools(request, intent), Ok)
    }

    #[inline(never)]
    fn reach_outside_pools(&self, request: Request, intent: Intent) -> Outcome<(*mut u8, Grain)> {
        let Target { span, grain, is_in_heap, .. } = self.memory.resolve(request)?;
        let bytes = match is_in_heap {
            true => self.memory.space.open(span, intent),
            false => Some(span.start().0 as *mut u8),
        };
        Ok((bytes.ok_or_else(|| request.violation(Problem::NotAllocated))?, grain))
    }

    /// A running kernel has not acquired what is about to be stored, so it keeps the old bytes.
    /// Fine-grained ones are kept too, harmlessly: a lock can show them as coarse-grained.
    ///
    /// # Safety
    /// The bytes are readable.
    #[inline]
    unsafe fn before_store(&mut self, bytes: *const u8, len: usize) {
        for cache in self.caches().iter_mut().filter(|cache| cache.kernels > 0) {
            // SAFETY: as this function requires, and the bus is ours.
            unsafe { cache.fetch(bytes, len) };
        }
        self.note_change();
    }
}

impl Request {
    /// An access by host code.
    pub fn by_host(access: Access, start: DeviceAddr, len: usize) -> Self {
        Self { actor: Actor::Host, access, start: start.into(), len, agents: Agent::Host.into() }
    }
}
