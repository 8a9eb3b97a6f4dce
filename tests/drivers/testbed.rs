//! The testbed on `cuda:N` and `hsa:N`.

use crate::*;

fn conform(scratch: &Scratch, driver: &str, options: &str, words: &str) -> Run {
    let failures = scratch.path("failures");
    let words: Vec<_> =
        words.split(' ').chain(["--failures", failures.to_str().unwrap()]).collect();
    scratch.under(driver, &format!("{options} -- {OFFSIM}"), &words)
}

fn the_whole_suite_passes(driver: &str, unified: &str) {
    let scratch = Scratch::new();
    let runs = [
        (String::new(), format!("conform --device {driver}:0")),
        ("--count 3".into(), format!("diff sim:{driver} {driver}:2,0,1 --cases 400")),
        (format!("--device {unified}"), format!("conform --device {driver}:0,1 --cases 400")),
    ];
    for (options, words) in runs {
        let run = conform(&scratch, driver, &options, &words);
        run.assert_says("(simulated): ");
        let skipped: Vec<_> = run.stdout.lines().filter(|line| line.contains("skipped")).collect();
        assert!(
            matches!(skipped[..], [line] if line.starts_with("memory-isolation") && line.ends_with("needs faults")),
            "{}",
            run.stdout
        );
    }
}

#[test]
fn the_cuda_back_end_conforms() {
    the_whole_suite_passes("cuda", "sim:cuda-hmm");
}

#[test]
fn the_hsa_back_end_conforms() {
    the_whole_suite_passes("hsa", "sim:hsa-apu");
}

#[test]
fn gpus_that_have_less_conform_too() {
    let scratch = Scratch::new();
    for (driver, pools) in
        [("cuda", "'device-coarse', 'host-fine'"), ("hsa", "'device-coarse', 'host-kernarg'")]
    {
        let profile = scratch.path("less.toml");
        std::fs::write(&profile, format!("version = 1\nvendor = '{driver}'\npeer_access = 'never'\nmax_threads = 32\npools = [{pools}]")).unwrap();
        conform(
            &scratch,
            driver,
            &format!("--device sim:{}", profile.display()),
            &format!("conform --device {driver}:0,1 --cases 200"),
        )
        .assert_says("passed");
    }
}

#[test]
fn conform_takes_every_gpu_that_is_present_and_calls_none_of_these_hardware() {
    let scratch = Scratch::new();
    let run = conform(&scratch, "hsa", "", "conform --cases 20");
    ["sim:cuda (simulated): ", "hsa:0 (simulated): ", "hsa:1 (simulated): "]
        .into_iter()
        .for_each(|it| run.assert_says(it));
    assert!(!run.stdout.contains("hardware"));
    scratch
        .under("hsa", "", &[OFFSIM, "devices"])
        .assert_says("hsa:1 on sim:hsa (simulated)\n  architecture    gfx90a:sramecc+:xnack-");
}

#[test]
fn qualify_records_a_gpu_and_shows_where_it_differs_from_the_model() {
    let scratch = Scratch::new();
    let folder = scratch.path("results");
    // It stands for a GPU that is not quite like the model.
    let profile = scratch.path("wide.toml");
    std::fs::write(&profile, "version = 1\nalignment = 512\n").unwrap();
    let qualify = |program| {
        scratch.under(
            "cuda",
            &format!("--device sim:cuda --device sim:{}", profile.display()),
            &[
                OFFSIM,
                "qualify",
                "--device",
                "cuda:1",
                "--cases",
                "30",
                "--output",
                folder.to_str().unwrap(),
                "--",
                program,
            ],
        )
    };
    let run = qualify("false");
    assert_eq!(
        (run.status, &run.stdout),
        (2, &std::fs::read_to_string(folder.join("summary.txt")).unwrap())
    );
    insta::assert_snapshot!(run.stdout.replace(folder.parent().unwrap().to_str().unwrap(), "."));
    qualify("true").assert_fails(2, "is not empty");

    let recording = folder.join("gpu.recording");
    let text = std::fs::read_to_string(&recording).unwrap();
    assert!(
        text.contains("\norigin simulated\n")
            && text.contains(&format!(
                "\nproduct sim:{} (simulated), sm_90, CUDA 12.9\n",
                profile.display()
            ))
    );
    let compared = scratch
        .command()
        .args(["diff", "sim:cuda", &format!("rec:{}", recording.display())])
        .output()
        .unwrap();
    let stdout = String::from_utf8(compared.stdout).unwrap();
    assert!(
        compared.status.success()
            && stdout.contains("cuda:1 (simulated, recorded): 100 scenarios")
            && stdout.contains("CUDA 12.9"),
        "{stdout}"
    );
}

#[test]
fn the_fuzzers_scenarios_pass_through_the_drivers() {
    if inner_mode().is_some() {
        let inputs = ["scenario", "mapping"]
            .map(|it| root().join("fuzz/corpus").join(it).read_dir().unwrap());
        return inputs.into_iter().flatten().for_each(|it| {
            offsim_fuzz::scenario::run(&std::fs::read(it.unwrap().path()).unwrap())
        });
    }
    for driver in DRIVERS {
        let test = "testbed::the_fuzzers_scenarios_pass_through_the_drivers";
        Scratch::new()
            .rerun(test, driver, &["--count", "4"], &format!("{driver}:0,1,2,3"))
            .assert_says("1 passed");
    }
}
