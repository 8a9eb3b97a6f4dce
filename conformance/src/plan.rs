//! Turns a scenario into what a subject is asked: each defined operation, the queries that check it,
//! and at the end the operations that give everything back.

use offsim_reference::{
    Answer, Construct, Device, Directive, Expected, Features, Item, Model, Modifiers, Op, Pointer,
    Probe, Query, Scenario, Section, Setup, Side, Situation, Situations, Spot, TableRow, Traits,
    Transfer,
};

use crate::{Invariant, Known, Omission};

/// What a subject is asked for one scenario, and must answer.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The scenario's.
    pub setup: Setup,
    /// In order.
    pub steps: Vec<Step>,
    /// The scenario's operations that are left out, by index, and the checks after them that are.
    pub omitted: Vec<(Role, Omission)>,
    /// Whether nothing is left when all steps are done.
    pub is_tidy: bool,
}

/// One call of a subject.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Step {
    pub role: Role,
    pub op: Op,
    pub expected: Answer,
    pub situations: Situations,
    /// What a wrong answer breaks.
    pub invariant: Invariant,
}

/// Why a step is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It is the scenario's operation at this index.
    Operation(usize),
    /// It checks that one.
    Check(usize),
    /// It comes after the scenario's end.
    Closing,
}

impl Plan {
    /// Plans `scenario` for a subject with these traits.
    pub fn new(scenario: &Scenario, traits: Traits, known: &Known) -> Self {
        let Scenario { setup, ref ops } = *scenario;
        let plan = Self {
            setup,
            steps: Vec::with_capacity(4 * ops.len()),
            omitted: Vec::new(),
            is_tidy: false,
        };
        let (model, role) = (Model::new(traits, setup), Role::Closing);
        let mut planner =
            Planner { model, known, plan, role, queued: Vec::new(), mapped: Vec::new() };
        for (index, op) in ops.iter().enumerate() {
            planner.role = Role::Operation(index);
            if let Some(situations) = planner.add(op.clone(), None) {
                planner.role = Role::Check(index);
                planner.check(op, situations);
            }
        }
        planner.role = Role::Closing;
        planner.close();
        Self { is_tidy: planner.model.buffers().next().is_none(), ..planner.plan }
    }

    /// The steps that are the scenario's own operations.
    pub fn operations(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|step| matches!(step.role, Role::Operation(_)))
    }

    /// The scenario without what is left out.
    pub fn scenario(&self) -> Scenario {
        Scenario { setup: self.setup, ops: self.operations().map(|step| step.op.clone()).collect() }
    }
}

/// What an operation's own answer, and the bytes that it leaves, count for.
pub(crate) fn invariant_of(op: &Op, situations: Situations) -> Invariant {
    match op {
        Op::Construct(_) if situations.has(Situation::Refused) => Invariant::MappingFailure,
        Op::Associate { .. } | Op::Disassociate { .. } => Invariant::MappingCounts,
        _ if situations.has(Situation::Refused) => Invariant::MemoryRefusal,
        Op::Transfer(Transfer::Fill { .. }, Some(_)) => Invariant::MemsetStreamOrder,
        Op::Transfer(_, Some(_)) | Op::Probe(_, _, Some(_)) => Invariant::OrderingAsync,
        Op::Open(..) | Op::Record(..) | Op::Await(..) | Op::Wait(_) => Invariant::OrderingAsync,
        Op::Transfer(Transfer::Fill { .. }, _) => Invariant::MemsetExact,
        Op::Transfer(Transfer::Words { .. }, _) => Invariant::MemsetWholeWord,
        Op::Transfer(Transfer::Rect { .. }, _) => Invariant::OrderingRectangle,
        Op::Transfer(Transfer::Copy { .. }, _) | Op::Write { .. } | Op::Point { .. } => {
            Invariant::MemoryCopy
        }
        Op::Probe(..) => Invariant::MemoryKernel,
        Op::Stray(..) => Invariant::MemoryIsolation,
        Op::Allocate { .. } | Op::Free { .. } | Op::Grant { .. } => Invariant::MemoryLifetime,
        Op::Construct(_) => Invariant::MappingMotion,
        Op::Query(Query::Read { .. } | Query::Follow { .. }) => Invariant::MemoryUntouched,
        Op::Query(Query::Present { .. } | Query::Mappings(_)) => Invariant::MappingCounts,
        Op::Query(Query::Accessible { .. }) => Invariant::AccessibleAnswer,
        Op::Query(Query::Allocations) => Invariant::MappingLeaks,
    }
}

struct Planner<'a> {
    model: Model,
    known: &'a Known,
    plan: Plan,
    /// Of the steps that are being added.
    role: Role,
    /// Memory that queued work has written, to be looked at once that is allowed.
    queued: Vec<(Spot, Invariant)>,
    /// The mappings as they were last checked, on a subject that cannot list them.
    mapped: Vec<(Device, Section)>,
}

impl Planner<'_> {
    /// Gives the step's situations, unless it is left out.
    fn add(&mut self, op: Op, invariant: Option<Invariant>) -> Option<Situations> {
        let role = self.role;
        // No known difference takes away the steps by which a wrong result is seen.
        let is_excusable = matches!(
            (role, &op),
            (Role::Operation(_), _) | (_, Op::Query(Query::Accessible { .. }) | Op::Probe(..))
        );
        let stepped = match is_excusable {
            true => self.known.step(&mut self.model, &op),
            false => self.model.step(&op).map_err(Omission::Skipped),
        };
        match stepped {
            Ok(Expected { answer, situations }) => {
                // A read of bytes that may be anything could not fail.
                let is_idle = invariant.is_some()
                    && matches!(&answer, Answer::Bytes(it) if it.iter().all(Option::is_none));
                if !is_idle {
                    let invariant = invariant.unwrap_or_else(|| invariant_of(&op, situations));
                    self.plan.steps.push(Step {
                        role,
                        op,
                        expected: answer,
                        situations,
                        invariant,
                    });
                }
                Some(situations)
            }
            Err(omission) => {
                if matches!(role, Role::Operation(_)) || matches!(omission, Omission::Known(_)) {
                    self.plan.omitted.push((role, omission));
                }
                None
            }
        }
    }

    fn ask(&mut self, query: Query, invariant: Invariant) -> bool {
        self.add(Op::Query(query), Some(invariant)).is_some()
    }

    /// Reads the whole buffer or mapped copy around `spot`, and says whether it could.
    fn look(&mut self, spot: Spot, bytes: Invariant, pointers: Invariant) -> bool {
        let Some((start, len)) = self.model.whole(spot) else { return true };
        for (at, origin) in self.model.pointers(start, len) {
            self.ask(Query::Follow { at, origin }, pointers);
        }
        self.ask(Query::Read { at: start, len }, bytes)
    }

    fn check(&mut self, op: &Op, situations: Situations) {
        let invariant = invariant_of(op, situations);
        let written = match *op {
            Op::Write { to, .. } | Op::Point { at: to, .. } | Op::Probe(_, Probe { to, .. }, _) => {
                to
            }
            Op::Transfer(ref transfer, _) => transfer.destination().spot,
            Op::Construct(ref construct) => return self.check_construct(construct, situations),
            Op::Associate { device, host, .. } => {
                return self.check_table(device, &[host], invariant);
            }
            Op::Disassociate { device, host } => {
                return self.check_table(device, &[host.buffer.section(host.offset, 1)], invariant);
            }
            Op::Free { .. } => {
                self.ask(Query::Allocations, Invariant::MappingLeaks);
                return;
            }
            Op::Wait(_) => return self.look_at_queued(),
            Op::Query(Query::Accessible { pointer, len }) if situations.has(Situation::Yes) => {
                return self.check_yes(pointer, len);
            }
            _ => return,
        };
        if op.queued_on().is_none() {
            self.look(written, invariant, invariant);
        } else if let Some((whole, _)) = self.model.whole(written) {
            self.queued.retain(|&(spot, _)| spot != whole);
            self.queued.push((whole, invariant));
        }
    }

    fn look_at_queued(&mut self) {
        let mut queued = std::mem::take(&mut self.queued);
        queued.retain(|&(spot, invariant)| !self.look(spot, invariant, invariant));
        self.queued = queued;
    }

    fn check_yes(&mut self, pointer: Pointer, len: usize) {
        for (skip, len) in [(0, len / 2), (len / 2, len - len / 2)] {
            let pointer = Pointer { spot: pointer.spot.advanced(skip), ..pointer };
            self.ask(Query::Accessible { pointer, len }, Invariant::AccessibleSubrange);
        }
        if let Pointer { side: Side::Device(device), spot } = pointer {
            let probe = Probe { from: spot, to: spot, len, add: 0 };
            self.add(Op::Probe(device, probe, None), Some(Invariant::AccessibleProbe));
        }
    }

    fn check_construct(&mut self, construct: &Construct, situations: Situations) {
        let (device, has_failed) = (construct.device, situations.has(Situation::Refused));
        let or_failure = |invariant| if has_failed { Invariant::MappingFailure } else { invariant };
        let mut named: Vec<Section> = construct.items.iter().map(|item| item.section).collect();
        self.check_table(device, &named, or_failure(Invariant::MappingCounts));
        if has_failed || situations.has(Situation::Removes) {
            self.ask(Query::Allocations, or_failure(Invariant::MappingLeaks));
        }
        if let Some(first) = named
            .first()
            .filter(|_| situations.has(Situation::Creates) || situations.has(Situation::Removes))
        {
            let pointer = first.start().seen_from(Side::Device(device));
            self.ask(Query::Accessible { pointer, len: first.len }, Invariant::AccessiblePresence);
        }

        named.extend(
            construct.attachments.iter().map(|it| it.pointer.buffer.section(it.pointer.offset, 1)),
        );
        if let Directive::Target(Probe { to, len, .. }) = construct.directive {
            named.push(to.buffer.section(to.offset, len));
        }
        let is_named = |&(on, mapped): &(Device, Section)| {
            on == device && named.iter().any(|it| it.common(mapped).is_some())
        };
        let mut touched: Vec<Spot> =
            self.model.mapped().filter(is_named).map(|(_, it)| it.start().on(device)).collect();
        for host in named.iter().map(|section| section.buffer.at(0)) {
            if !touched.contains(&host) {
                touched.push(host);
            }
        }
        for spot in touched {
            self.look(
                spot,
                or_failure(Invariant::MappingMotion),
                or_failure(Invariant::MappingAttachment),
            );
        }
    }

    fn check_table(&mut self, device: Device, named: &[Section], invariant: Invariant) {
        let is_listed = self.model.traits().has(Features::INSIGHT)
            && self.ask(Query::Mappings(device), invariant);
        let mut spots: Vec<_> = named.iter().map(|section| section.start()).collect();
        if !is_listed {
            for &Section { buffer, offset, len } in named {
                spots.extend(
                    [offset.saturating_sub(1), offset + len.max(1) - 1, offset + len]
                        .map(|it| buffer.at(it)),
                );
            }
            // A pointer can end a mapping that it is not in.
            let before = std::mem::replace(&mut self.mapped, self.model.mapped().collect());
            spots.extend(
                before
                    .iter()
                    .filter(|it| !self.mapped.contains(it))
                    .map(|(_, section)| section.start()),
            );
        }
        for (index, &at) in spots.iter().enumerate() {
            if !spots[..index].contains(&at) {
                self.ask(Query::Present { device, at }, invariant);
            }
        }
    }

    fn close(&mut self) {
        for (stream, _) in self.model.streams().collect::<Vec<_>>() {
            self.add(Op::Wait(stream), None);
        }
        self.look_at_queued();
        let copies = self.model.mapped().map(|(device, host)| host.start().on(device));
        for spot in
            self.model.buffers().map(|(whole, _)| whole.start()).chain(copies).collect::<Vec<_>>()
        {
            self.look(spot, Invariant::MemoryUntouched, Invariant::MemoryUntouched);
        }
        for device in self.model.devices() {
            self.model.table(device).into_iter().for_each(|row| self.unmap(device, row));
            self.ask(Query::Mappings(device), Invariant::MappingLeaks);
        }
        for (whole, pool) in self.model.buffers().collect::<Vec<_>>() {
            self.add(Op::Free { buffer: whole.buffer, pool }, None);
        }
        self.ask(Query::Allocations, Invariant::MappingLeaks);
    }

    /// One reference at a time, which shows the counts of a subject that cannot list them.
    fn unmap(&mut self, device: Device, TableRow { section, references, holds }: TableRow) {
        let present = Query::Present { device, at: section.start() };
        let releases = std::iter::repeat_n(Modifiers::empty(), references.unwrap_or(0) as usize);
        for modifiers in releases.chain(std::iter::repeat_n(Modifiers::HOLD, holds as usize)) {
            self.ask(present, Invariant::MappingCounts);
            let exit = Construct::new(Directive::Exit, device, vec![Item::new(section, modifiers)]);
            self.add(Op::Construct(exit), Some(Invariant::MappingCounts));
        }
        if references.is_none() {
            self.add(Op::Disassociate { device, host: section.start() }, None);
        }
        self.ask(present, Invariant::MappingLeaks);
    }
}
