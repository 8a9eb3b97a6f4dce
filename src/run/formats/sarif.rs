//! SARIF 2.1.0, which code scanning services and editors read.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;
use offsim_check::report::{Place, Report, text};
use offsim_check::{Finding, Kind, Message};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use super::{Root, level};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ROOT: &str = "SRCROOT";
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

pub fn render(report: &Report) -> Result<String> {
    let root = Root::find();
    let rule = |kind: &Kind| {
        json!({
            "id": kind,
            "shortDescription": { "text": kind.to_string().replace('-', " ") },
            "defaultConfiguration": { "level": level(kind.severity()) },
        })
    };
    let notification = |level: &str, it: &Message<Place>| {
        let locations = Vec::from_iter(location(&it.place, &root));
        json!({ "level": level, "message": message(&it.message), "locations": locations })
    };
    let unused: Vec<_> = report.unused_suppressions.iter().map(text::unused_suppression).collect();
    let notifications = (report.failures.iter().map(|it| notification("error", it)))
        .chain(report.notices.iter().chain(&unused).map(|it| notification("note", it)));
    let log = json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "offsim",
                "semanticVersion": env!("CARGO_PKG_VERSION"),
                "rules": Vec::from_iter(Kind::ALL.iter().map(rule)),
            } },
            "originalUriBaseIds": { ROOT: { "uri": uri(&root.0.join("")) } },
            "invocations": [{
                "executionSuccessful": report.failures.is_empty(),
                "toolExecutionNotifications": Vec::from_iter(notifications),
            }],
            "results": Vec::from_iter(report.findings.iter().map(|it| result(it, &root))),
            "properties": { "devices": report.devices, "seed": report.seed },
        }],
    });
    Ok(serde_json::to_string_pretty(&log)? + "\n")
}

fn result(finding: &Finding<Place>, root: &Root) -> Value {
    let related = finding.notes.iter().enumerate().filter_map(|(id, note)| {
        let mut location = location(&note.place, root)?;
        (location["id"], location["message"]) = (id.into(), message(&note.message));
        Some(location)
    });
    json!({
        "ruleId": finding.kind,
        "level": level(finding.severity),
        "message": message(&text::story(finding)),
        "locations": Vec::from_iter(location(&finding.place, root)),
        "relatedLocations": Vec::from_iter(related),
        "occurrenceCount": finding.count.max(1),
        "properties": {
            "variable": finding.variable,
            "programs": finding.programs,
            "ranks": finding.ranks,
        },
    })
}

/// In a message, `{0}` would be a placeholder and `[a](b)` a link.
fn message(text: &str) -> Value {
    json!({ "text": text.replace('{', "{{").replace('}', "}}").replace("](", "] (") })
}

fn uri(path: &Path) -> String {
    let scheme = if path.is_absolute() { "file://" } else { "" };
    format!("{scheme}{}", percent_encode(path.as_os_str().as_bytes(), ESCAPED))
}

/// It has no column, since SARIF does not count those in bytes.
fn location(place: &Place, root: &Root) -> Option<Value> {
    let mut location = Value::Null;
    if let Some(file) = root.file_of(place) {
        let physical = &mut location["physicalLocation"];
        physical["artifactLocation"] = json!({ "uri": uri(&file) });
        if file.is_relative() {
            physical["artifactLocation"]["uriBaseId"] = ROOT.into();
        }
        if let Some(line) = place.line.filter(|&line| line > 0) {
            physical["region"] = json!({ "startLine": line });
        }
    }
    if let Some(function) = &place.function {
        location["logicalLocations"] = json!([{ "name": function, "kind": "function" }]);
    }
    Some(location).filter(|location| !location.is_null())
}
