//! Lets a fuzzer's bytes make the scenario generator's decisions.

use arbitrary::Unstructured;
use offsim_conformance::generate::Choices;

pub struct Bytes<'a>(pub Unstructured<'a>);

impl Choices for Bytes<'_> {
    fn below(&mut self, bound: usize) -> usize {
        self.0.int_in_range(0..=bound - 1).unwrap_or(0)
    }

    fn is_spent(&self) -> bool {
        self.0.is_empty()
    }
}
