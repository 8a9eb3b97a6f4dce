//! The elements that a Fortran descriptor stands for.

use crate::bytes::{Bytes, bytes};

/// `CFI_cdesc_t`, as flang lays it out. Its dimensions follow it.
#[derive(Clone, Copy)]
#[repr(C)]
struct Descriptor {
    base: usize,
    element_len: usize,
    _version: i32,
    rank: u8,
    kind: i8,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Dimension {
    _lower_bound: isize,
    extent: isize,
    stride: isize,
}

/// The type codes of numbers and logicals lie below those of characters and derived types.
const NUMBERS: std::ops::Range<i8> = 1..40;

pub struct Array<'a> {
    descriptor: Descriptor,
    dimensions: &'a [Dimension],
}

impl Array<'_> {
    /// # Safety
    /// `address` is null, or that of a descriptor which outlives the result.
    pub unsafe fn at(address: usize) -> Option<Self> {
        let start = address as *const Descriptor;
        // SAFETY: as this function requires.
        unsafe {
            let descriptor = *start.as_ref().filter(|it| it.base != 0 && it.element_len != 0)?;
            let dimensions =
                std::slice::from_raw_parts(start.add(1).cast(), descriptor.rank.into());
            Some(Self { descriptor, dimensions })
        }
    }

    /// Each element of `run`, if a use of one needs all its bytes.
    pub fn numbers_in(&self, run: Bytes) -> impl Iterator<Item = Bytes> {
        let Descriptor { element_len, kind, .. } = self.descriptor;
        let starts = run.step_by(element_len).filter(move |_| NUMBERS.contains(&kind));
        starts.map(move |start| bytes(start, element_len))
    }

    /// Visits the elements, with neighbours joined.
    pub fn for_each_run(&self, mut visit: impl FnMut(Bytes)) {
        if self.dimensions.iter().any(|dimension| dimension.extent <= 0) {
            return;
        }
        let (mut len, mut outer) = (self.descriptor.element_len, self.dimensions);
        while let [first, rest @ ..] = outer
            && (first.stride == len as isize || first.extent == 1)
        {
            (len, outer) = (len.saturating_mul(first.extent as usize), rest);
        }
        walk(self.descriptor.base, outer, &mut |start| visit(bytes(start, len)));
    }
}

fn walk(start: usize, dimensions: &[Dimension], visit: &mut dyn FnMut(usize)) {
    let Some((last, inner)) = dimensions.split_last() else { return visit(start) };
    for index in 0..last.extent {
        walk(start.wrapping_add_signed(index.wrapping_mul(last.stride)), inner, visit);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(dimensions: &[(isize, isize)]) -> Vec<Bytes> {
        let dimensions: Vec<_> = (dimensions.iter())
            .map(|&(extent, stride)| Dimension { _lower_bound: 1, extent, stride })
            .collect();
        let rank = dimensions.len() as u8;
        let descriptor = Descriptor { base: 100, element_len: 4, _version: 0, rank, kind: 27 };
        let mut runs = Vec::new();
        Array { descriptor, dimensions: &dimensions }.for_each_run(|run| runs.push(run));
        runs
    }

    #[test]
    #[allow(clippy::single_range_in_vec_init)]
    fn a_section_is_its_runs() {
        assert_eq!(runs(&[]), [100..104]);
        assert_eq!(runs(&[(3, 4), (2, 12)]), [100..124]);
        assert_eq!(runs(&[(2, 4), (2, 12)]), [100..108, 112..120]);
        assert_eq!(runs(&[(2, -8)]), [100..104, 92..96]);
        assert_eq!(runs(&[(3, 4), (0, 12)]), []);
    }
}
