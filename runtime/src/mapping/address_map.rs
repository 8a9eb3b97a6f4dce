//! An ordered map that is quick with four entries and with a million.

use std::ops::Bound::{Excluded, Included};

use brie_tree::BTree;
use brie_tree::nonmax::NonMaxU64;

use crate::{HostAddr, List};

/// The most entries that are searched one by one.
const FEW: usize = 16;

/// Each key is the start of a range that is not empty, so none is the highest address.
#[derive(Clone)]
pub enum AddressMap<V> {
    /// In order.
    Few(List<(HostAddr, V)>),
    Many(BTree<NonMaxU64, V>),
}

impl<V> Default for AddressMap<V> {
    fn default() -> Self {
        Self::Few(List::new())
    }
}

impl<V: std::fmt::Debug> std::fmt::Debug for AddressMap<V> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.starting_at(HostAddr(0))).finish()
    }
}

fn key(address: HostAddr) -> Option<NonMaxU64> {
    NonMaxU64::new(address.0 as u64)
}

fn entry<V>((key, value): (NonMaxU64, &V)) -> (HostAddr, &V) {
    (HostAddr(key.get() as usize), value)
}

/// How many of `entries` lie below `address`.
fn rank<V>(entries: &[(HostAddr, V)], address: HostAddr) -> usize {
    entries.iter().position(|&(start, _)| start >= address).unwrap_or(entries.len())
}

impl<V> AddressMap<V> {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Few(entries) if entries.is_empty())
    }

    /// The last entry that does not lie above `address`.
    #[inline]
    pub fn at_or_below(&self, address: HostAddr) -> Option<(HostAddr, &V)> {
        match self {
            Self::Few(entries) => {
                entries.iter().rfind(|(start, _)| *start <= address).map(|it| (it.0, &it.1))
            }
            Self::Many(tree) => {
                let mut above = tree.cursor_at(Excluded(key(address).unwrap_or(NonMaxU64::MAX)));
                above.prev().then(|| above.entry().map(entry))?
            }
        }
    }

    /// The last entry that lies below `address`.
    #[inline]
    pub fn below(&self, address: HostAddr) -> Option<(HostAddr, &V)> {
        self.at_or_below(HostAddr(address.0.checked_sub(1)?))
    }

    /// The entries that do not lie below `address`, in order.
    pub fn starting_at(&self, address: HostAddr) -> impl Iterator<Item = (HostAddr, &V)> {
        let (few, many) = match self {
            Self::Few(entries) => (&entries[rank(entries, address)..], None),
            Self::Many(tree) => (&[][..], key(address).map(|key| tree.iter_from(Included(key)))),
        };
        few.iter().map(|it| (it.0, &it.1)).chain(many.into_iter().flatten().map(entry))
    }

    #[inline]
    pub fn get_mut(&mut self, address: HostAddr) -> Option<&mut V> {
        match self {
            Self::Few(entries) => entries.iter_mut().find(|it| it.0 == address).map(|it| &mut it.1),
            Self::Many(tree) => tree.get_mut(key(address)?),
        }
    }

    pub fn insert(&mut self, address: HostAddr, value: V) {
        let tree_key = |address| key(address).expect("a range starts there");
        match self {
            Self::Many(tree) => _ = tree.insert(tree_key(address), value),
            Self::Few(entries) => {
                let index = rank(entries, address);
                match entries.get_mut(index) {
                    Some(entry) if entry.0 == address => entry.1 = value,
                    _ => entries.insert(index, (address, value)),
                }
                if entries.len() > FEW {
                    let entries = entries.drain(..).map(|(start, value)| (tree_key(start), value));
                    *self = Self::Many(entries.collect());
                }
            }
        }
    }

    pub fn remove(&mut self, address: HostAddr) -> Option<V> {
        match self {
            Self::Few(entries) => {
                let index = entries.iter().position(|it| it.0 == address)?;
                Some(entries.remove(index).1)
            }
            Self::Many(tree) => {
                let value = tree.remove(key(address)?);
                if tree.is_empty() {
                    // A tree keeps its nodes.
                    *self = Self::default();
                }
                value
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    /// Spread over all addresses, with both ends among them.
    fn address(number: u16) -> HostAddr {
        let number = usize::from(number % 512);
        HostAddr(if number < 256 { number } else { usize::MAX - 512 + number })
    }

    crate::laws::laws! {
        fn it_agrees_with_a_plain_map(added: Vec<(u16, u8)>, removed: Vec<(u16, u8)>) -> bool {
            let (mut map, mut plain) = (AddressMap::default(), BTreeMap::new());
            let runs = |runs: Vec<(u16, u8)>| {
                runs.into_iter().flat_map(|(first, len)| (0..len % 16).map(move |step| {
                    address(first.wrapping_add(step.into()))
                }))
            };
            for (value, at) in runs(added).enumerate() {
                map.insert(at, value);
                plain.insert(at, value);
            }
            runs(removed).all(|at| map.remove(at) == plain.remove(&at))
                && map.is_empty() == plain.is_empty()
                && (0..512).map(address).chain([HostAddr(usize::MAX)]).all(|at| {
                    let pair = |(&start, value)| (start, value);
                    map.at_or_below(at) == plain.range(..=at).next_back().map(pair)
                        && map.below(at) == plain.range(..at).next_back().map(pair)
                        && map.starting_at(at).take(3).eq(plain.range(at..).take(3).map(pair))
                })
        }
    }
}
