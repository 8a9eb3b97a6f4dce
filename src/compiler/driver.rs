//! Finds the compiler.

use std::ffi::OsStr;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::Language;

/// Set for the compiler, which may be a script that leads back here.
const NESTED: &str = "OFFSIM_COMPILING";

/// Clang or flang.
pub struct Family {
    pub name: &'static str,
    /// The environment variable that names one.
    pub variable: &'static str,
    versions: RangeInclusive<u32>,
    packages: &'static str,
}

const CLANG: Family = Family {
    name: "clang",
    variable: "OFFSIM_CLANG",
    versions: 19..=22,
    packages: "clang-22 clang-tools-22 llvm-22 libomp-22-dev liboffload-22-dev",
};
const FLANG: Family = Family {
    name: "flang",
    variable: "OFFSIM_FLANG",
    versions: 22..=22,
    packages: "flang-22 clang-22 clang-tools-22 llvm-22 libomp-22-dev liboffload-22-dev",
};

impl Family {
    pub fn of(language: Language) -> &'static Self {
        if language == Language::Fortran { &FLANG } else { &CLANG }
    }

    pub fn how_to_install(&self) -> String {
        format!("on Debian, install {}", self.packages)
    }

    fn wanted(&self) -> String {
        match self.versions.clone().into_inner() {
            (oldest, newest) if oldest == newest => format!("{} {newest}", self.name),
            (oldest, newest) => format!("{} {oldest} to {newest}", self.name),
        }
    }
}

/// A compiler's command.
pub struct Driver {
    program: PathBuf,
    language: Language,
}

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

impl Driver {
    pub fn find(language: Language) -> Result<Self> {
        let (driver, Family { name, variable, .. }) =
            (Self::choose(language)?, Family::of(language));
        ensure!(
            std::env::var_os(NESTED).is_none() && !is_offsim(&driver.program),
            "the compiler {} is offsim itself; set {variable} to a real {name}",
            driver.program.display()
        );
        // An older flang counts a loop's iterations differently, and would lose one in silence.
        if let Some(version) = (language == Language::Fortran).then(|| driver.version()).flatten() {
            ensure!(
                FLANG.versions.contains(&version),
                "{} is version {version}, and kernels need {}; {}",
                driver.program.display(),
                FLANG.wanted(),
                FLANG.how_to_install()
            );
        }
        Ok(driver)
    }

    fn choose(language: Language) -> Result<Self> {
        let family @ Family { name, variable, .. } = Family::of(language);
        let at = |program| Self { program, language };
        if let Some(chosen) = std::env::var_os(variable).filter(|chosen| !chosen.is_empty()) {
            ensure!(
                locate(&chosen).is_some(),
                "{variable} names {}, which is not there",
                chosen.display()
            );
            return Ok(at(chosen.into()));
        }
        let mut numbered = family.versions.clone().rev().flat_map(|version| {
            [format!("{name}-{version}"), format!("/usr/lib/llvm-{version}/bin/{name}")]
        });
        let unnumbered = || locate(name).map(at).filter(Self::is_supported);
        numbered.find_map(locate).map(at).or_else(unnumbered).with_context(|| {
            format!("found no {}; {}, or set {variable}", family.wanted(), family.how_to_install())
        })
    }

    pub fn program(&self) -> &Path {
        &self.program
    }

    pub fn version(&self) -> Option<u32> {
        let output = self.command().arg("-dumpversion").output().ok()?;
        String::from_utf8(output.stdout).ok()?.split('.').next()?.trim().parse().ok()
    }

    fn is_supported(&self) -> bool {
        std::env::var_os(NESTED).is_some()
            || self.version().is_some_and(|it| Family::of(self.language).versions.contains(&it))
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.env(NESTED, "1");
        if self.language == Language::Cxx {
            command.arg("--driver-mode=g++");
        }
        command
    }
}
