//! The C library's standard streams, which the program buffers its output in.

use libc::FILE;

unsafe extern "C" {
    static mut stdout: *mut FILE;
    static mut stderr: *mut FILE;
    fn ftrylockfile(file: *mut FILE) -> libc::c_int;
    fn funlockfile(file: *mut FILE);
}

/// A standard output stream, numbered as its descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Stream {
    /// `stdout`.
    Out = 1,
    /// `stderr`.
    Err = 2,
}

impl Stream {
    /// The stream that writes to `descriptor`.
    pub fn of_descriptor(descriptor: i32) -> Option<Self> {
        [Self::Out, Self::Err].into_iter().find(|stream| *stream as i32 == descriptor)
    }

    fn variable(self) -> *mut *mut FILE {
        match self {
            Self::Out => &raw mut stdout,
            Self::Err => &raw mut stderr,
        }
    }

    /// Writes as the program's own `fwrite` would, so that the order of the two is kept.
    pub fn write(self, bytes: &[u8]) {
        // SAFETY: the standard streams are valid for the life of the process, and lock themselves.
        unsafe { libc::fwrite(bytes.as_ptr().cast(), 1, bytes.len(), *self.variable()) };
    }

    /// Flushes the stream, unless another thread holds it and might never let go.
    pub fn try_flush(self) {
        // SAFETY: the standard streams are valid for the life of the process.
        unsafe {
            let file = *self.variable();
            if ftrylockfile(file) == 0 {
                libc::fflush(file);
                funlockfile(file);
            }
        }
    }

    /// Makes `file` this stream.
    ///
    /// # Safety
    /// `file` is never closed, and no other thread is using the stream.
    pub unsafe fn replace(self, file: *mut FILE) {
        // SAFETY: glibc documents the variables as assignable; the caller excludes races.
        unsafe { *self.variable() = file };
    }
}
