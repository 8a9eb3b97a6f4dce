//! The environment variables that LLVM's runtime honours.

use crate::scenarios;
use crate::support::{Run, Scratch};

fn with(variables: &[(&str, &str)], scenario: &str) -> Run {
    let scratch = Scratch::new();
    scratch.finish(
        scratch
            .offsim()
            .args([scenarios(), scenario])
            .envs(variables.iter().copied())
            .output()
            .unwrap(),
    )
}

#[test]
fn the_default_device_is_the_variables() {
    assert_eq!(with(&[("OMP_DEFAULT_DEVICE", "1")], "describe").stdout, "2 devices, ran on 1\n");
    assert_eq!(with(&[("OMP_DEFAULT_DEVICE", "2")], "describe").stdout, "2 devices, ran on -1\n");
    assert_eq!(
        with(&[("OMP_DEFAULT_DEVICE", "3")], "describe").first_finding().unwrap().0,
        "invalid-device"
    );
}

#[test]
fn disabled_offloading_runs_on_the_host_and_says_so() {
    let run = with(&[("OMP_TARGET_OFFLOAD", "DISABLED")], "describe");
    assert_eq!((run.status, &*run.stdout), (0, "0 devices, ran on -1\n"));
    assert!(run.stderr.contains("unchecked"), "{}", run.stderr);
}

#[test]
fn a_routine_fails_by_its_result_unless_offloading_is_mandatory() {
    let run = with(&[], "misuse_routines");
    assert_eq!((run.status, run.first_finding()), (0, None), "{}", run.stdout);
    let notices: Vec<_> = run.report.notices.iter().map(|notice| notice.message.as_str()).collect();
    insta::assert_snapshot!(notices.join("\n"));

    let mandatory = [("OMP_TARGET_OFFLOAD", "mandatory")];
    with(&mandatory, "describe").assert_clean();
    assert_eq!(with(&mandatory, "misuse_routines").first_finding().unwrap().0, "invalid-device");
}

fn log(topics: &str, scenario: &str) -> String {
    let stderr = with(&[("LIBOMPTARGET_INFO", topics)], scenario).stderr;
    let varies = |word: &str| {
        word.starts_with("0x") || word.starts_with("__omp_offloading") || word.starts_with("tests/")
    };
    stderr
        .split_inclusive([' ', '\n'])
        .map(
            |word| if varies(word) { format!("_{}", &word[word.len() - 1..]) } else { word.into() },
        )
        .collect()
}

#[test]
fn the_log_shows_what_its_bits_ask_for() {
    insta::assert_snapshot!(log("-1", "describe"));
    assert_eq!(log("32", "describe").lines().count(), 2);
    assert_eq!(log("0", "describe"), "");
}

#[test]
fn the_programs_task_and_wait_calls_pass_through_the_runtime() {
    let log = log("0x100", "deferred");
    let calls: Vec<_> = log.lines().filter_map(|line| line.split(' ').next_back()).collect();
    let own =
        ["BeginTaskgroup", "CreateTargetTask", "SubmitWithDependences", "Taskwait", "EndTaskgroup"];
    assert_eq!(
        calls.into_iter().filter(|call| own.contains(call)).collect::<Vec<_>>(),
        own,
        "{log}"
    );
}

#[test]
fn a_kernels_heap_is_device_memory_wherever_malloc_puts_it() {
    with(&[("MALLOC_ARENA_MAX", "1")], "kernel_heap").assert_clean();
}
