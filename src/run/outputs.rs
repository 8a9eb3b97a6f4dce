//! Puts a run's report wherever the options ask for it.

use anyhow::Result;
use offsim_check::report::{Report, text};

use super::Options;
use super::formats::{self, github, junit, sarif};
use super::job::{Job, Stage};
use crate::output_file::ReportFile;
use crate::terminal::{print, tell};

type Format = fn(&Report) -> Result<String>;

pub struct Outputs<'a> {
    options: &'a Options,
    files: Vec<(ReportFile, Format)>,
    /// Streams get only the last report, and only this rank's.
    streams: Vec<(ReportFile, Format)>,
    job: Option<Job>,
}

fn write_all(outputs: &[(ReportFile, Format)], report: &Report) -> Result<()> {
    // One that fails does not cost the others.
    outputs.iter().map(|(file, format)| file.write(&format(report)?)).fold(Ok(()), Result::and)
}

impl<'a> Outputs<'a> {
    /// Should offsim itself be killed, `unfinished` keeps older reports from passing for this run's.
    pub fn claim(options: &'a Options, unfinished: &Report) -> Result<Self> {
        let wanted: [(_, Format); 3] = [
            (&options.report, formats::json),
            (&options.sarif, sarif::render),
            (&options.junit, junit::render),
        ];
        let opened = wanted.into_iter().filter_map(|(path, format)| {
            Some(ReportFile::open(path.as_ref()?).map(|file| (file, format)))
        });
        let (files, streams): (Vec<_>, _) =
            opened.collect::<Result<Vec<_>>>()?.into_iter().partition(|it| it.0.path().is_some());
        let job = files.first().and_then(|(file, _)| Job::writing(file.path()?));
        let outputs = Self { options, files, streams, job };
        outputs.write_files(Stage::Started, unfinished)?;
        Ok(outputs)
    }

    pub fn finish(self, report: &Report) -> Result<()> {
        let whole = self.write_files(Stage::Finished, report);
        let streamed = write_all(&self.streams, report);
        if self.options.github_annotations {
            print(&github::render(report));
        }
        // Of the ranks that share a report, the last one sums up.
        if let Some(whole) = whole?.as_ref() {
            text::epilogue(whole).iter().for_each(|line| tell(line));
        }
        streamed
    }

    /// Gives the whole report, unless other ranks are still running.
    fn write_files(&self, stage: Stage, report: &Report) -> Result<Option<Report>> {
        match &self.job {
            Some(job) => job.contribute(stage, report, |whole| write_all(&self.files, whole)),
            None => write_all(&self.files, report).map(|()| Some(report.clone())),
        }
    }
}
