//! `offsim.toml`.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Run, Scratch};
use crate::{TROUBLES, text, troubles};

/// Runs in a folder below that of the file.
fn run_with(scratch: &Scratch, file: &str, options: &[&str]) -> Run {
    std::fs::write(scratch.path("offsim.toml"), file).unwrap();
    std::fs::create_dir_all(scratch.path("build")).unwrap();
    let mut command = scratch.offsim();
    command.current_dir(scratch.path("build")).args(options).args([&TROUBLES, "stale", "leak"]);
    scratch.finish(command.output().unwrap())
}

#[test]
fn options_come_from_the_nearest_file_and_its_paths_are_its_own() {
    let scratch = Scratch::new();
    std::fs::write(scratch.path("small.toml"), "\u{feff}\r\ncapacity = '16 MiB'\r\n").unwrap();
    std::fs::write(scratch.path("hidden.toml"), "[[suppress]]\nkind = 'stale-on-host'").unwrap();
    let file = "\u{feff}version = 1\r\n\r\ndevice = 'sim:small.toml'\r\ncount = 3\r\ndeny = ['leak']\r\n\
                error_exitcode = 5\r\nsuppressions = 'hidden.toml'\r\njunit = 'r.xml'\r\ntimeout = 99.5\r\n\
                summary = true\r\ngdb = false\r\n";
    let run = run_with(&scratch, file, &[]);
    assert_eq!((run.status, run.report.devices.len(), run.report.suppressed.len()), (5, 3, 1));
    assert!(
        run.report.devices[0].contains("small.toml") && run.stderr.contains("peak"),
        "{run:#?}"
    );
    assert!(scratch.path("r.xml").exists());
}

#[test]
fn the_command_line_comes_first() {
    let file = "device = ['sim:hsa']\nseeds = 2\ndeny = 'leak'\nallow = 'stale-on-host'";
    let run = run_with(&Scratch::new(), file, &["--device=sim:cuda", "--seeds=1", "--allow=leak"]);
    assert_eq!((run.status, run.report.seeds.len(), run.report.suppressed.len()), (0, 1, 2));
    assert_eq!(run.report.devices, ["sim:cuda (simulated)"; 2]);
    let run = run_with(&Scratch::new(), file, &["--no-config"]);
    assert_eq!((run.status, run.report.findings.len(), run.report.seeds.len()), (66, 2, 1));
    let run = run_with(&Scratch::new(), file, &[]);
    assert!(run.stderr.contains("--allow stale-on-host --seed 1 --no-config --"), "{}", run.stderr);
}

#[test]
fn a_file_that_anyone_could_have_left_is_passed_over() {
    let scratch = Scratch::new();
    std::fs::write(scratch.path("offsim.toml"), "allow = 'stale-on-host'").unwrap();
    // Only root can give a file away.
    let is_anothers =
        std::os::unix::fs::chown(scratch.path("offsim.toml"), Some(54321), None).is_ok();
    for mode in [0o1777, 0o777] {
        std::fs::set_permissions(scratch.path(""), PermissionsExt::from_mode(mode)).unwrap();
        assert_eq!(troubles(&scratch, "", "stale").status, if is_anothers { 66 } else { 0 });
    }
}

#[test]
fn a_wrong_file_is_refused_at_its_line() {
    for (file, cause) in [
        ("\nsed = 1", "line 2: there is no option `sed`; there are timeout"),
        ("seeds = 0", "line 1: `seeds` is wrong: 0 is not in 1.."),
        ("seed = [1]", "line 1: `seed` cannot be a value of type array"),
        ("summary = 'yes'", "line 1: `summary` is true or false"),
        ("seed = 1\ndeny = ['leak', 'all']", "line 2: `deny` is wrong: there is no kind `all`"),
        ("error-exitcode = 1\nerror_exitcode = 2", "line 2: `error_exitcode` is set twice"),
        ("device = 'sim:long.toml'", "it is longer than 1 MiB"),
        ("version = 2", "line 1: this offsim reads version 1, not 2"),
        (&"#\n".repeat(3 << 20), "offsim.toml: the file is longer than 4 MiB"),
    ] {
        let scratch = Scratch::new();
        std::fs::write(scratch.path("long.toml"), "#\n".repeat(1 << 20)).unwrap();
        std::fs::write(scratch.path("offsim.toml"), file).unwrap();
        let output = scratch.offsim().current_dir(scratch.path("")).arg("true").output().unwrap();
        let stderr = text(&output.stderr);
        assert!(output.status.code() == Some(2) && stderr.contains(cause), "{stderr}");
    }
}
