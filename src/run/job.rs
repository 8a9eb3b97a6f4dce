//! Lets the `offsim run` of each rank of an MPI job write one report.
//!
//! They meet in a hidden file beside it, which holds each rank's latest report. Whoever holds its
//! lock writes the sum of those, so the report is whole however many ranks are killed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use offsim_check::Message;
use offsim_check::report::Report;
use offsim_check::session::Rank;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
/// What tells one job from the next, as far as its launcher says.
const IDENTITY: [&str; 3] = ["PMIX_NAMESPACE", "SLURM_JOB_ID", "SLURM_STEP_ID"];

/// This process's part in a job of several ranks.
pub struct Job {
    rank: Rank,
    meeting_place: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    Started,
    Finished,
}

#[derive(Serialize, Deserialize)]
struct Parts {
    version: u32,
    identity: String,
    by_rank: BTreeMap<u32, (Stage, Report)>,
}

fn rank_among_several() -> Option<Rank> {
    Rank::of_this_process().filter(|rank| rank.size > 1)
}

/// For what ranks cannot share: `timeline.json` becomes `timeline.3.json`.
pub fn own_file(path: &Path) -> PathBuf {
    let Some(Rank { number, .. }) = rank_among_several() else { return path.into() };
    let extension = path.extension().unwrap_or_default();
    path.with_extension(number.to_string()).with_added_extension(extension)
}

impl Job {
    /// `None` unless a launcher has started this `offsim` as one of several.
    pub fn writing(report: &Path) -> Option<Self> {
        let name = format!(".{}.ranks", report.file_name()?.display());
        Some(Self { rank: rank_among_several()?, meeting_place: report.with_file_name(name) })
    }

    /// Hands in this rank's report, and lets `publish` write the job's. Gives that, once all ranks
    /// have finished.
    pub fn contribute(
        &self,
        stage: Stage,
        report: &Report,
        publish: impl FnOnce(&Report) -> Result<()>,
    ) -> Result<Option<Report>> {
        let unusable =
            || format!("cannot meet the other ranks in {}", self.meeting_place.display());
        let mut file = self.lock().with_context(unusable)?;
        let mut parts = self.read(&mut file, stage).with_context(unusable)?;
        parts.by_rank.insert(self.rank.number, (stage, report.clone()));
        let whole = self.sum(&parts);
        publish(&whole)?;

        let finished = parts.by_rank.values().filter(|(stage, _)| *stage == Stage::Finished);
        if finished.count() >= self.rank.size as usize {
            std::fs::remove_file(&self.meeting_place).with_context(unusable)?;
            return Ok(Some(whole));
        }
        let text = serde_json::to_vec(&parts)?;
        let saved = file.rewind().and_then(|()| file.write_all(&text));
        saved.and_then(|()| file.set_len(text.len() as u64)).with_context(unusable)?;
        Ok(None)
    }

    fn lock(&self) -> std::io::Result<File> {
        loop {
            let mut options = File::options();
            let file = options.read(true).write(true).create(true).open(&self.meeting_place)?;
            file.lock()?;
            // Its last holder may have removed it.
            if file.metadata()?.nlink() > 0 {
                return Ok(file);
            }
        }
    }

    /// The parts of this job, and none that an earlier one has left.
    fn read(&self, file: &mut File, stage: Stage) -> std::io::Result<Parts> {
        let values = IDENTITY.map(|name| std::env::var(name).unwrap_or_default());
        let identity = format!("{} {}", self.rank.size, values.join(" "));
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let is_current = |parts: &Parts| {
            (parts.version, &parts.identity) == (VERSION, &identity)
                && !(stage == Stage::Started && parts.by_rank.contains_key(&self.rank.number))
        };
        // A rank that was killed before it had cut the file has left an older tail.
        let first = serde_json::Deserializer::from_slice(&bytes).into_iter().next();
        let known = first.and_then(Result::ok).filter(is_current);
        Ok(known.unwrap_or(Parts { version: VERSION, identity, by_rank: BTreeMap::new() }))
    }

    fn sum(&self, parts: &Parts) -> Report {
        let reports = parts.by_rank.iter().map(|(rank, (_, report))| {
            let mut report = report.clone();
            for failure in &mut report.failures {
                failure.message = format!("rank {rank}: {}", failure.message);
            }
            report
        });
        let mut whole = reports.reduce(Report::merge).expect("this rank has a part");
        let (present, size) = (parts.by_rank.len(), self.rank.size as usize);
        if present < size {
            let text = format!("only {present} of {size} ranks have reported here");
            whole.notices.push(Message::new(text));
        }
        whole
    }
}
