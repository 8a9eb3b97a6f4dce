//! Joins an instruction's consecutive accesses, so that a loop over an array is logged once.

use std::sync::Arc;

use offsim_process::stack::Stack;
use parking_lot::RwLock;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Mode;
use crate::bytes::Bytes;

const SIZE: usize = 128;

#[derive(Clone, Default)]
struct Run {
    /// The code and the mode; 0 if it is free.
    key: usize,
    /// The owner's number for them.
    site: usize,
    bytes: Bytes,
}

/// The latest run of each of the latest instructions.
pub struct Runs {
    runs: Box<[Run; SIZE]>,
    used: u128,
}

impl Default for Runs {
    fn default() -> Self {
        Self { runs: Box::new(std::array::from_fn(|_| Run::default())), used: 0 }
    }
}

#[inline]
fn place(code: usize, mode: Mode) -> (usize, usize) {
    let key = code << 2 | mode as usize;
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - SIZE.ilog2()), key)
}

impl Runs {
    /// Adds an access to its instruction's run, if it touches that.
    #[inline]
    pub fn extend(&mut self, code: usize, mode: Mode, range: &Bytes) -> bool {
        let (index, key) = place(code, mode);
        let Run { key: its, bytes, .. } = &mut self.runs[index];
        let touches = *its == key && range.start <= bytes.end && bytes.start <= range.end;
        if touches {
            *bytes = bytes.start.min(range.start)..bytes.end.max(range.end);
        }
        touches
    }

    /// The number that the instruction's run was started with, if it has one.
    #[inline]
    pub fn site(&self, code: usize, mode: Mode) -> Option<usize> {
        let (index, key) = place(code, mode);
        Some(&self.runs[index]).filter(|run| run.key == key).map(|run| run.site)
    }

    /// Gives the run that had to make room.
    #[inline]
    pub fn start(
        &mut self,
        code: usize,
        mode: Mode,
        site: usize,
        bytes: Bytes,
    ) -> Option<(usize, Bytes)> {
        let (index, key) = place(code, mode);
        self.used |= 1 << index;
        let old = std::mem::replace(&mut self.runs[index], Run { key, site, bytes });
        (old.key != 0).then_some((old.site, old.bytes))
    }

    pub fn drain(&mut self) -> impl Iterator<Item = (usize, Bytes)> {
        std::iter::from_fn(|| {
            let run = std::mem::take(self.runs.get_mut(self.used.trailing_zeros() as usize)?);
            self.used &= self.used - 1;
            Some((run.site, run.bytes))
        })
    }
}

/// The frames from `code` outwards, as they were when it was first seen. Unwinding each time would
/// cost more than the access, and the callers matter only for code in a system header.
pub fn stack_at(code: usize) -> Arc<[usize]> {
    static SEEN: RwLock<FxHashMap<usize, Arc<[usize]>>> =
        RwLock::new(FxHashMap::with_hasher(FxBuildHasher));
    let known = SEEN.read().get(&code).cloned();
    known.unwrap_or_else(|| {
        let frames = frames_from(code, &Stack::capture());
        Arc::clone(SEEN.write().entry(code).or_insert(frames))
    })
}

/// `code` and its callers, without the hook's own frames.
pub fn frames_from(code: usize, stack: &Stack) -> Arc<[usize]> {
    let callers = stack.frames().iter().copied().skip_while(|&frame| frame != code).skip(1);
    [code].into_iter().chain(callers).collect()
}
