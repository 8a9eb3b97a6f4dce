//! Non-contiguous sections of `target update`.

mod brackets;
mod section;

pub use self::brackets::{Bracket, brackets};
pub use self::section::{Dimension, MAX_DIMENSIONS, Section};
use crate::items::{Bits, RawItem};
use crate::{Doubt, Error, Flaw, Notice, Result, strings};

/// The contiguous items that make up a strided one. `first_element` is its address, if known.
///
/// # Safety
/// The item is the compiler's.
pub(crate) unsafe fn rows(
    raw: &RawItem,
    first_element: Option<usize>,
    notify: &dyn Fn(Notice),
) -> Result<impl Iterator<Item = RawItem>> {
    // SAFETY: as this function requires.
    let item = unsafe { raw.item() }?;
    let name = item.name;
    let refuse = |flaw| Err(Error { name, flaw });
    // SAFETY: the list is in the caller's stack frame, so a look past its end reads the stack.
    let entry = |index| unsafe { (raw.begin as *const Dimension).add(index).read_volatile() };
    let expression = name.map_or("", |name| &name.expression);
    let Some(section) = Section::read(entry, item.span.len(), expression) else {
        return refuse(Flaw::UnreadableDimensions);
    };

    let is_inside_base =
        raw.bits.intersects(Bits::MEMBER_OF) && !raw.bits.contains(Bits::POINTER_AND_OBJECT);
    let first = match first_element {
        Some(first) => first,
        None if is_inside_base => return refuse(Flaw::UnknownMemberOffset),
        None => {
            let (offset, guessed) = section.first_offset();
            if guessed && section.has_written_steps() {
                return refuse(Flaw::AmbiguousStep);
            } else if guessed {
                notify(Notice { name, doubt: Doubt::OuterStepsAssumed });
            } else if section.has_leading_subscript() {
                notify(Notice { name, doubt: Doubt::SubscriptDropped });
            }
            (item.base + offset).0
        }
    };

    // Or a wild length would fill memory with rows.
    if section.extent().is_some_and(|extent| !offsim_process::memory::is_mapped(first, extent)) {
        return refuse(Flaw::OutsideHostMemory);
    }

    let Some((offsets, len)) = section.runs() else { return refuse(Flaw::OverlapsItself) };
    let row = RawItem {
        base: item.base.0,
        size: len as i64,
        bits: raw.bits - Bits::STRIDED - Bits::POINTER_AND_OBJECT,
        ..*raw
    };
    Ok(offsets.map(move |offset| RawItem { begin: first.wrapping_add(offset), ..row }))
}

/// Clang 19 passes a section with one strided dimension as if it were contiguous.
///
/// # Safety
/// The item is the compiler's.
pub(crate) unsafe fn lost_step(raw: &RawItem) -> Option<Notice> {
    if raw.bits.contains(Bits::STRIDED) || !raw.bits.intersects(Bits::TO | Bits::FROM) {
        return None;
    }
    // SAFETY: as this function requires.
    let name = unsafe { strings::name(raw.name) }?;
    let has_step =
        |bracket: &Bracket| matches!(bracket, Bracket::Section { step } if *step != Some(1));
    (name.expression.matches(':').count() > 1 && brackets(&name.expression).iter().any(has_step))
        .then_some(Notice { name: Some(name), doubt: Doubt::StepDropped })
}
