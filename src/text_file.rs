//! Reads the text files that users write.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use offsim_conformance::reference::text::TextError;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;

/// The limit for all but a recording.
pub const SMALL: u64 = 4 << 20;
/// For a recording.
pub const LARGE: u64 = 1 << 30;

/// Parses a file of at most `limit` bytes.
pub fn read<T>(
    path: &Path,
    limit: u64,
    parse: impl FnOnce(&str) -> Result<T, TextError>,
) -> Result<T> {
    let unreadable = || format!("cannot read {}", path.display());
    let require_short = |len: u64| {
        ensure!(len <= limit, "{}: the file is longer than {} MiB", path.display(), limit >> 20);
        Ok(())
    };
    let (file, mut bytes) = (File::open(path).with_context(unreadable)?, Vec::new());
    require_short(file.metadata().with_context(unreadable)?.len())?;
    // A pipe has no length.
    require_short(file.take(limit + 1).read_to_end(&mut bytes).with_context(unreadable)? as u64)?;
    let is_utf16 = bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff");
    ensure!(!is_utf16, "{}, line 1: the file is in UTF-16; save it as UTF-8", path.display());
    parse(&String::from_utf8_lossy(&bytes)).map_err(|error| anyhow!("{}, {error}", path.display()))
}

/// The text of a TOML file of ours, whose `version` is 1 if it is left out.
pub struct Toml<'a>(&'a str);

impl<'a> Toml<'a> {
    const VERSION: i64 = 1;

    pub fn new(text: &'a str) -> Self {
        Self(text.strip_prefix('\u{feff}').unwrap_or(text))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, TextError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: Option<Spanned<i64>>,
        }

        // The version is first, since a later one may have keys that are unknown here.
        let Versioned { version } = self.deserialize()?;
        if let Some(version) = version.filter(|it| *it.get_ref() != Self::VERSION) {
            let message = format!("this offsim reads version {}, not {version}", Self::VERSION);
            return Err(self.blame(&version, message));
        }
        self.deserialize()
    }

    pub fn line_of<T>(&self, value: &Spanned<T>) -> usize {
        self.line_at(value.span().start)
    }

    pub fn blame<T>(&self, value: &Spanned<T>, message: impl Into<String>) -> TextError {
        TextError { line: self.line_of(value), message: message.into() }
    }

    fn line_at(&self, offset: usize) -> usize {
        1 + self.0.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }

    fn deserialize<T: DeserializeOwned>(&self) -> Result<T, TextError> {
        toml::from_str(self.0).map_err(|error| TextError {
            line: self.line_at(error.span().map_or(0, |span| span.start)),
            message: error.message().trim().into(),
        })
    }
}
