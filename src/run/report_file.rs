//! The file that `--report` names.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use offsim_check::Message;
use offsim_check::report::Report;

pub enum ReportFile {
    /// Replaced whole, so that a reader never sees a part.
    Regular(PathBuf),
    /// A pipe or terminal, such as `/dev/stdout`.
    Stream(std::fs::File),
}

impl ReportFile {
    /// Finds out before the run whether the file can be written. Should offsim itself be killed,
    /// what is written now keeps an older report from passing for this run's.
    pub fn claim(path: &Path, empty: &Report) -> Result<Self> {
        let claim = || {
            if path.starts_with("/dev") && !path.starts_with("/dev/shm")
                || path.exists() && !path.is_file()
            {
                return Ok(Self::Stream(std::fs::File::options().append(true).open(path)?));
            }
            let file = Self::Regular(path.canonicalize().or_else(|_| std::path::absolute(path))?);
            file.try_write(&Report {
                failures: vec![Message::new("the run did not finish")],
                ..empty.clone()
            })?;
            anyhow::Ok(file)
        };
        claim().with_context(|| format!("cannot write the report {}", path.display()))
    }

    pub fn write(&self, report: &Report) -> Result<()> {
        self.try_write(report).context("cannot write the report")
    }

    fn try_write(&self, report: &Report) -> Result<()> {
        let json = serde_json::to_string_pretty(report)? + "\n";
        match self {
            Self::Stream(file) => (&*file).write_all(json.as_bytes())?,
            Self::Regular(path) => {
                let folder = path.parent().unwrap_or(path);
                std::fs::metadata(folder)?;
                let mut partial = tempfile::Builder::new()
                    .permissions(Permissions::from_mode(0o666))
                    .tempfile_in(folder)?;
                partial.write_all(json.as_bytes())?;
                partial.persist(path)?;
            }
        }
        Ok(())
    }
}
