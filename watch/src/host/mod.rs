//! The host's half: its hook, and the observer of its runtime.
//!
//! `table` lists the host data that is or was mapped, and `filter` sends its accesses to `hook`, which
//! passes them to `reads`, `writes` and `lending`. `events` follows the runtime through `lifetimes`,
//! `transfers` and `launches`. `stories` has the words, and `reports` sends them.

mod events;
mod extents;
mod filter;
mod fingerprint;
mod hook;
mod launches;
mod lending;
mod lifetimes;
mod objects;
mod race_story;
mod ranges;
mod reads;
mod recording;
mod reports;
mod scalars;
mod staleness;
mod stories;
mod table;
mod transfers;
mod twin;
mod verdicts;
mod writes;

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use offsim_check::Finding;
use offsim_check::session::AccessFinding;
use offsim_instrument::hooks::{Global, Link};
use offsim_process::memory::PAGE;
use offsim_runtime::{DeviceAddr, HostAddr, HostSpan, MemoryModel};
use offsim_sim::Platform;
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashSet;

pub use self::events::Events;
use self::filter::{Filter, Reason};
use self::launches::Mailboxes;
use self::objects::{Objects, Origin};
use self::reports::{Reports, SiteKey};
use self::table::Table;
use self::twin::{Declared, Flag, Story};
use crate::busy;
use crate::bytes::{Bytes, bytes};
use crate::race::{Authors, ByteSet, Conflict, Listener, Order, Recording};
use crate::shadow::{self, Shadow};

/// A checked translation unit of the host.
pub struct Unit<'a> {
    /// Its variables.
    pub globals: &'a [Global],
    /// Its target regions.
    pub kernels: &'a [usize],
    /// Whether it has deferred work.
    pub defers: bool,
}

/// The simulated machine, once the runtime has started.
struct Machine {
    platform: Arc<Platform>,
    shadow: &'static Shadow,
    model: MemoryModel,
}

/// The checker of one process.
pub struct Watch {
    filter: Filter,
    objects: Objects,
    table: Table,
    machine: OnceLock<Machine>,
    order: Order,
    reports: Reports,
    checked_kernels: RwLock<FxHashSet<HostAddr>>,
    mailboxes: Mutex<Mailboxes>,
    /// Whether a device may have got undefined or stale bytes since its last kernel without hooks.
    has_flaws: [Flag; Platform::MAX_DEVICES],
    /// Who has launched kernels on each device.
    launchers: [Authors; Platform::MAX_DEVICES],
    /// Why the host's bytes are undefined, for the latest that became so.
    undefined: Mutex<VecDeque<(Bytes, Arc<Story>)>>,
    /// Listed ranges whose loads do not call the hook for now.
    hushed: Mutex<FxHashSet<Bytes>>,
    /// The pages that the filter has for that reason.
    contended: Mutex<FxHashSet<usize>>,
    any_is_lent: Flag,
    /// Device bytes outside any block whose writes have been reported.
    stray_writes: Mutex<ByteSet>,
    ignores_races: Flag,
    is_stopped: Flag,
}

static WATCH: OnceLock<Watch> = OnceLock::new();

/// The checker, if this process has checked host code.
#[inline]
pub fn existing() -> Option<&'static Watch> {
    WATCH.get().filter(|watch| !watch.is_stopped.get())
}

/// Makes the checker, unless there is one. It gives `sink` each finding, and again with the count of
/// its further occurrences.
///
/// # Errors
/// If its table finds no room in the address space.
pub fn start(sink: fn(AccessFinding)) -> std::io::Result<&'static Watch> {
    extern "C" fn after_fork() {
        // The shadow is the parent's, and a thread that the child lacks may hold a lock.
        if let Some(watch) = existing().filter(|it| it.machine.get().is_some() || it.is_locked()) {
            watch.is_stopped.set(true);
            watch.filter.set(Recording::Off);
        }
    }
    if let Some(watch) = WATCH.get() {
        return Ok(watch);
    }
    let filter = Filter::new()?;
    // SAFETY: the handler takes no lock, and this code is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(after_fork)) };
    Ok(WATCH.get_or_init(|| Watch {
        filter,
        objects: Objects::default(),
        table: Table::default(),
        machine: OnceLock::new(),
        order: Order::new(&Races),
        reports: Reports::new(sink),
        checked_kernels: RwLock::default(),
        mailboxes: Mutex::default(),
        has_flaws: Default::default(),
        launchers: Default::default(),
        undefined: Mutex::default(),
        hushed: Mutex::default(),
        contended: Mutex::default(),
        any_is_lent: Flag::default(),
        stray_writes: Mutex::default(),
        ignores_races: Flag::default(),
        is_stopped: Flag::default(),
    }))
}

fn range_of(span: HostSpan) -> Bytes {
    span.start().0..span.end().0
}

impl Watch {
    /// Starts to check a unit.
    pub fn attach(&self, link: &mut Link, unit: &Unit<'_>) {
        for &Global { address, len } in unit.globals {
            self.objects.insert(bytes(address, len), Origin::Global);
        }
        self.checked_kernels.write().extend(unit.kernels.iter().copied().map(HostAddr));
        if unit.defers {
            self.order.expect_deferred_work();
        }
        *link = Link { table: self.filter.table(), hook: Some(hook::entry()) };
    }

    /// Forgets a unit that is being unloaded.
    pub fn detach(&self, unit: &Unit<'_>) {
        for &Global { address, len } in unit.globals {
            self.objects.remove(address);
            self.table.write().declared.remove(address);
            self.end_object(&bytes(address, len));
        }
        let mut kernels = self.checked_kernels.write();
        unit.kernels.iter().for_each(|&kernel| _ = kernels.remove(&HostAddr(kernel)));
    }

    /// Follows a `declare target` variable from now on, as no device may have it yet.
    pub fn declare(&self, variable: HostSpan) {
        let (range, mut entries) = (range_of(variable), self.table.write());
        if entries.declared.overlapping(&range).next().is_none() {
            self.filter.add(&range, Reason::Listed);
            entries.declared.insert(range.clone(), Arc::new(Declared::new(range)));
        }
    }

    /// Follows the memory of a platform whose devices are the runtime's, in order. Call it before
    /// they load a checked image.
    ///
    /// # Errors
    /// If the shadow finds no room.
    pub fn follow(&self, platform: &Arc<Platform>, model: MemoryModel) -> Result<(), String> {
        if self.machine.get().is_none() {
            let (file, offset) = platform.annex(shadow::LEN)?;
            let shadow = shadow::open(file, offset).map_err(|error| error.to_string())?;
            shadow.set_fresh_byte(platform.fresh_byte());
            self.machine.get_or_init(|| Machine { platform: Arc::clone(platform), shadow, model });
        }
        Ok(())
    }

    /// What orders the program's tasks.
    pub fn order(&self) -> &Order {
        &self.order
    }

    #[inline]
    fn recording(&'static self) -> Option<&'static Order> {
        self.order.is_recording().then_some(&self.order)
    }

    /// Sends all findings and counts, as the process is about to end.
    pub fn flush(&'static self) {
        busy::during(|| {
            self.order.judge_so_far();
            self.reports.flush();
        });
    }

    /// Sends the findings that were waiting. It takes no lock that the runtime's work holds.
    pub fn release(&self) {
        self.reports.release();
    }

    /// Reports no more races, as some tasks can no longer be followed.
    pub fn ignore_races(&self) {
        self.ignores_races.set(true);
    }

    /// Whether a kernel's write to this byte, outside its block, has been reported at its line. A
    /// canary could only repeat that.
    pub fn has_reported_stray_write(&self, address: DeviceAddr) -> bool {
        self.stray_writes.lock().first_in(&bytes(address.0, 1)).is_some()
    }

    fn is_locked(&self) -> bool {
        self.objects.is_locked()
            || self.table.is_locked()
            || self.reports.is_locked()
            || self.order.is_locked()
    }

    /// Reports a stale or undefined value in `data`, unless that has a race.
    fn report_value(&'static self, key: SiteKey, finding: Finding, data: Bytes) {
        self.reports.hold(key, finding, data);
        self.order.judge_so_far();
        if self.order.is_settled() {
            self.reports.release();
        }
    }
}

/// Passes what the order finds to the checker.
struct Races;

impl Listener for Races {
    fn set_recording(&self, recording: Recording) {
        let Some(Watch { filter, contended, .. }) = existing() else { return };
        filter.set(recording);
        if recording == Recording::Off {
            for page in std::mem::take(&mut *contended.lock()) {
                filter.remove(&bytes(page, PAGE), Reason::Contended, |_| false);
            }
        }
    }

    fn contend(&self, touched: &ByteSet) {
        let Some(Watch { filter, contended, .. }) = existing() else { return };
        let mut pages = contended.lock();
        for page in touched.pages().filter(|&page| pages.insert(page)) {
            filter.add(&bytes(page, PAGE), Reason::Contended);
        }
    }

    fn conflict(&self, conflict: Conflict) {
        let Some(watch) = existing().filter(|it| !it.ignores_races.get()) else { return };
        watch.reports.note_race(conflict.address);
        let key = race_story::key(&conflict);
        if !watch.reports.repeat(key, 1) {
            watch.reports.send(key, race_story::tell(&conflict, watch.machine.get()));
        }
    }

    fn settled(&self) {
        existing().inspect(|watch| watch.reports.release());
    }
}
