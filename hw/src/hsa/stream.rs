//! HSA has no streams. Here each operation waits for the signal of the one before it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use offsim_gpu::hsa::*;
use offsim_runtime::device::{DeviceError, Result};

use super::memory::Buffer;
use super::{Hsa, require_running};

/// With more operations in flight, the oldest is waited for.
const MOST_STEPS: usize = 128;
/// How often a wait looks for a fault, each second.
const LOOKS: u64 = 20;

/// The completion of one operation.
pub struct Signal {
    hsa: Hsa,
    handle: Handle,
    has_failed: AtomicBool,
}

/// What has to be done before a point in a stream.
pub type Frontier = Vec<Arc<Signal>>;

/// An operation in flight, with all that it needs until it is done.
struct Step {
    after: Frontier,
    done: Arc<Signal>,
    _arguments: Option<Buffer>,
}

pub struct Chain {
    hsa: Hsa,
    /// In the runtime's ticks.
    patience: u64,
    steps: VecDeque<Step>,
    pub frontier: Frontier,
}

impl Signal {
    fn wait(&self, patience: u64) -> Result<()> {
        let api = self.hsa.0;
        let value = loop {
            // SAFETY: the signal is live.
            let value = unsafe {
                (api.hsa_signal_wait_scacquire)(
                    self.handle,
                    HSA_SIGNAL_CONDITION_LT,
                    1,
                    patience,
                    HSA_WAIT_STATE_BLOCKED,
                )
            };
            require_running()?;
            if value < 1 {
                break value;
            }
        };
        if value < 0 {
            self.has_failed.store(true, Ordering::Release);
            // SAFETY: it is live. Those that depend on it wait for exactly 0.
            unsafe { (api.hsa_signal_store_screlease)(self.handle, 0) };
        }
        if self.has_failed.load(Ordering::Acquire) { Err(DeviceError::CopyFailed) } else { Ok(()) }
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        // SAFETY: it is live, and each step that uses it has kept it.
        unsafe { (self.hsa.0.hsa_signal_destroy)(self.handle) };
    }
}

impl Chain {
    pub(super) fn new(hsa: Hsa) -> Result<Self> {
        let patience = hsa.system(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY)? / LOOKS;
        Ok(Self { hsa, patience, steps: VecDeque::new(), frontier: Vec::new() })
    }

    /// `submit` gets the signals to wait for, and the one to decrement.
    pub(super) fn push(
        &mut self,
        arguments: Option<Buffer>,
        submit: impl FnOnce(&[Handle], Handle) -> Result<()>,
    ) -> Result<()> {
        require_running()?;
        if self.steps.len() >= MOST_STEPS {
            self.retire_oldest()?;
        }
        let hsa = self.hsa;
        // SAFETY: it only writes its result.
        let handle = hsa.ask(|it| unsafe { (hsa.0.hsa_signal_create)(1, 0, 0, it) })?;
        let done = Arc::new(Signal { hsa, handle, has_failed: AtomicBool::new(false) });
        submit(&self.frontier.iter().map(|it| it.handle).collect::<Vec<_>>(), handle)?;
        let after = std::mem::replace(&mut self.frontier, vec![Arc::clone(&done)]);
        self.steps.push_back(Step { after, done, _arguments: arguments });
        Ok(())
    }

    pub fn finish(&mut self) -> Result<()> {
        let mut outcome = require_running();
        while !self.steps.is_empty() {
            outcome = outcome.and(self.retire_oldest());
        }
        std::mem::take(&mut self.frontier)
            .iter()
            .map(|it| it.wait(self.patience))
            .fold(outcome, Result::and)
    }

    fn retire_oldest(&mut self) -> Result<()> {
        let Some(step) = self.steps.pop_front() else { return Ok(()) };
        let outcome = step
            .after
            .iter()
            .chain([&step.done])
            .map(|it| it.wait(self.patience))
            .fold(Ok(()), Result::and);
        if require_running().is_err() {
            // A GPU may yet use its signals and arguments.
            std::mem::forget(step);
        }
        outcome
    }
}
