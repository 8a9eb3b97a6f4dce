//! Makes a failing scenario smaller, as a proptest value tree.
//!
//! Any list of operations is a scenario, as the model leaves out those that an edit has made undefined.

use offsim_reference::{
    AttachWhen, Construct, Device, Directive, Item, Memory, Op, Pool, Probe, Query, Scenario,
    Setup, Side, Spot, Stream, Transfer,
};
use proptest::strategy::ValueTree;

/// A scenario, and the search for a simpler one.
pub struct Shrinker {
    /// The simplest that is known to fail.
    best: Scenario,
    /// What is being tried in its place.
    trial: Option<Scenario>,
    /// The edits of `best`, and how many of them have been tried.
    edits: Vec<Edit>,
    tried: usize,
    /// Whether an edit has helped since the first was tried.
    has_progressed: bool,
}

#[derive(Clone)]
enum Edit {
    Remove(std::ops::Range<usize>),
    Replace(usize, Op),
    Setup(Setup),
    /// Moves all that is on this device to device 0.
    Merge(Device),
    /// Moves the work of the first stream to the second.
    Join(Stream, Stream),
}

impl Shrinker {
    pub fn new(scenario: Scenario) -> Self {
        Self { best: scenario, trial: None, edits: Vec::new(), tried: 0, has_progressed: true }
    }

    pub fn into_best(self) -> Scenario {
        self.best
    }

    fn try_next(&mut self) -> bool {
        if self.tried >= self.edits.len() && std::mem::take(&mut self.has_progressed) {
            (self.edits, self.tried) = (edits(&self.best), 0);
        }
        self.trial = self.edits.get(self.tried).map(|edit| {
            let mut trial = self.best.clone();
            match edit.clone() {
                Edit::Remove(range) => drop(trial.ops.drain(range)),
                Edit::Replace(index, op) => trial.ops[index] = op,
                Edit::Setup(setup) => trial.setup = setup,
                Edit::Join(from, to) => trial.ops.iter_mut().for_each(|op| join(op, from, to)),
                Edit::Merge(device) => {
                    trial.ops.iter_mut().for_each(|op| merge_into_first(op, device))
                }
            }
            trial
        });
        self.trial.is_some()
    }
}

impl ValueTree for Shrinker {
    type Value = Scenario;

    fn current(&self) -> Scenario {
        self.trial.as_ref().unwrap_or(&self.best).clone()
    }

    fn simplify(&mut self) -> bool {
        if let Some(trial) = self.trial.take() {
            (self.edits, self.best, self.has_progressed) = (edits(&trial), trial, true);
        }
        self.try_next()
    }

    fn complicate(&mut self) -> bool {
        self.tried += 1;
        self.try_next()
    }
}

/// Each makes the scenario strictly simpler. The boldest come first.
fn edits(Scenario { setup, ops }: &Scenario) -> Vec<Edit> {
    let mut edits = Vec::new();
    let mut len = ops.len().next_power_of_two();
    while len > 1 {
        len /= 2;
        let ends = (1..=ops.len()).rev().step_by(len);
        edits.extend(ends.map(|end| Edit::Remove(end.saturating_sub(len)..end)));
    }
    // An entry and its exit, or a store and its undoing, can only go together.
    edits.extend((2..=ops.len()).rev().map(|end| Edit::Remove(end - 2..end)));
    let uses = |device| ops.iter().any(|op| *op != changed(op, |op| merge_into_first(op, device)));
    edits.extend((1..setup.devices as u8).map(Device).filter(|&it| uses(it)).map(Edit::Merge));
    let opened = |op: &Op| if let Op::Open(stream, _) = *op { Some(stream) } else { None };
    for (from, to) in ops
        .iter()
        .filter_map(opened)
        .flat_map(|from| ops.iter().filter_map(opened).map(move |to| (from, to)))
    {
        edits.extend((to < from).then_some(Edit::Join(from, to)));
    }
    let setups = [
        Setup { memory: Memory::Discrete, ..*setup },
        Setup { devices: (setup.devices - 1).max(1), ..*setup },
        Setup { schedule: Setup::default().schedule, ..*setup },
    ];
    edits.extend(setups.into_iter().filter(|simpler| simpler != setup).map(Edit::Setup));
    for (index, op) in ops.iter().enumerate().rev() {
        edits.extend(
            simpler(op).into_iter().filter(|it| it != op).map(|it| Edit::Replace(index, it)),
        );
    }
    edits
}

fn changed<T: Clone>(value: &T, change: impl FnOnce(&mut T)) -> T {
    let mut value = value.clone();
    change(&mut value);
    value
}

fn simpler(op: &Op) -> Vec<Op> {
    let mut all = match op {
        Op::Construct(construct) => {
            simpler_constructs(construct).into_iter().map(Op::Construct).collect()
        }
        Op::Allocate { buffer, size, pool: Pool::Pinned(device) | Pool::Managed(device) } => {
            let with = |pool| Op::Allocate { buffer: *buffer, size: *size, pool };
            vec![with(Pool::Pageable), with(Pool::Device(*device))]
        }
        Op::Transfer(transfer, stream) => {
            let transfers =
                simpler_transfers(transfer).into_iter().map(|it| Op::Transfer(it, *stream));
            [Op::Transfer(transfer.clone(), None)].into_iter().chain(transfers).collect()
        }
        &Op::Probe(device, probe, _) => vec![Op::Probe(device, probe, None)],
        &Op::Write { to, len, .. } => vec![Op::Write { to, len, first: 0 }],
        _ => Vec::new(),
    };
    for (index, &mut number) in numbers(&mut op.clone()).into_iter().enumerate() {
        let mut smaller =
            vec![0, 1, number % 4, number / 2, number.saturating_sub(4), number.saturating_sub(1)];
        smaller.retain(|&it| it < number);
        smaller.sort_unstable();
        smaller.dedup();
        all.extend(smaller.into_iter().map(|value| changed(op, |op| *numbers(op)[index] = value)));
    }
    all
}

fn simpler_transfers(transfer: &Transfer) -> Vec<Transfer> {
    match *transfer {
        Transfer::Fill { to, len, value } => {
            let plain = [1, -1, 0x100].into_iter().take_while(|&plain| plain != value);
            plain.map(|value| Transfer::Fill { to, len, value }).collect()
        }
        Transfer::Words { to, len, .. } => vec![Transfer::Words { to, len, word: 1 }],
        Transfer::Rect { from, to, element, ref axes } => {
            let without = |index| changed(axes, |axes| _ = axes.remove(index));
            (0..axes.len())
                .filter(|_| axes.len() > 1)
                .map(|it| Transfer::Rect { from, to, element, axes: without(it) })
                .collect()
        }
        Transfer::Copy { .. } => Vec::new(),
    }
}

fn simpler_constructs(construct: &Construct) -> Vec<Construct> {
    let mut all = vec![changed(construct, |it| it.failure = None)];
    if let Directive::Target(_) = construct.directive {
        all.push(changed(construct, |it| it.directive = Directive::Enter));
    }
    for index in 0..construct.attachments.len() {
        all.push(changed(construct, |it| _ = it.attachments.remove(index)));
        all.push(changed(construct, |it| it.attachments[index].when = AttachWhen::New));
    }
    all.extend(
        (0..construct.items.len()).map(|index| changed(construct, |it| _ = it.items.remove(index))),
    );
    for (index, item) in construct.items.iter().enumerate() {
        for modifier in item.modifiers {
            all.push(changed(construct, |it| {
                it.items.iter_mut().for_each(|item| item.modifiers -= modifier)
            }));
            all.push(changed(construct, |it| it.items[index].modifiers -= modifier));
        }
    }
    all
}

/// Its sizes and offsets.
fn numbers(op: &mut Op) -> Vec<&mut usize> {
    fn of_probe(Probe { from, to, len, .. }: &mut Probe) -> Vec<&mut usize> {
        vec![len, &mut from.offset, &mut to.offset]
    }
    match op {
        Op::Allocate { size, .. } => vec![size],
        Op::Write { to, len, .. } | Op::Query(Query::Read { at: to, len }) => {
            vec![len, &mut to.offset]
        }
        Op::Point { at, to } | Op::Query(Query::Follow { at, origin: to }) => {
            vec![&mut at.offset, &mut to.offset]
        }
        Op::Transfer(Transfer::Fill { to, len, .. } | Transfer::Words { to, len, .. }, _)
        | Op::Query(Query::Accessible { pointer: to, len }) => vec![len, &mut to.spot.offset],
        Op::Transfer(Transfer::Copy { from, to, len }, _) => {
            vec![len, &mut from.spot.offset, &mut to.spot.offset]
        }
        Op::Transfer(Transfer::Rect { from, to, element, axes }, _) => {
            let of_axes = axes.iter_mut().flat_map(|it| {
                [
                    &mut it.count,
                    &mut it.from.offset,
                    &mut it.to.offset,
                    &mut it.from.dimension,
                    &mut it.to.dimension,
                ]
            });
            [element, &mut from.spot.offset, &mut to.spot.offset]
                .into_iter()
                .chain(of_axes)
                .collect()
        }
        Op::Probe(_, probe, _) => of_probe(probe),
        Op::Construct(Construct { directive, items, attachments, .. }) => {
            let mut all =
                if let Directive::Target(probe) = directive { of_probe(probe) } else { Vec::new() };
            all.extend(items.iter_mut().flat_map(|Item { section, base, .. }| {
                [base, &mut section.len, &mut section.offset]
            }));
            all.extend(attachments.iter_mut().map(|it| &mut it.pointee.offset));
            all
        }
        Op::Associate { host, storage, .. } => {
            vec![&mut host.len, &mut host.offset, &mut storage.offset]
        }
        Op::Stray(_, at)
        | Op::Disassociate { host: at, .. }
        | Op::Query(Query::Present { at, .. }) => vec![&mut at.offset],
        _ => Vec::new(),
    }
}

fn join(op: &mut Op, from: Stream, to: Stream) {
    if let Op::Transfer(_, Some(stream))
    | Op::Probe(_, _, Some(stream))
    | Op::Open(stream, _)
    | Op::Record(_, stream)
    | Op::Await(_, stream)
    | Op::Wait(stream) = op
        && *stream == from
    {
        *stream = to;
    }
}

/// Makes it name device 0 wherever it names `device`.
fn merge_into_first(op: &mut Op, device: Device) {
    fn copy(spot: &mut Spot) -> Option<&mut Device> {
        spot.copy_on.as_mut()
    }
    fn of_pointer(pointer: &mut offsim_reference::Pointer) -> [Option<&mut Device>; 2] {
        [
            if let Side::Device(device) = &mut pointer.side { Some(device) } else { None },
            copy(&mut pointer.spot),
        ]
    }
    let named: Vec<Option<&mut Device>> = match op {
        Op::Allocate { pool, .. } | Op::Free { pool, .. } => match pool {
            Pool::Pageable => Vec::new(),
            Pool::Device(it) | Pool::Pinned(it) | Pool::Managed(it) => vec![Some(it)],
        },
        Op::Grant { peers, .. } => peers.iter_mut().map(Some).collect(),
        Op::Write { to: at, .. } | Op::Query(Query::Read { at, .. }) => vec![copy(at)],
        Op::Point { at, to } | Op::Query(Query::Follow { at, origin: to }) => {
            vec![copy(at), copy(to)]
        }
        Op::Transfer(Transfer::Fill { to, .. } | Transfer::Words { to, .. }, _)
        | Op::Query(Query::Accessible { pointer: to, .. }) => of_pointer(to).into(),
        Op::Transfer(Transfer::Copy { from, to, .. } | Transfer::Rect { from, to, .. }, _) => {
            of_pointer(from).into_iter().chain(of_pointer(to)).collect()
        }
        Op::Probe(device, Probe { from, to, .. }, _) => vec![Some(device), copy(from), copy(to)],
        Op::Stray(device, at) => vec![Some(device), copy(at)],
        Op::Construct(Construct { device, .. })
        | Op::Associate { device, .. }
        | Op::Disassociate { device, .. }
        | Op::Open(_, device)
        | Op::Query(Query::Present { device, .. } | Query::Mappings(device)) => vec![Some(device)],
        Op::Record(..) | Op::Await(..) | Op::Wait(_) | Op::Query(Query::Allocations) => Vec::new(),
    };
    named.into_iter().flatten().filter(|it| **it == device).for_each(|it| *it = Device(0));
}
