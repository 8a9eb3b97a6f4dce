//! Tells the order of tasks which bytes the runtime and the kernels touch.

use offsim_runtime::mapping::{Mapping, Storage};
use offsim_runtime::{Construct, DeviceId, Name, Pointer, Purpose, Site};

use super::transfers::Transfer;
use super::{Machine, Watch, range_of};
use crate::race::{ByteSet, Mode, Order, Space, Touch, Toucher};

impl Watch {
    pub(super) fn record_copy(&'static self, machine: &Machine, copy: &Transfer) {
        let order = &self.order;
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
        let by = match (construct, from, to) {
            (None | Some(Construct::Update), ..) => Toucher::Transfer(site),
            (_, Pointer::Device(device, _), _) | (_, _, Pointer::Device(device, _)) => {
                Toucher::Map(device, site)
            }
            _ => unreachable!("a construct's copy has a device"),
        };
        for (end, range, mode) in
            [(from, copy.source(), Mode::Read), (to, copy.destination(), Mode::Write)]
        {
            match end {
                Pointer::Host(_) => order.touch(
                    Touch { by: by.clone(), mode, space: Space::Memory, name },
                    range.into(),
                ),
                Pointer::Device(device, _) if shares_device_side => {
                    self.record_on_device(machine, device, &range.into(), mode, &by)
                }
                Pointer::Device(..) => {}
            }
        }
    }

    pub(super) fn record_on_device(
        &'static self,
        machine: &Machine,
        device: DeviceId,
        touched: &ByteSet,
        mode: Mode,
        by: &Toucher,
    ) {
        for (space, name, bytes) in self.by_space(machine, device, touched) {
            self.order.touch(Touch { by: by.clone(), mode, space, name }, bytes);
        }
    }

    /// Sorts a device's addresses by what they stand for, and drops those that are nobody else's.
    fn by_space(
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
}

pub fn change_presence(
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
