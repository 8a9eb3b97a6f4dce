//! The source of every random choice.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

/// Random numbers that a seed repeats, in every version of offsim's dependencies.
pub struct Dice(Pcg64Mcg);

impl Dice {
    /// Dice for one `purpose`. Those of another purpose do not disturb them.
    pub fn new(seed: u64, purpose: &str) -> Self {
        let mix = |state: u64, byte| state.wrapping_mul(0x100_0000_01b3) ^ u64::from(byte);
        Self(Pcg64Mcg::seed_from_u64(purpose.bytes().fold(seed, mix)))
    }

    /// A number below `bound`, which is not 0. Not by `rand`'s ranges, whose method may change.
    pub fn below(&mut self, bound: usize) -> usize {
        (self.0.next_u64() % bound as u64) as usize
    }

    /// True with a chance of one in `odds`.
    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A seed in a bug report must mean the same after an upgrade.
    #[test]
    fn a_seed_keeps_its_numbers() {
        let mut dice = Dice::new(7, "schedule");
        assert_eq!([(); 4].map(|()| dice.below(1000)), [67, 229, 193, 658]);
    }
}
