//! Outcomes as text for people, and as JUnit XML for CI.

mod failure;
mod junit;
mod summary;

pub use self::failure::{Detail, explanation, trace};
pub use self::junit::{junit, junit_for_error};
pub use self::summary::{coverage, summary, table};
use crate::subject::{Identity, Origin};
use crate::{Invariant, Omission, Tested};

/// A subject's name, with where its answers come from.
pub fn title(identity: &Identity, is_recorded: bool) -> String {
    let origin = match identity.origin {
        Origin::Library => "another runtime",
        origin => origin.name(),
    };
    format!("{} ({origin}{})", identity.name, if is_recorded { ", recorded" } else { "" })
}

/// Why an invariant was never checked.
fn why_unchecked(tested: &Tested, invariant: Invariant) -> String {
    match invariant.needs() - tested.identity.traits.features {
        missing if !missing.is_empty() => format!("needs {missing}"),
        _ if tested.tally.omitted.keys().any(|it| !matches!(it, Omission::Skipped(_))) => {
            "known, or not reached".into()
        }
        _ => "not reached".into(),
    }
}

fn counted(count: impl Into<u64>, noun: &str) -> String {
    let count = count.into();
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
