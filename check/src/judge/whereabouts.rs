//! Finds out what an address is. Slow, and used only once something has gone wrong.

use std::collections::VecDeque;

use offsim_runtime::device::{PointerInfo, Pool};
use offsim_runtime::{Block, DeviceAddr, DeviceId, Purpose, Runtime, Site};
use parking_lot::Mutex;

/// How many freed blocks keep their story.
const REMEMBERED: usize = 1 << 14;
/// Lower addresses are a null pointer plus an offset.
const NULL_REACH: usize = 64 << 10;
/// Within this distance of a live block, an address is taken for an overrun of it.
const NEAR: usize = 256 << 10;
/// A block's padding is never larger.
const PADDING: usize = 4096;

/// A freed block.
#[derive(Clone, Copy)]
pub struct Grave {
    pub block: Block,
    pub freed_at: &'static Site,
}

#[derive(Default)]
pub struct Graveyard {
    /// Oldest first.
    graves: VecDeque<Grave>,
    has_forgotten: bool,
}

impl Graveyard {
    pub fn bury(&mut self, block: Block, freed_at: &'static Site) {
        if self.graves.len() == REMEMBERED {
            self.graves.pop_front();
            self.has_forgotten = true;
        }
        self.graves.push_back(Grave { block, freed_at });
    }
}

pub enum Whereabouts {
    Inside(Block),
    /// Device memory that is no block's; this live one is nearest.
    Beside(Block),
    Freed(Grave),
    /// Device memory that was freed too long ago to say more.
    FreedLongAgo(DeviceId, Pool),
    /// A device's stack, code or `malloc` heap.
    DeviceOwn(DeviceId),
    Host,
    Null,
    Nowhere,
}

impl Whereabouts {
    /// The one device whose kernels could ever use the address.
    pub fn exclusive_owner(&self) -> Option<DeviceId> {
        match *self {
            Self::Inside(block) | Self::Beside(block) | Self::Freed(Grave { block, .. }) => {
                (!matches!(block.purpose, Purpose::Allocated(Pool::Pinned | Pool::Managed)))
                    .then_some(block.device)
            }
            Self::FreedLongAgo(device, Pool::Device) | Self::DeviceOwn(device) => Some(device),
            _ => None,
        }
    }
}

/// All the memory that is known.
pub struct Atlas<'a> {
    pub runtime: &'a Runtime,
    /// Those that the runtime does not list, such as the private copies of the kernel that faulted.
    pub privates: &'a [Block],
    pub graveyard: &'a Mutex<Graveyard>,
}

impl Atlas<'_> {
    pub fn for_each_block(&self, mut visit: impl FnMut(Block)) {
        self.privates.iter().copied().for_each(&mut visit);
        self.runtime.for_each_block(visit);
    }

    pub fn nearest_block(
        &self,
        address: DeviceAddr,
        eligible: impl Fn(&Block) -> bool,
    ) -> Option<Block> {
        let mut nearest: Option<Block> = None;
        self.for_each_block(|block| {
            let nearer =
                |best: Block| block.span.distance_to(address) < best.span.distance_to(address);
            if eligible(&block) && nearest.is_none_or(nearer) {
                nearest = Some(block);
            }
        });
        nearest
    }

    /// Whether `device` has peer access to the block in or beside which an address lies.
    pub fn is_lent(&self, whereabouts: &Whereabouts, device: DeviceId) -> bool {
        let (Whereabouts::Inside(block) | Whereabouts::Beside(block)) = whereabouts else {
            return false;
        };
        let answer = self.runtime.device(device).map(|it| it.query_pointer(block.span.start()));
        matches!(answer, Ok(PointerInfo::Peer(_)))
    }

    pub fn newest_grave(&self, wanted: impl Fn(&Block) -> bool) -> Option<Grave> {
        self.graveyard.lock().graves.iter().rev().find(|grave| wanted(&grave.block)).copied()
    }

    pub fn locate(&self, address: DeviceAddr) -> Whereabouts {
        let nearest = self.nearest_block(address, |_| true);
        let within = |reach| nearest.filter(|block| block.span.distance_to(address) <= reach);
        if let Some(block) = within(0) {
            return Whereabouts::Inside(block);
        }
        match self.runtime.owner_of(address) {
            Some((device, PointerInfo::Vacant(pool))) => self.locate_vacant(address, device, pool),
            Some((device, _)) => {
                within(PADDING).map_or(Whereabouts::DeviceOwn(device), Whereabouts::Beside)
            }
            None if address.0 < NULL_REACH => Whereabouts::Null,
            // A real driver forgets a freed block, and may keep its address reserved.
            None if !offsim_process::memory::is_readable(address.0, 1)
                && let Some(grave) = self.newest_grave(|block| block.span.contains(address)) =>
            {
                Whereabouts::Freed(grave)
            }
            None if offsim_process::memory::is_mapped(address.0, 1) => Whereabouts::Host,
            None => {
                // A long overrun of a `declare target` array leaves the image.
                let declared =
                    within(NEAR).filter(|block| matches!(block.purpose, Purpose::Declared(_)));
                declared.map_or(Whereabouts::Nowhere, Whereabouts::Beside)
            }
        }
    }

    fn locate_vacant(&self, address: DeviceAddr, device: DeviceId, pool: Pool) -> Whereabouts {
        if let Some(grave) = self.newest_grave(|block| block.span.contains(address)) {
            return Whereabouts::Freed(grave);
        }
        let in_pool = |block: &Block| match block.purpose {
            Purpose::Allocated(other @ (Pool::Pinned | Pool::Managed)) => other == pool,
            Purpose::Declared(_) => false,
            _ => pool == Pool::Device && block.device == device,
        };
        let is_near =
            |block: &Block| block.span.distance_to(address) <= NEAR.max(block.span.len() / 2);
        let remembers_all = !self.graveyard.lock().has_forgotten;
        match (
            self.nearest_block(address, in_pool),
            self.newest_grave(|block| block.span.distance_to(address) <= PADDING),
        ) {
            (Some(block), _) if is_near(&block) => Whereabouts::Beside(block),
            (_, Some(grave)) => Whereabouts::Freed(grave),
            (Some(block), None) if remembers_all => Whereabouts::Beside(block),
            (None, None) if remembers_all => Whereabouts::Nowhere,
            _ => Whereabouts::FreedLongAgo(device, pool),
        }
    }
}
