//! How copies and fills reach a simulated device's bytes.
//!
//! Pool memory is in the view. An image's globals and what a kernel got from `malloc` belong to
//! the process that runs the kernels, so from another process they take a command.

use offsim_runtime::device::{DeviceError, Result, Route, Rows};
use offsim_runtime::{DeviceAddr, DeviceSpan, HostAddr};

use super::SimDevice;
use super::images::Global;
use crate::memory::Intent;
use crate::protocol::{Command, PAYLOAD};

/// One end of a copy.
#[derive(Clone, Copy)]
enum Storage {
    Local(*mut u8),
    Remote(usize),
    /// A `const` global. Only its own value can legally be stored to it, so stores are dropped.
    Constant,
}

impl Storage {
    fn advanced(self, bytes: usize) -> Self {
        match self {
            Self::Local(start) => Self::Local(start.wrapping_add(bytes)),
            Self::Remote(start) => Self::Remote(start + bytes),
            Self::Constant => self,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Source,
    Destination(Intent),
}

fn extent(rows: Rows, pitch: usize) -> Result<usize> {
    let valid = rows.width > 0 && rows.count > 0 && pitch >= rows.width;
    let extent = || pitch.checked_mul(rows.count - 1)?.checked_add(rows.width);
    valid
        .then(extent)
        .flatten()
        .ok_or(DeviceError::InvalidArgument("the copy is empty or its rows overlap"))
}

impl SimDevice {
    /// The memory at `address` that is in no pool, and whether it is writable.
    pub(super) fn own_memory_at(&self, address: DeviceAddr) -> Option<(DeviceSpan, bool)> {
        if self.platform.is_isolated() {
            self.platform.process_near(self.index, address.0)?;
        }
        if let Some(Global { span, writable, .. }) = self.images.read().global_at(address) {
            return Some((span, writable));
        }
        if !self.platform.is_isolated() || offsim_process::memory::is_mapped(address.0, 1) {
            return None;
        }
        // SAFETY: a probe accepts any address.
        let bounds = self
            .command(|turn| unsafe { turn.send::<u8>(Command::Probe { address: address.0 }, &[]) });
        let [start, end] = bounds.ok().filter(|[start, end]| start < end)?;
        Some((DeviceSpan::between(DeviceAddr(start), DeviceAddr(end)), true))
    }

    fn open(&self, span: DeviceSpan, end: End) -> Result<Storage> {
        let storage = match self.platform.pool_at(self.index, span.start()) {
            Some(pool) => {
                let intent = if let End::Destination(intent) = end { intent } else { Intent::Keep };
                self.platform.with_heap(pool, |heap| heap.open(span, intent)).map(Storage::Local)
            }
            None => self.own_memory_at(span.start()).filter(|(whole, _)| whole.covers(span)).map(
                |(_, writable)| {
                    if !writable && end != End::Source {
                        Storage::Constant
                    } else if self.platform.is_isolated() {
                        Storage::Remote(span.start().0)
                    } else {
                        Storage::Local(span.start().0 as *mut u8)
                    }
                },
            ),
        };
        storage.ok_or(DeviceError::InvalidRange(span))
    }

    /// # Safety
    /// The host's rows are valid.
    pub(super) unsafe fn copy_now(&self, route: Route, rows: Rows) -> Result<()> {
        let (source_len, destination_len) =
            (extent(rows, rows.source_pitch)?, extent(rows, rows.destination_pitch)?);
        let intent = if destination_len == rows.width * rows.count {
            Intent::Overwrite
        } else {
            Intent::Keep
        };
        let host = |address: HostAddr| Storage::Local(address.as_ptr());
        let source = |address: DeviceAddr| self.open(address.span(source_len), End::Source);
        let destination = |address: DeviceAddr| {
            self.open(address.span(destination_len), End::Destination(intent))
        };
        let (from, to) = match route {
            Route::Upload { from, to } => (host(from), destination(to)?),
            Route::Download { from, to } => (source(from)?, host(to)),
            Route::Within { from, to } => (source(from)?, destination(to)?),
        };
        (0..rows.count).try_for_each(|row| {
            let (from, to) =
                (from.advanced(row * rows.source_pitch), to.advanced(row * rows.destination_pitch));
            // SAFETY: device rows lie in the ranges opened above; the caller vouches
            // for the host's.
            unsafe { self.move_bytes(from, to, rows.width) }
        })
    }

    pub(super) fn fill_now(&self, start: DeviceAddr, word: u32, count: usize) -> Result<()> {
        if !start.0.is_multiple_of(size_of::<u32>()) || count == 0 {
            return Err(DeviceError::InvalidArgument("a fill takes one or more aligned words"));
        }
        let span = start.span(count.saturating_mul(size_of::<u32>()));
        let to = self.open(span, End::Destination(Intent::Overwrite))?;
        // SAFETY: every store lies in the range opened above, and reads only from `pattern`.
        unsafe {
            match (to, word.to_ne_bytes()) {
                (Storage::Local(to), [a, b, c, d]) if [a; 3] == [b, c, d] => {
                    to.write_bytes(a, span.len())
                }
                _ => {
                    let mut pattern = vec![word; count.min(PAYLOAD / size_of::<u32>())];
                    let from = Storage::Local(pattern.as_mut_ptr().cast());
                    for done in (0..span.len()).step_by(PAYLOAD) {
                        self.move_bytes(from, to.advanced(done), PAYLOAD.min(span.len() - done))?;
                    }
                }
            }
        }
        Ok(())
    }

    /// # Safety
    /// Both ends have `len` valid bytes.
    unsafe fn move_bytes(&self, from: Storage, to: Storage, len: usize) -> Result<()> {
        // SAFETY: as this function requires.
        unsafe {
            match (from, to) {
                (Storage::Constant, _) | (_, Storage::Constant) => Ok(()),
                (Storage::Local(from), Storage::Local(to)) => {
                    std::ptr::copy(from, to, len);
                    Ok(())
                }
                (Storage::Remote(from), Storage::Local(to)) => {
                    self.command(|turn| turn.read(from, std::slice::from_raw_parts_mut(to, len)))
                }
                (Storage::Local(from), Storage::Remote(to)) => self.command(|turn| {
                    let write = |done, count| Command::Write { address: to + done, count };
                    turn.send_all(std::slice::from_raw_parts(from, len), write)
                }),
                (Storage::Remote(_), Storage::Remote(_)) => {
                    let mut buffer = vec![0; len];
                    let between = Storage::Local(buffer.as_mut_ptr());
                    self.move_bytes(from, between, len)?;
                    self.move_bytes(between, to, len)
                }
            }
        }
    }
}
