//! Judges clauses that break a rule of the data environment.

use offsim_runtime::DeviceId;
use offsim_runtime::mapping::{MapError, Storage};

use super::block::{counted, item_label};
use crate::{Finding, Kind, Role, Trace};

pub fn judge(error: &MapError, device: DeviceId, place: Trace) -> Finding {
    match error {
        MapError::NotPresent(item) => {
            let message = format!(
                "{} must be present on {device}, but is not mapped",
                item_label(item.name, item.span.len())
            );
            Finding::new(Kind::NotPresent, message, place)
                .about(item.name)
                .help("map it first, with `target enter data` or `target data` on the same device")
        }
        MapError::Conflict { item, existing } => {
            let (new, old) = (item.span, existing.host);
            let relation = if new.covers(old) { "extends" } else { "straddles" };
            let (new_label, old_label) =
                (item_label(item.name, new.len()), item_label(existing.name, old.len()));
            let message =
                format!("{new_label} {relation} {old_label}, which is already mapped to {device}");
            let how = if existing.storage == Storage::Associated { "associated" } else { "mapped" };
            Finding::new(Kind::MappingConflict, message, place)
                .about(item.name)
                .detail(format!(
                    "it has {}, of which that mapping holds {}",
                    counted(new.len(), "byte"),
                    new.intersection(old).len()
                ))
                .note(
                    Role::Mapped,
                    format!("{} {how}", counted(old.len(), "byte")),
                    Trace::of_site(existing.site),
                )
                .help(
                    "a mapping cannot grow: unmap the old range first, \
                 or map the whole range from the start",
                )
        }
    }
}
