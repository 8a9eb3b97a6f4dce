//! Files of known differences. One that is read leaves out all that it names, and nothing else.

use offsim_conformance::reference::{Features, PeerAccess, Traits};
use offsim_conformance::{Known, Omission, Plan};

use crate::scenario_text::assert_names_a_line;

const TRAITS: Traits =
    Traits { devices: 4, features: Features::all(), peers: PeerAccess::OnRequest };

/// Reads `input` as such a file.
pub fn run(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let known: Known = match text.parse() {
        Ok(known) => known,
        Err(error) => return assert_names_a_line(&error, &text),
    };
    for difference in &known.0 {
        assert!(difference.when.iter().next().is_some(), "it would leave out everything");
        let Some(witness) = &difference.witness else { continue };
        let (whole, reduced) =
            (Plan::new(witness, TRAITS, &Known::default()), Plan::new(witness, TRAITS, &known));
        assert!(reduced.operations().all(|step| known.covering(step.situations).is_none()));
        if reduced.omitted.iter().all(|(_, why)| !matches!(why, Omission::Known(_))) {
            assert_eq!(whole.steps, reduced.steps);
        }
    }
}
