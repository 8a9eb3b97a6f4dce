//! Levels, suppressions and the exit status, for the run and for each of its processes.

use crate::support::{Clang, Run, Scratch, line_of, root};
use crate::{TROUBLES, TROUBLES_SOURCE, text, troubles};

fn outcome(run: &Run) -> (i32, Vec<String>, usize) {
    let findings = run.report.findings.iter().map(|it| format!("{:?} {}", it.severity, it.kind));
    (run.status, findings.collect(), run.report.suppressed.len())
}

fn with_suppressions(entries: &str, cases: &str) -> Run {
    let scratch = Scratch::new();
    std::fs::write(scratch.path("hidden.toml"), entries).unwrap();
    troubles(&scratch, "--suppressions hidden.toml", cases)
}

#[test]
fn the_last_level_for_a_kind_counts() {
    let (stale, leak) = ("Error stale-on-host", "Warning leak");
    for (options, status, findings, hidden) in [
        ("", 66, &[stale, leak][..], 0),
        ("--allow stale-on-host", 0, &[leak], 1),
        ("--warn stale-on-host --allow leak", 0, &["Warning stale-on-host"], 1),
        ("--allow leak,stale-on-host --deny leak", 66, &["Error leak"], 1),
        ("--deny leak --allow leak,stale-on-host", 0, &[], 2),
        ("--error-exitcode 7", 7, &[stale, leak], 0),
        ("--error-exitcode 0", 0, &[stale, leak], 0),
    ] {
        let run = troubles(&Scratch::new(), options, "stale leak");
        let findings = findings.iter().map(|it| it.to_string()).collect();
        assert_eq!(outcome(&run), (status, findings, hidden), "{options}");
    }
}

#[test]
fn the_programs_own_status_stays_where_no_finding_counts() {
    for options in ["--allow stale-on-host", "--error-exitcode 0"] {
        assert_eq!(troubles(&Scratch::new(), options, "stale exit_with_3").status, 3);
    }
}

#[test]
fn each_process_is_judged_as_the_run_is() {
    let scratch = Scratch::new();
    std::fs::write(scratch.path("s"), "[[suppress]]\nfunction = 'stale'").unwrap();
    let script = r#"for case in stale leak fine kernel_fault; do "$0" $case >&2; echo $?; done"#;
    let mut command = scratch.offsim();
    command.arg("--suppressions").arg(scratch.path("s"));
    command.args(["--deny=leak", "--error-exitcode=9", "sh", "-c", script, &TROUBLES]);
    let run = scratch.finish(command.output().unwrap());
    assert_eq!((run.status, &*run.stdout), (9, "0\n9\n0\n9\n"));
}

#[test]
fn a_finding_that_ends_the_program_cannot_be_hidden() {
    let run = troubles(&Scratch::new(), "--allow host-memory-on-device", "kernel_fault");
    assert_eq!(outcome(&run), (66, vec!["Error host-memory-on-device".into()], 0));
    assert!(run.stderr.contains("an error in any case"), "{}", run.stderr);
    assert_eq!(troubles(&Scratch::new(), "--error-exitcode 0", "kernel_fault").status, 66);
}

#[test]
fn a_suppression_hides_what_matches_all_its_fields() {
    for (fields, hides) in [
        ("kind = 'stale-on-host'", true),
        ("file = 'fixtures/*.c'", true),
        ("function = 'st?le'\nreason = 'on purpose'", true),
        ("variable = 'charge'\nkind = 'stale-on-host'\nfile = 'troubles.c'", true),
        ("variable = 'charge'\nkind = 'leak'", false),
        ("variable = 'char'", false),
        ("file = 'oubles.c'", false),
        ("function = 'main'", false),
    ] {
        let run = with_suppressions(&format!("version = 1\n[[suppress]]\n{fields}"), "stale");
        let seen = (run.status, run.report.suppressed.len(), run.report.unused_suppressions.len());
        assert_eq!(seen, if hides { (0, 1, 0) } else { (66, 0, 1) }, "{fields}");
    }
}

#[test]
fn a_suppressed_variable_hides_no_other() {
    let (scratch, source) = (Scratch::new(), "tests/fixtures/shared_helper.c");
    let object = scratch.build(Clang::V22.command().args(["-c", "-DUNCHECKED", source]), "plain.o");
    let program = scratch.build(Clang::V22.checked("cc").args(["-O0", source]).arg(object), "app");
    let entries = scratch.path("s");
    std::fs::write(&entries, "[[suppress]]\nvariable = 'known'").unwrap();
    for scenario in [
        "stale-on-host",
        "stale-on-device",
        "uninitialized-read",
        "uninitialized-read on the host",
        "out-of-bounds",
        "out-of-bounds without hooks",
        "unsynchronized-access",
    ] {
        let run = scratch.run(["--suppressions".as_ref(), &*entries, &program, scenario.as_ref()]);
        let kind = scenario.split(' ').next().unwrap();
        assert_eq!(outcome(&run), (66, vec![format!("Error {kind}")], 1), "{}", run.stderr);
        assert!(run.report.findings[0].variable.as_ref().unwrap().starts_with("other"));
    }
}

#[test]
fn a_file_pattern_sees_only_the_way_from_the_top_of_the_checkout() {
    let scratch = Scratch::new();
    let top = scratch.path("vendor/project");
    for folder in [".git", "build", "src"] {
        std::fs::create_dir_all(top.join(folder)).unwrap();
    }
    std::fs::copy(root().join("examples/stale_result.c"), top.join("src/a.c")).unwrap();
    let mut compiler = Clang::V22.checked("cc");
    let program = scratch.build(compiler.current_dir(top.join("build")).arg("../src/a.c"), "app");
    for (pattern, status) in [("vendor/*", 66), ("build/*", 66), ("src/*", 0), ("/*/src/a.c", 0)] {
        std::fs::write(top.join("s"), format!("[[suppress]]\nfile = '{pattern}'")).unwrap();
        let run = scratch.run(["--suppressions".as_ref(), &*top.join("s"), &program]);
        assert_eq!(run.status, status, "{pattern}");
    }
}

#[test]
fn a_run_that_was_cut_short_calls_no_suppression_unused() {
    let run = with_suppressions("[[suppress]]\nfunction = 'stale'", "kernel_fault stale");
    assert_eq!((run.status, run.report.unused_suppressions.len()), (66, 0));
}

#[test]
fn an_older_report_does_not_outlive_a_refusal() {
    for (options, cause) in [
        ("--suppressions missing", "missing"),
        ("--config missing", "missing"),
        ("--device cuda:0 --count 2", "--driver"),
    ] {
        let scratch = Scratch::new();
        troubles(&scratch, "", "fine").assert_clean();
        let run = troubles(&scratch, options, "fine");
        assert!(run.status == 2 && run.report.failures[0].message.contains(cause), "{run:#?}");
    }
}

#[test]
fn an_unused_suppression_is_named_by_its_line() {
    let entries = "\u{feff}\r\n[[suppress]]\r\nkind = 'leak'\r\n\r\n\r\n[[suppress]]\r\nfile = 'gone.c'\r\n\
                   [[suppress]]\r\nfunction = 'leak'\r\n";
    let run = with_suppressions(entries, "leak");
    assert_eq!(Vec::from_iter(run.report.unused_suppressions.iter().map(|it| it.line)), [Some(6)]);
    assert!(run.stderr.contains("matched no finding\n --> hidden.toml:6"), "{}", run.stderr);
    assert_eq!(run.report.suppressed[0].place.line, line_of(TROUBLES_SOURCE, "<- leaks"));
}

#[test]
fn a_wrong_suppression_file_is_refused_at_its_line() {
    for (entries, cause) in [
        ("[[suppress]]\nreason = 'all'", "s, line 1: this would hide every finding"),
        ("[[suppress]]\nkind = 'leek'", "s, line 2: there is no kind `leek`"),
        ("[[suppress]]\n\nfiel = 'a.c'", "s, line 3: unknown field `fiel`"),
        ("leak:main", "s, line 1: "),
        ("version = 2\n[[ignore]]", "s, line 1: this offsim reads version 1, not 2"),
        (&"#\n".repeat(3 << 20), "s: the file is longer than 4 MiB"),
    ] {
        let scratch = Scratch::new();
        std::fs::write(scratch.path("s"), entries).unwrap();
        let mut command = scratch.offsim();
        let output = command.arg("--suppressions").arg(scratch.path("s")).arg("true").output();
        let (status, stderr) = output.map(|it| (it.status.code(), text(&it.stderr))).unwrap();
        assert!(status == Some(2) && stderr.contains(cause), "{stderr}");
    }
}
