//! Scenarios and their operations.

use std::ops::Range;

/// The size of a pointer, and the alignment of one in a buffer.
pub const POINTER: usize = 8;

macro_rules! numbered {
    ($($(#[$doc:meta])* $name:ident < $limit:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name(pub u8);

        impl $name {
            /// How many a scenario can name.
            pub const LIMIT: usize = $limit;

            /// Its number.
            pub fn index(self) -> usize {
                self.0.into()
            }
        }
    )*};
}

numbered! {
    /// An allocation.
    Buffer < 64;
    /// An OpenMP device other than the host.
    Device < 4;
    /// A queue of work on one device.
    Stream < 8;
    /// A point in a stream.
    Event < 8;
}

/// A program of operations.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scenario {
    /// What it runs on.
    pub setup: Setup,
    /// In program order.
    pub ops: Vec<Op>,
}

impl Scenario {
    /// The most operations in a file.
    pub const MAX_OPS: usize = 1000;
    /// The largest size, offset or extent in a file.
    pub const MAX_BYTES: usize = 16 << 10;
    /// The most list items, and the most attachments, of a construct in a file.
    pub const MAX_CLAUSES: usize = 8;
    /// The most dimensions of a rectangle in a file.
    pub const MAX_RANK: usize = 4;
}

/// What a scenario runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setup {
    /// How many devices it needs.
    pub devices: usize,
    /// What it requires of them.
    pub memory: Memory,
    /// The seed of the random one among the schedules that it is run under.
    pub schedule: u64,
}

/// Whether a scenario requires `unified_shared_memory`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Memory {
    Discrete,
    Unified,
}

/// A kind of memory, with the device that is named to get it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pool {
    /// What `malloc` gives.
    Pageable,
    /// The device's own.
    Device(Device),
    /// Page-locked host memory.
    Pinned(Device),
    /// Memory that moves to whoever uses it.
    Managed(Device),
}

impl Pool {
    /// The device that is named.
    pub fn device(self) -> Option<Device> {
        match self {
            Self::Pageable => None,
            Self::Device(device) | Self::Pinned(device) | Self::Managed(device) => Some(device),
        }
    }

    /// Whose memory it is.
    pub fn owner(self) -> Side {
        if let Self::Device(device) = self { Side::Device(device) } else { Side::Host }
    }
}

/// The host or a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Side {
    Host,
    Device(Device),
}

/// A byte of a buffer, or its mapped copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spot {
    /// Which buffer.
    pub buffer: Buffer,
    /// From its start.
    pub offset: usize,
    /// The device whose copy is meant, as `omp_get_mapped_ptr` finds it.
    pub copy_on: Option<Device>,
}

impl Buffer {
    /// One of its own bytes.
    pub fn at(self, offset: usize) -> Spot {
        Spot { buffer: self, offset, copy_on: None }
    }

    /// Some of its own bytes.
    pub fn section(self, offset: usize, len: usize) -> Section {
        Section { buffer: self, offset, len }
    }
}

impl Spot {
    /// Its mapped copy.
    pub fn on(self, device: Device) -> Self {
        Self { copy_on: Some(device), ..self }
    }

    /// It as the argument of a routine that is told it is on `side`.
    pub fn seen_from(self, side: Side) -> Pointer {
        Pointer { side, spot: self }
    }

    /// So many bytes further on.
    pub fn advanced(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

/// An address and a device number, as the memory routines take them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Pointer {
    pub side: Side,
    pub spot: Spot,
}

/// Host bytes, as a clause names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub struct Section {
    pub buffer: Buffer,
    pub offset: usize,
    pub len: usize,
}

impl Section {
    /// Its first byte.
    pub fn start(self) -> Spot {
        self.buffer.at(self.offset)
    }

    /// Its offsets.
    pub fn range(self) -> Range<usize> {
        self.offset..self.offset + self.len
    }

    /// The bytes that both have, if there are any.
    pub fn common(self, other: Self) -> Option<Self> {
        let (start, end) = (self.offset.max(other.offset), self.range().end.min(other.range().end));
        (self.buffer == other.buffer && start < end)
            .then(|| self.buffer.section(start, end - start))
    }

    /// Whether `other` has bytes, and all lie inside.
    pub fn covers(self, other: Self) -> bool {
        self.common(other) == Some(other)
    }
}

bitflags::bitflags! {
    /// A list item's map type and modifiers. Without `TO` and `FROM` it is `alloc` or `release`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Modifiers: u8 {
        /// `always`.
        const ALWAYS = 1;
        /// `close`.
        const CLOSE = 1 << 1;
        /// `present`.
        const PRESENT = 1 << 2;
        /// `ompx_hold`.
        const HOLD = 1 << 3;
        /// The compiler maps it, though no clause names it.
        const IMPLICIT = 1 << 4;
        /// `delete`.
        const DELETE = 1 << 5;
        /// `to`.
        const TO = 1 << 6;
        /// `from`.
        const FROM = 1 << 7;
    }
}

/// A list item of a `map`, `to` or `from` clause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Item {
    /// Its bytes. With none it is a pointer.
    pub section: Section,
    /// The offset of the address that the program indexes to reach them.
    pub base: usize,
    /// What to do with them.
    pub modifiers: Modifiers,
}

impl Item {
    /// A section of an array that starts where its buffer does.
    pub fn new(section: Section, modifiers: Modifiers) -> Self {
        Self { section, base: 0, modifiers }
    }

    /// Whether it has all of these.
    pub fn is(self, modifiers: Modifiers) -> bool {
        self.modifiers.contains(modifiers)
    }
}

/// A request to point the device copy of a pointer at the device copy of its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attachment {
    /// The host's pointer.
    pub pointer: Spot,
    /// The first mapped byte of its data.
    pub pointee: Spot,
    /// When it applies, given that both are present.
    pub when: AttachWhen,
}

/// When an [`Attachment`] applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttachWhen {
    /// If the construct maps either of the two anew: OpenMP's rule.
    New,
    /// Every time.
    Always,
    /// Unless it is attached so already: what clang 19 and mappers ask for.
    Changed,
}

/// The probe kernel, which sets each of `len` bytes at `to` to the one at `from` plus `add`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Probe {
    pub from: Spot,
    pub to: Spot,
    pub len: usize,
    pub add: u8,
}

impl Probe {
    /// The list items for a target region's two captured pointers.
    pub fn captures(self) -> [Item; 2] {
        [self.from, self.to].map(|Spot { buffer, offset, .. }| Item {
            section: buffer.section(offset, 0),
            base: offset,
            modifiers: Modifiers::IMPLICIT,
        })
    }
}

/// A kind of construct.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Directive {
    /// `target enter data`, or the start of `target data`.
    Enter,
    /// `target exit data`, or the end of `target data`.
    Exit,
    /// `target update`.
    Update,
    /// `target`, with a probe that is given host pointers.
    Target(Probe),
}

/// A call of the device that is made to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The construct's allocation of this number, counted from 1.
    Allocation(usize),
    /// The construct's first copy.
    Copy,
}

/// A directive with its clauses.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Construct {
    pub directive: Directive,
    pub device: Device,
    /// A struct comes before its members.
    pub items: Vec<Item>,
    pub attachments: Vec<Attachment>,
    pub failure: Option<Failure>,
}

impl Construct {
    /// One with only list items.
    pub fn new(directive: Directive, device: Device, items: Vec<Item>) -> Self {
        Self { directive, device, items, attachments: Vec::new(), failure: None }
    }
}

/// Where a rectangle lies along one axis of an array, in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Placement {
    pub offset: usize,
    pub dimension: usize,
}

/// One dimension of a rectangle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Axis {
    pub count: usize,
    pub from: Placement,
    pub to: Placement,
}

/// A copy or fill.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Transfer {
    /// `omp_target_memset`.
    Fill { to: Pointer, len: usize, value: i32 },
    /// A device's own fill, which repeats a 32-bit word over aligned bytes.
    Words { to: Pointer, len: usize, word: u32 },
    /// `omp_target_memcpy`.
    Copy { from: Pointer, to: Pointer, len: usize },
    /// `omp_target_memcpy_rect`, outermost axis first.
    Rect { from: Pointer, to: Pointer, element: usize, axes: Vec<Axis> },
}

impl Transfer {
    /// Where it writes.
    pub fn destination(&self) -> Pointer {
        let (Self::Fill { to, .. }
        | Self::Words { to, .. }
        | Self::Copy { to, .. }
        | Self::Rect { to, .. }) = *self;
        to
    }
}

/// An operation that only asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Query {
    /// These bytes.
    Read { at: Spot, len: usize },
    /// How far from `origin` the pointer at `at` points.
    Follow { at: Spot, origin: Spot },
    /// `omp_target_is_present`.
    Present { device: Device, at: Spot },
    /// `omp_target_is_accessible`.
    Accessible { pointer: Pointer, len: usize },
    /// A device's mappings.
    Mappings(Device),
    /// How many allocations the devices hold.
    Allocations,
}

/// One step of a scenario. Without a stream, its work is done when it returns.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Op {
    Allocate {
        buffer: Buffer,
        size: usize,
        pool: Pool,
    },
    /// Frees a buffer by the call for `pool`, which need not be the right one.
    Free {
        buffer: Buffer,
        pool: Pool,
    },
    /// Lets exactly these devices use another's memory.
    Grant {
        buffer: Buffer,
        peers: Vec<Device>,
    },
    /// Stores bytes that count up from `first`.
    Write {
        to: Spot,
        len: usize,
        first: u8,
    },
    /// Stores the address of `to` at `at`.
    Point {
        at: Spot,
        to: Spot,
    },
    Transfer(Transfer, Option<Stream>),
    /// Runs the probe with device pointers.
    Probe(Device, Probe, Option<Stream>),
    /// Runs the probe on a byte that it cannot reach. Nothing follows that.
    Stray(Device, Spot),
    Construct(Construct),
    /// `omp_target_associate_ptr`.
    Associate {
        device: Device,
        host: Section,
        storage: Spot,
    },
    /// `omp_target_disassociate_ptr`.
    Disassociate {
        device: Device,
        host: Spot,
    },
    /// Makes a stream.
    Open(Stream, Device),
    /// Marks the work of a stream so far.
    Record(Event, Stream),
    /// Holds a stream's later work back until the marked work is done.
    Await(Event, Stream),
    /// Holds the host back until a stream's work is done.
    Wait(Stream),
    Query(Query),
}

impl Op {
    /// The stream that its work is queued on.
    pub fn queued_on(&self) -> Option<Stream> {
        if let Self::Transfer(_, stream) | Self::Probe(_, _, stream) = *self {
            stream
        } else {
            None
        }
    }
}
