//! One command of the compiler's driver.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use offsim_instrument::hooks::Side;

/// The actions of `clang -cc1` and `flang -fc1` that generate code.
const GENERATING: [&str; 4] = ["-emit-obj", "-S", "-emit-llvm", "-emit-llvm-bc"];
/// These would lose the names that the pass goes by, list the uses that it adds to, or be done twice.
const NOT_FOR_FRONT_END: [&str; 4] =
    ["-discard-value-names", "-emit-llvm-uselists", "-fembed-offload-object=", "-fembed-bitcode"];
/// These have a value, and name a file that the front end has written, or has read.
const NOT_FOR_BACK_END: [&str; 4] = [
    "-dependency-file",
    "-serialize-diagnostic-file",
    "-header-include-file",
    "-fopenmp-host-ir-file-path",
];
/// Hooks stop the vectorizer, and the front end has complained of the options already.
const QUIET_BACK_END: [&str; 2] = ["-Wno-pass-failed", "-Wno-unknown-warning-option"];
/// Flang has no switch for LLVM's passes. Its own must run, even for `-O0`: they turn `sum` and
/// array assignments into loops, which then get hooks.
const FLANG_WITHOUT_PASSES: [&str; 6] =
    ["-emit-llvm", "-O1", "-mllvm", "-opt-bisect-limit=0", "-mllvm", "-opt-bisect-verbose=false"];
const STDIN_BY_NAME: &str = "/dev/stdin";

#[derive(Clone)]
pub struct Job {
    program: OsString,
    arguments: Vec<OsString>,
}

impl Job {
    pub fn new(mut words: Vec<OsString>) -> Option<Self> {
        (!words.is_empty()).then(|| Self { program: words.remove(0), arguments: words })
    }

    fn has(&self, flag: &str) -> bool {
        self.arguments.iter().any(|argument| argument == flag)
    }

    fn value_index(&self, flag: &str) -> Option<usize> {
        let index = self.arguments.iter().rposition(|argument| argument == flag)? + 1;
        (index < self.arguments.len()).then_some(index)
    }

    fn value(&self, flag: &str) -> Option<&OsStr> {
        Some(&self.arguments[self.value_index(flag)?])
    }

    fn set(&mut self, flag: &str, value: impl Into<OsString>) {
        if let Some(index) = self.value_index(flag) {
            self.arguments[index] = value.into();
        }
    }

    /// With its value, wherever it is.
    fn remove(&mut self, flag: &str) {
        while let Some(index) = self.value_index(flag) {
            self.arguments.drain(index - 1..=index);
        }
    }

    fn set_input(&mut self, input: impl Into<OsString>) {
        self.arguments.pop();
        self.arguments.push(input.into());
    }

    pub fn is_flang(&self) -> bool {
        self.has("-fc1")
    }

    /// Whether it is a part of clang or flang, and no linker or other tool.
    pub fn is_compiler(&self) -> bool {
        self.has("-cc1") || self.has("-cc1as") || self.is_flang()
    }

    fn has_x86_64(&self, flag: &str) -> bool {
        let triple = self.value(flag).and_then(OsStr::to_str).unwrap_or_default();
        triple.starts_with("x86_64-") && triple.contains("linux") && !triple.ends_with("x32")
    }

    fn generates_x86_64(&self) -> bool {
        (self.has("-cc1") || self.is_flang())
            && GENERATING.iter().any(|action| self.has(action))
            && self.has_x86_64("-triple")
    }

    /// Whether it works on the simulated device's code.
    pub fn is_for_device(&self) -> bool {
        self.has("-fopenmp-is-target-device") && self.has_x86_64("-triple")
    }

    /// Whether it is for the simulated device, but the host is another kind of machine.
    pub fn is_mismatched(&self) -> bool {
        self.is_for_device() && !self.is_flang() && !self.has_x86_64("-aux-triple")
    }

    /// Where the code runs, if this job compiles source that gets hooks.
    pub fn side(&self) -> Option<Side> {
        let side = if self.is_for_device() { Side::Device } else { Side::Host };
        (self.generates_x86_64() && self.value("-x")? != "ir").then_some(side)
    }

    /// The device's split debug information would go to the same file as the host's.
    pub fn keep_debug_information(&mut self) {
        self.remove("-split-dwarf-file");
        self.remove("-split-dwarf-output");
    }

    /// A command that describes its precompiled header, if it has one.
    pub fn describe_precompiled_header(&self) -> Option<Command> {
        let mut command = Command::new(&self.program);
        command.args(["-cc1", "-module-file-info", "-x", "precompiled-header"]);
        command.arg(self.value("-include-pch")?);
        Some(command)
    }

    pub fn replace_precompiled_header(&mut self, source: &OsStr) {
        if let Some(index) = self.value_index("-include-pch") {
            self.arguments.splice(index - 1..=index, ["-include".into(), source.into()]);
        }
    }

    /// Reads the standard input by a name, but still finds headers in the current folder.
    pub fn name_stdin(&mut self) {
        self.arguments.splice(1..1, ["-iquote", "."].map(OsString::from));
        self.set_input(STDIN_BY_NAME);
    }

    /// Of a job of the compiler's own.
    pub fn input(&self) -> &Path {
        Path::new(self.arguments.last().map_or(OsStr::new(""), OsString::as_os_str))
    }

    pub fn reads_stdin(&self) -> bool {
        self.is_compiler() && (self.input() == "-" || self.input() == STDIN_BY_NAME)
    }

    pub fn output(&self) -> Option<&Path> {
        self.value("-o").filter(|&output| output != "-").map(Path::new)
    }

    /// Whether an argument is this file, or gives it as the value of an option.
    pub fn uses(&self, file: &Path) -> bool {
        let file = file.as_os_str().as_bytes();
        let assigned = [b"=", file].concat();
        self.arguments.iter().map(|argument| argument.as_bytes()).any(|argument| {
            argument == file || argument.windows(assigned.len()).any(|part| part == assigned)
        })
    }

    /// The half that writes the unoptimized IR to `ir`, as text.
    pub fn front_end(&self, ir: &Path) -> Self {
        let mut job = self.clone();
        job.arguments.retain(|argument| {
            !NOT_FOR_FRONT_END.iter().any(|flag| argument.as_bytes().starts_with(flag.as_bytes()))
                && !GENERATING.iter().any(|action| argument == action)
        });
        if self.is_flang() {
            job.arguments.retain(|argument| argument != "-O0");
            job.arguments.splice(1..1, FLANG_WITHOUT_PASSES.map(OsString::from));
        } else {
            job.arguments.splice(1..1, ["-emit-llvm", "-disable-llvm-passes"].map(OsString::from));
        }
        job.set("-o", ir);
        job
    }

    /// The half that does the rest, starting from `ir`.
    pub fn back_end(&self, ir: &Path) -> Self {
        let mut job = self.clone();
        NOT_FOR_BACK_END.iter().for_each(|flag| job.remove(flag));
        job.arguments.retain(|argument| argument != "-v" && argument != "-discard-value-names");
        job.set("-x", "ir");
        job.set_input(ir);
        job
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments);
        let reads_ir = self.value("-x").is_some_and(|language| language == "ir");
        if reads_ir && self.generates_x86_64() && !self.is_flang() {
            command.args(QUIET_BACK_END);
        }
        command
    }

    pub fn name(&self) -> &Path {
        Path::new(Path::new(&self.program).file_name().unwrap_or_default())
    }

    /// As `clang -v` prints it, which is how CMake learns of the implicit libraries.
    pub fn line(&self) -> Vec<u8> {
        let mut line = Vec::new();
        for (index, word) in std::iter::once(&self.program).chain(&self.arguments).enumerate() {
            let word = word.as_bytes();
            let is_plain = index > 0 && !word.iter().any(|byte| b" \"\\$".contains(byte));
            let quote: &[u8] = if is_plain { b"" } else { b"\"" };
            line.push(b' ');
            line.extend(quote);
            for &byte in word {
                line.extend(b"\"\\$".contains(&byte).then_some(b'\\'));
                line.push(byte);
            }
            line.extend(quote);
        }
        line.push(b'\n');
        line
    }
}
