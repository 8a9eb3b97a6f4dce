//! A process's sequence of files of lines. Each starts with the length of its complete lines.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::fs::{FallocateFlags, fallocate};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use super::Entry;
use crate::session::Stamp;

const HEADER: usize = size_of::<u64>();
const CHUNK: usize = 256 << 10;
/// The bit of the header that says that nothing more will come.
const FULL: u64 = 1 << 63;

fn spool_in(folder: &Path) -> PathBuf {
    folder.join("timeline")
}

struct Chunk {
    start: usize,
    size: usize,
    used: usize,
}

impl Chunk {
    fn create(path: &Path, size: usize) -> io::Result<Self> {
        let file = File::options().read(true).write(true).create_new(true).open(path)?;
        // Or a full disk would be a signal.
        fallocate(&file, FallocateFlags::empty(), 0, size as u64).or_else(|error| match error {
            rustix::io::Errno::NOTSUP => file.write_all_at(&vec![0; size], 0),
            error => Err(error.into()),
        })?;
        let protection = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping of a file that only this process writes.
        let start =
            unsafe { mmap(std::ptr::null_mut(), size, protection, MapFlags::SHARED, file, 0) }?;
        Ok(Self { start: start as usize, size, used: HEADER })
    }

    fn publish(&self, flags: u64) {
        // SAFETY: the mapping is aligned, and starts with the header.
        let header = unsafe { &*(self.start as *const AtomicU64) };
        header.store((self.used - HEADER) as u64 | flags, Ordering::Release);
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        self.publish(FULL);
        // SAFETY: the mapping is ours, and nothing refers to it.
        let _ = unsafe { munmap(self.start as *mut _, self.size) };
    }
}

pub struct SpoolWriter {
    folder: PathBuf,
    chunk: Option<Chunk>,
    line: Vec<u8>,
}

impl SpoolWriter {
    /// For the session in `folder`.
    pub fn new(folder: &Path) -> Self {
        Self { folder: spool_in(folder), chunk: None, line: Vec::new() }
    }

    pub fn write(&mut self, entry: &Entry) -> io::Result<()> {
        let (stamp, line) = (Stamp::now(), &mut self.line);
        line.clear();
        serde_json::to_writer(&mut *line, &(stamp, entry))?;
        line.push(b'\n');
        let mut chunk = match self.chunk.take().filter(|it| it.size - it.used >= line.len()) {
            Some(chunk) => chunk,
            None => {
                // These sort by time.
                let name = format!("{:020}-{}", stamp.nanoseconds, stamp.process);
                Chunk::create(&self.folder.join(name), CHUNK.max(HEADER + line.len()))?
            }
        };
        // SAFETY: the mapping has that much room.
        unsafe { ((chunk.start + chunk.used) as *mut u8).copy_from(line.as_ptr(), line.len()) };
        chunk.used += line.len();
        chunk.publish(0);
        self.chunk = Some(chunk);
        Ok(())
    }
}

/// Follows the spools of a session's processes, and removes what it has read.
pub struct SpoolReader {
    folder: PathBuf,
    /// How much of each file that is not full has been read.
    read: BTreeMap<PathBuf, u64>,
}

impl SpoolReader {
    /// Makes room for them in the session's `folder`.
    pub fn create(folder: &Path) -> io::Result<Self> {
        let folder = spool_in(folder);
        std::fs::create_dir(&folder)?;
        Ok(Self { folder, read: BTreeMap::new() })
    }

    /// Visits the entries since the last call, each process's in order.
    pub fn read(
        &mut self,
        mut visit: impl FnMut(Stamp, Entry) -> io::Result<()>,
    ) -> io::Result<()> {
        // A listing can miss a file that is made meanwhile, and yet have that one's successor.
        let before = format!("{:020}", Stamp::now().nanoseconds);
        let settled =
            |path: &PathBuf| path.file_name().is_some_and(|name| *name < *before.as_str());
        for file in self.folder.read_dir()? {
            if let Some(path) = Some(file?.path()).filter(settled) {
                self.read.entry(path).or_default();
            }
        }
        let mut full = Vec::new();
        for (path, done) in &mut self.read {
            let file = File::open(path)?;
            let Some(header) = header_of(&file) else { continue };
            let mut lines = vec![0; (header & !FULL).saturating_sub(*done) as usize];
            file.read_exact_at(&mut lines, HEADER as u64 + *done)?;
            *done += lines.len() as u64;
            for line in lines.split_inclusive(|&byte| byte == b'\n') {
                let (stamp, entry) = serde_json::from_slice(line)?;
                visit(stamp, entry)?;
            }
            if header & FULL != 0 {
                std::fs::remove_file(path)?;
                full.push(path.clone());
            }
        }
        full.iter().for_each(|path| _ = self.read.remove(path));
        Ok(())
    }
}

/// A read is not atomic, so it is repeated until two agree. A new file has no header yet.
fn header_of(file: &File) -> Option<u64> {
    let read = || {
        let mut header = [0; HEADER];
        file.read_exact_at(&mut header, 0).ok().map(|()| u64::from_ne_bytes(header))
    };
    std::iter::repeat_with(|| (read(), read())).find(|(first, second)| first == second)?.0
}
