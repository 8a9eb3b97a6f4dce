//! Makes scenarios.
//!
//! Operations are proposed from the model's state, and kept unless it calls them undefined. Each
//! scenario draws its own mix of them, so that some are all mapping and others all streams.

mod mapping;
mod memory;
mod sweep;

use offsim_reference::{Device, Features, Memory, Model, Op, Scenario, Setup, Skip, Traits};
use proptest::strategy::{NewTree, Strategy};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use rand::Rng;

use crate::shrink::Shrinker;
use crate::{Known, Omission};

const LENGTHS: std::ops::RangeInclusive<usize> = 40..=60;
/// A mix can be one in which little is defined.
const PROPOSALS_PER_OP: usize = 8;
const MOST_DEVICES: usize = 3;

/// Where a generator's decisions come from: random numbers, or a fuzzer's bytes.
pub trait Choices {
    /// A number below `bound`, which is not 0.
    fn below(&mut self, bound: usize) -> usize;

    /// Whether the scenario should end here.
    fn is_spent(&self) -> bool {
        false
    }
}

impl Choices for TestRng {
    /// Not by `rand`'s ranges, whose method may change.
    fn below(&mut self, bound: usize) -> usize {
        self.next_u32() as usize % bound
    }
}

/// Which operations scenarios have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Focus {
    /// All kinds.
    Everything,
    /// Only those that work on the mapping table.
    Mapping,
}

/// The scenarios for a subject. As a proptest strategy, it shrinks them too.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Scenarios<'a> {
    pub traits: Traits,
    pub known: &'a Known,
    pub focus: Focus,
}

impl Strategy for Scenarios<'_> {
    type Tree = Shrinker;
    type Value = Scenario;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        Ok(Shrinker::new(self.generate(runner.rng())))
    }
}

type Proposal = fn(&mut Builder<'_>) -> Option<()>;

/// Families of proposals, each with its usual weight. A scenario has a family or lacks it.
const MAPPING: &[(usize, Proposal)] = &[
    (8, |it| it.enter()),
    (6, |it| it.exit()),
    (3, |it| it.update()),
    (3, |it| it.target()),
    (3, |it| it.ask_about_mappings()),
];
const POINTERS: &[(usize, Proposal)] = &[(5, |it| it.attach()), (1, |it| it.point().map(drop))];
const ASSOCIATION: &[(usize, Proposal)] = &[(2, |it| it.associate()), (1, |it| it.disassociate())];
const FILLS: &[(usize, Proposal)] = &[(7, |it| it.fill()), (2, |it| it.fill_words())];
const COPIES: &[(usize, Proposal)] =
    &[(5, |it| it.copy()), (4, |it| it.rect()), (3, |it| it.probe())];
const REACH: &[(usize, Proposal)] = &[(6, |it| it.ask_about_reach()), (2, |it| it.grant())];
const BASICS: &[(usize, Proposal)] =
    &[(1, |it| it.allocate()), (1, |it| it.free()), (3, |it| it.write())];

impl Scenarios<'_> {
    /// The scenario that `seed` has at this number. The first few are the same for every seed, and
    /// try every alignment and small length of a fill.
    pub fn case(&self, seed: u64, number: u64) -> Scenario {
        sweep::scenario(number).unwrap_or_else(|| {
            let key = [seed, number, 0, 0].map(u64::to_le_bytes);
            let rng = TestRng::from_seed(RngAlgorithm::ChaCha, key.as_flattened());
            let tree = self.new_tree(&mut TestRunner::new_with_rng(Config::default(), rng));
            tree.expect("generating never fails").into_best()
        })
    }

    /// One scenario.
    pub fn generate(&self, choices: &mut dyn Choices) -> Scenario {
        let devices = [2, 1, 2, MOST_DEVICES][choices.below(4)].min(self.traits.devices);
        let is_unified =
            choices.below(8) == 7 && self.traits.has(Features::UNIFIED | Features::CHOICES);
        let memory = if is_unified { Memory::Unified } else { Memory::Discrete };
        let setup = Setup { devices, memory, schedule: 2 + choices.below(250) as u64 };
        let scale = if choices.below(12) == 11 { Scale::Large } else { Scale::Small };
        let (model, known) = (Model::new(self.traits, setup), self.known);
        let mut builder =
            Builder { choices, model, known, ops: Vec::new(), kept: 0, scale, streams: Vec::new() };

        let mut mix = BASICS.to_vec();
        let is_general = self.focus == Focus::Everything;
        if !is_general || builder.chance(60) {
            mix.extend(MAPPING);
            for (family, percent) in [(POINTERS, 50), (ASSOCIATION, 30)] {
                if builder.chance(percent) {
                    mix.extend(family);
                }
            }
        }
        if is_general {
            for family in [FILLS, COPIES, REACH] {
                if builder.chance(50) || mix.len() == BASICS.len() {
                    mix.extend(family);
                }
            }
            if builder.chance(25) {
                builder.open_streams();
                mix.extend([FILLS, COPIES, &[(6, |it| it.synchronize())]].concat());
            }
        }

        builder.allocate_first();
        let (len, total) = (builder.within(LENGTHS), mix.iter().map(|(weight, _)| weight).sum());
        for _ in 0..len * PROPOSALS_PER_OP {
            if builder.kept >= len || builder.choices.is_spent() {
                break;
            }
            let mut proposals =
                mix.iter().flat_map(|&(weight, it)| std::iter::repeat_n(it, weight));
            proposals.nth(builder.below(total)).and_then(|propose| propose(&mut builder));
        }
        // It costs a new machine.
        if is_general && builder.chance(2) {
            builder.stray();
        }
        Scenario { setup, ops: builder.ops }
    }
}

/// The size of a scenario's buffers. A large transfer needs two large ones, and they take longer.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scale {
    Small,
    Large,
}

struct Builder<'a> {
    choices: &'a mut dyn Choices,
    model: Model,
    known: &'a Known,
    ops: Vec<Op>,
    /// How many of `ops` will be run.
    kept: usize,
    scale: Scale,
    streams: Vec<(offsim_reference::Stream, Device)>,
}

impl Builder<'_> {
    /// Gives `None` unless it will be run. One that only this subject cannot run stays in the
    /// scenario, to be counted.
    fn propose(&mut self, op: Op) -> Option<()> {
        let outcome = self.known.step(&mut self.model, &op);
        if !matches!(outcome, Err(Omission::Skipped(Skip::Undefined(_)))) {
            self.ops.push(op);
        }
        outcome.ok().map(|_| self.kept += 1)
    }

    fn below(&mut self, bound: usize) -> usize {
        if bound > 1 { self.choices.below(bound) } else { 0 }
    }

    fn within(&mut self, range: std::ops::RangeInclusive<usize>) -> usize {
        range.start() + self.below((range.end() + 1).saturating_sub(*range.start()))
    }

    fn chance(&mut self, percent: usize) -> bool {
        self.below(100) >= 100 - percent
    }

    fn pick<T: Copy>(&mut self, among: &[T]) -> Option<T> {
        among.get(self.below(among.len())).copied()
    }

    fn device(&mut self) -> Device {
        // Mostly one, so that operations meet.
        Device(if self.chance(40) { self.below(self.model.setup().devices) as u8 } else { 0 })
    }
}
