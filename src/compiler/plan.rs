//! What the compiler's driver would do, from its answer to `-###`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use super::job::Job;
use super::workshop::Workshop;

/// The lines that `-###` and `-v` put after the version.
const BANNER: [&str; 7] = [
    "Target: ",
    "Thread model: ",
    "InstalledDir: ",
    "Configuration file: ",
    "Build config: ",
    "System configuration file directory: ",
    "User configuration file directory: ",
];

#[derive(Default)]
pub struct Plan {
    /// All that the driver said, but for the jobs.
    pub messages: Vec<Vec<u8>>,
    pub jobs: Vec<Job>,
}

pub fn is_banner(message: &[u8]) -> bool {
    let message = String::from_utf8_lossy(message);
    BANNER.iter().any(|start| message.starts_with(start)) || message.contains("lang version ")
}

/// Reads ` "word"`, in which a backslash protects the next byte.
fn quoted(text: &[u8]) -> Option<(OsString, &[u8])> {
    let (mut bytes, mut word) = (text.strip_prefix(b" \"")?.iter(), Vec::new());
    loop {
        match bytes.next()? {
            b'"' => return Some((OsString::from_vec(word), bytes.as_slice())),
            b'\\' => word.push(*bytes.next()?),
            &byte => word.push(byte),
        }
    }
}

impl Plan {
    /// Gives nothing if the driver refuses the arguments, or its jobs would.
    pub fn ask(mut listing: Command, workshop: &mut Workshop) -> Result<Option<Self>> {
        let answer = workshop.path("jobs");
        let file = std::fs::File::create(&answer).context("cannot write a temporary file")?;
        listing.stdin(Stdio::null()).stdout(Stdio::null()).stderr(file);
        let status = workshop.run(listing)?;
        let plan = Self::parse(&std::fs::read(answer)?);
        Ok((status.success() && !plan.jobs.iter().any(Job::is_mismatched)).then_some(plan))
    }

    fn parse(mut text: &[u8]) -> Self {
        let mut plan = Self::default();
        while !text.is_empty() {
            let mut words = Vec::new();
            while let Some((word, rest)) = quoted(text) {
                words.push(word);
                text = rest;
            }
            let end = text.iter().position(|&byte| byte == b'\n').map_or(text.len(), |at| at + 1);
            let line;
            (line, text) = text.split_at(end);
            match Job::new(words) {
                Some(job) => plan.jobs.push(job),
                None if line.trim_ascii() == b"(in-process)" => {}
                None => plan.messages.push(line.into()),
            }
        }
        plan
    }

    /// Flang's jobs need it at least for what they print.
    pub fn needs_pipeline(&self) -> bool {
        self.jobs.iter().any(|job| job.side().is_some() || job.is_flang())
    }
}
