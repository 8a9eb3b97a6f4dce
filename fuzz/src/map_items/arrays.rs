//! Lays a construct's items out as the compiler does, and decodes them.

use std::cell::{Cell, RefCell};
use std::ffi::c_char;
use std::ptr::null;

use arbitrary::{Result, Unstructured};
use offsim_decode::Flaw;
use offsim_decode::items::{Arrays, Bits, Lookup};
use offsim_decode::mapper::{Components, Mapper};
use offsim_runtime::Region;
use offsim_runtime::mapping::{Clauses, MapItem};

use super::decoded;
use super::host::Host;
use super::item::{Item, Strides};

thread_local! {
    /// What [`mapper`] lists after the item itself.
    static COMPONENTS: RefCell<Vec<Item>> = const { RefCell::new(Vec::new()) };
}

unsafe extern "C" fn mapper(
    handle: *mut Components,
    base: usize,
    begin: usize,
    size: i64,
    bits: u64,
    name: *const c_char,
) {
    // SAFETY: the decoder passes its own handle, and does not use it meanwhile.
    let list = unsafe { &mut *handle };
    list.push(base, begin, size, bits & (Bits::TO | Bits::FROM).bits(), name);
    for item in COMPONENTS.with_borrow(Vec::clone) {
        list.push(item.base, item.begin, item.size, item.bits.bits(), item.name);
    }
}

#[derive(Debug)]
pub struct Construct {
    pub items: Vec<Item>,
    pub mappers: Vec<Option<Mapper>>,
    /// Of every item that has a mapper.
    pub components: Vec<Item>,
    /// Kept from entry to exit, since answers replace them.
    bases: Vec<Cell<usize>>,
}

impl Construct {
    pub fn new(input: &mut Unstructured<'_>, host: &Host, strides: Strides) -> Result<Self> {
        let (count, with_mapper) = (input.int_in_range(0..=6)?, input.arbitrary::<u8>()?);
        let component_count = if with_mapper == 0 { 0 } else { input.int_in_range(0..=3)? };
        let mut list = |count, strides| -> Result<Vec<_>> {
            (0..count).map(|_| Item::new(input, host, strides)).collect()
        };
        let (items, components) = (list(count, strides)?, list(component_count, Strides::Never)?);
        let mapper_at = |index: usize| (with_mapper >> index & 1 != 0).then_some(mapper as Mapper);
        let bases = items.iter().map(|item| Cell::new(item.base)).collect();
        Ok(Self { items, mappers: (0..count).map(mapper_at).collect(), components, bases })
    }

    pub fn remove_bits(&mut self, bits: Bits) {
        self.items.iter_mut().for_each(|item| item.bits -= bits);
    }

    /// Stores the answer to `use_device_ptr` or `use_device_addr`.
    pub fn answer(&mut self, lookup: &Lookup, address: usize) {
        let index = self.bases.iter().position(|base| base.as_ptr() == lookup.answer);
        let index = index.expect("an answer goes into the bases");
        assert!(self.items[index].bits.contains(Bits::RETURN));
        self.bases[index].set(address);
    }

    fn decode<T>(&self, decode: impl FnOnce(Arrays) -> offsim_decode::Result<T>) -> Option<T> {
        let items = self.items.iter();
        let begins: Vec<_> = items.clone().map(Item::passed_begin).collect();
        let sizes: Vec<_> = items.clone().map(|item| item.size).collect();
        let types: Vec<_> = items.clone().map(|item| item.bits.bits()).collect();
        let names: Vec<_> = items.clone().map(|item| item.name).collect();
        let has_mappers = self.mappers.iter().any(Option::is_some);
        COMPONENTS.set(self.components.clone());
        let decoded = decode(Arrays {
            count: self.items.len() as i32,
            bases: self.bases.as_ptr().cast::<usize>().cast_mut(),
            begins: begins.as_ptr(),
            sizes: sizes.as_ptr(),
            types: types.as_ptr(),
            names: if names.iter().all(|name| name.is_null()) { null() } else { names.as_ptr() },
            mappers: if has_mappers { self.mappers.as_ptr() } else { null() },
        });
        if let Err(error) = &decoded {
            let is_cause = |item: &Item| match error.flaw {
                Flaw::NegativeLength => item.size < 0,
                _ => item.bits.contains(Bits::STRIDED),
            };
            assert!(items.chain(&self.components).any(is_cause), "{error:?} of {self:?}");
        }
        decoded.ok()
    }

    pub fn data(&self) -> Option<(Clauses, Vec<Lookup>)> {
        let no_notice = |notice| panic!("{notice:?} of an item that is not strided");
        // SAFETY: the arrays are whole, and `Item::new` keeps the compiler's promises.
        let (clauses, lookups) = self.decode(|arrays| unsafe { arrays.data(&no_notice) })?;
        decoded::check_items(self, &clauses.items);
        decoded::check_attachments(self, &clauses.attachments);
        Some((clauses, lookups))
    }

    pub fn exit_items(&self) -> Option<Vec<MapItem>> {
        // SAFETY: as for `data`.
        let items = self.decode(|arrays| unsafe { arrays.exit_items() })?;
        decoded::check_items(self, &items);
        Some(items.into_vec())
    }

    pub fn motion(&self) -> Option<Vec<MapItem>> {
        // SAFETY: as for `data`.
        let items = self.decode(|arrays| unsafe { arrays.motion(&drop) })?;
        decoded::check_items(self, &items);
        Some(items.into_vec())
    }

    pub fn region(&self) -> Option<Region> {
        // SAFETY: as for `data`.
        let region = self.decode(|arrays| unsafe { arrays.region() })?;
        decoded::check_region(self, &region);
        Some(region)
    }
}
