//! Gives every run of a program the same standard input.

use std::fs::File;
use std::io::{self, IsTerminal, PipeWriter, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

const RETRY: Duration = Duration::from_millis(10);
const CHUNK: usize = 64 << 10;

pub enum Input {
    /// There is one run, or somebody is typing.
    Inherited,
    /// A file, and where it stood.
    Rewound(File, u64),
    /// A pipe. It is read only as fast as a run takes it, as it may never end.
    Recorded(Arc<Recording>),
}

pub struct Recording {
    source: Mutex<File>,
    /// An empty one is the end.
    chunks: Mutex<Vec<Arc<[u8]>>>,
}

impl Input {
    pub fn repeatable() -> Self {
        let stdin = io::stdin();
        let Ok(mut source) = stdin.as_fd().try_clone_to_owned().map(File::from) else {
            return Self::Inherited;
        };
        match source.stream_position() {
            _ if stdin.is_terminal() => Self::Inherited,
            Ok(position) => Self::Rewound(source, position),
            Err(_) => Self::Recorded(Arc::new(Recording {
                source: Mutex::new(source),
                chunks: Mutex::default(),
            })),
        }
    }

    pub fn for_next_run(&mut self) -> io::Result<Stdio> {
        match self {
            Self::Inherited => Ok(Stdio::inherit()),
            Self::Rewound(file, position) => {
                file.seek(SeekFrom::Start(*position)).map(|_| Stdio::inherit())
            }
            Self::Recorded(recording) => {
                let (recording, (reader, writer)) = (Arc::clone(recording), io::pipe()?);
                std::thread::Builder::new().spawn(move || recording.play(writer))?;
                Ok(reader.into())
            }
        }
    }
}

impl Recording {
    /// Ends with the input, or at the first write after the program has ended.
    fn play(&self, mut into: PipeWriter) {
        for chunk in (0..).map(|index| self.chunk(index)) {
            if chunk.is_empty() || into.write_all(&chunk).is_err() {
                return;
            }
        }
    }

    fn chunk(&self, index: usize) -> Arc<[u8]> {
        let chunks = || self.chunks.lock().unwrap_or_else(PoisonError::into_inner);
        let known = || chunks().get(index).cloned();
        known().unwrap_or_else(|| {
            // The player of an earlier run may be waiting here for the same chunk.
            let mut source = self.source.lock().unwrap_or_else(PoisonError::into_inner);
            known().unwrap_or_else(|| {
                let mut bytes = vec![0; CHUNK];
                let len = loop {
                    match source.read(&mut bytes) {
                        // The pipe may not block, as Node.js leaves it.
                        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                            std::thread::sleep(RETRY)
                        }
                        read => break read.unwrap_or(0),
                    }
                };
                Arc::clone(chunks().push_mut(bytes[..len].into()))
            })
        })
    }
}
