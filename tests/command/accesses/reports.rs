//! How a checked build's findings are told, counted and kept.

use std::sync::LazyLock;

use super::findings;
use crate::build_once;
use crate::support::{Clang, Run, Scratch, line_of};

const SOURCE: &str = "tests/fixtures/repeated_bugs.c";

static PROGRAM: LazyLock<String> =
    LazyLock::new(|| build_once("repeated_bugs", Clang::V22.checked("cc").args(["-O3", SOURCE])));

fn run(scenario: &str) -> Run {
    Scratch::new().run([&PROGRAM, scenario])
}

fn at(kind: &str, marker: &str, count: u64) -> (String, Option<u32>, u64) {
    (kind.into(), line_of(SOURCE, marker), count)
}

#[test]
fn the_run_goes_on_and_each_site_is_told_once_with_its_count() {
    let run = run("repeat");
    let wanted = [
        at("stale-on-device", "// in each launch", 5 * 64),
        at("stale-on-host", "// inlined twice", 2 * 64),
    ];
    assert_eq!(findings(&run), wanted);
    assert_eq!((run.status, &*run.stdout), (66, "done\n"));
    assert_eq!(run.stderr.matches("error[").count(), 2, "{}", run.stderr);
    assert!(run.stderr.contains("happened 320 times") && run.stderr.contains("happened 128 times"));
}

#[test]
fn an_overrun_is_one_finding_whether_it_hits_a_canary_or_goes_on_to_fault() {
    assert_eq!(findings(&run("canary")), [at("out-of-bounds", "// overrun", 2)]);
    let run = run("fault");
    assert_eq!(
        (run.report.findings.len(), run.first_finding()),
        (1, Some(("out-of-bounds".into(), line_of(SOURCE, "// overrun"))))
    );
    assert!(run.stderr.contains("has now faulted") && run.stdout.is_empty(), "{run:#?}");
}

#[test]
fn blocks_without_guard_pages_are_checked_to_the_byte() {
    let wanted =
        [at("out-of-bounds", "// beside a slot", 1), at("use-after-free", "// freed slot", 1)];
    assert_eq!(findings(&run("slots")), wanted);
}

#[test]
fn a_race_is_reported_though_an_assertion_ends_the_program() {
    assert_eq!(
        findings(&run("assert")),
        [at("unsynchronized-access", "// before the assertion", 1)]
    );
}

#[test]
fn a_kernel_may_wait_for_the_host_that_has_submitted_it() {
    let scratch = Scratch::new();
    let program = scratch.build(Clang::V22.checked("cc").args(["-DUNIFIED", SOURCE]), "program");
    let run = scratch.run([program.to_str().unwrap(), "handshake"]);
    run.assert_clean();
    assert_eq!(run.stdout, "done\n");
}

#[test]
fn a_checked_signal_handler_may_interrupt_the_checker() {
    run("signals").assert_clean();
}

#[test]
fn on_a_drivers_gpu_a_notice_says_that_nothing_is_checked() {
    let run = Scratch::new().run(["--driver", "cuda", "--device", "cuda:0", &PROGRAM, "nothing"]);
    assert_eq!(run.status, 0, "{run:#?}");
    assert!(
        run.report.notices.iter().any(|it| it.message.contains("checked only on a `sim:` device"))
    );
}

#[test]
fn a_source_file_is_built_with_hooks() {
    let source = "tests/checked/tally_mapped_from.bad.c";
    let wanted = Some(("uninitialized-read".into(), line_of(source, "<- here")));
    assert_eq!(Scratch::new().run([source]).first_finding(), wanted);
}
