//! Reads a suppression file.

use std::path::Path;

use anyhow::Result;
use offsim_check::report::{Place, Suppression};
use offsim_conformance::Toml;
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use super::checkout;
use crate::text_file;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default, rename = "version")]
    _version: IgnoredAny,
    #[serde(default)]
    suppress: Vec<Spanned<Entry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    kind: Option<Spanned<String>>,
    file: Option<String>,
    function: Option<String>,
    variable: Option<String>,
    #[serde(rename = "reason")]
    _reason: Option<String>,
}

pub fn read(path: &Path) -> Result<Vec<Suppression>> {
    let name = std::path::absolute(path).unwrap_or(path.into()).to_string_lossy().into_owned();
    let checkout = path.canonicalize().ok().and_then(|path| checkout::top(&path));
    text_file::read(path, text_file::SMALL, |text| {
        let toml = Toml::new(text);
        let suppression = |entry: &Spanned<Entry>| {
            let Entry { kind, file, function, variable, .. } = entry.get_ref();
            if kind.is_none() && [file, function, variable].iter().all(|it| it.is_none()) {
                let why = "this would hide every finding; give a kind, file, function or variable";
                return Err(toml.blame(entry, why));
            }
            let parse = |kind: &Spanned<String>| {
                kind.get_ref().parse().map_err(|why: String| toml.blame(kind, why))
            };
            let line = u32::try_from(toml.line_of(entry)).ok();
            let pattern = |text: &Option<String>| text.as_deref().map(|it| it.trim().to_owned());
            Ok(Suppression {
                kind: kind.as_ref().map(parse).transpose()?,
                file: pattern(file),
                function: pattern(function),
                variable: pattern(variable),
                origin: Place { file: Some(name.clone()), line, ..Place::default() },
                checkout: checkout.clone(),
            })
        };
        toml.parse::<File>()?.suppress.iter().map(suppression).collect()
    })
}
