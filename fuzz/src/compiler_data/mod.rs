//! What the compiler passes besides map items. The input's first byte chooses the check.
//!
//! Each format is checked both ways: what is written as clang writes it must be read back
//! exactly, and whatever else is accepted must make sense.

mod entries;
mod sections;
mod strings;

use arbitrary::{Result, Unstructured};

type Check = fn(Unstructured<'_>) -> Result<()>;

/// A new one goes last, so that the corpus keeps its meaning.
const CHECKS: [Check; 5] = [
    entries::check_table,
    strings::check_any_text,
    strings::check_round_trips,
    sections::check_any_list,
    sections::check_section_of_array,
];

/// Checks one input.
pub fn run(input: &[u8]) {
    if let Some((&choice, rest)) = input.split_first()
        && let Some(check) = CHECKS.get(usize::from(choice))
    {
        check(Unstructured::new(rest)).expect("an input that runs out goes on with zeros");
    }
}
