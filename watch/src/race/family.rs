//! What a task's children have left for those that wait for them.
//!
//! A task adds what it knows when it ends, and a successor reads that when it starts. libomp has
//! ordered the two, so what is there by then comes from predecessors only.

use rustc_hash::FxHashMap;

use super::known::Known;

/// An item of a `depend` clause.
#[derive(Clone, Copy, Debug)]
pub enum Dependence {
    /// `in`, on this address.
    In(usize),
    /// `inoutset`.
    Set(usize),
    /// `out`, `inout`, and `mutexinoutset`, which keeps tasks apart in whichever order.
    Out(usize),
    /// `omp_all_memory`.
    AllMemory,
}

#[derive(Default)]
struct Location {
    read: Known,
    set: Known,
    written: Known,
}

#[derive(Default)]
pub struct Family {
    /// From all children.
    pub ended: Known,
    /// The children with dependences that have not ended.
    pub unfinished_dependents: usize,
    dependents: Known,
    all_memory: Known,
    locations: FxHashMap<usize, Location>,
}

impl Family {
    pub fn end_child(&mut self, known: &Known, dependences: &[Dependence]) {
        self.ended.join(known);
        if !dependences.is_empty() {
            self.unfinished_dependents = self.unfinished_dependents.saturating_sub(1);
            self.dependents.join(known);
        }
        for &dependence in dependences {
            let into = match dependence {
                Dependence::In(address) => &mut self.locations.entry(address).or_default().read,
                Dependence::Set(address) => &mut self.locations.entry(address).or_default().set,
                Dependence::Out(address) => &mut self.locations.entry(address).or_default().written,
                Dependence::AllMemory => &mut self.all_memory,
            };
            into.join(known);
        }
    }

    /// What a task or wait with these dependences comes after.
    pub fn predecessors(&self, dependences: &[Dependence]) -> Known {
        let mut known = Known::default();
        for &dependence in dependences {
            known.join(&self.all_memory);
            let (Dependence::In(address) | Dependence::Set(address) | Dependence::Out(address)) =
                dependence
            else {
                known.join(&self.dependents);
                continue;
            };
            let Some(Location { read, set, written }) = self.locations.get(&address) else {
                continue;
            };
            known.join(written);
            if !matches!(dependence, Dependence::In(_)) {
                known.join(read);
            }
            if !matches!(dependence, Dependence::Set(_)) {
                known.join(set);
            }
        }
        known
    }

    /// What a `taskwait` comes after. Later children learn it from their parent.
    pub fn await_all(&mut self) -> Known {
        // An undeferred task's wait is taken for its parent's, whose other children may go on.
        if self.unfinished_dependents == 0 {
            self.locations.clear();
        }
        self.ended.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::super::known::{SegmentId, Worker};
    use super::Dependence::*;
    use super::*;

    #[test]
    fn dependences_order_as_openmp_says() {
        let orders = |first, second| {
            let (id, mut known, mut family) =
                (SegmentId(Worker::Deferred, 1), Known::default(), Family::default());
            known.add(id);
            family.end_child(&known, &[first]);
            family.predecessors(&[second]).has(id)
        };
        let kinds = [In(8), Set(8), Out(8), AllMemory, Out(16)];
        let table = kinds.map(|first| kinds.map(|second| u8::from(orders(first, second))));
        let wanted = [[0, 1, 1, 1, 0], [1, 0, 1, 1, 0], [1, 1, 1, 1, 0], [1; 5], [0, 0, 0, 1, 1]];
        assert_eq!(table, wanted);
    }
}
