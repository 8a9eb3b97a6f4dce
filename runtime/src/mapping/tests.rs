use super::*;
use crate::device::Route;
use crate::{DeviceAddr, HostAddr, HostSpan, MemoryModel, Site};

const TO: MapType = MapType::TO;
const FROM: MapType = MapType::FROM;
const ALLOC: MapType = MapType::empty();

fn span(start: usize, end: usize) -> HostSpan {
    HostSpan::between(HostAddr(start), HostAddr(end))
}

fn item(start: usize, end: usize, map_type: MapType) -> MapItem {
    MapItem::new(span(start, end), map_type)
}

fn plan(
    table: &Table,
    items: &[MapItem],
    attachments: &[Attach],
) -> Result<EnterPlan, Box<MapError>> {
    let clauses = Clauses { items: items.into(), attachments: attachments.into() };
    let mut plan = EnterPlan::default();
    plan_enter(table, &clauses, MemoryModel::Discrete, 256, Site::UNKNOWN, &mut plan).map(|()| plan)
}

fn exit(table: &Table, items: &[MapItem]) -> Result<ExitPlan, Box<MapError>> {
    let mut plan = ExitPlan::default();
    plan_exit(table, items, MemoryModel::Discrete, &mut plan).map(|()| plan)
}

/// Each range is mapped once, at its own address plus 1000.
fn table_of(ranges: &[(usize, usize)]) -> Table {
    let mut table = Table::default();
    for &(start, end) in ranges {
        let fresh = plan(&table, &[item(start, end, ALLOC)], &[]).unwrap().fresh[0];
        table.insert(Mapping { device: DeviceAddr(start + 1000), ..fresh });
    }
    table
}

fn uploaded(plan: &EnterPlan) -> Vec<HostSpan> {
    plan.uploads.iter().map(|upload| upload.0).collect()
}

#[test]
fn items_inside_one_mapping_count_once() {
    let items =
        [item(100, 200, ALLOC), item(110, 120, TO), item(150, 160, TO), item(130, 130, ALLOC)];
    let first = plan(&Table::default(), &items, &[]).unwrap();
    assert_eq!((first.fresh.len(), first.fresh[0].counts.dynamic), (1, 1));
    assert_eq!(uploaded(&first), [span(110, 120), span(150, 160)]);

    let table = table_of(&[(100, 200)]);
    let again = plan(&table, &items, &[]).unwrap();
    assert_eq!(again.recounts[..], [(HostAddr(100), Counts { dynamic: 2, holds: 0 })]);
    assert_eq!(uploaded(&again), []);
    assert_eq!(exit(&table, &items).unwrap().removals[..], [HostAddr(100)]);
}

#[test]
fn present_looks_at_the_table_before_the_construct() {
    let items = [item(100, 200, ALLOC), item(100, 110, MapType::PRESENT)];
    assert!(matches!(*plan(&Table::default(), &items, &[]).unwrap_err(), MapError::NotPresent(_)));
    assert!(plan(&table_of(&[(100, 200)]), &items, &[]).is_ok());
}

#[test]
fn an_implicit_item_may_lean_on_one_mapping_but_not_on_two() {
    let whole = [item(0, 300, TO | MapType::ALWAYS | MapType::IMPLICIT)];
    assert_eq!(uploaded(&plan(&table_of(&[(100, 200)]), &whole, &[]).unwrap()), [span(100, 200)]);
    assert!(plan(&table_of(&[(100, 200), (250, 260)]), &whole, &[]).is_err());
}

#[test]
fn a_pointer_matches_up_to_the_base_but_not_one_past_the_end() {
    let mut table = table_of(&[(100, 200)]);
    let section = MapItem { base: HostAddr(400), ..item(440, 480, ALLOC) };
    table.insert(plan(&table, &[section], &[]).unwrap().fresh[0]);
    let matched =
        [99, 100, 199, 200, 399, 400, 479, 480].map(|at| table.matching(HostAddr(at)).is_some());
    assert_eq!(matched, [false, true, true, false, false, true, true, false]);
}

#[test]
fn copies_step_around_attached_pointers() {
    let mut table = table_of(&[(100, 200)]);
    table.attach(span(104, 112), DeviceAddr(1));
    table.attach(span(120, 128), DeviceAddr(2));
    let transfers = plan_update(&table, &[item(108, 140, FROM)], MemoryModel::Discrete).unwrap();
    let download = |at| Route::Download { from: DeviceAddr(at + 1000), to: HostAddr(at) };
    let moved: Vec<_> = transfers.iter().map(|transfer| (transfer.route, transfer.len)).collect();
    assert_eq!(moved, [(download(112), 8), (download(128), 12)]);

    table.remove(HostAddr(100));
    assert_eq!(table.attached_value(HostAddr(104)), None);
}

#[test]
fn each_style_of_attachment_has_its_own_condition() {
    let mut table = table_of(&[(100, 108), (200, 300)]);
    let attach = |when| Attach {
        pointer: span(100, 108),
        value: HostAddr(190),
        pointee: HostAddr(200),
        when,
    };
    let values = |table: &Table| {
        [AttachWhen::EitherIsNew, AttachWhen::Changed, AttachWhen::Always].map(|when| {
            plan(table, &[], &[attach(when)])
                .unwrap()
                .pointers
                .first()
                .and_then(|write| write.value)
        })
    };
    let value = Some(Place::Known(DeviceAddr(1190)));
    assert_eq!(values(&table), [None, value, value]);
    table.attach(span(100, 108), DeviceAddr(1190));
    assert_eq!(values(&table), [None, None, value]);

    table.remove(HostAddr(200));
    let new = plan(&table, &[item(200, 300, TO)], &[attach(AttachWhen::EitherIsNew)]).unwrap();
    assert_eq!(
        new.pointers[0].value,
        Some(Place::Fresh { index: 0, offset: 10usize.wrapping_neg() })
    );
}

#[test]
fn an_explicit_item_conflicts_exactly_when_it_is_partly_inside() {
    fn holds(start: u8, len: u8) -> bool {
        let (table, new) = (
            table_of(&[(60, 120), (120, 180)]),
            item(start.into(), usize::from(start) + usize::from(len), TO),
        );
        let partly = |old: &Mapping| {
            !old.host.intersection(new.span).is_empty() && !old.host.covers(new.span)
        };
        let expected = table.iter().any(partly);
        plan(&table, &[new], &[]).is_err() == expected
            && exit(&table, &[new]).is_err() == expected
            && plan_update(&table, &[new], MemoryModel::Discrete).is_err() == expected
    }
    crate::laws::check(holds as fn(_, _) -> bool);
}

#[test]
fn a_pointer_matches_at_entry_what_it_will_at_exit() {
    // The section's extended range reaches down to the pointer, until a new mapping lies between.
    let section = MapItem { base: HostAddr(100), ..item(300, 400, ALLOC) };
    let mut table = Table::default();
    table.insert(plan(&table, &[section], &[]).unwrap().fresh[0]);
    let pointer = item(100, 100, ALLOC);
    assert_eq!(plan(&table, &[pointer], &[]).unwrap().recounts.len(), 1);
    let hidden = plan(&table, &[item(200, 250, ALLOC), pointer], &[]).unwrap();
    assert_eq!((hidden.recounts.len(), hidden.unmatched), (0, vec![1]));
}

crate::laws::laws! {
    fn a_sections_copy_keeps_the_alignment_of_its_base(base: u16, offset: u16) -> bool {
        let (base, start) = (usize::from(base), usize::from(base) + usize::from(offset));
        let section = MapItem { base: HostAddr(base), ..item(start, start + 8, ALLOC) };
        let fresh = plan(&Table::default(), &[section], &[]).unwrap().fresh[0];
        let Storage::Owned { padding } = fresh.storage else { return false };
        let block = DeviceAddr(1 << 20);
        let mapping = Mapping { device: block + usize::from(padding), ..fresh };
        // A whole object starts its block, which suits any type.
        let wanted = if offset == 0 { 0 } else { base % 16 };
        mapping.translate(section.base).0 % 256 == wanted && padding < 256 && mapping.allocation() == Some(block)
    }
}
