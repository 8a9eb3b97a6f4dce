//! Runs a closure a turn at a time. It has a thread only for its stack: that thread and the one
//! that gives it a turn never run together.

use std::any::Any;
use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use super::{Kernel, PollWatch, Preemption};
use crate::memory::Memory;
use crate::schedule::{Stall, as_closure};
use crate::{Dice, Error, Operation, Options, Result, Schedule, Violation};

pub type Body = Box<dyn FnOnce(&mut Kernel) + Send>;

/// Why a turn ended.
pub enum Halt {
    Paused,
    Stalled(Stall),
    Ended(Result<()>),
}

/// What a closure is unwound with when its access is refused or its device is gone.
struct Stopped;

/// The closure's end of a [`Task`].
pub struct Baton {
    halts: Sender<Halt>,
    turns: Receiver<()>,
    /// Not in the unwinding's payload, which the closure could catch and drop.
    violation: RefCell<Option<Box<Violation>>>,
}

impl Baton {
    /// Ends the turn, and waits for the next.
    pub fn pass(&self, halt: Halt) {
        if self.halts.send(halt).is_err() || self.turns.recv().is_err() {
            resume_unwind(Box::new(Stopped));
        }
    }

    pub fn fault(&self, violation: Box<Violation>) -> ! {
        self.violation.borrow_mut().get_or_insert(violation);
        resume_unwind(Box::new(Stopped))
    }
}

/// A closure that has started. Dropping it unwinds the closure.
pub struct Task {
    halts: Receiver<Halt>,
    running: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Task {
    /// Makes the closure ready for its first turn.
    pub fn new(
        memory: Arc<Memory>,
        options: &Options,
        operation: Operation,
        body: Body,
    ) -> Result<Self> {
        let (device, watch) = (operation.device, PollWatch::new(options.spin_limit));
        let preemption = (options.schedule == Schedule::Random).then(|| Preemption {
            dice: Dice::new(options.seed, &format!("kernel {}", operation.number)),
            loads: 0,
        });
        let ((halt_sender, halts), (turn_sender, turns)) = (channel(), channel());
        let run = move || {
            let Ok(()) = turns.recv() else { return };
            let baton = Baton { halts: halt_sender, turns, violation: RefCell::default() };
            let mut kernel = Kernel { memory, device, baton, watch, visible_stores: 0, preemption };
            let ended = as_closure(|| {
                catch_unwind(AssertUnwindSafe(|| {
                    body(&mut kernel);
                    kernel.before_end();
                }))
            });
            let outcome = match kernel.baton.violation.take() {
                Some(violation) => Err(Error::Fault(violation)),
                None => ended.map_err(|panic| Error::Panic(panic_message(&*panic))),
            };
            // Nobody listens if the task was dropped.
            let _ = kernel.baton.halts.send(Halt::Ended(outcome));
        };
        let thread =
            std::thread::Builder::new().name(format!("kernel on device {device}")).spawn(run);
        let thread = thread
            .map_err(|error| Error::Setup(format!("cannot start a kernel's thread: {error}")))?;
        Ok(Self { halts, running: Some((turn_sender, thread)) })
    }

    pub fn take_turn(&self) -> Halt {
        let given = self.running.as_ref().and_then(|(turns, _)| turns.send(()).ok());
        let vanished = || Halt::Ended(Err(Error::Panic("its thread ended".into())));
        given.and_then(|()| self.halts.recv().ok()).unwrap_or_else(vanished)
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        if let Some((turns, thread)) = self.running.take() {
            drop(turns);
            // The closure's panic has been caught and reported.
            let _ = thread.join();
        }
    }
}

/// The text of a panic.
pub fn panic_message(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<&str>().copied();
    text.or(panic.downcast_ref::<String>().map(String::as_str)).unwrap_or("(no message)").into()
}
