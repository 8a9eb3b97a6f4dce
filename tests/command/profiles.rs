//! Profiles through the command: what each lets kernels reach, and injected failures.

use std::process::{Command, Output};
use std::sync::LazyLock;

use crate::support::{Clang, Run, Scratch, line_of};
use crate::{assert_refused, build_once};

const SOURCE: &str = "tests/fixtures/memory_kinds.c";
const BUILT_IN: [&str; 4] = ["sim:cuda", "sim:cuda-hmm", "sim:hsa", "sim:hsa-apu"];
static PLAIN: LazyLock<String> =
    LazyLock::new(|| build_once("memory_kinds", Clang::V22.command().arg(SOURCE)));
static UNIFIED: LazyLock<String> = LazyLock::new(|| {
    build_once("memory_kinds-unified", Clang::V22.command().args([SOURCE, "-DUNIFIED"]))
});

fn run_on(device: &str, program: &str, case: &str) -> Run {
    Scratch::new().run(["--device", device, program, case])
}

fn run_with_profile(profile: &str, program: &str, case: &str) -> Run {
    let scratch = Scratch::new();
    std::fs::write(scratch.path("my.toml"), profile).unwrap();
    scratch.run(["--device", &format!("sim:{}", scratch.path("my.toml").display()), program, case])
}

fn inject(injection: &str, case: &str) -> Run {
    Scratch::new().run(["--inject", injection, &PLAIN, case])
}

fn finding(kind: &str, marker: &str) -> Option<(String, Option<u32>)> {
    Some((kind.into(), line_of(SOURCE, marker)))
}

/// The answers of device 0, device 1 and the host for each kind of memory.
fn answers(device_memory: &str, pageable: &str) -> String {
    format!(
        "device {device_memory}\npinned 111\nmanaged 111\nheap {pageable}\nstack {pageable}\n\
         global {pageable}\nfreed 000\nfreed 000\nunmapped 000\n"
    )
}

fn devices(scratch: &Scratch, options: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_offsim"));
    command.current_dir(scratch.path("")).arg("devices").args(options).output().unwrap()
}

#[test]
fn devices_shows_the_built_in_profiles_with_their_pools() {
    let listed = String::from_utf8(devices(&Scratch::new(), &[]).stdout).unwrap();
    // The rest depends on the machine's drivers.
    insta::assert_snapshot!(listed.split_once("\ncuda:N").unwrap().0);
}

#[test]
fn devices_shows_a_users_profile_or_what_is_wrong_with_it() {
    let scratch = Scratch::new();
    let show = |text: &str| {
        std::fs::write(scratch.path("my.toml"), text).unwrap();
        let output = devices(&scratch, &["--device", "sim:my.toml"]);
        (
            output.status.code().unwrap(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    };
    let (status, text) = show("\u{feff}vendor = \"hsa\"\r\ncapacity = \"16 gib\"\r\n");
    assert!(
        status == 0
            && text.contains("sim:my.toml (simulated)")
            && text.contains("device-coarse   16 GiB"),
        "{text}"
    );
    assert!(show("capacity = '1.5 GiB'").1.contains("device-coarse   1536 MiB"));
    let (status, text) = show("\nvendor = 'intel'\n");
    assert!(
        status == 2 && text.contains("my.toml, line 2: `vendor` must be `cuda` or `hsa`"),
        "{text}"
    );
}

#[test]
fn accessibility_is_right_for_every_kind_of_memory_on_every_profile() {
    for (device, pageable) in BUILT_IN.into_iter().zip(["001", "111", "001", "111"]) {
        for (program, expected) in
            [(&*PLAIN, answers("100", pageable)), (&*UNIFIED, answers("111", "111"))]
        {
            let run = run_on(device, program, "accessibility");
            run.assert_clean();
            assert_eq!(run.stdout, expected, "{device} {program}");
        }
    }
    let mixed = Scratch::new().run([
        "--device",
        "sim:cuda",
        "--device",
        "sim:hsa-apu",
        &PLAIN,
        "accessibility",
    ]);
    assert_eq!(mixed.stdout, answers("100", "011"));
}

#[test]
fn maps_copy_unless_unified_shared_memory_is_required_and_always_with_close() {
    for device in BUILT_IN {
        assert_eq!(run_on(device, &PLAIN, "copies").stdout, "00 11\n");
        assert_eq!(run_on(device, &UNIFIED, "copies").stdout, "10 11\n");
    }
}

#[test]
fn device_memory_stays_its_own_beside_host_threads_if_the_processor_has_protection_keys() {
    let has_keys = std::fs::read_to_string("/proc/cpuinfo").unwrap().contains(" ospke");
    for device in ["sim:cuda-hmm", "sim:hsa-apu"] {
        for (case, kind, marker) in [
            ("host_reads_device_memory", "device-memory-on-host", "<- reads"),
            ("peer_touches", "wrong-device", "<- touches"),
        ] {
            let run = run_on(device, &PLAIN, case);
            match has_keys {
                true => assert_eq!(run.first_finding(), finding(kind, marker)),
                false => assert_eq!(run.status, 0),
            }
            // OpenMP allows both under this requirement.
            assert_eq!(run_on(device, &UNIFIED, case).status, 0);
        }
    }
}

#[test]
fn peers_reach_each_other_only_if_the_profile_says_always() {
    let always = "peer_access = 'always'";
    let in_process =
        run_with_profile(&format!("{always}\nunified_memory = 'always'"), &PLAIN, "accessibility");
    assert_eq!(in_process.stdout, answers("110", "111"));
    assert_eq!(run_with_profile(always, &PLAIN, "accessibility").stdout, answers("110", "001"));
    assert_eq!(
        run_with_profile(always, &PLAIN, "peer_overruns").first_finding(),
        finding("out-of-bounds", "<- touches")
    );
    assert_eq!(
        run_on("sim:hsa", &PLAIN, "peer_touches").first_finding(),
        finding("wrong-device", "<- touches")
    );
}

#[test]
fn a_profile_sets_capacity_alignment_and_pools() {
    assert_eq!(
        run_with_profile("capacity = '3 MiB'\nalignment = 64", &PLAIN, "capacity").stdout,
        "3 64\n"
    );
    assert_eq!(run_on("sim:hsa", &PLAIN, "capacity").stdout, "100 4096\n");
    let run = run_with_profile("pools = ['device-coarse']", &PLAIN, "managed");
    assert!(
        run.status == 0 && run.stdout == "0\n" && run.stderr.contains("managed memory"),
        "{run:#?}"
    );
}

#[test]
fn unified_memory_that_is_off_for_good_is_refused() {
    assert_refused(
        &run_with_profile("unified_memory = 'never'", &UNIFIED, "copies"),
        "unified shared memory is required",
    );
}

#[test]
fn hsa_xnack_switches_hsa_devices_with_a_notice() {
    for (device, value, pageable, is_noticed) in [
        ("sim:hsa", "1", "111", true),
        ("sim:hsa-apu", "0", "001", true),
        ("sim:cuda", "1", "001", false),
    ] {
        let scratch = Scratch::new();
        let output = scratch
            .offsim()
            .env("HSA_XNACK", value)
            .args(["--device", device, &PLAIN, "accessibility"])
            .output();
        let run = scratch.finish(output.unwrap());
        assert_eq!(
            (run.stdout, run.stderr.contains("HSA_XNACK")),
            (answers("100", pageable), is_noticed)
        );
    }
}

#[test]
fn routines_return_an_injected_failure_and_nothing_leaks() {
    for (injection, printed) in [
        ("out-of-memory=1", "01 11 1 1\n"),
        ("out-of-memory=2+", "10 11 1 0\n"),
        ("out-of-memory=1@1", "11 11 1 0\n"),
        ("failed-copy=1", "11 01 0 1\n"),
        ("failed-copy=2", "11 10 0 1\n"),
        ("lost-device=2", "10 00 0 1\n"),
    ] {
        let run = inject(injection, "routines");
        assert_eq!(
            (run.status, &*run.stdout, run.report.findings.len()),
            (0, printed, 0),
            "{injection}"
        );
        assert!(
            run.stderr.contains(&format!("injected `{injection}`"))
                && !run.stderr.contains("never"),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn work_that_has_no_result_ends_the_program_at_an_injected_failure() {
    for (injection, case, kind, marker) in [
        ("out-of-memory=1", "region", "out-of-memory", "<- maps"),
        ("failed-copy=1", "region", "device-failure", "<- maps"),
        ("failed-copy=2", "region", "device-failure", "<- maps"),
        ("lost-device=3", "region", "device-failure", "<- maps"),
        ("failed-copy=1", "deferred_copy", "device-failure", "<- defers"),
    ] {
        let run = inject(injection, case);
        assert_eq!(
            (run.status, &*run.stdout, run.first_finding()),
            (66, "", finding(kind, marker)),
            "{injection}"
        );
    }
}

#[test]
fn an_injection_that_never_comes_up_is_told() {
    assert!(
        inject("failed-copy=3", "region")
            .stderr
            .contains("`failed-copy=3` was to be injected, but never came up")
    );
}

#[test]
fn random_injections_follow_the_seed() {
    let printed = || {
        Scratch::new()
            .run(["--inject", "failed-copy=50%", "--seeds", "8", &PLAIN, "routines"])
            .stdout
    };
    let first = printed();
    assert_eq!(first, printed());
    assert!(first.lines().any(|line| Some(line) != first.lines().next()), "{first}");
}
