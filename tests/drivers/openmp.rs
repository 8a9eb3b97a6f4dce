//! OpenMP programs with GPU images, on `cuda:N` and `hsa:N`. Their x86-64 images are the twins.

use crate::support::{Clang, line_of};
use crate::*;

const FAULTS: &str = "tests/fixtures/gpu_faults.c";

fn gpu_cc(arguments: &[&str]) -> Command {
    unpacked("cuda");
    let mut command = in_project("./dev");
    command.arg("gpu-cc").args(arguments);
    command
}

impl Scratch {
    /// With its launches, each named by what follows the file's id.
    fn logged(&self, driver: &str, program: &str, variables: &[(&str, &str)]) -> String {
        let mut command = self.offsim();
        command.args(["--driver", driver, "--device", &format!("{driver}:0"), program]);
        let run = self.finish(
            command
                .env("OFFSIM_LOG_LAUNCHES", "1")
                .envs(variables.iter().copied())
                .output()
                .unwrap(),
        );
        assert_eq!(
            (run.status, run.report.devices),
            (0, vec![format!("{driver}:0 on sim:{driver} (simulated)")]),
            "{}",
            run.stderr
        );
        let name = |word: &str| {
            word.strip_prefix("__omp_offloading_")
                .map_or(word, |it| it.splitn(3, '_').last().unwrap())
                .to_string()
        };
        run.stderr.split(' ').map(name).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn one_binary_runs_on_both_vendors_and_on_the_simulator() {
    let scratch = Scratch::new();
    let program = scratch.build_text(
        &mut gpu_cc(&["--driver-mode=g++", "tests/fixtures/gpu_program.cpp"]),
        "program",
    );
    scratch.run([&program]).assert_says("right");
    for (driver, unified) in [("cuda", "sim:cuda-hmm"), ("hsa", "sim:hsa-apu")] {
        insta::assert_snapshot!(driver, scratch.logged(driver, &program, &[]));
        for options in [
            format!("--device {driver}:1,0 --seed 1"),
            format!("--device {driver}:1 --device {unified} --seed 2"),
        ] {
            scratch.under(driver, &options, &[&program]).assert_says("right");
        }
        scratch
            .under(driver, "", &[OFFSIM, "run", "--device", &format!("{driver}:0"), &program])
            .assert_says("right");
    }
    let limited = scratch.logged(
        "cuda",
        &program,
        &[("OMP_NUM_TEAMS", "2"), ("OMP_TEAMS_THREAD_LIMIT", "2")],
    );
    assert!(
        limited.contains("2x1x1 blocks of 2x1x1 threads, a reduction")
            && limited.contains("3x1x1 blocks of 64x1x1"),
        "{limited}"
    );
}

#[test]
fn each_version_of_code_object_is_launched() {
    let scratch = Scratch::new();
    for version in ["4", "5", "6"] {
        let flags = [&format!("-mcode-object-version={version}"), FAULTS];
        let program = scratch.build_text(&mut gpu_cc(&flags), "program");
        assert_eq!(
            scratch.logged("hsa", &program, &[]).contains("a heap"),
            version != "4",
            "{version}"
        );
    }
}

#[test]
fn a_small_gpu_does_without_the_pool_for_malloc() {
    let scratch = Scratch::new();
    std::fs::write(scratch.path("small.toml"), "version = 1\nvendor = 'hsa'\ncapacity = '64 MiB'")
        .unwrap();
    let (program, small) = (
        scratch.build_text(&mut gpu_cc(&[FAULTS]), "program"),
        format!("sim:{}", scratch.path("small.toml").display()),
    );
    scratch.under("hsa", "--device hsa:0 --device", &[&small, &program]).assert_clean();
}

#[test]
fn qualify_passes_a_program_only_if_it_runs_a_kernel() {
    let scratch = Scratch::new();
    let program = scratch.build_text(&mut gpu_cc(&[FAULTS]), "program");
    for (mode, status, verdict) in
        [("plain", 0, "program  passed"), ("idle", 2, "it launched no kernel")]
    {
        let folder = scratch.path(mode);
        let run = scratch.under(
            "hsa",
            "",
            &[
                OFFSIM,
                "qualify",
                "--device",
                "hsa:0",
                "--cases",
                "1",
                "--output",
                folder.to_str().unwrap(),
                "--",
                &program,
                mode,
            ],
        );
        assert!(run.status == status && run.stdout.contains(verdict), "{run:#?}");
    }
}

#[test]
fn the_image_is_chosen_by_architecture_and_none_is_no_pass() {
    let scratch = Scratch::new();
    let several = [
        "-Xopenmp-target=nvptx64-nvidia-cuda",
        "--offload-arch=sm_80,sm_90",
        "-Xopenmp-target=amdgcn-amd-amdhsa",
        "--offload-arch=gfx908,gfx90a",
        FAULTS,
    ];
    let [several, other] =
        [("several", &several[..]), ("other", &[FAULTS])].map(|(name, flags)| {
            scratch.build_text(gpu_cc(flags).env("SM", "sm_80").env("GFX", "gfx908"), name)
        });
    let twinless = scratch.build_text(
        gpu_cc(&[FAULTS, "-w"]).env("TARGETS", "nvptx64-nvidia-cuda,amdgcn-amd-amdhsa"),
        "twinless",
    );
    let native = scratch.build_text(Clang::V22.command().arg(FAULTS), "native");
    for (driver, architecture) in [("cuda", "sm_90"), ("hsa", "gfx90a")] {
        let run = |program| scratch.under(driver, &format!("--device {driver}:0"), &[program]);
        run(&several).assert_clean();
        run(&other).assert_fails(2, &format!("images are for gfx908, sm_80, x86-64; build it with `--offload-arch={architecture}`"));
        run(&native).assert_fails(2, "the target region has no image that device 0 can run");
        run(&twinless).assert_fails(2, "has no native twin");
    }
}

#[test]
fn faults_and_failures_reach_the_user_through_the_hardware_path() {
    let scratch = Scratch::new();
    let [program, unified] = [("program", "-DDISCRETE"), ("unified", "-DUNIFIED")]
        .map(|(name, flag)| scratch.build_text(&mut gpu_cc(&["-g", flag, FAULTS]), name));
    for driver in DRIVERS {
        let run = |options, rest: &[&str]| {
            scratch.under(driver, &format!("--device {driver}:0 {options}"), rest)
        };
        let faulted = run("", &[&program, "kernel"]);
        assert_eq!(
            faulted.first_finding(),
            Some(("host-memory-on-device".into(), line_of(FAULTS, "// kernel")))
        );
        // The second is all that a real driver would tell.
        faulted.assert_fails(
            66,
            "error[invalid-access]: a kernel on device 0 uses an address that it cannot reach",
        );
        assert_eq!(
            run("", &[&program, "host"]).first_finding(),
            Some(("device-memory-on-host".into(), line_of(FAULTS, "// host")))
        );
        assert_eq!(
            run("", &[&program, "freed"]).first_finding(),
            Some(("use-after-free".into(), line_of(FAULTS, "// freed")))
        );
        run("", &[&program, "locked"]).assert_clean();
        run("", &[&program, "child"]).assert_fails(2, "a child of `fork` cannot use a GPU");
        run("", &[&program, "destructor"])
            .assert_fails(2, "images are unloaded before destructor functions run");
        run("--inject failed-copy=1", &[&program]).assert_fails(66, "error[device-failure]");
        run("", &[&unified, "kernel"]).assert_clean();
        run("--inject lost-device=4", &[&program]).assert_fails(66, "error[device-failure]");
        run("--inject out-of-memory=1+", &[&program]).assert_fails(66, "error[out-of-memory]");
    }
}

#[test]
fn a_gpu_that_is_not_there_is_an_error_and_never_the_simulator() {
    let scratch = Scratch::new();
    for (words, reason) in [
        ("run --device cuda:99 true", "cuda:99 is not available: "),
        ("run --device hsa:99 true", "hsa:99 is not available: "),
        ("conform --device cuda:99", "cuda:99 is not available: "),
        ("diff sim:hsa hsa:99", "hsa:99 is not available: "),
        ("devices --device cuda:99", "cuda:99 is not available: "),
        ("qualify --device cuda:99", "cuda:99 is not available: "),
        ("qualify --device sim:cuda", "takes cuda:N or hsa:N"),
        ("run --device cuda:first true", "a GPU is named by its number"),
        ("run --device cuda:0,0 true", "cuda:0 is named twice"),
        ("run --device cuda:0 --device cuda:0 true", "cuda:0 is named twice"),
        ("run --device cuda:0 --device hsa:0 true", "a run has one driver"),
        ("run --device cuda:0 --device sim:cuda true", "they need --driver"),
        ("run --device cuda:0 --inject failed-copy=1 true", "they need --driver"),
        ("run --driver rocm true", "there are `cuda` and `hsa`"),
        ("run --driver hsa --device cuda:0 true", "cuda:0 is no GPU of hsa"),
        ("run --driver hsa --device sim:cuda true", "sim:cuda has the rules of cuda"),
        ("run --driver hsa --device hsa:2 true", "the simulated driver has no hsa:2"),
        ("run --driver hsa true", "it did not initialize the hsa driver"),
    ] {
        let output = scratch
            .command()
            .current_dir(scratch.path(""))
            .args(words.split(' '))
            .output()
            .unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && stderr.contains(reason), "{words}: {stderr}");
    }
    let listed =
        String::from_utf8(scratch.command().arg("devices").output().unwrap().stdout).unwrap();
    let searches = [("cuda", "libcuda.so.1"), ("hsa", "libhsa-runtime64.so.1")];
    let says = |(driver, library)| {
        listed.lines().any(|it| {
            it.starts_with(&format!("{driver}:N: none; "))
                && (it.contains(library) || it.contains("no GPU"))
        })
    };
    assert!(searches.into_iter().all(says), "{listed}");
}
