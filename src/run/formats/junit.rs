//! JUnit XML: a case for each finding, and one for each run of the program.

use anyhow::Result;
use offsim_check::report::{Place, Report, SeedOutcome, text};
use offsim_check::{Finding, Message, Severity};
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::Root;

pub fn render(report: &Report) -> Result<String> {
    let root = Root::find();
    let mut suite = TestSuite::new("offsim run");
    suite.add_property(("version", &*report.version.to_string()));
    suite.add_properties(report.devices.iter().map(|device| ("device", &**device)));
    suite.add_test_cases(report.findings.iter().map(|it| finding(it, &root)));
    suite.add_test_cases(report.failures.iter().map(failure));
    suite.add_test_cases(report.seeds.iter().map(run));
    let mut whole = quick_junit::Report::new("offsim");
    Ok(whole.add_test_suite(suite).to_string()?)
}

/// XML has no way to write these two, nor control characters, which the crate drops.
fn xml_text(text: &str) -> String {
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn case(class: &str, name: &str, status: TestCaseStatus) -> TestCase {
    let mut case = TestCase::new(xml_text(name), status);
    case.set_classname(format!("offsim.{class}"));
    case
}

fn failing(kind: NonSuccessKind, message: &str, story: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(kind);
    status.set_message(xml_text(message)).set_description(xml_text(story));
    status
}

fn finding(finding: &Finding<Place>, root: &Root) -> TestCase {
    let Finding { kind, place, variable, message, .. } = finding;
    let variable = variable.as_ref().map(|name| format!(" of {name}"));
    let line = root.file_of(place).zip(place.line);
    let line = line.map(|(file, line)| format!(" at {}:{line}", file.display()));
    let name: String = [kind.to_string()].into_iter().chain(variable).chain(line).collect();
    let story = text::story(finding);
    match finding.severity {
        Severity::Error => {
            case("finding", &name, failing(NonSuccessKind::Failure, message, &story))
        }
        Severity::Warning => {
            let mut case = case("warning", &name, TestCaseStatus::success());
            case.set_system_out(xml_text(&story));
            case
        }
    }
}

fn failure(Message { message, help, .. }: &Message<Place>) -> TestCase {
    let status = failing(NonSuccessKind::Error, message, help.as_deref().unwrap_or(message));
    case("run", "the program can be checked", status)
}

fn run(&SeedOutcome { seed, status, .. }: &SeedOutcome) -> TestCase {
    let message = format!("the exit status is {status}");
    let status = match status {
        0 => TestCaseStatus::success(),
        _ => failing(NonSuccessKind::Failure, &message, &message),
    };
    case("run", &format!("seed {seed}"), status)
}
