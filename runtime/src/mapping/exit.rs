//! Plans what works on existing mappings only: the exit from a data environment, and updates.

use super::{Counts, MapError, MapItem, MapType, Mapping, Storage, Table};
use crate::device::Route;
use crate::{HostAddr, HostSpan, List, MemoryModel, Name};

/// A copy between the two sides of a mapping.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    /// Its ends.
    pub route: Route,
    /// In bytes.
    pub len: usize,
    /// The list item that asks for it.
    pub name: Name,
}

/// What leaving needs, in this order.
#[derive(Debug, Default)]
pub struct ExitPlan {
    /// Copies to the host.
    pub downloads: List<Transfer>,
    /// The new counts of the mappings that stay, by their start.
    pub recounts: List<(HostAddr, Counts)>,
    /// The starts of the mappings that end, in order.
    pub removals: List<HostAddr>,
}

/// Plans the exit from a construct, into an empty `plan`. Items that are not mapped are passed over.
pub fn plan_exit(
    table: &Table,
    items: &[MapItem],
    model: MemoryModel,
    plan: &mut ExitPlan,
) -> Result<(), Box<MapError>> {
    let mut mapped = List::with_capacity(items.len());
    for item in items {
        mapped.extend(find(table, item, model)?.map(|mapping| (item, mapping)));
    }
    mapped.sort_by_key(|(_, mapping)| mapping.host.start());

    for group in mapped.chunk_by(|(_, a), (_, b)| a.host == b.host) {
        let mapping = group[0].1;
        let counts =
            released(mapping.counts, group.iter().map(|(item, _)| item.map_type).collect());
        let ends = counts == Counts::default() && !mapping.is_permanent();
        if ends {
            plan.removals.push(mapping.host.start());
        } else {
            plan.recounts.push((mapping.host.start(), counts));
        }
        for (item, _) in group {
            if item.is(MapType::FROM) && (ends || item.is(MapType::ALWAYS)) {
                push_transfers(table, mapping, item, download, &mut plan.downloads);
            }
        }
    }
    Ok(())
}

/// Plans a `target update`. Items that are not mapped are passed over.
pub fn plan_update(
    table: &Table,
    items: &[MapItem],
    model: MemoryModel,
) -> Result<List<Transfer>, Box<MapError>> {
    let mut transfers = List::new();
    // The compiler adds items without a direction, for the struct around some members.
    for item in items.iter().filter(|item| item.map_type.intersects(MapType::TO | MapType::FROM)) {
        if let Some(mapping) = find(table, item, model)? {
            let direction = if item.is(MapType::TO) { upload } else { download };
            push_transfers(table, mapping, item, direction, &mut transfers);
        }
    }
    Ok(transfers)
}

fn find<'a>(
    table: &'a Table,
    item: &MapItem,
    model: MemoryModel,
) -> Result<Option<&'a Mapping>, Box<MapError>> {
    match table.resolve(item.span) {
        Some(mapping) if item.span.is_empty() || mapping.host.covers(item.span) => {
            Ok(Some(mapping))
        }
        Some(mapping) if mapping.storage == Storage::InPlace => Ok(None),
        Some(mapping) if item.is(MapType::IMPLICIT) => Ok(Some(mapping)),
        Some(mapping) => Err(MapError::Conflict { item: *item, existing: *mapping }.into()),
        None if item.is(MapType::PRESENT) && model == MemoryModel::Discrete => {
            Err(MapError::NotPresent(*item).into())
        }
        None => Ok(None),
    }
}

fn released(counts: Counts, map_types: MapType) -> Counts {
    if map_types.contains(MapType::HOLD) {
        Counts { holds: counts.holds.saturating_sub(1), ..counts }
    } else if map_types.contains(MapType::DELETE) {
        Counts { dynamic: 0, ..counts }
    } else {
        Counts { dynamic: counts.dynamic.saturating_sub(1), ..counts }
    }
}

fn upload(mapping: &Mapping, piece: HostSpan) -> Route {
    Route::Upload { from: piece.start(), to: mapping.translate(piece.start()) }
}

fn download(mapping: &Mapping, piece: HostSpan) -> Route {
    Route::Download { from: mapping.translate(piece.start()), to: piece.start() }
}

fn push_transfers(
    table: &Table,
    mapping: &Mapping,
    item: &MapItem,
    direction: fn(&Mapping, HostSpan) -> Route,
    transfers: &mut List<Transfer>,
) {
    if mapping.storage != Storage::InPlace {
        table.for_each_movable(item.span.intersection(mapping.host), |piece| {
            transfers.push(Transfer {
                route: direction(mapping, piece),
                len: piece.len(),
                name: item.name,
            });
        });
    }
}
