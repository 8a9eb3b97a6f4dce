//! Renders findings as a compiler would.

use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet, Title};

use super::Place;
use crate::{Finding, Message, Severity};

pub fn finding(finding: &Finding<Place>) -> String {
    let level = match finding.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
    };
    let notes = finding.notes.iter().map(|note| match describe(&note.place) {
        Some(place) => format!("{} {place}", note.message),
        None => note.message.clone(),
    });
    let title = level.primary_title(&finding.message).id(finding.kind.to_string());
    render(title, &finding.place, notes.collect(), finding.help.as_deref())
}

pub fn count(finding: &Finding<Place>) -> String {
    format!("offsim: {} happened {} times", short_name(finding), finding.count)
}

pub fn fatal_repeat(finding: &Finding<Place>) -> String {
    format!("offsim: {} has now faulted, which ends the program", short_name(finding))
}

fn short_name(Finding { kind, variable, place, .. }: &Finding<Place>) -> String {
    let variable = variable.as_ref().map(|name| format!(" of `{name}`")).unwrap_or_default();
    let place = describe(place).map(|place| format!(" {place}")).unwrap_or_default();
    printable(&format!("the {kind}{variable}{place}"))
}

pub fn notice(notice: &Message<Place>) -> String {
    render(
        Level::NOTE.with_name("offsim").primary_title(&notice.message),
        &notice.place,
        Vec::new(),
        notice.help.as_deref(),
    )
}

pub fn failure(failure: &Message<Place>) -> String {
    let title = Level::ERROR.with_name("offsim: error").primary_title(&failure.message);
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
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

fn describe(place: &Place) -> Option<String> {
    match (&place.file, place.line) {
        (Some(file), Some(line)) => Some(format!("at {}:{line}", shorten(file))),
        _ => place.function.as_ref().map(|function| format!("in {function}")),
    }
}

pub fn shorten(file: &str) -> String {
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
