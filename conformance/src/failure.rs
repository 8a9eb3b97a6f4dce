//! A failing scenario, as reports show it.

use offsim_reference::Answer;

use crate::{Divergence, Plan, Role};

/// A scenario that an entrant fails.
#[derive(Clone, Debug)]
pub struct Failure {
    /// The case that it came from.
    pub case: u64,
    /// How many operations that had.
    pub original_len: usize,
    /// Of the shrunk scenario, with no operation left out.
    pub plan: Plan,
    /// Its first wrong answer.
    pub divergence: Divergence,
    /// False if it passed when it was run again, and so could not be shrunk.
    pub repeats: bool,
    /// What the other entrant answers at that step, if it can be asked.
    pub other: Option<Answer>,
}

impl Failure {
    /// Numbers the operations that were run from 0 again.
    pub fn new(case: u64, plan: &Plan, divergence: &Divergence) -> Self {
        let (mut plan, mut count) = (Plan { omitted: Vec::new(), ..plan.clone() }, 0);
        for step in &mut plan.steps {
            count += usize::from(matches!(step.role, Role::Operation(_)));
            if let Role::Operation(index) | Role::Check(index) = &mut step.role {
                *index = count.saturating_sub(1);
            }
        }
        Self {
            case,
            original_len: count,
            plan,
            divergence: divergence.clone(),
            repeats: true,
            other: None,
        }
    }
}
