//! Recordings. One that is read is written again with the same steps and the same verdicts, and a wrong
//! answer in it can be explained.

use offsim_conformance::{Failure, Recorder, Recording, report};

use crate::scenario_text::assert_names_a_line;

/// Reads `input` as a recording.
pub fn run(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let first: Recording = match text.parse() {
        Ok(recording) => recording,
        Err(error) => return assert_names_a_line(&error, &text),
    };
    let mut recorder = Recorder::new(Vec::new(), &first.identity).unwrap();
    for case in &first.cases {
        recorder.add(case.number, &case.plan, &case.answers).unwrap();
    }
    let second: Recording =
        String::from_utf8(recorder.finish(first.cases_left).unwrap()).unwrap().parse().unwrap();

    assert_eq!(
        (first.identity.traits, first.identity.origin),
        (second.identity.traits, second.identity.origin)
    );
    assert_eq!((first.cases.len(), first.cases_left), (second.cases.len(), second.cases_left));
    for (first, second) in first.cases.iter().zip(&second.cases) {
        let [run, again] = [first, second].map(|case| case.judge());
        assert_eq!(first.plan.omitted, second.plan.omitted);
        assert_eq!(first.plan.steps, second.plan.steps);
        let wrong = first
            .plan
            .steps
            .iter()
            .zip(&first.answers)
            .position(|(step, given)| !step.expected.allows(given));
        assert_eq!([&run, &again].map(|run| run.divergence.as_ref().map(|it| it.step)), [wrong; 2]);
        if let Some(divergence) = &run.divergence {
            let story =
                report::explanation(&Failure::new(first.number, &first.plan, divergence), &["it"]);
            assert!(story.contains(divergence.invariant.name()));
        }
    }
}
