//! Decides whether host bytes are stale: by the shadow, by their content and by the order of tasks.

use offsim_check::Kind;
use offsim_process::memory::PAGE;
use offsim_runtime::DeviceAddr;

use super::reports::SiteKey;
use super::table::Coverage;
use super::twin::{Ghost, Story, Twin};
use super::{Machine, Watch, stories};
use crate::bytes::{Bytes, common, content, moved, pieces};
use crate::changes::{Grain, for_each_change, is_change};
use crate::race::Authors;
use crate::shadow::{State, Writer};

/// Why host bytes are stale.
#[derive(Clone, Copy)]
pub enum Cause<'a> {
    Live(&'a Twin),
    Lost(&'a Ghost),
}

impl Cause<'_> {
    pub fn key(self, code: usize) -> SiteKey {
        match self {
            Self::Live(twin) => SiteKey::new(code, Kind::StaleOnHost, twin.block.name),
            Self::Lost(ghost) => SiteKey::of(code, &ghost.story.finding),
        }
    }

    pub fn data(self) -> Bytes {
        let (Self::Live(Twin { host, .. }) | Self::Lost(Ghost { host, .. })) = self;
        host.clone()
    }

    pub fn story(self, machine: &Machine, run: &Bytes) -> (Story, Writer) {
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
    pub(super) fn for_each_suspect<'a>(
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
    pub(super) unsafe fn confirm(&self, run: &Bytes, cause: Cause<'_>) -> bool {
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
                        && shadow.has(twin.on_device(run), State::Newest)
                }
                Cause::Lost(ghost) => {
                    ghost.fingerprint.verify(run, |line| shadow.set(line, State::Newest));
                    shadow.has(run.clone(), State::Stale)
                }
            }
        }
    }

    /// Takes the host's bytes for as new as the device's.
    pub(super) fn forgive_host(&self, twin: &Twin, part: &Bytes) {
        for run in self.shadow.parts(twin.on_device(part), State::Newest) {
            twin.forgiven.lock().insert(twin.on_host(&run));
            self.shadow.set(run, State::Synced);
        }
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

    /// Visits what is left of a run after [`Machine::confirm`], as far as its content differs.
    ///
    /// # Safety
    /// As for that.
    pub(super) unsafe fn for_each_confirmed(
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
        const STEP: usize = 64 << 10;
        let is_written = |part: &Bytes| self.shadow.has(twin.on_device(part), State::Newest);
        // SAFETY: as this function requires.
        unsafe {
            for part in pieces(twin.host.clone(), STEP).filter(is_written) {
                twin.fingerprint.verify(&part, |line| self.forgive_host(twin, &line));
            }
            self.for_each_confirmed(&twin.host, Cause::Live(twin), visit);
        }
    }
}

impl Watch {
    /// Whether this thread comes after the work that has made the bytes stale.
    pub(super) fn follows(&'static self, cause: Cause<'_>) -> bool {
        match cause {
            Cause::Lost(ghost) => self.order.follows(&ghost.authors),
            Cause::Live(twin) => self.device_authors(twin).all(|it| self.order.follows(it)),
        }
    }

    pub(super) fn device_authors<'a>(
        &'a self,
        twin: &'a Twin,
    ) -> impl Iterator<Item = &'a Authors> {
        let launchers = &self.launchers[twin.block.device.0 as usize];
        twin.is_reachable.get().then_some(launchers).into_iter().chain([&twin.device_authors])
    }
}
