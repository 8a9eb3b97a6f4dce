//! Scenario files. One that is read prints as itself, and gives the model's answers when it is run.
//! That reaches operations which the generator would never propose.

use std::cell::RefCell;

use offsim_conformance::reference::Scenario;
use offsim_conformance::reference::text::TextError;

use crate::scenario::Bench;

thread_local! {
    static BENCH: RefCell<Bench> = RefCell::new(Bench::simulated());
}

/// Reads `input` as a scenario.
pub fn run(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    match text.parse::<Scenario>() {
        Ok(scenario) => {
            assert_eq!(scenario.to_string().parse().as_ref(), Ok(&scenario));
            BENCH.with_borrow_mut(|bench| bench.run(input.len(), &scenario));
        }
        Err(error) => assert_names_a_line(&error, &text),
    }
}

pub(crate) fn assert_names_a_line(error: &TextError, text: &str) {
    assert!(
        (1..=text.split('\n').count()).contains(&error.line) && !error.message.is_empty(),
        "{error}"
    );
}
