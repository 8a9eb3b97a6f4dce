//! The bytes of a strided section, from the compiler's list of its dimensions.
//!
//! The compiler describes each dimension by an offset, a count and a stride in bytes. The offset
//! counts rows, but the stride is a row's size times the section's step, and the size of a row is
//! not given. It is recovered from the clause's text, or else as the only size that fits.

use super::{Bracket, brackets};

/// The most entries of a list that are looked at.
pub const MAX_DIMENSIONS: usize = 32;
/// Bounds the search for a step that fits a stride. Past it, one is assumed to.
const MOST_STEPS_TRIED: usize = 1 << 16;

/// An entry of the list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Dimension {
    /// The first row.
    pub offset: usize,
    /// How many rows.
    pub count: usize,
    /// In bytes.
    pub stride: usize,
}

impl Dimension {
    /// The list ends with such an entry, whose stride is the size of an element.
    fn is_element(self) -> bool {
        (self.offset, self.count) == (0, 1)
    }
}

/// The shape of a strided section.
#[derive(Debug)]
pub struct Section {
    /// Outermost first.
    dimensions: Vec<Dimension>,
    element: usize,
    /// One for each dimension, or none if the text does not fit the list.
    steps: Vec<Option<usize>>,
    /// The subscripts before the first section.
    leading: Vec<Bracket>,
}

impl Section {
    /// Reads the list that `entry` indexes, for an item of this `size` and text, which may be empty.
    pub fn read(entry: impl Fn(usize) -> Dimension, size: usize, expression: &str) -> Option<Self> {
        let mut leading = brackets(expression);
        let is_index = |bracket: &&Bracket| matches!(bracket, Bracket::Index { .. });
        let sections = leading.split_off(leading.iter().take_while(is_index).count());
        let mut dimensions =
            read_dimensions(entry, size, Some(sections.len()).filter(|&len| len > 0))?;
        let element = Some(dimensions.pop()?.stride).filter(|&element| element > 0)?;
        let step = |bracket: &Bracket| match *bracket {
            Bracket::Section { step } => step,
            Bracket::Index { .. } => Some(1),
        };
        let steps = sections.iter().filter(|_| sections.len() == dimensions.len()).map(step);
        Some(Self { steps: steps.collect(), dimensions, element, leading })
    }

    /// The byte offset of the first element, and whether that took a guess.
    pub fn first_offset(&self) -> (usize, bool) {
        first_offset(&self.dimensions, self.element, &self.steps)
    }

    pub(super) fn has_written_steps(&self) -> bool {
        !self.steps.is_empty()
    }

    pub(super) fn has_leading_subscript(&self) -> bool {
        self.leading.contains(&Bracket::Index { is_zero: false })
    }

    /// The bytes from its first to its last, saturating, or `None` if it is empty.
    pub fn extent(&self) -> Option<usize> {
        self.dimensions.iter().try_fold(self.element, |extent, dimension| {
            let reach = dimension.count.checked_sub(1)?.saturating_mul(dimension.stride);
            Some(extent.saturating_add(reach))
        })
    }

    /// The offsets of its contiguous runs from its first element, and their length. `None` if it
    /// overlaps itself so much that it has more runs than bytes.
    pub fn runs(self) -> Option<(impl ExactSizeIterator<Item = usize>, usize)> {
        let extent = self.extent().unwrap_or(0);
        Some(runs(self.dimensions, self.element)).filter(|(offsets, _)| offsets.len() <= extent)
    }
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

fn first_offset(
    dimensions: &[Dimension],
    element: usize,
    steps: &[Option<usize>],
) -> (usize, bool) {
    let (mut first, mut guessed) = (0usize, false);
    // What a row of the next dimension out must be a multiple of, and must hold.
    let (mut unit, mut least) = (element, element);
    for (index, &Dimension { offset, count, stride }) in dimensions.iter().enumerate().rev() {
        let known_row = match steps.get(index).copied().flatten().filter(|&step| step > 0) {
            _ if index + 1 == dimensions.len() => Some(element),
            Some(step) => Some(stride / step),
            None => Some(stride).filter(|_| !has_smaller_row(stride, unit, least)),
        };
        guessed |= offset > 0 && known_row.is_none();
        first = first.wrapping_add(offset.wrapping_mul(known_row.unwrap_or(stride)));
        // A row that is only guessed must not rule anything out for the next dimension.
        unit = known_row.unwrap_or(unit).max(1);
        least = (known_row.unwrap_or(least).saturating_mul(offset.saturating_add(1)))
            .saturating_add(count.saturating_sub(1).saturating_mul(stride));
    }
    (first, guessed)
}

/// Whether a step above 1 may give `stride`, with a row of whole units and `least` bytes or more.
fn has_smaller_row(stride: usize, unit: usize, least: usize) -> bool {
    let (units, largest_step) = (stride / unit, stride / least.max(1));
    let last_to_try = largest_step.min(units.isqrt());
    stride.is_multiple_of(unit)
        && ((2..=largest_step).contains(&units)
            || last_to_try > MOST_STEPS_TRIED
            || (2..=last_to_try).any(|step| units.is_multiple_of(step)))
}

fn runs(
    mut dimensions: Vec<Dimension>,
    element: usize,
) -> (impl ExactSizeIterator<Item = usize>, usize) {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn dimensions(triples: &[(usize, usize, usize)]) -> Vec<Dimension> {
        triples.iter().map(|&(offset, count, stride)| Dimension { offset, count, stride }).collect()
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
    fn a_guess_for_an_inner_dimension_settles_no_outer_one() {
        // `A[1:1:2][0:1:2][0:1]` of char[2][1][1], or `A[1:1][0:1][0:1]` of char[2][1][2].
        let block = dimensions(&[(1, 1, 2), (0, 1, 2), (0, 1, 1)]);
        assert_eq!(first_offset(&block, 1, &[]), (2, true));
    }

    #[test]
    fn the_search_for_a_step_is_short() {
        let prime = (1 << 61) - 1;
        assert!(has_smaller_row(prime, 1, 2) && !has_smaller_row(prime, 2, 2));
        assert!(has_smaller_row(7, 1, 1) && !has_smaller_row(7, 1, 2));
    }

    #[test]
    fn a_zero_step_does_not_make_endless_runs() {
        let list = dimensions(&[(0, usize::MAX, 0), (0, 1, 4)]);
        assert!(Section::read(|index| list[index], 2, "").unwrap().runs().is_none());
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
