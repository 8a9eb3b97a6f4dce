//! Passes the runtime's events to the checker.

use std::cell::Cell;

use offsim_check::Kind;
use offsim_runtime::mapping::{MapItem, MapType, Mapping, Storage};
use offsim_runtime::{Construct, DeviceId, Event, Name, Observer, Pointer, Purpose, Site};
use offsim_sim::checker::Tag;

use super::lifetimes::on_device;
use super::transfers::Transfer;
use super::twin::Twin;
use super::{Machine, Watch, existing, range_of, stories};
use crate::busy;
use crate::bytes::{Bytes, common, content, covers, overlap};
use crate::changes::{Grain, for_each_change};
use crate::race::{Mode, Order, Space, Touch, Toucher};
use crate::shadow::{State, Writer};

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
                    order.inspect(|order| self.record_copy(machine, order, &copy));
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
                order.inspect(|order| {
                    self.record_on_device(
                        machine,
                        order,
                        device,
                        on_device(span),
                        Mode::Write,
                        site,
                    )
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

    /// Another object is mapped where one was freed while it was, and gets that one's device copy.
    fn adopt(&self, machine: &Machine, twin: &Twin, part: &Bytes) {
        let Some(theirs) = twin.device_content(part).filter(|_| self.is_readable(part)) else {
            return;
        };
        machine.forgive_host(twin, &twin.host);
        // SAFETY: as just established.
        unsafe {
            for_each_change(part.start, theirs, content(part), Grain::Byte, |run| {
                machine.shadow.set(twin.on_device(&run), State::Stale);
            });
            twin.fingerprint.retake(part);
        }
        machine.shadow.set_writers(part.clone(), |_| Writer(0));
        self.has_flaws[twin.block.device.0 as usize].set(true);
        twin.is_orphan.set(false);
    }

    /// Reports a range that sticks out of the host object that it starts in, or that it is reached through.
    fn check_extent(&self, range: &Bytes, base: usize, name: Name, site: &'static Site) {
        if range.is_empty() {
            return;
        }
        let through = || self.objects.at(base).filter(|(object, _)| overlap(object, range));
        let key = (
            std::ptr::from_ref(site) as usize
                ^ name.map_or(0, |it| std::ptr::from_ref(it) as usize),
            Kind::OutOfBounds,
        );
        if let Some((object, origin)) = self.objects.at(range.start).or_else(through)
            && !covers(&object, range)
            && !self.reports.repeat(key, 1)
        {
            self.reports.send(key, stories::longer_than_object(range, name, &object, origin, site));
        }
    }

    fn check_routine(&self, copy: &Transfer) {
        for (pointer, range) in [(copy.from, copy.source()), (copy.to, copy.destination())] {
            if let (Pointer::Host(_), None) = (pointer, copy.construct) {
                self.check_extent(&range, range.start, None, copy.site);
            }
        }
    }

    fn record_copy(&self, machine: &Machine, order: &'static Order, copy: &Transfer) {
        let &Transfer { from, to, name, site, construct, .. } = copy;
        let is_private = || {
            matches!(self.block_at(to.address()).map(|it| it.purpose), Some(Purpose::Private(_)))
        };
        if let (Some(_), Pointer::Host(_), Pointer::Device(device, _)) = (construct, from, to)
            && self.twin_between(device, &copy.source(), &copy.destination()).is_none()
        {
            // Else it is a pointer, whose source is the runtime's own.
            if is_private() && (name.is_some() || copy.len != size_of::<usize>()) {
                let touch = Touch {
                    by: Toucher::Private(site),
                    mode: Mode::Read,
                    space: Space::Memory,
                    name,
                };
                order.touch(touch, copy.source().into());
            }
            return;
        }
        // A region's own copies, and those that make a mapping in the call, are over before
        // anything else can use it.
        let shares_device_side = match construct {
            Some(Construct::Target) => false,
            Some(Construct::EnterData) => order.is_deferred(),
            _ => true,
        };
        for (end, other, range, mode) in
            [(from, to, copy.source(), Mode::Read), (to, from, copy.destination(), Mode::Write)]
        {
            match (end, other) {
                (Pointer::Device(device, _), _) if shares_device_side => {
                    self.record_on_device(machine, order, device, range, mode, site);
                }
                (Pointer::Device(..), _) => {}
                (Pointer::Host(_), Pointer::Device(device, _))
                    if construct.is_some_and(|it| it != Construct::Update) =>
                {
                    order.touch(
                        Touch { by: Toucher::Map(device, site), mode, space: Space::Memory, name },
                        range.into(),
                    );
                }
                (Pointer::Host(_), _) => {
                    order.touch(
                        Touch { by: Toucher::Transfer(site), mode, space: Space::Memory, name },
                        range.into(),
                    );
                }
            }
        }
    }

    fn record_on_device(
        &self,
        machine: &Machine,
        order: &'static Order,
        device: DeviceId,
        range: Bytes,
        mode: Mode,
        site: &'static Site,
    ) {
        let by = match CONSTRUCT.get() {
            None | Some(Construct::Update) => Toucher::Transfer(site),
            Some(_) => Toucher::Map(device, site),
        };
        for (space, name, bytes) in self.by_space(machine, device, &range.into()) {
            order.touch(Touch { by: by.clone(), mode, space, name }, bytes);
        }
    }
}

fn change_presence(
    order: &'static Order,
    device: DeviceId,
    mapping: &Mapping,
    site: &'static Site,
) {
    if mapping.storage != Storage::InPlace {
        let touch = Touch {
            by: Toucher::Map(device, site),
            mode: Mode::Write,
            space: Space::PresenceOn(device),
            name: mapping.name,
        };
        order.touch(touch, range_of(mapping.host.start().span(1)).into());
    }
}
