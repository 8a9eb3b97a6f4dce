//! The stream of events that logs, tools and checkers observe.

use crate::device::Stream;
use crate::mapping::{MapItem, Mapping};
use crate::rect::RectPlan;
use crate::{
    Block, DeviceAddr, DeviceId, DeviceSpan, HostAddr, HostSpan, LibraryId, Name, Pointer, Region,
    Site,
};

/// Watches a runtime.
pub trait Observer: Send + Sync {
    /// Called on the thread that does the work, possibly with a device's table locked. It must
    /// not call the runtime.
    fn observe(&self, site: &'static Site, event: &Event<'_>);

    /// Whether it wants [`Event::Started`], [`Event::Finished`] and [`Event::OnStream`]. For their
    /// sake a construct's copies are made one at a time. It is asked once.
    fn follows_operations(&self) -> bool {
        false
    }
}

/// One step of work on data, as the program would count it.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Operation {
    /// The block starts at null until it is allocated.
    Allocate(Block),
    Free(Block),
    /// For a rectangle, `len` is the total.
    Copy {
        from: Pointer,
        to: Pointer,
        len: usize,
        name: Name,
    },
    Fill {
        device: DeviceId,
        span: DeviceSpan,
        byte: u8,
    },
    Associate {
        device: DeviceId,
        host: HostSpan,
        storage: DeviceAddr,
    },
    Disassociate {
        device: DeviceId,
        host: HostSpan,
        storage: DeviceAddr,
    },
}

/// How an [`Operation`] has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Outcome {
    Done,
    Failed,
}

/// A kind of directive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Construct {
    /// `target`.
    Target,
    /// `target enter data`, or the start of `target data`.
    EnterData,
    /// `target exit data`, or the end of `target data`.
    ExitData,
    /// `target update`.
    Update,
}

/// A call of the host's OpenMP runtime that creates work or orders it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskingCall {
    /// A task is created.
    CreateTask,
    /// The task of a deferred device construct is created.
    CreateTargetTask,
    /// A task is handed over to run later.
    Submit,
    /// A task is handed over to run after its dependences.
    SubmitWithDependences,
    /// A task begins on the spot.
    BeginUndeferred,
    /// Such a task ends.
    EndUndeferred,
    /// `taskwait`.
    Taskwait,
    /// A wait for dependences.
    WaitForDependences,
    /// The start of a `taskgroup`.
    BeginTaskgroup,
    /// The end of a `taskgroup`.
    EndTaskgroup,
    /// A barrier, or a call that may hold one.
    Barrier,
    /// The start of a parallel region.
    Fork,
}

/// Something that the runtime did.
#[derive(Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Event<'a> {
    /// A construct begins, with these list items.
    Begin { device: DeviceId, construct: Construct, items: &'a [MapItem] },
    /// A construct has ended, well or not.
    End { device: DeviceId, construct: Construct },
    /// An operation starts. It finishes on this thread, before another starts there.
    Started(&'a Operation),
    /// It has finished.
    Finished(&'a Operation, Outcome),
    /// This thread's operation or kernel goes to this stream.
    OnStream { device: DeviceId, stream: Stream },
    /// A library's image was loaded.
    ImageLoaded { device: DeviceId, library: LibraryId, bytes: &'a [u8] },
    /// It is about to be unloaded.
    ImageUnloaded { device: DeviceId, library: LibraryId },
    /// Device memory was allocated.
    Allocated(&'a Block),
    /// Device memory was freed.
    Freed(&'a Block),
    /// A mapping was entered in the table.
    Mapped { device: DeviceId, mapping: &'a Mapping },
    /// A construct changed a mapping's counts, and it stays.
    Recounted { device: DeviceId, mapping: &'a Mapping },
    /// A mapping left the table.
    Unmapped { device: DeviceId, mapping: &'a Mapping },
    /// A pointer or empty section matches no mapping, so a kernel gets its host value.
    Unmatched { device: DeviceId, item: &'a MapItem },
    /// The device copy of a pointer was set.
    Attached { device: DeviceId, pointer: HostAddr, value: DeviceAddr },
    /// Bytes have been copied; for a rectangle, `len` is their total.
    Copied { from: Pointer, to: Pointer, len: usize, name: Name, rectangle: Option<&'a RectPlan> },
    /// Device memory was set to one byte. However that was done, it is one event.
    Filled { device: DeviceId, span: DeviceSpan, byte: u8 },
    /// A kernel is about to start.
    Launch { device: DeviceId, kernel: &'a str, region: &'a Region, args: &'a [usize] },
    /// This thread's kernel has ended, well or not. Its data is still mapped.
    KernelEnded { device: DeviceId },
    /// The program is about to call the host's OpenMP runtime.
    Tasking(TaskingCall),
}
