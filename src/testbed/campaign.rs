//! `offsim conform` and `offsim diff`: run many scenarios, and report on them.

use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use offsim_conformance::subject::Origin;
use offsim_conformance::{
    Campaign, Entrant, Error, Outcome, Recorder, Shard, Spec, Tested, report,
};
use offsim_hw::{Driver, GpuId, Unavailable};

use super::subjects::SubjectOptions;
use super::{VIOLATION_STATUS, failures};
use crate::output_file::{ReportFile, draft_beside};
use crate::terminal::print;

/// Holds devices to the invariants, with generated scenarios
///
/// Exits 1 if an invariant is broken, and 2 if a device could not be tested.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  offsim conform\n  \
     offsim conform --device sim:hsa --cases 100000 --shard 2/8 --report conform.xml\n  \
     offsim conform --device lib:/usr/lib/llvm-22/lib/libomptarget.so\n  \
     offsim conform --device cuda:0 --cases 100 --record cuda.recording")]
pub struct ConformOptions {
    /// sim:NAME, sim:FILE.toml, cuda:N, hsa:N, lib:PATH (another libomptarget) or rec:FILE (a recording); it can be
    /// repeated [default: every built-in profile, and every GPU that is present]
    #[arg(long = "device", value_name = "SPEC")]
    devices: Vec<Spec>,
    /// Writes one device's scenarios and answers, for rec:FILE to read on any machine
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    #[command(flatten)]
    common: Options,
}

/// Runs the same scenarios on two devices, with the model to say which is right
///
/// Exits 1 if either departs from the model, and 2 if one could not be tested. A difference that the
/// two declare is none.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  offsim diff sim:cuda sim:hsa-apu\n  \
     offsim diff sim:cuda lib:/usr/lib/llvm-22/lib/libomptarget.so --known conformance/known/llvm-22.toml\n  \
     offsim diff sim:cuda rec:gpu.recording")]
pub struct DiffOptions {
    /// sim:NAME, sim:FILE.toml, cuda:N, hsa:N, lib:PATH (another libomptarget) or rec:FILE (a recording)
    #[arg(value_name = "SPEC")]
    first: Spec,
    /// Likewise
    #[arg(value_name = "SPEC")]
    second: Spec,
    #[command(flatten)]
    common: Options,
}

#[derive(clap::Args)]
struct Options {
    /// How many scenarios, over all shards [default: 1000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    cases: Option<u64>,
    /// Decides which scenarios [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Runs only the Kth of N equal shares of them, counted from 1
    #[arg(long, value_name = "K/N", default_value_t = Shard::WHOLE)]
    shard: Shard,
    /// Writes JUnit XML, with a test case for each invariant
    #[arg(long, value_name = "FILE.xml")]
    report: Option<PathBuf>,
    /// Where the shrunk scenarios of failures are saved
    #[arg(long, value_name = "FOLDER", default_value = "offsim-failures")]
    failures: PathBuf,
    /// Lists the situations that the model tells apart, and how often each was reached
    #[arg(long)]
    coverage: bool,
    #[command(flatten)]
    subject: SubjectOptions,
}

/// Gives the exit status.
pub fn conform(options: &ConformOptions) -> Result<u8> {
    let specs = match options.devices.is_empty() {
        true => Spec::built_in().map(Spec::Simulated).chain(gpus_present()).collect(),
        false => options.devices.clone(),
    };
    options.common.require_distinct_files(&specs, options.record.as_deref())?;
    options.common.with_report("offsim conform", |campaign| {
        let is_recordable =
            matches!(specs[..], [Spec::Simulated(_) | Spec::Gpus(_) | Spec::Library(_)]);
        ensure!(
            options.record.is_none() || is_recordable,
            "--record takes exactly one --device, which is not a recording"
        );
        // All first, so that a mistake in the last costs no wait.
        let entrants = options.common.open(&specs)?;
        entrants
            .into_iter()
            .map(|entrant| run(campaign, &mut [entrant], options.record.as_deref()))
            .collect()
    })
}

/// Each by itself. A driver that is broken stands for its first GPU, whose error then says why.
fn gpus_present() -> impl Iterator<Item = Spec> {
    Driver::ALL.into_iter().flat_map(|driver| {
        let count = driver
            .gpus()
            .map_or_else(|why| matches!(why, Unavailable::Broken(_)).into(), |gpus| gpus.len());
        (0..count).map(move |ordinal| Spec::Gpus(vec![GpuId { driver, ordinal }]))
    })
}

/// Gives the exit status.
pub fn diff(options: &DiffOptions) -> Result<u8> {
    let specs = [options.first.clone(), options.second.clone()];
    options.common.require_distinct_files(&specs, None)?;
    options.common.with_report("offsim diff", |campaign| {
        let mut entrants = options.common.open(&specs)?;
        Ok(vec![run(campaign, &mut entrants, None)?])
    })
}

fn run(campaign: &Campaign, entrants: &mut [Entrant], record: Option<&Path>) -> Result<Outcome> {
    let count = campaign.indices(entrants).len();
    ensure!(count > 0, "shard {} has no scenario", campaign.shard);
    let cannot_record =
        || format!("cannot write the recording {}", record.unwrap_or(Path::new("")).display());
    let start = |path| {
        anyhow::Ok(Recorder::new(BufWriter::new(draft_beside(path)?), entrants[0].identity())?)
    };
    let mut recorder = record.map(start).transpose().with_context(cannot_record)?;

    let names: Vec<_> = entrants.iter().map(|entrant| entrant.identity().name.as_str()).collect();
    let style =
        ProgressStyle::with_template("{spinner} {msg} [{wide_bar}] {pos}/{len}, {eta} left")?
            .progress_chars("=> ");
    let bar = ProgressBar::new(count as u64).with_style(style).with_message(names.join(" and "));
    // It also moves while a failure is shrunk.
    bar.enable_steady_tick(Duration::from_millis(200));
    let outcome = campaign.run(entrants, |number, plan, run| {
        bar.inc(1);
        let added =
            recorder.as_mut().map_or(Ok(()), |recorder| recorder.add(number, plan, &run.answers));
        added.map_err(|error| Error(format!("{}: {error}", cannot_record())))
    });
    bar.finish_and_clear();
    let outcome = outcome?;

    if let Some((recorder, path)) = recorder.zip(record) {
        let finish =
            || anyhow::Ok(recorder.finish(outcome.cases_left)?.into_inner()?.persist(path)?);
        finish().with_context(cannot_record)?;
    }
    for tested in &outcome.tested {
        ensure!(
            tested.tally.scenarios > 0,
            "nothing was run on {}: every operation was left out",
            tested.identity.name
        );
    }
    Ok(outcome)
}

impl Options {
    fn open(&self, specs: &[Spec]) -> Result<Vec<Entrant>> {
        let has_recording = specs.iter().any(|spec| matches!(spec, Spec::Recording(_)));
        ensure!(
            !has_recording || self.cases.or(self.seed).is_none(),
            "a recording has its own scenarios, so --cases and --seed do not go with it"
        );
        specs.iter().map(|spec| self.subject.open(spec)).collect()
    }

    /// Refuses to write over what the run reads, or writes otherwise.
    fn require_distinct_files(&self, specs: &[Spec], record: Option<&Path>) -> Result<()> {
        let resolve = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
        let inputs = specs.iter().filter_map(Spec::path).chain(self.subject.known_path());
        let mut taken: Vec<_> = inputs.filter(|path| path.is_file()).filter_map(resolve).collect();
        for output in [record, self.report.as_deref()].into_iter().flatten() {
            ensure!(
                resolve(output).is_none_or(|it| !taken.contains(&it)),
                "{} would be overwritten: it is named twice",
                output.display()
            );
            taken.extend(resolve(output));
        }
        Ok(())
    }

    /// Shows and reports the outcomes of `work`, or reports its error.
    fn with_report(
        &self,
        command: &str,
        work: impl FnOnce(&Campaign) -> Result<Vec<Outcome>>,
    ) -> Result<u8> {
        let is_json = self
            .report
            .as_deref()
            .and_then(Path::extension)
            .is_some_and(|it| it.eq_ignore_ascii_case("json"));
        ensure!(!is_json, "this report is JUnit XML, so name it FILE.xml");
        let unfinished = report::junit_for_error(command, "the run did not finish");
        let file =
            self.report.as_deref().map(|path| ReportFile::claim(path, &unfinished)).transpose()?;
        let write = |xml: &str| file.as_ref().map_or(Ok(()), |file| file.write(xml));

        let default = Campaign::default();
        let (cases, seed) =
            (self.cases.unwrap_or(default.cases), self.seed.unwrap_or(default.seed));
        let ran = self.subject.known().and_then(|known| {
            let campaign = Campaign { cases, seed, shard: self.shard, known };
            work(&campaign).map(|outcomes| (campaign, outcomes))
        });
        let (campaign, outcomes) = ran.or_else(|error| {
            write(&report::junit_for_error(command, &format!("{error:#}"))).and(Err(error))
        })?;

        let tested: Vec<&Tested> = outcomes.iter().flat_map(|outcome| &outcome.tested).collect();
        let stories: Vec<Vec<String>> =
            outcomes.iter().flat_map(|outcome| self.stories(outcome)).collect();
        stories.iter().flatten().for_each(|story| print(&format!("{story}\n")));
        if self.coverage {
            print(&format!("{}\n", report::coverage(&tested)));
        }
        print(&format!("{}\n", report::table(&tested)));
        tested.iter().for_each(|tested| print(&report::summary(tested)));
        print(&conclusion(&campaign, &outcomes));
        write(&report::junit(command, &tested, |subject, failure| {
            stories[subject][failure].clone()
        }))?;
        Ok(if outcomes.iter().any(Outcome::has_failures) { VIOLATION_STATUS } else { 0 })
    }

    /// For each subject, saves and tells each failure.
    fn stories(&self, outcome: &Outcome) -> Vec<Vec<String>> {
        let titles: Vec<_> =
            outcome.tested.iter().map(|it| report::title(&it.identity, it.is_recorded)).collect();
        let of_subject = |(side, tested): (usize, &Tested)| {
            let mut names: Vec<&str> = titles.iter().map(String::as_str).collect();
            names.swap(0, side);
            let story = |failure| {
                report::explanation(failure, &names)
                    + &match failures::save(&self.failures, tested, failure) {
                        Ok(path) => format!(
                            "  = to repeat it: {}\n",
                            self.subject.replay_command(&path, &tested.identity.name)
                        ),
                        Err(error) => {
                            format!("  = cannot save it in {}: {error}\n", self.failures.display())
                        }
                    }
            };
            tested.failures.iter().map(story).collect()
        };
        outcome.tested.iter().enumerate().map(of_subject).collect()
    }
}

fn conclusion(campaign: &Campaign, outcomes: &[Outcome]) -> String {
    let mut text = String::new();
    for outcome in outcomes {
        if let Some(comparison) = outcome.comparison {
            text += &format!(
                "{} operations have the same result on both, and {} differ as the two declare\n",
                comparison.same, comparison.declared
            );
        }
        if outcome.cases_left > 0 {
            text += &format!(
                "stopped early, after a hang or too many failures: {} scenarios were not run\n",
                outcome.cases_left
            );
        }
    }
    // No known difference is about the simulator.
    let has_suspect =
        outcomes.iter().flat_map(|it| &it.tested).any(|it| it.identity.origin != Origin::Simulated);
    for (index, difference) in campaign.known.0.iter().enumerate().filter(|_| has_suspect) {
        if outcomes.iter().all(|outcome| outcome.outdated.contains(&index)) {
            text += &format!(
                "warning: the witness of known difference {} ({}) passes, so it can be removed\n",
                index + 1,
                difference.when
            );
        }
    }
    let is_generated =
        outcomes.iter().any(|outcome| outcome.tested.iter().all(|it| !it.is_recorded));
    let seed = if is_generated { format!(", with seed {}", campaign.seed) } else { String::new() };
    let shard = if campaign.shard == Shard::WHOLE {
        String::new()
    } else {
        format!(", in shard {}", campaign.shard)
    };
    let verdict = if outcomes.iter().any(Outcome::has_failures) { "FAILED" } else { "passed" };
    text + &format!("{verdict}{seed}{shard}\n")
}
