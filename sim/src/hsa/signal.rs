//! The host's side of signals.

use std::time::Duration;

use super::{Code, Hsa, HsaError, Result, Signal};

/// `hsa_signal_condition_t`, with the value to compare to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Until {
    Equal(i64),
    NotEqual(i64),
    Less(i64),
    AtLeast(i64),
}

impl Until {
    /// Whether a signal's value meets it.
    pub fn holds(self, value: i64) -> bool {
        match self {
            Self::Equal(other) => value == other,
            Self::NotEqual(other) => value != other,
            Self::Less(other) => value < other,
            Self::AtLeast(other) => value >= other,
        }
    }
}

impl Hsa {
    /// `hsa_signal_create`. It lasts as long as a clone of it does.
    pub fn signal_create(&self, value: i64) -> Signal {
        self.platform.scheduler.new_signal(value)
    }

    /// `hsa_signal_load_scacquire`. A host that keeps loading is polling, so work lands in time.
    pub fn signal_load(&self, signal: &Signal) -> Result<i64> {
        self.require_signal(signal)?;
        self.platform.scheduler.poll(&*self.platform);
        self.require_no_fault().map(|()| signal.value())
    }

    /// `hsa_signal_store_screlease`.
    pub fn signal_store(&self, signal: &Signal, value: i64) -> Result<()> {
        self.change_signal(signal, |_| value)
    }

    /// `hsa_signal_subtract_screlease`.
    pub fn signal_subtract(&self, signal: &Signal, amount: i64) -> Result<()> {
        self.change_signal(signal, |value| value.wrapping_sub(amount))
    }

    /// `hsa_signal_wait_scacquire`. Gives the value, and may do so before `until` holds.
    pub fn signal_wait(&self, signal: &Signal, until: Until) -> Result<i64> {
        self.signal_wait_within(signal, until, self.platform.options.patience)
    }

    /// The same, if other host threads have only so long to end a wait that no queued work can.
    pub fn signal_wait_within(
        &self,
        signal: &Signal,
        until: Until,
        patience: Duration,
    ) -> Result<i64> {
        self.require_signal(signal)?;
        let scheduler = &self.platform.scheduler;
        let waited = match !until.holds(signal.value()) && scheduler.wakes_early(signal) {
            true => Ok(()),
            false => scheduler.wait_for_signal(
                signal,
                |value| until.holds(value),
                patience,
                &*self.platform,
            ),
        };
        self.require_no_fault()?;
        Ok(waited.map(|()| signal.value())?)
    }

    /// Calls [`Hsa::signal_wait`] until its value meets `until`, as every caller must.
    pub fn signal_wait_until(&self, signal: &Signal, until: Until) -> Result<i64> {
        loop {
            let value = self.signal_wait(signal, until)?;
            if until.holds(value) {
                return Ok(value);
            }
        }
    }

    pub(super) fn require_signal(&self, signal: &Signal) -> Result<()> {
        let foreign = HsaError::refusal(Code::InvalidSignal, "the signal is of another platform");
        self.platform.scheduler.owns(signal).then_some(()).ok_or(foreign)
    }

    /// Any of the atomic operations on a signal.
    pub fn change_signal(&self, signal: &Signal, change: impl FnOnce(i64) -> i64) -> Result<()> {
        self.require_signal(signal)?;
        self.platform.scheduler.change_signal(signal, change);
        self.platform.scheduler.pass(&*self.platform);
        Ok(())
    }
}
