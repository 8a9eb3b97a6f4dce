//! The cases that the model tells apart. They measure what a generator reaches, and let a known
//! difference be named narrowly.

macro_rules! situations {
    ($($variant:ident $name:literal $meaning:literal,)*) => {
        /// Something that is true of one operation, at its place in a scenario.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Situation {
            $(#[doc = $meaning] $variant,)*
        }

        impl Situation {
            /// In the order of their numbers.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// As files and reports write it.
            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            /// For people.
            pub fn meaning(self) -> &'static str {
                [$($meaning),*][self as usize]
            }
        }
    };
}

situations! {
    AllocatePageable "alloc-pageable" "Pageable memory is allocated",
    AllocateDevice "alloc-device" "Device memory is allocated",
    AllocatePinned "alloc-pinned" "Pinned memory is allocated",
    AllocateManaged "alloc-managed" "Managed memory is allocated",
    Free "free" "A buffer is freed",
    WrongFree "wrong-free" "It is freed by another pool's call, or on another device",
    Grant "grant" "Peers are granted access",
    GrantRevokes "grant-revokes" "The grant leaves out a peer that had access",
    Write "write" "The scenario stores bytes",
    Point "point" "The scenario stores a pointer",

    Fill "fill" "A fill",
    FillHead "fill-head" "It starts inside a word",
    FillTail "fill-tail" "It ends inside a word",
    FillWords "fill-words" "It covers a whole word",
    FillHighBits "fill-high-bits" "Its value is not from 0 to 127",
    Words "words" "A device's own fill of words",
    Copy "copy" "A copy",
    Rect "rect" "A rectangle",
    RectSheets "rect-sheets" "It has three or more dimensions",
    RectWide "rect-wide" "Its elements have 8 bytes or more",
    RectLong "rect-long" "It has more than 4 elements along an axis",
    RectSticksOut "rect-sticks-out" "It does not fit in its array",
    Upload "upload" "From the host to a device",
    Download "download" "From a device to the host",
    WithinHost "within-host" "All of it is on the host",
    WithinDevice "within-device" "All of it is on one device",
    BetweenDevices "between-devices" "From one device to another",
    Empty "empty" "It names no byte",
    Large "large" "It writes more than a page",
    Probe "probe" "The probe kernel runs",
    Stray "stray" "A kernel faults",

    OwnMemory "own-memory" "A device uses, or is asked about, its own memory",
    PeerMemory "peer-memory" "Likewise another device's",
    SharedMemory "shared-memory" "Likewise pinned or managed memory",
    PageableMemory "pageable-memory" "Likewise pageable memory",
    MappedCopy "mapped-copy" "An address comes from `omp_get_mapped_ptr`",
    Overrun "overrun" "A range runs past the end of its allocation",
    Unreachable "unreachable" "A range is out of reach of the side that is named",

    Open "stream" "A stream is made",
    Queued "queued" "The work is queued on a stream",
    AfterOwnStream "after-own-stream" "It needs earlier work of its stream to be done",
    AfterEvent "after-event" "It needs work of another stream to be done",
    Record "record" "An event is recorded",
    Await "await" "A stream waits for an event",
    AwaitOtherDevice "await-other-device" "The event is of another device",
    Wait "wait" "The host waits for a stream",

    Enter "enter" "`target enter data`",
    Exit "exit" "`target exit data`",
    Update "update" "`target update`",
    Target "target" "`target`",
    Creates "creates" "A list item gets a new mapping",
    InPlace "in-place" "It is used in place, under unified shared memory",
    Close "close" "It gets a copy there, for `close`",
    Retains "retains" "A list item adds a reference to a mapping",
    Releases "releases" "A list item drops a reference, and the mapping stays",
    Removes "removes" "A mapping ends",
    Deletes "deletes" "`delete` drops several references",
    Holds "holds" "A list item has `ompx_hold`",
    HoldKeeps "hold-keeps" "Only holds keep a mapping",
    SharesMapping "shares-mapping" "List items that are apart lie in one mapping",
    Member "member" "A list item lies inside an earlier one, as a struct's member does",
    MovesTo "moves-to" "Data is copied to the device",
    MovesFrom "moves-from" "Data is copied to the host",
    Always "always" "It is copied only for `always`",
    Stays "stays" "Data is not copied, for its reference count",
    Absent "absent" "A list item is passed over, as it is not mapped",
    RequiresPresence "requires-presence" "A list item with `present` is mapped",
    NotPresent "not-present" "One is not",
    Conflict "conflict" "A list item is partly inside a mapping",
    ImplicitPart "implicit-part" "A mapped part stands for an implicit list item",
    PointerInside "pointer-inside" "A pointer or empty section lies in a mapping",
    PointerBefore "pointer-before" "It lies between a mapping's base and its start",
    PointerAfter "pointer-after" "It lies between a mapping's end and its base",
    PointerUnmatched "pointer-unmatched" "It matches no mapping",
    Attaches "attaches" "A pointer is attached",
    Reattaches "reattaches" "It was attached before",
    AttachesNothing "attaches-nothing" "An attachment does not apply",
    SkipsPointer "skips-pointer" "A copy leaves an attached pointer alone",
    HostPointerChanged "host-pointer-changed" "The mapping of a `to` or `from` item holds an attached pointer that the host has changed since",
    AllocationFails "allocation-fails" "A construct's allocation is made to fail",
    CopyFails "copy-fails" "A construct's copy is made to fail",
    Associate "associate" "`omp_target_associate_ptr`",
    AssociateAgain "associate-again" "The host pointer is associated already",
    Disassociate "disassociate" "`omp_target_disassociate_ptr`",
    Associated "associated" "A list item lies in an associated range",

    Read "read" "Bytes are read",
    Follow "follow" "A pointer is read",
    Present "present" "`omp_target_is_present`",
    Accessible "accessible" "`omp_target_is_accessible`",
    Mappings "mappings" "The mappings are listed",
    Allocations "allocations" "The allocations are counted",
    Yes "yes" "The answer is yes",
    No "no" "The answer is no",
    Refused "refused" "The operation must fail",
}

const _: () = assert!(Situation::ALL.len() <= u128::BITS as usize);

/// A set of situations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Situations(u128);

impl Situations {
    /// Adds one.
    pub fn insert(&mut self, situation: Situation) {
        self.0 |= 1 << situation as u32;
    }

    /// Whether it has this one.
    pub fn has(self, situation: Situation) -> bool {
        self.0 >> situation as u32 & 1 != 0
    }

    /// Whether it has all of these.
    pub fn has_all(self, others: Self) -> bool {
        self.0 & others.0 == others.0
    }

    /// Each, in order.
    pub fn iter(self) -> impl Iterator<Item = Situation> {
        let rest = std::iter::successors(Some(self.0), |&rest| Some(rest & rest.wrapping_sub(1)));
        rest.take_while(|&rest| rest != 0)
            .map(|rest| Situation::ALL[rest.trailing_zeros() as usize])
    }
}

impl FromIterator<Situation> for Situations {
    fn from_iter<I: IntoIterator<Item = Situation>>(situations: I) -> Self {
        let mut all = Self::default();
        situations.into_iter().for_each(|situation| all.insert(situation));
        all
    }
}
