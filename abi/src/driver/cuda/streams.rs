//! Streams, events and host functions.

use offsim_gpu::cuda::*;
use offsim_sim::cuda::{Code, Cuda, Event, Result, Stream, StreamFlags};

use super::contexts::current;
use super::{finish, invalid, live, refused, require_flags, retained, simulator};
use crate::driver::table::Table;
use crate::driver::{Out, Simulator, driver_calls};

const LEGACY: [Handle; 2] = [0, 1];
const PER_THREAD: Handle = 2;

/// With each one's device.
static STREAMS: Table<(usize, Stream)> = Table::new();
static EVENTS: Table<(usize, Event, Clock)> = Table::new();

/// Whether an event has a time.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Clock {
    Disabled,
    Unset,
    Set,
}

/// A stream and its context, which for a default stream is the current one.
pub fn stream(handle: Handle) -> Result<(&'static Cuda, Stream)> {
    match handle {
        _ if LEGACY.contains(&handle) => Ok((current()?, Stream::LEGACY)),
        PER_THREAD => Ok((current()?, Stream::PER_THREAD)),
        _ => live(STREAMS.get(handle)).and_then(|(device, stream)| Ok((retained(device)?, stream))),
    }
}

fn event(handle: Handle) -> Result<(&'static Cuda, Event)> {
    live(EVENTS.get(handle)).and_then(|(device, event, _)| Ok((retained(device)?, event)))
}

driver_calls! {
    /// A priority is a matter of timing.
    fn cuStreamCreate | cuStreamCreateWithPriority(out: Out<Handle>, flags: u32) {
        let context = require_flags(flags, CU_STREAM_NON_BLOCKING).and(current())?;
        let flags = if flags == CU_STREAM_DEFAULT { StreamFlags::Blocking } else { StreamFlags::NonBlocking };
        out.set(|| Ok(STREAMS.add((context.device(), context.stream_create(flags)?))))
    }

    fn cuStreamDestroy | cuStreamDestroy_v2(handle: Handle) {
        let (context, stream) = stream(handle)?;
        context.stream_destroy(stream).map(|()| _ = STREAMS.remove(handle))
    }

    fn cuStreamSynchronize(handle: Handle) {
        stream(handle).and_then(|(context, stream)| context.stream_synchronize(stream))
    }

    fn cuStreamQuery(handle: Handle) {
        stream(handle).and_then(|(context, stream)| context.stream_query(stream))
    }

    fn cuStreamWaitEvent(handle: Handle, awaited: Handle, flags: u32) {
        let (context, stream) = require_flags(flags, 0).and(stream(handle))?;
        context.stream_wait_event(stream, event(awaited)?.1)
    }

    fn cuLaunchHostFunc(handle: Handle, function: Option<unsafe extern "C" fn(usize)>, data: usize) {
        let (context, stream) = stream(handle)?;
        let Some(function) = function else { return invalid("the function is null") };
        // SAFETY: it is the program's own function, with its own data.
        context.launch_host_func(stream, move || unsafe { function(data) })?;
        simulator().map(Simulator::after_host_function)
    }

    fn cuStreamAddCallback(handle: Handle, callback: Option<unsafe extern "C" fn(Handle, Status, usize)>, data: usize, flags: u32) {
        let (context, stream) = require_flags(flags, 0).and(stream(handle))?;
        let Some(callback) = callback else { return invalid("the function is null") };
        // SAFETY: it is the program's own function, with its own data.
        context.stream_add_callback(stream, move |status| unsafe { callback(handle, status.err().map_or(CUDA_SUCCESS, |it| it.code as Status), data) })?;
        simulator().map(Simulator::after_host_function)
    }

    fn cuEventCreate(out: Out<Handle>, flags: u32) {
        let context = require_flags(flags, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS).and(current())?;
        let clock = if flags & CU_EVENT_DISABLE_TIMING == 0 { Clock::Unset } else { Clock::Disabled };
        out.set(|| Ok(EVENTS.add((context.device(), context.event_create()?, clock))))
    }

    fn cuEventDestroy | cuEventDestroy_v2(handle: Handle) {
        let (context, event) = event(handle)?;
        context.event_destroy(event).map(|()| _ = EVENTS.remove(handle))
    }

    fn cuEventRecord(handle: Handle, recorded: Handle) {
        let (context, stream) = stream(recorded)?;
        let (device, event, clock) = live(EVENTS.get(handle))?;
        context.event_record(event, stream)?;
        EVENTS.insert(handle, (device, event, if clock == Clock::Unset { Clock::Set } else { clock }));
        Ok(())
    }

    fn cuEventQuery(handle: Handle) {
        event(handle).and_then(|(context, event)| context.event_query(event))
    }

    fn cuEventSynchronize(handle: Handle) {
        event(handle).and_then(|(context, event)| context.event_synchronize(event))
    }

    /// No time passes in the model.
    fn cuEventElapsedTime | cuEventElapsedTime_v2(out: Out<f32>, start: Handle, end: Handle) {
        if [start, end].into_iter().any(|it| EVENTS.get(it).is_none_or(|(.., clock)| clock != Clock::Set)) {
            return refused(Code::InvalidHandle, "an event has not been recorded, or has no timing");
        }
        [start, end].into_iter().try_for_each(|it| event(it).and_then(|(context, event)| context.event_query(event)))?;
        out.put(0f32)
    }

    fn cuCtxGetStreamPriorityRange(least: Out<i32>, greatest: Out<i32>) {
        current().map(|_| [least, greatest].into_iter().for_each(|out| out.set_if_asked(0)))
    }
}
