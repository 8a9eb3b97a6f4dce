//! A map from ranges of addresses that do not overlap.

use std::collections::BTreeMap;

use crate::bytes::Bytes;

pub struct Ranges<T>(BTreeMap<usize, (usize, T)>);

impl<T> Default for Ranges<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Ranges<T> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.values().map(|(_, value)| value)
    }

    /// Those that share a byte with `range`, from the highest down.
    pub fn overlapping(&self, range: &Bytes) -> impl Iterator<Item = (Bytes, &T)> {
        let from = if range.is_empty() { usize::MAX } else { range.start };
        let below_end = self.0.range(..range.end).rev();
        below_end
            .map_while(move |(&start, (end, value))| (*end > from).then_some((start..*end, value)))
    }

    pub fn at(&self, address: usize) -> Option<(Bytes, &T)> {
        self.overlapping(&(address..address.saturating_add(1))).next()
    }

    pub fn next_after(&self, address: usize) -> Option<&T> {
        self.0.range(address..).next().map(|(_, (_, value))| value)
    }

    /// What holds `address`, and cuts `around` down to where the answer is the same.
    pub fn narrow(&self, address: usize, around: &mut Bytes) -> Option<&T> {
        match self.0.range(..=address).next_back() {
            Some((&start, (end, value))) if address < *end => {
                *around = around.start.max(start)..around.end.min(*end);
                Some(value)
            }
            below => {
                around.start = around.start.max(below.map_or(0, |(_, (end, _))| *end));
                let above = self.0.range(address..).next();
                around.end = around.end.min(above.map_or(usize::MAX, |(&start, _)| start));
                None
            }
        }
    }

    /// Takes out one that shares a byte with `range`.
    pub fn take(&mut self, range: &Bytes) -> Option<(Bytes, T)> {
        let start = self.overlapping(range).next()?.0.start;
        self.remove(start)
    }

    pub fn remove(&mut self, start: usize) -> Option<(Bytes, T)> {
        self.0.remove(&start).map(|(end, value)| (start..end, value))
    }

    /// Drops those in its way.
    pub fn insert(&mut self, range: Bytes, value: T) {
        while self.take(&range).is_some() {}
        if !range.is_empty() {
            self.0.insert(range.start, (range.end, value));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrowing_gives_the_whole_run_of_one_answer() {
        fn holds(inserted: Vec<(u8, u8)>, address: u8) -> bool {
            let mut ranges = Ranges::default();
            for (index, (start, len)) in inserted.into_iter().enumerate() {
                ranges.insert(crate::bytes::bytes(start.into(), usize::from(len % 16)), index);
            }
            let (mut around, at) = (0..300, |address| ranges.at(address).map(|(_, value)| value));
            let answer = ranges.narrow(address.into(), &mut around);
            around.contains(&address.into())
                && around.clone().all(|it| at(it) == answer)
                && (around.start == 0 || at(around.start - 1) != answer)
                && (around.end == 300 || at(around.end) != answer)
        }
        crate::laws::check(holds as fn(_, _) -> bool);
    }
}
