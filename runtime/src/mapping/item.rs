//! List items, as the compiler's arrays mean them.

use crate::{HostAddr, HostSpan, List, Name};

bitflags::bitflags! {
    /// A list item's map type and modifiers. With neither `TO` nor `FROM` it is `alloc` or
    /// `release`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct MapType: u16 {
        /// Copy to the device when the mapping is new.
        const TO = 1;
        /// Copy to the host when the mapping ends.
        const FROM = 1 << 1;
        /// Copy whatever the counts are.
        const ALWAYS = 1 << 2;
        /// Drop every reference that is not a hold.
        const DELETE = 1 << 3;
        /// Make a device copy even under unified shared memory.
        const CLOSE = 1 << 4;
        /// It must be mapped already.
        const PRESENT = 1 << 5;
        /// `ompx_hold`: count a reference that only the end of this construct drops.
        const HOLD = 1 << 6;
        /// No clause names it, so a part that is already mapped stands for the whole.
        const IMPLICIT = 1 << 7;
        /// The compiler maps this pointer only to attach it.
        const POINTER_SLOT = 1 << 8;
    }
}

/// Host data that a clause names.
#[derive(Clone, Copy, Debug)]
pub struct MapItem {
    /// Its bytes. An empty span is a pointer or an empty section, which maps nothing new.
    pub span: HostSpan,
    /// What the program indexes to reach it: the array, struct or pointer value.
    pub base: HostAddr,
    /// What to do with it.
    pub map_type: MapType,
    /// What the user calls it.
    pub name: Name,
}

impl MapItem {
    /// A whole, nameless object.
    pub fn new(span: HostSpan, map_type: MapType) -> Self {
        Self { span, base: span.start(), map_type, name: None }
    }

    pub(super) fn is(&self, map_type: MapType) -> bool {
        self.map_type.contains(map_type)
    }
}

/// A request to point the device copy of a pointer at the device copy of its pointee.
#[derive(Clone, Copy, Debug)]
pub struct Attach {
    /// The pointer or, in Fortran, the descriptor that starts with it.
    pub pointer: HostSpan,
    /// The pointer's value on the host.
    pub value: HostAddr,
    /// The first mapped byte of the pointee.
    pub pointee: HostAddr,
    /// When it applies.
    pub when: AttachWhen,
}

/// When an [`Attach`] applies, given that pointer and pointee are both present.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttachWhen {
    /// If this construct mapped either of the two. OpenMP's rule, and clang 22's style.
    EitherIsNew,
    /// Unless it is attached so already. Clang 19's style, and that of all mappers.
    Changed,
    /// Every time.
    Always,
}

/// The map clauses of one construct, with mappers expanded.
#[derive(Clone, Debug, Default)]
pub struct Clauses {
    /// An item comes before those that lie inside it.
    pub items: List<MapItem>,
    /// Applied after all items.
    pub attachments: Vec<Attach>,
}
