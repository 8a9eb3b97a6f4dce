//! What a change of the host's bytes means for their copies.

use offsim_runtime::{DeviceId, Site};

use super::filter::Reason;
use super::table::{Cache, Coverage};
use super::twin::{Declared, Twin};
use super::{Machine, Watch};
use crate::bytes::{Bytes, content, moved};
use crate::changes::{Grain, for_each_change, is_change};
use crate::shadow::{Flaw, State, Writer};

/// What is written.
#[derive(Clone, Copy)]
pub enum New<'a> {
    /// These bytes are about to be.
    Coming(&'a [u8]),
    /// Something is about to be.
    Unknown,
    /// It is there already.
    InPlace,
}

/// Who writes.
#[derive(Clone, Copy)]
pub enum Author {
    Code(usize),
    /// A routine, with bytes from elsewhere.
    Routine,
    /// A copy back from this device's own mapping.
    Download(DeviceId, &'static Site),
}

/// One part of a write, with the old and the new bytes as far as they are known.
struct Change<'a> {
    range: Bytes,
    old: Option<&'a [u8]>,
    new: Option<&'a [u8]>,
}

impl Change<'_> {
    fn within(&self, part: Bytes) -> Self {
        let offsets = moved(&part, self.range.start, 0);
        let [old, new] = [self.old, self.new].map(|data| Some(&data?[offsets.clone()]));
        Self { range: part, old, new }
    }

    /// Visits the parts in which the new bytes differ from `reference`, or may.
    #[inline]
    fn for_each_difference(&self, reference: Option<&[u8]>, mut visit: impl FnMut(Bytes)) {
        match reference.zip(self.new) {
            Some((old, new)) if new.len() > size_of::<u64>() => {
                for_each_change(self.range.start, old, new, Grain::Byte, visit);
            }
            Some((old, new)) if !is_change(old, new) => {}
            _ => visit(self.range.clone()),
        }
    }
}

impl Watch {
    /// # Safety
    /// `range` is readable, or the program is about to write it.
    #[inline]
    pub(super) unsafe fn write(
        &'static self,
        cache: &mut Cache,
        range: Bytes,
        new: New<'_>,
        author: Author,
    ) {
        self.set_defined(&range);
        if !self.filter.has(&range, Reason::Listed) {
            return;
        }
        // SAFETY: as this function requires.
        let now = unsafe { content(&range) };
        let change = match new {
            New::Coming(new) => Change { range, old: Some(now), new: Some(new) },
            New::Unknown => Change { range, old: Some(now), new: None },
            New::InPlace => Change { range, old: None, new: Some(now) },
        };
        self.table.for_each_part(cache, change.range.clone(), |part, coverage| {
            let change = change.within(part);
            if let Some(variable) = &coverage.declared {
                self.change_declared(variable, &change, author);
            }
            if let Some(machine) = self.machine.get() {
                self.change_copies(machine, coverage, &change, author);
            }
        });
    }

    fn change_declared(&self, variable: &Declared, change: &Change<'_>, author: Author) {
        change.for_each_difference(change.old, |part| {
            variable.set_changed(&part, true);
            variable.set_author(author);
        });
    }

    #[inline]
    fn change_copies(
        &'static self,
        machine: &Machine,
        coverage: &Coverage,
        change: &Change<'_>,
        author: Author,
    ) {
        for twin in coverage.twins() {
            match author {
                Author::Download(device, _)
                    if device == twin.block.device || twin.is_replica.get() => {}
                Author::Download(_, site) => {
                    twin.is_contested.set(true);
                    twin.dealings.lock().from_peer = Some(site);
                    self.outdate(machine, twin, change, Writer(0));
                }
                Author::Code(code) => self.outdate(machine, twin, change, Writer::at(code)),
                Author::Routine => self.outdate(machine, twin, change, Writer(0)),
            }
        }
        if coverage.ghost.is_some() {
            machine.shadow.set(change.range.clone(), State::Newest);
        }
        let ghosts = coverage.ghost.iter().map(|ghost| &ghost.fingerprint);
        for fingerprint in coverage.twins().map(|twin| &twin.fingerprint).chain(ghosts) {
            match (change.old, change.new) {
                (Some(old), Some(new)) => fingerprint.replace(&change.range, old, new),
                // SAFETY: the new bytes were read from there.
                (None, _) => unsafe { fingerprint.retake(&change.range) },
                // It is spoiled, which can only hide a stale neighbour.
                (Some(_), None) => {}
            }
        }
    }

    /// Makes the device's bytes stale, where they differ from the host's new ones.
    #[inline]
    fn outdate(&'static self, machine: &Machine, twin: &Twin, change: &Change<'_>, writer: Writer) {
        let (shadow, mut is_outdated) = (machine.shadow, false);
        for (run, state) in shadow.states(twin.on_device(&change.range)) {
            let change = change.within(twin.on_host(&run));
            let is_silent =
                || change.old.zip(change.new).is_some_and(|(old, new)| old.iter().eq(new));
            if state == State::Undefined || (state != State::Newest && is_silent()) {
                continue;
            }
            let in_step = change.old.filter(|_| state == State::Synced);
            let reference = twin.device_content(&change.range).or(in_step);
            if state != State::Synced {
                shadow.set(run, State::Synced);
            }
            change.for_each_difference(reference, |part| {
                // First, as a running kernel may read the bytes and end at once.
                if !std::mem::replace(&mut is_outdated, true) {
                    self.order.sign(&twin.host_authors);
                }
                shadow.set_flaw(twin.on_device(&part), Flaw::Stale);
                shadow.set_writers(part, |_| writer);
                if state == State::Newest {
                    twin.is_contested.set(true);
                }
            });
        }
        if is_outdated {
            self.has_flaws[twin.block.device.0 as usize].set(true);
        }
    }

    /// Notes that the device's copy has been made from the host's bytes in `part`, or they from it.
    ///
    /// # Safety
    /// `part` is readable.
    pub(super) unsafe fn retake_fingerprints(&self, part: &Bytes) {
        let entries = self.table.read();
        let ghosts = entries.ghosts.overlapping(part).map(|(_, ghost)| &ghost.fingerprint);
        for fingerprint in entries.twins_of(part).map(|twin| &twin.fingerprint).chain(ghosts) {
            // SAFETY: as this function requires.
            unsafe { fingerprint.retake(part) };
        }
    }

    pub(super) fn set_undefined(&self, machine: &Machine, range: Bytes) {
        self.filter.add(&range, Reason::Undefined);
        machine.shadow.mark(range, true);
    }

    #[inline]
    pub(super) fn set_defined(&self, range: &Bytes) {
        let Some(machine) = self.machine.get() else { return };
        let mut was_undefined = false;
        for part in self.undefined_parts(machine, range) {
            machine.shadow.mark(part, false);
            was_undefined = true;
        }
        if was_undefined {
            let holds = |reach| machine.shadow.marks(reach).any(|(_, is_marked)| is_marked);
            self.filter.remove(range, Reason::Undefined, holds);
        }
    }
}
