//! Runs quickcheck with a fixed seed, so that a test gives the same result every time.

use quickcheck::{Gen, QuickCheck, Testable};

pub fn check(law: impl Testable) {
    QuickCheck::new().rng(Gen::from_size_and_seed(100, 0)).tests(500).quickcheck(law);
}
