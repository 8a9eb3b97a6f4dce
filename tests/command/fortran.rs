//! Fortran beyond the programs in `tests/fortran`: builds in steps, gfortran, and refusals.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::{Scratch, fortran, root};

const ROUTINES: &str = "tests/fortran/routines.F90";

#[test]
fn a_source_file_is_built_and_run() {
    let run = Scratch::new().run(["examples/heat.f90"]);
    run.assert_clean();
    assert_eq!(run.stdout, "total heat: 1.00\n");
}

#[test]
fn an_object_links_with_plain_flang_and_its_kernel_prints() {
    let scratch = Scratch::new();
    let object =
        scratch.build(fortran(&scratch).args(["-c", "tests/fortran/loops.f90"]), "loops.o");
    let mut link = Command::new("flang-22");
    link.args(offsim_check::session::OFFLOAD_FLAGS).arg(object);
    let program = scratch.build(&mut link, "loops");
    for device in ["sim:cuda", "sim:hsa-apu"] {
        let run = scratch.run(["--device", device, program.to_str().unwrap()]);
        run.assert_clean();
        assert_eq!(run.stdout, "from a kernel\n");
    }
    let alone = Command::new(program).current_dir(scratch.path("")).output().unwrap();
    let stderr = String::from_utf8_lossy(&alone.stderr);
    assert!(!alone.status.success() && stderr.contains("only under `offsim run`"), "{stderr}");
}

#[test]
fn gfortran_calls_every_routine_through_the_module() {
    let scratch = Scratch::new();
    let module = scratch.command().args(["fortran", "--print-module"]).output().unwrap();
    std::fs::write(scratch.path("module.F90"), module.stdout).unwrap();
    let mut gfortran = Command::new("gfortran");
    gfortran.current_dir(scratch.path("")).args(["-fopenmp", "-g", "module.F90"]);
    gfortran.arg(root().join(ROUTINES)).args(["-L/usr/lib/llvm-22/lib", "-lomptarget", "-lomp"]);
    let program = scratch.build(&mut gfortran, "routines");
    // Under these, only the depend objects keep the async routines in order.
    let run = scratch.run(["--seeds", "6", program.to_str().unwrap()]);
    assert!(run.status == 0 && run.report.findings.is_empty(), "{run:#?}");
}

#[test]
fn another_version_of_flang_is_refused() {
    let scratch = Scratch::new();
    let old = scratch.path("flang");
    std::fs::write(&old, "#!/bin/sh\necho 20.1.8\n").unwrap();
    std::fs::set_permissions(&old, PermissionsExt::from_mode(0o755)).unwrap();
    let output = fortran(&scratch).env("OFFSIM_FLANG", old).arg(ROUTINES).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(2), "{stderr}");
    assert!(stderr.contains("is version 20, and kernels need flang 22"), "{stderr}");
}
