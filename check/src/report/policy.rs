//! The user's rules for which findings count.

use std::path::{Component, Path, PathBuf};

use wildmatch::WildMatch;

use super::Place;
use crate::{Finding, Kind, Severity};

/// What a kind of finding does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// Nothing.
    Allow,
    /// It is reported.
    Warn,
    /// It is reported, and fails the run.
    Deny,
}

/// Hides the findings that match all of its fields. In a pattern, `*` and `?` are wildcards.
#[derive(Clone, Debug)]
pub struct Suppression {
    /// The finding's kind.
    pub kind: Option<Kind>,
    /// Its file, or the last components of that.
    pub file: Option<String>,
    /// Its function, with or without parameters.
    pub function: Option<String>,
    /// Its variable, with or without a section.
    pub variable: Option<String>,
    /// Where the suppression is written.
    pub origin: Place,
    /// The top of the project. A relative `file` does not match the folders that lead there.
    pub checkout: Option<PathBuf>,
}

/// A compiler that ran in `build` has recorded `build/../src/grid.c`, which `build/*` must not hide.
fn without_detours(path: &Path) -> PathBuf {
    let mut direct = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir if direct.file_name().is_some() => _ = direct.pop(),
            _ => direct.push(component),
        }
    }
    direct
}

/// `path`, and what follows each of its slashes.
fn tails(path: &str) -> impl Iterator<Item = &str> {
    std::iter::once(path).chain(path.match_indices('/').map(|(slash, _)| &path[slash + 1..]))
}

/// `name`, and what comes before each of `marks` in it.
fn heads<'a>(name: &'a str, marks: &'a [char]) -> impl Iterator<Item = &'a str> {
    std::iter::once(name).chain(name.match_indices(marks).map(|(mark, _)| name[..mark].trim_end()))
}

fn fits<'a>(pattern: Option<&str>, forms: Option<impl Iterator<Item = &'a str>>) -> bool {
    pattern.map(WildMatch::new).is_none_or(|pattern| {
        forms.is_some_and(|mut forms| forms.any(|form| pattern.matches(form)))
    })
}

impl Suppression {
    fn matches(&self, Finding { kind, place, variable, .. }: &Finding<Place>) -> bool {
        let file = self.file.as_deref().map(|file| file.trim_start_matches("./"));
        let path = place.file.as_deref().map(|path| without_detours(path.as_ref()));
        let top = self.checkout.as_deref().filter(|_| !file.is_some_and(|it| it.starts_with('/')));
        let inside = path.as_deref().zip(top).and_then(|(path, top)| path.strip_prefix(top).ok());
        // clang names the body of a parallel region `main.omp_outlined`.
        let functions = place.function.as_deref().map(|name| heads(name, &['(', '<', '.']));
        self.kind.is_none_or(|wanted| wanted == *kind)
            && fits(file, inside.or(path.as_deref()).and_then(Path::to_str).map(tails))
            && fits(self.function.as_deref(), functions)
            && fits(self.variable.as_deref(), variable.as_deref().map(|it| heads(it, &['[', '('])))
    }
}

/// Levels and suppressions, and which of the latter have matched.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// The last for a kind counts.
    levels: Vec<(Kind, Level)>,
    unused: Vec<Suppression>,
    used: Vec<Suppression>,
}

impl Policy {
    /// Of several levels for one kind, the last counts.
    pub fn new(levels: Vec<(Kind, Level)>, suppressions: Vec<Suppression>) -> Self {
        Self { levels, unused: suppressions, used: Vec::new() }
    }

    /// Whether it changes nothing.
    pub fn is_empty(&self) -> bool {
        self.levels.is_empty() && self.unused.is_empty() && self.used.is_empty()
    }

    /// How bad a finding is; `None` if it is to be hidden.
    pub(super) fn severity(&mut self, finding: &Finding<Place>) -> Option<Severity> {
        self.used.extend(self.unused.extract_if(.., |it| it.matches(finding)));
        if self.used.iter().any(|it| it.matches(finding)) {
            return None;
        }
        match self.levels.iter().rfind(|(kind, _)| *kind == finding.kind) {
            Some((_, Level::Allow)) => None,
            Some((_, Level::Warn)) => Some(Severity::Warning),
            Some((_, Level::Deny)) => Some(Severity::Error),
            None => Some(finding.severity),
        }
    }

    pub(super) fn unused(&self) -> impl Iterator<Item = &Place> {
        self.unused.iter().map(|suppression| &suppression.origin)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_whole_components_and_names() {
        let path = || Some(tails("/src/third_party/grid.c"));
        for (pattern, expected) in [
            ("grid.c", true),
            ("third_party/*", true),
            ("/src/third_party/grid.?", true),
            ("rid.c", false),
            ("party/*", false),
            ("third_party", false),
        ] {
            assert_eq!(fits(Some(pattern), path()), expected, "{pattern}");
        }
        let function = || Some(heads("Grid::step(int) (target region at line 9)", &['(']));
        for (pattern, expected) in
            [("Grid::step", true), ("Grid::step(int)", true), ("Grid::*", true), ("step", false)]
        {
            assert_eq!(fits(Some(pattern), function()), expected, "{pattern}");
        }
        assert!(!fits(Some("*"), None::<std::iter::Empty<_>>));
    }
}
