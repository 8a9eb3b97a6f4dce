//! Opens what a specification names, with the options that all three commands have.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use offsim_conformance::subject::library::{self, Launcher, Library};
use offsim_conformance::subject::{Direct, Hardware, Simulated};
use offsim_conformance::{Entrant, Known, Spec};

use crate::text_file;

const DEFAULT_TIMEOUT: u64 = 10;

#[derive(clap::Args)]
pub struct SubjectOptions {
    /// Leaves out the operations that a file of known differences names
    #[arg(long, value_name = "FILE.toml")]
    known: Option<PathBuf>,
    /// An operation of `lib:PATH` that takes longer has hung
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_TIMEOUT, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,
}

impl SubjectOptions {
    pub fn open(&self, spec: &Spec) -> Result<Entrant> {
        Ok(match spec {
            Spec::Simulated(profile) => {
                Entrant::Live(Box::new(Direct::new(Simulated(profile.clone()))))
            }
            Spec::Gpus(ids) => Entrant::Live(Box::new(Direct::new(Hardware::new(ids)?))),
            Spec::Recording(path) => {
                Entrant::Recorded(text_file::read(path, text_file::LARGE, str::parse)?)
            }
            Spec::Library(path) => {
                let program =
                    std::env::current_exe().context("cannot find offsim's own executable")?;
                let launcher = Launcher { program, timeout: Duration::from_secs(self.timeout) };
                Entrant::Live(Box::new(Library::open(path, launcher)?))
            }
        })
    }

    pub fn known_path(&self) -> Option<&Path> {
        self.known.as_deref()
    }

    pub fn known(&self) -> Result<Known> {
        self.known.as_deref().map_or(Ok(Known::default()), |path| {
            text_file::read(path, text_file::SMALL, str::parse)
        })
    }

    /// The shell command that runs a saved scenario as this run did.
    pub fn replay_command(&self, scenario: &Path, device: &str) -> String {
        let program = std::env::args_os().next().unwrap_or("offsim".into());
        let mut words: Vec<OsString> =
            vec![program, "replay".into(), scenario.into(), "--device".into(), device.into()];
        words.extend(self.known.iter().flat_map(|path| ["--known".into(), path.into()]));
        if self.timeout != DEFAULT_TIMEOUT {
            words.extend(["--timeout".into(), self.timeout.to_string().into()]);
        }
        let line = shlex::bytes::try_join(words.iter().map(|word| word.as_bytes()));
        String::from_utf8_lossy(&line.unwrap_or_default()).into_owned()
    }
}

#[derive(clap::Args)]
pub struct ServeOptions {
    #[arg(allow_hyphen_values = true)]
    library: PathBuf,
}

/// Gives the exit status.
pub fn serve(options: &ServeOptions) -> Result<u8> {
    // SAFETY: the user has named the library, and only offsim itself gives this command.
    unsafe { library::serve(&options.library) }.context("cannot talk to the parent process")?;
    Ok(0)
}
