//! What a subject declares about itself.

bitflags::bitflags! {
    /// What a subject has. An operation that needs more is skipped, and counted.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
    pub struct Features: u16 {
        /// A pool of pinned memory.
        const PINNED = 1;
        /// A pool of managed memory.
        const MANAGED = 1 << 1;
        /// Kernels reach pageable memory without being asked to.
        const PAGEABLE = 1 << 2;
        /// It can run with `unified_shared_memory`.
        const UNIFIED = 1 << 3;
        /// `omp_target_memset`.
        const MEMSET = 1 << 4;
        /// `omp_target_is_accessible`.
        const ACCESSIBLE = 1 << 5;
        /// Attachment as a list item of its own.
        const ATTACH = 1 << 6;
        /// Queued work, and events.
        const STREAMS = 1 << 7;
        /// Peers can be granted access to an allocation.
        const GRANTS = 1 << 8;
        /// It makes offsim's documented choices where OpenMP leaves room, and refuses what is
        /// erroneous without harm.
        const CHOICES = 1 << 9;
        /// Its mappings can be listed, and its devices called directly, watched and made to fail.
        const INSIGHT = 1 << 10;
        /// A kernel's stray access is sure to fault, and harms nothing else.
        const FAULTS = 1 << 11;
        /// The order in which queued work lands can be chosen.
        const SCHEDULES = 1 << 12;
        /// `omp_target_memset_async`.
        const MEMSET_ASYNC = 1 << 13;
    }
}

/// When one device's kernels reach another's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum PeerAccess {
    Never,
    OnRequest,
    Always,
}

/// All that the model knows of a subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Traits {
    pub devices: usize,
    pub features: Features,
    pub peers: PeerAccess,
}

impl Traits {
    /// Whether it has all of these.
    pub fn has(self, features: Features) -> bool {
        self.features.contains(features)
    }

    /// What both have.
    pub fn common(self, other: Self) -> Self {
        Self {
            devices: self.devices.min(other.devices),
            features: self.features & other.features,
            peers: self.peers.min(other.peers),
        }
    }
}
