//! The OpenMP data environment, with no device in sight.
//!
//! Planning is a pure function from a [`Table`] and a construct's [`Clauses`] to the operations
//! that the construct needs. The table changes only once those have succeeded.
//!
//! As OpenMP 5.1 asks, a construct counts once for each mapping that it touches, however many of
//! its list items lie in that mapping. Struct members and mapper components therefore need no
//! link to their parent: it comes first, and they are found inside it.

mod address_map;
mod enter;
mod exit;
mod item;
mod table;
#[cfg(test)]
mod tests;

pub use enter::{EnterPlan, Place, PointerWrite, Shortfall, plan_enter};
pub use exit::{ExitPlan, Transfer, plan_exit, plan_update};
pub use item::{Attach, AttachWhen, Clauses, MapItem, MapType};
pub use table::{Counts, Mapping, Storage, Table};

/// A rule of the data environment that a list item breaks.
#[derive(Clone, Debug, thiserror::Error)]
pub enum MapError {
    /// It is partly inside a mapping.
    #[error("a list item extends or straddles an existing mapping")]
    Conflict {
        /// The list item.
        item: MapItem,
        /// The mapping in its way.
        existing: Mapping,
    },
    /// It must be present and is not.
    #[error("a list item that must be present is not")]
    NotPresent(MapItem),
}
