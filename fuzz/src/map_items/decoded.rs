//! Holds what the decoder gives against what the arrays name.

use offsim_decode::items::Bits;
use offsim_runtime::mapping::{Attach, MapItem, MapType};
use offsim_runtime::{Argument, HostAddr, HostSpan, Region};

use super::arrays::Construct;
use super::host::POINTER;
use super::item::{HUGE, Item};

const NOT_MAPPED: Bits = Bits::LITERAL.union(Bits::PRIVATE).union(Bits::ATTACH);

fn span(item: &Item) -> HostSpan {
    HostAddr(item.begin).span(item.size as usize)
}

fn all_of(construct: &Construct) -> impl Iterator<Item = &Item> {
    construct.items.iter().chain(&construct.components)
}

fn direction(map_type: MapType) -> Bits {
    let bit = |direction, bit| if map_type.contains(direction) { bit } else { Bits::empty() };
    bit(MapType::TO, Bits::TO) | bit(MapType::FROM, Bits::FROM)
}

/// Each decoded item is one that the arrays name, and none is lost.
pub fn check_items(construct: &Construct, decoded: &[MapItem]) {
    let is_from = |found: &MapItem, item: &Item| {
        if found.map_type.contains(MapType::POINTER_SLOT) {
            return item.bits.contains(Bits::POINTER_AND_OBJECT)
                && found.span == HostAddr(item.base).span(POINTER)
                && direction(found.map_type).is_empty();
        }
        direction(found.map_type) == item.bits & (Bits::TO | Bits::FROM)
            && match item.bits.contains(Bits::STRIDED) {
                true => is_row_of(found, item, construct),
                false => found.span == span(item),
            }
    };
    for found in decoded {
        assert!(all_of(construct).any(|item| is_from(found, item)), "{found:?} of {construct:?}");
    }
    for item in construct.items.iter().filter(|it| !it.bits.intersects(NOT_MAPPED | Bits::STRIDED))
    {
        assert!(decoded.iter().any(|found| is_from(found, item)), "{item:?} is lost");
    }
}

/// A bound that holds however the list is read. `compiler_data` checks for the exact bytes.
fn is_row_of(row: &MapItem, item: &Item, construct: &Construct) -> bool {
    let list = item.dimensions.iter();
    let rows =
        list.clone().fold(0usize, |sum, it| sum.saturating_add(it.offset).saturating_add(it.count));
    let reach = rows.saturating_mul(list.map(|it| it.stride).max().unwrap_or(0));
    // A member starts where its parent's item does.
    let parents = construct.items.iter().map(|parent| HostAddr(parent.passed_begin()));
    let mut origins = parents.filter(|_| item.bits.intersects(Bits::MEMBER_OF)).chain([row.base]);
    let has_base = item.bits.contains(Bits::POINTER_AND_OBJECT) || row.base.0 == item.base;
    has_base && (reach >= HUGE || origins.any(|origin| origin.span(reach).covers(row.span)))
}

pub fn check_attachments(construct: &Construct, attachments: &[Attach]) {
    for attach in attachments {
        let asks = |item: &Item| {
            item.bits.intersects(Bits::POINTER_AND_OBJECT | Bits::ATTACH)
                && attach.pointer.start().0 == item.base
                && (POINTER..=POINTER.max(item.size as usize)).contains(&attach.pointer.len())
                && (attach.pointee.0 == item.begin || item.begin == item.base)
        };
        assert!(all_of(construct).any(asks), "{attach:?} of {construct:?}");
    }
}

pub fn check_region(construct: &Construct, region: &Region) {
    check_items(construct, &region.clauses.items);
    check_attachments(construct, &region.clauses.attachments);
    let is_passed = |item: &&Item| {
        item.bits.contains(Bits::KERNEL_ARGUMENT) && !item.bits.contains(Bits::CAPTURE)
    };
    let passed: Vec<_> = construct.items.iter().filter(is_passed).collect();
    assert_eq!(region.arguments.len(), passed.len());
    for (argument, item) in region.arguments.iter().zip(passed) {
        let fits = match *argument {
            Argument::Literal(value, _) => item.bits.contains(Bits::LITERAL) && value == item.base,
            _ if item.bits.contains(Bits::LITERAL) => false,
            Argument::Mapped(found) => {
                !item.bits.contains(Bits::PRIVATE) && found.span == span(item)
            }
            Argument::Private(index) => {
                let start = if item.bits.contains(Bits::ATTACH) { item.base } else { item.begin };
                item.bits.contains(Bits::PRIVATE)
                    && region.privates[index].span == HostAddr(start).span(item.size as usize)
            }
        };
        assert!(fits, "{argument:?} for {item:?}");
    }
    for patch in &region.patches {
        assert!(construct.items.iter().any(|item| item.base == patch.pointer.0), "{patch:?}");
    }
}
