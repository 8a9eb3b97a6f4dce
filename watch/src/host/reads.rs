//! What the host reads, and what it copies.

use std::sync::Arc;

use offsim_check::{Kind, Role, Trace};
use offsim_process::memory::PAGE;
use offsim_process::stack::Stack;
use offsim_runtime::DeviceAddr;
use smallvec::SmallVec;

use super::filter::Reason;
use super::fingerprint::Fingerprint;
use super::table::{Cache, Coverage};
use super::twin::{Ghost, Story, Twin};
use super::writes::{Author, New};
use super::{Machine, Watch, stories};
use crate::bytes::{Bytes, bytes, common, content, moved};
use crate::changes::{Grain, for_each_change, is_change};
use crate::race::{ByteSet, frames_from};
use crate::shadow::{State, Writer, is_padding};

/// How much of what it reads the program needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Value,
    SomeBytes,
}

/// Why host bytes are stale.
#[derive(Clone, Copy)]
enum Cause<'a> {
    Live(&'a Twin),
    Lost(&'a Ghost),
}

impl Cause<'_> {
    fn kind(self) -> Kind {
        match self {
            Self::Live(_) => Kind::StaleOnHost,
            Self::Lost(ghost) => ghost.story.finding.kind,
        }
    }

    fn data(self) -> Bytes {
        let (Self::Live(Twin { host, .. }) | Self::Lost(Ghost { host, .. })) = self;
        host.clone()
    }

    fn story(self, machine: &Machine, run: &Bytes) -> (Story, Writer) {
        match self {
            Self::Live(twin) => (
                stories::newer_on_device(twin, run),
                machine.shadow.writer(twin.on_device(run).start),
            ),
            Self::Lost(ghost) => (ghost.story.clone(), machine.shadow.writer(run.start)),
        }
    }
}

/// Its `unsafe` methods require that the range is readable, or that the program is about to read it.
impl Machine {
    /// Visits the runs of `part` that the shadow calls stale.
    #[inline]
    fn for_each_suspect<'a>(
        &self,
        part: &Bytes,
        coverage: &'a Coverage,
        mut visit: impl FnMut(Bytes, Cause<'a>),
    ) {
        for twin in coverage.twins() {
            for run in self.shadow.parts(twin.on_device(part), State::Newest) {
                visit(twin.on_host(&run), Cause::Live(twin));
            }
        }
        if let Some(ghost) = &coverage.ghost {
            self.shadow
                .parts(part.clone(), State::Stale)
                .for_each(|run| visit(run, Cause::Lost(ghost)));
        }
    }

    /// Whether such a run is stale by its content too.
    unsafe fn confirm(&self, run: &Bytes, cause: Cause<'_>) -> bool {
        let shadow = self.shadow;
        // SAFETY: as the type requires.
        unsafe {
            match cause {
                Cause::Live(twin) => {
                    twin.fingerprint.verify(run, |line| self.forgive_host(twin, &line));
                    if twin.view.get().is_none() {
                        self.compare_declared(twin, run);
                    }
                    twin.device_content(run).is_none_or(|theirs| is_change(content(run), theirs))
                        && shadow.parts(twin.on_device(run), State::Newest).next().is_some()
                }
                Cause::Lost(ghost) => {
                    ghost
                        .fingerprint
                        .verify(run, |line| shadow.set(common(&line, &ghost.host), State::Newest));
                    shadow.parts(run.clone(), State::Stale).next().is_some()
                }
            }
        }
    }

    /// Takes the host's bytes for as new as the device's.
    pub(super) fn forgive_host(&self, twin: &Twin, part: &Bytes) {
        self.shadow
            .parts(twin.on_device(part), State::Newest)
            .for_each(|run| self.shadow.set(run, State::Synced));
    }

    /// Both sides may have given a variable the same value. Asking the device is slow, so this
    /// settles the whole page.
    unsafe fn compare_declared(&self, twin: &Twin, run: &Bytes) {
        let page = common(&(run.start / PAGE * PAGE..run.end.next_multiple_of(PAGE)), &twin.host);
        let span = DeviceAddr(twin.on_device(&page).start).span(page.len());
        let Some(theirs) = self.platform.read_global(twin.block.device.0 as usize, span) else {
            return;
        };
        for newest in self.shadow.parts(twin.on_device(&page), State::Newest) {
            let part = twin.on_host(&newest);
            self.shadow.set(newest, State::Synced);
            // SAFETY: as the type requires, and it is the same page.
            let (ours, theirs) = (unsafe { content(&part) }, &theirs[moved(&part, page.start, 0)]);
            for_each_change(part.start, ours, theirs, Grain::Byte, |it| {
                self.shadow.set(twin.on_device(&it), State::Newest)
            });
        }
    }
}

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
        if self.filter.has(&range, Reason::Listed) {
            self.table.for_each_part(cache, range.clone(), |part, coverage| {
                machine.for_each_suspect(&part, coverage, |run, cause| {
                    // SAFETY: as the type requires.
                    is_found = is_found
                        || ((usage == Use::Value || run == range)
                            && unsafe { self.read_suspect(machine, &run, cause, code) });
                });
            });
        }
        if !is_found
            && usage == Use::Value
            && self.undefined_parts(machine, &range).map(|part| part.len()).sum::<usize>() == range.len()
            // SAFETY: as the type requires.
            && machine.shadow.is_poison(unsafe { content(&range) })
            && !self.reports.repeat((code, Kind::UninitializedRead), 1)
        {
            let (data, story) = self.why_undefined(range.start);
            self.report_read(machine, code, (*story).clone(), Writer(0), data);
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
        let key = (code, cause.kind());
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
        self.report_value((code, finding.kind), finding, data);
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
    pub(super) unsafe fn copy(&self, cache: &mut Cache, range: Bytes, from: usize, code: usize) {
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
                if unsafe { machine.confirm(&run, cause) } {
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
            self.haunt(machine, &stale, fingerprint, story, |_| writer);
        }
    }
}

impl Machine {
    /// Visits what is left of a run after [`Machine::confirm`], as far as its content differs.
    ///
    /// # Safety
    /// As for that.
    unsafe fn for_each_confirmed(
        &self,
        run: &Bytes,
        cause: Cause<'_>,
        mut visit: impl FnMut(Bytes),
    ) {
        let Cause::Live(twin) = cause else {
            return self.shadow.parts(run.clone(), State::Stale).for_each(visit);
        };
        for part in
            self.shadow.parts(twin.on_device(run), State::Newest).map(|it| twin.on_host(&it))
        {
            match twin.device_content(&part) {
                // SAFETY: as this function requires.
                Some(theirs) => for_each_change(
                    part.start,
                    unsafe { content(&part) },
                    theirs,
                    Grain::Word,
                    &mut visit,
                ),
                None => visit(part),
            }
        }
    }

    /// Visits the parts of a mapping of which the device has a newer value.
    ///
    /// # Safety
    /// The host's side is readable.
    pub(super) unsafe fn for_each_newer(&self, twin: &Twin, visit: impl FnMut(Bytes)) {
        // SAFETY: as this function requires.
        unsafe {
            twin.fingerprint.verify(&twin.host, |line| self.forgive_host(twin, &line));
            self.for_each_confirmed(&twin.host, Cause::Live(twin), visit);
        }
    }
}

fn copier(code: usize) -> Trace {
    stories::host_trace(&crate::race::stack_at(code))
}
