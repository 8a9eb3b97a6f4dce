//! The reference model. It does each operation at once, on a copy of its state, and keeps the
//! result only if the operation turned out to be defined and did not fail.

mod constructs;
mod inspect;
mod memory;
mod order;
mod routines;
mod table;

use std::rc::Rc;

use self::memory::Block;
use self::order::Order;
use self::table::Mapping;
use crate::{Answer, Device, Features, Memory, Op, Setup, Situation, Situations, Traits};

/// The state that a scenario has reached.
#[derive(Clone)]
pub struct Model {
    traits: Traits,
    setup: Setup,
    blocks: Vec<Rc<Block>>,
    blocks_made: usize,
    mappings: Vec<Mapping>,
    order: Order,
    has_faulted: bool,
    /// What is known of the operation in progress.
    current: Current,
}

#[derive(Clone, Copy, Default)]
struct Current {
    stream: Option<crate::Stream>,
    situations: Situations,
    allocations: usize,
    has_copied: bool,
}

/// What an operation must give.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Expected {
    pub answer: Answer,
    pub situations: Situations,
}

/// Why an operation must not be run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Skip {
    /// No specification gives it a meaning, for this reason.
    Undefined(&'static str),
    /// The subject does not have this.
    Lacks(Features),
}

/// Why an operation leaves the state as it was.
enum Stop {
    Skip(Skip),
    Refused,
}

type Outcome<T = ()> = Result<T, Stop>;

fn undefined<T>(reason: &'static str) -> Outcome<T> {
    Err(Stop::Skip(Skip::Undefined(reason)))
}

fn defined_if(condition: bool, reason: &'static str) -> Outcome {
    if condition { Ok(()) } else { undefined(reason) }
}

impl Model {
    /// The state before the first operation.
    pub fn new(traits: Traits, setup: Setup) -> Self {
        Self {
            traits,
            setup,
            blocks: Vec::new(),
            blocks_made: 0,
            mappings: Vec::new(),
            order: Order::default(),
            has_faulted: false,
            current: Current::default(),
        }
    }

    /// Does an operation. One that is skipped or refused changes nothing.
    pub fn step(&mut self, op: &Op) -> Result<Expected, Skip> {
        let before = (!matches!(op, Op::Query(_))).then(|| self.clone());
        self.current = Current { stream: op.queued_on(), ..Current::default() };
        let outcome = self.apply(op);
        let mut situations = self.current.situations;
        let stop = match outcome {
            Ok(answer) => return Ok(Expected { answer, situations }),
            Err(stop) => stop,
        };
        if let Some(before) = before {
            *self = before;
        }
        situations.insert(Situation::Refused);
        match stop {
            Stop::Skip(skip) => Err(skip),
            Stop::Refused => Ok(Expected { answer: Answer::Refused(String::new()), situations }),
        }
    }

    fn apply(&mut self, op: &Op) -> Outcome<Answer> {
        defined_if(!self.has_faulted, "a kernel has faulted")?;
        if self.is_unified() {
            self.require(Features::UNIFIED | Features::CHOICES)?;
        }
        match *op {
            Op::Query(query) => return self.answer(query),
            Op::Stray(device, at) => return self.stray(device, at).map(|()| Answer::Fault),
            Op::Allocate { buffer, size, pool } => self.allocate(buffer, size, pool),
            Op::Free { buffer, pool } => self.free(buffer, pool),
            Op::Grant { buffer, ref peers } => self.grant(buffer, peers),
            Op::Write { to, len, first } => self.write(to, len, first),
            Op::Point { at, to } => self.point(at, to),
            Op::Transfer(ref transfer, _) => self.transfer(transfer),
            Op::Probe(device, probe, _) => self.launch(device, probe),
            Op::Construct(ref construct) => self.construct(construct),
            Op::Associate { device, host, storage } => self.associate(device, host, storage),
            Op::Disassociate { device, host } => self.disassociate(device, host),
            Op::Open(stream, device) => self.open(stream, device),
            Op::Record(event, stream) => self.record(event, stream),
            Op::Await(event, stream) => self.await_event(event, stream),
            Op::Wait(stream) => self.wait(stream),
        }
        .map(|()| Answer::Done)
    }

    fn is_unified(&self) -> bool {
        self.setup.memory == Memory::Unified
    }

    fn note(&mut self, situation: Situation) {
        self.current.situations.insert(situation);
    }

    /// Gives the condition back.
    fn note_if(&mut self, condition: bool, situation: Situation) -> bool {
        if condition {
            self.note(situation);
        }
        condition
    }

    fn require(&self, features: Features) -> Outcome {
        let missing = features - self.traits.features;
        if missing.is_empty() { Ok(()) } else { Err(Stop::Skip(Skip::Lacks(missing))) }
    }

    fn require_device(&self, device: Device) -> Outcome {
        defined_if(device.index() < self.setup.devices, "there is no such device")
    }

    /// Where `condition` holds, OpenMP leaves the result open and offsim has chosen one.
    fn choice_if(&self, condition: bool) -> Outcome {
        if condition { self.require(Features::CHOICES) } else { Ok(()) }
    }

    /// The operation is erroneous. OpenMP lets anything happen then, and offsim refuses it.
    fn refuse<T>(&mut self, situation: Situation) -> Outcome<T> {
        self.require(Features::CHOICES)?;
        self.note(situation);
        Err(Stop::Refused)
    }
}
