//! The segments that have ended and may still conflict with something.

use std::collections::VecDeque;

use super::ByteSet;
use super::known::{Known, SegmentId, Worker};
use super::segment::{Conflict, Party, Segment, Space, Time, Touch};
use crate::bytes::Bytes;

/// Of each worker. Beyond either limit the oldest are forgotten, which can only hide a race.
const MOST_SEGMENTS: usize = 512;
const MOST_WEIGHT: usize = 8 << 20;

/// When the tasks of one thread have begun or ended, after which the frames below are other ones.
struct Turnovers {
    stack: Bytes,
    /// By falling stack pointer and rising time.
    latest: Vec<(usize, Time)>,
}

#[derive(Default)]
pub struct History {
    pub now: Time,
    numbers: [u64; 2],
    segments: [VecDeque<(Segment, usize)>; 2],
    weights: [usize; 2],
    turnovers: Vec<Turnovers>,
    /// No later than the host's last atomic access.
    pub host_atomic: Time,
}

impl History {
    pub fn tick(&mut self) -> Time {
        self.now += 1;
        self.now
    }

    pub fn new_id(&mut self, worker: Worker) -> SegmentId {
        self.numbers[worker as usize] += 1;
        SegmentId(worker, self.numbers[worker as usize])
    }

    pub fn has_deferred(&self) -> bool {
        !self.segments[Worker::Deferred as usize].is_empty()
    }

    fn of(&self, worker: Worker) -> impl Iterator<Item = &Segment> {
        self.segments[worker as usize].iter().map(|(segment, _)| segment)
    }

    /// Those that nothing orders with `segment`, which knows `known`.
    fn concurrent<'a>(
        &'a self,
        segment: &'a Segment,
        known: &'a Known,
    ) -> impl Iterator<Item = &'a Segment> {
        let hosts = self.of(Worker::Host).take(if segment.is_deferred() { usize::MAX } else { 0 });
        self.of(Worker::Deferred).chain(hosts).filter(move |other| {
            !known.has(other.id)
                && !other.known.has(segment.id)
                && !other.precedes_in_time(segment)
                && !segment.precedes_in_time(other)
                && !self.may_have_signalled(segment, other)
        })
    }

    /// Whether the two may have ordered themselves by atomics, as a kernel and a polling host do.
    fn may_have_signalled(&self, a: &Segment, b: &Segment) -> bool {
        let with_host = |it: &Segment| {
            it.is_deferred()
                && self.host_atomic >= it.began
                && it.atomics().any(|(touch, _)| touch.space == Space::Memory)
        };
        let share = |(ours, bytes): &(Touch, ByteSet)| {
            b.atomics().any(|(theirs, more)| {
                ours.space == theirs.space && bytes.first_shared(more).is_some()
            })
        };
        with_host(a) || with_host(b) || a.atomics().any(share)
    }

    /// The first conflict of each of `touches`, which are `segment`'s, with each other segment.
    pub fn conflicts(
        &self,
        segment: &Segment,
        known: &Known,
        touches: &[(Touch, ByteSet)],
    ) -> Vec<Conflict> {
        let mut conflicts = Vec::new();
        for other in self.concurrent(segment, known) {
            let mut sides = [(other, &other.touches[..]), (segment, touches)];
            sides.sort_by_key(|(segment, _)| segment.rank);
            let [(earlier, earlier_touches), (later, later_touches)] = sides;
            let first_conflict = |(touch, bytes): &(Touch, ByteSet)| {
                let mut candidates =
                    earlier_touches.iter().filter(|(it, _)| it.conflicts_with(touch));
                candidates.find_map(|(first, theirs)| {
                    let address = bytes.first_shared(theirs)?;
                    (!self.has_turned_over(address, other.ended)).then(|| Conflict {
                        earlier: Party { touch: first.clone(), worker: earlier.id.0 },
                        later: Party { touch: touch.clone(), worker: later.id.0 },
                        address,
                        is_across_threads: earlier.member.is_teammate_of(later.member),
                    })
                })
            };
            // An access to the data says more than that its mapping is needed.
            let (of_mappings, of_data): (Vec<_>, Vec<_>) = later_touches
                .iter()
                .filter_map(first_conflict)
                .partition(|it| matches!(it.later.touch.space, Space::PresenceOn(_)));
            conflicts.extend(if of_data.is_empty() { of_mappings } else { of_data });
        }
        conflicts
    }

    pub fn add(&mut self, segment: Segment) {
        let (worker, weight) = (segment.id.0 as usize, segment.weight());
        let (segments, total) = (&mut self.segments[worker], &mut self.weights[worker]);
        // The newest stays whatever it weighs, and does not push out all others.
        while (segments.len() >= MOST_SEGMENTS || (*total > MOST_WEIGHT && segments.len() > 1))
            && let Some((_, weight)) = segments.pop_front()
        {
            *total -= weight;
        }
        *total += weight;
        segments.push_back((segment, weight));
    }

    pub fn forget(&mut self, worker: Worker, is_over: impl Fn(&Segment) -> bool) {
        let segments = &mut self.segments[worker as usize];
        segments.retain(|(segment, _)| !is_over(segment));
        self.weights[worker as usize] = segments.iter().map(|(_, weight)| weight).sum();
    }

    /// Notes that the host knows these. Gives whether any is news.
    pub fn note_awaited(&mut self, known: &Known) -> bool {
        let (now, mut is_news) = (self.now + 1, false);
        for (segment, _) in &mut self.segments[Worker::Deferred as usize] {
            if segment.awaited.is_none() && known.has(segment.id) {
                (segment.awaited, is_news, self.now) = (Some(now), true, now);
            }
        }
        is_news
    }

    /// Notes that the frames of `stack` below `pointer` are gone.
    pub fn turn_over(&mut self, stack: &Bytes, pointer: usize) {
        let now = self.tick();
        let index = self.turnovers.iter().position(|it| it.stack == *stack).unwrap_or_else(|| {
            self.turnovers.push(Turnovers { stack: stack.clone(), latest: Vec::new() });
            self.turnovers.len() - 1
        });
        let latest = &mut self.turnovers[index].latest;
        latest.truncate(latest.partition_point(|&(higher, _)| higher > pointer));
        latest.push((pointer, now));
    }

    fn has_turned_over(&self, address: usize, since: Time) -> bool {
        let stacks = self.turnovers.iter().filter(|it| it.stack.contains(&address));
        stacks.flat_map(|it| &it.latest).any(|&(pointer, time)| pointer > address && time > since)
    }
}
