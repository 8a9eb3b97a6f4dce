//! What the functions of flang's runtime do to the arrays whose descriptors they get.

use crate::library::{Effect, Size};

pub const PREFIX: &str = "_FortranA";

/// By the start of the name, which goes on with a type and a kind.
const ASSIGNMENTS: &str =
    "Assign ShallowCopyDirect AllocatableAllocateSource PointerAllocateSource";
const REDUCTIONS: &str = "Sum Product Maxval Minval Norm2 All Any Count Parity IAll IAny IParity";
/// These take the descriptor of their result first.
const TRANSFORMATIONS: &str = "CppSum CppProduct Maxloc Minloc Transpose Spread Cshift Reshape";
/// These neither write elements nor use them.
const INQUIRIES: &str = "Size Lbound Ubound Shape IsContiguous PointerIsAssociated PointerAssociate \
    PointerSetBounds AllocatableSetBounds AllocatableCheck ioEndIoStatement";

/// `name` is without the [`PREFIX`].
pub fn effect(name: &str) -> Effect {
    let starts = |list: &str| list.split_whitespace().any(|start| name.starts_with(start));
    let arrays = |reads, writes| Effect::Arrays { reads, writes };
    let is_reduction = starts(REDUCTIONS) && !name.starts_with("Allocatable");
    match name {
        "ioOutputDescriptor" => arrays(&[1], None),
        "ioInputDescriptor" => arrays(&[], Some(1)),
        "ioOutputAscii" => Effect::Reads(&[1], Size::Bytes(2)),
        "RandomNumber" | "CopyOutAssign" => arrays(&[], Some(0)),
        _ if starts("ioOutputInteger ioOutputReal ioOutputComplex ioOutputLogical") => {
            Effect::Nothing
        }
        _ if starts(INQUIRIES) => Effect::Nothing,
        _ if starts(ASSIGNMENTS) => arrays(&[1], Some(0)),
        _ if starts("DotProduct") => arrays(&[0, 1], None),
        _ if starts("Matmul") => arrays(&[1, 2], Some(0)),
        _ if starts("CppDotProduct") => Effect::Reduces(&[1, 2]),
        _ if starts(TRANSFORMATIONS) => Effect::Reduces(&[1]),
        _ if is_reduction && (name.ends_with("Dim") || name.ends_with("Character")) => {
            Effect::Reduces(&[1])
        }
        _ if is_reduction => Effect::Reduces(&[0]),
        _ => Effect::Unknown,
    }
}
