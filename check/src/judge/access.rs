//! Judges an access that could not be made, or should not have been.

use offsim_runtime::device::{Access, Damage, DamageKind, Noticed};
use offsim_runtime::{Block, DeviceAddr, DeviceId, HostAddr, Location, Purpose, Region, Site};

use super::block::{counted, label, overrun, side_of, with_life, with_origin};
use super::provenance;
use super::whereabouts::{Atlas, Whereabouts};
use crate::{Finding, Kind, Trace};

pub struct Attempt<'a> {
    pub actor: Actor,
    /// Where the address was taken to be.
    pub location: Location,
    pub access: Access,
    pub address: DeviceAddr,
    /// Known for a copy or fill, and not for an instruction.
    pub len: Option<usize>,
    pub region: Option<&'a Region>,
    pub place: Trace,
}

/// Who makes an access.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Actor {
    Host,
    Kernel(DeviceId),
    Construct,
    Routine(&'static str),
}

impl Actor {
    /// Whoever works for `site`.
    pub fn at(site: &Site) -> Self {
        // Only the compiler calls the entry points with reserved names.
        if site.entry_point.starts_with("__") {
            Self::Construct
        } else {
            Self::Routine(site.entry_point)
        }
    }
}

impl std::fmt::Display for Actor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Host => f.write_str("the host"),
            Self::Kernel(device) => write!(f, "a kernel on {device}"),
            Self::Construct => f.write_str("the construct"),
            Self::Routine(name) => write!(f, "`{name}`"),
        }
    }
}

fn verb(access: Access) -> &'static str {
    match access {
        Access::Read => "reads",
        Access::Write => "writes",
        Access::Execute => "calls",
    }
}

impl Attempt<'_> {
    fn finding(&self, kind: Kind, object: impl AsRef<str>) -> Finding {
        let message = format!("{} {} {}", self.actor, verb(self.access), object.as_ref());
        Finding::new(kind, message, self.place.clone())
    }

    /// For a copy or fill, the claim that turned out false.
    fn claim(&self) -> String {
        self.len.map_or_else(String::new, |_| format!(" as if it were on {}", self.location))
    }
}

pub fn judge(atlas: &Atlas<'_>, attempt: Attempt<'_>) -> Finding {
    let whereabouts = atlas.locate(attempt.address);
    let is_live = !matches!(whereabouts, Whereabouts::Freed(_) | Whereabouts::FreedLongAgo(..));
    match (attempt.location, whereabouts.exclusive_owner()) {
        (Location::Host, Some(owner)) => return foreign(&attempt, owner, &whereabouts),
        (Location::Device(device), Some(owner))
            if device != owner && is_live && !atlas.is_lent(&whereabouts, device) =>
        {
            return foreign(&attempt, owner, &whereabouts);
        }
        _ => {}
    }
    match whereabouts {
        Whereabouts::Inside(block) => match attempt.len {
            Some(len) => overlong(&attempt, len, &block),
            None => with_origin(
                attempt.finding(
                    Kind::InvalidAccess,
                    format!("{}, which does not allow it", label(&block)),
                ),
                &block,
            ),
        },
        Whereabouts::Beside(block) => {
            overrun(attempt.finding(Kind::OutOfBounds, side_of(&block, attempt.address)), &block)
        }
        Whereabouts::Freed(grave) => {
            let (gone, help) = match grave.block.purpose {
                Purpose::Allocated(_) => ("freed", "free it only after its last use"),
                _ => ("unmapped", "keep it mapped for as long as its device address is in use"),
            };
            let object = format!("{} after it was {gone}", label(&grave.block));
            with_life(attempt.finding(Kind::UseAfterFree, object), &grave).help(help)
        }
        Whereabouts::FreedLongAgo(..) => {
            attempt.finding(Kind::UseAfterFree, "device memory that was freed long ago")
        }
        Whereabouts::DeviceOwn(_) if attempt.len.is_some() => {
            attempt.finding(Kind::OutOfBounds, "past the end of device memory")
        }
        Whereabouts::DeviceOwn(_) => {
            attempt.finding(Kind::InvalidAccess, "constant or protected device memory")
        }
        Whereabouts::Null => attempt.finding(Kind::InvalidAccess, "through a null pointer"),
        Whereabouts::Host | Whereabouts::Nowhere => outside_devices(atlas, &attempt, &whereabouts),
    }
}

fn foreign(attempt: &Attempt<'_>, owner: DeviceId, whereabouts: &Whereabouts) -> Finding {
    let (kind, help) = match (attempt.location, attempt.actor) {
        (Location::Host, Actor::Host) => (
            Kind::DeviceMemoryOnHost,
            "copy the data to the host first, with `omp_target_memcpy` or `target update`".into(),
        ),
        (Location::Host, Actor::Construct) => (
            Kind::DeviceMemoryOnHost,
            "do not map a device pointer; pass it with `is_device_ptr`".into(),
        ),
        (Location::Host, _) => (
            Kind::DeviceMemoryOnHost,
            "check the order of the pointers and of the device numbers".into(),
        ),
        (Location::Device(device), _) => {
            (Kind::WrongDevice, format!("use it on {owner}, or allocate it on {device}"))
        }
    };
    let finding = attempt.finding(kind, format!("memory of {owner}{}", attempt.claim())).help(help);
    match whereabouts {
        Whereabouts::Inside(block) | Whereabouts::Beside(block) => {
            with_origin(finding.detail(format!("it is {}", label(block))), block)
        }
        Whereabouts::Freed(grave) => with_life(finding, grave),
        _ => finding,
    }
}

fn overlong(attempt: &Attempt<'_>, len: usize, block: &Block) -> Finding {
    let offset = attempt.address - block.span.start();
    let excess = offset.saturating_add(len).saturating_sub(block.span.len());
    let object = format!("{} past the end of {}", counted(excess, "byte"), label(block));
    with_origin(attempt.finding(Kind::OutOfBounds, object), block)
        .help("sizes and offsets are in bytes; check both against the block")
}

fn outside_devices(atlas: &Atlas<'_>, attempt: &Attempt<'_>, whereabouts: &Whereabouts) -> Finding {
    let is_host = matches!(whereabouts, Whereabouts::Host);
    let wild = || match attempt.len {
        Some(len) if attempt.address.0.checked_add(len).is_none() => {
            attempt.finding(Kind::OutOfBounds, "past the end of the address space")
        }
        _ if is_host => attempt.finding(Kind::InvalidAccess, "host memory that does not allow it"),
        _ => attempt
            .finding(Kind::InvalidAccess, "an address that is neither host nor device memory"),
    };
    let Location::Device(device) = attempt.location else { return wild() };
    if atlas.runtime.device(device).is_ok_and(|device| device.info().reaches_pageable_memory) {
        return wild();
    }
    let address = HostAddr(attempt.address.0);
    let source = attempt.region.and_then(|region| provenance::find(atlas, device, region, address));
    // The host may have freed the data, but a pointer to it still shows whose address it is.
    if !is_host && !source.as_ref().is_some_and(|source| source.is_close()) {
        return wild();
    }
    let finding = match (attempt.access, source) {
        (Access::Execute, _) => attempt.finding(Kind::HostMemoryOnDevice, "a host function").help(
            "declare the function with `declare target indirect`, \
             or take its address on the device",
        ),
        (_, Some(source)) => source.explain(|through| {
            attempt.finding(Kind::HostMemoryOnDevice, format!("host memory through {through}"))
        }),
        (_, None) => attempt
            .finding(Kind::HostMemoryOnDevice, format!("host memory{}", attempt.claim()))
            .help(match attempt.len {
                Some(_) => {
                    "pass a pointer from `omp_target_alloc` or `omp_get_mapped_ptr`, \
             and check the order of the device numbers"
                }
                None => "map the data, and every pointer on the way to it",
            }),
    };
    provenance::with_existing_mapping(finding, atlas, device, address)
}

/// Judges a write that a canary or poison gave away after the fact.
pub fn judge_damage(atlas: &Atlas<'_>, damage: Damage, site: &'static Site) -> Finding {
    // The block may start some padding after its allocation.
    let is_victim = |block: &Block| {
        let alignment = atlas.runtime.device(block.device).map_or(0, |it| it.info().alignment);
        block.span.start() - damage.allocation < alignment
    };
    let live = atlas.nearest_block(damage.allocation, is_victim);
    let live =
        live.filter(|_| damage.kind == DamageKind::Overrun && damage.noticed != Noticed::WhenFreed);
    let grave = atlas.newest_grave(is_victim);
    let block = live.or(grave.map(|grave| grave.block));

    let (place, when) = match (damage.noticed, damage.kind, grave, block) {
        (Noticed::AfterKernel, ..) => (site, "noticed at the end of this target region"),
        (Noticed::WhenFreed, ..) => (site, "noticed when the block was freed here"),
        (Noticed::Later, DamageKind::AfterFree, Some(grave), _) => {
            (grave.freed_at, "noticed some time after the block was freed here")
        }
        (Noticed::Later, _, _, Some(block)) => {
            (block.site, "noticed some time after the block was made here")
        }
        (Noticed::Later, ..) => (site, "noticed here"),
    };
    let finding = |kind, what: String| {
        let finding = Finding::new(kind, format!("something wrote {what}"), Trace::of_site(place));
        finding.detail(format!("{when}; the write itself did not fault, so its line is not known"))
    };
    match (damage.kind, grave, block) {
        (DamageKind::AfterFree, Some(grave), _) => with_life(
            finding(Kind::UseAfterFree, format!("to {} after it was freed", label(&grave.block))),
            &grave,
        ),
        (DamageKind::AfterFree, None, _) => {
            finding(Kind::UseAfterFree, "to freed device memory".into())
        }
        (DamageKind::Overrun, _, Some(block)) => {
            overrun(finding(Kind::OutOfBounds, side_of(&block, damage.address)), &block)
        }
        (DamageKind::Overrun, _, None) => {
            finding(Kind::OutOfBounds, "just outside a block of device memory".into())
        }
    }
}

/// Judges a fault on the host's side of a copy that the runtime made for `site`. Needs no lock.
pub fn host_data_fault(site: &'static Site, access: Access, address: usize) -> Finding {
    let (kind, object, help) = if address < offsim_process::memory::PAGE {
        (
            Kind::InvalidAccess,
            "through a null host pointer",
            "allocate the host data first, or map it with `alloc`",
        )
    } else if access == Access::Write
        && offsim_process::memory::readable_mapping_at(address).is_some()
    {
        (Kind::InvalidAccess, "read-only host memory", "map constant data with `to`")
    } else {
        (
            Kind::OutOfBounds,
            "host memory that does not exist",
            "check the pointer, and the length of the section or copy",
        )
    };
    let message = format!("{} {} {object}", Actor::at(site), verb(access));
    Finding::new(kind, message, Trace::of_site(site)).help(help)
}
