//! Checked code in one process with code that has no hooks.

use std::sync::LazyLock;

use super::findings;
use crate::build_once;
use crate::support::{Clang, Scratch, line_of};

const SOURCE: &str = "tests/fixtures/mixed_objects.c";

static MIXED: LazyLock<String> = LazyLock::new(|| {
    let unchecked =
        build_once("unchecked.o", Clang::V22.command().args(["-c", "-DUNCHECKED", SOURCE]));
    build_once("mixed", Clang::V22.checked("cc").args([SOURCE, &unchecked]))
});

fn one(kind: &str, marker: &str, count: u64) -> [(String, Option<u32>, u64); 1] {
    [(kind.into(), line_of(SOURCE, marker), count)]
}

#[test]
fn what_code_without_hooks_writes_is_not_called_stale_or_undefined() {
    for scenario in [
        "refill",
        "refill_handle",
        "device_handle",
        "refill_unseen",
        "refill_undefined",
        "kernel",
        "device_function",
        "reallocate",
        "wait",
    ] {
        Scratch::new().run([&MIXED, scenario]).assert_clean();
    }
}

#[test]
fn bugs_of_checked_code_are_found_beside_it() {
    let run = Scratch::new().run([&MIXED, "stale"]);
    assert_eq!(findings(&run), one("stale-on-host", "// stale", 256));
    let run = Scratch::new().run([&MIXED, "race"]);
    assert_eq!(findings(&run), one("unsynchronized-access", "// race", 1));
}

#[test]
fn a_forked_child_leaves_the_state_of_its_parent_alone() {
    Scratch::new().run([&MIXED, "fork"]).assert_clean();
}

#[test]
fn a_checked_library_is_checked_from_when_it_is_loaded() {
    let scratch = Scratch::new();
    let library = scratch.build(
        Clang::V22.checked("cc").args(["-shared", "-fPIC", "-DLIBRARY", SOURCE]),
        "checked.so",
    );
    let host =
        scratch.build(Clang::V22.command().args(["-DUNCHECKED", "-DLOADER", SOURCE]), "loader");
    let run = scratch.run([host, library]);
    assert_eq!(findings(&run), one("stale-on-device", "// library", 2), "{}", run.stderr);
}

#[test]
fn races_are_judged_beside_an_ompt_tool() {
    let scratch = Scratch::new();
    let tool = scratch.build(
        Clang::V22.host_only().args(["-shared", "-fPIC", "tests/fixtures/task_tool.c"]),
        "tool.so",
    );
    for (scenario, found) in [("race", 1), ("wait", 0)] {
        let output =
            scratch.offsim().env("OMP_TOOL_LIBRARIES", &tool).args([&MIXED, scenario]).output();
        let run = scratch.finish(output.unwrap());
        assert_eq!(run.report.findings.len(), found, "{}", run.stderr);
        assert!(run.stdout.contains("the tool saw a taskwait"), "{run:#?}");
    }
}

#[test]
fn an_allocator_of_the_programs_own_keeps_its_frees() {
    let scratch = Scratch::new();
    let allocator = scratch.build(
        Clang::V22.host_only().args(["-shared", "-fPIC", "tests/fixtures/allocator.c"]),
        "allocator.so",
    );
    let unchecked =
        scratch.build(Clang::V22.command().args(["-c", "-DUNCHECKED", SOURCE]), "unchecked.o");
    let program =
        scratch.build(Clang::V22.checked("cc").arg(SOURCE).args([unchecked, allocator]), "program");
    scratch.run([program.to_str().unwrap(), "reallocate"]).assert_clean();
}
