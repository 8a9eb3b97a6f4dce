//! Lets proptest look for the smallest scenario that breaks the same invariant as a failing one.

mod tree;

use std::cell::RefCell;
use std::time::{Duration, Instant};

use offsim_reference::{Features, Scenario};
use proptest::test_runner::{Config, TestCaseError, TestRunner};

pub use self::tree::Shrinker;
use crate::{Failure, Known, Subject, try_scenario};

/// Only a subject that hangs takes this long.
const PATIENCE: Duration = Duration::from_secs(60);
/// A shrunk scenario with more operations is worth a slower search.
const SHORT: usize = 8;

pub fn shrink(
    subject: &mut dyn Subject,
    features: Features,
    known: &Known,
    failure: Failure,
) -> Failure {
    let (deadline, best) = (Instant::now() + PATIENCE, Failure { repeats: false, ..failure });
    let mut shrinking = Shrinking { subject, features, known, deadline, best };
    shrinking.search(Start::Used);
    // What a passing attempt leaves in freed memory can make the next one pass too.
    if shrinking.best.repeats && shrinking.best.plan.operations().count() > SHORT {
        shrinking.search(Start::Fresh);
    }
    shrinking.best
}

struct Shrinking<'a> {
    subject: &'a mut dyn Subject,
    features: Features,
    known: &'a Known,
    deadline: Instant,
    best: Failure,
}

/// The state of a subject as an attempt begins. A fresh one can cost a process.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Start {
    Used,
    Fresh,
}

impl Shrinking<'_> {
    fn search(&mut self, start: Start) {
        let config = Config {
            max_shrink_iters: u32::MAX - 1,
            max_shrink_time: 0,
            verbose: 0,
            failure_persistence: None,
            ..Config::default()
        };
        let (tree, this) = (Shrinker::new(self.best.plan.scenario()), RefCell::new(self));
        // What it would give back is kept in `best`, with its plan and answer.
        let _ = TestRunner::new(config).run_one(tree, |scenario| {
            let this = &mut *this.borrow_mut();
            // `offsim replay` starts afresh, so only such a failure counts.
            let fails_used =
                start == Start::Fresh || this.attempt(&scenario, Start::Used).is_some();
            let Some(failure) = fails_used.then(|| this.attempt(&scenario, Start::Fresh)).flatten()
            else {
                return Ok(());
            };
            this.best = failure;
            Err(TestCaseError::fail("it still fails"))
        });
    }

    fn attempt(&mut self, scenario: &Scenario, start: Start) -> Option<Failure> {
        if Instant::now() > self.deadline {
            return None;
        }
        if start == Start::Fresh {
            self.subject.discard();
        }
        let (plan, run) = try_scenario(self.subject, scenario, self.features, self.known).ok()?;
        let divergence =
            run.divergence.filter(|it| it.invariant == self.best.divergence.invariant)?;
        Some(Failure {
            original_len: self.best.original_len,
            ..Failure::new(self.best.case, &plan, &divergence)
        })
    }
}
