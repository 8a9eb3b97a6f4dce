//! What can be queued, and how it is done when its turn comes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use offsim_runtime::DeviceAddr;
use offsim_runtime::device::Stream;

use crate::closure::{Body, Halt, Task, panic_message};
use crate::hsa::Scope;
use crate::native::Launch;
use crate::probe::Probe;
use crate::schedule::{Performer, Step, as_closure};
use crate::transfer::{Copy, Fill};
use crate::{Dispatch, Error, Operation, OperationKind, Platform, Result};

pub enum Work {
    Copy(Copy),
    /// A copy that was injected to fail, and says so only by its signal.
    FailedCopy,
    Fill(Fill),
    Closure {
        body: Body,
        acquire: Scope,
        release: Scope,
    },
    /// A closure that has had a turn.
    Started {
        task: Task,
        release: Scope,
    },
    /// With its arguments.
    Native(Launch, Vec<usize>),
    Probe(Probe),
    Twin(Dispatch),
    /// Not called once its device has stopped.
    HostFunction(Box<dyn FnOnce() + Send>),
    /// Called in any case, with the error that has stopped its device.
    Callback(Box<dyn FnOnce(Result<()>) + Send>),
    /// Makes a stream-ordered allocation usable.
    Allocation(DeviceAddr),
    Free(DeviceAddr),
}

/// Queued work.
pub struct Job {
    pub work: Work,
    /// The stream that its failure goes to. Without one, a failure stops the device.
    pub report_to: Option<Stream>,
}

impl Work {
    fn needs_host(&self) -> bool {
        match self {
            Self::Copy(Copy { from, to, .. }) => from.start.is_trusted() || to.start.is_trusted(),
            Self::Probe(Probe { from, to, .. }) => from.is_trusted() || to.is_trusted(),
            Self::HostFunction(_) | Self::Callback(_) => true,
            _ => false,
        }
    }

    /// A closure that acquires as it starts and releases as it ends.
    pub fn fenced(body: Body) -> Self {
        Self::Closure { body, acquire: Scope::System, release: Scope::System }
    }
}

impl Job {
    pub fn new(work: Work) -> Self {
        Self { work, report_to: None }
    }

    pub fn kind(&self) -> OperationKind {
        match self.work {
            Work::Copy(_) | Work::FailedCopy => OperationKind::Copy,
            Work::Fill(_) => OperationKind::Fill,
            Work::Closure { .. }
            | Work::Started { .. }
            | Work::Native(..)
            | Work::Probe(_)
            | Work::Twin(_) => OperationKind::Kernel,
            Work::HostFunction(_) | Work::Callback(_) => OperationKind::HostFunction,
            Work::Allocation(_) => OperationKind::Allocation,
            Work::Free(_) => OperationKind::Free,
        }
    }
}

fn call_closure(function: impl FnOnce()) -> Result<()> {
    let called = as_closure(|| catch_unwind(AssertUnwindSafe(function)));
    called.map_err(|panic| Error::Panic(panic_message(&*panic)))
}

impl Platform {
    fn advance(&self, operation: Operation, work: Work) -> Result<Step<Work>> {
        let device = operation.device;
        let status = self.stop_reason(device).map_or(Ok(()), Err);
        match work {
            _ if self.is_host_gone.load(Ordering::Acquire) && work.needs_host() => Ok(()),
            Work::Callback(callback) => call_closure(|| callback(status)),
            Work::Free(start) => self.memory.bus().free(start),
            Work::Started { task, .. } if status.is_err() => {
                drop(task);
                self.memory.bus().kernel_ended(device);
                status
            }
            _ if status.is_err() => status,
            Work::Copy(copy) => self.copy_now(device, &copy).map_err(Error::into_fault),
            Work::FailedCopy => return Ok(Step::Failed),
            Work::Fill(fill) => self.fill_now(device, &fill).map_err(Error::into_fault),
            Work::Native(launch, args) => {
                self.run_native(device, launch, &args).map_err(Error::Native)
            }
            Work::Probe(probe) => self.run_probe(device, probe),
            Work::Twin(dispatch) => match dispatch()?.into_work() {
                Some(work) => return self.advance(operation, work),
                None => Ok(()),
            },
            Work::HostFunction(function) => call_closure(function),
            Work::Allocation(start) => self.memory.space.set_usable(start, true),
            Work::Closure { body, acquire, release } => {
                let task = Task::new(Arc::clone(&self.memory), &self.options, operation, body)?;
                let mut bus = self.memory.bus();
                if acquire == Scope::System {
                    bus.acquire(device);
                }
                bus.kernel_started(device);
                drop(bus);
                return self.resume(device, task, release);
            }
            Work::Started { task, release } => return self.resume(device, task, release),
        }
        .map(|()| Step::Done)
    }

    fn resume(&self, device: usize, task: Task, release: Scope) -> Result<Step<Work>> {
        match task.take_turn() {
            Halt::Paused => Ok(Step::Paused(Work::Started { task, release })),
            Halt::Stalled(stall) => Ok(Step::Stalled(Work::Started { task, release }, stall)),
            Halt::Ended(outcome) => {
                let mut bus = self.memory.bus();
                bus.kernel_ended(device);
                if outcome.is_ok() && release == Scope::System {
                    bus.release(device);
                }
                drop(bus);
                outcome.map(|()| Step::Done)
            }
        }
    }
}

impl Performer<Job> for Platform {
    fn perform(&self, operation: Operation, Job { work, report_to }: Job) -> Step<Job> {
        match self.advance(operation, work) {
            Ok(Step::Paused(work)) => Step::Paused(Job { work, report_to }),
            Ok(Step::Stalled(work, stall)) => Step::Stalled(Job { work, report_to }, stall),
            Ok(Step::Done) => Step::Done,
            Ok(Step::Failed) => Step::Failed,
            Err(error) => {
                match report_to {
                    Some(stream) => self.handles.lock().report(stream, error),
                    None => self.stop(operation.device, error),
                }
                Step::Failed
            }
        }
    }

    fn changes(&self) -> u64 {
        self.memory.changes()
    }
}

impl Error {
    /// What a call would have been refused for is a fault once the work is queued.
    fn into_fault(self) -> Self {
        match self {
            Self::BadAccess(violation) => Self::Fault(violation),
            other => other,
        }
    }
}
