//! Recordings and files of known differences.

use offsim_conformance::*;
use offsim_sim::Profile;

use crate::planted::{Planted, word_from_signed_shifts};
use crate::*;

fn record(subject: impl Subject + 'static, campaign: &Campaign) -> String {
    let mut recorder = Recorder::new(Vec::new(), subject.identity()).unwrap();
    let add = |number, plan: &Plan, run: &Run| {
        recorder.add(number, plan, &run.answers).map_err(|it| Error(it.to_string()))
    };
    let outcome = campaign.run(&mut [live(subject)], add).unwrap();
    String::from_utf8(recorder.finish(outcome.cases_left).unwrap()).unwrap()
}

fn recorded(text: &str) -> Entrant {
    Entrant::Recorded(text.parse().unwrap())
}

#[test]
fn a_recording_is_checked_as_its_run_was_and_can_be_compared() {
    let text = record(simulated(Profile::cuda_hmm()), &few(60));
    assert_eq!(text, record(simulated(Profile::cuda_hmm()), &few(60)));
    let (direct, again) = (
        run(&few(60), [live(simulated(Profile::cuda_hmm()))]),
        run(&Campaign::default(), [recorded(&text)]),
    );
    assert_passes(&again);
    for &invariant in Invariant::ALL.iter().filter(|&&it| it != Invariant::OrderingSchedules) {
        assert_eq!(
            again.tested[0].tally.checks(invariant),
            direct.tested[0].tally.checks(invariant),
            "{invariant}"
        );
    }
    assert!(
        report::summary(&again.tested[0])
            .starts_with("sim:cuda-hmm (simulated, recorded): 60 scenarios")
    );

    let compared = run(&Campaign::default(), [live(simulated(Profile::hsa())), recorded(&text)]);
    assert_passes(&compared);
    let Comparison { same, declared } = compared.comparison.unwrap();
    assert!(same > 2500 && declared > 0, "{same} {declared}");
    assert_eq!(
        run(&Campaign::default(), [recorded(&text), recorded(&text)]).comparison.unwrap().declared,
        0
    );
}

#[test]
fn a_recorded_bug_is_found_where_its_device_is_not() {
    let text = record(Planted::new(word_from_signed_shifts), &few(1));
    let outcome = run(&Campaign::default(), [recorded(&text), live(simulated(Profile::cuda()))]);
    assert!(outcome.tested[1].failures.is_empty());
    insta::assert_snapshot!(report::explanation(
        &outcome.tested[0].failures[0],
        &["recorded", "sim:cuda"]
    ));
}

#[test]
fn recordings_of_different_scenarios_are_not_compared() {
    let text = |seed, cases| record(simulated(Profile::cuda()), &Campaign { seed, ..few(cases) });
    for texts in [[text(0, 20), text(1, 20)], [text(0, 2), text(0, 3)], [text(0, 3), text(0, 2)]] {
        let error = Campaign::default()
            .run(&mut texts.each_ref().map(|it| recorded(it)), |_, _, _| Ok(()))
            .unwrap_err();
        assert!(error.0.contains("different scenarios"));
    }
}

#[test]
fn a_recording_says_how_many_cases_its_run_left() {
    let planted = || Planted::new(word_from_signed_shifts);
    let left = run(&Campaign::default(), [live(planted())]).cases_left;
    let text = record(planted(), &Campaign::default());
    assert!(left > 0 && run(&Campaign::default(), [recorded(&text)]).cases_left == left);
}

/// Version 1, as users have stored it. Every later offsim must read it.
const VERSION_1: &str = "offsim recording 1
device sim:cuda
origin simulated
traits devices 4, peers granted, features pinned managed unified memset accessible attach streams grants choices insight faults schedules

case 7: devices 1, memory discrete, schedule 2
alloc b0 4 device d0 => done
fill d0:b0[1:2] 0x1ff => done
  check memset-exact: read b0[0:4] => bytes ??ffff??
  close memory-lifetime: free b0 device d0 => done

end 1
";

#[test]
fn a_damaged_recording_is_refused_with_its_line_and_a_wrong_one_fails() {
    assert_passes(&run(&Campaign::default(), [recorded(VERSION_1)]));
    for (from, to, error) in [
        ("\nend 1\n", "", "line 10: the recording is cut short"),
        ("end 1", "end 2", "line 12: the recording has 1 cases, not 2"),
        ("recording 1", "recording 2", "line 1: this offsim reads version 1 of a recording"),
        ("origin simulated", "origin gpu", "line 3: the origin is"),
        ("memset-exact", "memset", "line 9: there is no invariant `memset`"),
        ("b0[1:2] 0x1ff", "b1[1:2] 0x1ff", "line 8: `fill d0:b1[1:2] 0x1ff` cannot have been run"),
        ("??ffff??", "??fff??", "line 9: expected two hexadecimal digits"),
        ("0x1ff => done", "0x1ff", "line 8: expected `OPERATION => ANSWER`"),
    ] {
        let message = VERSION_1.replace(from, to).parse::<Recording>().unwrap_err().to_string();
        assert!(message.starts_with(error), "{message}");
    }
    for wrong in ["??ff00??", "????????", "??ffff"] {
        assert!(
            run(&Campaign::default(), [recorded(&VERSION_1.replace("??ffff??", wrong))])
                .has_failures(),
            "{wrong}"
        );
    }
}

fn known(when: &str) -> Campaign {
    let witness = scenario("alloc b0 4 device d0\nfill d0:b0[0:4] -1");
    let text = format!(
        "version = 1\n[[difference]]\nwhen = {when}\nwhy = 'planted'\nwitness = '''\n{witness}'''"
    );
    Campaign { known: text.parse().unwrap(), ..few(150) }
}

#[test]
fn a_known_difference_leaves_out_only_what_it_names() {
    let planted = || [live(Planted::new(word_from_signed_shifts))];
    let outcome = run(&known("['fill-words', 'fill-high-bits']"), planted());
    assert_passes(&outcome);
    let tally = &outcome.tested[0].tally;
    assert!(
        tally.omitted[&Omission::Known(0)] > 0
            && tally.checks(Invariant::MemsetExact) > 0
            && outcome.outdated.is_empty()
    );

    assert!(run(&known("['fill-words', 'fill-high-bits', 'queued']"), planted()).has_failures());
    assert_eq!(run(&known("['fill-words']"), [live(simulated(Profile::cuda()))]).outdated, [0]);
}

#[test]
fn known_differences_hide_nothing_of_a_recording() {
    let (planted, known) = (|| Planted::new(word_from_signed_shifts), known("['fill-words']"));
    let judge = |text: &str| known.run(&mut [recorded(text)], |_, _, _| Ok(()));
    let error = judge(&record(planted(), &few(20))).unwrap_err();
    assert!(error.0.ends_with("record it again with --known"), "{error}");

    let outcome = judge(&record(planted(), &known)).unwrap();
    assert_passes(&outcome);
    assert!(report::summary(&outcome.tested[0]).contains("for known differences"));
    assert!(judge(&VERSION_1.replace("??ffff??", "??ff00??")).unwrap().has_failures());
}

#[test]
fn a_known_difference_does_not_take_away_the_reads_that_check_the_rest() {
    assert!(run(&known("['read']"), [live(Planted::new(word_from_signed_shifts))]).has_failures());
}

#[test]
fn a_bad_file_of_known_differences_is_refused_with_its_line() {
    for (text, error) in [
        ("", "line 1: missing field `version`"),
        ("version = 2\n[[other]]", "line 1: this offsim reads version 1, not 2"),
        ("version = 1\n[[difference]]\nwhen = []\nwhy = ''", "line 3: `when` is empty"),
        (
            "version = 1\n[[difference]]\nwhen = ['fil']\nwhy = ''",
            "line 3: there is no situation `fil`",
        ),
        ("version = 1\n[[difference]]\nwhen = ['fill']", "line 2: missing field `why`"),
        ("version = 1\n[[differences]]", "line 2: unknown field `differences`"),
        (
            "version = 1\n[[difference]]\nwhen = ['fill']\nwhy = ''\nwitness = 'fill'",
            "line 5: in the witness, line 1:",
        ),
    ] {
        let message = text.parse::<Known>().unwrap_err().to_string();
        assert!(message.starts_with(error), "{message}");
    }
}
