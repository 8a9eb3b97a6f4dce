//! Offload code in shared libraries, and the libraries that kernels use.

use std::path::{Path, PathBuf};
use std::process::Command;

use object::{Object, ObjectSymbol};
use offsim_check::session::LIBRARY_FILE;

use crate::support::{Clang, Scratch, line_of, root};
use crate::{SCENARIOS_SOURCE, assert_refused};

const PLUGIN: &str = "tests/fixtures/plugin.c";
const LINKED: &str = "tests/fixtures/linked_libraries.c";

fn plugin(scratch: &Scratch, clang: Clang, flags: &[&str]) -> PathBuf {
    scratch.build(clang.command().args([PLUGIN, "-shared", "-fPIC"]).args(flags), "libplugin.so")
}

fn plugin_host(scratch: &Scratch) -> PathBuf {
    scratch.build(Command::new("gcc").arg(root().join("tests/fixtures/plugin_host.c")), "host")
}

#[test]
fn a_library_starts_afresh_each_time_it_is_loaded() {
    for (clang, flags) in [(Clang::V22, &[][..]), (Clang::V19, &[]), (Clang::V22, &["-DUNIFIED"])] {
        let scratch = Scratch::new();
        let run = scratch.run([plugin_host(&scratch), plugin(&scratch, clang, flags)]);
        run.assert_clean();
        assert_eq!(run.stdout, "started at 11\nthen 12\n".repeat(3), "{clang:?} {flags:?}");
    }
}

#[test]
fn threads_load_and_unload_libraries_side_by_side() {
    for flags in [&[][..], &["-DUNIFIED"]] {
        let scratch = Scratch::new();
        let (first, second) = (plugin(&scratch, Clang::V22, flags), scratch.path("libsecond.so"));
        std::fs::copy(&first, &second).unwrap();
        let host =
            scratch.build(Clang::V22.host_only().arg("tests/fixtures/plugin_threads.c"), "host");
        scratch.run([host, first, second]).assert_clean();
    }
}

/// The test above meets this deadlock only once in many runs.
#[test]
fn waiting_for_one_of_our_locks_cannot_take_the_loaders() {
    let bytes = std::fs::read(Path::new(env!("OUT_DIR")).join(LIBRARY_FILE)).unwrap();
    let library = object::File::parse(&*bytes).unwrap();
    let names: Vec<_> = library.dynamic_symbols().map(|symbol| symbol.name().unwrap()).collect();
    assert!(names.contains(&"pthread_key_create") && !names.contains(&"__cxa_thread_atexit_impl"));
}

#[test]
fn a_fault_in_a_reloaded_library_has_its_line() {
    let scratch = Scratch::new();
    let run =
        scratch.run([plugin_host(&scratch), plugin(&scratch, Clang::V22, &[]), "fault".into()]);
    assert_eq!(
        run.first_finding(),
        Some(("host-memory-on-device".into(), line_of(PLUGIN, "<- faults")))
    );
}

/// The program finds all three libraries only through its own run path.
fn linked_program(scratch: &Scratch, plugin_clang: Clang, plugin_flags: &[&str]) -> PathBuf {
    plugin(scratch, plugin_clang, plugin_flags);
    let library = |define: &str, name: &str, needs: &[&str]| {
        let mut gcc = Command::new("gcc");
        gcc.arg(root().join(LINKED)).args([
            define,
            "-shared",
            "-fPIC",
            &format!("-Wl,-soname,{name}"),
            "-L",
        ]);
        scratch.build(gcc.arg(scratch.path("")).args(needs), name);
    };
    library("-DINNER", "libinner.so", &[]);
    library("-DOUTER", "libouter.so", &["-linner"]);
    let mut clang = Clang::V22.command();
    clang.args([
        LINKED,
        "-lplugin",
        "-louter",
        "-Wl,--disable-new-dtags,-rpath,$ORIGIN:/usr/lib/llvm-19/lib",
        "-L",
    ]);
    scratch.build(clang.arg(scratch.path("")).arg("-linner"), "program")
}

#[test]
fn a_device_loads_only_the_libraries_that_kernels_use_from_where_the_host_has_them() {
    let variants = [
        (Clang::V22, &[][..], "started at 11\nresult 50\n"),
        (Clang::V19, &["-DNO_CONSTRUCTOR"], "result 46\n"),
    ];
    for (clang, flags, output) in variants {
        let scratch = Scratch::new();
        let run = scratch.run([linked_program(&scratch, clang, flags)]);
        assert_eq!((run.status, &*run.stdout), (0, output));
        assert!(
            run.stderr.lines().count() == 1 && run.stderr.contains("host code from libouter.so"),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn a_late_demand_for_unified_memory_is_refused() {
    let scratch = Scratch::new();
    let discrete =
        scratch.build(Clang::V22.command().args([PLUGIN, "-shared", "-fPIC"]), "libfirst.so");
    let mut gcc = Command::new("gcc");
    let host = scratch.build(
        gcc.arg(root().join("tests/fixtures/plugin_host.c"))
            .arg("-Wl,--no-as-needed")
            .arg(discrete),
        "host",
    );
    assert_refused(
        &scratch.run([host, plugin(&scratch, Clang::V22, &["-DUNIFIED"])]),
        "requires unified_shared_memory",
    );
}

#[test]
fn llvms_library_is_not_loaded_even_from_a_run_path() {
    for clang in [Clang::V22, Clang::V19] {
        let scratch = Scratch::new();
        let run_path = format!("-Wl,--disable-new-dtags,-rpath,/usr/lib/llvm-{}/lib", clang as u32);
        let program = scratch.build(clang.command().args([SCENARIOS_SOURCE, &run_path]), "program");
        scratch.run([program, "runtimes_loaded".into()]).assert_clean();
    }
}

#[test]
fn the_routines_work_with_no_image_at_all() {
    let scratch = Scratch::new();
    let program = scratch.build(
        Clang::V22.host_only().args(["tests/programs/pass/copies.c", "-lomptarget"]),
        "program",
    );
    let run = scratch.run([program]);
    assert_eq!((run.status, run.first_finding()), (0, None));
    assert!(run.stderr.contains("has no device image"), "{}", run.stderr);
}
