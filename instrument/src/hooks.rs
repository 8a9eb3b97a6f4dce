//! What checked code and the runtime agree on.
//!
//! Checked code imports nothing of ours, so it links with any linker and runs without offsim. Each
//! module's first constructor looks [`ATTACH`] up, and calls it with its [`Module`]. Its last
//! destructor does the same with [`DETACH`].
//!
//! Before an access, inline code looks at a table and calls [`Link::hook`] only if that says so.

/// Of all that is in this file. The runtime refuses a module of another version.
pub const VERSION: u32 = 1;
/// The symbol of an `extern "C" fn(&Module)`.
pub const ATTACH: &str = "offsim_attach";
/// Likewise.
pub const DETACH: &str = "offsim_detach";
/// The bytes just before each checked function that another module can call.
pub const SIGNATURE: [u8; 16] = *b"\xcc\xccoffsim checked";
/// The unused bytes after each [`Global`] of a device module.
pub const GLOBAL_PADDING: usize = 64;

/// Where a module's code runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[allow(missing_docs)]
pub enum Side {
    Host = 0,
    Device = 1,
}

/// One translation unit.
#[repr(C)]
pub struct Module {
    /// [`VERSION`].
    pub version: u32,
    /// Where it runs.
    pub side: Side,
    /// Not 0 if it has a `nowait` construct or calls an async routine.
    pub defers: usize,
    /// Shared by the modules of one executable, library or image.
    pub link: *mut Link,
    /// The variables that it defines.
    pub globals: *const Global,
    /// How many.
    pub global_count: usize,
    /// The host addresses that stand for its target regions.
    pub kernels: *const usize,
    /// How many.
    pub kernel_count: usize,
}

/// A variable with static storage.
#[derive(Clone, Copy)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Global {
    pub address: usize,
    pub len: usize,
}

/// All null until the runtime fills it in, and no hook is called while `table` is.
#[repr(C)]
pub struct Link {
    /// See [`host`] and [`device`].
    pub table: *const u8,
    /// Its return address names the access, so a call of it is never merged or a tail call.
    pub hook: Option<Hook>,
}

/// Takes an address, a length and a value, as far as the [`Op`] has them, and else zeroes.
pub type Hook = unsafe extern "C" fn(usize, usize, usize, Op);

/// The host's table has a byte for each line of the address space. The hook is called if
/// `table[(address >> LINE_SHIFT) % LINES] | table[FORCE]` is not 0 or, for a load, has one of `LOADS`.
pub mod host {
    /// A line has two to the power of this many bytes.
    pub const LINE_SHIFT: u32 = 8;
    /// The size of the table.
    pub const LINES: usize = 1 << (47 - LINE_SHIFT);
    /// The bits that concern a load.
    pub const LOADS: u8 = 0xfe;
    /// The offset of a byte that is all ones while every access is wanted.
    pub const FORCE: isize = -64;
    /// The offset of a byte that is not 0 while [`Op::Synchronize`](super::Op) is wanted.
    pub const ORDERS: isize = -63;
    /// The byte of its first address answers for an access of up to this length.
    pub const REACH: usize = 64;
}

/// A device's table has two bits for each byte, the lowest first, in windows of 4 GiB.
///
/// The word at `WINDOWS + 8 * ((address >> 32) % WINDOW_COUNT)` is the offset of a window's slot.
/// The bits of a byte are in `slot[address as u32 / 4]`. With the word at `FORCE` added by `or`, a
/// load calls the hook if any byte has its high bit, and a store if any has either.
pub mod device {
    /// How many windows there are.
    pub const WINDOW_COUNT: usize = 1 << 15;
    /// The offset of the slots' offsets.
    pub const WINDOWS: isize = -8 * WINDOW_COUNT as isize;
    /// The offset of a word that is all ones while every access is wanted.
    pub const FORCE: isize = WINDOWS - 64;
    /// The offset in a slot of a `u32` for each line. Every store puts the low half of its own
    /// code address there.
    pub const WRITERS: usize = 1 << 30;
    /// Such a line has two to the power of this many bytes.
    pub const WRITER_SHIFT: u32 = 6;
}

/// What the program is about to do, unless it says otherwise. "Always" is whatever the table says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Op {
    /// Uses a scalar or vector.
    Load = 0,
    /// Reads bytes of which it may need only some: a struct that is passed or returned by value,
    /// or a buffer for `fwrite` or `memcmp`.
    LoadBytes = 1,
    /// Stores the value, which has at most 8 bytes.
    Store = 2,
    /// Stores bytes that are not given.
    StoreBytes = 3,
    /// As `Load`, atomically.
    AtomicLoad = 4,
    /// As `StoreBytes`, atomically.
    AtomicStore = 5,
    /// Both.
    AtomicUpdate = 6,
    /// Copies to the address from the one in the value: `memcpy`, `memmove`, a struct assignment.
    Copy = 7,
    /// Sets each byte to the value.
    Fill = 8,
    /// Has let the C library write these bytes. Always.
    Wrote = 9,
    /// Passes the address to the function in the value, which may have no hooks. Tested as a store
    /// of one byte on the host, and always on a device.
    Lend = 10,
    /// Has allocated these bytes. Always; the address may be null.
    Allocated = 11,
    /// Frees the allocation at the address. Always; the address may be null.
    Free = 12,
    /// Has begun the life of a local variable that may be mapped. Always, and only on the host.
    Declared = 13,
    /// Ends the life of such a variable. Always.
    Undeclare = 14,
    /// Ends the life of any other local variable that has hooks. Tested as a store.
    Leave = 15,
    /// Has left the frames below the address without returning from them. Always.
    Unwound = 16,
    /// Takes or releases a lock, or does, or has done, something else that can order threads. Only
    /// on the host, and only while `ORDERS` is set.
    Synchronize = 17,
    /// Ends the process without exit handlers. Always, and only on the host.
    Abort = 18,
    /// Has entered `main`. Always, and only on the host.
    Started = 19,
    /// Uses a bit-field, or some elements of a vector, and loads their neighbours too.
    LoadPart = 20,
    /// As `Lend`, for the pointers in these bytes of a local variable. Always.
    LendHandle = 21,
    /// Lets Fortran's runtime use the elements of the descriptor at the address. Always.
    LoadArray = 22,
    /// Has let it write them. Always.
    WroteArray = 23,
}
