//! Follows the timeline of a run, for `--trace` and `--summary`.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use offsim_check::Finding;
use offsim_check::report::timeline::{Summary, Timeline, TraceFile};
use offsim_check::report::{Place, Reporter};
use offsim_check::session::Stamp;
use offsim_check::timeline::SpoolReader;

use super::Options;

pub struct Follower {
    spools: SpoolReader,
    timeline: Timeline,
    /// The program goes on after it, and it is reported at the end.
    failure: std::io::Result<()>,
}

impl Follower {
    /// For the session in `folder`, if the options ask for one.
    pub fn new(options: &Options, folder: &Path, devices: &[String]) -> Result<Option<Self>> {
        if options.trace.is_none() && !options.summary {
            return Ok(None);
        }
        let open = |path: &Path| {
            let file = File::create(path).and_then(|file| TraceFile::new(file, devices));
            file.with_context(|| format!("cannot write the trace {}", path.display()))
        };
        let path = options.trace.as_deref().map(super::job::own_file);
        let timeline = Timeline::new(path.as_deref().map(open).transpose()?);
        Ok(Some(Self { spools: SpoolReader::create(folder)?, timeline, failure: Ok(()) }))
    }

    fn attempt(
        &mut self,
        step: impl FnOnce(&mut SpoolReader, &mut Timeline) -> std::io::Result<()>,
    ) {
        if self.failure.is_ok() {
            self.failure = step(&mut self.spools, &mut self.timeline);
        }
    }

    pub fn catch_up(&mut self, reporter: &mut Reporter) {
        self.attempt(|spools, timeline| {
            spools
                .read(|stamp, entry| timeline.add(stamp, entry, |trace| reporter.place(trace)))?;
            timeline.flush()
        });
    }

    pub fn mark(&mut self, stamp: Stamp, finding: &Finding<Place>) {
        self.attempt(|_, timeline| timeline.mark(stamp, finding));
    }

    pub fn end_run(&mut self) -> Result<()> {
        self.attempt(|_, timeline| timeline.end_run());
        std::mem::replace(&mut self.failure, Ok(())).context("cannot write the trace")
    }

    pub fn summary(&self) -> &Summary {
        &self.timeline.summary
    }
}
