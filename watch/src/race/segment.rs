//! What one task touches between two points at which it is ordered with others.

use std::sync::Arc;

use offsim_runtime::{DeviceId, Name, Site};

use super::ByteSet;
use super::known::{Known, SegmentId, Worker};
use crate::bytes::Bytes;

/// Counts the events of the whole process.
pub type Time = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    Read,
    Write,
    /// Conflicts with nothing, and may be how two sides signal to each other.
    Atomic,
    /// The end of a local variable's life, which is like a write.
    End,
}

impl Mode {
    pub const ALL: [Self; 4] = [Self::Read, Self::Write, Self::Atomic, Self::End];

    fn conflicts_with(self, other: Self) -> bool {
        ![self, other].contains(&Self::Atomic) && (self, other) != (Self::Read, Self::Read)
    }
}

/// What an address stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// The host's bytes, or those of a block that a routine allocated.
    Memory,
    /// The device copy of the host's bytes. Two constructs share one if they overlap in time, so it
    /// does not matter whether they did.
    CopyOn(DeviceId),
    /// The existence of such a copy.
    PresenceOn(DeviceId),
}

/// Who touches bytes.
#[derive(Clone)]
pub enum Toucher {
    /// The host's code, by its frames.
    Code(Arc<[usize]>),
    /// Likewise, by freeing them.
    Free(Arc<[usize]>),
    Kernel {
        device: DeviceId,
        frames: Arc<[usize]>,
        site: &'static Site,
    },
    /// A map clause of a construct. Those of one device are atomic with respect to each other.
    Map(DeviceId, &'static Site),
    /// The copy that initializes a `firstprivate` aggregate.
    Private(&'static Site),
    /// A `target update`, or a routine.
    Transfer(&'static Site),
}

impl PartialEq for Toucher {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Code(a), Self::Code(b)) | (Self::Free(a), Self::Free(b)) => a == b,
            (Self::Kernel { frames: a, site, .. }, Self::Kernel { frames: b, site: other, .. }) => {
                a == b && std::ptr::eq(*site, *other)
            }
            (Self::Map(one, a), Self::Map(other, b)) => one == other && std::ptr::eq(*a, *b),
            (Self::Private(a), Self::Private(b)) | (Self::Transfer(a), Self::Transfer(b)) => {
                std::ptr::eq(*a, *b)
            }
            _ => false,
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct Touch {
    pub by: Toucher,
    pub mode: Mode,
    pub space: Space,
    pub name: Name,
}

impl Touch {
    pub fn conflicts_with(&self, other: &Self) -> bool {
        let are_atomic =
            matches!((&self.by, &other.by), (Toucher::Map(a, _), Toucher::Map(b, _)) if a == b);
        self.space == other.space && self.mode.conflicts_with(other.mode) && !are_atomic
    }
}

/// The implicit task from which a task descends.
#[derive(Clone, Copy)]
pub struct Member {
    /// When its team was forked.
    pub team: Time,
    pub began: Time,
}

impl Member {
    pub fn is_teammate_of(self, other: Self) -> bool {
        self.team == other.team && self.began != other.began
    }
}

pub struct Segment {
    pub id: SegmentId,
    /// The thread that the program itself started, and from which its task descends.
    pub root: Time,
    pub member: Member,
    /// For deferred work, when it was submitted.
    pub began: Time,
    pub ended: Time,
    /// Its place in the program's order.
    pub rank: Time,
    /// When the host first learned that it had ended.
    pub awaited: Option<Time>,
    /// As of its end.
    pub known: Known,
    /// In the order of their first access.
    pub touches: Vec<(Touch, ByteSet)>,
}

impl Segment {
    pub fn is_deferred(&self) -> bool {
        self.id.0 == Worker::Deferred
    }

    /// What `touch` has reached so far. A loop of constructs adds to the same few.
    pub fn bytes_of(&mut self, touch: Touch) -> &mut ByteSet {
        const RECENT: usize = 64;
        let mut recent = self.touches.iter().enumerate().rev().take(RECENT);
        let index = recent.find_map(|(index, (known, _))| (*known == touch).then_some(index));
        let index = index.unwrap_or_else(|| {
            self.touches.push((touch, ByteSet::default()));
            self.touches.len() - 1
        });
        &mut self.touches[index].1
    }

    pub fn weight(&self) -> usize {
        self.touches.iter().map(|(_, bytes)| size_of::<(Touch, ByteSet)>() + bytes.weight()).sum()
    }

    pub fn reaches(&self, range: &Bytes) -> bool {
        self.touches.iter().any(|(_, bytes)| bytes.first_in(range).is_some())
    }

    pub fn atomics(&self) -> impl Iterator<Item = &(Touch, ByteSet)> {
        self.touches.iter().filter(|(touch, _)| touch.mode == Mode::Atomic)
    }

    /// Threads that the program started can be ordered in ways that we do not see, such as a pipe.
    /// So across them only what does overlap in time is concurrent.
    pub fn precedes_in_time(&self, other: &Self) -> bool {
        let over = if self.is_deferred() { self.awaited } else { Some(self.began) };
        self.root != other.root && over.is_some_and(|over| over < other.began)
    }
}

/// Two accesses that nothing orders, in the program's order.
pub struct Conflict {
    pub earlier: Party,
    pub later: Party,
    pub address: usize,
    /// They descend from two threads of a team, so that order is only the one in time.
    pub is_across_threads: bool,
}

#[derive(Clone)]
pub struct Party {
    pub touch: Touch,
    pub worker: Worker,
}
