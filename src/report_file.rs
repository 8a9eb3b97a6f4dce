//! The file that `--report` names.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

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
        let claim = || {
            if is_stream(path) {
                return Ok(Self::Stream(std::fs::File::options().append(true).open(path)?));
            }
            let file = Self::Regular(path.canonicalize().or_else(|_| std::path::absolute(path))?);
            file.try_write(unfinished)?;
            anyhow::Ok(file)
        };
        claim().with_context(|| format!("cannot write the report {}", path.display()))
    }

    pub fn write(&self, text: &str) -> Result<()> {
        self.try_write(text).context("cannot write the report")
    }

    fn try_write(&self, text: &str) -> Result<()> {
        match self {
            Self::Stream(file) => (&*file).write_all(text.as_bytes())?,
            Self::Regular(path) => {
                let mut draft = draft_beside(path)?;
                draft.write_all(text.as_bytes())?;
                draft.persist(path)?;
            }
        }
        Ok(())
    }
}

fn is_stream(path: &Path) -> bool {
    path.starts_with("/dev") && !path.starts_with("/dev/shm") || path.exists() && !path.is_file()
}

/// A new file that can take the place of `path` once it is whole.
pub fn draft_beside(path: &Path) -> Result<NamedTempFile> {
    ensure!(!is_stream(path), "it is not a regular file");
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    std::fs::metadata(folder)?;
    Ok(tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?)
}
