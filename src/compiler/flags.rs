//! The flags that go before the user's.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use anstream::{AutoStream, ColorChoice};
use offsim_check::session::OFFLOAD_FLAGS;

use super::Language;

/// Clang would combine these with our target, or refuse the two together.
const OWN_TARGETS: [&str; 3] = ["-fopenmp-targets=", "--offload-targets=", "--offload-arch="];
/// A response file can name itself.
const DEEPEST_RESPONSE_FILE: u32 = 8;

/// Flang's own default is 3.1. Past its driver, which would warn of the version on every link.
const FORTRAN_VERSION: [&str; 2] = ["-Xflang", "-fopenmp-version=52"];

/// The user's arguments, with the words of their response files.
pub struct Given {
    language: Language,
    words: Vec<Vec<u8>>,
}

fn expand(argument: Vec<u8>, depth: u32, words: &mut Vec<Vec<u8>>) {
    let path = argument.strip_prefix(b"@").map(std::ffi::OsStr::from_bytes);
    // A pipe can be read only once, and that is for clang to do.
    let file = path.filter(|path| std::path::Path::new(path).is_file());
    match file.filter(|_| depth < DEEPEST_RESPONSE_FILE).and_then(|file| std::fs::read(file).ok()) {
        Some(text) => {
            shlex::bytes::Shlex::new(&text).for_each(|word| expand(word, depth + 1, words));
        }
        None => words.push(argument),
    }
}

impl Given {
    pub fn read(language: Language, arguments: &[OsString]) -> Self {
        let mut words = Vec::new();
        arguments.iter().for_each(|argument| expand(argument.as_bytes().into(), 0, &mut words));
        Self { language, words }
    }

    fn has(&self, flag: &str) -> bool {
        self.words.iter().any(|word| word == flag.as_bytes())
    }

    fn has_start(&self, start: &str) -> bool {
        self.words.iter().any(|word| word.starts_with(start.as_bytes()))
    }

    pub fn is_dry_run(&self) -> bool {
        self.has("-###")
    }

    pub fn is_verbose(&self) -> bool {
        self.has("-v") || self.has("--verbose")
    }

    /// Whether the driver itself writes an entry of a compilation database, unless given `-###`.
    pub fn has_database(&self) -> bool {
        self.has_start("-MJ")
    }

    /// The lists of flags to try, best first. With `-fno-openmp`, say, clang refuses a target.
    pub fn additions(&self) -> Vec<Vec<&'static str>> {
        let has_targets = OWN_TARGETS.iter().any(|own| self.has_start(own));
        let [openmp, _] = OFFLOAD_FLAGS;
        let choices: [&[_]; 3] = [&OFFLOAD_FLAGS, &[openmp], &[]];
        // Clang would look at the file in which we collect its answer, and not at the terminal.
        let color: &[_] = match AutoStream::choice(&std::io::stderr()) {
            ColorChoice::Never => &[],
            _ => &["-fcolor-diagnostics"],
        };
        let version: &[_] =
            if self.has_start("-fopenmp-version=") { &[] } else { &FORTRAN_VERSION };
        let quietly = |flags: &&[&'static str]| match self.language {
            Language::Fortran => [&["-Qunused-arguments", "-g"], *flags, version, color].concat(),
            _ => [
                &["--start-no-unused-arguments", "-g"],
                *flags,
                color,
                &["--end-no-unused-arguments"],
            ]
            .concat(),
        };
        choices[usize::from(has_targets)..].iter().map(quietly).collect()
    }
}
