//! The streams and events of the [`Device`](offsim_runtime::Device) trait: in order, and tied to
//! no other stream but by an event.

use offsim_runtime::DeviceSpan;
use offsim_runtime::device::{Stream, StreamEvent};
use rustc_hash::FxHashMap;

use crate::agent::Agents;
use crate::inject::Call;
use crate::schedule::{Condition, OpId};
use crate::transfer::{End, Fill};
use crate::work::{Job, Work};
use crate::{Error, Kernel, Platform, Result};

const NO_HANDLE: Error = Error::InvalidArgument("no such stream or event");

/// The streams and events of all of a platform's devices.
#[derive(Default)]
pub struct Handles {
    made: usize,
    streams: FxHashMap<Stream, StreamState>,
    /// The last operation that each marks.
    events: FxHashMap<StreamEvent, Option<OpId>>,
}

struct StreamState {
    device: usize,
    last: Option<OpId>,
    /// The first failure since it was last synchronized.
    error: Option<Error>,
}

impl Handles {
    pub fn report(&mut self, stream: Stream, error: Error) {
        if let Some(state) = self.streams.get_mut(&stream) {
            state.error.get_or_insert(error);
        }
    }

    pub(super) fn create_stream(&mut self, device: usize) -> Stream {
        let stream = Stream(self.next());
        self.streams.insert(stream, StreamState { device, last: None, error: None });
        stream
    }

    pub(super) fn destroy_stream(&mut self, device: usize, stream: Stream) -> Result<()> {
        self.stream(device, stream)?;
        self.streams.remove(&stream);
        Ok(())
    }

    pub(super) fn record_event(&mut self, device: usize, stream: Stream) -> Result<StreamEvent> {
        let (last, event) = (self.stream(device, stream)?.last, StreamEvent(self.next()));
        self.events.insert(event, last);
        Ok(event)
    }

    pub(super) fn destroy_event(&mut self, event: StreamEvent) -> Result<()> {
        self.events.remove(&event).map(drop).ok_or(NO_HANDLE)
    }

    fn stream(&mut self, device: usize, stream: Stream) -> Result<&mut StreamState> {
        match self.streams.get_mut(&stream) {
            Some(state) if state.device == device => Ok(state),
            _ => Err(NO_HANDLE),
        }
    }

    fn next(&mut self) -> usize {
        self.made += 1;
        self.made
    }
}

impl Platform {
    /// Queues a closure as a kernel, on a stream of one of [`Platform::devices`].
    pub fn launch(
        &self,
        device: usize,
        stream: Stream,
        kernel: impl FnOnce(&mut Kernel) + Send + 'static,
    ) -> Result<()> {
        self.require_closures()?;
        self.queue(device, stream, Work::fenced(Box::new(kernel)))
    }

    /// Queues the setting of bytes at any address as one operation, which a hold covers whole, on a
    /// stream of one of [`Platform::devices`].
    pub fn fill_bytes(
        &self,
        device: usize,
        stream: Stream,
        span: DeviceSpan,
        byte: u8,
    ) -> Result<()> {
        self.handles.lock().stream(device, stream)?;
        let to = End { start: span.start().into(), agents: Agents::gpu(device) };
        let fill = Fill { to, pattern: [byte; 4], len: span.len() };
        self.queue(device, stream, Work::Fill(fill))
    }

    /// Whether all the work queued on a stream of one of [`Platform::devices`] is done. A host
    /// that keeps asking is polling, so the work lands in time.
    pub fn is_idle(&self, device: usize, stream: Stream) -> Result<bool> {
        let last = self.handles.lock().stream(device, stream)?.last;
        let is_idle = self.scheduler.are_done(last.as_slice(), self);
        self.require_running(device).map(|()| is_idle)
    }

    pub(crate) fn require_closures(&self) -> Result<()> {
        let native = Error::Unsupported("a closure, where kernels are native,");
        self.native.is_none().then_some(()).ok_or(native)
    }

    pub(super) fn synchronize_stream(&self, device: usize, stream: Stream) -> Result<()> {
        let last = self.handles.lock().stream(device, stream)?.last;
        if last.is_none() && self.scheduler.is_bypassed() {
            return self.require_running(device);
        }
        let waited = self.wait(device, last.as_slice());
        self.handles.lock().stream(device, stream)?.error.take().map_or(waited, Err)
    }

    pub(super) fn wait_event(
        &self,
        device: usize,
        stream: Stream,
        event: StreamEvent,
    ) -> Result<()> {
        let mut handles = self.handles.lock();
        let marked = *handles.events.get(&event).ok_or(NO_HANDLE)?;
        let state = handles.stream(device, stream)?;
        let after = [state.last, marked].into_iter().flatten().map(Condition::Done).collect();
        state.last = Some(self.submit(device, None, after, None));
        Ok(())
    }

    pub(super) fn queue(&self, device: usize, stream: Stream, work: Work) -> Result<()> {
        let call = if matches!(work, Work::Copy(_)) { Call::Copy } else { Call::FillOrLaunch };
        let mut handles = self.handles.lock();
        let state = handles.stream(device, stream)?;
        if state.last.is_none() && self.scheduler.is_bypassed() {
            drop(handles);
            self.admit(device, call)?;
            return self.do_at_once(device, work);
        }
        self.check_own_ends(device, &work)?;
        self.admit(device, call)?;
        // A program's exit handlers may still copy after its kernel has called `exit`. And the
        // executor, which runs no more kernels, knows whose fault it was.
        let job = Job { work, report_to: self.native.as_ref().map(|_| stream) };
        let after = state.last.map(Condition::Done).into_iter().collect();
        state.last = Some(self.submit_job(device, Some(job), after, None));
        drop(handles);
        self.scheduler.pass(self);
        Ok(())
    }

    /// Refuses a bad device range at the call, as drivers do.
    fn check_own_ends(&self, device: usize, work: &Work) -> Result<()> {
        match work {
            Work::Copy(copy) => {
                let mut own = copy.requests()?.into_iter().filter(|it| it.agents != Agents::NONE);
                own.try_for_each(|request| self.check(device, request).map(drop))
            }
            Work::Fill(fill) => self.check(device, fill.request()).map(drop),
            _ => Ok(()),
        }
    }

    /// For work that the scheduler would run at once.
    fn do_at_once(&self, device: usize, work: Work) -> Result<()> {
        match work {
            Work::Copy(copy) => self.copy_now(device, &copy),
            Work::Fill(fill) => self.fill_now(device, &fill),
            Work::Native(launch, args) => {
                self.run_native(device, launch, &args).map_err(Error::Native)
            }
            _ => unreachable!("only a platform for native kernels bypasses its scheduler"),
        }
    }
}
