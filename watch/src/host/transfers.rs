//! What the runtime's copies and fills do to the state of bytes.

use std::sync::Arc;

use offsim_runtime::{Construct, DeviceId, Name, Pointer, Site};

use super::fingerprint::Fingerprint;
use super::lifetimes::Haunting;
use super::table::Cache;
use super::twin::{Story, Traffic, Twin};
use super::writes::{Author, New};
use super::{Machine, Watch, stories};
use crate::bytes::{Bytes, bytes, common, content, covers, moved};
use crate::race::{Authors, ByteSet};
use crate::shadow::{Flaw, State, Writer};

/// One row that has been copied.
pub struct Transfer {
    pub from: Pointer,
    pub to: Pointer,
    pub len: usize,
    pub name: Name,
    pub site: &'static Site,
    /// `None` for a routine.
    pub construct: Option<Construct>,
}

impl Transfer {
    pub fn source(&self) -> Bytes {
        bytes(self.from.address(), self.len)
    }

    pub fn destination(&self) -> Bytes {
        bytes(self.to.address(), self.len)
    }

    fn landed(&self, run: &Bytes) -> Bytes {
        moved(run, self.from.address(), self.to.address())
    }
}

impl Traffic {
    /// The pieces of one construct's copy count as one.
    fn note(&mut self, site: &'static Site, part: Bytes) {
        let part = match self.last.take() {
            Some((last, earlier)) if std::ptr::eq(last, site) && earlier.end <= part.start => {
                earlier.start..part.end
            }
            _ => part,
        };
        *self = Self { last: Some((site, part)), skipped: None };
    }
}

impl Watch {
    /// The mapping whose two sides these are.
    pub(super) fn twin_between(
        &self,
        device: DeviceId,
        host: &Bytes,
        on_device: &Bytes,
    ) -> Option<Arc<Twin>> {
        let is_it =
            |twin: &&Arc<Twin>| covers(&twin.host, host) && twin.on_device(host) == *on_device;
        self.table.read().twins_on(device, host).find(is_it).cloned()
    }

    pub(super) fn copied(&'static self, machine: &Machine, copy: &Transfer) {
        let (shadow, source, destination) = (machine.shadow, copy.source(), copy.destination());
        match (copy.from, copy.to) {
            (Pointer::Host(_), Pointer::Device(device, _)) => self.uploaded(machine, device, copy),
            (Pointer::Device(device, _), Pointer::Host(_)) => {
                match self.twin_between(device, &destination, &source) {
                    Some(twin) => self.copied_back(machine, &twin, copy),
                    None => {
                        // SAFETY: the runtime has just written it.
                        unsafe {
                            self.write(
                                &mut Cache::default(),
                                destination,
                                New::InPlace,
                                Author::Routine,
                            )
                        };
                        self.land_flaws(machine, device, copy);
                    }
                }
            }
            (Pointer::Device(..), Pointer::Device(device, _)) => {
                // A program that copies a stale copy by hand may well want the old values.
                let flaws = shadow
                    .flaws(source)
                    .filter(|&(_, flaw)| matches!(flaw, Flaw::Undefined | Flaw::Tainted));
                let flaws: Vec<_> = flaws.collect();
                self.filled(machine, destination, copy.site);
                for (run, flaw) in flaws {
                    shadow.set_flaw(copy.landed(&run), flaw);
                    self.has_flaws[device.0 as usize].set(true);
                }
            }
            (Pointer::Host(_), Pointer::Host(_)) => {
                let undefined: Vec<_> = self.undefined_parts(machine, &source).collect();
                // SAFETY: the runtime has just written it.
                unsafe {
                    self.write(&mut Cache::default(), destination, New::InPlace, Author::Routine)
                };
                undefined.iter().for_each(|run| self.set_undefined(machine, copy.landed(run)));
            }
        }
    }

    /// A routine has written device memory.
    pub(super) fn filled(&'static self, machine: &Machine, range: Bytes, site: &'static Site) {
        let twins: Vec<_> = self
            .table
            .read()
            .by_device_address()
            .overlapping(&range)
            .map(|(_, twin)| Arc::clone(twin))
            .collect();
        for twin in twins {
            machine.shadow.set_writers(common(&range, &twin.on_device(&twin.host)), |_| Writer(0));
            twin.dealings.lock().by_routine = Some(site);
            self.order.sign(&twin.device_authors);
        }
        machine.shadow.set(range, State::Newest);
        self.end_hush();
    }

    fn uploaded(&'static self, machine: &Machine, device: DeviceId, copy: &Transfer) {
        let (shadow, source, destination) = (machine.shadow, copy.source(), copy.destination());
        let twin = self.twin_between(device, &source, &destination);
        match (&twin, copy.construct) {
            (None, None) => self.filled(machine, destination, copy.site),
            // Also an attached pointer, and a private copy.
            _ => shadow.set(destination, State::Synced),
        }
        if let Some(twin) = twin {
            twin.is_orphan.set(false);
            twin.dealings.lock().up.note(copy.site, source.clone());
            if source == twin.host {
                self.unless_kernels_run(|| twin.host_authors.clear());
                twin.is_replica.set(false);
                twin.note_in_step();
            }
            // SAFETY: the runtime has just read it.
            unsafe { twin.fingerprint.retake(&source) };
        }
        for run in self.undefined_parts(machine, &source) {
            shadow.set_flaw(copy.landed(&run), Flaw::Undefined);
            self.has_flaws[device.0 as usize].set(true);
        }
    }

    fn copied_back(&'static self, machine: &Machine, twin: &Twin, copy: &Transfer) {
        let (shadow, source, destination) = (machine.shadow, copy.source(), copy.destination());
        twin.is_orphan.set(false);
        twin.dealings.lock().down.note(copy.site, destination.clone());
        // An update is asked for, and may be meant to undo what the host did.
        let loses_writes =
            copy.construct.is_some_and(|it| it != Construct::Update) && !twin.is_contested.get();
        if destination == twin.host {
            self.unless_kernels_run(|| twin.device_authors.clear());
            twin.note_in_step();
        }
        self.set_defined(&destination);
        if self.table.read().ghosts.overlapping(&destination).next().is_some() {
            self.overwrite_ghosts(machine, &destination);
        }
        let (mut lost, mut written) = (ByteSet::default(), None::<Bytes>);
        for (run, state) in shadow.states(source.clone()) {
            match state {
                State::Synced | State::Undefined => continue,
                State::Stale if loses_writes => lost.insert(copy.landed(&run)),
                State::Stale => {}
                State::Newest => written = Some(written.map_or(run.start, |it| it.start)..run.end),
            }
            shadow.set(run, State::Synced);
        }
        // SAFETY: the runtime has just written it.
        unsafe {
            let written = written.map(|it| copy.landed(&it));
            let is_shared = self.spare_replicas(machine, twin, &destination, written.as_ref());
            if let Some(written) = written.filter(|_| is_shared) {
                let author = Author::Download(twin.block.device, copy.site);
                self.write(&mut Cache::default(), written, New::InPlace, author);
            }
            self.retake_fingerprints(&destination);
        }
        if !lost.is_empty() {
            self.haunt_copied(machine, lost, stories::overwritten(twin, copy.site), |at| {
                shadow.writer(at)
            });
        }
        self.land_flaws(machine, twin.block.device, copy);
    }

    /// Devices that have worked on the same bytes each have a version of their own, such as a
    /// partial sum, and the host has chosen this one's. Gives whether anything else has these bytes.
    fn spare_replicas(
        &self,
        machine: &Machine,
        twin: &Twin,
        copied: &Bytes,
        written: Option<&Bytes>,
    ) -> bool {
        let entries = self.table.read();
        let worked_on = written.or(twin.is_used.get().then_some(copied));
        let mut is_shared = entries.declared.overlapping(copied).next().is_some();
        for other in entries.twins_of(copied).filter(|it| !std::ptr::eq(&***it, twin)) {
            let has_written = |part| {
                machine
                    .shadow
                    .parts(other.on_device(&common(part, &other.host)), State::Newest)
                    .next()
                    .is_some()
            };
            if worked_on.is_some_and(has_written) {
                other.is_replica.set(true);
                machine.forgive_host(other, &common(copied, &other.host));
            }
            is_shared = true;
        }
        is_shared
    }

    fn overwrite_ghosts(&self, machine: &Machine, range: &Bytes) {
        let mut entries = self.table.write();
        let hosts: Vec<_> = entries.ghosts.overlapping(range).map(|(host, _)| host).collect();
        for host in hosts {
            match covers(range, &host) {
                true => self.lay_ghosts(machine, &mut entries, &host),
                false => machine.shadow.set(common(&host, range), State::Newest),
            }
        }
    }

    /// Gives the host what was undefined or copied from stale bytes.
    fn land_flaws(&self, machine: &Machine, device: DeviceId, copy: &Transfer) {
        let (mut tainted, mut carry, mut has_undefined) = (ByteSet::default(), None, false);
        for (run, flaw) in machine.shadow.flaws(copy.source()) {
            match flaw {
                Flaw::Undefined => {
                    self.set_undefined(machine, copy.landed(&run));
                    has_undefined = true;
                }
                Flaw::Tainted => {
                    carry = carry.or_else(|| machine.shadow.carry_at(run.start));
                    tainted.insert(copy.landed(&run));
                }
                Flaw::Stale | Flaw::Outside => {}
            }
        }
        if has_undefined {
            let block = self.block_at(copy.from.address());
            let story = stories::undefined_on_host(block.as_ref().map(|block| (block, copy.site)));
            self.explain_undefined(copy.destination(), Arc::new(story));
        }
        if !tainted.is_empty() {
            let origin = carry.and_then(|carry| self.twin_at(carry.origin));
            let writer = origin.as_ref().zip(carry).map_or(Writer(0), |(twin, carry)| {
                machine.shadow.writer(twin.on_host(&bytes(carry.origin, 1)).start)
            });
            let story = stories::tainted_on_host(machine, device, origin.as_deref(), carry, copy);
            self.haunt_copied(machine, tainted, story, |_| writer);
        }
    }

    fn haunt_copied(
        &self,
        machine: &Machine,
        stale: ByteSet,
        story: Story,
        writer: impl Fn(usize) -> Writer,
    ) {
        // SAFETY: the runtime has just written all that lies between those bytes.
        let fingerprint = Fingerprint::of(stale.bounds(), unsafe { content(&stale.bounds()) });
        let (fingerprint, authors) = (Arc::new(fingerprint), Authors::default());
        self.haunt(machine, Haunting { stale, fingerprint, authors, story }, writer);
    }
}
