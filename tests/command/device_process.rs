//! A device is another process, which the program must not notice and which must not stay behind.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStderr, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Run, Scratch, line_of};
use crate::{SCENARIOS_SOURCE, assert_refused, scenario, scenarios};

#[test]
fn kernel_output_keeps_its_order_and_follows_freopen() {
    let scratch = Scratch::new();
    let file = scratch.path("redirected");
    let run = scratch.run([scenarios(), "print_in_order", file.to_str().unwrap()]);
    assert_eq!(
        (run.status, &*run.stdout, &*run.stderr),
        (0, "host 1, kernel 2, host 3\n", "kernel's error")
    );
    assert!(
        std::fs::read_to_string(file).unwrap()
            == "a line of 24 characters\n".repeat(100_000) + "end\n"
    );
}

#[test]
fn exit_in_a_kernel_is_the_programs_exit() {
    let run = scenario("exit_in_kernel");
    assert_eq!((run.status, &*run.stdout), (3, "leaving\nexit handler\n"));
    assert_eq!(run.report.notices[0].message, "a kernel on device 0 called exit(3)");
    assert_eq!(scenario("exit_in_deferred_kernel").status, 3);
}

#[test]
fn a_failed_assert_names_the_program_and_loses_no_output() {
    let run = scenario("assert_in_kernel");
    assert_eq!((run.status, &*run.stdout), (134, "so far"));
    assert!(run.stderr.starts_with("scenarios: tests/fixtures/scenarios.c:"), "{}", run.stderr);
    assert_eq!(run.report.notices[0].place.line, line_of(SCENARIOS_SOURCE, "<- asserts"));
}

#[test]
fn the_device_is_not_the_programs_child() {
    scenario("wait_for_children").assert_clean();
}

#[test]
fn a_forked_child_leaves_the_parents_device_alone() {
    scenario("fork_after_use").assert_clean();
    assert_refused(&scenario("offload_in_child"), "a child of `fork` cannot use the devices");
}

#[test]
fn a_child_forked_before_any_use_gets_its_own_devices() {
    scenario("fork_before_use").assert_clean();
}

#[test]
fn the_device_holds_and_needs_none_of_the_programs_descriptors() {
    scenario("own_descriptors").assert_clean();
}

#[test]
fn a_signal_to_the_process_group_reaches_only_the_program() {
    let scratch = Scratch::new();
    let output = scratch.offsim().args([scenarios(), "interrupt_group"]).process_group(0).output();
    scratch.finish(output.unwrap()).assert_clean();
}

#[test]
fn the_device_ends_when_the_program_calls_exec() {
    scenario("outlive_device").assert_clean();
}

#[test]
fn a_kernel_that_nobody_awaits_is_no_finding_at_exit() {
    for _ in 0..5 {
        scenario("never_awaited").assert_clean();
    }
}

#[test]
fn host_memory_faults_with_address_randomization_off() {
    for place in ["stack", "heap", "large", "global"] {
        let run = Scratch::new().run(["setarch", "-R", scenarios(), "read_host_memory", place]);
        assert_eq!(run.first_finding().unwrap().0, "host-memory-on-device", "{place}");
    }
}

#[test]
fn the_programs_own_faults_stay_its_own() {
    for installed in ["before", "after"] {
        let run = Scratch::new().run([scenarios(), "own_fault_handler", installed]);
        let finding = ("device-memory-on-host".into(), line_of(SCENARIOS_SOURCE, "<- touches"));
        assert_eq!(
            (run.status, &*run.stdout, run.first_finding()),
            (66, "recovered\n", Some(finding)),
            "{installed}"
        );
    }
    let run = Scratch::new().run([scenarios(), "own_fault_handler", "never"]);
    assert_eq!((run.status, run.first_finding()), (128 + libc::SIGSEGV, None));
}

#[test]
fn two_threads_that_fault_at_once_still_end_the_run() {
    assert_eq!(scenario("two_faults").status, 66);
}

/// A run whose kernel never returns.
struct Spinning {
    scratch: Scratch,
    offsim: Child,
    stderr: BufReader<ChildStderr>,
    host: Pid,
    device: Pid,
}

impl Spinning {
    fn start() -> Self {
        let scratch = Scratch::new();
        let mut command = scratch.offsim();
        command
            .args(["sh", "-c", "echo $$ >&2; exec \"$0\" spin", scenarios()])
            .env("TMPDIR", scratch.path(""));
        let mut offsim = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut stderr = BufReader::new(offsim.stderr.take().unwrap());
        let mut pid = || {
            Pid::from_raw(stderr.by_ref().lines().next().unwrap().unwrap().parse().unwrap())
                .unwrap()
        };
        Self { host: pid(), device: pid(), scratch, offsim, stderr }
    }

    fn finish(mut self) -> Run {
        let mut stderr = Vec::new();
        self.stderr.read_to_end(&mut stderr).unwrap();
        let output = self.offsim.wait_with_output().unwrap();
        assert!(
            !Path::new(&format!("/proc/{}", self.device)).exists(),
            "the device process is left"
        );
        let marker =
            format!("/dev/shm/__KMP_REGISTERED_LIB_{}_{}", self.device, rustix::process::getuid());
        assert!(!Path::new(&marker).exists(), "{marker} is left");
        assert_eq!(
            self.scratch.path("").read_dir().unwrap().count(),
            1,
            "more than the report is left"
        );
        self.scratch.finish(std::process::Output { stderr, ..output })
    }
}

#[test]
fn a_killed_program_takes_its_busy_device_along() {
    let spinning = Spinning::start();
    kill_process(spinning.host, Signal::KILL).unwrap();
    assert_eq!(spinning.finish().status, 128 + libc::SIGKILL);
}

#[test]
fn a_signal_to_offsim_goes_to_the_program_and_the_report_is_written() {
    let spinning = Spinning::start();
    kill_process(Pid::from_child(&spinning.offsim), Signal::TERM).unwrap();
    let run = spinning.finish();
    assert_eq!((run.status, run.report.failures.len()), (128 + libc::SIGTERM, 0));
}

#[test]
fn a_killed_device_is_reported() {
    let spinning = Spinning::start();
    kill_process(spinning.device, Signal::KILL).unwrap();
    assert_refused(&spinning.finish(), "the device process was killed");
}

#[test]
fn a_killed_offsim_leaves_no_process_and_no_passing_report() {
    let Spinning { scratch, mut offsim, host, device, .. } = Spinning::start();
    offsim.kill().unwrap();
    offsim.wait().unwrap();
    // A zombie has no executable.
    let runs = |pid: Pid| std::fs::read_link(format!("/proc/{pid}/exe")).is_ok();
    let ended = (0..3000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        !runs(host) && !runs(device)
    });
    assert!(ended);
    assert!(
        std::fs::read_to_string(scratch.path("report.json"))
            .unwrap()
            .contains("the run did not finish")
    );
}
