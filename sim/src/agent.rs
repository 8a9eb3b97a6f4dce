//! Who can use memory.

use std::fmt;
use std::ops::{BitOr, Sub};

/// The host, or one of a platform's GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Agent {
    /// The CPU.
    Host,
    /// The device of this number.
    Gpu(usize),
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => f.write_str("the host"),
            Self::Gpu(device) => write!(f, "device {device}"),
        }
    }
}

/// A set of the agents of one platform.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Agents(u64);

impl Agents {
    pub const NONE: Self = Self(0);
    pub const HOST: Self = Self(1);

    pub fn gpu(device: usize) -> Self {
        Self(2 << device)
    }

    pub fn contains(self, agents: impl Into<Self>) -> bool {
        agents.into() - self == Self::NONE
    }

    pub fn gpus(self) -> impl Iterator<Item = usize> {
        let rest =
            std::iter::successors(Some(self.0 >> 1), |&rest| Some(rest & rest.wrapping_sub(1)));
        rest.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as usize)
    }

    pub fn iter(self) -> impl Iterator<Item = Agent> {
        self.contains(Self::HOST)
            .then_some(Agent::Host)
            .into_iter()
            .chain(self.gpus().map(Agent::Gpu))
    }
}

impl From<Agent> for Agents {
    fn from(agent: Agent) -> Self {
        match agent {
            Agent::Host => Self::HOST,
            Agent::Gpu(device) => Self::gpu(device),
        }
    }
}

impl FromIterator<Agent> for Agents {
    fn from_iter<I: IntoIterator<Item = Agent>>(agents: I) -> Self {
        agents.into_iter().fold(Self::NONE, |all, agent| all | agent.into())
    }
}

impl BitOr for Agents {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Sub for Agents {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}
