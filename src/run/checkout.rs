//! Where the user's project begins.

use std::path::{Path, PathBuf};

/// The top of the checkout that `folder` lies in.
pub fn top(folder: &Path) -> Option<PathBuf> {
    let by_git = folder.ancestors().find(|folder| folder.join(".git").exists());
    by_git.map(Path::to_owned).or_else(|| std::env::var_os("GITHUB_WORKSPACE").map(PathBuf::from))
}
