//! The mapping table against the model: scenarios of constructs, attachments and associations only.
//! After each, the whole table and the data on both sides are compared.

use std::cell::RefCell;

use offsim_conformance::generate::Focus;

use crate::scenario::Bench;

thread_local! {
    static BENCH: RefCell<Bench> = RefCell::new(Bench::simulated());
}

/// Generates a scenario from `input`, and runs it.
pub fn run(input: &[u8]) {
    BENCH.with_borrow_mut(|bench| bench.generate_and_run(input, Focus::Mapping));
}
