//! Builds programs and runs them under the real command.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;

use offsim_check::report::Report;
use offsim_check::session::OFFLOAD_FLAGS;
use tempfile::TempDir;

/// Otherwise ld reads all of libLLVM, which libomptarget needs. That is half of a small build's time.
const LINK_QUICKLY: &str = "-Wl,--allow-shlib-undefined";

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clang {
    V19 = 19,
    V22 = 22,
}

impl Clang {
    /// The compiler, and the flags that every test wants.
    fn with_flags(self) -> (PathBuf, Vec<OsString>) {
        let prefix = match self {
            Self::V19 => root().join("target/clang-19/usr/lib/llvm-19"),
            Self::V22 => PathBuf::from("/usr/lib/llvm-22"),
        };
        let compiler = prefix.join("bin/clang");
        assert!(
            compiler.exists(),
            "{} is missing: `./dev setup` installs clang 22 and unpacks clang 19",
            compiler.display()
        );
        let libraries = prefix.join("lib");
        let flags =
            ["-fopenmp", "-O1", "-g", "-w", "-Itests/programs", "-L", libraries.to_str().unwrap()];
        (compiler, flags.into_iter().chain([LINK_QUICKLY]).map(OsString::from).collect())
    }

    /// The compiler with OpenMP on, and no offloading.
    pub fn host_only(self) -> Command {
        let (compiler, flags) = self.with_flags();
        let mut command = Command::new(compiler);
        command.current_dir(root()).args(flags);
        command
    }

    /// `offsim cc` or `offsim c++`.
    pub fn checked(self, subcommand: &str) -> Command {
        let (compiler, flags) = self.with_flags();
        let mut command = Command::new(env!("CARGO_BIN_EXE_offsim"));
        command.current_dir(root()).env("OFFSIM_CLANG", compiler).arg(subcommand).args(flags);
        command
    }

    pub fn command(self) -> Command {
        let mut command = self.host_only();
        command.args(OFFLOAD_FLAGS);
        command
    }
}

/// `offsim fortran`, which leaves its modules in `scratch`.
pub fn fortran(scratch: &Scratch) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_offsim"));
    command
        .current_dir(root())
        .args(["fortran", LINK_QUICKLY, "-module-dir"])
        .arg(scratch.path(""));
    command
}

/// A folder for one test's files. While it exists, a watchdog turns a hang into a failure.
pub struct Scratch {
    folder: TempDir,
    _calls_off_watchdog: Sender<()>,
}

impl Scratch {
    pub fn new() -> Self {
        let (folder, (sender, receiver)) = (tempfile::tempdir().unwrap(), channel());
        let path = folder.path().to_owned();
        std::thread::spawn(move || {
            if receiver.recv_timeout(Duration::from_secs(240)) == Err(RecvTimeoutError::Timeout) {
                // Not `eprintln`, whose text the test harness would keep.
                let _ = writeln!(std::io::stderr(), "the test that uses {} hangs", path.display());
                std::process::exit(1);
            }
        });
        Self { folder, _calls_off_watchdog: sender }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Runs a compiler that has all its arguments but the output.
    pub fn build(&self, compiler: &mut Command, name: &str) -> PathBuf {
        let output = compiler.arg("-o").arg(self.path(name)).output();
        let output = output.unwrap_or_else(|error| {
            panic!("{compiler:?}: {error}; `./dev setup` installs the compilers")
        });
        assert!(
            output.status.success(),
            "{compiler:?}:\n{}",
            String::from_utf8_lossy(&output.stderr)
        );
        self.path(name)
    }

    /// `offsim run`, with a report.
    pub fn offsim(&self) -> Command {
        let mut command = self.command();
        command.current_dir(root()).args(["run", "--report"]).arg(self.path("report.json"));
        command
    }

    /// `offsim`, with none of the caller's OpenMP settings.
    pub fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_offsim"));
        command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")).env("NO_COLOR", "1");
        // The tests are the same on a machine that has a GPU.
        command.env("CUDA_VISIBLE_DEVICES", "").env("ROCR_VISIBLE_DEVICES", "");
        for (name, _) in std::env::vars_os() {
            if ["OMP_", "KMP_", "LIBOMP", "HSA_"]
                .iter()
                .any(|prefix| name.to_string_lossy().starts_with(prefix))
            {
                command.env_remove(name);
            }
        }
        command
    }

    pub fn finish(&self, output: Output) -> Run {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
        let report = std::fs::read(self.path("report.json"))
            .unwrap_or_else(|_| panic!("no report:\n{stderr}"));
        Run {
            status: output.status.code().unwrap(),
            stdout,
            stderr,
            report: serde_json::from_slice(&report).unwrap(),
        }
    }

    pub fn run<T: AsRef<OsStr>>(&self, arguments: impl IntoIterator<Item = T>) -> Run {
        self.finish(self.offsim().args(arguments).output().unwrap())
    }
}

#[derive(Debug)]
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    pub report: Report,
}

impl Run {
    #[track_caller]
    pub fn assert_clean(&self) {
        assert!(
            self.status == 0 && self.stderr.is_empty() && self.report.findings.is_empty(),
            "exit {}\n{}{}",
            self.status,
            self.stdout,
            self.stderr
        );
    }

    /// The kind and line of the first finding.
    pub fn first_finding(&self) -> Option<(String, Option<u32>)> {
        self.report.findings.first().map(|finding| (finding.kind.to_string(), finding.place.line))
    }
}

/// The line of `source` that holds `marker`.
pub fn line_of(source: impl AsRef<Path>, marker: &str) -> Option<u32> {
    let text = std::fs::read_to_string(root().join(source)).unwrap();
    (1..).zip(text.lines()).find_map(|(number, line)| line.contains(marker).then_some(number))
}
