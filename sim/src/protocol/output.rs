//! Carries what kernels print to the host, which writes it to its own streams as a GPU driver
//! does. That keeps the order with the host's text, and follows `freopen`.

use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering};

use offsim_process::stdio::Stream;

const CAPACITY: usize = 256 << 10;
const HEADER: usize = 2;

/// A ring of records, each a stream, a length and so many bytes. For one writer and one reader
/// at a time.
#[repr(C)]
pub struct Output {
    written: AtomicUsize,
    read: AtomicUsize,
    bytes: [AtomicU8; CAPACITY],
}

impl Output {
    /// Calls `when_full` for as long as there is no room.
    pub fn write(&self, stream: Stream, text: &[u8], when_full: impl Fn()) {
        for part in text.chunks(u8::MAX.into()) {
            let start = self.written.load(Ordering::Relaxed);
            let end = start + HEADER + part.len();
            while end - self.read.load(Ordering::Acquire) > CAPACITY {
                when_full();
            }
            for (at, &byte) in (start..).zip([stream as u8, part.len() as u8].iter().chain(part)) {
                self.bytes[at % CAPACITY].store(byte, Ordering::Relaxed);
            }
            self.written.store(end, Ordering::Release);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.read.load(Ordering::Acquire) == self.written.load(Ordering::Acquire)
    }

    pub fn drain(&self, mut deliver: impl FnMut(Stream, &[u8])) {
        let byte = |at: usize| self.bytes[at % CAPACITY].load(Ordering::Relaxed);
        let (mut start, end) =
            (self.read.load(Ordering::Relaxed), self.written.load(Ordering::Acquire));
        let mut part = Vec::new();
        while start < end {
            let next = start + HEADER + usize::from(byte(start + 1));
            part.clear();
            part.extend((start + HEADER..next).map(byte));
            deliver(Stream::of_descriptor(byte(start).into()).unwrap_or(Stream::Err), &part);
            start = next;
            self.read.store(start, Ordering::Release);
        }
    }
}
