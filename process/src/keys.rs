//! Memory protection keys: pages that only some of a process's threads can touch.

use std::ffi::{c_int, c_uint, c_void};
use std::io;

const DISABLE_ACCESS: c_uint = 1;
/// x86-64 has so many. The first is that of all ordinary memory.
const KEYS: c_int = 16;

unsafe extern "C" {
    safe fn pkey_alloc(flags: c_uint, rights: c_uint) -> c_int;
    fn pkey_set(key: c_int, rights: c_uint) -> c_int;
    fn pkey_mprotect(start: *mut c_void, len: usize, protection: c_int, key: c_int) -> c_int;
}

/// A key of this process. It is never given back, since threads may still have access by it.
#[derive(Clone, Copy, Debug)]
pub struct Key(c_int);

/// Some keys of this process.
#[derive(Clone, Copy, Debug, Default)]
pub struct Keys(u16);

impl Key {
    /// That of ordinary memory, which every thread can touch.
    pub const COMMON: Self = Self(0);

    /// A key by which no thread has access yet. `None` if the processor has none, or no more.
    pub fn allocate() -> Option<Self> {
        Some(pkey_alloc(0, DISABLE_ACCESS)).filter(|key| (1..KEYS).contains(key)).map(Self)
    }

    /// Puts readable and writable pages under it.
    ///
    /// # Safety
    /// They are the caller's, and only threads with access by this key rely on reaching them.
    pub unsafe fn protect(self, start: usize, len: usize) -> io::Result<()> {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: as this function requires.
        match unsafe { pkey_mprotect(start as *mut c_void, len, protection, self.0) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

impl Keys {
    /// Gives this thread, and those that it starts, access by these and by no other of `all`.
    pub fn admit_this_thread(self, all: Self) {
        for key in (1..KEYS).filter(|key| all.0 >> key & 1 != 0) {
            let rights = if self.0 >> key & 1 != 0 { 0 } else { DISABLE_ACCESS };
            // SAFETY: the key was allocated, so the processor has the instruction.
            unsafe { pkey_set(key, rights) };
        }
    }
}

impl FromIterator<Key> for Keys {
    fn from_iter<I: IntoIterator<Item = Key>>(keys: I) -> Self {
        Self(keys.into_iter().fold(0, |all, key| all | 1 << key.0))
    }
}
