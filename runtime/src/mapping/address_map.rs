//! An ordered map that is quick with four entries and with a million.

use std::ops::Bound::{Excluded, Included};

use brie_tree::BTree;
use brie_tree::nonmax::NonMaxU64;
use slab::Slab;

use crate::{HostAddr, List};

/// The most entries that are searched one by one.
const FEW: usize = 16;

/// What belongs to a range of addresses.
pub trait Ranged {
    /// The length of that range, which never changes.
    fn range_len(&self) -> usize;
}

/// Each key is the start of a range that is not empty, so none is the highest address.
#[derive(Clone)]
pub enum AddressMap<V> {
    /// In order.
    Few(List<(HostAddr, V)>),
    /// The values lie apart, so that far more of the tree fits into a cache.
    Many(BTree<NonMaxU64, Handle>, Slab<V>),
}

#[derive(Clone, Copy)]
pub struct Handle {
    slot: u32,
    /// The range's length, unless that is larger.
    least_len: u32,
}

impl<V> Default for AddressMap<V> {
    fn default() -> Self {
        Self::Few(List::new())
    }
}

impl<V: Ranged + std::fmt::Debug> std::fmt::Debug for AddressMap<V> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.starting_at(HostAddr(0))).finish()
    }
}

fn key(address: HostAddr) -> Option<NonMaxU64> {
    NonMaxU64::new(address.0 as u64)
}

fn entry<'a, V>((key, handle): (NonMaxU64, &Handle), values: &'a Slab<V>) -> (HostAddr, &'a V) {
    (HostAddr(key.get() as usize), &values[handle.slot as usize])
}

#[inline]
fn handle_at_or_below(
    tree: &BTree<NonMaxU64, Handle>,
    address: HostAddr,
) -> Option<(NonMaxU64, &Handle)> {
    let mut above = tree.cursor_at(Excluded(key(address).unwrap_or(NonMaxU64::MAX)));
    above.prev().then(|| above.entry())?
}

/// How many of `entries` lie below `address`.
fn rank<V>(entries: &[(HostAddr, V)], address: HostAddr) -> usize {
    entries.iter().position(|&(start, _)| start >= address).unwrap_or(entries.len())
}

impl<V: Ranged> AddressMap<V> {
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
            Self::Many(tree, values) => Some(entry(handle_at_or_below(tree, address)?, values)),
        }
    }

    /// Whether the range of that entry holds `address`. It seldom reads the value.
    #[inline]
    pub fn covers(&self, address: HostAddr) -> bool {
        if let Self::Many(tree, _) = self
            && let Some((start, handle)) = handle_at_or_below(tree, address)
            && handle.least_len < u32::MAX
        {
            return address.0 as u64 - start.get() < handle.least_len.into();
        }
        self.at_or_below(address).is_some_and(|(start, it)| address.0 - start.0 < it.range_len())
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
            Self::Many(tree, values) => {
                let from = |key| tree.iter_from(Included(key)).map(|it| entry(it, values));
                (&[][..], key(address).map(from))
            }
        };
        few.iter().map(|it| (it.0, &it.1)).chain(many.into_iter().flatten())
    }

    #[inline]
    pub fn get_mut(&mut self, address: HostAddr) -> Option<&mut V> {
        match self {
            Self::Few(entries) => entries.iter_mut().find(|it| it.0 == address).map(|it| &mut it.1),
            Self::Many(tree, values) => values.get_mut(tree.get(key(address)?)?.slot as usize),
        }
    }

    pub fn insert(&mut self, address: HostAddr, value: V) {
        match self {
            Self::Many(tree, values) => {
                let least_len = value.range_len().try_into().unwrap_or(u32::MAX);
                let slot = values.insert(value).try_into().expect("memory ends before that");
                let key = key(address).expect("a range starts there");
                if let Some(old) = tree.insert(key, Handle { slot, least_len }) {
                    values.remove(old.slot as usize);
                }
            }
            Self::Few(entries) => {
                let index = rank(entries, address);
                match entries.get_mut(index) {
                    Some(entry) if entry.0 == address => entry.1 = value,
                    _ => entries.insert(index, (address, value)),
                }
                if entries.len() > FEW {
                    let entries = std::mem::take(entries);
                    *self = Self::Many(BTree::new(), Slab::new());
                    entries.into_iter().for_each(|(start, value)| self.insert(start, value));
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
            Self::Many(tree, values) => {
                let value = values.remove(tree.remove(key(address)?)?.slot as usize);
                if tree.is_empty() {
                    // A tree keeps its nodes.
                    *self = Self::default();
                }
                Some(value)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    impl Ranged for usize {
        fn range_len(&self) -> usize {
            [1, 2, 40, u32::MAX as usize, 1 << 32, usize::MAX][self % 6]
        }
    }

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
                    let last = plain.range(..=at).next_back().map(pair);
                    map.at_or_below(at) == last
                        && map.covers(at) == last.is_some_and(|it| at.0 - it.0.0 < it.1.range_len())
                        && map.below(at) == plain.range(..at).next_back().map(pair)
                        && map.starting_at(at).take(3).eq(plain.range(at..).take(3).map(pair))
                })
        }
    }
}
