//! A construct's list items, which arrive as six parallel arrays.

#![allow(missing_docs, reason = "the bits and arrays are named as the compiler names them")]

use std::ffi::c_char;

use offsim_runtime::mapping::{Attach, AttachWhen, Clauses, MapItem, MapType};
use offsim_runtime::{Argument, HostAddr, List, PointerPatch, Region};

use crate::mapper::{self, Mapper};
use crate::{Error, Flaw, Notice, Result, strided, strings};

const POINTER: usize = size_of::<usize>();

bitflags::bitflags! {
    /// The compiler's map type.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Bits: u64 {
        const TO = 0x1;
        const FROM = 0x2;
        const ALWAYS = 0x4;
        const DELETE = 0x8;
        /// The base is the address of a pointer to the item, to be attached.
        const POINTER_AND_OBJECT = 0x10;
        const KERNEL_ARGUMENT = 0x20;
        /// `use_device_ptr` or `use_device_addr`: the answer replaces the base.
        const RETURN = 0x40;
        const PRIVATE = 0x80;
        const LITERAL = 0x100;
        const IMPLICIT = 0x200;
        const CLOSE = 0x400;
        const PRESENT = 0x1000;
        const HOLD = 0x2000;
        /// Maps nothing: the base is the address of a pointer to attach.
        const ATTACH = 0x4000;
        const NULL_IF_UNMAPPED = 0x8000;
        const STRIDED = 1 << 44;
        /// The parent's index plus one. It wraps in long mappers, so it is only ever a hint.
        const MEMBER_OF = 0xffff << 48;

        /// A pointer that a lambda has captured.
        const CAPTURE =
            Self::POINTER_AND_OBJECT.bits() | Self::LITERAL.bits() | Self::IMPLICIT.bits();
    }
}

const MAP_TYPES: [(Bits, MapType); 8] = [
    (Bits::TO, MapType::TO),
    (Bits::FROM, MapType::FROM),
    (Bits::ALWAYS, MapType::ALWAYS),
    (Bits::DELETE, MapType::DELETE),
    (Bits::CLOSE, MapType::CLOSE),
    (Bits::PRESENT, MapType::PRESENT),
    (Bits::HOLD, MapType::HOLD),
    (Bits::IMPLICIT, MapType::IMPLICIT),
];

/// The arrays, in the order of the entry points' parameters. The last two may be null.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Arrays {
    pub count: i32,
    pub bases: *mut usize,
    pub begins: *const usize,
    pub sizes: *const i64,
    pub types: *const u64,
    pub names: *const *const c_char,
    pub mappers: *const Option<Mapper>,
}

/// One position of the arrays, or one component of a mapper.
#[derive(Clone, Copy)]
pub(crate) struct RawItem {
    pub base: usize,
    pub begin: usize,
    pub size: i64,
    pub bits: Bits,
    pub name: *const c_char,
    pub mapper: Option<Mapper>,
}

/// A `use_device_ptr` or `use_device_addr` item.
pub struct Lookup {
    /// Whose base is asked for.
    pub item: MapItem,
    /// Where the program reads the answer.
    pub answer: *mut usize,
    /// The answer if it has no device address.
    pub if_unmapped: usize,
}

impl Arrays {
    /// # Safety
    /// The arrays are the compiler's, and outlive the result.
    unsafe fn items(&self) -> impl Iterator<Item = RawItem> + Clone {
        // SAFETY: each array that is not null has `count` elements.
        (0..self.count.max(0) as usize).map(|index| unsafe {
            RawItem {
                base: *self.bases.add(index),
                begin: *self.begins.add(index),
                size: *self.sizes.add(index),
                bits: Bits::from_bits_retain(*self.types.add(index)),
                name: if self.names.is_null() { std::ptr::null() } else { *self.names.add(index) },
                mapper: if self.mappers.is_null() { None } else { *self.mappers.add(index) },
            }
        })
    }

    /// The clauses of a data construct, and the addresses that it asks for.
    ///
    /// # Safety
    /// The arrays are the compiler's.
    pub unsafe fn data(&self, notify: &dyn Fn(Notice)) -> Result<(Clauses, Vec<Lookup>)> {
        let (mut clauses, mut lookups) = (Clauses::default(), Vec::new());
        // SAFETY: as this function requires.
        unsafe {
            for (index, raw) in self
                .items()
                .enumerate()
                .filter(|(_, raw)| !raw.bits.intersects(Bits::LITERAL | Bits::PRIVATE))
            {
                if raw.bits.contains(Bits::STRIDED) {
                    let rows = strided::rows(&raw, self.first_element_of_member(&raw), notify);
                    rows?.try_for_each(|row| row.add_to(&mut clauses).map(drop))?;
                    continue;
                }
                let item = raw.add_to(&mut clauses)?;
                if raw.bits.contains(Bits::RETURN) {
                    let if_unmapped =
                        if raw.bits.contains(Bits::NULL_IF_UNMAPPED) { 0 } else { item.base.0 };
                    lookups.push(Lookup { item, answer: self.bases.add(index), if_unmapped });
                }
            }
        }
        Ok((clauses, lookups))
    }

    /// The items to unmap.
    ///
    /// # Safety
    /// The arrays are the compiler's.
    pub unsafe fn exit_items(&self) -> Result<List<MapItem>> {
        let mut clauses = Clauses::default();
        // SAFETY: as this function requires.
        unsafe {
            for mut raw in self
                .items()
                .filter(|raw| !raw.bits.intersects(Bits::LITERAL | Bits::PRIVATE | Bits::ATTACH))
            {
                if raw.bits.contains(Bits::RETURN) {
                    // The entry has replaced the base by its answer.
                    raw.base = raw.begin;
                    raw.bits -= Bits::POINTER_AND_OBJECT;
                }
                raw.add_to(&mut clauses)?;
            }
        }
        Ok(clauses.items)
    }

    /// The items of a `target update`.
    ///
    /// # Safety
    /// The arrays are the compiler's.
    pub unsafe fn motion(&self, notify: &dyn Fn(Notice)) -> Result<List<MapItem>> {
        // SAFETY: as this function requires.
        unsafe {
            self.items().filter_map(|raw| strided::lost_step(&raw)).for_each(notify);
            Ok(self.data(notify)?.0.items)
        }
    }

    /// Where a struct member's section starts, if its parent's item gives that away.
    ///
    /// # Safety
    /// The arrays are the compiler's.
    unsafe fn first_element_of_member(&self, raw: &RawItem) -> Option<usize> {
        let family = raw.bits & Bits::MEMBER_OF;
        // SAFETY: as this function requires.
        let items = unsafe { self.items() };
        let parent = items.clone().nth(((family.bits() >> 48) as usize).checked_sub(1)?)?;
        let members = items.filter(|other| other.bits & Bits::MEMBER_OF == family).count();
        (members == 1 && !raw.bits.contains(Bits::POINTER_AND_OBJECT)).then_some(parent.begin)
    }

    /// Everything about a target region but its kernel and grid.
    ///
    /// # Safety
    /// The arrays are the compiler's.
    pub unsafe fn region(&self) -> Result<Region> {
        let mut region = Region::default();
        // SAFETY: as this function requires.
        unsafe {
            for raw in self.items().filter(|raw| !raw.bits.contains(Bits::CAPTURE)) {
                let argument = if raw.bits.contains(Bits::LITERAL) {
                    Argument::Literal(raw.base, strings::name(raw.name))
                } else if raw.bits.contains(Bits::PRIVATE) {
                    raw.add_private(&mut region)?
                } else {
                    Argument::Mapped(raw.add_to(&mut region.clauses)?)
                };
                if raw.bits.contains(Bits::KERNEL_ARGUMENT) {
                    region.arguments.push(argument);
                }
            }
            for raw in self.items().filter(|raw| raw.bits.contains(Bits::CAPTURE)) {
                raw.add_capture(&mut region);
            }
        }
        Ok(region)
    }
}

/// The `unsafe` methods require that the item is the compiler's.
impl RawItem {
    unsafe fn pointer_value(&self) -> HostAddr {
        // SAFETY: for the items that this is called on, the base is the address of a pointer,
        // which may lie in a packed struct.
        unsafe { (self.base as *const HostAddr).read_unaligned() }
    }

    pub unsafe fn item(&self) -> Result<MapItem> {
        // SAFETY: the compiler's name is null or a string.
        let name = unsafe { strings::name(self.name) };
        let size =
            usize::try_from(self.size).or(Err(Error { name, flaw: Flaw::NegativeLength }))?;
        let map_type = MAP_TYPES
            .into_iter()
            .filter(|&(bit, _)| self.bits.contains(bit))
            .map(|(_, map_type)| map_type)
            .collect();
        let base = match self.bits.contains(Bits::POINTER_AND_OBJECT) {
            // SAFETY: the item is the compiler's.
            true => unsafe { self.pointer_value() },
            false => HostAddr(self.base),
        };
        Ok(MapItem { span: HostAddr(self.begin).span(size), base, map_type, name })
    }

    /// Gives [`RawItem::item`].
    unsafe fn add_to(&self, clauses: &mut Clauses) -> Result<MapItem> {
        // SAFETY: the item is the compiler's, and so are a mapper's components.
        unsafe {
            let (item, pointer, pointee) =
                (self.item()?, HostAddr(self.base), HostAddr(self.begin));
            if self.bits.contains(Bits::ATTACH) {
                let when = if self.bits.contains(Bits::ALWAYS) {
                    AttachWhen::Always
                } else {
                    AttachWhen::EitherIsNew
                };
                let pointer = pointer.span(item.span.len().max(POINTER));
                clauses.attachments.push(Attach {
                    pointer,
                    value: self.pointer_value(),
                    pointee,
                    when,
                });
                return Ok(item);
            }
            if self.bits.contains(Bits::POINTER_AND_OBJECT) {
                let map_type = MapType::POINTER_SLOT | (item.map_type & MapType::HOLD);
                let pointer = pointer.span(POINTER);
                // The exit from such an item no longer knows the pointer, so could not unmap it.
                if !self.bits.contains(Bits::RETURN) {
                    clauses
                        .items
                        .push(MapItem { name: item.name, ..MapItem::new(pointer, map_type) });
                }
                clauses.attachments.push(Attach {
                    pointer,
                    value: item.base,
                    pointee,
                    when: AttachWhen::Changed,
                });
            }
            match self.mapper.filter(|_| !item.span.is_empty()) {
                Some(mapper) => mapper::components(mapper, self)
                    .iter()
                    .try_for_each(|component| component.add_to(clauses).map(drop))?,
                None => clauses.items.push(item),
            }
            Ok(item)
        }
    }

    unsafe fn add_private(&self, region: &mut Region) -> Result<Argument> {
        // SAFETY: the item is the compiler's.
        let mut item = unsafe { self.item() }?;
        if self.bits.contains(Bits::ATTACH) {
            // A private pointer or descriptor, which points to the mapped data.
            let (pointer, pointee) = (HostAddr(self.base), HostAddr(self.begin).span(0));
            item = MapItem {
                name: item.name,
                ..MapItem::new(pointer.span(item.span.len()), MapType::TO)
            };
            // SAFETY: the item is the compiler's.
            let value = unsafe { self.pointer_value() };
            region.patches.push(PointerPatch { pointer, value, pointee });
        }
        region.privates.push(item);
        Ok(Argument::Private(region.privates.len() - 1))
    }

    unsafe fn add_capture(&self, region: &mut Region) {
        let pointer = HostAddr(self.base);
        // For `this`, the compiler gives the pointer's address twice, and its own size.
        let pointee = match self.begin == self.base {
            // SAFETY: the item is the compiler's.
            true => unsafe { self.pointer_value() }.span(0),
            false => HostAddr(self.begin).span(self.size.max(0) as usize),
        };
        let value = pointee.start();
        if region.privates.iter().any(|lambda| lambda.span.contains(pointer)) {
            region.patches.push(PointerPatch { pointer, value, pointee });
        } else {
            let attach = Attach {
                pointer: pointer.span(POINTER),
                value,
                pointee: value,
                when: AttachWhen::Always,
            };
            region.clauses.attachments.push(attach);
        }
    }
}
