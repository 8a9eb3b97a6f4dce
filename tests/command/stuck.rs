//! `--timeout` and `--gdb`: where a program is when it does not end, or faults.

use std::io::Write;
use std::process::Stdio;

use crate::support::{Run, Scratch, line_of};
use crate::{TROUBLES, TROUBLES_SOURCE, troubles};

/// Long enough for a crowded machine to reach the place where the program sticks.
const TIMEOUT: &str = "--timeout=3";

#[track_caller]
fn assert_stuck(run: &Run, marker: &str, activity: &str) {
    let place = ("timeout".into(), line_of(TROUBLES_SOURCE, marker));
    assert_eq!((run.status, run.first_finding()), (66, Some(place)), "{}", run.stderr);
    assert!(run.report.findings[0].message.contains(activity), "{}", run.stderr);
    assert_eq!((run.report.findings.len(), run.report.failures.len()), (1, 0), "{}", run.stderr);
}

#[test]
fn a_timeout_names_the_kernel_or_the_wait() {
    let cases = [
        ("stuck_kernel", "sim:cuda", "<- never returns", "the kernel of a target region"),
        ("stuck_kernel", "sim:hsa-apu", "<- never returns", "the kernel of a target region"),
        ("stuck_deferred_kernel", "sim:cuda", "<- never lands", "the kernel of a target region"),
        ("stuck_wait", "sim:cuda", "<- waits in vain", "OpenMP's tasks"),
        ("stuck_host", "sim:cuda", "<- sleeps", "host code"),
    ];
    assert!(!TROUBLES.is_empty());
    std::thread::scope(|scope| {
        for (case, device, marker, activity) in cases {
            scope.spawn(move || {
                let run = troubles(&Scratch::new(), &format!("{TIMEOUT} --device {device}"), case);
                assert_stuck(&run, marker, activity);
                if case == "stuck_deferred_kernel" {
                    let line = run.report.findings[0].notes[0].place.line;
                    assert_eq!(line, line_of(TROUBLES_SOURCE, "<- waits for it"));
                }
            });
        }
    });
}

#[test]
fn a_timeout_leaves_no_process_and_no_file() {
    let scratch = Scratch::new();
    let script = r#"trap '' TERM; setsid sleep 1000 & echo $!; "$0" stuck_kernel; sleep 1000"#;
    let mut command = scratch.offsim();
    command.env("TMPDIR", scratch.path("")).args([TIMEOUT, "sh", "-c", script, &TROUBLES]);
    let run = scratch.finish(command.output().unwrap());
    assert_stuck(&run, "<- never returns", "after 3 s");
    assert!(!std::fs::exists(format!("/proc/{}", run.stdout.trim())).unwrap());
    assert_eq!(scratch.path("").read_dir().unwrap().count(), 1);
}

#[test]
fn a_timeout_covers_programs_without_openmp_and_spares_prompt_ones() {
    let run = Scratch::new().run(["--timeout=0.1", "sleep", "1000"]);
    assert_eq!((run.status, run.first_finding()), (66, Some(("timeout".into(), None))));
    troubles(&Scratch::new(), "--timeout 1e18", "fine").assert_clean();
}

#[test]
fn without_gdb_its_signal_is_the_programs() {
    let script =
        r#""$0" fine; trap 'kill $!; exit 7' RTMIN; (kill -RTMIN $PPID; exec sleep 9) & wait"#;
    assert_eq!(Scratch::new().run(["bash", "-c", script, &TROUBLES]).status, 7);
}

#[test]
fn gdb_stops_at_the_faulting_line_and_the_report_follows() {
    for (case, device, marker, status) in [
        ("kernel_fault", "sim:cuda", "<- faults", 66),
        ("host_fault", "sim:cuda", "<- touches", 66),
        ("kernel_abort", "sim:cuda", "<- aborts", 134),
    ] {
        let scratch = Scratch::new();
        let mut command = scratch.offsim();
        command.args(["--gdb", "--device", device, &TROUBLES, case]).env("DEBUGINFOD_URLS", "");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut offsim = command.spawn().unwrap();
        offsim.stdin.take().unwrap().write_all(b"print answer\nbacktrace\ndetach\nquit\n").unwrap();
        let run = scratch.finish(offsim.wait_with_output().unwrap());
        let place = format!("troubles.c:{}", line_of(TROUBLES_SOURCE, marker).unwrap());
        assert!(run.status == status && run.stdout.contains(&place), "{run:#?}");
        if case == "kernel_fault" {
            assert!(run.stdout.contains("<- faults") && run.stdout.contains("= 42"), "{run:#?}");
            assert_eq!(run.first_finding().unwrap().0, "host-memory-on-device");
        }
    }
}
