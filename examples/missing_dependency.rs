//! A test catches a missing stream dependency. `cargo run --example missing_dependency` shows it.

use offsim::{Error, FailedSeeds, Gpu, Machine, Options, Profile, explore};

#[derive(Clone, Copy, PartialEq)]
enum Version {
    Buggy,
    Fixed,
}

/// The code under test: it uploads on one stream, and computes on another.
fn sum_on_gpu(
    machine: &Machine,
    gpu: &Gpu,
    values: &[u32],
    version: Version,
) -> Result<u32, Error> {
    let (input, output) = (gpu.allocate::<u32>(values.len())?, gpu.allocate::<u32>(1)?);
    let (upload, compute) = (gpu.stream()?, gpu.stream()?);

    upload.copy(&machine.host(values)?, &input)?;
    if version == Version::Fixed {
        compute.wait(&upload.record()?)?;
    }
    let (terms, sum) = (input.slice(), output.slice());
    compute.launch(move |kernel| {
        let total = kernel.read(terms).into_iter().fold(0, u32::wrapping_add);
        kernel.set(sum, 0, total);
    })?;
    compute.synchronize()?;
    Ok(output.to_vec()?[0])
}

/// The user's test, under 16 schedules.
fn test_sum(version: Version) -> Result<(), FailedSeeds> {
    explore(&Options::new([Profile::cuda()]), 0..16, |machine| {
        assert_eq!(sum_on_gpu(machine, &machine.gpu(0)?, &[1, 2, 3, 4], version)?, 10);
        Ok(())
    })
}

fn main() {
    // The summary has the assertion's message.
    std::panic::set_hook(Box::new(|_| {}));
    for (name, version) in [("without the event", Version::Buggy), ("with it", Version::Fixed)] {
        match test_sum(version) {
            Ok(()) => println!("{name}: all seeds passed"),
            Err(failed) => println!("{name}: {failed}\n"),
        }
    }
}

#[test]
fn the_fixed_version_passes() -> Result<(), FailedSeeds> {
    test_sum(Version::Fixed)
}

#[test]
fn the_bug_hides_under_the_eager_schedule_and_shows_under_the_late_one() {
    assert_eq!(test_sum(Version::Buggy).unwrap_err().failures[0].0, 1);
}
