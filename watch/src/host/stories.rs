//! The words of the findings about values and bounds.

use offsim_check::block::{counted, item_label, label, overrun, with_origin};
use offsim_check::{Actor, Finding, Kind, Note, Role, Trace};
use offsim_process::objects;
use offsim_runtime::device::Access;
use offsim_runtime::{Block, CodeAddress, CodeObject, DeviceId, Location, Name, Purpose, Site};

use super::Machine;
use super::objects::Origin;
use super::transfers::Transfer;
use super::twin::{Story, Traffic, Twin};
use crate::bytes::{Bytes, bytes};
use crate::shadow::mailbox::Report;
use crate::shadow::{Carry, Writer};

pub fn host_trace(frames: &[usize]) -> Trace {
    let frames = frames.iter().filter_map(|&frame| CodeAddress::in_this_process(frame));
    Trace::of_fault(&frames.collect::<Vec<_>>())
}

/// The code of a device's images of which `offset_in` knows the offset, given start and length.
fn in_images(
    machine: &Machine,
    device: DeviceId,
    offset_in: impl Fn(usize, usize) -> Option<usize>,
) -> Option<CodeAddress> {
    machine.platform.loaded_images(device.0 as usize).into_iter().find_map(|(bias, image)| {
        Some(CodeAddress {
            offset: offset_in(bias, image.len())?,
            object: CodeObject::Image(image),
        })
    })
}

pub fn device_trace(machine: &Machine, device: DeviceId, frames: &[usize]) -> Trace {
    let code = |&frame: &usize| {
        in_images(machine, device, |bias, len| {
            Some(frame.wrapping_sub(bias)).filter(|&it| it < len)
        })
    };
    Trace::of_fault(&frames.iter().filter_map(code).collect::<Vec<_>>())
}

fn writer_trace(machine: &Machine, side: Location, writer: Writer) -> Option<Trace> {
    let code = match side {
        Location::Device(device) => {
            in_images(machine, device, |bias, len| writer.offset_in(bias, len))
        }
        Location::Host => objects::find_map(|object| {
            let offset = writer.offset_in(object.bias, object.extent().len())?;
            Some(CodeAddress { object: CodeObject::File(object.path()), offset })
        }),
    };
    Some(Trace::of_fault(&[code?]))
}

impl Story {
    fn new(
        kind: Kind,
        message: String,
        writer: Option<Location>,
        more: impl FnOnce(Finding) -> Finding,
    ) -> Self {
        Self { finding: more(Finding::new(kind, message, Trace::default())), writer }
    }

    pub fn tell(self, machine: &Machine, place: Trace, writer: Writer) -> Finding {
        let mut finding = Finding { place, ..self.finding };
        if let Some((side, place)) =
            self.writer.and_then(|side| Some((side, writer_trace(machine, side, writer)?)))
        {
            finding.notes.insert(
                0,
                Note { role: Role::Written, message: format!("written on {side}"), place },
            );
        }
        finding
    }
}

fn with_routine(finding: Finding, twin: &Twin) -> Finding {
    let Some(site) = twin.dealings.lock().by_routine else { return finding };
    finding.note(
        Role::Written,
        format!("{} has written the device's copy", Actor::at(site)),
        Trace::of_site(site),
    )
}

fn item_of(twin: &Twin) -> String {
    item_label(twin.block.name, twin.host.len())
}

/// Adds why the byte at `address` has not been copied `whither`.
fn with_traffic(
    mut finding: Finding,
    twin: &Twin,
    traffic: &Traffic,
    address: usize,
    whither: &str,
) -> Finding {
    if let Some((site, part)) = &traffic.last {
        let offset = |address| address - twin.host.start;
        let message = match part.contains(&address) {
            true => format!("last copied {whither}, before that write,"),
            false => format!(
                "this is byte {}, and only bytes {} to {} were copied {whither}",
                offset(address),
                offset(part.start),
                offset(part.end) - 1
            ),
        };
        finding = finding.note(Role::Copied, message, Trace::of_site(site));
    }
    if let Some(site) = traffic.skipped {
        let why = match twin.block.purpose {
            Purpose::Declared(_) => "a `declare target` variable is always mapped",
            _ => "an earlier construct keeps it mapped",
        };
        finding = finding.note(
            Role::NotCopied,
            format!("not copied {whither}, because {why},"),
            Trace::of_site(site),
        );
    }
    finding
}

pub fn newer_on_device(twin: &Twin, run: &Bytes) -> Story {
    let (device, down) = (twin.block.device, twin.dealings.lock().down.clone());
    let message = format!("the host reads {}, but the newer value is on {device}", item_of(twin));
    Story::new(Kind::StaleOnHost, message, Some(Location::Device(device)), |finding| {
        with_origin(
            with_traffic(with_routine(finding, twin), twin, &down, run.start, "back"),
            &twin.block,
        )
        .help(match down.skipped {
            Some(_) => "add `target update from(...)`, or map it with `always`",
            None => "copy it back before the read, with `target update from(...)`",
        })
    })
}

pub fn never_copied_back(twin: &Twin, first: usize, unmapped_at: &'static Site) -> Story {
    let (device, down) = (twin.block.device, twin.dealings.lock().down.clone());
    let message = format!(
        "the host reads {}, whose newer value on {device} was never copied back",
        item_of(twin)
    );
    Story::new(Kind::StaleOnHost, message, Some(Location::Device(device)), |finding| {
        with_origin(
            with_traffic(with_routine(finding, twin), twin, &down, first, "back"),
            &twin.block,
        )
        .note(
            Role::NotCopied,
            "unmapped without a copy of these bytes",
            Trace::of_site(unmapped_at),
        )
        .help("map it with `from` or `tofrom` where its mapping ends")
    })
}

pub fn overwritten(twin: &Twin, copied_at: &'static Site) -> Story {
    let message = format!(
        "the host reads {}, in which an older value from {} has replaced its own",
        item_of(twin),
        twin.block.device
    );
    Story::new(Kind::StaleOnHost, message, Some(Location::Host), |finding| {
        with_origin(
            finding.note(Role::Copied, "overwritten by the copy back", Trace::of_site(copied_at)),
            &twin.block,
        )
        .help(
            "add `target update to(...)` after the host's write, or do not map these bytes `from`",
        )
    })
}

/// `address` is the stale byte's on the device.
pub fn newer_on_host(device: DeviceId, twin: Option<&Twin>, address: usize) -> Story {
    let item = twin.map_or_else(|| "a copy of mapped data".into(), item_of);
    let message =
        format!("{} reads {item}, but the newer value is on the host", Actor::Kernel(device));
    Story::new(Kind::StaleOnDevice, message, twin.map(|_| Location::Host), |finding| {
        with_staleness(finding, twin, address)
    })
}

fn with_staleness(mut finding: Finding, twin: Option<&Twin>, address: usize) -> Finding {
    const UPDATE: &str = "copy it to the device after the write, with `target update to(...)`";
    let Some(twin) = twin else { return finding.help(UPDATE) };
    let (dealings, address) =
        (twin.dealings.lock().clone(), twin.on_host(&bytes(address, 1)).start);
    if let Some(site) = dealings.from_peer {
        finding = finding.note(
            Role::Written,
            "changed by a copy from another device",
            Trace::of_site(site),
        );
    }
    with_origin(with_traffic(finding, twin, &dealings.up, address, "to the device"), &twin.block)
        .help(match dealings.up.skipped {
            Some(_) => "add `target update to(...)`, or map it with `always`",
            None => UPDATE,
        })
}

pub fn with_carry(finding: Finding, machine: &Machine, device: DeviceId, carry: Carry) -> Finding {
    finding.note(
        Role::Copied,
        format!("the value was passed on by a copy on {device}"),
        device_trace(machine, device, &[carry.code]),
    )
}

pub fn tainted_on_host(
    machine: &Machine,
    device: DeviceId,
    origin: Option<&Twin>,
    carry: Option<Carry>,
    copy: &Transfer,
) -> Story {
    let source = origin.map_or_else(|| "data".into(), item_of);
    let message = format!(
        "the host reads {}, which {device} copied from stale {source}",
        item_label(copy.name, copy.len)
    );
    Story::new(Kind::StaleOnDevice, message, origin.map(|_| Location::Host), |finding| {
        let finding = with_staleness(finding, origin, carry.map_or(0, |it| it.origin));
        carry
            .into_iter()
            .fold(finding, |finding, carry| with_carry(finding, machine, device, carry))
            .note(Role::Copied, "copied back", Trace::of_site(copy.site))
    })
}

pub fn undefined_on_device(device: DeviceId, block: Option<&Block>, twin: Option<&Twin>) -> Story {
    let what = block.map_or_else(|| "a copy of device memory".into(), label);
    let message =
        format!("{} reads bytes of {what} that were never written", Actor::Kernel(device));
    Story::new(Kind::UninitializedRead, message, None, |finding| {
        let finding = block.into_iter().fold(finding, with_origin);
        let Some(twin) = twin else {
            return finding.help("write the memory first, in a kernel or with a copy or fill");
        };
        match twin.dealings.lock().up.clone() {
            Traffic { skipped: Some(site), .. } => finding
                .note(
                    Role::NotCopied,
                    "not copied to the device, because an earlier construct keeps it mapped,",
                    Trace::of_site(site),
                )
                .help("add `target update to(...)`, or map it with `to` from the start"),
            Traffic { last: Some((site, _)), .. } => finding
                .note(
                    Role::Copied,
                    "these bytes got no value from the copy to the device",
                    Trace::of_site(site),
                )
                .help("copy all that the kernel reads, or write it on the device first"),
            Traffic { last: None, .. } => finding
                .detail("`from` and `alloc` copy nothing to the device")
                .help("map it with `to` or `tofrom`, or write it on the device first"),
        }
    })
}

/// With the block that the bytes came from, and where they were copied back.
pub fn undefined_on_host(source: Option<(&Block, &'static Site)>) -> Story {
    let what = source.map_or_else(|| "device memory".into(), |(block, _)| label(block));
    let message = format!("the host reads bytes from {what} that were never written");
    Story::new(Kind::UninitializedRead, message, None, |finding| {
        source
            .into_iter()
            .fold(finding, |finding, (block, site)| with_origin(finding, block).note(Role::Copied, "copied to the host, over what it had there,", Trace::of_site(site)))
            .help("write all of it on the device, copy back only what was written, or map it with `tofrom`")
    })
}

fn verb(access: Access) -> &'static str {
    if access == Access::Write { "writes" } else { "reads" }
}

pub fn outside(
    device: DeviceId,
    report: &Report,
    block: Option<&Block>,
    is_in_pool: bool,
) -> Story {
    let deed = format!("{} {}", Actor::Kernel(device), verb(report.access));
    let Some(block) = block else {
        let (kind, object) = match is_in_pool {
            true => (Kind::UseAfterFree, "device memory after it was freed"),
            false => (Kind::OutOfBounds, "past the end of a global variable"),
        };
        return Story::new(kind, format!("{deed} {object}"), None, |finding| finding);
    };
    let offset = report.address.wrapping_sub(block.span.start().0).cast_signed();
    let side = if offset < 0 { "before the start" } else { "past the end" };
    Story::new(Kind::OutOfBounds, format!("{deed} {side} of {}", label(block)), None, |finding| {
        overrun(
            finding.detail(format!(
                "an access of {} reaches offset {offset}",
                counted(report.len, "byte")
            )),
            block,
        )
    })
}

pub fn longer_than_object(
    range: &Bytes,
    name: Name,
    object: &Bytes,
    origin: Origin,
    site: &'static Site,
) -> Finding {
    let (excess, side) = match range.start < object.start {
        true => (object.start - range.start, "before the start"),
        false => (range.end - object.end, "past the end"),
    };
    let (subject, help) = match Actor::at(site) {
        Actor::Construct => {
            (item_label(name, range.len()), "a section is `[first:count]`, and counts elements")
        }
        routine => {
            (routine.to_string(), "sizes and offsets are in bytes; check both against the object")
        }
    };
    let message =
        format!("{subject} reaches {} {side} of its host object", counted(excess, "byte"));
    let (finding, size) = (
        Finding::new(Kind::OutOfBounds, message, Trace::here(site)),
        counted(object.len(), "byte"),
    );
    let finding = match origin {
        Origin::Heap(code) => finding.note(
            Role::Allocated,
            format!("{size} allocated on the host"),
            host_trace(&[code]),
        ),
        Origin::Stack => finding.detail(format!("that is a local variable of {size}")),
        Origin::Global => finding.detail(format!("that is a global variable of {size}")),
    };
    finding.about(name).help(help)
}
