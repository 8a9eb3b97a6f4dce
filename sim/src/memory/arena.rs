//! The file and the address range that hold a platform's memory.

use std::ffi::c_void;
use std::io;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{MemfdFlags, Mode, fchmod, fstat, ftruncate, memfd_create};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, mmap_anonymous, munmap};
use rustix::process::{Resource, getrlimit};

/// Far from executables, heaps, stacks, libraries and the sanitizers' shadow memory, so that a
/// device process finds the same range free.
const PREFERRED_ADDRESSES: Range<usize> = 0x2000_0000_0000..0x4800_0000_0000;
/// Out of the way of programs that count on getting low descriptors.
const PREFERRED_DESCRIPTOR: i32 = 700;
const RESERVE: MapFlags = MapFlags::PRIVATE.union(MapFlags::NORESERVE);
const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// A range of device addresses that nothing can touch, and after it a view of the file.
pub struct Arena {
    file: ManuallyDrop<OwnedFd>,
    inode: (u64, u64),
    start: usize,
    len: usize,
}

/// One part of an [`Arena`]: as many addresses as bytes of the file.
#[derive(Clone, Copy)]
pub struct Region {
    pub address: usize,
    pub file_offset: usize,
    /// Where the view shows `file_offset`.
    pub view: usize,
    pub len: usize,
}

/// Exceeding the limit would raise a signal.
fn require_file_size(len: usize) -> Result<(), String> {
    match getrlimit(Resource::Fsize).current {
        Some(limit) if limit < len as u64 => Err(format!(
            "device memory is a sparse file of {} GiB, \
             which the limit on file size (ulimit -f) forbids",
            len >> 30
        )),
        _ => Ok(()),
    }
}

impl Arena {
    pub fn new(len: usize) -> Result<Self, String> {
        let gib = len >> 30;
        require_file_size(len)?;
        let file = create_file(len)
            .map_err(|error| format!("cannot create the file for device memory: {error}"))?;
        let inode = inode_of(file.as_fd()).map_err(|error| error.to_string())?;
        let start = reserve(2 * len).map_err(|error| {
            format!(
                "cannot reserve {} GiB of address space for device memory ({error}); \
                 lift the limit on \
                 address space (ulimit -v), as the range uses no memory until it is allocated; \
                 without such a limit, too many or too large devices are live at once",
                2 * gib
            )
        })?;
        let arena = Self { file: ManuallyDrop::new(file), inode, start, len };
        // SAFETY: the second half of the reservation is ours and unused.
        unsafe {
            map_file(arena.file.as_fd(), 0, start + len, len, MapFlags::NORESERVE).and_then(|()| {
                Ok(madvise((start + len) as *mut c_void, len, Advice::LinuxDontDump)?)
            })
        }
        .map_err(|error| format!("cannot map device memory: {error}"))?;
        Ok(arena)
    }

    /// The file, unless the program has closed our descriptor.
    pub fn file(&self) -> Option<BorrowedFd<'_>> {
        Some(self.file.as_fd())
            .filter(|&file| inode_of(file).is_ok_and(|inode| inode == self.inode))
    }

    /// Adds `len` bytes to the end of the file, and gives it with their offset.
    pub fn extend(&self, len: usize) -> Result<(BorrowedFd<'_>, usize), String> {
        require_file_size(self.len + len)?;
        let file = self.file().ok_or("the program has closed the descriptor of device memory")?;
        ftruncate(file, (self.len + len) as u64).map_err(|error| error.to_string())?;
        Ok((file, self.len))
    }

    /// All device addresses.
    pub fn addresses(&self) -> Range<usize> {
        self.start..self.start + self.len
    }

    pub fn region(&self, offset: usize, len: usize) -> Region {
        assert!(offset + len <= self.len);
        Region {
            address: self.start + offset,
            file_offset: offset,
            view: self.start + self.len + offset,
            len,
        }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and whoever uses it keeps the arena alive. The descriptor is
        // closed only if it is still ours, and is not used again.
        unsafe {
            let _ = munmap(self.start as *mut c_void, 2 * self.len);
            if self.file().is_some() {
                ManuallyDrop::drop(&mut self.file);
            }
        }
    }
}

fn create_file(len: usize) -> io::Result<OwnedFd> {
    let file = memfd_create(c"offsim-device-memory", MemfdFlags::CLOEXEC)?;
    fchmod(&file, Mode::RUSR | Mode::WUSR)?;
    ftruncate(&file, len as u64)?;
    Ok(rustix::io::fcntl_dupfd_cloexec(&file, PREFERRED_DESCRIPTOR).unwrap_or(file))
}

fn inode_of(file: BorrowedFd<'_>) -> io::Result<(u64, u64)> {
    let status = fstat(file)?;
    Ok((status.st_dev, status.st_ino))
}

fn reserve(len: usize) -> io::Result<usize> {
    // SAFETY: neither form replaces an existing mapping.
    let attempt = |at: usize, flags| unsafe {
        mmap_anonymous(at as *mut c_void, len, ProtFlags::empty(), RESERVE | flags)
    };
    let mut preferred = PREFERRED_ADDRESSES.step_by(len.next_multiple_of(1 << 30));
    let found = preferred.find_map(|at| attempt(at, MapFlags::FIXED_NOREPLACE).ok());
    Ok(found.map_or_else(|| attempt(0, MapFlags::empty()), Ok)? as usize)
}

/// Shows `len` bytes of `file` at `address`.
///
/// # Safety
/// The range is part of an arena's reservation.
pub unsafe fn map_file(
    file: BorrowedFd<'_>,
    offset: usize,
    address: usize,
    len: usize,
    extra: MapFlags,
) -> io::Result<()> {
    let flags = MapFlags::SHARED | MapFlags::FIXED | extra;
    // SAFETY: as this function requires.
    unsafe { mmap(address as *mut c_void, len, READ_WRITE, flags, file, offset as u64) }?;
    Ok(())
}

/// Shows `len` bytes of the view at `address` too. Needs no descriptor.
///
/// # Safety
/// Both ranges are part of an arena.
pub unsafe fn map_alias(view: usize, address: usize, len: usize) -> io::Result<()> {
    let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
    // SAFETY: an old size of 0 duplicates a shared mapping; the caller owns the destination.
    match unsafe { libc::mremap(view as *mut c_void, 0, len, flags, address as *mut c_void) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// Makes a range untouchable again. It must match the reservation in every flag and advice, or the
/// two would not merge, and the process would run out of mappings.
///
/// # Safety
/// As for [`map_file`].
pub unsafe fn seal(address: usize, len: usize) -> io::Result<()> {
    // SAFETY: as this function requires.
    unsafe {
        mmap_anonymous(address as *mut c_void, len, ProtFlags::empty(), RESERVE | MapFlags::FIXED)
    }?;
    Ok(())
}
