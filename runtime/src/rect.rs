//! Reduces a rectangle of any rank to the fewest strided copies.

use crate::device::Rows;
use crate::{Error, Result};

/// Where a rectangle lies in one of its two arrays, in elements, outermost dimension first.
#[derive(Clone, Copy, Debug)]
pub struct Placement<'a> {
    /// Its first element.
    pub offsets: &'a [usize],
    /// The array's extents.
    pub dimensions: &'a [usize],
}

/// The arguments of `omp_target_memcpy_rect` that describe the shape.
#[derive(Clone, Copy, Debug)]
pub struct Rect<'a> {
    /// In bytes.
    pub element_size: usize,
    /// The rectangle's extents.
    pub volume: &'a [usize],
    /// Its place in the source.
    pub source: Placement<'a>,
    /// Its place in the destination.
    pub destination: Placement<'a>,
}

/// A pair of byte counts, one for each array.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Pair {
    pub source: usize,
    pub destination: usize,
}

#[derive(Clone, Copy, Debug)]
struct Axis {
    count: usize,
    pitch: Pair,
}

/// A rectangle as equal sheets of rows.
#[derive(Clone, Debug)]
pub struct RectPlan {
    /// The offset of the first byte.
    pub first: Pair,
    /// The bytes from the first to the last.
    pub extent: Pair,
    /// One sheet.
    pub rows: Rows,
    /// How the sheets repeat, innermost axis first.
    outer: Vec<Axis>,
}

const OVERFLOW: Error = Error::InvalidArgument("the array is larger than the address space");

impl Placement<'_> {
    /// The byte strides, innermost first, and the offsets of the first and one past the last byte.
    fn measure(&self, element_size: usize, volume: &[usize]) -> Result<(Vec<usize>, usize, usize)> {
        if self.offsets.len() != volume.len() || self.dimensions.len() != volume.len() {
            return Err(Error::InvalidArgument("the arrays differ in rank"));
        }
        let (mut strides, mut stride) = (Vec::new(), element_size);
        let (mut first, mut end) = (0usize, element_size);
        for axis in (0..volume.len()).rev() {
            let last = self.offsets[axis].checked_add(volume[axis] - 1).ok_or(OVERFLOW)?;
            // The outermost extent places no byte, so only the allocation bounds that axis.
            if axis > 0 && last >= self.dimensions[axis] {
                return Err(Error::InvalidArgument("the rectangle sticks out of its array"));
            }
            end = last
                .checked_mul(stride)
                .and_then(|bytes| end.checked_add(bytes))
                .ok_or(OVERFLOW)?;
            first += self.offsets[axis] * stride;
            strides.push(stride);
            if axis > 0 {
                stride = stride.checked_mul(self.dimensions[axis]).ok_or(OVERFLOW)?;
            }
        }
        Ok((strides, first, end))
    }
}

pub(crate) fn row_offsets(sheet: Pair, rows: Rows) -> impl Iterator<Item = Pair> {
    (0..rows.count).map(move |row| Pair {
        source: sheet.source + row * rows.source_pitch,
        destination: sheet.destination + row * rows.destination_pitch,
    })
}

impl RectPlan {
    /// Plans the copy, or gives `None` if there is nothing to copy.
    pub fn new(rect: &Rect<'_>) -> Result<Option<Self>> {
        if rect.volume.is_empty() || rect.element_size == 0 {
            return Err(Error::InvalidArgument(
                "a rectangle needs a dimension and an element size",
            ));
        }
        if rect.volume.contains(&0) {
            return Ok(None);
        }
        let (from, from_first, from_end) = rect.source.measure(rect.element_size, rect.volume)?;
        let (to, to_first, to_end) = rect.destination.measure(rect.element_size, rect.volume)?;

        // Bytes are the innermost axis. An axis that continues the one inside it joins it.
        let mut axes = Vec::new();
        let mut current =
            Axis { count: rect.element_size, pitch: Pair { source: 1, destination: 1 } };
        for ((&count, source), destination) in rect.volume.iter().rev().zip(from).zip(to) {
            let continues = current.pitch.source.checked_mul(current.count) == Some(source)
                && current.pitch.destination.checked_mul(current.count) == Some(destination);
            if continues || count == 1 {
                current.count *= count;
            } else {
                axes.push(current);
                current = Axis { count, pitch: Pair { source, destination } };
            }
        }
        axes.push(current);

        let width = axes[0].count;
        let single = Axis { count: 1, pitch: Pair { source: width, destination: width } };
        let Axis { count, pitch } = axes.get(1).copied().unwrap_or(single);
        Ok(Some(Self {
            first: Pair { source: from_first, destination: to_first },
            extent: Pair { source: from_end - from_first, destination: to_end - to_first },
            rows: Rows {
                width,
                count,
                source_pitch: pitch.source,
                destination_pitch: pitch.destination,
            },
            outer: axes.into_iter().skip(2).collect(),
        }))
    }

    fn sheet_count(&self) -> usize {
        self.outer.iter().map(|axis| axis.count).product()
    }

    /// The number of bytes copied.
    pub fn bytes(&self) -> usize {
        self.sheet_count() * self.rows.count * self.rows.width
    }

    /// The offset of each row from the first byte.
    pub fn row_offsets(&self) -> impl Iterator<Item = Pair> {
        self.sheets().flat_map(|sheet| row_offsets(sheet, self.rows))
    }

    /// The offset of each sheet from the first byte.
    pub fn sheets(&self) -> impl Iterator<Item = Pair> {
        (0..self.sheet_count()).map(|mut sheet| {
            let mut offset = Pair::default();
            for axis in &self.outer {
                offset.source += sheet % axis.count * axis.pitch.source;
                offset.destination += sheet % axis.count * axis.pitch.destination;
                sheet /= axis.count;
            }
            offset
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn byte_offsets(element: usize, volume: &[usize], place: Placement<'_>) -> Vec<usize> {
        let mut indices = vec![0];
        for (axis, &count) in volume.iter().enumerate() {
            let along = |outer: usize| {
                (0..count).map(move |i| outer * place.dimensions[axis] + place.offsets[axis] + i)
            };
            indices = indices.into_iter().flat_map(along).collect();
        }
        indices.into_iter().flat_map(|index| index * element..(index + 1) * element).collect()
    }

    #[test]
    fn a_plan_moves_exactly_the_elements() {
        fn holds(element: u8, axes: Vec<(u8, u8, u8, u8, u8)>, rank: u8) -> bool {
            let axes: Vec<_> =
                axes.into_iter().chain([(0, 0, 0, 0, 0)]).take(1 + usize::from(rank % 4)).collect();
            let column = |pick: fn(&(u8, u8, u8, u8, u8)) -> u8| -> Vec<usize> {
                axes.iter().map(|axis| pick(axis).into()).collect()
            };
            let volume = column(|a| 1 + a.0 % 3);
            let (from, to) = (column(|a| a.1 % 2), column(|a| a.2 % 2));
            let from_dims = column(|a| 1 + a.0 % 3 + a.1 % 2 + a.3 % 2);
            let to_dims = column(|a| 1 + a.0 % 3 + a.2 % 2 + a.4 % 2);
            let rect = Rect {
                element_size: 1 + usize::from(element % 4),
                volume: &volume,
                source: Placement { offsets: &from, dimensions: &from_dims },
                destination: Placement { offsets: &to, dimensions: &to_dims },
            };
            let plan = RectPlan::new(&rect).unwrap().unwrap();
            let (mut read, mut written) = (Vec::new(), Vec::new());
            for sheet in plan.sheets() {
                for row in 0..plan.rows.count {
                    for byte in 0..plan.rows.width {
                        read.push(
                            plan.first.source + sheet.source + row * plan.rows.source_pitch + byte,
                        );
                        written.push(
                            plan.first.destination
                                + sheet.destination
                                + row * plan.rows.destination_pitch
                                + byte,
                        );
                    }
                }
            }
            read == byte_offsets(rect.element_size, &volume, rect.source)
                && written == byte_offsets(rect.element_size, &volume, rect.destination)
                && plan.bytes() == read.len()
                && plan.first.source + plan.extent.source == read[read.len() - 1] + 1
        }
        crate::laws::check(holds as fn(_, _, _) -> bool);
    }

    #[test]
    fn the_face_of_a_cube_is_one_sheet() {
        let place = Placement { offsets: &[0, 0, 1], dimensions: &[8, 8, 8] };
        let rect = Rect { element_size: 8, volume: &[8, 8, 2], source: place, destination: place };
        let plan = RectPlan::new(&rect).unwrap().unwrap();
        assert_eq!((plan.sheets().count(), plan.rows.count, plan.rows.width), (1, 64, 16));
    }

    #[test]
    fn only_the_outermost_extent_is_ignored() {
        let is_planned = |offsets: &[usize], dimensions: &[usize]| {
            let place = Placement { offsets, dimensions };
            RectPlan::new(&Rect {
                element_size: 8,
                volume: &[2, 2],
                source: place,
                destination: place,
            })
            .is_ok()
        };
        assert!(is_planned(&[0, 0], &[1, 2]) && is_planned(&[0, 0], &[usize::MAX, 2]));
        assert!(!is_planned(&[0], &[2, 2]) && !is_planned(&[0, 0], &[2]));
    }

    #[test]
    fn impossible_shapes_are_refused() {
        for (offsets, dimensions) in
            [([0, 3], [4, 4]), ([usize::MAX, 0], [4, 4]), ([0, 0], [4, usize::MAX])]
        {
            let place = Placement { offsets: &offsets, dimensions: &dimensions };
            let rect = Rect { element_size: 8, volume: &[2, 2], source: place, destination: place };
            assert!(RectPlan::new(&rect).is_err(), "{place:?}");
        }
    }
}
