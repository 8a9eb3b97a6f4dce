//! Renders findings as a compiler would.

use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet, Title};

use super::{Place, Report};
use crate::{Finding, Message, Severity};

/// With terminal colours. `who` says which process had it.
pub(super) fn finding(finding: &Finding<Place>, who: Option<String>) -> String {
    let level = match finding.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
    };
    let title = level.primary_title(printable(&finding.message)).id(finding.kind.to_string());
    render(title, &finding.place, notes(finding).chain(who).collect(), finding.help.as_deref())
}

fn notes(finding: &Finding<Place>) -> impl Iterator<Item = String> {
    finding.notes.iter().map(|note| match describe(&note.place) {
        Some(place) => format!("{} {place}", note.message),
        None => note.message.clone(),
    })
}

/// All that a finding says but its own place, in plain lines.
pub fn story(finding: &Finding<Place>) -> String {
    let who = (!finding.programs.is_empty()).then(|| processes(finding));
    let help = finding.help.iter().map(|help| format!("help: {help}"));
    let lines = [finding.message.clone()].into_iter().chain(notes(finding)).chain(who).chain(help);
    lines.map(|line| printable(&line)).collect::<Vec<_>>().join("\n")
}

/// As in "in rank 2 of `app`".
pub(super) fn processes(Finding { programs, ranks, .. }: &Finding<Place>) -> String {
    let name = |path: &String| format!("`{}`", path.rsplit('/').next().unwrap_or(path));
    let (programs, numbers) = (list(programs.iter().map(name)), list(ranks.iter()));
    match ranks.len() {
        0 => format!("in {programs}"),
        1 => format!("in rank {numbers} of {programs}"),
        _ => format!("in ranks {numbers} of {programs}"),
    }
}

fn list(items: impl ExactSizeIterator<Item = impl ToString>) -> String {
    const MOST: usize = 8;
    let more = items.len().checked_sub(MOST).filter(|&more| more > 0);
    let shown: Vec<_> = items.take(MOST).map(|item| item.to_string()).collect();
    shown.join(", ") + &more.map(|more| format!(" and {more} more")).unwrap_or_default()
}

/// What only the whole report can say, with terminal colours.
pub fn epilogue(report: &Report) -> Vec<String> {
    let repeats = report.findings.iter().filter(|finding| finding.count > 1).map(|finding| {
        let is_shared = finding.programs.len() > 1 || finding.ranks.len() > 1;
        let who = if is_shared { format!(", {}", processes(finding)) } else { String::new() };
        printable(&format!("offsim: {} happened {} times{who}", short_name(finding), finding.count))
    });
    let unused = report.unused_suppressions.iter().map(|place| notice(&unused_suppression(place)));
    let hidden = match report.suppressed.len() {
        0 => None,
        1 => Some("offsim: 1 finding is allowed or suppressed".into()),
        count => Some(format!("offsim: {count} findings are allowed or suppressed")),
    };
    unused.chain(repeats).chain(hidden).collect()
}

/// The notice for a suppression at `place` that matched nothing.
pub fn unused_suppression(place: &Place) -> Message<Place> {
    Message::new("this suppression matched no finding").at(place.clone())
}

pub(super) fn fatal_repeat(finding: &Finding<Place>) -> String {
    format!("offsim: {} has now faulted, which ends the program", short_name(finding))
}

fn short_name(Finding { kind, variable, place, .. }: &Finding<Place>) -> String {
    let variable = variable.as_ref().map(|name| format!(" of `{name}`")).unwrap_or_default();
    let place = describe(place).map(|place| format!(" {place}")).unwrap_or_default();
    printable(&format!("the {kind}{variable}{place}"))
}

pub(super) fn notice(notice: &Message<Place>) -> String {
    render(
        Level::NOTE.with_name("offsim").primary_title(printable_lines(&notice.message)),
        &notice.place,
        Vec::new(),
        notice.help.as_deref(),
    )
}

pub(super) fn failure(failure: &Message<Place>) -> String {
    let title =
        Level::ERROR.with_name("offsim: error").primary_title(printable_lines(&failure.message));
    render(title, &failure.place, Vec::new(), failure.help.as_deref())
}

fn render(title: Title<'_>, place: &Place, mut notes: Vec<String>, help: Option<&str>) -> String {
    let mut group = Group::with_title(title);
    match (&place.file, place.line, &place.function) {
        (Some(file), Some(line), _) => {
            let line = line as usize;
            group = match source_line(file, line) {
                Some(text) => {
                    let marked = AnnotationKind::Primary.span(token_at(&text, place.column));
                    group.element(
                        Snippet::source(text)
                            .path(shorten(file))
                            .line_start(line)
                            .annotation(marked),
                    )
                }
                None => group.element(Origin::path(shorten(file)).line(line)),
            };
        }
        (_, _, Some(function)) => notes
            .insert(0, format!("in {function}; build with -g for source lines and variable names")),
        _ => {}
    }
    let notes = notes.into_iter().map(|note| Level::NOTE.no_name().message(printable(&note)));
    let help = help.map(|help| Level::HELP.message(printable(help)));
    Renderer::styled().render(&[group.elements(notes).elements(help)])
}

/// Names from the program must not steer the terminal.
pub(super) fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// A message may quote several lines. None of them may pass for a command to a CI service.
fn printable_lines(text: &str) -> String {
    text.lines().map(printable).collect::<Vec<_>>().join("\n| ")
}

fn describe(place: &Place) -> Option<String> {
    match (&place.file, place.line) {
        (Some(file), Some(line)) => Some(format!("at {}:{line}", shorten(file))),
        _ => place.function.as_ref().map(|function| format!("in {function}")),
    }
}

pub(super) fn shorten(file: &str) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let path = Path::new(file);
    printable(&path.strip_prefix(here).unwrap_or(path).to_string_lossy())
}

fn source_line(file: &str, line: usize) -> Option<String> {
    // The path may name a pipe by now, or have been one all along.
    let bytes = Path::new(file).is_file().then(|| std::fs::read(file).ok())??;
    let text = String::from_utf8_lossy(&bytes);
    text.trim_start_matches('\u{feff}').lines().nth(line.checked_sub(1)?).map(str::to_owned)
}

/// The word or character at a column; for a directive, the whole line.
fn token_at(text: &str, column: Option<u32>) -> std::ops::Range<usize> {
    let whole = text.len() - text.trim_start().len()
        ..text.trim_end().len().max(text.len() - text.trim_start().len());
    let start = column.map_or(usize::MAX, |column| column as usize - 1);
    let Some(rest) = text
        .get(start..)
        .filter(|rest| !rest.is_empty() && !rest.starts_with('#'))
        .filter(|_| !text.trim_start().starts_with("!$"))
    else {
        return whole;
    };
    let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
    start..start + word.max(rest.chars().next().map_or(0, char::len_utf8))
}
