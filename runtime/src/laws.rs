//! Runs quickcheck with a fixed seed, so that a test gives the same result every time.

use quickcheck::{Gen, QuickCheck, Testable};

pub fn check(law: impl Testable) {
    QuickCheck::new().rng(Gen::from_size_and_seed(100, 0)).tests(500).quickcheck(law);
}

/// Makes a test of each function, which must give true for all arguments.
macro_rules! laws {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> bool $body:block)*) => {$(
        #[test]
        fn $name() {
            fn holds($($argument: $type),*) -> bool $body
            crate::laws::check(holds as fn($($type),*) -> bool);
        }
    )*};
}
pub(crate) use laws;
