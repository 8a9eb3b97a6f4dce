//! Chrome's trace format, which Perfetto opens.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;

use serde::Serialize;
use serde_json::json;

use crate::Finding;
use crate::report::Place;
use crate::report::symbols::function_name;
use crate::session::Stamp;
use crate::timeline::{Action, Activity};

const VERSION: u32 = 1;
const TRAILER: &[u8] = b"\n]}\n";
const BATCH: usize = 1 << 20;
/// Above every thread's id.
const FIRST_STREAM_LANE: u32 = 1 << 24;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Lane {
    Thread(u32),
    /// A device, and its stream's handle.
    Stream(u32, usize),
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Done,
    Failed,
    /// The process ended first.
    Unfinished,
    Instant,
}

pub struct Slice<'a> {
    pub activity: &'a Activity,
    pub place: &'a Place,
    pub lane: Lane,
    pub began: Stamp,
    pub ended: u64,
    pub ending: Ending,
}

#[derive(Serialize)]
struct Event<'a, A> {
    name: &'a str,
    cat: &'a str,
    ph: char,
    /// In microseconds.
    ts: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<f64>,
    pid: u32,
    tid: u32,
    args: A,
}

#[derive(Serialize)]
struct Details<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    variable: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    device: Option<u32>,
    file: &'a Option<String>,
    line: Option<u32>,
    function: &'a Option<String>,
    thread: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<Ending>,
}

/// A trace that grows on disk, and is a whole document after each flush.
pub struct TraceFile {
    file: File,
    /// Where the trailer starts, unless the file is a pipe. That gets it only when it is dropped.
    end: Option<u64>,
    batch: Vec<u8>,
    has_events: bool,
    origin: u64,
    /// Of each process's lanes, the id and the end of the last slice.
    lanes: HashMap<(u32, Lane), (u32, u64)>,
}

fn words(action: Action) -> (&'static str, &'static str) {
    match action {
        Action::Target => ("target", "construct"),
        Action::EnterData => ("enter data", "construct"),
        Action::ExitData => ("exit data", "construct"),
        Action::Update => ("update", "construct"),
        Action::Map => ("map", "map"),
        Action::Remap => ("recount", "map"),
        Action::Unmap => ("unmap", "map"),
        Action::Allocate => ("allocate", "memory"),
        Action::Free => ("free", "memory"),
        Action::Copy(_) => ("copy", "copy"),
        Action::Fill => ("fill", "fill"),
        Action::Kernel => ("kernel", "kernel"),
    }
}

impl TraceFile {
    /// Starts a trace, in an empty file, of a run on these devices.
    pub fn new(mut file: File, devices: &[String]) -> io::Result<Self> {
        let about = json!({ "version": VERSION, "devices": devices });
        let batch = format!(r#"{{"otherData":{about},"displayTimeUnit":"ns","traceEvents":["#);
        let is_regular = file.metadata()?.is_file();
        let end = is_regular.then(|| file.seek(io::SeekFrom::End(0))).transpose()?;
        let (origin, lanes) = (Stamp::now().nanoseconds, HashMap::new());
        let mut trace = Self { file, end, batch: batch.into(), has_events: false, origin, lanes };
        trace.flush().map(|()| trace)
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        let mut batch = std::mem::take(&mut self.batch);
        let (len, Some(end)) = (batch.len() as u64, self.end) else {
            return self.file.write_all(&batch);
        };
        if len > 0 {
            batch.extend(TRAILER);
            self.file.write_all_at(&batch, end).inspect_err(|_| {
                // What was there before is still a trace.
                let _ = self.file.set_len(end).and_then(|()| self.file.write_all_at(TRAILER, end));
            })?;
            self.end = Some(end + len);
        }
        Ok(())
    }

    fn push(&mut self, event: &impl Serialize) -> io::Result<()> {
        self.batch.extend(if std::mem::replace(&mut self.has_events, true) {
            &b",\n"[..]
        } else {
            b"\n"
        });
        serde_json::to_writer(&mut self.batch, event)?;
        if self.batch.len() < BATCH { Ok(()) } else { self.flush() }
    }

    fn microseconds(&self, nanoseconds: u64) -> f64 {
        nanoseconds.saturating_sub(self.origin) as f64 / 1e3
    }

    fn name(&mut self, what: &str, pid: u32, tid: u32, name: &str) -> io::Result<()> {
        let args = json!({ "name": name });
        self.push(&Event { name: what, cat: "", ph: 'M', ts: 0.0, dur: None, pid, tid, args })
    }

    pub(super) fn name_process(&mut self, process: u32, name: &str) -> io::Result<()> {
        self.name("process_name", process, process, name)
    }

    /// Its id. It is named at its first use.
    fn lane(&mut self, process: u32, lane: Lane) -> io::Result<u32> {
        if let Some(&(id, _)) = self.lanes.get(&(process, lane)) {
            return Ok(id);
        }
        let (id, name) = match lane {
            Lane::Thread(thread) if thread == process => (thread, "host main thread".into()),
            Lane::Thread(thread) => (thread, format!("host thread {thread}")),
            Lane::Stream(device, _) => {
                let is_sibling = |it: &&_| matches!(**it, (p, Lane::Stream(d, _)) if (p, d) == (process, device));
                let number = self.lanes.keys().filter(is_sibling).count();
                (
                    FIRST_STREAM_LANE + self.lanes.len() as u32,
                    format!("device {device} stream {number}"),
                )
            }
        };
        self.lanes.insert((process, lane), (id, 0));
        self.name("thread_name", process, id, &name).map(|()| id)
    }

    pub(super) fn add(&mut self, slice: &Slice<'_>) -> io::Result<()> {
        let &Slice { activity, place, lane, began, ended, ending } = slice;
        let (pid, (verb, cat)) = (began.process, words(activity.action));
        let (tid, mut start) = (self.lane(pid, lane)?, began.nanoseconds);
        // A stream goes to the next thread just before its last slice is stamped.
        if let (Lane::Stream(..), Some((_, last_end))) = (lane, self.lanes.get_mut(&(pid, lane))) {
            start = start.max(std::mem::replace(last_end, ended)).min(ended);
        }
        let is_kernel = activity.action == Action::Kernel;
        let name = match &activity.name {
            Some(symbol) if is_kernel => format!("{verb} {}", function_name(symbol)),
            Some(variable) => format!("{verb} {variable}"),
            None => verb.into(),
        };
        let side = |device: Option<u32>| device.map_or("host".into(), |it| format!("device {it}"));
        let source = if let Action::Copy(from) = activity.action { Some(from) } else { None };
        let args = Details {
            variable: activity.name.as_deref().filter(|_| !is_kernel),
            bytes: activity.bytes,
            from: source.map(side),
            to: source.map(|_| side(activity.device)),
            device: activity.device.or(source.flatten()),
            file: &place.file,
            line: place.line,
            function: &place.function,
            thread: began.thread,
            outcome: matches!(ending, Ending::Failed | Ending::Unfinished).then_some(ending),
        };
        let dur = (ending != Ending::Instant).then(|| ended.saturating_sub(start) as f64 / 1e3);
        let (ph, ts) = (if dur.is_some() { 'X' } else { 'i' }, self.microseconds(start));
        self.push(&Event { name: &name, cat, ph, ts, dur, pid, tid, args })
    }

    pub(super) fn count_memory(&mut self, stamp: Stamp, device: u32, bytes: u64) -> io::Result<()> {
        let (name, ts) = (format!("device {device} memory"), self.microseconds(stamp.nanoseconds));
        let (pid, args) = (stamp.process, json!({ "bytes": bytes }));
        self.push(&Event {
            name: &name,
            cat: "memory",
            ph: 'C',
            ts,
            dur: None,
            pid,
            tid: pid,
            args,
        })
    }

    pub(super) fn mark(&mut self, stamp: Stamp, finding: &Finding<Place>) -> io::Result<()> {
        let Finding { kind, severity, message, variable, place: Place { file, line, .. }, .. } =
            finding;
        let args = json!({
            "kind": kind, "severity": severity, "message": message, "variable": variable, "file": file, "line": line,
        });
        let (pid, ts) = (stamp.process, self.microseconds(stamp.nanoseconds));
        let (name, tid) = (&kind.to_string(), self.lane(pid, Lane::Thread(stamp.thread))?);
        self.push(&Event { name, cat: "finding", ph: 'i', ts, dur: None, pid, tid, args })
    }
}

impl Drop for TraceFile {
    fn drop(&mut self) {
        if self.end.is_none() {
            // Its reader may be gone.
            let _ = self.file.write_all(TRAILER);
        }
    }
}
