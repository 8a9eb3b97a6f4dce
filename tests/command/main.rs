//! `offsim` from the outside: its options, its processes, and the programs that it refuses.

mod accesses;
mod compiler;
mod configuration;
mod device_process;
mod environment;
mod formats;
mod fortran;
mod installation;
mod libraries;
mod manual;
mod no_false_pass;
mod options;
mod policy;
mod profiles;
mod projects;
mod seeds;
mod stuck;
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

const TROUBLES_SOURCE: &str = "tests/fixtures/troubles.c";

static TROUBLES: LazyLock<String> = LazyLock::new(|| {
    build_once("troubles", Clang::V22.checked("cc").args(["-O0", TROUBLES_SOURCE]))
});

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

/// Runs `troubles.c` with these options and then these cases, each split at its spaces.
fn troubles(scratch: &Scratch, options: &str, cases: &str) -> Run {
    let words = options.split_whitespace().chain(["--", &TROUBLES]).chain(cases.split(' '));
    scratch.finish(scratch.offsim().current_dir(scratch.path("")).args(words).output().unwrap())
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Checks a file against a schema, which the options name.
#[track_caller]
fn assert_valid(file: &Path, options: [&str; 2]) {
    let mut command = Command::new("python3");
    command.current_dir(support::root().join("target/schemas")).args(["-m", "check_jsonschema"]);
    // One pattern in SARIF's schema is invalid as a Unicode expression.
    command.args(["--regex-variant", "nonunicode"]);
    let output = command.args(options).arg(file).output().expect("`./dev setup` installs it");
    assert!(output.status.success(), "{}{}", text(&output.stdout), text(&output.stderr));
}

#[track_caller]
fn assert_refused(run: &Run, reason: &str) {
    assert_eq!(run.status, 2, "{run:#?}");
    assert!(run.stderr.contains(reason) && !run.report.failures.is_empty(), "{run:#?}");
}
