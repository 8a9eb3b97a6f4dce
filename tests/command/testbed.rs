//! `offsim conform`, `diff` and `replay`.

use std::process::Command;

use crate::support::{Scratch, root};

const LLVM: &str = "lib:/usr/lib/llvm-22/lib/libomptarget.so";
const ONE_FILL: &str = "offsim scenario 1\nalloc b0 3 device d0\nfill d0:b0[0:3] 1";

#[derive(Debug)]
struct Ran {
    status: i32,
    stdout: String,
    stderr: String,
}

/// Without the place of the executable.
fn masked(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap().replace(env!("CARGO_BIN_EXE_offsim"), "offsim")
}

/// Runs in the scratch folder.
fn offsim(scratch: &Scratch, arguments: &[&str]) -> Ran {
    let output = scratch.command().current_dir(scratch.path("")).args(arguments).output().unwrap();
    Ran {
        status: output.status.code().unwrap(),
        stdout: masked(output.stdout),
        stderr: masked(output.stderr),
    }
}

fn in_project(path: &str) -> String {
    root().join(path).to_str().unwrap().into()
}

fn read(scratch: &Scratch, name: &str) -> String {
    masked(std::fs::read(scratch.path(name)).unwrap())
}

impl Ran {
    #[track_caller]
    fn expect(self, status: i32, text: &str) -> Self {
        let said = if status == 2 { &self.stderr } else { &self.stdout };
        assert!(
            self.status == status && said.contains(text),
            "exit {}\n{}{}",
            self.status,
            self.stdout,
            self.stderr
        );
        self
    }
}

/// LLVM's library with one fault, as `lib:./faulty.so`.
fn build_faulty(scratch: &Scratch, fault: &str) {
    let mut cc = Command::new("cc");
    cc.current_dir(root()).args([
        "-shared",
        "-fPIC",
        "-D",
        fault,
        "tests/fixtures/faulty_library.c",
    ]);
    scratch.build(
        cc.args(["-Wl,--no-as-needed,-rpath,/usr/lib/llvm-22/lib", &LLVM[4..]]),
        "faulty.so",
    );
}

#[test]
fn conform_tests_every_built_in_profile_and_reports_each_invariant() {
    let scratch = Scratch::new();
    let ran =
        offsim(&scratch, &["conform", "--cases", "60", "--report", "all.xml"]).expect(0, "passed");
    insta::assert_snapshot!(ran.stdout + &ran.stderr);
    let xml = read(&scratch, "all.xml");
    assert_eq!(
        [xml.matches("<testsuite ").count(), xml.matches("<testcase ").count()],
        [4, 4 * 24]
    );
    assert!(!xml.contains("<failure") && !scratch.path("offsim-failures").exists());
}

#[test]
fn replay_shows_each_answer() {
    let ran = offsim(&Scratch::new(), &["replay", &in_project("examples/attach.scenario")])
        .expect(0, "passes");
    insta::assert_snapshot!(ran.stdout);
}

#[test]
fn a_crash_is_a_result_that_is_shrunk_saved_reported_and_repeated() {
    let scratch = Scratch::new();
    build_faulty(&scratch, "CRASH");
    let arguments = ["diff", "sim:cuda", "lib:./faulty.so", "--cases", "2", "--report", "diff.xml"];
    let ran = offsim(&scratch, &arguments).expect(1, "FAILED");
    insta::assert_snapshot!(ran.stdout);
    insta::assert_snapshot!("junit", read(&scratch, "diff.xml"));

    let command =
        ran.stdout.lines().find_map(|line| line.strip_prefix("  = to repeat it: offsim ")).unwrap();
    let words = shlex::split(command).unwrap();
    offsim(&scratch, &words.iter().map(String::as_str).collect::<Vec<_>>()).expect(1, "SIGABRT");
    offsim(&scratch, &["replay", &words[1]]).expect(0, "passes");

    // The same scenario is not saved twice, and another file of that name is not overwritten.
    let saved = || std::fs::read_dir(scratch.path("offsim-failures")).unwrap().count();
    offsim(&scratch, &arguments);
    assert_eq!(saved(), 1);
    std::fs::write(scratch.path(&words[1]), "mine").unwrap();
    offsim(&scratch, &arguments);
    assert_eq!((saved(), read(&scratch, &words[1])), (2, "mine".into()));
}

#[test]
fn a_hang_is_a_result() {
    let scratch = Scratch::new();
    build_faulty(&scratch, "HANG");
    std::fs::write(scratch.path("s"), ONE_FILL).unwrap();
    let ran = offsim(&scratch, &["replay", "s", "--device", "lib:./faulty.so", "--timeout", "3"]);
    ran.expect(1, "fill d0:b0[0:3] 0x01 => hung").expect(1, "error[survival]");
}

#[test]
fn a_librarys_write_past_a_device_buffer_is_seen() {
    let scratch = Scratch::new();
    build_faulty(&scratch, "OVERRUN");
    std::fs::write(scratch.path("s"), ONE_FILL).unwrap();
    offsim(&scratch, &["replay", "s", "--device", "lib:faulty.so"])
        .expect(1, "bytes just past the end of b0 have been written");
}

#[test]
fn a_profile_with_little_memory_conforms() {
    let scratch = Scratch::new();
    let profile = "version = 1\ncapacity = '8 KiB'\nalignment = 4096";
    std::fs::write(scratch.path("small.toml"), profile).unwrap();
    offsim(&scratch, &["conform", "--device", "sim:small.toml", "--cases", "100"])
        .expect(0, "100 scenarios");
}

#[test]
fn a_library_that_cannot_be_tested_is_no_pass() {
    let scratch = Scratch::new();
    let conform = |spec| offsim(&scratch, &["conform", "--device", spec, "--report", "r.xml"]);
    build_faulty(&scratch, "NO_DEVICE");
    conform("lib:./faulty.so").expect(2, "it shows no device");
    assert!(
        read(&scratch, "r.xml").contains("<error message=\"lib:./faulty.so: it shows no device")
    );
    build_faulty(&scratch, "CRASH_AT_START");
    conform("lib:./faulty.so").expect(2, "SIGABRT");
    conform("lib:./missing.so").expect(2, "cannot load it: ./missing.so");
    conform("lib:libm.so.6").expect(2, "it is no libomptarget");
}

#[test]
fn llvm_differs_only_where_that_is_known() {
    let (scratch, known) = (Scratch::new(), in_project("conformance/known/llvm-22.toml"));
    let ran = offsim(&scratch, &["diff", "sim:cuda", LLVM, "--cases", "200", "--known", &known]);
    // It would warn of a witness that LLVM passes.
    assert!(!ran.expect(0, "for known differences").stdout.contains("warning"));
    offsim(&scratch, &["diff", "sim:cuda", LLVM, "--cases", "20"])
        .expect(1, "error[accessible-answer]");

    let known: offsim_conformance::Known = std::fs::read_to_string(known).unwrap().parse().unwrap();
    let page = std::fs::read_to_string(root().join("docs/llvm.md")).unwrap();
    for witness in known.0.iter().filter_map(|difference| difference.witness.as_ref()) {
        let operations: String = witness.ops.iter().map(|op| format!("{op}\n")).collect();
        assert!(page.contains(&operations), "docs/llvm.md lacks:\n{operations}");
    }
}

/// The same scenarios through our own C entry points, with kernels in a device process.
#[test]
fn our_own_library_conforms_through_its_abi() {
    let scratch = Scratch::new();
    let failures = scratch.path("failures");
    for device in ["sim:cuda", "sim:hsa-apu"] {
        let inner = [
            env!("CARGO_BIN_EXE_offsim"),
            "conform",
            "--device",
            "lib:libomptarget.so.22.1",
            "--cases",
            "100",
            "--failures",
        ];
        let run = scratch
            .run([&["--device", device, "--"], &inner[..], &[failures.to_str().unwrap()]].concat());
        assert!(
            run.status == 0 && run.stdout.contains("100 scenarios"),
            "{}{}",
            run.stdout,
            run.stderr
        );
    }
}

#[test]
fn a_run_is_recorded_and_compared_without_its_device() {
    let scratch = Scratch::new();
    build_faulty(&scratch, "CRASH");
    let record = |spec, cases| {
        offsim(&scratch, &["conform", "--device", spec, "--cases", cases, "--record", "run"])
    };
    record("sim:hsa", "30").expect(0, "30 scenarios");
    offsim(&scratch, &["diff", "sim:cuda", "rec:run"])
        .expect(0, "sim:hsa (simulated, recorded): 30 scenarios");
    offsim(&scratch, &["conform", "--device", "rec:run", "--shard", "2/3"])
        .expect(0, "10 scenarios");

    let before = read(&scratch, "run");
    record("lib:./missing.so", "1").expect(2, "cannot load");
    assert_eq!(read(&scratch, "run"), before);
    record("lib:./faulty.so", "1").expect(1, "survival");
    std::fs::remove_file(scratch.path("faulty.so")).unwrap();
    offsim(&scratch, &["diff", "sim:cuda", "rec:run"])
        .expect(1, "lib:./faulty.so (another runtime, recorded): broke");
}

#[test]
fn what_cannot_be_run_is_an_error_that_says_why() {
    let scratch = Scratch::new();
    let replay = |text: &[u8], device| {
        std::fs::write(scratch.path("s"), [b"offsim scenario 1\n", text].concat()).unwrap();
        offsim(&scratch, &["replay", "s", "--device", device])
    };
    replay(b"\nalloc b0 8 devise d0", "sim:cuda")
        .expect(2, "s, line 3: expected one of `pageable`, `device`");
    replay(b"\xff\xff", "sim:cuda").expect(2, "s, line 2: expected an operation");
    replay(&b"allocations\n".repeat(100_000), "sim:cuda")
        .expect(2, "s, line 1002: a scenario has at most 1000");
    replay(&b"#\n".repeat(3 << 20), "sim:cuda").expect(2, "s: the file is longer than 4 MiB");
    replay(b"", "sim:cuda").expect(2, "s has no operation");
    replay(b"# a use after no allocation\nread b0[0:1]", "sim:cuda")
        .expect(2, "s, line 3: `read b0[0:1]` cannot be run");
    replay(b"mappings d0", LLVM).expect(2, "lacks a feature: insight");

    for (arguments, reason) in [
        (&["replay", "missing"][..], "cannot read missing"),
        (&["conform", "--shard", "3/2"], "K from 1 to N"),
        (&["conform", "--shard", "3/3", "--cases", "2"], "shard 3/3 has no scenario"),
        (&["conform", "--record", "r"], "exactly one --device"),
        (
            &["conform", "--device", "sim:cuda", "--record", "no/r"],
            "cannot write the recording no/r",
        ),
        (&["conform", "--report", "no/r.xml"], "cannot write the report no/r.xml"),
        (&["conform", "--device", "rec:s", "--report", "./s"], "./s would be overwritten"),
        (&["conform", "--known", "s", "--record", "s"], "s would be overwritten"),
        (&["conform", "--report", "r", "--record", "r"], "r would be overwritten"),
        (&["conform", "--device", "rec:s"], "s, line 1: a recording starts with"),
        (&["diff", "sim:cuda", "rec:s", "--seed", "1"], "--cases and --seed do not go with it"),
        (&["diff", "sim:cuda", "sim:hsa", "--known", "s"], "s, line 1:"),
        (&["run", "--device", LLVM, "true"], "only `conform`, `diff` and `replay`"),
    ] {
        offsim(&scratch, arguments).expect(2, reason);
    }
}
