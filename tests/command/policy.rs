//! Levels, suppressions and the exit status, for the run and for each of its processes.

use crate::support::{Run, Scratch, line_of};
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
