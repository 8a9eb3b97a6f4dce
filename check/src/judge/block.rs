//! Speaks of blocks in the user's terms.

use offsim_runtime::device::Pool;
use offsim_runtime::{Block, DeviceAddr, Name, Purpose};

use super::whereabouts::Grave;
use crate::{Finding, Role, Trace};

/// "1 byte" or "8 bytes".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The list item in backquotes, or its size.
pub fn item_label(name: Name, len: usize) -> String {
    match name {
        Some(name) => format!("`{}`", name.expression),
        None if len == 0 => "a pointer".into(),
        None => format!("a {len}-byte item"),
    }
}

/// What a block is.
pub fn label(block: &Block) -> String {
    let (item, len) = (item_label(block.name, block.span.len()), block.span.len());
    match block.purpose {
        Purpose::Allocated(Pool::Device) => format!("a {len}-byte block"),
        Purpose::Allocated(Pool::Pinned) => format!("a {len}-byte block of pinned memory"),
        Purpose::Allocated(Pool::Managed) => format!("a {len}-byte block of managed memory"),
        Purpose::Private(_) => format!("the private copy of {item}"),
        Purpose::Mapped(_) | Purpose::Declared(_) | Purpose::PointerSlot(_) => {
            format!("the device copy of {item}")
        }
    }
}

/// Where an address outside a block lies. The distance would only say where the guard page is.
pub fn side_of(block: &Block, address: DeviceAddr) -> String {
    let side = if address < block.span.start() { "before the start" } else { "past the end" };
    format!("{side} of {}", label(block))
}

/// Adds where the block came from.
pub fn with_origin(finding: Finding, block: &Block) -> Finding {
    let (bytes, device) = (counted(block.span.len(), "byte"), block.device);
    let (role, message) = match block.purpose {
        Purpose::Allocated(_) => (Role::Allocated, format!("{bytes} allocated on {device}")),
        Purpose::Declared(_) => (Role::Mapped, format!("{bytes} on {device}, by `declare target`")),
        Purpose::Private(_) => (Role::Mapped, format!("{bytes} made private on {device}")),
        Purpose::Mapped(_) | Purpose::PointerSlot(_) => {
            (Role::Mapped, format!("{bytes} mapped to {device}"))
        }
    };
    finding.about(block.name).note(role, message, Trace::of_site(block.site))
}

/// Completes a finding about an access beside the block.
pub fn overrun(finding: Finding, block: &Block) -> Finding {
    with_origin(finding, block).help(match block.purpose {
        Purpose::Mapped(_) => {
            "check the index, and that the section covers all that the kernel uses"
        }
        _ => "check the index against the size of the block",
    })
}

/// Adds where the block came from and where it went.
pub(super) fn with_life(finding: Finding, grave: &Grave) -> Finding {
    let message = match grave.block.purpose {
        Purpose::Allocated(_) => "freed",
        Purpose::Private(_) => "freed at the end of the target region",
        _ => "unmapped by the construct",
    };
    with_origin(finding, &grave.block).note(Role::Freed, message, Trace::of_site(grave.freed_at))
}
