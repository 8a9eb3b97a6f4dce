//! Fills and copies. No queue orders them.

use offsim_runtime::DeviceAddr;
use offsim_runtime::device::Rows;

use super::{Code, Hsa, HsaError, PointerType, Result, Signal};
use crate::agent::Agents;
use crate::inject::Call;
use crate::memory::{Address, Found, Home};
use crate::schedule::Condition;
use crate::transfer::{Copy, End, Fill};
use crate::work::Work;
use crate::{Agent, Error};

const WORD: usize = size_of::<u32>();

/// One end of an asynchronous copy, and the agent that is named for it.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Place {
    pub address: Address,
    pub agent: Agent,
}

impl Place {
    /// `address`, with `agent` named for it.
    pub fn new(address: impl Into<Address>, agent: Agent) -> Self {
        Self { address: address.into(), agent }
    }
}

fn require_pointers(to: Address, from: Address) -> Result<()> {
    let is_null = to.get().is_null() || from.get().is_null();
    Ok((!is_null).then_some(()).ok_or(Error::InvalidArgument("a pointer is null"))?)
}

impl Hsa {
    /// `hsa_amd_memory_fill`, of `count` aligned words. It has landed when it returns, whatever is
    /// queued. Memory that no GPU has at this address gets only the low byte of `value`, repeated.
    pub fn memory_fill(&self, start: impl Into<Address>, value: u32, count: usize) -> Result<()> {
        let (start, platform) = (start.into(), &*self.platform);
        if start.get().is_null() || !start.get().0.is_multiple_of(WORD) {
            return Err(Error::InvalidArgument("the pointer is null or not a multiple of 4").into());
        }
        if count == 0 {
            return Ok(());
        }
        let unknown = HsaError::refusal(
            Code::InvalidAllocation,
            "the memory is neither from a pool nor locked",
        );
        let info = self.pointer_info(start.get())?.ok_or(unknown)?;
        let len = count.saturating_mul(WORD);
        let (known, owner) = match info.pointer_type {
            PointerType::Locked(host) if !info.range.contains(start.get()) => {
                (host.span(info.range.len()), None)
            }
            PointerType::Allocated(pool) if pool.owner != Agent::Host => {
                (info.range, Some(pool.owner))
            }
            _ => (info.range, info.agents.into_iter().find(|&agent| agent != Agent::Host)),
        };
        if !known.covers(start.get().span(len)) {
            return Err(HsaError::refusal(
                Code::InvalidAllocation,
                "the fill runs past the end of its memory",
            ));
        }
        let pattern = if owner.is_some() { value.to_ne_bytes() } else { [value as u8; WORD] };
        let gpu = self.gpu_for(owner.unwrap_or(Agent::Host));
        platform.admit(gpu, Call::FillOrLaunch)?;
        platform.scheduler.pass(platform);
        platform.fill_now(gpu, &Fill { to: End::anywhere(start), pattern, len })?;
        platform.after_unqueued_write();
        Ok(())
    }

    /// `hsa_memory_copy`. It takes any memory, and has landed when it returns, whatever is queued.
    pub fn memory_copy(
        &self,
        to: impl Into<Address>,
        from: impl Into<Address>,
        len: usize,
    ) -> Result<()> {
        let (to, from, platform) = (to.into(), from.into(), &*self.platform);
        require_pointers(to, from)?;
        if len == 0 {
            return Ok(());
        }
        let copy = Copy::new(End::anywhere(from), End::anywhere(to), Rows::single(len));
        let [source, destination] = copy.requests()?.map(|end| platform.check(self.first_gpu, end));
        let gpu = match (source?, destination?) {
            (Home::Device(gpu), _) | (_, Home::Device(gpu)) => gpu,
            _ => self.first_gpu,
        };
        if copy.overlaps_itself() {
            return Err(Error::InvalidArgument("the source and the destination overlap").into());
        }
        platform.admit(gpu, Call::Copy)?;
        platform.scheduler.before_read(from.get().0, platform);
        platform.copy_now(gpu, &copy)?;
        platform.after_unqueued_write();
        Ok(())
    }

    /// `hsa_amd_memory_async_copy`. It starts once each of `after` has been seen at 0, and then
    /// decrements `completion`, or makes it negative if it fails. Both agents must reach both
    /// ranges, or it faults. With size 0 it leaves `completion` alone.
    pub fn memory_async_copy(
        &self,
        to: Place,
        from: Place,
        len: usize,
        after: &[&Signal],
        completion: &Signal,
    ) -> Result<()> {
        let agents = self.require_agents(&[to.agent, from.agent])?;
        let runner = if from.agent == Agent::Host { to.agent } else { from.agent };
        let [from, to] = [from, to].map(|place| End { start: place.address, agents });
        self.queue_copy(Copy::new(from, to, Rows::single(len)), runner, after, completion)
    }

    /// `hsa_amd_memory_async_copy_rect`, of one layer, by a GPU that reaches both ranges. Their
    /// starts and pitches must be multiples of 4, and one must be device memory.
    pub fn memory_async_copy_rect(
        &self,
        to: impl Into<Address>,
        from: impl Into<Address>,
        rows: Rows,
        agent: Agent,
        after: &[&Signal],
        completion: &Signal,
    ) -> Result<()> {
        self.memory_async_copy_rect_at(
            (to.into(), 0),
            (from.into(), 0),
            rows,
            agent,
            after,
            completion,
        )
    }

    /// The same, with each end so many bytes into its rows. Those may be any number.
    pub fn memory_async_copy_rect_at(
        &self,
        (to, to_column): (Address, usize),
        (from, from_column): (Address, usize),
        rows: Rows,
        agent: Agent,
        after: &[&Signal],
        completion: &Signal,
    ) -> Result<()> {
        let agents = self.require_agent(agent)?;
        if agents == Agents::HOST {
            return Err(HsaError::refusal(Code::InvalidAgent, "only a GPU copies rectangles"));
        }
        let numbers = [to.get().0, from.get().0, rows.source_pitch, rows.destination_pitch];
        if numbers.iter().any(|number| !number.is_multiple_of(WORD)) {
            return Err(Error::InvalidArgument("a start or pitch is not a multiple of 4").into());
        }
        if !self.is_device_memory(to.get()) && !self.is_device_memory(from.get()) {
            return Err(Error::InvalidArgument("a rectangle cannot go from host to host").into());
        }
        let [from, to] =
            [from.advanced(from_column), to.advanced(to_column)].map(|start| End { start, agents });
        self.queue_copy(Copy::new(from, to, rows), agent, after, completion)
    }

    fn is_device_memory(&self, address: DeviceAddr) -> bool {
        match self.platform.memory.space.find(address) {
            Found::Allocated(found) => found.home.owner() != Agent::Host,
            Found::Vacant(home) => home.owner() != Agent::Host,
            Found::Outside => {
                self.gpus.gpus().any(|gpu| self.platform.image_memory_at(gpu, address).is_some())
            }
        }
    }

    fn queue_copy(
        &self,
        copy: Copy,
        runner: Agent,
        after: &[&Signal],
        completion: &Signal,
    ) -> Result<()> {
        require_pointers(copy.to.start, copy.from.start)?;
        after.iter().chain([&completion]).try_for_each(|signal| self.require_signal(signal))?;
        if copy.rows.width == 0 || copy.rows.count == 0 {
            return Ok(());
        }
        copy.requests()?;
        let (platform, gpu) = (&*self.platform, self.gpu_for(runner));
        let work = match platform.admit(gpu, Call::Copy) {
            Err(Error::CopyFailed) => Work::FailedCopy,
            admitted => admitted.map(|()| Work::Copy(copy))?,
        };
        let after = after.iter().map(|&signal| Condition::AnyAtZero(vec![signal.clone()]));
        platform.submit(gpu, Some(work), after.collect(), Some(completion.clone()));
        platform.scheduler.pass(platform);
        Ok(())
    }
}
