//! `--seeds`, and when `nowait` work lands.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use crate::support::{Clang, Run, Scratch, line_of};
use crate::{assert_refused, build_once};

const SOURCE: &str = "tests/fixtures/nowait.c";
static PROGRAM: LazyLock<String> =
    LazyLock::new(|| build_once("nowait", Clang::V22.command().arg(SOURCE)));
static BY_CLANG_19: LazyLock<String> =
    LazyLock::new(|| build_once("nowait-19", Clang::V19.command().arg(SOURCE)));

fn run(options: &[&str], case: &str) -> Run {
    Scratch::new().run([options, &["--", &PROGRAM, case]].concat())
}

fn statuses(run: &Run) -> Vec<u8> {
    run.report.seeds.iter().map(|outcome| outcome.status).collect()
}

#[test]
fn the_late_seed_makes_each_race_wrong_across_a_sleep() {
    for case in [
        "read_before_taskwait",
        "copy_read_before_taskwait",
        "kernels_without_depend",
        "waits_for_the_wrong_task",
        "trusts_an_inner_barrier",
        "other_thread_reads",
        "host_task_without_depend",
    ] {
        for program in [&*PROGRAM, &*BY_CLANG_19] {
            let run = Scratch::new().run(["--seed", "1", program, case]);
            assert_eq!((run.status, &*run.stderr), (1, ""), "{case}");
        }
    }
}

#[test]
fn failing_seeds_are_named_with_a_command_that_repeats_one() {
    let scratch = Scratch::new();
    let program = scratch.path("it's a program");
    std::fs::copy(&*PROGRAM, &program).unwrap();
    let options = ["--device", "sim:hsa", "--count", "1", "--seed", "1", "--seeds", "15", "--"];
    let run = scratch
        .run(options.into_iter().chain([program.to_str().unwrap(), "expects_the_old_value"]));

    let failed = run.report.seeds.iter().filter(|outcome| outcome.status == 1);
    let failed: Vec<_> = failed.map(|outcome| outcome.seed.to_string()).collect();
    assert!(
        run.status == 1
            && (1..14).contains(&failed.len())
            && failed[0] == run.report.seed.to_string(),
        "{run:#?}"
    );
    assert!(run.stderr.contains(&format!(
        "{} of 15 seeds failed: {}\n",
        failed.len(),
        failed.join(", ")
    )));

    let line = run.stderr.lines().last().unwrap();
    assert!(
        line.contains(&format!("run --device sim:hsa --count 1 --seed {} -- ", failed[0])),
        "{line}"
    );
    let mut again = Command::new("sh");
    again.args(["-c", line]).env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    assert_eq!(again.status().unwrap().code(), Some(1));
}

#[test]
fn a_finding_under_several_seeds_is_told_once() {
    let run = run(&["--seed", "1", "--seeds", "5"], "frees_before_taskwait");
    let expected = ("use-after-free".into(), line_of(SOURCE, "<- uses freed memory"));
    assert_eq!(
        (run.status, run.first_finding(), run.report.findings.len()),
        (66, Some(expected), 1)
    );
    assert!(
        statuses(&run).contains(&0) && statuses(&run).iter().filter(|&&it| it == 66).count() > 1
    );
    assert_eq!(run.stderr.matches("error[use-after-free]").count(), 1);
}

#[test]
fn correct_programs_pass_under_every_seed() {
    for (case, seeds) in [
        ("waits_in_every_way", "16"),
        ("polls_for_stores", "4"),
        ("kernel_polls_for_the_host", "4"),
        ("leaves_the_unmap_to_the_exit", "3"),
    ] {
        let run = run(&["--seeds", seeds], case);
        let passed = format!("offsim: {seeds} of {seeds} seeds passed\n");
        assert!(
            run.status == 0 && run.report.findings.is_empty() && run.stderr.ends_with(&passed),
            "{case}: {run:#?}"
        );
    }
}

#[test]
fn the_user_is_told_when_work_is_held_less_or_cannot_be() {
    assert!(run(&["--seed", "1"], "polls_for_stores").stderr.contains("held for less time"));
    let scratch = Scratch::new();
    let mut offsim = scratch.offsim();
    offsim.env("LIBOMP_USE_HIDDEN_HELPER_TASK", "0").args([
        "--seed",
        "1",
        &PROGRAM,
        "read_before_taskwait",
    ]);
    let run = scratch.finish(offsim.output().unwrap());
    assert!(run.status == 0 && run.stderr.contains("too few helper threads"), "{run:#?}");
}

#[test]
fn a_child_of_fork_is_free_of_its_parents_gate() {
    for case in ["forks_with_work_pending", "forks_beside_a_waiting_thread"] {
        assert_eq!(run(&["--seed", "1"], case).status, 0, "{case}");
    }
}

#[test]
fn held_work_is_not_lost_at_exit() {
    assert_eq!(
        run(&["--seed", "1", "--seeds", "4"], "leaves_a_long_chain_to_the_exit").stdout,
        "last\n".repeat(4)
    );
}

#[test]
fn a_seed_repeats_its_order_or_says_that_it_may_not() {
    let orders = || run(&["--seed", "2", "--seeds", "4"], "shows_its_order");
    let (first, second) = (orders(), orders());
    assert!(first.report.seeds.iter().all(|outcome| outcome.repeatable), "{first:#?}");
    assert_eq!((first.stdout.split_whitespace().count(), &first.stdout), (80, &second.stdout));
    assert!(
        run(&["--seeds", "2"], "shows_its_order")
            .report
            .seeds
            .iter()
            .all(|outcome| !outcome.repeatable)
    );
}

#[test]
fn every_seed_gets_the_same_input() {
    let scratch = Scratch::new();
    let start = |input: Stdio| {
        let mut offsim = scratch.offsim();
        offsim.args(["--seeds", "3", &PROGRAM, "echoes_its_input"]);
        offsim.stdin(input).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
    };
    std::fs::write(scratch.path("input"), "41\n").unwrap();
    let from_file = start(std::fs::File::open(scratch.path("input")).unwrap().into());
    assert_eq!(from_file.wait_with_output().unwrap().stdout, b"42\n42\n42\n");

    // The pipe stays open, as a CI runner's does.
    let mut from_pipe = start(Stdio::piped());
    let mut pipe = from_pipe.stdin.take().unwrap();
    pipe.write_all(b"41\n").unwrap();
    assert_eq!(from_pipe.wait_with_output().unwrap().stdout, b"42\n42\n42\n");
}

#[test]
fn seeds_stop_where_nothing_is_checked_or_at_an_interrupt() {
    let run = Scratch::new().run(["--seeds", "9", "true"]);
    assert_refused(&run, "never reached offsim's runtime");
    assert_eq!(statuses(&run), [2]);

    let script = format!("{} waits_in_every_way; kill -TERM $PPID", &*PROGRAM);
    assert_refused(
        &Scratch::new().run(["--seeds", "9", "sh", "-c", &script]),
        "stopped the run at seed 0",
    );
}
