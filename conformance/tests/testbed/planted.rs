//! Bugs of the kind that offload runtimes have had. Default settings must catch each, blame the right
//! invariant, and shrink it to a few operations.

use offsim_conformance::reference::*;
use offsim_conformance::subject::{Addresses, Attempt, Direct, Identity, Session};
use offsim_conformance::{Campaign, Invariant, Schedule, Subject, report, try_scenario};
use offsim_runtime::device::{PointerInfo, Route, Stream as DeviceStream};
use offsim_runtime::fill::{FillPlan, queue_fill};
use offsim_runtime::{Device as Backend, DeviceAddr, DeviceId, DeviceSpan, HostAddr};
use offsim_sim::Profile;

use crate::{few, live, run, simulated};

/// Performs an operation in the runtime's place, or gives `None` to leave it to the runtime.
type Bug = fn(&mut Direct, &Op) -> Option<Attempt>;

pub struct Planted(Direct, Bug);

impl Planted {
    pub fn new(bug: Bug) -> Self {
        Self(simulated(Profile::cuda()), bug)
    }
}

impl Subject for Planted {
    fn identity(&self) -> &Identity {
        self.0.identity()
    }

    fn begin(&mut self, setup: Setup, schedule: Schedule) -> offsim_conformance::Result<()> {
        self.0.begin(setup, schedule)
    }

    unsafe fn perform(&mut self, op: &Op) -> Answer {
        match (self.1)(&mut self.0, op) {
            Some(attempt) => self.0.session().conclude(attempt),
            None => honestly(&mut self.0, op),
        }
    }

    fn discard(&mut self) {
        self.0.discard();
    }
}

fn honestly(direct: &mut Direct, op: &Op) -> Answer {
    // SAFETY: the bugs change only counts, values and order, and the simulator checks each device range.
    unsafe { direct.perform(op) }
}

#[track_caller]
fn assert_caught(name: &str, bug: Bug, invariant: Invariant, most_operations: usize) {
    let outcome = run(&Campaign::default(), [live(Planted::new(bug))]);
    let failures = &outcome.tested[0].failures;
    let blamed: Vec<_> = failures.iter().map(|it| it.divergence.invariant).collect();
    let failure = failures.iter().find(|it| it.divergence.invariant == invariant);
    let failure = failure.unwrap_or_else(|| panic!("only these are blamed: {blamed:?}"));
    let (scenario, story) = (failure.plan.scenario(), report::explanation(failure, &["planted"]));
    assert!(failure.repeats && scenario.ops.len() <= most_operations, "{story}");
    let is_address =
        |word: &&str| word.starts_with("0x") && word.len() > 12 && !word.contains('\n');
    let story = story
        .split(' ')
        .filter(is_address)
        .fold(story.clone(), |story, it| story.replace(it, "ADDRESS"));
    insta::assert_snapshot!(name, story);

    // What would be saved fails again with the bug, and passes without it.
    let saved = scenario.to_string().parse().unwrap();
    let verdict = |subject: &mut dyn Subject| {
        let (_, run) = try_scenario(subject, &saved, Features::all(), &Default::default()).unwrap();
        run.divergence.map(|it| it.invariant)
    };
    assert_eq!(
        [verdict(&mut Planted::new(bug)), verdict(&mut simulated(Profile::cuda()))],
        [Some(invariant), None]
    );
}

type DeviceResult = offsim_runtime::device::Result<()>;

/// Replaces the part of memset that is above the device, for the fills that would get that far.
fn fill_by(
    direct: &mut Direct,
    op: &Op,
    fill: fn(&dyn Backend, DeviceStream, DeviceSpan, i32) -> DeviceResult,
) -> Option<Attempt> {
    let &Op::Transfer(
        Transfer::Fill { to: Pointer { side: Side::Device(device), spot }, len: len @ 1.., value },
        stream,
    ) = op
    else {
        return None;
    };
    let session = direct.session();
    let span = DeviceAddr(session.address(spot).ok()?).span(len);
    let is_sound = matches!(session.device(device).query_pointer(span.start()), PointerInfo::Allocated { span: whole, .. } if whole.covers(span));
    is_sound.then(|| {
        session.on_stream(device, stream, |device, stream| fill(device, stream, span, value))
    })
}

fn repeated(value: i32) -> u32 {
    u32::from_ne_bytes([value as u8; 4])
}

pub fn word_from_signed_shifts(direct: &mut Direct, op: &Op) -> Option<Attempt> {
    fill_by(direct, op, |device, stream, span, value| {
        let word =
            [0, 8, 16, 24].into_iter().fold(0i32, |word, shift| word.wrapping_add(value << shift));
        let plan = FillPlan::new(span);
        plan.word_fill().map_or(Ok(()), |(start, count)| {
            device.fill_words(stream, start, word as u32, count)
        })?;
        plan.edges().try_for_each(|edge| queue_fill(device, stream, edge, value as u8))
    })
}

#[test]
fn a_fill_word_built_by_adding_shifts_of_a_signed_int() {
    assert_caught("signed_shifts", word_from_signed_shifts, Invariant::MemsetExact, 2);
}

#[test]
fn a_word_fill_chosen_by_length_alone() {
    let bug: Bug = |direct, op| {
        fill_by(direct, op, |device, stream, span, value| match span.len() % 4 {
            0 => device.fill_words(stream, span.start(), repeated(value), span.len() / 4),
            _ => queue_fill(device, stream, span, value as u8),
        })
    };
    assert_caught("length_alone", bug, Invariant::MemsetAlignedWords, 2);
}

#[test]
fn a_length_rounded_up_to_whole_words() {
    let bug: Bug = |direct, op| {
        fill_by(direct, op, |device, stream, span, value| {
            queue_fill(
                device,
                stream,
                span.start().span(span.len().next_multiple_of(4)),
                value as u8,
            )
        })
    };
    assert_caught("rounded_length", bug, Invariant::MemsetExact, 3);
}

#[test]
fn a_word_fill_done_by_c_memset() {
    let bug: Bug = |direct, op| {
        let &Op::Transfer(Transfer::Words { to, len, word }, stream) = op else { return None };
        Some(Ok(honestly(
            direct,
            &Op::Transfer(Transfer::Fill { to, len, value: word as i32 }, stream),
        )))
    };
    assert_caught("c_memset", bug, Invariant::MemsetWholeWord, 2);
}

#[test]
fn a_fill_that_bypasses_its_stream() {
    let bug: Bug = |direct, op| {
        let Op::Transfer(fill @ Transfer::Fill { .. }, Some(_)) = op else { return None };
        Some(Ok(honestly(direct, &Op::Transfer(fill.clone(), None))))
    };
    assert_caught("bypassed_stream", bug, Invariant::MemsetStreamOrder, 7);
}

/// The device, the address and the length of a question to a device.
fn question(session: &Session, op: &Op) -> Option<(Device, usize, usize)> {
    let &Op::Query(Query::Accessible {
        pointer: Pointer { side: Side::Device(device), spot },
        len,
    }) = op
    else {
        return None;
    };
    Some((device, session.address(spot).ok()?, len))
}

#[test]
fn accessibility_answered_from_the_mapping_table() {
    let alone: Bug = |direct, op| {
        let (device, address, _) = question(direct.session(), op)?;
        Some(direct.session().mapped(device, address).map(|copy| Answer::Truth(copy.is_some())))
    };
    assert_caught("table_alone", alone, Invariant::AccessibleAnswer, 2);
}

#[test]
fn mapped_memory_taken_to_be_accessible_as_well() {
    let as_well: Bug = |direct, op| {
        let (device, address, _) = question(direct.session(), op)?;
        direct.session().mapped(device, address).ok()?.map(|_| Ok(Answer::Truth(true)))
    };
    assert_caught("table_as_well", as_well, Invariant::AccessiblePresence, 2);
}

#[test]
fn accessibility_that_ignores_the_pointers_offset() {
    let bug: Bug = |direct, op| {
        let (device, address, len) = question(direct.session(), op)?;
        let PointerInfo::Allocated { span, .. } =
            direct.session().device(device).query_pointer(DeviceAddr(address))
        else {
            return None;
        };
        Some(Ok(Answer::Truth(span.len() >= len)))
    };
    assert_caught("ignored_offset", bug, Invariant::AccessibleAnswer, 3);
}

fn count_of(session: &Session, device: Device, item: Item) -> Option<u32> {
    let start = HostAddr(session.own(item.section.start()));
    let mappings = session.runtime().mappings(DeviceId(device.0.into())).ok()?;
    mappings
        .iter()
        .find(|mapping| mapping.host.contains(start))
        .map(|mapping| mapping.counts.dynamic)
}

/// Repeats a construct's effect on the count of its first item, if that leaves it at `count`.
fn count_again(direct: &mut Direct, op: &Op, directive: Directive, count: u32) -> Option<Attempt> {
    let Op::Construct(construct @ Construct { device, items, .. }) = op else { return None };
    let &item = items.first().filter(|_| construct.directive == directive)?;
    let answer = honestly(direct, op);
    if answer == Answer::Done && count_of(direct.session(), *device, item) == Some(count) {
        let bare = Item { modifiers: Modifiers::empty(), ..item };
        honestly(direct, &Op::Construct(Construct::new(directive, *device, vec![bare])));
    }
    Some(Ok(answer))
}

#[test]
fn a_reference_count_that_is_one_too_high() {
    assert_caught(
        "count_too_high",
        |direct, op| count_again(direct, op, Directive::Enter, 2),
        Invariant::MappingCounts,
        3,
    );
}

#[test]
fn a_mapping_that_ends_one_reference_early() {
    assert_caught(
        "count_too_low",
        |direct, op| count_again(direct, op, Directive::Exit, 1),
        Invariant::MappingCounts,
        4,
    );
}

#[test]
fn a_copy_back_that_overwrites_an_attached_host_pointer() {
    let bug: Bug = |direct, op| {
        let Op::Construct(Construct { directive: Directive::Exit, device, items, .. }) = op else {
            return None;
        };
        let session = direct.session();
        let mut whole_copies = Vec::new();
        for &item in items.iter().filter(|item| item.is(Modifiers::FROM) && item.section.len > 0) {
            let (start, len) = (item.section.start(), item.section.len);
            let ends =
                [start, start.advanced(len - 1)].map(|spot| session.address(spot.on(*device)).ok());
            if let [Some(first), Some(last)] = ends
                && last.wrapping_sub(first) == len - 1
            {
                // SAFETY: the bytes are a mapping's, and the simulator checks that again.
                whole_copies.push((item, unsafe { session.load(start.on(*device), len) }.ok()?));
            }
        }
        let answer = honestly(direct, op);
        for (item, bytes) in whole_copies.into_iter().filter(|_| answer == Answer::Done) {
            if count_of(direct.session(), *device, item).is_none() {
                // SAFETY: the construct was to write these bytes.
                unsafe { direct.session().store(item.section.start(), &bytes) }.ok()?;
            }
        }
        Some(Ok(answer))
    };
    assert_caught("overwritten_pointer", bug, Invariant::MappingAttachment, 5);
}

// The rest show that each of the other invariants can fail too.

#[track_caller]
fn assert_blames(invariant: Invariant, bug: Bug) {
    let outcome = run(&few(250), [live(Planted::new(bug))]);
    let blamed: Vec<_> =
        outcome.tested[0].failures.iter().map(|it| it.divergence.invariant).collect();
    assert!(blamed.contains(&invariant), "{invariant}: {blamed:?}");
}

fn instead(direct: &mut Direct, op: Op) -> Option<Attempt> {
    Some(Ok(honestly(direct, &op)))
}

const DONE: Option<Attempt> = Some(Ok(Answer::Done));

#[test]
fn each_mapping_invariant_can_fail() {
    assert_blames(Invariant::MappingDisjoint, |direct, op| match (op, honestly(direct, op)) {
        (Op::Query(_), Answer::Table(rows)) => {
            Some(Ok(Answer::Table(rows.iter().flat_map(|&row| [row; 2]).collect())))
        }
        (_, answer) => Some(Ok(answer)),
    });
    assert_blames(Invariant::MappingMotion, |direct, op| {
        let Op::Construct(construct) = op else { return None };
        let items = construct
            .items
            .iter()
            .map(|&it| Item { modifiers: it.modifiers - Modifiers::ALWAYS, ..it })
            .collect();
        instead(direct, Op::Construct(Construct { items, ..construct.clone() }))
    });
    // The items before the one that fails stay mapped.
    assert_blames(Invariant::MappingFailure, |direct, op| {
        let Op::Construct(Construct { directive: Directive::Enter, device, items, .. }) = op else {
            return None;
        };
        let answer = honestly(direct, op);
        if let (Answer::Refused(_), [first, _, ..]) = (&answer, &items[..]) {
            honestly(
                direct,
                &Op::Construct(Construct::new(Directive::Enter, *device, vec![*first])),
            );
        }
        Some(Ok(answer))
    });
    assert_blames(Invariant::MappingLeaks, |_, op| {
        DONE.filter(|_| matches!(op, Op::Free { pool: Pool::Managed(_), .. }))
    });
}

#[test]
fn each_accessibility_invariant_can_fail() {
    assert_blames(Invariant::AccessibleSubrange, |_, op| {
        matches!(op, Op::Query(Query::Accessible { len: 3, .. }))
            .then_some(Ok(Answer::Truth(false)))
    });
    assert_blames(Invariant::AccessibleProbe, |direct, op| {
        let &Op::Probe(_, Probe { from, .. }, None) = op else { return None };
        matches!(direct.session().buffer(from.buffer).1, Pool::Pinned(_))
            .then_some(Err(Answer::Fault))
    });
}

#[test]
fn each_ordering_invariant_can_fail() {
    assert_blames(Invariant::OrderingAsync, |_, op| DONE.filter(|_| matches!(op, Op::Await(..))));
    assert_blames(Invariant::OrderingRectangle, |direct, op| {
        let Op::Transfer(Transfer::Rect { from, to, element, axes }, None) = op else {
            return None;
        };
        let axes = axes.iter().map(|&axis| Axis { count: axis.count.min(2), ..axis }).collect();
        instead(
            direct,
            Op::Transfer(Transfer::Rect { from: *from, to: *to, element: *element, axes }, None),
        )
    });
    assert_blames(Invariant::OrderingSchedules, |direct, op| {
        let &Op::Transfer(
            Transfer::Copy { from: Pointer { side: Side::Host, spot }, to, len: 1.. },
            Some(stream),
        ) = op
        else {
            return None;
        };
        let Side::Device(device) = to.side else { return None };
        let session = direct.session();
        let (source, target) =
            (HostAddr(session.address(spot).ok()?), DeviceAddr(session.address(to.spot).ok()?));
        let answer = honestly(direct, op);
        // The first byte goes once more, from a staging byte that is filled only after it is queued.
        let staging = Box::leak(Box::new(0u8));
        let route = Route::Upload { from: HostAddr::of(&raw mut *staging), to: target };
        // SAFETY: the staging byte is leaked, and the source is host memory that the copy reads.
        unsafe {
            direct
                .session()
                .on_stream(device, Some(stream), |device, stream| device.copy(stream, route, 1))
                .ok()?;
            (&raw mut *staging).write_volatile(source.as_ptr().read());
        }
        Some(Ok(answer))
    });
}

#[test]
fn bugs_that_need_large_operands_are_reached() {
    assert_blames(Invariant::OrderingRectangle, |_, op| {
        DONE.filter(|_| matches!(op, Op::Transfer(Transfer::Rect { element: 16, .. }, None)))
    });
    assert_blames(Invariant::MemoryCopy, |direct, op| {
        let &Op::Transfer(Transfer::Copy { from, to, len: 257.. }, stream) = op else {
            return None;
        };
        instead(direct, Op::Transfer(Transfer::Copy { from, to, len: 256 }, stream))
    });
}

#[test]
fn each_memory_invariant_can_fail() {
    assert_blames(Invariant::MemoryCopy, |direct, op| {
        let &Op::Transfer(Transfer::Copy { from, to, len: len @ 9.. }, None) = op else {
            return None;
        };
        instead(direct, Op::Transfer(Transfer::Copy { from, to, len: len - 1 }, None))
    });
    assert_blames(Invariant::MemoryKernel, |_, op| {
        DONE.filter(|_| matches!(op, Op::Probe(_, _, None)))
    });
    assert_blames(Invariant::MemoryIsolation, |_, op| DONE.filter(|_| matches!(op, Op::Stray(..))));
    assert_blames(Invariant::MemoryLifetime, |_, op| {
        matches!(op, Op::Allocate { size: 256, .. }).then_some(Err(Answer::Refused(String::new())))
    });
    assert_blames(Invariant::MemoryRefusal, |direct, op| match (op, honestly(direct, op)) {
        (Op::Transfer(..), Answer::Refused(_)) => DONE,
        (_, answer) => Some(Ok(answer)),
    });
    assert_blames(Invariant::MemoryUntouched, |direct, op| {
        let &Op::Grant { buffer, .. } = op else { return None };
        honestly(direct, &Op::Write { to: buffer.at(0), len: 1, first: 0 });
        None
    });
    assert_blames(Invariant::Survival, |direct, op| {
        let &Op::Free { buffer, pool: Pool::Pageable } = op else { return None };
        // SAFETY: a block has 16 bytes of canary, so this byte is mapped. It overruns a short block.
        unsafe { HostAddr(direct.session().buffer(buffer).0 + 15).as_ptr().write(0) };
        None
    });
}
