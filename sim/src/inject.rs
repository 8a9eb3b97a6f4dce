//! Failures on demand.

use std::fmt;
use std::num::NonZeroU64;
use std::str::FromStr;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::dice::Dice;

/// A failure, and when it happens. Its text form is `KIND=WHEN[@DEVICE]`.
///
/// ```
/// # use offsim_sim::{Failure, Injection};
/// let third = Injection::at(Failure::OutOfMemory, 3).on_device(1);
/// assert_eq!("out-of-memory=3@1".parse(), Ok(third));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Injection {
    /// What goes wrong.
    pub failure: Failure,
    /// At which of the calls that can fail so.
    pub trigger: Trigger,
    /// The one device whose calls count, or `None` for all.
    pub device: Option<usize>,
}

/// What can be made to go wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Failure {
    /// An allocation finds no room.
    OutOfMemory,
    /// A copy moves nothing.
    FailedCopy,
    /// An allocation, copy, fill or launch fails, and so does all later work of its device.
    LostDevice,
}

/// Which calls fail. They are counted from 1 as they are made, whatever the schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Trigger {
    /// This one.
    At(u64),
    /// This one and all after it.
    From(u64),
    /// Each with this chance in a hundred, as the seed decides.
    Percent(u8),
}

/// An injection that has happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Injected {
    /// What asked for it.
    pub injection: Injection,
    /// The number of the call, as [`Trigger::At`] counts.
    pub call: u64,
    /// Whose call it was.
    pub device: usize,
}

/// A kind of call that can be made to fail.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Call {
    Allocation,
    Copy,
    FillOrLaunch,
}

impl Failure {
    const ALL: [Self; 3] = [Self::OutOfMemory, Self::FailedCopy, Self::LostDevice];

    /// What its calls are called.
    pub fn noun(self) -> &'static str {
        match self {
            Self::OutOfMemory => "allocation",
            Self::FailedCopy => "copy",
            Self::LostDevice => "operation",
        }
    }

    fn strikes(self, call: Call) -> bool {
        match self {
            Self::OutOfMemory => call == Call::Allocation,
            Self::FailedCopy => call == Call::Copy,
            Self::LostDevice => true,
        }
    }
}

impl Injection {
    /// Fails the call of this number, counted from 1 over all devices.
    pub fn at(failure: Failure, call: u64) -> Self {
        Self { failure, trigger: Trigger::At(call), device: None }
    }

    /// Fails each call with this chance in a hundred.
    pub fn at_random(failure: Failure, percent: u8) -> Self {
        Self { failure, trigger: Trigger::Percent(percent), device: None }
    }

    /// Counts, and fails, only the calls of one device.
    pub fn on_device(self, device: usize) -> Self {
        Self { device: Some(device), ..self }
    }

    /// Why it could never happen on a platform of so many devices.
    pub(crate) fn flaw(&self, devices: usize) -> Option<String> {
        let why = match self.trigger {
            Trigger::At(0) | Trigger::From(0) => "calls are counted from 1".into(),
            Trigger::Percent(0 | 101..) => "a chance is from 1% to 100%".into(),
            _ if self.device.is_some_and(|device| device >= devices) => {
                format!("the last device is number {}", devices - 1)
            }
            _ => return None,
        };
        Some(format!("cannot inject `{self}`: {why}"))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Injection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.trigger {
            Trigger::At(call) => write!(f, "{}={call}", self.failure),
            Trigger::From(call) => write!(f, "{}={call}+", self.failure),
            Trigger::Percent(percent) => write!(f, "{}={percent}%", self.failure),
        }?;
        self.device.map_or(Ok(()), |device| write!(f, "@{device}"))
    }
}

impl FromStr for Trigger {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let call = |text: &str| text.parse().ok().map(NonZeroU64::get);
        let trigger = match (text.strip_suffix('%'), text.strip_suffix('+')) {
            (Some(percent), _) => percent
                .parse()
                .ok()
                .filter(|percent| (1..=100).contains(percent))
                .map(Self::Percent),
            (_, Some(first)) => call(first).map(Self::From),
            _ => call(text).map(Self::At),
        };
        trigger.ok_or(
            "WHEN is a call's number counted from 1 (`3`), that call and all later ones (`3+`), \
             or a chance from 1% to 100% (`10%`)",
        )
    }
}

impl FromStr for Injection {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, rest) = text.split_once('=').unwrap_or((text, ""));
        let failure = Failure::ALL.into_iter().find(|failure| failure.to_string() == kind);
        let failure = failure.ok_or_else(|| {
            let kinds = Failure::ALL.map(|failure| failure.to_string()).join(", ");
            format!("expected KIND=WHEN[@DEVICE], where KIND is one of {kinds}")
        })?;
        let (when, device) = rest.split_once('@').map_or((rest, None), |(a, b)| (a, Some(b)));
        let device = device.map(str::parse).transpose();
        let device = device.map_err(|_| "DEVICE is a device's number, counted from 0")?;
        Ok(Self { failure, trigger: when.parse()?, device })
    }
}

/// Counts calls, and says which fail.
pub(crate) struct Injector {
    /// `None` if nothing is to be injected.
    state: Option<Mutex<State>>,
}

struct State {
    /// Each with the number of its calls so far.
    plans: Vec<(Injection, u64)>,
    dice: Dice,
    happened: Vec<Injected>,
}

impl Injector {
    pub fn new(injections: &[Injection], seed: u64) -> Self {
        let state = || State {
            plans: injections.iter().map(|&injection| (injection, 0)).collect(),
            dice: Dice::new(seed, "injection"),
            happened: Vec::new(),
        };
        Self { state: (!injections.is_empty()).then(state).map(Mutex::new) }
    }

    /// Counts a call, and gives its failure. A lost device outranks the others.
    pub fn strike(&self, device: usize, call: Call) -> Option<Failure> {
        let State { plans, dice, happened } = &mut *self.state.as_ref()?.lock();
        let mut worst = None;
        for (injection, calls) in plans {
            if injection.failure.strikes(call) && injection.device.is_none_or(|one| one == device) {
                *calls += 1;
                let fails = match injection.trigger {
                    Trigger::At(chosen) => *calls == chosen,
                    Trigger::From(first) => *calls >= first,
                    Trigger::Percent(percent) => dice.below(100) < percent.into(),
                };
                if fails {
                    happened.push(Injected { injection: *injection, call: *calls, device });
                    worst =
                        worst.filter(|&it| it == Failure::LostDevice).or(Some(injection.failure));
                }
            }
        }
        worst
    }

    pub fn take_happened(&self) -> Vec<Injected> {
        let take = |state: &Mutex<State>| std::mem::take(&mut state.lock().happened);
        self.state.as_ref().map(take).unwrap_or_default()
    }
}
