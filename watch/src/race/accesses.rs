//! What accesses, locks and frees mean for the order.

use std::sync::atomic::Ordering::Relaxed;

use super::known::Worker;
use super::{ByteSet, Mode, Order, Space, Touch, Toucher};
use crate::bytes::{Bytes, overlap};

/// A loop of large kernels would fill one segment without end.
const MOST_TOUCHES: usize = 4096;
/// A thread tells of its accesses after so many.
const BATCH: usize = 1 << 14;

impl Order {
    /// Records a read or write by the host's code, if that has just made another.
    #[inline(always)]
    pub(crate) fn try_access(&self, code: usize, mode: Mode, range: &Bytes) -> bool {
        self.try_on_thread(|thread| {
            thread.accesses += 1;
            thread.accesses < BATCH
                && thread.epoch == self.epoch.load(Relaxed)
                && (thread.runs.extend(code, mode, range)
                    || thread
                        .runs
                        .site(code, mode)
                        .map(|site| thread.add_run(code, mode, site, range.clone()))
                        .is_some())
        })
    }

    /// Records an access by the host's code.
    pub(crate) fn access(&'static self, code: usize, mode: Mode, range: Bytes) {
        if mode == Mode::Atomic {
            let epoch = self.epoch.load(Relaxed);
            if self.host_atomic.load(Relaxed) != epoch {
                self.host_atomic.store(epoch, Relaxed);
            }
            return;
        }
        self.on_thread(|thread| {
            thread.accesses += 1;
            if thread.accesses >= BATCH {
                let shared = &mut self.shared.lock();
                shared.speculated += std::mem::take(&mut thread.accesses);
                self.update_recording(shared);
            }
            if thread.epoch != self.epoch.load(Relaxed) || !thread.runs.extend(code, mode, &range) {
                thread.start_run(code, mode, range);
            }
        });
    }

    /// Records what the runtime or a kernel did for this thread's task.
    pub(crate) fn touch(&'static self, touch: Touch, mut bytes: ByteSet) {
        self.on_thread(|thread| {
            if thread.strand().worker == Worker::Deferred {
                let storages = &thread.strand().storages;
                if storages.iter().any(|storage| bytes.first_in(storage).is_some()) {
                    bytes = outside(&bytes, storages);
                }
                if touch.space == Space::Memory {
                    self.listener.contend(&bytes);
                }
            }
            if thread.open.as_ref().is_some_and(|it| it.touches.len() >= MOST_TOUCHES) {
                thread.close(&mut self.shared.lock());
            }
            if !bytes.is_empty() {
                let known = thread.segment().bytes_of(touch);
                match known.is_empty() {
                    true => *known = bytes,
                    false => bytes.runs().for_each(|run| known.insert(run)),
                }
            }
        });
    }

    pub(crate) fn is_deferred(&'static self) -> bool {
        self.on_thread(|thread| thread.strand().worker == Worker::Deferred) == Some(true)
    }

    /// Compares what this thread has done so far.
    pub(crate) fn judge_so_far(&'static self) {
        self.on_thread(|thread| thread.close(&mut self.shared.lock()));
    }

    /// Takes and releases the one lock that stands for all.
    pub fn synchronize(&'static self) {
        self.on_thread(|thread| {
            let segment = thread.open.as_ref().map(|segment| segment.id);
            if thread.shared_with_locks != Some((self.lock_version.load(Relaxed), segment)) {
                let shared = &mut self.shared.lock();
                let before = shared.by_locks.clone();
                shared.by_locks.join(thread.disclose());
                let changes = u64::from(shared.by_locks != before);
                let version = self.lock_version.fetch_add(changes, Relaxed) + changes;
                thread.learn(shared, before);
                thread.shared_with_locks = Some((version, segment));
            }
        });
    }

    /// A data construct drops references. Whoever drops the last comes after all who held one.
    pub(crate) fn unmap(&'static self) {
        self.on_thread(|thread| {
            let shared = &mut self.shared.lock();
            let others = shared.by_unmapping.clone();
            if thread.strand().worker == Worker::Host {
                shared.by_unmapping.join(thread.disclose());
            }
            thread.learn(shared, others);
        });
    }

    /// Records that `range` is freed. Its addresses may be those of another object next.
    pub(crate) fn free(&'static self, range: Bytes, by: impl FnOnce() -> Toucher) {
        let Some(true) = self.on_thread(|thread| {
            let (shared, known) = (&mut self.shared.lock(), thread.disclose());
            shared.by_freeing.join_part(known, Worker::Host);
            shared.history.forget(Worker::Deferred, |it| known.has(it.id) && it.reaches(&range));
            shared.has_deferred()
        }) else {
            return;
        };
        let touch = Touch { by: by(), mode: Mode::Write, space: Space::Memory, name: None };
        self.touch(touch, range.into());
        self.on_thread(|thread| {
            self.shared.lock().by_freeing.join_part(thread.disclose(), Worker::Host);
        });
    }
}

fn outside(bytes: &ByteSet, storages: &[Bytes]) -> ByteSet {
    bytes.runs().filter(|run| !storages.iter().any(|storage| overlap(storage, run))).collect()
}
