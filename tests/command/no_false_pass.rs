//! A run that checked nothing must not look like one that found nothing.

use std::path::{Path, PathBuf};
use std::process::Command;

use offsim_check::session::OFFLOAD_FLAGS;

use crate::support::{Clang, Scratch, root};
use crate::{assert_refused, scenario, scenarios};

const ONE_REGION: &str = "tests/fixtures/one_region.c";

fn assert_refused_unless_allowed(scratch: &Scratch, program: &Path, reason: &str) {
    let run = scratch.run([program]);
    assert_refused(&run, reason);
    assert!(run.stderr.contains(&OFFLOAD_FLAGS.join(" ")), "{}", run.stderr);

    let run = scratch.run(["--allow-host-fallback".as_ref(), program]);
    run.assert_clean();
    assert_eq!(run.stdout, "2\n");
}

fn built_by_gcc(scratch: &Scratch) -> PathBuf {
    scratch.build(
        Command::new("gcc").args(["-fopenmp", "-foffload=disable"]).arg(root().join(ONE_REGION)),
        "gcc",
    )
}

#[test]
fn a_program_built_without_offloading() {
    let scratch = Scratch::new();
    let program = scratch.build(Clang::V22.host_only().arg(ONE_REGION), "program");
    assert_refused_unless_allowed(&scratch, &program, "never reached offsim's runtime");
}

#[test]
fn a_program_built_without_offloading_that_calls_a_routine() {
    let scratch = Scratch::new();
    let flags = [ONE_REGION, "-DCALLS_A_ROUTINE", "-lomptarget", "-O0"];
    let program = scratch.build(Clang::V22.host_only().args(flags), "program");
    assert_refused_unless_allowed(&scratch, &program, "was built without offloading");
}

#[test]
fn a_program_built_by_gcc() {
    let scratch = Scratch::new();
    assert_refused_unless_allowed(&scratch, &built_by_gcc(&scratch), "built by gcc");
}

#[test]
fn gccs_program_among_checked_ones() {
    let scratch = Scratch::new();
    let gcc = built_by_gcc(&scratch);
    assert_refused(
        &scratch.run(["sh", "-c", "$0 describe; $1; true", scenarios(), gcc.to_str().unwrap()]),
        "built by gcc",
    );
}

#[test]
fn a_program_with_only_a_gpu_image() {
    let scratch = Scratch::new();
    let flags = ["--offload-arch=gfx90a", "-nogpulib", "-lomptarget.devicertl"];
    let program = scratch.build(Clang::V19.host_only().arg(ONE_REGION).args(flags), "program");
    assert_refused_unless_allowed(&scratch, &program, "no image that device 0 can run");
}

#[test]
fn a_program_linked_without_offloading() {
    let scratch = Scratch::new();
    let object = scratch.build(Clang::V22.command().args(["-c", ONE_REGION]), "program.o");
    let program = scratch.build(Clang::V22.host_only().arg(object).arg("-lomptarget"), "program");
    assert_refused_unless_allowed(&scratch, &program, "no image that device 0 can run");
}

#[test]
fn a_damaged_image() {
    let scratch = Scratch::new();
    let program = scratch.build(Clang::V22.command().arg(ONE_REGION), "program");
    let mut bytes = std::fs::read(&program).unwrap();
    let image = bytes.windows(4).rposition(|magic| magic == b"\x7fELF").unwrap();
    // The offset of the section headers.
    bytes[image + 40..][..8].fill(0x7f);
    std::fs::write(&program, bytes).unwrap();
    assert_refused(
        &scratch.run(["sh".as_ref(), "-c".as_ref(), program.as_os_str()]),
        "cannot load the device image",
    );
}

#[test]
fn what_is_not_supported_says_so_by_name() {
    assert_refused(&scenario("unsupported"), "`__tgt_activate_record_replay` is not supported");
    assert_refused(
        &scenario("routine_in_kernel"),
        "calling `omp_target_alloc` inside a target region is not supported",
    );
}

#[test]
fn a_finding_fails_its_process_and_the_run_whatever_a_wrapper_returns() {
    let run = Scratch::new().run(["sh", "-c", "$0 free_twice; echo $?", scenarios()]);
    assert_eq!((run.status, &*run.stdout, run.report.findings.len()), (66, "went on\n66\n", 1));
}
