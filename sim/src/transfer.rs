//! How copies and fills reach their bytes.
//!
//! Pool memory is in the view. An image's globals and what a kernel got from `malloc` belong to
//! the process that runs the kernels, so from another process they take a command.

use offsim_runtime::device::{Access, Rows};

use crate::agent::Agents;
use crate::memory::{Address, Bus, Home, Intent, Request, bulk};
use crate::native::Native;
use crate::protocol::{Command, PAYLOAD};
use crate::{Actor, Error, Platform, Problem, Result, Violation};

/// One end of a copy or fill.
#[derive(Clone, Copy)]
pub struct End {
    pub start: Address,
    /// Each of these must have access to it.
    pub agents: Agents,
}

pub struct Copy {
    pub from: End,
    pub to: End,
    pub rows: Rows,
    /// The source's rows, end to end, if they were read at the call.
    pub staged: Option<Vec<u8>>,
}

pub struct Fill {
    pub to: End,
    /// Repeated from the start.
    pub pattern: [u8; 4],
    pub len: usize,
}

/// Where the bytes of an [`End`] are.
#[derive(Clone, Copy)]
enum Storage<'a> {
    Local(*mut u8),
    /// In the process of this device.
    Remote(&'a Native, usize, usize),
    /// A `const` global. Only its own value can legally be stored to it, so stores are dropped.
    Constant,
}

impl Storage<'_> {
    fn advanced(self, bytes: usize) -> Self {
        match self {
            Self::Local(start) => Self::Local(start.wrapping_add(bytes)),
            Self::Remote(native, device, start) => Self::Remote(native, device, start + bytes),
            Self::Constant => self,
        }
    }
}

impl End {
    /// An end that the driver can copy from and to whoever has access.
    pub fn anywhere(start: impl Into<Address>) -> Self {
        Self { start: start.into(), agents: Agents::NONE }
    }

    fn request(self, actor: Actor, access: Access, len: usize) -> Request {
        Request { actor, access, start: self.start, len, agents: self.agents }
    }
}

impl Copy {
    pub fn new(from: End, to: End, rows: Rows) -> Self {
        Self { from, to, rows, staged: None }
    }

    /// The reading and the writing, each from its first byte to its last.
    #[inline]
    pub fn requests(&self) -> Result<[Request; 2]> {
        let [read, written] = self.rows.extents().map_err(Error::InvalidArgument)?;
        Ok([
            self.from.request(Actor::Copy, Access::Read, read),
            self.to.request(Actor::Copy, Access::Write, written),
        ])
    }

    /// Whether a byte is both read and written. Call it on ranges that are known to exist.
    pub fn overlaps_itself(&self) -> bool {
        let Rows { width, count, source_pitch, destination_pitch } = self.rows;
        let (from, to) = (self.from.start.get().0, self.to.start.get().0);
        (0..count).map(|row| from + row * source_pitch).any(|source| {
            // The last destination row that starts before this source row ends.
            let last = (source + width - 1).checked_sub(to).map(|bytes| bytes / destination_pitch);
            last.is_some_and(|row| to + row.min(count - 1) * destination_pitch + width > source)
        })
    }
}

impl Fill {
    pub fn request(&self) -> Request {
        self.to.request(Actor::Fill, Access::Write, self.len)
    }
}

impl Platform {
    /// Checks an end as it is now, and says what memory it is in.
    pub(crate) fn check(&self, device: usize, request: Request) -> Result<Home> {
        match self.memory.resolve(request) {
            Ok(target) => Ok(target.home),
            // A stream-ordered allocation may be named at once.
            Err(violation) if violation.problem == Problem::NotYetAllocated => {
                Ok(Home::Device(device))
            }
            Err(violation) => self.outside_pools(device, violation).map(|_| Home::Device(device)),
        }
    }

    /// Reads a copy's source now, so that the caller may reuse it.
    pub(crate) fn stage(&self, copy: &mut Copy) -> Result<()> {
        let ([source, _], rows) = (copy.requests()?, copy.rows);
        let mut bus = self.memory.bus();
        let start = bus.open(source, Intent::Keep).map_err(Error::BadAccess)?;
        // SAFETY: each row lies in the range that was just checked, and the bus is ours.
        let row = |row| unsafe {
            std::slice::from_raw_parts(start.add(row * rows.source_pitch), rows.width)
        };
        copy.staged = Some((0..rows.count).map(row).collect::<Vec<_>>().concat());
        copy.rows.source_pitch = rows.width;
        Ok(())
    }

    #[inline]
    pub(crate) fn copy_now(&self, device: usize, copy: &Copy) -> Result<()> {
        let ([source, destination], rows) = (copy.requests()?, copy.rows);
        let is_dense = destination.len == rows.width.saturating_mul(rows.count);
        let intent = if is_dense { Intent::Overwrite } else { Intent::Keep };
        let mut bus = self.memory.bus();
        let from = match &copy.staged {
            Some(bytes) => Storage::Local(bytes.as_ptr().cast_mut()),
            None => self.open(&mut bus, device, source, Intent::Keep)?,
        };
        let to = self.open(&mut bus, device, destination, intent)?;
        if let (Storage::Local(from), Storage::Local(to)) = (from, to) {
            // SAFETY: the rows lie in the ranges opened above.
            unsafe { move_rows(from, to, rows) };
            return Ok(());
        }
        (0..rows.count).try_for_each(|row| {
            let from = from.advanced(row * rows.source_pitch);
            // SAFETY: the rows lie in the ranges opened above.
            unsafe { move_bytes(from, to.advanced(row * rows.destination_pitch), rows.width) }
        })
    }

    #[inline]
    pub(crate) fn fill_now(&self, device: usize, fill: &Fill) -> Result<()> {
        let (mut bus, len) = (self.memory.bus(), fill.len);
        let to = self.open(&mut bus, device, fill.request(), Intent::Overwrite)?;
        // SAFETY: every store lies in the range opened above, and reads only from `pattern`.
        unsafe {
            match (to, fill.pattern) {
                (Storage::Local(to), [a, b, c, d]) if [a; 3] == [b, c, d] => bulk::fill(to, a, len),
                _ => {
                    let mut pattern = fill.pattern.repeat(len.min(PAYLOAD).div_ceil(4));
                    let from = Storage::Local(pattern.as_mut_ptr());
                    for done in (0..len).step_by(PAYLOAD) {
                        move_bytes(from, to.advanced(done), PAYLOAD.min(len - done))?;
                    }
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn open(
        &self,
        bus: &mut Bus<'_>,
        device: usize,
        request: Request,
        intent: Intent,
    ) -> Result<Storage<'_>> {
        bus.open(request, intent).map(Storage::Local).or_else(|it| self.outside_pools(device, it))
    }

    /// Finds an address that no pool has in the memory of a device's native kernels.
    #[cold]
    fn outside_pools(&self, device: usize, violation: Box<Violation>) -> Result<Storage<'_>> {
        let Violation { span, access, problem, .. } = *violation;
        let native = self.native.as_ref().filter(|_| problem == Problem::Foreign);
        let storage = native.and_then(|native| {
            let (whole, is_writable) = native.own_memory_at(device, span.start())?;
            whole.covers(span).then(|| match span.start().0 {
                _ if !is_writable && access == Access::Write => Storage::Constant,
                start if native.is_isolated(device) => Storage::Remote(native, device, start),
                start => Storage::Local(start as *mut u8),
            })
        });
        storage.ok_or(Error::BadAccess(violation))
    }
}

/// # Safety
/// Both ends have the rows.
#[inline]
unsafe fn move_rows(from: *const u8, to: *mut u8, rows: Rows) {
    /// Each narrow row misses the cache. Without a call between them, the misses overlap.
    #[inline(always)]
    unsafe fn of_width(from: *const u8, to: *mut u8, rows: Rows, width: usize) {
        for row in 0..rows.count {
            // SAFETY: as `move_rows` requires.
            unsafe {
                from.add(row * rows.source_pitch)
                    .copy_to(to.add(row * rows.destination_pitch), width)
            };
        }
    }
    // SAFETY: as this function requires.
    unsafe {
        match rows.width {
            4 => of_width(from, to, rows, 4),
            8 => of_width(from, to, rows, 8),
            16 => of_width(from, to, rows, 16),
            32 => of_width(from, to, rows, 32),
            width => of_width(from, to, rows, width),
        }
    }
}

/// # Safety
/// Both ends have `len` valid bytes.
unsafe fn move_bytes(from: Storage<'_>, to: Storage<'_>, len: usize) -> Result<()> {
    // SAFETY: as this function requires.
    unsafe {
        match (from, to) {
            (Storage::Constant, _) | (_, Storage::Constant) => Ok(()),
            (Storage::Local(from), Storage::Local(to)) => {
                std::ptr::copy(from, to, len);
                Ok(())
            }
            (Storage::Remote(native, device, from), Storage::Local(to)) => native
                .command(device, |turn| turn.read(from, std::slice::from_raw_parts_mut(to, len)))
                .map_err(Error::Native),
            (Storage::Local(from), Storage::Remote(native, device, to)) => {
                let write = |done, count| Command::Write { address: to + done, count };
                let bytes = std::slice::from_raw_parts(from, len);
                native.command(device, |turn| turn.send_all(bytes, write)).map_err(Error::Native)
            }
            (Storage::Remote(..), Storage::Remote(..)) => {
                let mut buffer = vec![0; len];
                let between = Storage::Local(buffer.as_mut_ptr());
                move_bytes(from, between, len)?;
                move_bytes(between, to, len)
            }
        }
    }
}
