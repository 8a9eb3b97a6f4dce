//! The pages behind a heap.

use std::ops::Range;

use offsim_process::memory::PAGE;
use rustc_hash::FxHashMap;
use rustix::mm::{Advice, madvise};

use super::arena::Region;
use super::bulk::{self, READY_AHEAD};
use super::next_fit::NextFit;

/// The most freed bytes that stay resident. Touching a fresh page costs ten times a copy to it.
const WARM_LIMIT: usize = 256 << 20;

/// Hands out page ranges, by their address in the view.
pub struct Backing {
    space: NextFit,
    /// Freed ranges, by length.
    warm: FxHashMap<usize, Vec<usize>>,
    warm_bytes: usize,
    /// The range that was last given pages ahead of need.
    ready: Range<usize>,
    end: usize,
}

impl Backing {
    pub fn new(region: Region) -> Self {
        Self {
            space: NextFit::new(region.view..region.view + region.len),
            warm: FxHashMap::default(),
            warm_bytes: 0,
            ready: 0..0,
            end: region.view + region.len,
        }
    }

    pub fn take(&mut self, len: usize) -> Option<usize> {
        match self.warm.get_mut(&len).and_then(Vec::pop) {
            Some(view) => {
                self.warm_bytes -= len;
                Some(view)
            }
            None => self.space.take(len).inspect(|&view| self.ready_ahead(view, len)),
        }
    }

    /// In a run of single pages, gives several at a time.
    fn ready_ahead(&mut self, view: usize, len: usize) {
        if len == PAGE && !self.ready.contains(&view) {
            let ahead =
                if view == self.ready.end { READY_AHEAD.min(2 * self.ready.len()) } else { PAGE };
            self.ready = view..self.end.min(view + ahead);
            bulk::populate(view, self.ready.len());
        }
    }

    pub fn give_back(&mut self, view: usize, len: usize) {
        self.warm.entry(len).or_default().push(view);
        self.warm_bytes += len;
        if self.warm_bytes > WARM_LIMIT {
            self.warm_bytes = 0;
            for (len, views) in self.warm.drain() {
                for view in views {
                    // SAFETY: the range is in the view, and no block uses it. If the kernel
                    // refuses, the pages merely stay resident.
                    let _ = unsafe { madvise(view as *mut _, len, Advice::LinuxRemove) };
                    self.space.give_back(view);
                }
            }
        }
    }
}
