//! `offsim run` from the outside: its options, its processes, and the programs that it refuses.

mod device_process;
mod environment;
mod libraries;
mod no_false_pass;
mod options;
#[path = "../support/mod.rs"]
mod support;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use support::{Clang, Run, Scratch};

const SCENARIOS_SOURCE: &str = "tests/fixtures/scenarios.c";

/// Built once, into a folder that outlives the tests.
static SCENARIOS: LazyLock<PathBuf> = LazyLock::new(|| {
    let built = Path::new(env!("CARGO_TARGET_TMPDIR")).join("scenarios");
    let (scratch, partial) = (Scratch::new(), built.with_extension(std::process::id().to_string()));
    std::fs::copy(scratch.build(Clang::V22.command().arg(SCENARIOS_SOURCE), "scenarios"), &partial)
        .unwrap();
    std::fs::rename(partial, &built).unwrap();
    built
});

fn scenarios() -> &'static str {
    SCENARIOS.to_str().unwrap()
}

fn scenario(name: &str) -> Run {
    Scratch::new().run([scenarios(), name])
}

#[track_caller]
fn assert_refused(run: &Run, reason: &str) {
    assert_eq!(run.status, 2, "{run:#?}");
    assert!(run.stderr.contains(reason) && !run.report.failures.is_empty(), "{run:#?}");
}
