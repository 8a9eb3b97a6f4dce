//! Writes files that appear whole or not at all.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

/// Where a report goes.
pub enum ReportFile {
    /// Replaced whole, so that a reader never sees a part.
    Regular(PathBuf),
    /// A pipe or terminal, such as `/dev/stdout`.
    Stream(std::fs::File),
}

impl ReportFile {
    /// Finds out before the run whether the file can be written. Should offsim itself be killed,
    /// `unfinished` keeps an older report from passing for this run's.
    pub fn claim(path: &Path, unfinished: &str) -> Result<Self> {
        let file = Self::open(path)?;
        file.path().map(|_| file.write(unfinished)).transpose()?;
        Ok(file)
    }

    /// As [`ReportFile::claim`], but it leaves the file alone.
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            if is_stream(path) {
                return Ok(Self::Stream(std::fs::File::options().append(true).open(path)?));
            }
            let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
            draft_beside(&path).map(|_| Self::Regular(path))
        };
        open().with_context(|| format!("cannot write the report {}", path.display()))
    }

    /// `None` for a stream.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Regular(path) => Some(path),
            Self::Stream(_) => None,
        }
    }

    pub fn write(&self, text: &str) -> Result<()> {
        match self {
            Self::Stream(file) => {
                (&*file).write_all(text.as_bytes()).context("cannot write the report")
            }
            Self::Regular(path) => replace(path, text.as_bytes()),
        }
    }
}

fn is_stream(path: &Path) -> bool {
    path.starts_with("/dev") && !path.starts_with("/dev/shm") || path.exists() && !path.is_file()
}

/// Makes `bytes` the content of a regular file.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut draft = draft_beside(path)?;
        draft.write_all(bytes)?;
        draft.persist(path)?;
        anyhow::Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// A new file that can take the place of `path` once it is whole.
pub fn draft_beside(path: &Path) -> Result<NamedTempFile> {
    ensure!(!is_stream(path), "it is not a regular file");
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    std::fs::metadata(folder)?;
    Ok(tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?)
}
