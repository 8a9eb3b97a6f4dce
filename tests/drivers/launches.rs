//! What the drivers make of wrong calls and launches.

use crate::support::line_of;
use crate::*;

const HSA_CLIENT: &str = "tests/clients/raw_hsa.c";
const CUDA_CLIENT: &str = "tests/clients/raw_cuda.c";

/// Linked against the real library, so with its symbols' versions.
fn hsa_client(scratch: &Scratch) -> String {
    let mut cc = in_project("cc");
    cc.args(["-g", HSA_CLIENT, "-Wl,--allow-shlib-undefined", "-I"])
        .arg(unpacked("hsa/usr/include"));
    scratch.build_text(
        cc.arg(unpacked("hsa/usr/lib/x86_64-linux-gnu/libhsa-runtime64.so.1")),
        "client",
    )
}

fn cuda_client(scratch: &Scratch) -> String {
    let mut cc = in_project("cc");
    cc.args([
        "-g",
        CUDA_CLIENT,
        "-Wl,--unresolved-symbols=ignore-all,--export-dynamic,-z,now",
        "-I",
    ]);
    scratch.build_text(cc.arg(unpacked("cuda/nvidia/cuda_runtime/include")), "client")
}

#[test]
fn each_flaw_of_a_packet_or_its_arguments_is_a_finding() {
    let scratch = Scratch::new();
    // Unoptimized, it has all the implicit arguments.
    let (client, image) = (hsa_client(&scratch), scratch.code_object("hw/probe/probe.c", &["-O0"]));
    let dispatch = |flaw| scratch.under("hsa", "", &[&client, &image, "offsim_probe.kd", flaw]);
    dispatch("").assert_says("right");
    for (flaw, reason) in [
        ("type", "its type is 4"),
        ("scope", "a fence has an unknown scope"),
        ("signal", "one of its signals does not exist"),
        ("setup", "its setup is 0"),
        ("reserved", "a reserved field is not 0"),
        ("empty", "has no thread along y"),
        ("unused", "it does not use z"),
        ("threads", "a group has 2048 threads"),
        ("group", "its group segment has 1048576 bytes"),
        ("private", "its private segment has 0 bytes"),
        ("object", "its kernel object is none"),
        ("misaligned", "not aligned to 16 bytes"),
        ("short", "past the end of the 32 bytes"),
        ("pageable", "which is pageable host memory"),
        ("count", "`block_count_z` is 0, and the packet says 1"),
        ("size", "`group_size_y` is 0, and the packet says 1"),
        ("remainder", "`remainder_x` is 0, and the packet says 2"),
        ("dimensions", "`grid_dims` is 0"),
        ("reused", "`block_count_x` is 0"),
        ("unloaded", "its executable was destroyed before it ran"),
        ("small-heap", "for its heap"),
        ("dirty-heap", "its heap is not zeroed"),
        ("fine-heap", "its heap is not coarse-grained"),
    ] {
        let run = dispatch(flaw);
        run.assert_fails(66, reason);
        assert_eq!(
            run.first_finding(),
            Some(("invalid-launch".into(), line_of(HSA_CLIENT, "// ring"))),
            "{flaw}"
        );
    }
    dispatch("overrun")
        .assert_fails(66, "error[out-of-bounds]: a kernel on device 0 reads 9 bytes");
    dispatch("pending").assert_fails(66, "error[use-after-free]: `hsa_signal_destroy` is given");
    dispatch("destroyed").assert_fails(66, "`hsa_signal_subtract_screlease` cannot go on");
}

#[test]
fn wrong_cuda_calls_get_their_codes_with_a_reason() {
    let scratch = Scratch::new();
    let run =
        scratch.under("cuda", "", &[&cuda_client(&scratch), "refusals", "hw/probe/probe.ptx"]);
    assert_eq!((run.status, run.stdout.as_str()), (0, "right\n"), "{}", run.stderr);
    let reasons: Vec<_> = run
        .report
        .notices
        .iter()
        .map(|it| format!("{}: {}\n", it.place.line.unwrap(), it.message))
        .collect();
    insta::assert_snapshot!(reasons.concat());
}

#[test]
fn a_fault_is_a_finding_even_if_the_client_ignores_the_code() {
    let scratch = Scratch::new();
    let (client, image) = (cuda_client(&scratch), scratch.cubin("hw/probe/probe.ptx"));
    for (mode, kind) in [
        ("freed", "invalid-access"),
        ("pageable", "host-memory-on-device"),
        ("exit", "out-of-bounds"),
    ] {
        let run = scratch.under("cuda", "--seed 1", &[&client, mode, &image]);
        assert_eq!(
            (run.status, run.first_finding()),
            (66, Some((kind.into(), line_of(CUDA_CLIENT, "// launch"))))
        );
    }
}

#[test]
fn correct_cuda_programs_pass_under_each_schedule() {
    let scratch = Scratch::new();
    let client = cuda_client(&scratch);
    for mode in ["sample", "callback", "polling"] {
        for seed in ["0", "1", "2"] {
            scratch
                .under("cuda", "--seed", &[seed, &client, mode, "hw/probe/probe.ptx"])
                .assert_says("right");
        }
    }
}

#[test]
fn a_kernel_without_a_twin_is_refused_and_no_pass() {
    let scratch = Scratch::new();
    let refusal = "the kernel `other` has no native twin, and the simulator runs no GPU code";
    let (ptx, source) = (scratch.path("other.ptx"), "hw/probe/probe.c");
    std::fs::write(&ptx, ".version 8.0\n.target sm_90\n.entry other() { ret; }").unwrap();
    scratch
        .under("cuda", "", &[&cuda_client(&scratch), "plain", ptx.to_str().unwrap(), "other"])
        .assert_fails(2, refusal);
    let image = scratch.code_object(source, &["-O2", "-Doffsim_probe=other"]);
    scratch.under("hsa", "", &[&hsa_client(&scratch), &image, "other.kd"]).assert_fails(2, refusal);
}
