//! Whole projects: test drivers, MPI launchers and interpreters between offsim and the program.

use std::process::Command;

use offsim_check::report::Report;

use crate::support::{Clang, Run, Scratch, line_of, root};
use crate::{TROUBLES, TROUBLES_SOURCE, text};

const OFFSIM: &str = env!("CARGO_BIN_EXE_offsim");

/// Lets Open MPI run as root, and with shared memory alone.
fn with_mpi(command: &mut Command) -> &mut Command {
    command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")).envs([
        ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ("OMPI_MCA_btl", "self,vader"),
        ("OMPI_MCA_pml", "ob1"),
    ])
}

fn ranks(report: &Report) -> Vec<Vec<u32>> {
    report.findings.iter().map(|finding| finding.ranks.iter().copied().collect()).collect()
}

#[test]
fn under_ctest_only_the_buggy_tests_fail_and_mpirun_works_inside_and_outside() {
    let scratch = Scratch::new();
    let build = scratch.path("a build");
    let mut configure = Command::new("cmake");
    configure
        .env("CC", format!("{OFFSIM} cc"))
        .arg(root().join("examples/cmake"))
        .arg("-B")
        .arg(&build);
    for command in [&mut configure, Command::new("cmake").arg("--build").arg(&build)] {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}{}", text(&output.stdout), text(&output.stderr));
    }

    let mut ctest = scratch.offsim();
    let run =
        scratch.finish(with_mpi(&mut ctest).arg("ctest").current_dir(&build).output().unwrap());
    let results = run.stdout.lines().filter(|line| line.contains(" Test #"));
    let passed: Vec<_> = results.map(|line| line.contains("Passed")).collect();
    assert_eq!((run.status, &passed[..]), (66, &[true, false, true, false][..]), "{run:#?}");
    let place = ("stale-on-host".into(), line_of("examples/cmake/field.c", "total += "));
    assert_eq!((run.first_finding(), ranks(&run.report)), (Some(place), vec![vec![1, 2]]));
    assert!(run.stderr.contains("= in `test_total`"), "{}", run.stderr);
    assert!(run.stderr.contains("in ranks 1, 2 of `test_ranks`, `test_total`"), "{}", run.stderr);

    let mut mpirun = Command::new("mpirun");
    with_mpi(&mut mpirun)
        .args(["--oversubscribe", "-n", "3", OFFSIM, "run", "--report"])
        .arg(scratch.path("report.json"));
    let run = scratch.finish(mpirun.arg(build.join("test_ranks")).output().unwrap());
    assert_eq!((run.status, ranks(&run.report)), (66, vec![vec![1, 2]]), "{run:#?}");
}

/// One rank of four, alone and with no launcher.
fn as_rank(scratch: &Scratch, rank: u32, case: &str) -> Run {
    let mut command = scratch.offsim();
    command.current_dir(scratch.path("")).args(["--trace", "t.json", "--suppressions", "s"]);
    command.env("OMPI_COMM_WORLD_RANK", rank.to_string()).env("OMPI_COMM_WORLD_SIZE", "4");
    scratch.finish(command.args([&TROUBLES, case]).output().unwrap())
}

#[test]
fn ranks_share_a_report_and_a_new_job_starts_afresh() {
    let scratch = Scratch::new();
    let entries = "[[suppress]]\nkind = 'leak'\n[[suppress]]\nkind = 'not-present'";
    std::fs::write(scratch.path("s"), entries).unwrap();
    // An earlier job, of which one rank ran.
    let run = as_rank(&scratch, 0, "kernel_fault");
    assert_eq!(run.report.notices[0].message, "only 1 of 4 ranks have reported here");

    assert_eq!(as_rank(&scratch, 0, "leak").status, 0);
    let statuses = [3, 1].map(|rank| as_rank(&scratch, rank, "stale_on_odd_ranks").status);
    let last = as_rank(&scratch, 2, "stale_on_odd_ranks");
    assert_eq!((statuses, last.status, ranks(&last.report)), ([66; 2], 0, vec![vec![1, 3]]));
    assert_eq!(last.report.findings[0].place.line, line_of(TROUBLES_SOURCE, "<- stale"));
    assert_eq!((last.report.unused_suppressions.len(), last.report.notices.len()), (1, 0));
    assert_eq!(last.report.seeds[0].status, 66);

    let files = scratch.path("").read_dir().unwrap().map(|it| it.unwrap().file_name());
    let mut files: Vec<_> = files.collect();
    files.sort();
    assert_eq!(files, ["report.json", "s", "t.0.json", "t.1.json", "t.2.json", "t.3.json"]);
}

#[test]
fn python_fails_only_when_the_library_that_it_loads_has_a_bug() {
    let scratch = Scratch::new();
    let flags = ["-shared", "-fPIC", "examples/cmake/field.c", "-Wl,-rpath,/usr/lib/llvm-22/lib"];
    let library = scratch.build(Clang::V22.checked("cc").args(flags), "libfield.so");
    let script = "import ctypes, sys\n\
                  field, values = ctypes.CDLL(sys.argv[1]), (ctypes.c_double * 3)(1, 2, 3)\n\
                  for step in sys.argv[2:]:\n    \
                  getattr(field, 'field_' + step)(values, 3, ctypes.c_double(2))\n\
                  print(list(values))";
    let python = |steps: [&str; 4]| {
        scratch.run(["python3", "-c", script, library.to_str().unwrap()].into_iter().chain(steps))
    };
    let run = python(["open", "scale", "close", "total"]);
    run.assert_clean();
    assert_eq!(run.stdout, "[2.0, 4.0, 6.0]\n");
    let run = python(["open", "scale", "total", "close"]);
    assert_eq!((run.status, &*run.stdout), (66, "[2.0, 4.0, 6.0]\n"));
    assert_eq!(run.first_finding().unwrap().0, "stale-on-host");
}
