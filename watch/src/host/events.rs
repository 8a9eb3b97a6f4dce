//! Passes the runtime's events to the checker.

use std::cell::Cell;

use offsim_runtime::mapping::{MapItem, MapType};
use offsim_runtime::{Construct, DeviceId, Event, Observer, Purpose, Site};
use offsim_sim::checker::Tag;

use super::lifetimes::on_device;
use super::recording::change_presence;
use super::transfers::Transfer;
use super::{Machine, Watch, existing, range_of};
use crate::busy;
use crate::bytes::common;
use crate::race::{Mode, Space, Touch, Toucher};

/// The observer of a runtime. It does nothing while the process has no checked code.
pub struct Events;

thread_local! {
    static CONSTRUCT: Cell<Option<Construct>> = const { Cell::new(None) };
    static LAUNCH: Cell<Option<Tag>> = const { Cell::new(None) };
}

impl Observer for Events {
    #[inline]
    fn observe(&self, site: &'static Site, event: &Event<'_>) {
        if let Some(watch) = existing()
            && let Some(machine) = watch.machine.get()
        {
            busy::during(|| watch.observe(machine, site, event));
        }
    }
}

impl Watch {
    fn observe(&'static self, machine: &Machine, site: &'static Site, event: &Event<'_>) {
        let (construct, order) = (CONSTRUCT.get(), self.recording());
        match *event {
            Event::Begin { device, construct, items } => {
                CONSTRUCT.set(Some(construct));
                order.filter(|_| construct == Construct::ExitData).inspect(|order| order.unmap());
                for item in
                    items.iter().filter(|item| !item.map_type.contains(MapType::POINTER_SLOT))
                {
                    self.begin_item(machine, device, construct, item, site);
                }
            }
            Event::End { .. } => CONSTRUCT.set(None),
            Event::Allocated(block) => self.allocated(machine, block),
            Event::Freed(block) => {
                if let (Some(order), Purpose::Allocated(_)) = (order, block.purpose) {
                    order.free(on_device(block.span), || Toucher::Transfer(site));
                }
                self.freed(machine, block, site);
            }
            Event::Mapped { device, mapping } => {
                self.mapped(machine, device, mapping);
                if let Some(order) =
                    order.filter(|it| construct == Some(Construct::EnterData) && it.is_deferred())
                {
                    change_presence(order, device, mapping, site);
                }
            }
            Event::Unmapped { device, mapping } => {
                self.unmapped(machine, device, mapping, site);
                if let Some(order) = order.filter(|_| construct == Some(Construct::ExitData)) {
                    change_presence(order, device, mapping, site);
                }
            }
            Event::Copied { from, to, len, name, rectangle } => {
                let row = |from, to, len| {
                    let copy = Transfer { from, to, len, name, site, construct };
                    self.check_routine(&copy);
                    order.inspect(|_| self.record_copy(machine, &copy));
                    self.copied(machine, &copy);
                };
                match rectangle {
                    None => row(from, to, len),
                    Some(plan) => plan.row_offsets().for_each(|at| {
                        row(from.advanced(at.source), to.advanced(at.destination), plan.rows.width);
                    }),
                }
            }
            Event::Filled { device, span, .. } => {
                let (touched, by) = (|| on_device(span).into(), Toucher::Transfer(site));
                order.inspect(|_| {
                    self.record_on_device(machine, device, &touched(), Mode::Write, &by)
                });
                self.filled(machine, on_device(span), site);
            }
            Event::Launch { device, region, args, .. } => {
                LAUNCH.set(self.begin_kernel(machine, device, region, args))
            }
            Event::Attached { value, .. } => {
                self.twin_near(value.0).inspect(|twin| twin.is_reachable.set(true));
            }
            Event::KernelEnded { device } => {
                LAUNCH.take().inspect(|&tag| self.end_kernel(machine, device, tag, site));
            }
            _ => {}
        }
    }

    fn begin_item(
        &'static self,
        machine: &Machine,
        device: DeviceId,
        construct: Construct,
        item: &MapItem,
        site: &'static Site,
    ) {
        let (range, has) = (range_of(item.span), |map_type| item.map_type.contains(map_type));
        let enters = matches!(construct, Construct::Target | Construct::EnterData);
        if construct != Construct::ExitData || has(MapType::FROM) {
            self.check_extent(&range, item.base.0, item.name, site);
        }
        let reach = range.start..range.end.max(range.start.saturating_add(1));
        let Some(twin) = self.table.read().twins_on(device, &reach).next().cloned() else { return };
        let mut dealings = twin.dealings.lock();
        if enters && has(MapType::TO) && !range.is_empty() {
            dealings.up.skipped = Some(site);
        }
        if matches!(construct, Construct::Target | Construct::ExitData) && has(MapType::FROM) {
            dealings.down.skipped = Some(site);
        }
        drop(dealings);
        if enters && has(MapType::TO) && twin.is_orphan.get() && !range.is_empty() {
            self.adopt(machine, &twin, &common(&range, &twin.host));
        }
        // A construct that would map the data itself does not depend on who has.
        let relies = construct == Construct::Update
            || has(MapType::PRESENT)
            || range.is_empty()
            || !item.map_type.intersects(MapType::TO | MapType::FROM);
        if let Some(order) = self
            .recording()
            .filter(|_| relies && matches!(construct, Construct::Target | Construct::Update))
        {
            let touch = Touch {
                by: Toucher::Transfer(site),
                mode: Mode::Read,
                space: Space::PresenceOn(device),
                name: twin.block.name,
            };
            order.touch(touch, (twin.host.start..twin.host.start + 1).into());
        }
    }
}
