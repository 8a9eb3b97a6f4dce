//! Streams, events, kernels and host functions.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{Code, Cuda, CudaError, Result};
use crate::inject::Call;
use crate::schedule::{Condition, Conditions, OpId, ThreadId, this_thread};
use crate::work::Work;
use crate::{Dispatch, Kernel};

/// A `CUstream`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stream(Handle);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Handle {
    Legacy,
    ThisThread,
    OfThread(ThreadId),
    Created { device: usize, number: u64 },
}

impl Stream {
    /// The default stream. It waits for all blocking streams of its context, and they for it.
    pub const LEGACY: Self = Self(Handle::Legacy);
    /// The calling thread's own blocking stream.
    pub const PER_THREAD: Self = Self(Handle::ThisThread);
}

/// How a stream relates to [`Stream::LEGACY`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamFlags {
    /// Each waits for the other.
    Blocking,
    /// They are not ordered.
    NonBlocking,
}

/// A `CUevent`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    device: usize,
    number: u64,
}

/// One device's streams, events and peers.
#[derive(Default)]
pub struct Context {
    made: u64,
    created: BTreeMap<Handle, StreamFlags>,
    /// The last operation of each stream.
    last: BTreeMap<Handle, OpId>,
    /// The same for the blocking streams, destroyed ones too, that have had work since the legacy
    /// stream last did.
    ahead_of_legacy: BTreeMap<Handle, OpId>,
    /// The last operation that each marks.
    events: FxHashMap<Event, Option<OpId>>,
    /// The devices to which it has enabled access, and whether it had that in any case.
    pub(super) peers: BTreeMap<usize, bool>,
}

fn no_handle() -> CudaError {
    CudaError::refusal(Code::InvalidHandle, "the context has no such stream or event")
}

fn not_ready(is_done: bool) -> Result<()> {
    is_done.then_some(()).ok_or(CudaError::refusal(Code::NotReady, "work is still queued"))
}

impl Context {
    fn resolve(&self, Stream(handle): Stream) -> Result<(Handle, StreamFlags)> {
        match handle {
            Handle::Legacy => Ok((handle, StreamFlags::Blocking)),
            Handle::ThisThread => Ok((Handle::OfThread(this_thread()), StreamFlags::Blocking)),
            _ => Ok((handle, *self.created.get(&handle).ok_or_else(no_handle)?)),
        }
    }

    /// What the next operation of a stream has to wait for.
    fn predecessors(&self, stream: Stream) -> Result<Vec<OpId>> {
        let (handle, flags) = self.resolve(stream)?;
        let mut ops: Vec<OpId> = self.last.get(&handle).copied().into_iter().collect();
        match (handle, flags) {
            (Handle::Legacy, _) => ops.extend(self.ahead_of_legacy.values()),
            (_, StreamFlags::Blocking) => ops.extend(self.last.get(&Handle::Legacy)),
            (_, StreamFlags::NonBlocking) => {}
        }
        // The order of threads' handles differs from run to run.
        ops.sort_unstable();
        Ok(ops)
    }

    /// What a wait for a stream is for. Only the legacy stream's covers other streams' work.
    fn unfinished(&self, stream: Stream) -> Result<Vec<OpId>> {
        match self.resolve(stream)? {
            (Handle::Legacy, _) => self.predecessors(stream),
            (handle, _) => Ok(self.last.get(&handle).copied().into_iter().collect()),
        }
    }

    fn append(&mut self, stream: Stream, op: OpId) -> Result<()> {
        let (handle, flags) = self.resolve(stream)?;
        self.last.insert(handle, op);
        match (handle, flags) {
            (Handle::Legacy, _) => self.ahead_of_legacy.clear(),
            (_, StreamFlags::Blocking) => _ = self.ahead_of_legacy.insert(handle, op),
            (_, StreamFlags::NonBlocking) => {}
        }
        Ok(())
    }
}

impl Cuda {
    /// `cuStreamCreate`.
    pub fn stream_create(&self, flags: StreamFlags) -> Result<Stream> {
        self.enter()?;
        let mut context = self.context();
        context.made += 1;
        let handle = Handle::Created { device: self.device, number: context.made };
        context.created.insert(handle, flags);
        Ok(Stream(handle))
    }

    /// `cuStreamDestroy`. It returns at once, and queued work goes on.
    pub fn stream_destroy(&self, stream: Stream) -> Result<()> {
        self.enter()?;
        let mut context = self.context();
        context.created.remove(&stream.0).ok_or_else(no_handle)?;
        context.last.remove(&stream.0);
        Ok(())
    }

    /// `cuStreamSynchronize`.
    pub fn stream_synchronize(&self, stream: Stream) -> Result<()> {
        self.enter()?;
        let ops = self.context().unfinished(stream)?;
        self.wait(&ops)
    }

    /// `cuStreamQuery`: [`Code::NotReady`] while work is queued.
    pub fn stream_query(&self, stream: Stream) -> Result<()> {
        self.enter()?;
        let ops = self.context().unfinished(stream)?;
        self.query(&ops)
    }

    /// `cuStreamWaitEvent`. It binds to the event's last record so far, which may be of any context.
    pub fn stream_wait_event(&self, stream: Stream, event: Event) -> Result<()> {
        self.enter()?;
        let marked = self.marked_by(event)?;
        self.submit(stream, None, marked).map(drop)
    }

    /// `cuCtxSynchronize`.
    pub fn synchronize(&self) -> Result<()> {
        self.enter()?;
        Ok(self.platform.synchronize(self.device)?)
    }

    /// `cuEventCreate`. Until it is recorded, it counts as complete.
    pub fn event_create(&self) -> Result<Event> {
        self.enter()?;
        let mut context = self.context();
        context.made += 1;
        let event = Event { device: self.device, number: context.made };
        context.events.insert(event, None);
        Ok(event)
    }

    /// `cuEventDestroy`. Waits for it that are already queued stay.
    pub fn event_destroy(&self, event: Event) -> Result<()> {
        self.enter()?;
        self.context().events.remove(&event).map(drop).ok_or_else(no_handle)
    }

    /// `cuEventRecord`. The event and the stream must be of this context.
    pub fn event_record(&self, event: Event, stream: Stream) -> Result<()> {
        self.enter()?;
        self.context().events.get(&event).ok_or_else(no_handle)?;
        let marker = self.submit(stream, None, None)?;
        self.context().events.entry(event).and_modify(|marked| *marked = Some(marker));
        Ok(())
    }

    /// `cuEventQuery`: [`Code::NotReady`] while the work that it marks is queued.
    pub fn event_query(&self, event: Event) -> Result<()> {
        self.enter()?;
        self.query(self.marked_by(event)?.as_slice())
    }

    /// `cuEventSynchronize`.
    pub fn event_synchronize(&self, event: Event) -> Result<()> {
        self.enter()?;
        self.wait(self.marked_by(event)?.as_slice())
    }

    /// `cuLaunchKernel`, of a closure.
    pub fn launch(
        &self,
        stream: Stream,
        kernel: impl FnOnce(&mut Kernel) + Send + 'static,
    ) -> Result<()> {
        self.require_stream(stream)?;
        self.platform.require_closures()?;
        self.platform.admit(self.device, Call::FillOrLaunch)?;
        self.queue(stream, Work::fenced(Box::new(kernel))).map(drop)
    }

    /// `cuLaunchKernel`, of GPU code.
    ///
    /// # Safety
    /// The twin's arguments suit it.
    pub unsafe fn launch_twin(&self, stream: Stream, dispatch: Dispatch) -> Result<()> {
        self.require_stream(stream)?;
        self.platform.admit(self.device, Call::FillOrLaunch)?;
        self.queue(stream, Work::Twin(dispatch)).map(drop)
    }

    /// `cuLaunchHostFunc`. It holds back later work, must not call CUDA, and is never called after
    /// a fault. It runs inside a call of the host's, so it must not wait for the host either.
    pub fn launch_host_func(
        &self,
        stream: Stream,
        function: impl FnOnce() + Send + 'static,
    ) -> Result<()> {
        self.enter()?;
        self.queue(stream, Work::HostFunction(Box::new(function))).map(drop)
    }

    /// `cuStreamAddCallback`: the same, but called after a fault too, with the error.
    pub fn stream_add_callback(
        &self,
        stream: Stream,
        callback: impl FnOnce(Result<()>) + Send + 'static,
    ) -> Result<()> {
        self.enter()?;
        let callback = move |status: crate::Result<()>| callback(status.map_err(CudaError::from));
        self.queue(stream, Work::Callback(Box::new(callback))).map(drop)
    }

    pub(super) fn require_stream(&self, stream: Stream) -> Result<()> {
        self.enter()?;
        self.context().resolve(stream).map(drop)
    }

    pub(super) fn queue(&self, stream: Stream, work: Work) -> Result<OpId> {
        let op = self.submit(stream, Some(work), None)?;
        self.platform.scheduler.pass(&*self.platform);
        Ok(op)
    }

    pub(super) fn wait(&self, ops: &[OpId]) -> Result<()> {
        Ok(self.platform.wait(self.device, ops)?)
    }

    fn query(&self, ops: &[OpId]) -> Result<()> {
        let is_done = self.platform.scheduler.are_done(ops, &*self.platform);
        self.enter().and(not_ready(is_done))
    }

    fn submit(&self, stream: Stream, work: Option<Work>, also_after: Option<OpId>) -> Result<OpId> {
        let mut context = self.context();
        let earlier = context.predecessors(stream)?.into_iter().chain(also_after);
        let after: Conditions = earlier.map(Condition::Done).collect();
        let op = self.platform.submit(self.device, work, after, None);
        context.append(stream, op).map(|()| op)
    }

    fn marked_by(&self, event: Event) -> Result<Option<OpId>> {
        let seat = self.platform.seats.get(event.device).ok_or_else(no_handle)?;
        seat.cuda.lock().events.get(&event).copied().ok_or_else(no_handle)
    }

    pub(super) fn context(&self) -> parking_lot::MutexGuard<'_, Context> {
        self.platform.seats[self.device].cuda.lock()
    }
}
