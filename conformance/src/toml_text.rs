//! The text of a TOML file of ours, with errors by line.

use offsim_reference::text::TextError;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;

/// Its `version` is checked, if it has one.
pub struct Toml<'a>(&'a str);

impl<'a> Toml<'a> {
    const VERSION: i64 = 1;

    /// Skips a byte-order mark.
    pub fn new(text: &'a str) -> Self {
        Self(text.strip_prefix('\u{feff}').unwrap_or(text))
    }

    /// The whole file.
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

    /// Where a value starts.
    pub fn line_of<T>(&self, value: &Spanned<T>) -> usize {
        self.line_at(value.span().start)
    }

    /// An error at a value.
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
