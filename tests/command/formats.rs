//! The report as text, SARIF, JUnit and annotations, with names that each must escape.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Run, Scratch, root};
use crate::{TROUBLES, assert_valid, text, troubles};

const FOLDER: &str = "a <b>&\"c\", 100%: #é";
const FILE: &str = "x\n::error::y\u{1b}[31m{0}]]>.c";
const OPTIONS: &str = "--sarif r.sarif --junit r.xml --github-annotations";

fn sarif(scratch: &Scratch) -> Value {
    assert_valid(&scratch.path("r.sarif"), ["--schemafile", "sarif.json"]);
    serde_json::from_slice::<Value>(&std::fs::read(scratch.path("r.sarif")).unwrap()).unwrap()["runs"][0]
        .take()
}

/// The name and the child elements of each case, as an XML parser reads them.
fn junit(scratch: &Scratch) -> Value {
    let script = "import json, sys, xml.etree.ElementTree as tree\n\
                  cases = tree.parse(sys.argv[1]).iter('testcase')\n\
                  print(json.dumps([[case.get('name'), *(it.tag for it in case)] for case in cases]))";
    let output = Command::new("python3").args(["-c", script]).arg(scratch.path("r.xml")).output();
    let output = output.unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", text(&output.stderr)))
}

fn annotations(run: &Run) -> Vec<&str> {
    run.stdout.lines().filter(|line| line.starts_with("::")).collect()
}

#[test]
fn names_from_the_program_stay_text_in_every_format() {
    let scratch = Scratch::new();
    let source = scratch.path(FOLDER).join(FILE);
    std::fs::create_dir(scratch.path(FOLDER)).unwrap();
    std::fs::copy(root().join("examples/stale_result.c"), &source).unwrap();
    let mut command = scratch.offsim();
    command.current_dir(scratch.path("")).env_remove("GITHUB_WORKSPACE");
    let run = scratch.finish(command.args(OPTIONS.split(' ')).arg(&source).output().unwrap());
    assert_eq!((run.status, run.report.findings[0].place.file.as_deref()), (66, source.to_str()));

    assert!(!run.stderr.contains('\u{1b}') && !run.stderr.contains("\n::"), "{}", run.stderr);
    let [annotation] = annotations(&run)[..] else { panic!("{}", run.stdout) };
    let start = "::error title=offsim%3A stale-on-host,file=a <b>&\"c\"%2C 100%25%3A #é/\
                 x%0A%3A%3Aerror%3A%3Ay\u{fffd}[31m{0}]]>.c,line=20::the host reads `charge`";
    assert!(annotation.starts_with(start), "{annotation}");

    let result = &sarif(&scratch)["results"][0];
    let uri = "a%20%3Cb%3E%26%22c%22%2C%20100%25%3A%20%23%C3%A9/x%0A%3A%3Aerror%3A%3Ay%1B%5B31m%7B0%7D%5D%5D%3E.c";
    assert_eq!(
        result["locations"][0]["physicalLocation"],
        json!({ "artifactLocation": { "uri": uri, "uriBaseId": "SRCROOT" }, "region": { "startLine": 20 } })
    );
    assert_eq!((&result["ruleId"], &result["level"]), (&json!("stale-on-host"), &json!("error")));
    assert!(result["message"]["text"].as_str().unwrap().contains("{{0}}"));
    assert_eq!(result["relatedLocations"].as_array().unwrap().len(), 3);

    let cases = junit(&scratch);
    let name = cases[0][0].as_str().unwrap();
    assert!(name.contains(FOLDER) && name.ends_with("{0}]]>.c:20"), "{name}");
    assert_eq!((&cases[0][1], &cases[1]), (&json!("failure"), &json!(["seed 0", "failure"])));
}

#[test]
fn a_warning_fails_nothing() {
    let scratch = Scratch::new();
    let run = troubles(&scratch, OPTIONS, "leak");
    assert!(matches!(annotations(&run)[..], [only] if only.starts_with("::warning ")));
    assert_eq!(sarif(&scratch)["results"][0]["level"], "warning");
    let cases = junit(&scratch);
    assert_eq!((&cases[0][1], &cases[1]), (&json!("system-out"), &json!(["seed 0"])));
}

#[test]
fn a_run_that_checked_nothing_passes_in_no_format() {
    let scratch = Scratch::new();
    let mut command = scratch.offsim();
    command.current_dir(scratch.path("")).args(OPTIONS.split(' ')).arg("true");
    let run = scratch.finish(command.output().unwrap());
    assert!(annotations(&run)[0].starts_with("::error title=offsim::the program never reached"));
    assert_eq!(sarif(&scratch)["invocations"][0]["executionSuccessful"], false);
    assert_eq!(junit(&scratch)[0][1], "error");
}

#[test]
fn a_report_that_cannot_be_written_costs_no_annotation() {
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.path("gone")).unwrap();
    let mut command = scratch.offsim();
    command.current_dir(scratch.path("")).args(["--junit=gone/r.xml", "--github-annotations"]);
    command.args(["sh", "-c", r#"rm -r gone; "$0" stale"#, &TROUBLES]);
    let run = scratch.finish(command.output().unwrap());
    assert_eq!((run.status, annotations(&run).len()), (2, 1), "{run:#?}");
}

#[test]
fn text_has_colour_on_a_terminal_unless_that_is_refused() {
    let script = "import pty, sys; pty.spawn(sys.argv[1:])";
    for (no_color, has_colour) in [("", true), ("1", false)] {
        let mut command = Command::new("python3");
        command.args(["-c", script, env!("CARGO_BIN_EXE_offsim"), "run", &TROUBLES, "stale"]);
        command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
        let output = command.env("TERM", "xterm").env("NO_COLOR", no_color).output().unwrap();
        let shown = text(&output.stdout);
        assert!(
            shown.contains("stale-on-host") && shown.contains('\u{1b}') == has_colour,
            "{shown}"
        );
    }
}
