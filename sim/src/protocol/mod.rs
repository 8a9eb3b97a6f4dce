//! The shared memory through which a host drives one device's kernel threads.
//!
//! Both sides run the same build of this code, so Rust's types can lie in it as they are. All
//! zeroes is the starting state.

mod doorbell;
mod output;

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicU32, Ordering};

use offsim_process::keys::Keys;
use offsim_process::stack::Stack;
use offsim_runtime::device::{FaultCause, Grid};

use crate::checker::Tag;

pub use doorbell::{Doorbell, current_cpu};
pub use output::Output;

/// How many kernels can run on a device at once.
pub const LANES: usize = 64;
/// The bytes that one command can carry.
pub const PAYLOAD: usize = 64 << 10;

/// The descriptors that a device process starts with.
pub mod descriptor {
    pub const MEMORY: i32 = 3;
    /// Its lock is free once the host has exited, was killed or has called `exec`.
    pub const LIFELINE: i32 = 4;
    /// Closed when the device is ready, or dead.
    pub const READY: i32 = 5;
}

/// A value that the two sides take turns to use.
#[repr(transparent)]
pub struct Shared<T>(UnsafeCell<T>);

// SAFETY: every access is `unsafe`, and its caller must have the turn.
unsafe impl<T> Sync for Shared<T> {}

impl<T> Shared<T> {
    pub fn as_ptr(&self) -> *mut T {
        self.0.get()
    }
}

impl<T: Copy> Shared<T> {
    /// # Safety
    /// It has been set, and nobody is setting it.
    pub unsafe fn get(&self) -> T {
        // SAFETY: as this function requires.
        unsafe { self.as_ptr().read() }
    }

    /// # Safety
    /// Nobody else is using it.
    pub unsafe fn set(&self, value: T) {
        // SAFETY: as this function requires.
        unsafe { self.as_ptr().write(value) }
    }

    /// Leaves the cache line with the other side too, if it holds `value` already.
    ///
    /// # Safety
    /// It holds a valid `T`, and nobody else is using it.
    pub unsafe fn set_if_changed(&self, value: T)
    where
        T: PartialEq,
    {
        // SAFETY: as this function requires.
        unsafe {
            if self.get() != value {
                self.set(value);
            }
        }
    }
}

/// A string in shared memory, cut off if it is too long.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Text {
    len: usize,
    bytes: [u8; 1016],
}

impl Text {
    pub fn new(text: &[u8]) -> Self {
        let mut bytes = [0; _];
        let len = text.len().min(bytes.len());
        bytes[..len].copy_from_slice(&text[..len]);
        Self { len, bytes }
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len.min(self.bytes.len())]
    }
}

/// What a device is, fixed before its first command.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Identity {
    pub number: usize,
    pub device_count: usize,
    pub default_threads: u32,
    pub max_threads: u32,
    /// Not those of the host thread that happens to start the device, which may be pinned.
    pub cpus: libc::cpu_set_t,
    /// The start and end of all device addresses.
    pub arena: (usize, usize),
    /// The keys by which its kernels reach memory in the host's process, and those of all devices.
    pub keys: (Keys, Keys),
}

/// A device process, and the two places where it has memory of its own.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Process {
    pub id: i32,
    /// An address among its libraries, stacks and most of its heaps.
    pub mappings: usize,
    /// The start of its main heap.
    pub program_break: usize,
}

#[repr(C)]
pub struct Control {
    pub identity: Shared<Identity>,
    /// A robust mutex that a device process holds for life.
    pub alive: Shared<libc::pthread_mutex_t>,
    /// Its id is nonzero once a device process is ready.
    pub process: Shared<Process>,
    /// Rung once for each lane that the host wants served.
    pub new_lane: Doorbell,
    pub death: Death,
    pub output: Output,
    pub lanes: [Lane; LANES],
    /// The start of a device process's descriptor 2, where the C library explains an abort.
    pub last_words: Shared<[u8; 4096]>,
}

/// A command slot with its own device thread. Ringing `request` gives the device the turn, and
/// ringing `reply` gives it back.
///
/// A launch costs what its cache lines take to change cores. So both bells and the outcome share
/// one, and neither side stores again what a line holds already.
#[repr(C, align(64))]
pub struct Lane {
    pub request: Doorbell,
    pub reply: Doorbell,
    pub outcome: Shared<Outcome>,
    _next_line: NextLine,
    pub command: Shared<Command>,
    pub payload: Shared<[usize; PAYLOAD / size_of::<usize>()]>,
}

/// Processors fetch cache lines in pairs.
#[repr(align(128))]
struct NextLine;

const _: () = assert!(std::mem::offset_of!(Lane, outcome) + size_of::<Outcome>() <= 64);

impl Lane {
    /// Sets a command whose payload is `words`.
    ///
    /// # Safety
    /// The caller has the turn, and the lane has had a command before.
    pub unsafe fn repeat_or_set(&self, command: Command, words: &[usize]) {
        // SAFETY: as this function requires.
        unsafe {
            self.command.set_if_changed(command);
            if !self.payload::<usize>(words.len()).iter().eq(words) {
                self.set_payload(words);
            }
        }
    }

    /// # Safety
    /// The caller has the turn for as long as it uses the result, and the payload holds so many
    /// valid `T`.
    pub unsafe fn payload<T>(&self, count: usize) -> &[T] {
        assert!(count * size_of::<T>() <= PAYLOAD && align_of::<T>() <= align_of::<usize>());
        // SAFETY: as this function requires.
        unsafe { std::slice::from_raw_parts(self.payload.as_ptr().cast(), count) }
    }

    /// # Safety
    /// The caller has the turn.
    pub unsafe fn set_payload<T: Copy>(&self, items: &[T]) {
        assert!(size_of_val(items) <= PAYLOAD && align_of::<T>() <= align_of::<usize>());
        // SAFETY: they fit, and nobody else is using the payload.
        unsafe {
            self.payload.as_ptr().cast::<T>().copy_from_nonoverlapping(items.as_ptr(), items.len())
        };
    }
}

/// Counts are of the items in the payload.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Command {
    /// Runs a kernel on the arguments in the payload.
    Run {
        entry: usize,
        grid: Grid,
        count: usize,
        tag: Option<Tag>,
    },
    /// Makes each `PageChange`.
    ChangePages {
        count: usize,
    },
    /// Collects bytes for `Load`.
    Stage {
        count: usize,
    },
    /// Loads the first staged bytes as an image; the rest are the paths of the host's libraries.
    /// Gives the load bias.
    Load {
        image_len: usize,
    },
    Unload {
        bias: usize,
    },
    /// Adds each `(HostAddr, DeviceAddr)` as an indirect function of an image.
    Redirect {
        bias: usize,
        count: usize,
    },
    /// Copies the device process's own memory to the payload.
    Read {
        address: usize,
        count: usize,
    },
    /// Copies the payload to the device process's own memory.
    Write {
        address: usize,
        count: usize,
    },
    /// Gives the bounds of the device process's own mapping at an address, or zeroes.
    Probe {
        address: usize,
    },
    /// Ends the lane's thread.
    Retire,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Outcome {
    /// First, so that zeroes are a valid outcome.
    Done([usize; 2]),
    /// The payload holds a message of this length.
    Failed(usize),
}

/// Why a device stopped. Written once, from a signal handler.
#[repr(C)]
pub struct Death {
    state: AtomicU32,
    pub cause: Shared<DeathCause>,
    /// The lane whose kernel the thread was running, if it knows.
    pub lane: Shared<Option<usize>>,
    pub stack: Shared<Stack>,
    /// The load bias and path of the object that holds each frame.
    pub objects: [Shared<(usize, Text)>; Stack::CAPACITY],
    /// Explains [`DeathCause::Refusal`].
    pub refusal: Shared<Text>,
}

#[derive(Clone, Copy)]
pub enum DeathCause {
    Fault(FaultCause),
    Refusal,
}

impl Death {
    const CLAIMED: u32 = 1;
    const PUBLISHED: u32 = 2;

    /// Whether the caller is the first to die, and may write the record.
    pub fn claim(&self) -> bool {
        self.state.compare_exchange(0, Self::CLAIMED, Ordering::AcqRel, Ordering::Acquire).is_ok()
    }

    pub fn publish(&self) {
        self.state.store(Self::PUBLISHED, Ordering::Release);
    }

    pub fn is_published(&self) -> bool {
        self.state.load(Ordering::Acquire) == Self::PUBLISHED
    }
}

impl Control {
    /// Makes every waiting host thread look at the output and the death record.
    pub fn alert_host(&self) {
        for lane in &self.lanes[..(self.new_lane.rings() as usize).min(LANES)] {
            lane.reply.wake();
        }
    }
}
