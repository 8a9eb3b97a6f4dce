//! `offsim qualify`: all that there is to check on a GPU, in one command that leaves its results in a folder.

use std::ffi::OsString;
use std::fmt::Write as _;
use std::path::PathBuf;
use std::process::{Command, Output};

use anyhow::{Context, Result, bail};
use offsim_check::session::FAILURE_STATUS;
use offsim_conformance::Spec;
use offsim_conformance::questions::QUESTIONS;
use offsim_hw::{Driver, Gpu, GpuId};

use crate::terminal::print;
use crate::testbed::VIOLATION_STATUS;
use crate::{offsim, output_file};

pub const ASK_COMMAND: &str = "ask-driver";
/// Few enough to be committed.
const RECORDED_CASES: &str = "100";
/// By which a program shows that it has run a kernel.
const LOG_LAUNCHES: &str = "0x10";
const LAUNCH_LINE: &str = "launching kernel";

/// Tests a GPU, records it, and compares it with the model
///
/// Runs `conform`, `diff` and PROGRAM on it, and puts the questions that CUDA's documents leave open to both
/// its driver and the model. Exits 1 if one of the first three fails, and 2 if one cannot be run.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  offsim qualify --device cuda:0 --output h100 -- ./gpu_program")]
pub struct Options {
    /// cuda:N or hsa:N
    #[arg(long, value_name = "SPEC")]
    device: Spec,
    /// A new or empty folder for the recording, each step's output and any failing scenarios
    #[arg(long, value_name = "FOLDER", default_value = "offsim-qualification")]
    output: PathBuf,
    /// How many scenarios for `conform` and for `diff`
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..))]
    cases: u64,
    /// An OpenMP program with an image for the GPU, which exits 0 if its results are right
    #[arg(value_name = "PROGRAM", last = true)]
    program: Vec<OsString>,
}

#[derive(clap::Args)]
pub struct AskOptions {
    ordinal: usize,
    question: usize,
}

/// The built-in profile that is most like it.
fn model_of(gpu: &Gpu) -> &'static str {
    match (gpu.id.driver, gpu.reaches_pageable_memory) {
        (Driver::Cuda, false) => "sim:cuda",
        (Driver::Cuda, true) => "sim:cuda-hmm",
        (Driver::Hsa, false) => "sim:hsa",
        (Driver::Hsa, true) => "sim:hsa-apu",
    }
}

/// Gives the exit status.
pub fn qualify(options: &Options) -> Result<u8> {
    let Spec::Gpus(ids) = &options.device else { bail!("`qualify` takes cuda:N or hsa:N") };
    let (gpu, folder) = (ids[0].describe().map_err(anyhow::Error::msg)?, &options.output);
    let is_empty = std::fs::create_dir_all(folder)
        .and_then(|()| folder.read_dir())
        .map(|mut it| it.next().is_none());
    if !is_empty.with_context(|| format!("cannot create {}", folder.display()))? {
        bail!("{} is not empty; name another folder with --output", folder.display());
    }
    let (device, cases, model) =
        (options.device.to_string(), options.cases.to_string(), model_of(&gpu));
    let testbed = |arguments: &[&str]| {
        offsim(arguments).map(|mut command| {
            command.arg("--failures").arg(folder.join("failures"));
            command
        })
    };
    let mut steps = vec![
        ("conform", testbed(&["conform", "--device", &device, "--cases", &cases])?),
        ("diff", testbed(&["diff", model, &device, "--cases", &cases, "--seed", "1"])?),
        ("record", testbed(&["conform", "--device", &device, "--cases", RECORDED_CASES])?),
    ];
    steps[2].1.arg("--record").arg(folder.join("gpu.recording"));
    if !options.program.is_empty() {
        steps
            .push_mut(("program", offsim(["run", "--no-config", "--device", &device, "--"])?))
            .1
            .args(&options.program)
            .env("LIBOMPTARGET_INFO", LOG_LAUNCHES);
    }

    let (mut summary, mut status) = (String::new(), 0);
    let mut tell = |text: String| {
        print(&text);
        summary += &text;
    };
    tell(format!("{device}: {}\n", gpu.summary()));
    for (name, mut command) in steps {
        let Output { status: ended, stdout, stderr } =
            command.output().with_context(|| format!("cannot run `{name}`"))?;
        let file = folder.join(format!("{name}.txt"));
        let is_idle = name == "program" && !String::from_utf8_lossy(&stderr).contains(LAUNCH_LINE);
        output_file::replace(&file, &[stdout, stderr].concat())?;
        let failed = format!("FAILED, with {ended}; see {}", file.display());
        let (verdict, own_status) = match ended.code() {
            Some(0) if is_idle => ("FAILED, as it launched no kernel".into(), FAILURE_STATUS),
            Some(0) => ("passed".into(), 0),
            Some(code) if code == i32::from(FAILURE_STATUS) => (failed, FAILURE_STATUS),
            _ => (failed, VIOLATION_STATUS),
        };
        tell(format!("{name:<9}{verdict}\n"));
        status = status.max(own_status);
    }
    if options.program.is_empty() {
        tell("program  none was given\n".into());
    }
    if gpu.id.driver == Driver::Cuda {
        tell(compare_answers(gpu.id, model)?);
    }
    output_file::replace(&folder.join("summary.txt"), summary.as_bytes())?;
    Ok(status)
}

/// A difference is no failure, as the model may be stricter than it need be.
fn compare_answers(gpu: GpuId, model: &str) -> Result<String> {
    let answer = |mut command: Command| {
        let Output { status, stdout, .. } = command.output().context("cannot put a question")?;
        let answer = String::from_utf8_lossy(&stdout).trim().to_string();
        anyhow::Ok(if answer.is_empty() { format!("no answer ({status})") } else { answer })
    };
    let (mut text, mut differences) = ("\n".to_string(), 0);
    for (index, question) in QUESTIONS.iter().enumerate() {
        let ask = |ordinal: usize| [ASK_COMMAND.into(), ordinal.to_string(), index.to_string()];
        let mut simulated =
            offsim(["run", "--no-config", "--driver", "cuda", "--device", model, "--seed"])?;
        simulated
            .arg(question.schedule.seed().to_string())
            .arg(std::env::current_exe()?)
            .args(ask(0));
        let (own, modelled) = (answer(offsim(ask(gpu.ordinal))?)?, answer(simulated)?);
        let remark =
            if own == modelled { String::new() } else { format!("  (the model: {modelled})") };
        differences += usize::from(own != modelled);
        writeln!(text, "{:<45}{own}{remark}", question.text)?;
    }
    Ok(text
        + &format!("{differences} of {} answers differ from those of {model}\n", QUESTIONS.len()))
}

/// Gives the exit status.
pub fn ask(options: &AskOptions) -> Result<u8> {
    print(
        &QUESTIONS
            .get(options.question)
            .context("there is no such question")?
            .ask(options.ordinal)?,
    );
    Ok(0)
}
