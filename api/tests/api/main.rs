//! The safe API, as a user's tests would call it.
#![forbid(unsafe_code)]

mod buffers;
mod failures;
mod kernels;
mod mapping;
mod streams;

use std::time::Duration;

use offsim_api::{Gpu, Machine, Options, Profile};

fn profiles() -> impl Iterator<Item = Profile> {
    Profile::built_in_names().filter_map(Profile::built_in)
}

/// Two devices under the late schedule, for one host thread.
fn options(profile: Profile) -> Options {
    Options::new(vec![profile; 2]).patience(Duration::ZERO)
}

fn start(options: Options) -> (Machine, Gpu) {
    let machine = Machine::simulated(options).unwrap();
    let gpu = machine.gpu(0).unwrap();
    (machine, gpu)
}

fn cuda() -> (Machine, Gpu) {
    start(options(Profile::cuda()))
}

fn bytes_in_use(machine: &Machine) -> usize {
    machine.platform().unwrap().bytes_in_use(0)
}
