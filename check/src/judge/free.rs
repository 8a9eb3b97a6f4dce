//! Judges a free that the runtime refused.

use offsim_runtime::device::Pool;
use offsim_runtime::{DeviceAddr, Location, Pointer, Purpose, Site};

use super::block::{counted, label, with_life, with_origin};
use super::whereabouts::{Atlas, Whereabouts};
use crate::{Finding, Kind, Trace};

pub fn judge(atlas: &Atlas<'_>, pointer: Pointer, site: &Site, place: Trace) -> Finding {
    let address = DeviceAddr(pointer.address());
    let finding = |kind, what: &str| {
        Finding::new(kind, format!("`{}` frees {what}", site.entry_point), place)
    };
    let invalid = Kind::InvalidFree;
    let whereabouts = atlas.locate(address);
    let foreign = whereabouts
        .exclusive_owner()
        .filter(|&owner| pointer.location() != Location::Device(owner));
    match whereabouts {
        Whereabouts::Inside(block) => {
            let finding = match (block.purpose, address - block.span.start(), foreign) {
                (Purpose::Allocated(_), 0, Some(owner)) => finding(
                    Kind::WrongDevice,
                    &format!("memory of {owner} as if it were on {}", pointer.location()),
                )
                .help(format!("free it on {owner}")),
                (Purpose::Allocated(pool), 0, None) => {
                    finding(invalid, &format!("{}, which another allocator made", label(&block)))
                        .help(format!("free it with `{}`", free_routine(pool)))
                }
                (Purpose::Allocated(_), offset, _) => finding(
                    invalid,
                    &format!("a pointer {} into {}", counted(offset, "byte"), label(&block)),
                )
                .help("pass the pointer that the allocation returned"),
                _ => finding(invalid, &format!("{}, which the runtime owns", label(&block)))
                    .help("end a mapping with `target exit data`"),
            };
            with_origin(finding, &block)
        }
        Whereabouts::Beside(block) => {
            with_origin(finding(invalid, &format!("a pointer outside {}", label(&block))), &block)
        }
        Whereabouts::Freed(grave) => {
            with_life(finding(invalid, &format!("{} a second time", label(&grave.block))), &grave)
                .help("give the block one owner; a copied object may share its pointer")
        }
        Whereabouts::FreedLongAgo(..) => finding(invalid, "device memory that was freed long ago"),
        Whereabouts::Host => {
            finding(invalid, &format!("host memory as if it were on {}", pointer.location()))
        }
        Whereabouts::DeviceOwn(_) | Whereabouts::Null | Whereabouts::Nowhere => {
            finding(invalid, "a pointer that it never allocated")
        }
    }
}

fn free_routine(pool: Pool) -> &'static str {
    match pool {
        Pool::Device => "omp_target_free",
        Pool::Pinned => "llvm_omp_target_free_host",
        Pool::Managed => "llvm_omp_target_free_shared",
    }
}
