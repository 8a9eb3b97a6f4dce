//! What the host reads, and what it copies.

use std::sync::Arc;

use offsim_check::{Role, Trace};
use offsim_process::stack::Stack;
use smallvec::SmallVec;

use super::filter::Reason;
use super::fingerprint::Fingerprint;
use super::lifetimes::Haunting;
use super::reports::SiteKey;
use super::staleness::Cause;
use super::table::{Cache, Coverage};
use super::twin::{Story, Twin};
use super::writes::{Author, New};
use super::{Machine, Watch, stories};
use crate::bytes::{Bytes, bytes, content, covers, moved};
use crate::race::{Authors, ByteSet, frames_from};
use crate::shadow::{State, Use, Writer, around, is_padding};

/// Its `unsafe` methods require that the program is about to make the access.
impl Watch {
    #[inline]
    pub(super) unsafe fn read(
        &'static self,
        cache: &mut Cache,
        range: Bytes,
        usage: Use,
        code: usize,
    ) {
        let Some(machine) = self.machine.get() else { return };
        let mut is_found = false;
        if usage != Use::Part && self.filter.has(&range, Reason::Suspect) {
            self.table.for_each_part(cache, range.clone(), |part, coverage| {
                machine.for_each_suspect(&part, coverage, |run, cause| {
                    // SAFETY: as the type requires.
                    is_found = is_found || unsafe { self.read_suspect(machine, &run, cause, code) };
                });
                if coverage.take_busy_reading() {
                    self.hush(machine, coverage);
                }
            });
        }
        let needed = usage.undefined_for_a_finding(&range);
        if !is_found
            && !range.is_empty()
            && self.undefined_parts(machine, &needed).map(|part| part.len()).sum::<usize>() == needed.len()
            // SAFETY: as the type requires, and it is the same page.
            && self.undefined_parts(machine, &around(&range)).all(|part| machine.shadow.is_poison(unsafe { content(&part) }))
        {
            let (data, story) = self.why_undefined(range.start);
            if !self.reports.repeat(SiteKey::of(code, &story.finding), 1) {
                self.report_read(machine, code, (*story).clone(), Writer(0), data);
            }
        }
    }

    /// Spares loads the hook until a device next writes, if none of these bytes is stale.
    #[cold]
    fn hush(&self, machine: &Machine, coverage: &Coverage) {
        let (mut hushed, range) = (self.hushed.lock(), &coverage.range);
        let has_newer = |twin: &Twin| machine.shadow.has(twin.on_device(range), State::Newest);
        if let Some(_unchanging) = self.table.read_if_current(coverage)
            && coverage.ghost.is_none()
            && !coverage.all_twins().any(has_newer)
        {
            self.filter.remove(range, Reason::Suspect, |reach| !covers(range, &reach));
            hushed.insert(range.clone());
        }
    }

    /// Call it when a device has written.
    pub(super) fn end_hush(&self) {
        for range in self.hushed.lock().drain() {
            self.filter
                .parts(&range, Reason::Listed)
                .for_each(|part| self.filter.add(&part, Reason::Suspect));
        }
    }

    #[cold]
    unsafe fn read_suspect(
        &'static self,
        machine: &Machine,
        run: &Bytes,
        cause: Cause<'_>,
        code: usize,
    ) -> bool {
        if !self.follows(cause) {
            return false;
        }
        let key = cause.key(code);
        let is_asking_slow = matches!(cause, Cause::Live(twin) if twin.view.get().is_none());
        if is_asking_slow && self.reports.repeat(key, 1) {
            return true;
        }
        // SAFETY: as the type requires.
        let is_stale = unsafe { machine.confirm(run, cause) };
        if is_stale && !self.reports.repeat(key, 1) {
            let (story, writer) = cause.story(machine, run);
            self.report_read(machine, code, story, writer, cause.data());
        }
        is_stale
    }

    fn report_read(
        &'static self,
        machine: &Machine,
        code: usize,
        story: Story,
        writer: Writer,
        data: Bytes,
    ) {
        let place = stories::host_trace(&frames_from(code, &Stack::capture()));
        let finding = story.tell(machine, place, writer);
        self.report_value(SiteKey::of(code, &finding), finding, data);
    }

    #[inline]
    pub(super) fn undefined_parts(
        &self,
        machine: &Machine,
        range: &Bytes,
    ) -> impl Iterator<Item = Bytes> {
        let marks =
            self.filter.parts(range, Reason::Undefined).flat_map(|part| machine.shadow.marks(part));
        marks.filter_map(|(run, is_marked)| is_marked.then_some(run))
    }

    fn why_undefined(&self, address: usize) -> (Bytes, Arc<Story>) {
        let known =
            self.undefined.lock().iter().rev().find(|(range, _)| range.contains(&address)).cloned();
        known.unwrap_or_else(|| (bytes(address, 1), Arc::new(stories::undefined_on_host(None))))
    }

    /// Notes why the undefined bytes in `range` are so.
    pub(super) fn explain_undefined(&self, range: Bytes, story: Arc<Story>) {
        const REMEMBERED: usize = 256;
        let mut known = self.undefined.lock();
        match known.back_mut() {
            Some((last, same)) if Arc::ptr_eq(same, &story) && last.end == range.start => {
                last.end = range.end
            }
            _ => known.push_back((range, story)),
        }
        if known.len() > REMEMBERED {
            known.pop_front();
        }
    }

    /// Takes along what is wrong with the source.
    pub(super) unsafe fn copy(
        &'static self,
        cache: &mut Cache,
        range: Bytes,
        from: usize,
        code: usize,
    ) {
        let (source, author) = (bytes(from, range.len()), Author::Code(code));
        let Some(machine) =
            self.machine.get().filter(|_| from != range.start && self.is_wanted(&source))
        else {
            if self.is_wanted(&range) {
                // SAFETY: as the type requires.
                unsafe { self.write(cache, range, New::Coming(content(&source)), author) };
            }
            return;
        };
        let landed = |run: &Bytes| moved(run, from, range.start);
        let undefined: SmallVec<[Bytes; 4]> = self.undefined_parts(machine, &source).collect();
        let (mut stale, mut story) = (ByteSet::default(), None);
        self.table.for_each_part(cache, source.clone(), |part, coverage| {
            machine.for_each_suspect(&part, coverage, |run, cause| {
                // SAFETY: as the type requires.
                if self.follows(cause) && unsafe { machine.confirm(&run, cause) } {
                    story.get_or_insert_with(|| cause.story(machine, &run));
                    // SAFETY: likewise.
                    unsafe {
                        machine.for_each_confirmed(&run, cause, |run| stale.insert(landed(&run)))
                    };
                }
            });
        });

        // SAFETY: as the type requires.
        let new = unsafe { content(&source) };
        // SAFETY: likewise.
        unsafe { self.write(cache, range.clone(), New::Coming(new), author) };
        if let Some(run) = undefined.iter().find(|run| !is_padding(run, &source)) {
            self.explain_undefined(range.clone(), self.why_undefined(run.start).1);
        }
        undefined.iter().for_each(|run| self.set_undefined(machine, landed(run)));
        if let Some((mut story, writer)) = story {
            story.finding =
                story.finding.note(Role::Copied, "the old value was copied", copier(code));
            let fingerprint = Arc::new(Fingerprint::of(range, new));
            let haunting = Haunting { stale, fingerprint, authors: Authors::default(), story };
            self.haunt(machine, haunting, |_| writer);
        }
    }
}

fn copier(code: usize) -> Trace {
    stories::host_trace(&crate::race::stack_at(code))
}
