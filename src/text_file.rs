//! Reads the text files that users write.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use offsim_conformance::reference::text::TextError;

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
