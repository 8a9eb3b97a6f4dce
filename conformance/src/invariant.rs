//! What every subject is held to.

use offsim_reference::Features;

macro_rules! invariants {
    ($($variant:ident $name:literal [$($feature:ident)*] $statement:literal,)*) => {
        /// A named promise. Every answer that is checked counts for one.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Invariant {
            $(#[doc = $statement] $variant,)*
        }

        impl Invariant {
            /// In the order of reports.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// As files and reports write it.
            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            /// For people.
            pub fn statement(self) -> &'static str {
                [$($statement),*][self as usize]
            }

            /// What a subject must have for it to be checked.
            pub fn needs(self) -> Features {
                [$(Features::empty()$(.union(Features::$feature))*),*][self as usize]
            }
        }
    };
}

invariants! {
    MemsetExact "memset-exact" [MEMSET] "exactly the range changes, to the value's low byte",
    MemsetStreamOrder "memset-stream-order" [MEMSET_ASYNC STREAMS] "a queued fill lands in its stream's order",
    MemsetAlignedWords "memset-aligned-words" [MEMSET INSIGHT] "the device sees only aligned word fills",
    MemsetWholeWord "memset-whole-word" [INSIGHT] "a word fill repeats all four of its bytes",
    MappingDisjoint "mapping-disjoint" [INSIGHT] "mapped ranges never overlap",
    MappingCounts "mapping-counts" [] "reference counts balance, and decide presence",
    MappingMotion "mapping-motion" [] "data moves exactly when OpenMP says",
    MappingAttachment "mapping-attachment" [ATTACH] "attached pointers are right on both sides",
    MappingFailure "mapping-failure" [CHOICES] "a failed construct changes nothing",
    MappingLeaks "mapping-leaks" [] "nothing stays mapped or allocated",
    AccessibleAnswer "accessible-answer" [ACCESSIBLE] "the answer is the model's",
    AccessibleProbe "accessible-probe" [ACCESSIBLE] "a yes means that a probe kernel succeeds",
    AccessibleSubrange "accessible-subrange" [ACCESSIBLE] "a yes holds for the range's parts",
    AccessiblePresence "accessible-presence" [ACCESSIBLE] "the answer is independent of presence",
    OrderingSchedules "ordering-schedules" [STREAMS SCHEDULES] "a synchronized scenario has one result under every schedule",
    OrderingAsync "ordering-async" [STREAMS] "after a wait, queued work has done what plain calls do",
    OrderingRectangle "ordering-rectangle" [] "a rectangle equals its rows",
    MemoryCopy "memory-copy" [] "a copy moves exactly its range",
    MemoryKernel "memory-kernel" [] "a kernel reads and writes the memory that it is given",
    MemoryIsolation "memory-isolation" [FAULTS] "a kernel faults on memory that it cannot reach",
    MemoryLifetime "memory-lifetime" [] "allocations, grants and frees succeed",
    MemoryRefusal "memory-refusal" [CHOICES] "a routine refuses bad arguments, and changes nothing",
    MemoryUntouched "memory-untouched" [] "bytes keep their values while nothing names them",
    Survival "survival" [] "the runtime neither crashes nor hangs",
}

impl std::fmt::Display for Invariant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}

impl std::str::FromStr for Invariant {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::ALL.iter().find(|it| it.name().eq_ignore_ascii_case(name.trim()));
        found.copied().ok_or_else(|| format!("there is no invariant `{}`", name.trim()))
    }
}
