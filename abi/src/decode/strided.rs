//! Non-contiguous sections of `target update`.
//!
//! The compiler describes each dimension by an offset, a count and a stride in bytes. The offset
//! counts rows, but the stride is a row's size times the section's step, and the size of a row is
//! not given. It is recovered from the clause's text, or else as the only size that fits.

use offsim_check::{Finding, Kind, Message, Trace};
use offsim_runtime::Site;

use super::items::{Bits, RawItem};
use crate::{session, sites};

const MAX_DIMENSIONS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
struct Dimension {
    offset: usize,
    count: usize,
    stride: usize,
}

impl Dimension {
    /// The list ends with such an entry, whose stride is the size of an element.
    fn is_element(self) -> bool {
        (self.offset, self.count) == (0, 1)
    }
}

/// One pair of brackets in a clause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Bracket {
    Index {
        is_zero: bool,
    },
    /// `None` if the step is not a literal.
    Section {
        step: Option<usize>,
    },
}

/// The brackets after the last member access of `expression`.
fn brackets(expression: &str) -> Vec<Bracket> {
    let (mut brackets, mut parts, mut depth, mut conditionals) =
        (Vec::new(), vec![String::new()], 0, 0);
    for c in expression.chars() {
        depth += i32::from("[(".contains(c)) - i32::from("])".contains(c));
        match (c, depth) {
            ('[', 1) => parts = vec![String::new()],
            (']', 0) => brackets.push(match &parts[..] {
                [index] => Bracket::Index { is_zero: index.trim() == "0" },
                [_, _, step] if !step.trim().is_empty() => {
                    Bracket::Section { step: step.trim().trim_end_matches(['U', 'L']).parse().ok() }
                }
                _ => Bracket::Section { step: Some(1) },
            }),
            (_, 0) => brackets.clear(),
            (':', 1) if conditionals == 0 => parts.push(String::new()),
            _ => {
                conditionals +=
                    i32::from(depth == 1 && c == '?') - i32::from(depth == 1 && c == ':');
                parts.last_mut().into_iter().for_each(|part| part.push(c));
            }
        }
    }
    brackets
}

/// The dimensions and then the element. `size` should be their number, but is a number of bytes
/// when the last section's length is not a constant.
fn read_dimensions(
    entry: impl Fn(usize) -> Dimension,
    size: usize,
    written: Option<usize>,
) -> Option<Vec<Dimension>> {
    let first_end = (1..MAX_DIMENSIONS).find(|&index| entry(index).is_element())?;
    let ends_list =
        |&end: &usize| (first_end..MAX_DIMENSIONS).contains(&end) && entry(end).is_element();
    let fits_bytes =
        |&end: &usize| entry(end - 1).count.checked_mul(entry(end).stride) == Some(size);
    let by_count = size.checked_sub(1).filter(|_| !fits_bytes(&first_end));
    let end = (written.into_iter().chain(by_count).find(ends_list))
        .or_else(|| (first_end..MAX_DIMENSIONS).filter(ends_list).find(fits_bytes))
        .unwrap_or(first_end);
    Some((0..=end).map(entry).collect())
}

/// The byte offset of the first element, and whether that took a guess.
fn first_offset(
    dimensions: &[Dimension],
    element: usize,
    steps: &[Option<usize>],
) -> (usize, bool) {
    let (mut first, mut guessed) = (0usize, false);
    // What a row of the next dimension out must be a multiple of, and must hold.
    let (mut inner_row, mut inner_extent) = (element, element);
    for (index, &Dimension { offset, count, stride }) in dimensions.iter().enumerate().rev() {
        let row = match steps.get(index).copied().flatten().filter(|&step| step > 0) {
            _ if index + 1 == dimensions.len() => element,
            Some(step) => stride / step,
            None => {
                let most = stride / inner_extent.max(1);
                let mut rows = (1..=most)
                    .filter(|step| stride % step == 0)
                    .map(|step| stride / step)
                    .filter(|row| row % inner_row == 0);
                let largest = rows.next().unwrap_or(stride);
                guessed |= offset > 0 && rows.next().is_some();
                largest
            }
        };
        let start = offset.wrapping_mul(row);
        first = first.wrapping_add(start);
        (inner_row, inner_extent) = (
            row.max(1),
            start.wrapping_add(count.saturating_sub(1).wrapping_mul(stride)).wrapping_add(row),
        );
    }
    (first, guessed)
}

/// The offsets of a section's contiguous runs from its first element, and their length.
fn runs(mut dimensions: Vec<Dimension>, element: usize) -> (impl Iterator<Item = usize>, usize) {
    let mut len = element;
    while let Some(inner) = dimensions.pop_if(|inner| inner.stride == len || inner.count == 1) {
        len = len.saturating_mul(inner.count);
    }
    let total = dimensions
        .iter()
        .fold(len.min(1), |total, dimension| total.saturating_mul(dimension.count));
    let offset_of = move |mut run: usize| {
        dimensions.iter().rev().fold(0usize, |offset, dimension| {
            let index = run % dimension.count;
            run /= dimension.count;
            offset.wrapping_add(index.wrapping_mul(dimension.stride))
        })
    };
    ((0..total).map(offset_of), len)
}

/// The contiguous items that make up a strided one. `first_element` is its address, if known.
///
/// # Safety
/// The item is the compiler's.
pub unsafe fn rows(
    raw: &RawItem,
    first_element: Option<usize>,
    site: &'static Site,
) -> impl Iterator<Item = RawItem> {
    // SAFETY: as this function requires.
    let item = unsafe { raw.item(site) };
    let label =
        item.name.map_or("a strided section".into(), |name| format!("`{}`", name.expression));
    let message = |text: &str, help: &str| {
        Message::new(format!("{label}: {text}")).at(Trace::here(site)).help(help)
    };
    let refuse = |text| {
        session::fail(message(
            text,
            "update it through a pointer to the array, or one row at a time",
        ))
    };

    let written = item.name.map(|name| brackets(&name.expression)).unwrap_or_default();
    let (leading, sections) = written.split_at(
        written.iter().take_while(|bracket| matches!(bracket, Bracket::Index { .. })).count(),
    );
    // SAFETY: the list is in the caller's stack frame, so a look past its end reads the stack.
    let entry = |index| unsafe { (raw.begin as *const Dimension).add(index).read_volatile() };
    let mut dimensions =
        read_dimensions(entry, item.span.len(), Some(sections.len()).filter(|&len| len > 0))
            .unwrap_or_default();
    let Some(Dimension { stride: element @ 1.., .. }) = dimensions.pop() else {
        refuse("cannot read the compiler's description of it")
    };

    let step =
        |bracket: &Bracket| if let Bracket::Section { step } = *bracket { step } else { Some(1) };
    let steps: Vec<_> =
        sections.iter().filter(|_| sections.len() == dimensions.len()).map(step).collect();
    let is_inside_base =
        raw.bits.intersects(Bits::MEMBER_OF) && !raw.bits.contains(Bits::POINTER_AND_OBJECT);
    let first = first_element.unwrap_or_else(|| {
        let (offset, guessed) = first_offset(&dimensions, element, &steps);
        if is_inside_base {
            refuse("clang does not say where in the struct it starts");
        } else if guessed && !steps.is_empty() {
            refuse("clang's description of an outer dimension with a variable step is ambiguous");
        } else if guessed {
            let text = "taking the step of its outer dimensions to be 1, as LLVM does";
            session::notice(site, message(text, "build with -g, which records the steps"));
        } else if leading.contains(&Bracket::Index { is_zero: false }) {
            let text = "if its leading subscript is into an array, clang drops that, \
             and row 0 is updated, on a GPU too";
            session::notice(site, message(text, "write the subscript as a section, `[i:1]`"));
        }
        (item.base + offset).0
    });

    // Or a wild length would fill memory with rows.
    let extent = dimensions.iter().try_fold(element, |extent, dimension| {
        Some(
            extent.saturating_add(dimension.count.checked_sub(1)?.saturating_mul(dimension.stride)),
        )
    });
    if extent.is_some_and(|extent| !offsim_process::memory::is_mapped(first, extent)) {
        let text = format!("{label} has a negative length, or runs outside host memory");
        session::stop(Finding::new(Kind::OutOfBounds, text, Trace::here(site)).about(item.name));
    }

    let (offsets, len) = runs(dimensions, element);
    let row = RawItem {
        base: item.base.0,
        size: len as i64,
        bits: raw.bits - Bits::STRIDED - Bits::POINTER_AND_OBJECT,
        ..*raw
    };
    offsets.map(move |offset| RawItem { begin: first.wrapping_add(offset), ..row })
}

/// Clang 19 passes a section with one strided dimension as if it were contiguous.
///
/// # Safety
/// The item is the compiler's.
pub unsafe fn warn_if_stride_is_lost(raw: &RawItem, site: &'static Site) {
    let has_step = |expression: &str| {
        expression.matches(':').count() > 1
            && brackets(expression)
                .iter()
                .any(|bracket| matches!(bracket, Bracket::Section { step } if *step != Some(1)))
    };
    if !raw.bits.contains(Bits::STRIDED)
        && raw.bits.intersects(Bits::TO | Bits::FROM)
        // SAFETY: as this function requires.
        && let Some(name) = unsafe { sites::name(raw.name) }
&& has_step(&name.expression)
    {
        let text = format!(
            "`{}`: the compiler drops its step, so contiguous elements are updated, on a GPU too",
            name.expression
        );
        session::notice(
            site,
            Message::new(text)
                .at(Trace::of_site(site))
                .help("clang 22 keeps a step that is a constant"),
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dimensions(triples: &[(usize, usize, usize)]) -> Vec<Dimension> {
        triples.iter().map(|&(offset, count, stride)| Dimension { offset, count, stride }).collect()
    }

    #[test]
    fn reads_the_steps_of_a_clause() {
        let section = |step| Bracket::Section { step };
        assert_eq!(brackets("A[1:2:2][1:n]"), [section(Some(2)), section(Some(1))]);
        assert_eq!(
            brackets("s[i].a[k][b[0]:f(x, y):k + 1]"),
            [Bracket::Index { is_zero: false }, section(None)]
        );
        assert_eq!(brackets("a[c ? 1 : 2:4]"), [section(Some(1))]);
    }

    #[test]
    fn an_offset_counts_rows_not_strides() {
        // `a[1:3:2]` of int, then `A[1:2:2][1:2]` of int[4][6].
        assert_eq!(first_offset(&dimensions(&[(1, 3, 8)]), 4, &[]), (4, false));
        let block = dimensions(&[(1, 2, 48), (1, 2, 4)]);
        assert_eq!(first_offset(&block, 4, &[Some(2), Some(1)]), (28, false));
        assert_eq!(first_offset(&block, 4, &[]), (52, true));
        // With `A[1:2][2:3]`, no smaller row has room for the columns.
        assert_eq!(first_offset(&dimensions(&[(1, 2, 24), (2, 3, 4)]), 4, &[]), (32, false));
    }

    #[test]
    fn the_list_ends_at_its_element_whatever_the_size_means() {
        let list = dimensions(&[(0, 2, 80), (0, 1, 20), (1, 2, 4), (0, 1, 4), (9, 9, 9)]);
        let len = |list: &[Dimension], size, written| {
            read_dimensions(|index| list[index.min(list.len() - 1)], size, written).unwrap().len()
        };
        assert_eq!([len(&list, 4, None), len(&list, 8, Some(3)), len(&list, 8, None)], [4; 3]);
        // One int, where the next list happens to end at the fourth entry.
        assert_eq!(len(&dimensions(&[(2, 1, 12), (0, 1, 4), (1, 3, 8), (0, 1, 4)]), 4, None), 2);
    }

    #[test]
    fn adjacent_elements_move_together() {
        let (offsets, len) = runs(dimensions(&[(0, 2, 80), (0, 2, 20), (0, 5, 4)]), 4);
        assert_eq!((offsets.collect::<Vec<_>>(), len), (vec![0, 80], 40));
        assert_eq!(runs(dimensions(&[(0, 0, 8)]), 4).0.count(), 0);
    }
}
