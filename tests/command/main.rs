//! `offsim` from the outside: its options, its processes, and the programs that it refuses.

mod accesses;
mod compiler;
mod device_process;
mod environment;
mod fortran;
mod libraries;
mod no_false_pass;
mod options;
mod profiles;
mod seeds;
#[path = "../support/mod.rs"]
mod support;
mod testbed;
mod timeline;
mod tools;

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use support::{Clang, Run, Scratch};

const SCENARIOS_SOURCE: &str = "tests/fixtures/scenarios.c";

static SCENARIOS: LazyLock<String> =
    LazyLock::new(|| build_once("scenarios", Clang::V22.command().arg(SCENARIOS_SOURCE)));

const OBSERVED_SOURCE: &str = "tests/fixtures/observed.c";

static OBSERVED: LazyLock<String> =
    LazyLock::new(|| build_once("observed", Clang::V22.command().arg(OBSERVED_SOURCE)));

/// Builds a program that several tests share, into a folder that outlives them.
fn build_once(name: &str, compiler: &mut Command) -> String {
    let built = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let (scratch, partial) = (Scratch::new(), built.with_extension(std::process::id().to_string()));
    std::fs::copy(scratch.build(compiler, name), &partial).unwrap();
    std::fs::rename(partial, &built).unwrap();
    built.to_str().unwrap().into()
}

fn scenarios() -> &'static str {
    &SCENARIOS
}

fn scenario(name: &str) -> Run {
    Scratch::new().run([scenarios(), name])
}

#[track_caller]
fn assert_refused(run: &Run, reason: &str) {
    assert_eq!(run.status, 2, "{run:#?}");
    assert!(run.stderr.contains(reason) && !run.report.failures.is_empty(), "{run:#?}");
}
