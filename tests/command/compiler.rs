//! `offsim cc` and `offsim c++` as a build system's compilers.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use offsim_instrument::hooks::SIGNATURE;
use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Clang, Scratch, root};
use crate::text;

const TWICE: &str = "int twice(int value) {
#pragma omp target map(value)
  value *= 2;
  return value;
}
";
const MAIN: &str = r#"#include <stdio.h>
int twice(int);
int main(void) { printf("%d\n", twice(21)); }
"#;

/// A folder with `twice.c` and `main.c`.
struct Project {
    scratch: Scratch,
    clang: PathBuf,
}

fn with_each_clang(test: impl Fn(&Project)) {
    [Clang::V22, Clang::V19].into_iter().for_each(|clang| test(&Project::new(clang)));
}

fn quietly(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
    assert!(output.status.success() && stderr.is_empty(), "{command:?}:\n{stdout}{stderr}");
    stdout
}

impl Project {
    fn new(clang: Clang) -> Self {
        let project =
            Self { scratch: Scratch::new(), clang: clang.host_only().get_program().into() };
        project.write("twice.c", TWICE);
        project.write("main.c", MAIN);
        fs::create_dir(project.scratch.path("temporary")).unwrap();
        project
    }

    fn write(&self, name: impl AsRef<Path>, contents: &str) {
        fs::write(self.scratch.path("").join(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.scratch.path(name)).unwrap()
    }

    fn command(&self, program: impl AsRef<OsStr>, arguments: &str) -> Command {
        let libraries = self.clang.parent().unwrap().with_file_name("lib");
        let mut command = Command::new(program);
        command.current_dir(self.scratch.path("")).args(arguments.split_whitespace());
        command.env("OFFSIM_CLANG", &self.clang).env("TMPDIR", self.scratch.path("temporary"));
        command.env("LIBRARY_PATH", &libraries).env("LD_LIBRARY_PATH", libraries);
        command.env("NO_COLOR", "1");
        command
    }

    fn offsim(&self, arguments: &str) -> Command {
        self.command(env!("CARGO_BIN_EXE_offsim"), arguments)
    }

    #[track_caller]
    fn cc(&self, arguments: &str) -> String {
        let stdout = quietly(&mut self.offsim(&format!("cc -Werror {arguments}")));
        assert_eq!(self.temporary_files(), 0);
        stdout
    }

    fn try_cc(&self, arguments: &str) -> (Option<i32>, String) {
        let Output { status, stderr, .. } =
            self.offsim(&format!("cc {arguments}")).output().unwrap();
        assert_eq!(self.temporary_files(), 0);
        (status.code(), text(&stderr))
    }

    fn temporary_files(&self) -> usize {
        self.scratch.path("temporary").read_dir().unwrap().count()
    }

    fn is_checked(&self, name: &str) -> bool {
        self.read(name).windows(SIGNATURE.len()).any(|bytes| bytes == SIGNATURE)
    }

    #[track_caller]
    fn assert_runs(&self, program: &str) {
        assert!(self.is_checked(program));
        let run = self.scratch.run([self.scratch.path(program)]);
        run.assert_clean();
        assert_eq!(run.stdout, "42\n");
    }
}

#[test]
fn objects_are_compiled_apart_and_linked_from_an_archive() {
    with_each_clang(|project| {
        project.cc("-O2 -c twice.c main.c");
        quietly(&mut project.command("ar", "rcs libtwice.a twice.o"));
        project.cc("main.o -L. -ltwice -o program");
        project.assert_runs("program");
    });
}

#[test]
fn a_shared_library_is_checked() {
    with_each_clang(|project| {
        project.cc("-shared -fPIC twice.c -Wl,--no-undefined -o libtwice.so");
        project.cc("main.c -L. -ltwice -Wl,-rpath,$ORIGIN -o program");
        assert!(project.is_checked("libtwice.so"));
        project.assert_runs("program");
    });
}

#[test]
fn options_that_change_the_jobs_keep_the_hooks() {
    with_each_clang(|project| {
        project.write("empty.S", ".section .note.GNU-stack,\"\",@progbits\n");
        for options in [
            "-O2 -flto",
            "-g0 -save-temps",
            "-gsplit-dwarf",
            "-fopenmp-targets=x86_64-pc-linux-gnu",
            "empty.S",
        ] {
            project.cc(&format!("{options} twice.c main.c -o program"));
            project.assert_runs("program");
        }
    });
}

#[test]
fn checked_objects_need_nothing_of_offsim() {
    with_each_clang(|project| {
        project.cc("-c twice.c");
        let link = "-fopenmp -fopenmp-targets=x86_64-unknown-linux-gnu twice.o main.c -o program";
        quietly(&mut project.command(&project.clang, link));
        assert!(project.is_checked("program"));
        assert_eq!(quietly(&mut project.command(project.scratch.path("program"), "")), "42\n");
    });
}

#[test]
fn the_tables_decide_which_accesses_reach_the_hook() {
    let expected = "\
side 0, 2 kernels
side 1, 0 kernels
store 4+4 3f800000
load 255+1 0
copy 512+8 from 0
wrote 600+4
device
load 8+8 0
store 20+4 ffffffff
load 129+4 0
writers 1 0
";
    with_each_clang(|project| {
        for level in ["-O0", "-O3"] {
            let source = root().join("tests/fixtures/watched_accesses.c");
            quietly(project.offsim("cc -rdynamic -o program").arg(level).arg(source));
            let mut program = project.command(project.scratch.path("program"), "");
            assert_eq!(
                quietly(program.env("OMP_TARGET_OFFLOAD", "mandatory")),
                expected,
                "{level}"
            );
        }
    });
}

#[test]
fn the_source_can_come_from_the_standard_input() {
    with_each_clang(|project| {
        project.write("input", &format!("#include \"main.c\"\n{TWICE}"));
        let input = File::open(project.scratch.path("input")).unwrap();
        quietly(project.offsim("cc -x c - -o program").stdin(input));
        project.assert_runs("program");
    });
}

#[test]
fn arguments_can_be_any_bytes_and_come_from_a_file() {
    with_each_clang(|project| {
        let name = OsStr::from_bytes(b"a \"$b\\ \xff.c");
        project.write(name, TWICE);
        project.write("flags", "main.c -fopenmp-targets=x86_64-pc-linux-gnu -o 'my program'");
        quietly(project.offsim("cc @flags").arg(name));
        project.assert_runs("my program");
    });
}

#[test]
fn what_makes_no_code_is_left_to_clang() {
    with_each_clang(|project| {
        for query in ["--version", "--help", "-dumpversion", "-print-resource-dir"] {
            assert_eq!(project.cc(query), quietly(&mut project.command(&project.clang, query)));
        }
        project.write("macro.c", "#ifdef _OPENMP\nwith_openmp\n#endif\n");
        assert_eq!(project.cc("-E -P macro.c").trim(), "with_openmp");
        assert_eq!(project.cc("-MM main.c"), "main.o: main.c\n");
        assert_eq!(project.cc("-fsyntax-only twice.c"), "");
    });
}

#[test]
fn side_outputs_name_the_source() {
    with_each_clang(|project| {
        project.cc("-c twice.c -MMD -MJ entry.json");
        assert_eq!(text(&project.read("twice.d")), "twice.o: twice.c\n");
        assert!(text(&project.read("entry.json")).contains(r#""file": "twice.c""#));
        assert!(project.cc("-S main.c -o -").contains("offsim.link.host"));
    });
}

#[test]
fn a_precompiled_header_serves_the_device_too() {
    with_each_clang(|project| {
        project.write("factor.h", "enum { FACTOR = 2 };\n");
        project.write("twice.c", &TWICE.replace('2', "FACTOR"));
        project.cc("-x c-header factor.h -o factor.pch");
        project.cc("-include-pch factor.pch twice.c main.c -o program");
        project.assert_runs("program");
    });
}

#[test]
fn flags_that_rule_offloading_out_still_build() {
    with_each_clang(|project| {
        project.cc("-fno-openmp twice.c main.c -o program");
        assert!(project.is_checked("program"));
        assert_eq!(quietly(&mut project.command(project.scratch.path("program"), "")), "42\n");
        project.cc("-m32 -c twice.c");
        assert!(!project.is_checked("twice.o"));
    });
}

#[test]
fn hooks_cause_no_warning_and_no_missing_symbol() {
    with_each_clang(|project| {
        let steps = "p[i] += p[i + 1];".repeat(8);
        let source = format!(
            "inline void never_defined(int *p, int i) {{ {steps} }}
void scale(int *p, int n) {{
#pragma omp simd
  for (int i = 0; i < n; i++) p[i] *= 2;
  never_defined(p, n), never_defined(p, 2 * n);
}}"
        );
        project.write("loop.c", &source);
        project.cc("-O2 loop.c twice.c main.c -o program");
        project.assert_runs("program");
    });
}

#[test]
fn each_diagnostic_comes_once_and_other_sources_still_build() {
    with_each_clang(|project| {
        project.write("wrong.c", "int f(void) { return undeclared; }\n");
        project.write("sloppy.c", "void g(void) { int unused; }\n");
        let (status, stderr) = project.try_cc("-Wall -c wrong.c sloppy.c -lm");
        assert_eq!(status, Some(1));
        for message in ["undeclared identifier", "unused variable", "'linker' input unused"] {
            assert_eq!(stderr.matches(message).count(), 1, "{stderr}");
        }
        assert!(!stderr.contains("version") && !stderr.contains("offsim"), "{stderr}");
        assert!(project.is_checked("sloppy.o") && !project.scratch.path("wrong.o").exists());
    });
}

#[test]
fn the_driver_and_the_linker_can_fail() {
    with_each_clang(|project| {
        for (arguments, message) in [
            ("--no-such-option main.c", "'--no-such-option'"),
            ("absent.c", "no such file or directory: 'absent.c'"),
            ("main.c", "undefined reference to `twice'"),
        ] {
            let (status, stderr) = project.try_cc(arguments);
            assert_eq!((status, stderr.matches(message).count()), (Some(1), 1), "{stderr}");
        }
        assert!(!project.scratch.path("a.out").exists());
    });
}

#[test]
fn a_signal_leaves_no_temporary_file() {
    let project = Project::new(Clang::V22);
    let mut child = project.offsim("cc -x c -c -").stdin(Stdio::piped()).spawn().unwrap();
    let _open_input = child.stdin.take();
    while project.temporary_files() == 0 {
        std::thread::sleep(Duration::from_millis(10));
    }
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(128 + libc::SIGTERM));
    assert_eq!(project.temporary_files(), 0);
}

#[test]
fn offsim_is_refused_as_its_own_compiler() {
    let (project, offsim) = (Project::new(Clang::V22), env!("CARGO_BIN_EXE_offsim"));
    let script = project.scratch.path("clang");
    project.write("script", &format!("#!/bin/sh\nexec '{offsim}' cc \"$@\"\n"));
    // Another test's child could inherit the script open for writing, if this process wrote it.
    quietly(&mut project.command("cp", "script clang"));
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    for compiler in [Path::new(offsim), &script] {
        let output = project.offsim("cc main.c").env("OFFSIM_CLANG", compiler).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert_eq!(text(&output.stderr).matches("is offsim itself").count(), 1);
    }
}

#[test]
fn cmake_builds_c_and_cxx_with_it() {
    with_each_clang(|project| {
        project.write(
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.16)
project(example C CXX)
find_package(OpenMP REQUIRED)
add_library(twice STATIC twice.c)
add_executable(program main.cpp)
target_precompile_headers(program PRIVATE answer.h)
target_link_libraries(program twice OpenMP::OpenMP_CXX)
",
        );
        project.write("answer.h", "#include <cstdio>\nstruct Answer { int half; };\n");
        project.write(
            "main.cpp",
            r#"extern "C" int twice(int);
int main() try { throw Answer{21}; } catch (Answer answer) { std::printf("%d\n", twice(answer.half)); }
"#,
        );
        let offsim = env!("CARGO_BIN_EXE_offsim");
        let mut configure = project.command("cmake", "-B build -DCMAKE_BUILD_TYPE=Release");
        quietly(configure.env("CC", format!("{offsim} cc")).env("CXX", format!("{offsim} c++")));
        quietly(&mut project.command("cmake", "--build build"));
        project.assert_runs("build/program");
    });
}
