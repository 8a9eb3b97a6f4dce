//! Clients that were written by others, against real drivers.

use cudarc::driver::{CudaContext, DevicePtr, LaunchConfig, PushKernelArg};

use crate::support::line_of;
use crate::*;

const SEEDS: [&str; 3] = ["0", "1", "2"];
const PROBE_PTX: &str = "hw/probe/probe.ptx";

#[test]
fn llvm_lists_the_simulated_gpus() {
    for driver in DRIVERS {
        let run = Scratch::new().under(
            driver,
            "--count 3 /usr/lib/llvm-22/bin/llvm-offload-device-info",
            &[],
        );
        run.assert_clean();
        assert_eq!(
            run.stdout.matches(&format!("Product Name: sim:{driver} (simulated)")).count(),
            3,
            "{}",
            run.stdout
        );
    }
}

#[test]
fn llvms_plugins_allocate_fill_copy_and_launch() {
    let (scratch, source) = (Scratch::new(), "tests/clients/liboffload.c");
    let mut clang = in_project("clang-22");
    clang.args([
        "-g",
        "-O1",
        source,
        "-I/usr/lib/llvm-22/include",
        "-L/usr/lib/llvm-22/lib",
        "-Wl,-rpath,/usr/lib/llvm-22/lib",
        "-lLLVMOffload",
    ]);
    let client = scratch.build_text(&mut clang, "client");
    for (driver, image) in [("cuda", &*scratch.cubin(PROBE_PTX)), ("hsa", "hw/probe/gfx90a.hsaco")]
    {
        for seed in SEEDS {
            scratch.under(driver, "--seed", &[seed, &client, image]).assert_says("right");
        }
        let run = scratch.under(driver, "", &[&client, image, "dereference"]);
        assert_eq!(
            (run.status, run.first_finding()),
            (66, Some(("device-memory-on-host".into(), line_of(source, "// dereference"))))
        );
    }
}

#[test]
fn nvidias_python_bindings_work() {
    let scratch = Scratch::new();
    let python = |seed, rest: &[&str]| {
        let mut command = scratch.offsim();
        command.args([
            "--driver",
            "cuda",
            "--seed",
            seed,
            "python3",
            "-B",
            "tests/clients/bindings.py",
            PROBE_PTX,
        ]);
        scratch.finish(command.args(rest).env("PYTHONPATH", unpacked("cuda")).output().unwrap())
    };
    SEEDS.into_iter().for_each(|seed| python(seed, &[]).assert_says("right"));
    python("0", &["dereference"])
        .assert_fails(66, "error[device-memory-on-host]: the host reads memory of device 1");
}

fn cudarc_program(mode: &str) -> Result<(), cudarc::driver::DriverError> {
    let context = CudaContext::new(1)?;
    assert_eq!(
        (context.name()?.as_str(), context.compute_capability()?),
        ("sim:cuda (simulated)", (9, 0))
    );
    let (stream, source) = (context.new_stream()?, [1u8, 2, 3, 4]);
    let (first, mut second) = (stream.clone_htod(&source)?, stream.alloc_zeros::<u8>(6)?);
    if mode == "dereference" {
        stream.synchronize()?;
        // SAFETY: not at all. It is the bug that is to be reported.
        unsafe { (first.device_ptr(&stream).0 as *const u8).read_volatile() };
    }
    stream.memcpy_dtod(&first.slice(2..), &mut second.slice_mut(3..5))?;
    let probe = context
        .load_module(std::fs::read_to_string(PROBE_PTX).unwrap().into())?
        .load_function("offsim_probe")?;
    let other = stream.fork()?;
    // SAFETY: these are the probe's arguments.
    unsafe {
        other
            .launch_builder(&probe)
            .arg(&first)
            .arg(&mut second)
            .arg(&2usize)
            .arg(&10usize)
            .launch(LaunchConfig::for_num_elems(2))
    }?;
    stream.join(&other)?;
    let result = stream.clone_dtoh(&second)?;
    stream.synchronize()?;
    assert_eq!(result, [11, 12, 0, 3, 4, 0]);
    Ok(())
}

#[test]
fn cudarc_works() {
    if let Some(mode) = inner_mode() {
        return cudarc_program(&mode).unwrap();
    }
    let rerun =
        |seed, mode| Scratch::new().rerun("clients::cudarc_works", "cuda", &["--seed", seed], mode);
    SEEDS.into_iter().for_each(|seed| rerun(seed, "correct").assert_says("1 passed"));
    rerun("0", "dereference")
        .assert_fails(66, "error[device-memory-on-host]: the host reads memory of device 1");
}
