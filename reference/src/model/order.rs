//! Streams and events. Queued work takes effect at once, which is right under every schedule as long
//! as nothing races with it. An operation that would is undefined.

use super::memory::Address;
use super::{Model, Outcome, defined_if, undefined};
use crate::{Device, Event, Features, Situation, Stream};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
}

/// A point in one stream, with how many operations of each stream are done by then.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub device: Device,
    done: [u16; Stream::LIMIT],
}

/// An access by work that the host has not waited for.
#[derive(Clone, Copy)]
pub(super) struct Pending {
    at: Address,
    len: usize,
    access: Access,
    pub stream: Stream,
    number: u16,
}

#[derive(Clone, Default)]
pub(super) struct Order {
    pub streams: [Option<Point>; Stream::LIMIT],
    events: [Option<Point>; Event::LIMIT],
    pub pending: Vec<Pending>,
}

impl Point {
    fn follows(&self, pending: &Pending) -> bool {
        pending.number <= self.done[pending.stream.index()]
    }
}

impl Model {
    fn stream(&mut self, stream: Stream) -> Outcome<&mut Point> {
        self.require(Features::STREAMS)?;
        self.order.streams[stream.index()].as_mut().map_or(undefined("there is no such stream"), Ok)
    }

    pub(super) fn open(&mut self, stream: Stream, device: Device) -> Outcome {
        self.require(Features::STREAMS).and(self.require_device(device))?;
        self.note(Situation::Open);
        let old = self.order.streams[stream.index()].replace(Point { device, done: [0; _] });
        defined_if(old.is_none(), "the stream exists")
    }

    /// Starts the operation on its stream, if it has one, and gives that stream's device.
    pub(super) fn enqueue(&mut self) -> Outcome<Option<Device>> {
        let Some(stream) = self.current.stream else { return Ok(None) };
        self.note(Situation::Queued);
        let point = self.stream(stream)?;
        point.done[stream.index()] += 1;
        Ok(Some(point.device))
    }

    pub(super) fn record(&mut self, event: Event, stream: Stream) -> Outcome {
        self.note(Situation::Record);
        self.order.events[event.index()] = Some(*self.stream(stream)?);
        Ok(())
    }

    pub(super) fn await_event(&mut self, event: Event, stream: Stream) -> Outcome {
        let marked = self.order.events[event.index()];
        let point = self.stream(stream)?;
        let Some(marked) = marked else { return undefined("the event was never recorded") };
        point.done.iter_mut().zip(marked.done).for_each(|(own, marked)| *own = marked.max(*own));
        let is_foreign = point.device != marked.device;
        self.note(Situation::Await);
        self.note_if(is_foreign, Situation::AwaitOtherDevice);
        Ok(())
    }

    pub(super) fn wait(&mut self, stream: Stream) -> Outcome {
        self.note(Situation::Wait);
        let point = *self.stream(stream)?;
        self.order.pending.retain(|pending| !point.follows(pending));
        Ok(())
    }

    pub(super) fn order_access(&mut self, at: Address, len: usize, access: Access) -> Outcome {
        let stream = self.current.stream;
        let point = stream.and_then(|stream| self.order.streams[stream.index()]);
        for pending in &self.order.pending {
            let is_write = access == Access::Write || pending.access == Access::Write;
            if is_write && pending.at.overlaps(pending.len, at, len) {
                let is_ordered = point.is_some_and(|point| point.follows(pending));
                defined_if(is_ordered, "it races with queued work")?;
                if stream != Some(pending.stream) {
                    self.current.situations.insert(Situation::AfterEvent);
                } else if point.is_some_and(|it| it.done[pending.stream.index()] > pending.number) {
                    self.current.situations.insert(Situation::AfterOwnStream);
                }
            }
        }
        if let Some((stream, point)) = stream.zip(point) {
            let number = point.done[stream.index()];
            self.order.pending.push(Pending { at, len, access, stream, number });
        }
        Ok(())
    }
}
