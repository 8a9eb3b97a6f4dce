//! Gives each kernel a mailbox, and collects what it leaves there.

use std::sync::Arc;

use offsim_instrument::hooks::GLOBAL_PADDING;
use offsim_runtime::{Block, DeviceId, Purpose, Region, Site};
use offsim_sim::checker::{Tag, tag_next_launch};
use smallvec::SmallVec;

use super::lifetimes::on_device;
use super::twin::Twin;
use super::{Machine, Watch};
use crate::bytes::{Bytes, bytes};
use crate::kernel::footprint::{self, Touched};
use crate::race::Toucher;
use crate::shadow::mailbox::Mailbox;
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
        self.twin_in(&bytes(device_address, 1))
    }

    pub(super) fn twin_in(&self, on_device: &Bytes) -> Option<Arc<Twin>> {
        let entries = self.table.read();
        entries.by_device_address().overlapping(on_device).next().map(|(_, twin)| Arc::clone(twin))
    }

    /// The block that an address is in or just beside.
    pub(super) fn block_at(&self, address: usize) -> Option<Block> {
        let in_cell = || self.table.blocks.read().at(address).map(|(_, block)| *block);
        let before = bytes(address.saturating_sub(GLOBAL_PADDING), GLOBAL_PADDING);
        let declared = || self.twin_in(&before).map(|twin| twin.block);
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
        let (mut mailboxes, is_recording) = (self.mailboxes.lock(), self.recording().is_some());
        let index = mailboxes.idle.pop().unwrap_or_else(|| {
            mailboxes.made += 1;
            mailboxes.made - 1
        });
        assert!(index < Mailbox::COUNT, "more than {index} kernels are launched at once");
        machine.shadow.mailbox(index).reset(is_recording);
        mailboxes.recording += usize::from(is_recording);
        machine.shadow.want_all(mailboxes.recording > 0);
        drop(mailboxes);

        self.sign_launch(device, region, args);
        if !self.checked_kernels.read().contains(&region.kernel) {
            self.forgive_device(machine, device);
        } else {
            self.recall_loans(machine, device);
        }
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

    /// Authors are forgotten only so. A running kernel may yet write, and its reads are judged at its
    /// end. None begins during `body`.
    pub(super) fn unless_kernels_run(&self, body: impl FnOnce()) {
        let mailboxes = self.mailboxes.lock();
        if mailboxes.idle.len() == mailboxes.made {
            body();
        }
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
        for Touched { frames, mode, bytes } in footprint::decode(mailbox.footprint()) {
            self.record_on_device(
                machine,
                device,
                &bytes,
                mode,
                &Toucher::Kernel { device, frames, site },
            );
        }
        mailbox.tallies().iter().for_each(|tally| self.judge(machine, device, tally, site));
        if mailbox.has_tainted() {
            self.forgive_taint(machine, device);
        }
        let mut mailboxes = self.mailboxes.lock();
        mailboxes.recording -= usize::from(mailbox.wants_footprint());
        machine.shadow.want_all(mailboxes.recording > 0);
        mailboxes.idle.push(tag.get() % Mailbox::COUNT);
    }
}
