//! Collects the bytes that a kernel's threads touch, and hands them to the host.

use std::cell::{Cell, UnsafeCell};
use std::collections::hash_map::Entry;
use std::ptr::NonNull;
use std::sync::Arc;

use offsim_instrument::hooks::Op;
use offsim_process::stack::{Stack, bounds_of_this_thread};
use offsim_sim::checker::{Tag, kernel_tag};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::bytes::{Bytes, bytes};
use crate::race::{ByteSet, Mode, Runs, stack_at};
use crate::shadow::{self, Shadow};

/// What one instruction has touched.
pub struct Touched {
    pub frames: Arc<[usize]>,
    pub mode: Mode,
    pub bytes: ByteSet,
}

/// One thread's part.
#[derive(Default)]
struct Log {
    runs: Runs,
    /// In the order of their first access.
    sites: Vec<Touched>,
    indices: FxHashMap<(usize, Mode), usize>,
    /// Its stack and what it allocates, which the next kernel may get too.
    own: Vec<Bytes>,
}

struct SharedLog(UnsafeCell<Log>);

// SAFETY: its thread uses it until the kernel ends, and `deliver` only after that.
unsafe impl Sync for SharedLog {}

static LOGS: Mutex<Vec<(Tag, Arc<SharedLog>)>> = Mutex::new(Vec::new());

/// A thread's kernel, and its log if the host wants one.
#[derive(Clone, Copy)]
struct Current {
    /// As of so many launches.
    launches: u64,
    tag: Option<Tag>,
    log: Option<NonNull<Log>>,
}

thread_local! {
    static CURRENT: Cell<Current> = const { Cell::new(Current { launches: 0, tag: None, log: None }) };
}

#[cold]
fn catch_up(shadow: &Shadow, launches: u64) -> Option<NonNull<Log>> {
    let begin = |tag| {
        let log = Log { own: vec![bounds_of_this_thread()], ..Log::default() };
        let log = Arc::new(SharedLog(UnsafeCell::new(log)));
        let address = NonNull::new(log.0.get());
        LOGS.lock().push((tag, log));
        address
    };
    let (before, tag) = (CURRENT.get(), kernel_tag());
    // No tag is used twice, so a log lives for as long as its tag is the current one.
    let log = match tag.filter(|tag| shadow.mailbox(tag.get()).wants_footprint()) {
        Some(_) if tag == before.tag => before.log,
        wanted => crate::busy::during(|| wanted.and_then(begin)),
    };
    CURRENT.set(Current { launches, tag, log });
    log
}

#[inline(always)]
pub fn note(shadow: &Shadow, op: Op, range: &Bytes, value: usize, code: usize) {
    let (launches, current) = (shadow.launches(), CURRENT.get());
    let log = if current.launches == launches { current.log } else { catch_up(shadow, launches) };
    // SAFETY: it is this thread's, and `deliver` changes the count before it takes a log.
    let Some(log) = log.map(|mut log| unsafe { log.as_mut() }) else { return };
    let [at_address, at_value] = super::modes(op);
    at_value.inspect(|&mode| log.add(code, mode, bytes(value, range.len())));
    at_address.inspect(|&mode| log.add(code, mode, range.clone()));
    if op == Op::Allocated && log.own.last() != Some(range) {
        log.own.push(range.clone());
    }
}

impl Log {
    #[inline(always)]
    fn add(&mut self, code: usize, mode: Mode, range: Bytes) {
        if !self.runs.extend(code, mode, &range) && !self.own[0].contains(&range.start) {
            self.start_run(code, mode, range);
        }
    }

    #[inline(never)]
    fn start_run(&mut self, code: usize, mode: Mode, range: Bytes) {
        let site =
            self.runs.site(code, mode).unwrap_or_else(|| match self.indices.entry((code, mode)) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => {
                    self.sites.push(Touched {
                        frames: stack_at(code),
                        mode,
                        bytes: ByteSet::default(),
                    });
                    *new.insert(self.sites.len() - 1)
                }
            });
        if let Some((site, run)) = self.runs.start(code, mode, site, range) {
            self.sites[site].bytes.insert(run);
        }
    }
}

/// Ends a kernel.
pub fn deliver(tag: Tag) {
    let Some(shadow) = shadow::existing() else { return };
    let mailbox = shadow.mailbox(tag.get());
    if !mailbox.wants_footprint() {
        return;
    }
    // Makes each thread look its log up again.
    shadow.count_launch();
    let logs: Vec<_> = LOGS.lock().extract_if(.., |(its, _)| *its == tag).collect();
    let logs = logs.into_iter().filter_map(|(_, log)| Arc::into_inner(log));
    let mut logs: Vec<Log> = logs.map(|log| log.0.into_inner()).collect();
    let mut own: Vec<_> = logs.iter_mut().flat_map(|log| log.own.drain(..)).collect();
    own.push(bounds_of_this_thread());
    own.sort_unstable_by_key(|range| (range.start, range.end));
    own.dedup();

    let mut words = Vec::new();
    for mut log in logs {
        log.runs.drain().for_each(|(site, run)| log.sites[site].bytes.insert(run));
        for mut site in log.sites {
            own.iter().for_each(|range| site.bytes.remove_around(range));
            words.extend([site.mode as u64, site.frames.len() as u64]);
            words.extend(site.frames.iter().map(|&frame| frame as u64));
            site.bytes.encode(&mut words);
        }
    }
    mailbox.set_footprint(&words);
}

/// Reads what [`deliver`] wrote, as far as it was not cut off.
pub fn decode(mut words: impl Iterator<Item = u64>) -> impl Iterator<Item = Touched> {
    std::iter::from_fn(move || {
        let mode = *Mode::ALL.get(words.next()? as usize)?;
        let depth = Stack::CAPACITY.min(words.next()? as usize);
        let frames = words.by_ref().take(depth).map(|frame| frame as usize).collect();
        Some(Touched { frames, mode, bytes: ByteSet::decode(&mut words) })
    })
}
