//! Builds a C or C++ source file for the simulated device.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use offsim_check::session::OFFLOAD_FLAGS;

const OVERRIDE: &str = "OFFSIM_CLANG";
const VERSIONS: std::ops::RangeInclusive<u32> = 19..=22;
const PACKAGES: &str =
    "on Debian, install clang-22 clang-tools-22 llvm-22 libomp-22-dev liboffload-22-dev";

/// The language of a source file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    C,
    Cxx,
}

impl Language {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "c" => Some(Self::C),
            "cc" | "cpp" | "cxx" | "c++" | "C" => Some(Self::Cxx),
            _ => None,
        }
    }
}

fn major_version(compiler: &OsStr) -> Option<u32> {
    let output = Command::new(compiler).arg("-dumpversion").output().ok()?;
    String::from_utf8(output.stdout).ok()?.split('.').next()?.trim().parse().ok()
}

fn find_clang() -> Result<OsString> {
    if let Some(chosen) = std::env::var_os(OVERRIDE) {
        return Ok(chosen);
    }
    let numbered = VERSIONS.rev().flat_map(|version| {
        [format!("clang-{version}"), format!("/usr/lib/llvm-{version}/bin/clang")]
    });
    let mut candidates = numbered.chain(["clang".into()]).map(OsString::from);
    candidates
        .find(|compiler| major_version(compiler).is_some_and(|version| VERSIONS.contains(&version)))
        .with_context(|| format!("found no clang 19 to 22; {PACKAGES}, or set {OVERRIDE}"))
}

/// Builds `source` into `program`. The compiler's own messages go to the user.
pub fn build(source: &Path, language: Language, flags: &[OsString], program: &Path) -> Result<()> {
    std::fs::metadata(source).with_context(|| format!("cannot read {}", source.display()))?;
    let clang = find_clang()?;
    let mut command = Command::new(&clang);
    if language == Language::Cxx {
        command.arg("--driver-mode=g++");
    }
    command
        .args(OFFLOAD_FLAGS)
        .args(["-O1", "-g"])
        .arg(source)
        .args(flags)
        .args(["-lm", "-o"])
        .arg(program);
    let status = command
        .stdin(Stdio::null())
        .status()
        .with_context(|| format!("cannot run {}", clang.display()))?;
    if !status.success() {
        bail!("{} does not build; if clang lacks OpenMP offloading: {PACKAGES}", source.display());
    }
    Ok(())
}
