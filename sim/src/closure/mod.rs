//! Rust closures as kernels. Every access goes through a [`Kernel`], which checks it.

mod polling;
mod slice;
mod task;

use std::panic::Location;
use std::sync::Arc;

use bytemuck::Pod;
use offsim_runtime::DeviceSpan;
use offsim_runtime::device::Access;

use self::polling::PollWatch;
pub use self::slice::Slice;
use self::task::Baton;
pub use self::task::panic_message;
pub(crate) use self::task::{Body, Halt, Task};
use crate::agent::Agents;
use crate::memory::{Memory, Request};
use crate::schedule::Stall;
use crate::{Actor, Dice, Grain, Problem, Violation};

/// A kernel pauses after each of its first so many visible stores, then after twice as many, and
/// so on. A pause costs microseconds.
const EARLY_PAUSES: u64 = 8;

/// What a closure that runs as a kernel reaches memory through.
///
/// An access that the device could not make ends the closure by unwinding, and stops the device.
/// So does a panic. The next wait for that device gives the error, with the guilty line.
///
/// A kernel and the host take turns, so it must not wait for anything but memory.
pub struct Kernel {
    memory: Arc<Memory>,
    device: usize,
    baton: Baton,
    watch: PollWatch,
    /// The stores to fine-grained memory and the releases so far.
    visible_stores: u64,
    /// `None` unless the schedule is random.
    preemption: Option<Preemption>,
}

/// Pauses a kernel after random loads, ever more rarely, so that racing kernels interleave.
struct Preemption {
    dice: Dice,
    loads: usize,
}

impl Preemption {
    fn is_due(&mut self) -> bool {
        self.loads += 1;
        self.dice.one_in(self.loads.div_ceil(4) + 1)
    }
}

impl Kernel {
    /// The number of the device that it runs on.
    pub fn device(&self) -> usize {
        self.device
    }

    /// Reads `slice[index]`.
    #[track_caller]
    pub fn get<T: Pod>(&mut self, slice: Slice<T>, index: usize) -> T {
        let mut value = T::zeroed();
        let span = self.span_of(Access::Read, slice, index, 1);
        self.load(span, bytemuck::bytes_of_mut(&mut value));
        value
    }

    /// Writes `slice[index]`.
    #[track_caller]
    pub fn set<T: Pod>(&mut self, slice: Slice<T>, index: usize, value: T) {
        let span = self.span_of(Access::Write, slice, index, 1);
        self.store(span, bytemuck::bytes_of(&value));
    }

    /// Reads all of `slice`.
    #[track_caller]
    pub fn read<T: Pod>(&mut self, slice: Slice<T>) -> Vec<T> {
        let span = self.span_of(Access::Read, slice, 0, slice.len());
        // Before making room for a length that may be absurd.
        if let Err(violation) = self.memory.resolve(self.request(Access::Read, span))
            && !span.is_empty()
        {
            self.fault(violation);
        }
        let mut values = vec![T::zeroed(); slice.len()];
        self.load(span, bytemuck::cast_slice_mut(&mut values));
        values
    }

    /// Writes `values` to the start of `slice`.
    #[track_caller]
    pub fn write<T: Pod>(&mut self, slice: Slice<T>, values: &[T]) {
        let span = self.span_of(Access::Write, slice, 0, values.len());
        self.store(span, bytemuck::cast_slice(values));
    }

    /// Polls `slice[index]` until it is `accepted`, and gives it. It does not acquire.
    #[track_caller]
    pub fn wait_until<T: Pod>(
        &mut self,
        slice: Slice<T>,
        index: usize,
        accepted: impl Fn(T) -> bool,
    ) -> T {
        loop {
            // No pause between the load and the stall, or a write in it would be missed.
            self.watch.reset();
            let preemption = self.preemption.take();
            let value = self.get(slice, index);
            self.preemption = preemption;
            if accepted(value) {
                return value;
            }
            self.baton.pass(Halt::Stalled(Stall::Blocked));
        }
    }

    /// A system-scope release: other agents can now see this device's coarse-grained writes.
    pub fn release(&mut self) {
        self.memory.bus().release(self.device);
        self.after_visible_store();
    }

    /// A system-scope acquire: this device now sees the coarse-grained writes of other agents.
    pub fn acquire(&mut self) {
        self.memory.bus().acquire(self.device);
        if let Some(stall) = self.watch.acquired() {
            self.baton.pass(Halt::Stalled(stall));
        }
    }

    fn request(&self, access: Access, span: DeviceSpan) -> Request {
        let (actor, agents) = (Actor::Kernel(self.device), Agents::gpu(self.device));
        Request { actor, access, start: span.start().into(), len: span.len(), agents }
    }

    #[track_caller]
    fn span_of<T>(
        &self,
        access: Access,
        slice: Slice<T>,
        first: usize,
        count: usize,
    ) -> DeviceSpan {
        let bytes = |count: usize| count.saturating_mul(size_of::<T>());
        let span = (slice.address() + bytes(first)).span(bytes(count));
        let problem = if first.checked_add(count).is_none_or(|end| end > slice.len()) {
            Problem::OutOfBounds(slice.span())
        } else if !span.start().0.is_multiple_of(align_of::<T>()) {
            Problem::Misaligned(align_of::<T>())
        } else {
            return span;
        };
        self.fault(self.request(access, span).violation(problem))
    }

    #[track_caller]
    fn load(&mut self, span: DeviceSpan, into: &mut [u8]) {
        if into.is_empty() {
            return;
        }
        let loaded = self.memory.bus().load(self.device, self.request(Access::Read, span), into);
        if let Err(violation) = loaded {
            self.fault(violation);
        }
        if let Some(stall) = self.watch.loaded(span.start(), into) {
            self.baton.pass(Halt::Stalled(stall));
        } else if self.preemption.as_mut().is_some_and(Preemption::is_due) {
            self.baton.pass(Halt::Paused);
        }
    }

    #[track_caller]
    fn store(&mut self, span: DeviceSpan, from: &[u8]) {
        if from.is_empty() {
            return;
        }
        let stored = self.memory.bus().store(self.device, self.request(Access::Write, span), from);
        self.watch.stored();
        match stored {
            Err(violation) => self.fault(violation),
            Ok(Grain::Fine) => self.after_visible_store(),
            Ok(Grain::Coarse) => {}
        }
    }

    /// Lets the schedule show the host a kernel that is part of the way through.
    fn after_visible_store(&mut self) {
        self.visible_stores += 1;
        if self.visible_stores <= EARLY_PAUSES || self.visible_stores.is_power_of_two() {
            self.baton.pass(Halt::Paused);
        }
    }

    /// Pauses once more, since the last store is often a flag that says all is done.
    fn before_end(&mut self) {
        if self.visible_stores > EARLY_PAUSES {
            self.baton.pass(Halt::Paused);
        }
    }

    #[track_caller]
    fn fault(&self, mut violation: Box<Violation>) -> ! {
        violation.location = Some(Location::caller());
        self.baton.fault(violation)
    }
}
