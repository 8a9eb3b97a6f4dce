//! What code without hooks may do to the host data that it is handed.

use std::sync::atomic::Ordering::Relaxed;

use offsim_runtime::DeviceId;

use super::filter::Reason;
use super::table::Cache;
use super::twin::Twin;
use super::{Machine, Watch};
use crate::bytes::{Bytes, bytes, content, moved, pieces};
use crate::changes::{Grain, for_each_change};
use crate::shadow::{Flaw, State, Writer};

impl Watch {
    /// It may write the data from `address` on, even with the values that are there.
    pub(super) fn lend(&'static self, cache: &mut Cache, address: usize, code: usize) {
        let Some(machine) = self.machine.get() else { return };
        if self.filter.has(&bytes(address, 1), Reason::Undefined) {
            let flagged = || self.filter.end_of(address, Reason::Undefined);
            self.set_defined(
                &(address..self.objects.at(address).map_or_else(flagged, |(object, _)| object.end)),
            );
        }
        if !self.filter.has(&bytes(address, 1), Reason::Listed) {
            return;
        }
        self.table.for_each_part(cache, bytes(address, 1), |_, coverage| {
            for twin in coverage.twins() {
                let launches = machine.shadow.launches();
                let lent = twin.dealings.lock().lent.filter(|loan| loan.launches == launches);
                let end = lent.map_or(twin.host.end, |loan| loan.from);
                if address < end {
                    machine.forgive_host(twin, &(address..end));
                    twin.dealings.lock().lent = Some(Loan { from: address, launches, code });
                    self.any_is_lent.set(true);
                }
                self.order.sign(&twin.host_authors);
            }
            if let Some(ghost) = &coverage.ghost {
                let end = ghost.lent_from.fetch_min(address, Relaxed);
                machine.shadow.set(address..end.max(address), State::Newest);
            }
        });
    }

    /// Makes stale on a device what such code has changed on the host since the last launch.
    pub(super) fn recall_loans(&self, machine: &Machine, device: DeviceId) {
        if !self.any_is_lent.get() {
            return;
        }
        self.any_is_lent.set(false);
        let twins: Vec<_> = self.table.read().by_device_address().values().cloned().collect();
        for twin in twins {
            let mut dealings = twin.dealings.lock();
            if twin.block.device != device {
                if dealings.lent.is_some() {
                    self.any_is_lent.set(true);
                }
            } else if let Some(loan) = dealings.lent.take() {
                drop(dealings);
                self.find_changes(machine, &twin, loan);
            }
        }
    }

    fn find_changes(&self, machine: &Machine, twin: &Twin, loan: Loan) {
        /// A halo exchange lends a large array at every step.
        const MOST: usize = 16 << 20;
        let (shadow, range) = (machine.shadow, loan.from..twin.host.end.min(loan.from + MOST));
        if twin.is_orphan.get()
            || twin.is_unfollowed.get()
            || twin.view.get().is_none()
            || !self.is_readable(&range)
        {
            return;
        }
        let outdate = |run: Bytes| {
            let doubtful = twin.forgiven.lock().first_in(&run).is_some();
            if !doubtful {
                shadow.set_flaw(twin.on_device(&run), Flaw::Stale);
                shadow.set_writers(run, |_| Writer::at(loan.code));
                self.has_flaws[twin.block.device.0 as usize].set(true);
            }
        };
        let compare = |line: Bytes| {
            machine.forgive_host(twin, &line);
            for part in
                shadow.parts(twin.on_device(&line), State::Synced).map(|it| twin.on_host(&it))
            {
                let theirs = twin.device_content(&part).expect("it has a view");
                // SAFETY: the line is readable.
                let ours = unsafe { content(&part) };
                for word in pieces(part.clone(), size_of::<usize>()) {
                    let at = moved(&word, part.start, 0);
                    for_each_change(
                        word.start,
                        &theirs[at.clone()],
                        &ours[at],
                        Grain::Byte,
                        outdate,
                    );
                }
            }
        };
        // SAFETY: as just established.
        unsafe { twin.fingerprint.verify(&range, compare) };
    }
}

/// A mapping's bytes from an address on have been handed to code without hooks.
#[derive(Clone, Copy)]
pub struct Loan {
    from: usize,
    /// The shadow's count at the time.
    launches: u64,
    code: usize,
}
