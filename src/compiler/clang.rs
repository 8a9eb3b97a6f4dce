//! Finds the compiler.

use std::ffi::OsStr;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::Language;

const OVERRIDE: &str = "OFFSIM_CLANG";
/// Set for the compiler, which may be a script that leads back here.
const NESTED: &str = "OFFSIM_COMPILING";
const VERSIONS: RangeInclusive<u32> = 19..=22;
pub const PACKAGES: &str =
    "on Debian, install clang-22 clang-tools-22 llvm-22 libomp-22-dev liboffload-22-dev";

pub struct Clang(PathBuf);

fn locate(program: impl AsRef<OsStr>) -> Option<PathBuf> {
    let program = Path::new(&program);
    if program.components().count() > 1 {
        return program.is_file().then(|| program.into());
    }
    let folders = std::env::var_os("PATH")?;
    std::env::split_paths(&folders).map(|folder| folder.join(program)).find(|path| path.is_file())
}

fn is_offsim(program: &Path) -> bool {
    let own = std::env::current_exe().ok();
    locate(program).and_then(|path| path.canonicalize().ok()).is_some_and(|path| Some(path) == own)
}

impl Clang {
    pub fn find() -> Result<Self> {
        let clang = Self::choose()?;
        ensure!(
            std::env::var_os(NESTED).is_none() && !is_offsim(&clang.0),
            "the compiler {} is offsim itself; set {OVERRIDE} to a real clang",
            clang.0.display()
        );
        Ok(clang)
    }

    fn choose() -> Result<Self> {
        if let Some(chosen) = std::env::var_os(OVERRIDE).filter(|chosen| !chosen.is_empty()) {
            return Ok(Self(chosen.into()));
        }
        let mut numbered = VERSIONS.rev().flat_map(|version| {
            [format!("clang-{version}"), format!("/usr/lib/llvm-{version}/bin/clang")]
        });
        let unnumbered = || locate("clang").map(Self).filter(Self::is_supported);
        (numbered.find_map(locate).map(Self).or_else(unnumbered))
            .with_context(|| format!("found no clang 19 to 22; {PACKAGES}, or set {OVERRIDE}"))
    }

    fn is_supported(&self) -> bool {
        let version = || {
            let output = self.command(Language::C).arg("-dumpversion").output().ok()?;
            String::from_utf8(output.stdout).ok()?.split('.').next()?.trim().parse().ok()
        };
        std::env::var_os(NESTED).is_some() || version().is_some_and(|v| VERSIONS.contains(&v))
    }

    pub fn command(&self, language: Language) -> Command {
        let mut command = Command::new(&self.0);
        command.env(NESTED, "1");
        if language == Language::Cxx {
            command.arg("--driver-mode=g++");
        }
        command
    }
}
