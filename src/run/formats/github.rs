//! Workflow commands, from which GitHub Actions makes annotations.

use offsim_check::report::{Place, Report, text};

use super::{Root, level};

/// It starts with a line break, as the program may have left a line open.
pub fn render(report: &Report) -> String {
    let root = Root::find();
    let command = |level: &str, title: &str, place: &Place, message: &str| {
        let file =
            root.file_of(place).map(|it| format!(",file={}", property(&it.to_string_lossy())));
        let line = place.line.map(|line| format!(",line={line}"));
        let place: String = file.into_iter().chain(line).collect();
        format!("::{level} title={}{place}::{}\n", property(title), data(message))
    };
    let findings = report.findings.iter().map(|finding| {
        let title = format!("offsim: {}", finding.kind);
        command(level(finding.severity), &title, &finding.place, &text::story(finding))
    });
    let failures =
        report.failures.iter().map(|it| command("error", "offsim", &it.place, &it.message));
    let unused = report.unused_suppressions.iter().map(text::unused_suppression);
    let unused = unused.map(|it| command("notice", "offsim", &it.place, &it.message));
    let commands: String = findings.chain(failures).chain(unused).collect();
    if commands.is_empty() { commands } else { format!("\n{commands}") }
}

fn data(text: &str) -> String {
    let text = text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    text.replace(char::is_control, "\u{fffd}")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
