//! Gives each kernel a mailbox, and makes findings of what it leaves there.

use std::sync::Arc;

use offsim_check::{Finding, Kind, Role, Trace};
use offsim_instrument::hooks::GLOBAL_PADDING;
use offsim_runtime::device::Access;
use offsim_runtime::{Block, DeviceAddr, DeviceId, Name, Purpose, Region, Site};
use offsim_sim::checker::{Tag, tag_next_launch};
use smallvec::SmallVec;

use super::lifetimes::on_device;
use super::twin::Twin;
use super::{Machine, Watch, stories};
use crate::bytes::{Bytes, bytes, content};
use crate::changes::is_change;
use crate::kernel::footprint::{self, Touched};
use crate::race::{ByteSet, Space, Touch, Toucher, frames_from};
use crate::shadow::mailbox::{Mailbox, Report};
use crate::shadow::{Flaw, State};

#[derive(Default)]
pub struct Mailboxes {
    made: usize,
    idle: Vec<usize>,
    /// How many launches want a footprint.
    recording: usize,
}

impl Watch {
    pub(super) fn twin_at(&self, device_address: usize) -> Option<Arc<Twin>> {
        self.table.read().by_device_address().at(device_address).map(|(_, twin)| Arc::clone(twin))
    }

    /// The block that an address is in or just beside.
    pub(super) fn block_at(&self, address: usize) -> Option<Block> {
        let in_cell = || self.table.blocks.read().at(address).map(|(_, block)| *block);
        let before = bytes(address.saturating_sub(GLOBAL_PADDING), GLOBAL_PADDING);
        let declared = || {
            self.table
                .read()
                .by_device_address()
                .overlapping(&before)
                .next()
                .map(|(_, twin)| twin.block)
        };
        self.twin_at(address).map(|twin| twin.block).or_else(in_cell).or_else(declared)
    }

    pub(super) fn begin_kernel(
        &'static self,
        machine: &Machine,
        device: DeviceId,
        region: &Region,
        args: &[usize],
    ) -> Option<Tag> {
        let number = machine.shadow.count_launch() as usize;
        self.sign_launch(device, region, args);
        if !self.checked_kernels.read().contains(&region.kernel) {
            self.forgive_device(machine, device);
        } else {
            self.recall_loans(machine, device);
        }
        let (mut mailboxes, is_recording) = (self.mailboxes.lock(), self.recording().is_some());
        let index = mailboxes.idle.pop().unwrap_or_else(|| {
            mailboxes.made += 1;
            mailboxes.made - 1
        });
        assert!(index < Mailbox::COUNT, "more than {index} kernels are launched at once");
        machine.shadow.mailbox(index).reset(is_recording);
        mailboxes.recording += usize::from(is_recording);
        machine.shadow.want_all(mailboxes.recording > 0);
        let tag = Tag::new(number * Mailbox::COUNT + index);
        tag_next_launch(tag);
        tag
    }

    /// The mapping that a device pointer is for. The base of a section lies before it.
    pub(super) fn twin_near(&self, pointer: usize) -> Option<Arc<Twin>> {
        let entries = self.table.read();
        let twins = entries.by_device_address();
        twins.at(pointer).map(|(_, twin)| twin).or_else(|| twins.next_after(pointer)).cloned()
    }

    /// Makes this thread an author of all that the kernel may write.
    fn sign_launch(&'static self, device: DeviceId, region: &Region, args: &[usize]) {
        let entries = self.table.read();
        let named = region.clauses.items.iter().flat_map(|item| {
            entries.twins_on(device, &bytes(item.span.start().0, item.span.len().max(1))).next()
        });
        let mut twins: SmallVec<[Arc<Twin>; 8]> = named.cloned().collect();
        drop(entries);
        twins.extend(args.iter().filter_map(|&argument| self.twin_at(argument)));
        for twin in twins {
            twin.is_used.set(true);
            self.order.sign(&twin.device_authors);
        }
        self.order.sign(&self.launchers[device.0 as usize]);
    }

    /// A kernel that did not come after the host's writes was right to copy what it found.
    fn forgive_taint(&'static self, machine: &Machine, device: DeviceId) {
        let twins: Vec<_> = self.table.read().by_device_address().values().cloned().collect();
        if twins
            .iter()
            .any(|twin| twin.block.device == device && !self.order.follows(&twin.host_authors))
        {
            for block in self.blocks_of(device) {
                let tainted =
                    machine.shadow.flaws(on_device(block.span)).filter(|it| it.1 == Flaw::Tainted);
                tainted.for_each(|(run, _)| machine.shadow.set(run, State::Newest));
            }
        }
    }

    fn blocks_of(&self, device: DeviceId) -> Vec<Block> {
        let mut blocks: Vec<_> = self.table.blocks.read().values().copied().collect();
        let entries = self.table.read();
        let twins = entries.by_device_address().values().map(|twin| twin.block);
        blocks.extend(twins.filter(|block| matches!(block.purpose, Purpose::Declared(_))));
        blocks.retain(|block| block.device == device);
        blocks
    }

    /// A kernel without hooks may write anything.
    fn forgive_device(&self, machine: &Machine, device: DeviceId) {
        let entries = self.table.read();
        entries.twins_on(device, &(0..usize::MAX)).for_each(|twin| twin.is_unfollowed.set(true));
        drop(entries);
        let has_flaws = &self.has_flaws[device.0 as usize];
        if has_flaws.get() {
            has_flaws.set(false);
            self.blocks_of(device).iter().for_each(|it| machine.shadow.forgive(on_device(it.span)));
        }
    }

    pub(super) fn end_kernel(
        &'static self,
        machine: &Machine,
        device: DeviceId,
        tag: Tag,
        site: &'static Site,
    ) {
        tag_next_launch(None);
        machine.shadow.count_launch();
        self.end_hush();
        let mailbox = machine.shadow.mailbox(tag.get());
        if let Some(order) = self.recording() {
            for Touched { frames, mode, bytes } in footprint::decode(mailbox.footprint()) {
                let by = Toucher::Kernel { device, frames, site };
                for (space, name, bytes) in self.by_space(machine, device, &bytes) {
                    order.touch(Touch { by: by.clone(), mode, space, name }, bytes);
                }
            }
        }
        for (report, count) in mailbox.reports() {
            self.judge(machine, device, report, count, site);
        }
        if mailbox.has_tainted() {
            self.forgive_taint(machine, device);
        }
        let mut mailboxes = self.mailboxes.lock();
        mailboxes.recording -= usize::from(mailbox.wants_footprint());
        machine.shadow.want_all(mailboxes.recording > 0);
        mailboxes.idle.push(tag.get() % Mailbox::COUNT);
    }

    /// Sorts a device's addresses by what they stand for, and drops those that are nobody else's.
    pub(super) fn by_space(
        &self,
        machine: &Machine,
        device: DeviceId,
        touched: &ByteSet,
    ) -> Vec<(Space, Name, ByteSet)> {
        let reaches_host = machine.platform.options().reaches_pageable_memory(device.0 as usize);
        let (entries, blocks) = (self.table.read(), self.table.blocks.read());
        let mut sorted: Vec<(Space, _, ByteSet)> = Vec::new();
        for mut run in touched.runs() {
            while !run.is_empty() {
                let mut part = run.clone();
                let twin = entries.by_device_address().narrow(run.start, &mut part);
                let block = blocks.narrow(run.start, &mut part).map(|block| block.purpose);
                run.start = part.end;
                let (space, name, part) = match (twin, block) {
                    (Some(twin), _) => {
                        (Space::CopyOn(twin.block.device), twin.block.name, twin.on_host(&part))
                    }
                    (None, Some(Purpose::Allocated(_))) => (Space::Memory, None, part),
                    (None, None) if reaches_host => (Space::Memory, None, part),
                    _ => continue,
                };
                match sorted.iter_mut().find(|it| (it.0, it.1) == (space, name)) {
                    Some((.., bytes)) => bytes.insert(part),
                    None => sorted.push((space, name, part.into())),
                }
            }
        }
        sorted.sort_by_key(|(.., bytes)| bytes.bounds().start);
        sorted
    }

    fn judge(
        &'static self,
        machine: &Machine,
        device: DeviceId,
        report: &Report,
        count: u64,
        site: &'static Site,
    ) {
        let origin = report.carry.map_or(report.address, |carry| carry.origin);
        let (twin, block) = (self.twin_at(origin), self.block_at(origin));
        let story = match (report.flaw, &twin) {
            (Flaw::Stale | Flaw::Tainted, Some(twin))
                if !self.order.follows(&twin.host_authors) =>
            {
                return;
            }
            (Flaw::Outside, _) => {
                let is_in_pool = machine.platform.is_in_pools(report.address);
                stories::outside(device, report, self.block_at(report.address).as_ref(), is_in_pool)
            }
            (Flaw::Undefined, _) => {
                stories::undefined_on_device(device, block.as_ref(), twin.as_deref())
            }
            (Flaw::Stale, Some(twin)) if self.is_excused(machine, twin, report) => return,
            // Host memory that a kernel reaches in place.
            (Flaw::Stale, None) => return,
            (Flaw::Stale | Flaw::Tainted, _) => {
                stories::newer_on_host(device, twin.as_deref(), origin)
            }
        };
        if (report.flaw, report.access) == (Flaw::Outside, Access::Write) {
            self.has_reported_stray_write.set(true);
        }
        let key = (report.code, story.finding.kind);
        if self.reports.repeat(key, count) {
            return;
        }

        let host = twin.as_ref().map(|twin| twin.on_host(&bytes(origin, 1)).start);
        let place =
            stories::device_trace(machine, device, &frames_from(report.code, &report.stack));
        let mut finding = story.tell(
            machine,
            place.or(Trace::of_site(site)),
            machine.shadow.writer(host.unwrap_or(0)),
        );
        if let Some(carry) = report.carry.filter(|_| report.flaw != Flaw::Outside) {
            finding = stories::with_carry(finding, machine, device, carry);
        }
        let finding = Finding {
            count,
            ..finding.note(Role::Launched, "in the target region", Trace::of_site(site))
        };
        let data: Option<Bytes> =
            twin.map(|twin| twin.host.clone()).or(block.map(|it| on_device(it.span)));
        match finding.kind {
            Kind::OutOfBounds | Kind::UseAfterFree => self.reports.send(key, finding),
            _ => self.report_value(key, finding, data.unwrap_or_default()),
        }
    }

    /// Whether a stale read is part of a correct pattern after all.
    fn is_excused(&self, machine: &Machine, twin: &Twin, report: &Report) -> bool {
        let read = bytes(report.address, report.len.min(twin.block.span.end().0 - report.address));
        let is_still_stale = machine.shadow.parts(read.clone(), State::Stale).next().is_some();
        if !is_still_stale {
            // Each device adds to a version of its own.
            return twin.dealings.lock().from_peer.is_some();
        }
        // Both sides have given a variable the same value.
        let (device, host) = (twin.block.device.0 as usize, twin.on_host(&read));
        let theirs =
            || machine.platform.read_global(device, DeviceAddr(read.start).span(read.len()));
        // SAFETY: only a `declare target` variable has no view, and it lives while it is mapped.
        twin.view.get().is_none()
            && theirs().is_some_and(|theirs| !is_change(unsafe { content(&host) }, &theirs))
    }
}
