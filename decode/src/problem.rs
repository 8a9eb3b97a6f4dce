//! What can be wrong with a list item.

use offsim_runtime::Name;

/// A list item that cannot be decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error {
    /// What the user calls it.
    pub name: Name,
    /// What is wrong with it.
    pub flaw: Flaw,
}

/// What decoding gives.
pub type Result<T> = std::result::Result<T, Error>;

/// Why an item cannot be decoded. All but the first are of strided sections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// Its size is negative.
    NegativeLength,
    /// A length is negative, or leads out of the address space that is in use.
    OutsideHostMemory,
    /// A step is 0, or a length is far beyond its dimension.
    OverlapsItself,
    /// Its list of dimensions has no end.
    UnreadableDimensions,
    /// It is a member of a struct, and nothing says which.
    UnknownMemberOffset,
    /// An outer step is a variable, and more than one value fits.
    AmbiguousStep,
}

/// A strided section that is decoded, but perhaps not as the user meant it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Notice {
    /// What the user calls it.
    pub name: Name,
    /// What may be off.
    pub doubt: Doubt,
}

/// What the compiler has left out of a strided section.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// Its only step, so it is contiguous.
    StepDropped,
    /// Its text, so outer steps are taken to be 1.
    OuterStepsAssumed,
    /// A subscript before its first section, unless that is into a pointer.
    SubscriptDropped,
}
