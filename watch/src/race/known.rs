//! The segments that happen before some point.

use std::ops::Range;

use smallvec::SmallVec;

/// With more gaps, the oldest is taken for known. That can hide a race, and never makes one up.
const MOST_RANGES: usize = 128;

/// Whose work a segment is. Each has its own numbers, so that what a thread knows has few gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Worker {
    Host,
    Deferred,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SegmentId(pub Worker, pub u64);

/// Sorted, with a gap after each.
type Numbers = SmallVec<[Range<u64>; 2]>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Known {
    by_worker: [Numbers; 2],
    /// Whether it includes a detached task, which ends only when some thread fulfils its event.
    pub awaits_event: bool,
}

fn unite(numbers: &mut Numbers, more: &[Range<u64>]) {
    numbers.extend(more.iter().cloned());
    numbers.sort_by_key(|range| range.start);
    numbers.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        kept.end = if touches { kept.end.max(next.end) } else { kept.end };
        touches
    });
    let excess = numbers.len().saturating_sub(MOST_RANGES);
    if excess > 0 {
        numbers[excess].start = numbers[0].start;
        numbers.drain(..excess);
    }
}

impl Known {
    pub fn has(&self, SegmentId(worker, number): SegmentId) -> bool {
        let numbers = &self.by_worker[worker as usize];
        let next = numbers.partition_point(|range| range.end <= number);
        numbers.get(next).is_some_and(|range| range.contains(&number))
    }

    pub fn includes(&self, other: &Self) -> bool {
        self.by_worker.iter().zip(&other.by_worker).all(|(ours, theirs)| {
            theirs.iter().all(|range| {
                let next = ours.partition_point(|it| it.end <= range.start);
                ours.get(next).is_some_and(|it| it.start <= range.start && range.end <= it.end)
            })
        })
    }

    pub fn add(&mut self, SegmentId(worker, number): SegmentId) {
        unite(&mut self.by_worker[worker as usize], std::slice::from_ref(&(number..number + 1)));
    }

    pub fn join(&mut self, other: &Self) {
        self.join_part(other, Worker::Host);
        self.join_part(other, Worker::Deferred);
        self.awaits_event |= other.awaits_event;
    }

    pub fn join_part(&mut self, other: &Self, worker: Worker) {
        let (ours, theirs) =
            (&mut self.by_worker[worker as usize], &other.by_worker[worker as usize]);
        if !theirs.is_empty() && ours != theirs {
            unite(ours, theirs);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(numbers: impl IntoIterator<Item = u64>) -> Known {
        let mut known = Known::default();
        numbers.into_iter().for_each(|number| known.add(SegmentId(Worker::Host, number)));
        known
    }

    #[test]
    fn a_join_knows_exactly_what_either_did() {
        fn holds(a: Vec<u8>, b: Vec<u8>) -> bool {
            let mut joined = of(a.iter().copied().map(u64::from));
            joined.join(&of(b.iter().copied().map(u64::from)));
            (0..=u8::MAX).all(|it| {
                joined.has(SegmentId(Worker::Host, it.into()))
                    == (a.contains(&it) || b.contains(&it))
                    && !joined.has(SegmentId(Worker::Deferred, it.into()))
            })
        }
        crate::laws::check(holds as fn(_, _) -> bool);
    }

    #[test]
    fn inclusion_is_that_of_sets() {
        fn holds(a: Vec<u8>, b: Vec<u8>) -> bool {
            let [a, b] = [(a, 99), (b, 3)].map(|(all, most)| {
                Vec::from_iter(all.iter().take(most).map(|it| u64::from(it % 16)))
            });
            of(a.clone()).includes(&of(b.clone())) == b.iter().all(|it| a.contains(it))
        }
        crate::laws::check(holds as fn(_, _) -> bool);
    }

    #[test]
    fn too_many_gaps_lose_no_knowledge_and_keep_the_newest() {
        let known = of((0..1000).map(|number| 2 * number));
        assert!((0..1000).all(|number| known.has(SegmentId(Worker::Host, 2 * number))));
        assert!(!known.has(SegmentId(Worker::Host, 1997)));
        assert_eq!(known.by_worker[0].len(), MOST_RANGES);
    }
}
