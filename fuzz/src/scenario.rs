//! Whole scenarios against the model, on the device that `OFFSIM_FUZZ_DEVICE` names, or on simulated
//! ones. `OFFSIM_FUZZ_KNOWN` may name a file of known differences, and `lib:PATH` needs the `offsim`
//! executable in `OFFSIM_FUZZ_COMMAND`.

use std::cell::RefCell;
use std::env::{var, var_os};
use std::time::Duration;

use arbitrary::Unstructured;
use offsim_conformance::generate::{Choices, Focus, Scenarios};
use offsim_conformance::reference::Scenario;
use offsim_conformance::subject::library::{Launcher, Library};
use offsim_conformance::subject::{Direct, Hardware, Simulated};
use offsim_conformance::{Campaign, Known, Spec, Subject, report};
use offsim_sim::{Availability, PoolKind, Profile};

use crate::choices::Bytes;

/// Less than libFuzzer's own limit, so that a library's hang is explained.
const TIMEOUT: Duration = Duration::from_secs(5);
const CANNOT_RUN: i32 = 2;

pub(crate) struct Bench {
    subjects: Vec<Box<dyn Subject>>,
    campaign: Campaign,
}

thread_local! {
    static BENCH: RefCell<Bench> = RefCell::new(Bench::from_environment().unwrap_or_else(|error| {
        eprintln!("scenario: {error}");
        std::process::exit(CANNOT_RUN)
    }));
}

/// Generates a scenario from `input`, and runs it.
pub fn run(input: &[u8]) {
    BENCH.with_borrow_mut(|bench| bench.generate_and_run(input, Focus::Everything));
}

impl Bench {
    /// The built-in profiles, and two that differ from them in all else that the model knows.
    pub fn simulated() -> Self {
        let (mut closed, mut open) = (Profile::cuda(), Profile::hsa());
        (closed.peer_access, closed.unified_memory) = (Availability::Never, Availability::Never);
        (closed.pools, closed.alignment) = (vec![PoolKind::DeviceCoarse], 16);
        (open.peer_access, open.pools) = (
            Availability::Always,
            vec![PoolKind::DeviceFine, PoolKind::HostCoarse, PoolKind::Managed],
        );
        let profiles = Spec::built_in().chain([closed, open]);
        let subjects =
            profiles.map(|profile| Box::new(Direct::new(Simulated(profile))) as _).collect();
        Self { subjects, campaign: Campaign::default() }
    }

    fn from_environment() -> Result<Self, Box<dyn std::error::Error>> {
        let Ok(spec) = var("OFFSIM_FUZZ_DEVICE") else { return Ok(Self::simulated()) };
        let subject: Box<dyn Subject> = match spec.parse()? {
            Spec::Simulated(profile) => Box::new(Direct::new(Simulated(profile))),
            Spec::Gpus(ids) => Box::new(Direct::new(Hardware::new(&ids)?)),
            Spec::Library(path) => {
                let program =
                    var_os("OFFSIM_FUZZ_COMMAND").ok_or("OFFSIM_FUZZ_COMMAND is not set")?.into();
                Box::new(Library::open(&path, Launcher { program, timeout: TIMEOUT })?)
            }
            Spec::Recording(_) => return Err("a recording cannot be fuzzed".into()),
        };
        let known = match var_os("OFFSIM_FUZZ_KNOWN") {
            Some(path) => std::fs::read_to_string(path)?.parse()?,
            None => Known::default(),
        };
        Ok(Self { subjects: vec![subject], campaign: Campaign { known, ..Campaign::default() } })
    }

    pub fn generate_and_run(&mut self, input: &[u8], focus: Focus) {
        let mut bytes = Bytes(Unstructured::new(input));
        let index = bytes.below(self.subjects.len().max(2)) % self.subjects.len();
        let scenarios = Scenarios {
            traits: self.subjects[index].identity().traits,
            known: &self.campaign.known,
            focus,
        };
        let scenario = scenarios.generate(&mut bytes);
        self.run(index, &scenario);
    }

    /// Panics, with the shrunk scenario, if the subject that `pick` selects departs from the model.
    pub fn run(&mut self, pick: usize, scenario: &Scenario) {
        let index = pick % self.subjects.len();
        let subject = &mut *self.subjects[index];
        if let Some(failure) = self.campaign.try_one(subject, scenario).expect("the device works") {
            let title = report::title(subject.identity(), false);
            panic!(
                "{}\nfor `offsim replay`:\n{}",
                report::explanation(&failure, &[&title]),
                failure.plan.scenario()
            );
        }
    }
}
