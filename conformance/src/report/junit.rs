//! JUnit XML: a suite for each subject, and a test case for each invariant.

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{counted, summary, title, why_unchecked};
use crate::{Invariant, Tested};

const FORMAT_VERSION: &str = "1";

fn xml(name: &str, suites: impl IntoIterator<Item = TestSuite>) -> String {
    let mut report = Report::new(name);
    for mut suite in suites {
        suite.add_property(("version", FORMAT_VERSION));
        report.add_test_suite(suite);
    }
    report.to_string().expect("a string takes any text")
}

/// `story` gives the text of a subject's failure, by the indices of the two.
pub fn junit(name: &str, tested: &[&Tested], story: impl Fn(usize, usize) -> String) -> String {
    let suite = |(index, tested): (usize, &&Tested)| {
        let title = title(&tested.identity, tested.is_recorded);
        let case = |&invariant: &Invariant| {
            let checks = tested.tally.checks(invariant);
            let mut status = TestCaseStatus::success();
            if let Some(failure) =
                tested.failures.iter().position(|it| it.divergence.invariant == invariant)
            {
                let count = counted(tested.tally.failures(invariant), "scenario");
                status = TestCaseStatus::non_success(NonSuccessKind::Failure);
                status.set_message(format!(
                    "in {count}, it is not so that {}",
                    invariant.statement()
                ));
                status.set_description(story(index, failure));
            } else if checks == 0 {
                status = TestCaseStatus::skipped();
                status.set_message(why_unchecked(tested, invariant));
            }
            let mut case = TestCase::new(invariant.name(), status);
            case.set_classname(&title).set_assertions(checks as usize);
            case
        };
        let mut suite = TestSuite::new(&title);
        suite.add_test_cases(Invariant::ALL.iter().map(case)).set_system_out(summary(tested));
        suite
    };
    xml(name, tested.iter().enumerate().map(suite))
}

/// For a run that could not do its job.
pub fn junit_for_error(name: &str, reason: &str) -> String {
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
    status.set_message(reason);
    let mut suite = TestSuite::new(name);
    suite.add_test_case(TestCase::new("run", status));
    xml(name, [suite])
}
