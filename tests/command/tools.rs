//! What an OMPT tool is told.

use std::collections::HashMap;
use std::process::Command;
use std::sync::LazyLock;

use crate::support::{Clang, Run, Scratch};
use crate::{OBSERVED, build_once};

const FORMS: [&str; 2] = ["emi", "old"];

static TOOL: LazyLock<String> = LazyLock::new(|| {
    build_once(
        "tool.so",
        Clang::V22.host_only().args(["-shared", "-fPIC", "tests/fixtures/tool.c"]),
    )
});

fn with_tool<'a>(command: &'a mut Command, form: &str) -> &'a mut Command {
    command.env("OMP_TOOL_LIBRARIES", &*TOOL).env("TOOL_FORM", form)
}

/// With as many devices as LLVM has, so that the host has the same number.
fn observe(what: &str, form: &str) -> Run {
    let scratch = Scratch::new();
    let mut command = scratch.offsim();
    scratch.finish(
        with_tool(&mut command, form).args(["--count=4", &OBSERVED, what]).output().unwrap(),
    )
}

/// Numbers each `class#value` but 0 by its first appearance, which keeps what is equal and what is not.
fn masked(log: &str) -> String {
    let mut seen = HashMap::<String, Vec<String>>::new();
    let mut mask = |word: &str| match word.split_once('#') {
        Some((class, value)) if value != "0" => {
            let values = seen.entry(class.into()).or_default();
            if !values.iter().any(|it| it == value) {
                values.push(value.into());
            }
            format!("{class}#{}", 1 + values.iter().position(|it| it == value).unwrap())
        }
        _ => word.into(),
    };
    log.lines()
        .map(|line| line.split(' ').map(&mut mask).collect::<Vec<_>>().join(" ") + "\n")
        .collect()
}

#[test]
fn the_callbacks_come_in_this_order() {
    for what in ["region", "deferred", "fills", "copies"] {
        for form in FORMS {
            let run = observe(what, form);
            run.assert_clean();
            insta::with_settings!({
                prepend_module_to_snapshot => false, omit_expression => true, snapshot_path => "../snapshots"
            }, {
                insta::assert_snapshot!(format!("tool_{what}_{form}"), masked(&run.stdout));
            });
        }
    }
}

#[test]
fn constructs_are_reported_as_llvm_does() {
    for (what, form) in
        ["region", "constructs"].into_iter().flat_map(|it| FORMS.map(|form| (it, form)))
    {
        let llvm = with_tool(&mut Command::new(&*OBSERVED), form).arg(what).output().unwrap();
        // LLVM starts all its devices, and unloads nothing. In the older form it reports an
        // allocation before that has an address, and starts its ids at 0, which means none.
        let comparable = |log: &str| {
            let is_left_out = |line: &&str| {
                ["initialize", "finalize", "unload", "kind=1 "]
                    .iter()
                    .any(|it| line.starts_with(it))
            };
            let log = log.replace("target#", "target#1");
            masked(&log.lines().filter(|line| !is_left_out(line)).collect::<Vec<_>>().join("\n"))
        };
        let theirs = comparable(&String::from_utf8_lossy(&llvm.stdout));
        assert!(theirs.contains("target end"), "{theirs}");
        assert_eq!(comparable(&observe(what, form).stdout), theirs, "{what}, {form}");
    }
}

#[test]
fn threads_get_unique_ids_in_pairs() {
    let run = observe("threads", "old");
    run.assert_clean();
    let mut uses = HashMap::<&str, usize>::new();
    run.stdout.split_whitespace().for_each(|word| *uses.entry(word).or_default() += 1);
    let of = |class| {
        uses.iter().filter(move |(word, _)| word.starts_with(class)).map(|(_, &count)| count)
    };
    // A region has a begin, an end and five operations.
    assert_eq!(of("target#").collect::<Vec<_>>(), [7; 1200]);
    assert_eq!(of("op#").collect::<Vec<_>>(), [1; 6000]);
    assert_eq!((uses["initialize"], uses["finalize"]), (1, 1));
}

#[test]
fn a_tool_ends_before_a_finding_fails_the_process() {
    let scratch = Scratch::new();
    let script = format!("{} misuses; echo status $?", *OBSERVED);
    let output =
        with_tool(&mut scratch.offsim(), "emi").args(["sh", "-c", &script]).output().unwrap();
    assert_eq!(scratch.finish(output).stdout, "tool ends\nstatus 66\n");
}
