//! Puts a run's timeline together from its processes' entries, for a trace file and a summary.

mod chrome;
mod summary;

use std::collections::HashMap;
use std::io;
use std::rc::Rc;

pub use chrome::TraceFile;
use chrome::{Ending, Lane, Slice};
pub use summary::Summary;

use super::Place;
use crate::session::Stamp;
use crate::timeline::{Activity, Entry};
use crate::{Finding, Trace};

/// What has begun on a thread.
struct Open {
    activity: Activity,
    began: Stamp,
    lane: Lane,
}

#[derive(Default)]
struct Process {
    places: HashMap<usize, Rc<Place>>,
    /// By thread, innermost last.
    open: HashMap<u32, Vec<Open>>,
    /// The allocated bytes of each device.
    memory: HashMap<u32, i64>,
}

/// Follows one program's runs.
pub struct Timeline {
    processes: HashMap<u32, Process>,
    file: Option<TraceFile>,
    /// The totals so far.
    pub summary: Summary,
}

impl Timeline {
    /// One that writes to `file` too, if there is one.
    pub fn new(file: Option<TraceFile>) -> Self {
        Self { processes: HashMap::new(), file, summary: Summary::default() }
    }

    fn write(&mut self, write: impl FnOnce(&mut TraceFile) -> io::Result<()>) -> io::Result<()> {
        self.file.as_mut().map_or(Ok(()), write)
    }

    /// Adds an entry. `resolve` finds the line of a site.
    pub fn add(
        &mut self,
        stamp: Stamp,
        entry: Entry,
        resolve: impl FnOnce(&Trace) -> Place,
    ) -> io::Result<()> {
        let process = self.processes.entry(stamp.process).or_default();
        let open = process.open.entry(stamp.thread).or_default();
        let begun = |activity| Open { activity, began: stamp, lane: Lane::Thread(stamp.thread) };
        match entry {
            Entry::Process(name) => {
                // After an `exec`, the same id is another program's.
                process.memory.clear();
                return self.write(|file| file.name_process(stamp.process, &name));
            }
            Entry::Site(number, trace) => _ = process.places.insert(number, resolve(&trace).into()),
            Entry::Begin(activity) => open.push(begun(activity)),
            Entry::OnStream(device, stream) => {
                open.last_mut().into_iter().for_each(|it| it.lane = Lane::Stream(device, stream));
            }
            Entry::End | Entry::Failed => {
                let ending = if let Entry::End = entry { Ending::Done } else { Ending::Failed };
                return open.pop().map_or(Ok(()), |it| self.close(it, stamp.nanoseconds, ending));
            }
            Entry::Instant(it) => return self.close(begun(it), stamp.nanoseconds, Ending::Instant),
            Entry::Memory(device, change) => {
                let bytes = process.memory.entry(device).or_default();
                *bytes += change;
                let bytes = *bytes as u64;
                self.summary.note_memory(device, bytes);
                return self.write(|file| file.count_memory(stamp, device, bytes));
            }
        }
        Ok(())
    }

    fn close(&mut self, open: Open, ended: u64, ending: Ending) -> io::Result<()> {
        let Open { activity, began, lane } = open;
        let places = self.processes.get(&began.process).map(|process| &process.places);
        let place = places.and_then(|it| it.get(&activity.site)).cloned().unwrap_or_default();
        self.summary.count(&activity, &place, ending == Ending::Done);
        let slice = Slice { activity: &activity, place: &place, lane, began, ended, ending };
        self.write(|file| file.add(&slice))
    }

    /// Marks the time at which a finding was first reported.
    pub fn mark(&mut self, stamp: Stamp, finding: &Finding<Place>) -> io::Result<()> {
        self.write(|file| file.mark(stamp, finding))
    }

    /// Ends what a run has left unfinished.
    pub fn end_run(&mut self) -> io::Result<()> {
        let threads = self.processes.values_mut().flat_map(|process| process.open.drain());
        let open: Vec<_> = threads.flat_map(|(_, open)| open.into_iter().rev()).collect();
        let now = Stamp::now().nanoseconds;
        open.into_iter().try_for_each(|open| self.close(open, now, Ending::Unfinished))?;
        self.flush()
    }

    /// Brings the file up to date.
    pub fn flush(&mut self) -> io::Result<()> {
        self.write(TraceFile::flush)
    }
}
