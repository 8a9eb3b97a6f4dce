//! The beginning and end of device blocks, mappings and host objects.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use offsim_process::memory::is_readable;
use offsim_runtime::device::Pool;
use offsim_runtime::mapping::{Mapping, Storage};
use offsim_runtime::{Block, DeviceId, DeviceSpan, MemoryModel, Purpose, Site};
use offsim_sim::checker::{Cell, MAX_POISON};

use super::filter::Reason;
use super::fingerprint::Fingerprint;
use super::table::Entries;
use super::twin::{Ghost, Story, Twin};
use super::{Machine, Watch, range_of, stories};
use crate::busy;
use crate::bytes::{Bytes, bytes, common, content, covers};
use crate::changes::{Grain, for_each_change};
use crate::race::{Authors, ByteSet};
use crate::shadow::{Flaw, State, Writer};

/// Further stale data goes unreported.
const MOST_GHOSTS: usize = 1 << 16;

/// What a [`Ghost`] is made of.
pub struct Haunting {
    pub stale: ByteSet,
    /// Covers those bytes.
    pub fingerprint: Arc<Fingerprint>,
    pub authors: Authors,
    pub story: Story,
}

pub fn on_device(span: DeviceSpan) -> Bytes {
    span.start().0..span.end().0
}

impl Watch {
    pub(super) fn allocated(&self, machine: &Machine, block: &Block) {
        let Some(kind @ (Cell::Guarded(cell) | Cell::Slot(cell))) =
            machine.platform.cell_at(block.span.start())
        else {
            return;
        };
        let (shadow, range, cell_range) = (machine.shadow, on_device(block.span), on_device(cell));
        if let Cell::Slot(_) = kind {
            shadow.mark(range.clone(), false);
            shadow.set(range.clone(), State::Newest);
        }
        shadow.set_flaw(cell_range.start..range.start, Flaw::Outside);
        shadow.set_flaw(range.end..cell_range.end, Flaw::Outside);
        self.table.blocks.write().insert(cell_range, *block);
        self.has_flaws[block.device.0 as usize].set(true);
        match block.purpose {
            Purpose::Mapped(host) => {
                shadow.set(range, State::Undefined);
                self.add_twin(&Twin::new(bytes(host.0, block.span.len()), *block));
            }
            // The host may write it in place, and its hook does not follow that.
            Purpose::Allocated(pool)
                if pool != Pool::Device || machine.model == MemoryModel::Unified => {}
            _ => shadow.set(bytes(range.start, range.len().min(MAX_POISON)), State::Undefined),
        }
    }

    pub(super) fn freed(&self, machine: &Machine, block: &Block, site: &'static Site) {
        if let Purpose::Mapped(host) = block.purpose {
            self.remove_twin(machine, block.device, host.0, site);
        }
        // An association may outlive its memory, with nothing left to compare.
        let range = on_device(block.span);
        while let Some(twin) = self.twin_in(&range) {
            twin.is_orphan.set(true);
            self.remove_twin(machine, twin.block.device, twin.host.start, site);
        }
        let Some((cell, _)) = self.table.blocks.write().take(&range) else {
            return;
        };
        match machine.platform.cell_at(block.span.start()) {
            Some(Cell::Slot(_)) => machine.shadow.set_flaw(cell, Flaw::Outside),
            _ => machine.shadow.release(cell),
        }
    }

    fn add_twin(&self, twin: &Arc<Twin>) {
        let mut entries = self.table.write();
        self.list(&twin.host);
        entries.add_twin(twin);
    }

    pub(super) fn mapped(&self, machine: &Machine, device: DeviceId, mapping: &Mapping) {
        let (host, &Mapping { name, site, .. }) = (range_of(mapping.host), mapping);
        let twin = |purpose| {
            Twin::new(
                host.clone(),
                Block { device, span: mapping.device_span(), purpose, name, site },
            )
        };
        let twin = match mapping.storage {
            Storage::Owned { .. } => self.table.read().twins_on(device, &host).next().cloned(),
            Storage::Associated => {
                Some(twin(Purpose::Mapped(mapping.host.start()))).inspect(|twin| {
                    machine.forgive_host(twin, &host);
                    self.add_twin(twin);
                })
            }
            Storage::Declared => {
                Some(twin(Purpose::Declared(mapping.host.start()))).inspect(|twin| {
                    self.compare_with_initial(machine, twin);
                    self.add_twin(twin);
                })
            }
            Storage::InPlace | Storage::PointerSlot => None,
        };
        let Some(twin) = twin else { return };
        twin.is_reachable.set(mapping.is_permanent());
        machine.platform.view_of(twin.block.span).inspect(|&view| _ = twin.view.set(view as usize));
        twin.fingerprint.complete(|| self.is_readable(&host));
    }

    /// A section need not exist on the host, unless it is copied.
    pub(super) fn is_readable(&self, range: &Bytes) -> bool {
        self.objects.at(range.start).is_some_and(|(object, _)| covers(&object, range))
            || is_readable(range.start, range.len())
    }

    /// The device's instance is as it was initialized, whatever the host has done to its own.
    fn compare_with_initial(&self, machine: &Machine, twin: &Twin) {
        let shadow = machine.shadow;
        let variable = self.table.read().declared.at(twin.host.start).map(|(_, it)| Arc::clone(it));
        if let Some(variable) = variable {
            let (writer, from_peer) = variable.author();
            twin.dealings.lock().from_peer = from_peer;
            for part in variable.changes().map(|part| common(&part, &twin.host)) {
                // What is newest by now, the device's own constructors have written.
                let outdated = shadow.states(twin.on_device(&part));
                for (run, _) in outdated.filter(|&(_, state)| {
                    state == State::Synced || variable.is_past_constructors.get()
                }) {
                    shadow.set_flaw(run, Flaw::Stale);
                }
                shadow.set_writers(part, |_| writer);
                self.has_flaws[twin.block.device.0 as usize].set(true);
            }
        }
        machine.forgive_host(twin, &twin.host);
    }

    pub(super) fn unmapped(
        &self,
        machine: &Machine,
        device: DeviceId,
        mapping: &Mapping,
        site: &'static Site,
    ) {
        match mapping.storage {
            Storage::Associated => self.remove_twin(machine, device, mapping.host.start().0, site),
            Storage::Declared => {
                let mut entries = self.table.write();
                entries.remove_twin(device, mapping.host.start().0);
                self.unlist(&entries, &range_of(mapping.host));
                machine.shadow.set(on_device(mapping.device_span()), State::Newest);
            }
            _ => {}
        }
    }

    /// What the device has written and nobody has copied back stays stale on the host.
    fn remove_twin(&self, machine: &Machine, device: DeviceId, host: usize, site: &'static Site) {
        let Some(twin) = self.table.write().remove_twin(device, host) else { return };
        let (shadow, range) = (machine.shadow, twin.on_device(&twin.host));
        if !twin.is_orphan.get()
            && shadow.has(range.clone(), State::Newest)
            && self.is_readable(&twin.host)
        {
            let mut stale = ByteSet::default();
            // SAFETY: as just established.
            unsafe { machine.for_each_newer(&twin, |run| stale.insert(run)) };
            if let Some(first) = stale.first_in(&twin.host) {
                let (fingerprint, story) =
                    (Arc::clone(&twin.fingerprint), stories::never_copied_back(&twin, first, site));
                let writer = |address| shadow.writer(twin.on_device(&bytes(address, 1)).start);
                let authors = Authors::default();
                self.device_authors(&twin).for_each(|it| authors.join(it));
                self.haunt(machine, Haunting { stale, fingerprint, authors, story }, writer);
            }
        }
        // The memory of an association lives on, with no host data to be stale against.
        shadow.parts(range, State::Stale).for_each(|run| shadow.set(run, State::Synced));
        self.unlist(&self.table.write(), &twin.host);
    }

    /// Makes host bytes stale until they are written.
    pub(super) fn haunt(
        &self,
        machine: &Machine,
        haunting: Haunting,
        writer: impl Fn(usize) -> Writer,
    ) {
        let Haunting { stale, fingerprint, authors, story } = haunting;
        let (host, mut entries) = (fingerprint.range(), self.table.write());
        self.lay_ghosts(machine, &mut entries, &host);
        if entries.ghosts.len() >= MOST_GHOSTS {
            return;
        }
        for run in stale.runs() {
            // To a kernel that reaches host memory, a mark would make these bytes out of bounds.
            self.set_defined(&run);
            machine.shadow.set(run.clone(), State::Stale);
            machine.shadow.set_writers(run, &writer);
        }
        self.list(&host);
        let ghost = Ghost {
            host: host.clone(),
            fingerprint,
            lent_from: AtomicUsize::new(host.end),
            authors,
            story,
        };
        entries.ghosts.insert(host, Arc::new(ghost));
    }

    /// Forgets the whole of each ghost that has a byte in `range`.
    pub(super) fn lay_ghosts(&self, machine: &Machine, entries: &mut Entries, range: &Bytes) {
        while let Some((host, _)) = entries.ghosts.take(range) {
            machine.shadow.clear(host.clone());
            self.unlist(entries, &host);
        }
    }

    /// Call it with the table locked for writing.
    fn list(&self, range: &Bytes) {
        [Reason::Listed, Reason::Suspect]
            .into_iter()
            .for_each(|reason| self.filter.add(range, reason));
    }

    /// Stops calling the hook for what nothing lists in `range` any more.
    fn unlist(&self, entries: &Entries, range: &Bytes) {
        let (is_shared, is_listed) = (entries.listed(range).next().is_some(), |it: &Bytes| {
            entries.listed(it).next().is_some()
        });
        for reason in [Reason::Listed, Reason::Suspect] {
            self.filter.remove(range, reason, |reach| {
                (is_shared || !covers(range, &reach)) && is_listed(&reach)
            });
        }
    }

    /// The object in `range` has ended, so the next one there starts clean.
    pub(super) fn end_object(&self, range: &Bytes) {
        self.set_defined(range);
        let Some(machine) = self.machine.get().filter(|_| self.filter.has(range, Reason::Listed))
        else {
            return;
        };
        let entries = self.table.read();
        for twin in entries
            .twins_of(range)
            .filter(|twin| !matches!(twin.block.purpose, Purpose::Declared(_)))
        {
            twin.is_orphan.set(true);
        }
        if entries.ghosts.overlapping(range).next().is_some() {
            drop(entries);
            self.lay_ghosts(machine, &mut self.table.write(), range);
        }
    }

    /// Another object is mapped where one was freed while it was, and gets that one's device copy.
    pub(super) fn adopt(&self, machine: &Machine, twin: &Twin, part: &Bytes) {
        let Some(theirs) = twin.device_content(part).filter(|_| self.is_readable(part)) else {
            return;
        };
        machine.forgive_host(twin, &twin.host);
        // SAFETY: as just established.
        unsafe {
            for_each_change(part.start, theirs, content(part), Grain::Byte, |run| {
                machine.shadow.set_flaw(twin.on_device(&run), Flaw::Stale);
            });
            twin.fingerprint.retake(part);
        }
        machine.shadow.set_writers(part.clone(), |_| Writer(0));
        self.has_flaws[twin.block.device.0 as usize].set(true);
        twin.is_orphan.set(false);
    }

    /// Call it before the C library frees `len` bytes, whoever asked for that.
    pub fn before_free(&self, address: usize, len: usize) {
        busy::unless_busy(|| {
            self.objects.remove(address);
            self.end_object(&bytes(address, len));
            self.order.forget_awaited(&bytes(address, len));
        });
    }
}
