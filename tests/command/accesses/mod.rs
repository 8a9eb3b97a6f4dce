//! Checked builds against models of their own, and beside code and tools without hooks.

mod company;
mod reports;
mod task_model;
mod value_model;

use crate::support::Run;

/// The kind, line and count of each finding.
fn findings(run: &Run) -> Vec<(String, Option<u32>, u64)> {
    run.report.findings.iter().map(|it| (it.kind.to_string(), it.place.line, it.count)).collect()
}
