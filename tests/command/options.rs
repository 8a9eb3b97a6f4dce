//! The command line and the report.

use std::process::Command;

use crate::support::{Clang, Scratch, line_of, root};
use crate::{SCENARIOS_SOURCE, assert_refused, scenarios};

#[test]
fn count_and_device_set_the_number_of_devices() {
    let describe =
        |options: &[&str]| Scratch::new().run([options, &["--", scenarios(), "describe"]].concat());
    assert_eq!(describe(&["--device", "sim:cuda"]).stdout, "2 devices, ran on 0\n");
    assert_eq!(describe(&["--count", "32"]).stdout, "32 devices, ran on 0\n");
    let run = describe(&["--device=sim:cuda", "--device=sim:cuda", "--device=sim:cuda"]);
    assert_eq!(run.report.devices, ["sim:cuda (simulated)"; 3]);
}

#[test]
fn bad_options_exit_2_and_name_the_cause() {
    for (options, cause) in [
        (["--device", "gpu:0"], "sim:cuda, sim:cuda-hmm, sim:hsa, sim:hsa-apu"),
        (["--device", "sim:missing.toml"], "missing.toml: cannot read it"),
        (["--seeds", "0"], "0 is not in 1.."),
        (["--inject", "oom=1"], "out-of-memory, failed-copy, lost-device"),
        (["--inject", "lost-device=1@2"], "the last device is number 1"),
        (["--count", "0"], "1 to 32 devices"),
        (["--count", "33"], "1 to 32 devices"),
        (["--report", "no/such/folder.json"], "cannot write the report no/such/folder.json"),
    ] {
        let output = Command::new(env!("CARGO_BIN_EXE_offsim"))
            .arg("run")
            .args(options)
            .args(["echo", "ran"])
            .output()
            .unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && output.stdout.is_empty() && stderr.contains(cause),
            "{stderr}"
        );
    }
}

#[test]
fn the_seed_decides_what_fresh_memory_holds() {
    let byte = |seed| Scratch::new().run(["--seed", seed, scenarios(), "fresh_memory"]).stdout;
    assert!(byte("1") == byte("1") && byte("1") != byte("2") && byte("1") != "0\n");
}

#[test]
fn an_odd_seed_guards_the_start_of_a_block() {
    let run = Scratch::new().run(["--seed", "1", scenarios(), "read_before_section"]);
    assert_eq!(
        run.first_finding(),
        Some(("out-of-bounds".into(), line_of(SCENARIOS_SOURCE, "<- reads early")))
    );
}

#[test]
fn the_programs_status_is_passed_on() {
    assert_eq!(Scratch::new().run([scenarios(), "no such scenario"]).status, 99);
}

#[test]
fn a_program_that_cannot_start_still_gets_a_report() {
    assert_refused(&Scratch::new().run(["./missing"]), "cannot run ./missing");
    assert_refused(&Scratch::new().run(["missing.c"]), "cannot read missing.c");
    assert_refused(
        &Scratch::new().run(["--compile-flag", "-Dmain=+", "examples/saxpy.c"]),
        "does not build",
    );
}

#[test]
fn a_source_file_is_built_first() {
    let run = Scratch::new().run(["examples/saxpy.c"]);
    run.assert_clean();
    assert_eq!(run.stdout, "y[999999] = 1999999, computed on device 0 of 2\n");
    Scratch::new()
        .run(["--compile-flag", "-w", "--", "tests/cases/vector_in_class.good.cpp"])
        .assert_clean();
}

#[test]
fn the_readme_shows_the_real_report() {
    let scratch = Scratch::new();
    let run = scratch.run(["examples/stale_result.c"]);
    assert_eq!(run.status, 66);
    assert!(
        std::fs::read_to_string(root().join("README.md")).unwrap().contains(run.stderr.trim()),
        "{}",
        run.stderr
    );
    let json = std::fs::read_to_string(scratch.path("report.json")).unwrap();
    insta::assert_snapshot!(json.replace(root().to_str().unwrap(), "/project"));
}

#[test]
fn without_debug_information_a_finding_names_the_function() {
    let scratch = Scratch::new();
    let run =
        scratch
            .run([scratch
                .build(Clang::V22.command().args(["-g0", "examples/shallow_copy.c"]), "program")]);
    assert_eq!(run.first_finding(), Some(("host-memory-on-device".into(), None)));
    assert!(
        run.stderr.contains("in main (target region at line 14); build with -g"),
        "{}",
        run.stderr
    );
}

#[test]
fn paths_with_spaces_and_quotes_work() {
    let scratch = Scratch::new();
    let folder = scratch.path("a \"b\"; c");
    std::fs::create_dir(&folder).unwrap();
    let source = folder.join("d é.c");
    std::fs::copy(root().join("tests/cases/present_never_entered.bad.c"), &source).unwrap();
    let mut command = scratch.offsim();
    command
        .arg(&source)
        .envs(["XDG_CACHE_HOME", "TMPDIR"].map(|name| (name, &folder)))
        .env("HOME", scratch.path(""));
    let run = scratch.finish(command.output().unwrap());
    assert_eq!((run.status, run.report.findings[0].place.file.as_deref()), (66, source.to_str()));
}

#[test]
fn a_limit_on_address_space_is_named() {
    let run = Scratch::new().run(["sh", "-c", "ulimit -v 4000000; exec $0 describe", scenarios()]);
    assert_refused(&run, "ulimit -v");
}

#[test]
fn the_benchmark_workloads_give_the_right_results() {
    let scratch = Scratch::new();
    let flags = ["benches/offload_ops.c", "-O2", "-fopenmp-version=60"];
    let run = scratch.run([scratch.build(Clang::V22.command().args(flags), "program")]);
    run.assert_clean();
    assert_eq!(run.stdout.lines().count(), 14);
}
