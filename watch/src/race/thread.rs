//! One thread's tasks, and the segment that it is adding to.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;

use offsim_process::stack::{Stack, bounds_of_this_thread};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::known::{Known, SegmentId, Worker};
use super::segment::{Segment, Time};
use super::strand::Strand;
use super::{
    ByteSet, Conflict, Mode, Order, Runs, Shared, Space, Touch, Toucher, frames_from, stack_at,
};
use crate::bytes::Bytes;

const SIGNED: usize = 16;

thread_local! {
    static THREAD: RefCell<Option<Thread>> = const { RefCell::new(None) };
}

pub struct Thread {
    pub order: &'static Order,
    /// Innermost last, as a thread that waits runs other tasks. Never empty.
    pub strands: Vec<Strand>,
    pub stack: Bytes,
    pub open: Option<Segment>,
    /// The epoch in which that was opened.
    pub epoch: Time,
    pub runs: Runs,
    /// Since it last told of them.
    pub accesses: usize,
    /// The index of each instruction's touch; `None` if it has been reported.
    sites: FxHashMap<(usize, Mode), Option<usize>>,
    /// The version of the locks' knowledge that it last shared, and its segment then.
    pub shared_with_locks: Option<(u64, Option<SegmentId>)>,
    /// Whether others may know the open segment already.
    is_disclosed: bool,
    /// The serials of the latest sets of authors that have the open segment.
    signed: SmallVec<[u64; SIGNED]>,
    found: Vec<Conflict>,
    has_closed: bool,
}

impl Drop for Thread {
    fn drop(&mut self) {
        let order = self.order;
        self.close(&mut order.shared.lock());
        self.found.drain(..).for_each(|conflict| order.listener.conflict(conflict));
    }
}

impl Order {
    /// Gives `None` in a signal handler that has interrupted this, and while the thread ends.
    pub(super) fn on_thread<T>(&'static self, body: impl FnOnce(&mut Thread) -> T) -> Option<T> {
        crate::busy::during(|| self.on_thread_busily(body))
    }

    fn on_thread_busily<T>(&'static self, body: impl FnOnce(&mut Thread) -> T) -> Option<T> {
        let done = THREAD.try_with(|thread| {
            let mut thread = thread.try_borrow_mut().ok()?;
            let thread = thread.get_or_insert_with(|| Thread::new(self));
            let result = body(thread);
            let has_news = std::mem::take(&mut thread.has_closed) || !thread.found.is_empty();
            Some((result, has_news.then(|| std::mem::take(&mut thread.found))))
        });
        let (result, news) = done.ok()??;
        if let Some(found) = news {
            found.into_iter().for_each(|conflict| self.listener.conflict(conflict));
            if self.is_settled() {
                self.listener.settled();
            }
        }
        Some(result)
    }

    /// Runs what takes no lock. Gives `false` if that cannot be.
    #[inline(always)]
    pub(super) fn try_on_thread(&self, body: impl FnOnce(&mut Thread) -> bool) -> bool {
        let run = |thread: &RefCell<Option<Thread>>| {
            thread.try_borrow_mut().is_ok_and(|mut it| it.as_mut().is_some_and(body))
        };
        THREAD.try_with(run) == Ok(true)
    }
}

impl Thread {
    fn new(order: &'static Order) -> Self {
        let stack = bounds_of_this_thread();
        Self {
            order,
            strands: vec![Strand::root(order.shared.lock().history.tick())],
            stack,
            open: None,
            epoch: 0,
            runs: Runs::default(),
            accesses: 0,
            sites: FxHashMap::default(),
            shared_with_locks: None,
            is_disclosed: false,
            signed: SmallVec::new(),
            found: Vec::new(),
            has_closed: false,
        }
    }

    pub fn strand(&mut self) -> &mut Strand {
        self.strands.last_mut().expect("the root stays")
    }

    /// What it knows, for others to learn. That has the open segment, which saves ending it.
    pub fn disclose(&mut self) -> &Known {
        self.is_disclosed = true;
        &self.strand().known
    }

    #[inline]
    pub fn has_signed(&self, serial: u64) -> bool {
        !self.is_disclosed && self.signed.contains(&serial)
    }

    /// A segment that nobody else knows yet, unless a set of authors has it already.
    pub fn unless_signed(&mut self, serial: u64) -> Option<SegmentId> {
        if std::mem::take(&mut self.is_disclosed) {
            self.close(&mut self.order.shared.lock());
        }
        if self.signed.contains(&serial) {
            return None;
        }
        let id = self.segment().id;
        if self.signed.len() == SIGNED {
            self.signed.remove(0);
        }
        self.signed.push(serial);
        Some(id)
    }

    /// The open segment, which belongs to this epoch unless it is deferred work. Any thread can
    /// start an epoch, so two calls in a row may give different ones.
    pub fn segment(&mut self) -> &mut Segment {
        let order = self.order;
        let is_current = |it: &Segment| it.is_deferred() || self.epoch == order.epoch.load(Relaxed);
        if !self.open.as_ref().is_some_and(is_current) {
            let shared = &mut order.shared.lock();
            self.close(shared);
            self.epoch = order.epoch.load(Relaxed);
            let (strand, now) = (self.strand(), shared.history.tick());
            let id = shared.history.new_id(strand.worker);
            strand.known.add(id);
            shared.open_segments += 1;
            self.open = Some(Segment {
                id,
                root: strand.root,
                member: strand.member,
                began: if strand.worker == Worker::Deferred { strand.created } else { now },
                ended: Time::MAX,
                rank: if strand.seat.is_some() { now } else { strand.rank },
                awaited: None,
                known: Known::default(),
                touches: Vec::new(),
            });
        }
        self.open.as_mut().expect("it was just opened")
    }

    pub fn start_run(&mut self, code: usize, mode: Mode, range: Bytes) {
        // A target task's own code only prepares its call, and a kernel's thread has its own log.
        if self.strand().worker == Worker::Deferred || offsim_sim::is_kernel_thread() {
            return;
        }
        self.segment();
        let known =
            self.runs.site(code, mode).map(Some).or_else(|| self.sites.get(&(code, mode)).copied());
        let Some(site) = known.unwrap_or_else(|| {
            let site = self.add_site(code, mode, &range);
            *self.sites.entry((code, mode)).or_insert(site)
        }) else {
            return;
        };
        self.add_run(code, mode, site, range);
    }

    #[inline(never)]
    pub fn add_run(&mut self, code: usize, mode: Mode, site: usize, range: Bytes) {
        if let Some(((site, run), open)) =
            self.runs.start(code, mode, site, range).zip(self.open.as_mut())
        {
            open.touches[site].1.insert(run);
        }
    }

    /// Its first access is judged at once, as the program may not survive a wrong value.
    #[cold]
    fn add_site(&mut self, code: usize, mode: Mode, range: &Bytes) -> Option<usize> {
        let touch =
            |frames| Touch { by: Toucher::Code(frames), mode, space: Space::Memory, name: None };
        let (open, strand) = (self.open.as_mut()?, self.strands.last()?);
        let mut first = [(touch(stack_at(code)), range.clone().into())];
        let judge = |first: &[_]| {
            self.order.judge(&mut self.order.shared.lock(), open, &strand.known, first)
        };
        if !judge(&first).is_empty() {
            first[0].0 = touch(frames_from(code, &Stack::capture()));
            self.found.extend(judge(&first));
            return None;
        }
        let [first] = first;
        open.touches.push(first);
        Some(open.touches.len() - 1)
    }

    /// Ends the open segment. It must be done before the task is ordered with any other.
    pub fn close(&mut self, shared: &mut Shared) {
        let Some(mut segment) = self.open.take() else { return };
        self.runs.drain().for_each(|(site, run)| segment.touches[site].1.insert(run));
        self.sites.clear();
        self.signed.clear();
        shared.open_segments -= 1;
        self.has_closed = true;
        if segment.touches.is_empty() {
            return;
        }
        segment.known = self.strand().known.clone();
        segment.ended = shared.history.tick();
        self.found.extend(self.order.judge(shared, &segment, &segment.known, &segment.touches));
        shared.history.add(segment);
    }

    /// The current task comes after `known` from now on.
    pub fn learn(&mut self, shared: &mut Shared, mut known: Known) {
        if std::mem::take(&mut known.awaits_event) {
            known.join(&shared.by_locks);
        }
        self.shared_with_locks = None;
        let (order, strand) = (self.order, self.strand());
        strand.known.join(&known);
        if strand.worker == Worker::Host && shared.history.note_awaited(&strand.known) {
            order.epoch.store(shared.history.now, Relaxed);
        }
    }

    /// Makes `strand` the current task, or the one before it again.
    pub fn switch(
        &mut self,
        shared: &mut Shared,
        strand: Option<Strand>,
        frame: usize,
    ) -> Option<Strand> {
        self.close(shared);
        (self.shared_with_locks, self.has_closed) = (None, true);
        shared.history.turn_over(&self.stack, frame);
        match strand {
            Some(strand) => {
                self.strands.push(strand);
                None
            }
            None => self.strands.pop(),
        }
    }
}

impl Order {
    fn judge(
        &self,
        shared: &mut Shared,
        segment: &Segment,
        known: &Known,
        touches: &[(Touch, ByteSet)],
    ) -> Vec<Conflict> {
        shared.history.host_atomic = self.host_atomic.load(Relaxed);
        shared.history.conflicts(segment, known, touches)
    }
}
