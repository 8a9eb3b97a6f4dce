//! Makes findings of a kernel's bad accesses.

use offsim_check::{Finding, Kind, Role, Trace};
use offsim_runtime::device::Access;
use offsim_runtime::{DeviceAddr, DeviceId, Site};

use super::lifetimes::on_device;
use super::reports::SiteKey;
use super::twin::Twin;
use super::{Machine, Watch, stories};
use crate::bytes::{Bytes, bytes, content};
use crate::changes::is_change;
use crate::race::frames_from;
use crate::shadow::mailbox::{Report, Tally};
use crate::shadow::{Flaw, State};

impl Watch {
    pub(super) fn judge(
        &'static self,
        machine: &Machine,
        device: DeviceId,
        tally: &Tally,
        site: &'static Site,
    ) {
        let first = tally.first();
        if (first.flaw, first.access) == (Flaw::Outside, Access::Write) {
            // A run is only the first outside part of an access.
            let mut known = self.stray_writes.lock();
            tally.runs().for_each(|run| known.insert(run.start..run.end.saturating_add(first.len)));
        }
        let guilty = self.first_guilty_of_each_variable(machine, tally);
        let Some((first, others)) = guilty.split_first() else { return };
        // The tally does not say how its count divides.
        let count = tally.count().saturating_sub(others.len() as u64).max(1);
        self.report_access(machine, device, first, count, site);
        others.iter().for_each(|report| self.report_access(machine, device, report, 1, site));
    }

    fn report_access(
        &'static self,
        machine: &Machine,
        device: DeviceId,
        report: &Report,
        count: u64,
        site: &'static Site,
    ) {
        let origin = report.origin();
        let (twin, block) = (self.twin_at(origin), self.block_at(origin));
        let story = match report.flaw {
            Flaw::Outside => {
                let is_in_pool = machine.platform.is_in_pools(report.address);
                stories::outside(device, report, self.block_at(report.address).as_ref(), is_in_pool)
            }
            Flaw::Undefined => {
                stories::undefined_on_device(device, block.as_ref(), twin.as_deref())
            }
            Flaw::Stale | Flaw::Tainted => stories::newer_on_host(device, twin.as_deref(), origin),
        };
        let key = SiteKey::of(report.code, &story.finding);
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

    /// Of a site's accesses that no correct pattern explains. An overrun belongs to the block that
    /// it leaves, however many others it crosses.
    fn first_guilty_of_each_variable(
        &'static self,
        machine: &Machine,
        tally: &Tally,
    ) -> Vec<Report> {
        let first = *tally.first();
        let later = tally.runs().filter(|_| first.flaw != Flaw::Outside).map(|run| {
            let carry = machine.shadow.carry_at(run.start).filter(|_| first.flaw != Flaw::Stale);
            Report { address: run.start, len: run.len(), carry, ..first }
        });
        let (mut names, mut guilty) = (Vec::new(), Vec::new());
        for report in std::iter::once(first).chain(later) {
            let name = self.block_at(report.origin()).and_then(|block| block.name);
            let is_new = guilty.is_empty() || name.is_some() && !names.contains(&name);
            if is_new && !self.is_excused(machine, &report) {
                names.push(name);
                guilty.push(report);
            }
        }
        guilty
    }

    fn is_excused(&'static self, machine: &Machine, report: &Report) -> bool {
        match (report.flaw, self.twin_at(report.origin())) {
            (Flaw::Outside | Flaw::Undefined, _) | (Flaw::Tainted, None) => false,
            (_, Some(twin)) if !self.order.follows(&twin.host_authors) => true,
            (Flaw::Tainted, Some(_)) => false,
            (Flaw::Stale, Some(twin)) => is_intended(machine, &twin, report),
            // Host memory that a kernel reaches in place.
            (Flaw::Stale, None) => true,
        }
    }
}

/// Whether a stale read that comes after the host's write is part of a correct pattern after all.
fn is_intended(machine: &Machine, twin: &Twin, report: &Report) -> bool {
    let read = bytes(report.address, report.len.min(twin.block.span.end().0 - report.address));
    let is_still_stale = machine.shadow.has(read.clone(), State::Stale);
    if !is_still_stale {
        // Each device adds to a version of its own.
        return twin.dealings.lock().from_peer.is_some();
    }
    // Both sides have given a variable the same value.
    let (device, host) = (twin.block.device.0 as usize, twin.on_host(&read));
    let theirs = || machine.platform.read_global(device, DeviceAddr(read.start).span(read.len()));
    // SAFETY: only a `declare target` variable has no view, and it lives while it is mapped.
    twin.view.get().is_none()
        && theirs().is_some_and(|theirs| !is_change(unsafe { content(&host) }, &theirs))
}
