//! Builds the source file that `offsim run` is given.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::driver::{Driver, Family};

/// The language of a source file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    C,
    Cxx,
    Fortran,
}

impl Language {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "c" => Some(Self::C),
            "cc" | "cpp" | "cxx" | "c++" | "C" => Some(Self::Cxx),
            "f" | "for" | "f90" | "f95" | "f03" | "f08" | "f18" | "F" | "FOR" | "F90" | "F95"
            | "F03" | "F08" | "F18" => Some(Self::Fortran),
            _ => None,
        }
    }

    fn subcommand(self) -> &'static str {
        match self {
            Self::C => "cc",
            Self::Cxx => "c++",
            Self::Fortran => "fortran",
        }
    }
}

/// Builds `source` into `program`. The compiler's own messages go to the user.
pub fn build(source: &Path, language: Language, flags: &[OsString], program: &Path) -> Result<()> {
    std::fs::metadata(source).with_context(|| format!("cannot read {}", source.display()))?;
    Driver::find(language)?;
    // In a process of its own, since compiling takes over the signals and the children.
    let mut command = crate::offsim([language.subcommand()])?;
    if let Some(folder) = program.parent().filter(|_| language == Language::Fortran) {
        command.arg("-module-dir").arg(folder);
    }
    // Or ld would spend half a second on libLLVM, which LLVM's libomptarget needs.
    command.arg("-Wl,--allow-shlib-undefined");
    command.arg("-O1").arg(source).args(flags).args(["-lm", "-o"]).arg(program);
    if !command.status().context("cannot run the compiler")?.success() {
        let family = Family::of(language);
        let (name, help) = (family.name, family.how_to_install());
        bail!("{} does not build; if {name} lacks OpenMP offloading: {help}", source.display());
    }
    Ok(())
}
