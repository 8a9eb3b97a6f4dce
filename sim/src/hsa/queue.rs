//! Queues of packets. Without a barrier they overlap, so their work lands in any order.

use parking_lot::Mutex;

use super::{Code, Hsa, HsaError, Result, Signal};
use crate::inject::Call;
use crate::schedule::{Condition, Conditions, OpId};
use crate::work::Work;
use crate::{Agent, Dispatch, Error, Kernel};

/// A queue has at least this many slots.
pub const MIN_QUEUE_SIZE: u32 = 64;
const BARRIER_SLOTS: usize = 5;

/// How far a packet's fence reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// No fence. The model's kernels on one GPU share a cache, so it is the same as `Agent`.
    None = 0,
    /// The GPU's own kernels.
    Agent = 1,
    /// All agents.
    System = 2,
}

/// What a dispatch packet's header says about ordering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// Whether it waits for all earlier packets of its queue to finish.
    pub barrier: bool,
    /// The fence before it.
    pub acquire: Scope,
    /// The fence after it.
    pub release: Scope,
}

impl Header {
    /// With the barrier bit, and both fences at system scope.
    pub const ORDERED: Self =
        Self { barrier: true, acquire: Scope::System, release: Scope::System };
    /// The same without the barrier bit.
    pub const UNORDERED: Self = Self { barrier: false, ..Self::ORDERED };
}

/// A GPU's queue. Dropping it leaves its packets to go on.
pub struct Queue {
    hsa: Hsa,
    gpu: usize,
    size: u32,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// What every later packet waits for.
    gate: Option<OpId>,
    /// The packets that may not have finished.
    packets: Vec<OpId>,
    /// The last of them that acquires at system scope.
    acquirer: Option<OpId>,
}

impl Hsa {
    /// `hsa_queue_create`. The size is a power of two, and is raised to [`MIN_QUEUE_SIZE`].
    pub fn queue_create(&self, agent: Agent, size: u32) -> Result<Queue> {
        self.require_agent(agent)?;
        let Agent::Gpu(gpu) = agent else {
            return Err(HsaError::refusal(Code::InvalidAgent, "only a GPU has queues"));
        };
        if !size.is_power_of_two() {
            return Err(Error::InvalidArgument("the size is not a power of two").into());
        }
        Ok(Queue {
            hsa: self.clone(),
            gpu,
            size: size.max(MIN_QUEUE_SIZE),
            state: Mutex::default(),
        })
    }
}

impl Queue {
    /// Its number of slots.
    pub fn size(&self) -> u32 {
        self.size
    }

    /// A kernel dispatch packet, of a closure. It decrements `completion` after its release.
    pub fn dispatch(
        &self,
        header: Header,
        completion: Option<&Signal>,
        kernel: impl FnOnce(&mut Kernel) + Send + 'static,
    ) -> Result<()> {
        self.hsa.platform.require_closures()?;
        let work =
            |acquire| Work::Closure { body: Box::new(kernel), acquire, release: header.release };
        self.add_kernel(header, completion, work).map(|()| self.hsa.platform.pass())
    }

    /// A kernel dispatch packet, of GPU code. Nothing runs before [`Platform::pass`](crate::Platform::pass)
    /// or a wait.
    ///
    /// # Safety
    /// The twin's arguments suit it.
    pub unsafe fn dispatch_twin(
        &self,
        header: Header,
        completion: Option<&Signal>,
        dispatch: Dispatch,
    ) -> Result<()> {
        self.add_kernel(header, completion, |_| Work::Twin(dispatch))
    }

    /// The barrier bit of a barrier packet: later packets wait for all earlier ones to finish.
    pub fn wait_for_earlier(&self) {
        self.close_gate(&mut self.state.lock());
    }

    fn close_gate(&self, state: &mut State) {
        let State { gate, packets, .. } = std::mem::take(state);
        let after = packets.into_iter().chain(gate).map(Condition::Done).collect();
        state.gate = Some(self.hsa.platform.submit(self.gpu, None, after, None));
    }

    /// `work` is told the scope of its acquire.
    fn add_kernel(
        &self,
        Header { barrier, acquire, .. }: Header,
        completion: Option<&Signal>,
        work: impl FnOnce(Scope) -> Work,
    ) -> Result<()> {
        let platform = &*self.hsa.platform;
        completion.map(|signal| self.hsa.require_signal(signal)).transpose()?;
        platform.admit(self.gpu, Call::FillOrLaunch)?;
        let mut state = self.state.lock();
        if barrier {
            // No later packet starts before this one can.
            self.close_gate(&mut state);
        } else if state.packets.len() == state.packets.capacity() {
            platform.scheduler.keep_unfinished(&mut state.packets);
            let unfinished = state.packets.len();
            state.packets.reserve(unfinished);
        }
        // It may run ahead of an earlier packet, but not of that one's acquire.
        let mut acquirer = Vec::from_iter(state.acquirer);
        platform.scheduler.keep_unfinished(&mut acquirer);
        let fence = if acquirer.is_empty() { acquire } else { Scope::System };
        let after = state.gate.map(Condition::Done).into_iter().collect();
        let packet = platform.submit(self.gpu, Some(work(fence)), after, completion.cloned());
        state.packets.push(packet);
        if acquire == Scope::System {
            state.acquirer = Some(packet);
        }
        Ok(())
    }

    /// A barrier-AND packet: later packets wait until each of up to five signals has been seen at 0.
    pub fn barrier_and(&self, signals: &[&Signal], completion: Option<&Signal>) -> Result<()> {
        let each = signals.iter().map(|&signal| Condition::AnyAtZero(vec![signal.clone()]));
        self.barrier(signals, each.collect(), completion)
    }

    /// A barrier-OR packet: later packets wait until one of up to five signals has been seen at 0.
    pub fn barrier_or(&self, signals: &[&Signal], completion: Option<&Signal>) -> Result<()> {
        if signals.is_empty() {
            return Err(Error::InvalidArgument("a barrier-OR with no signal never ends").into());
        }
        let any = Condition::AnyAtZero(signals.iter().map(|&signal| signal.clone()).collect());
        self.barrier(signals, [any].into_iter().collect(), completion)
    }

    fn barrier(
        &self,
        signals: &[&Signal],
        mut after: Conditions,
        completion: Option<&Signal>,
    ) -> Result<()> {
        let platform = &*self.hsa.platform;
        if signals.len() > BARRIER_SLOTS {
            return Err(Error::InvalidArgument("a barrier packet has five signals").into());
        }
        signals.iter().copied().chain(completion).try_for_each(|it| self.hsa.require_signal(it))?;
        platform.require_running(self.gpu)?;
        let mut state = self.state.lock();
        after.extend(state.gate.map(Condition::Done));
        state.gate = Some(platform.submit(self.gpu, None, after, completion.cloned()));
        drop(state);
        platform.scheduler.pass(platform);
        Ok(())
    }
}
