//! Pageable host ranges that devices have been let into.

use std::ops::Range;

use offsim_process::memory::PAGE;
use offsim_runtime::{DeviceAddr, DeviceSpan};

use super::Address;
use super::next_fit::NextFit;
use crate::agent::Agents;
use crate::{Error, Grain, Result, Vendor};

/// A locked range.
#[derive(Clone, Copy)]
pub struct Lock {
    pub host: Address,
    /// The range as its agents address it.
    pub alias: DeviceSpan,
    pub agents: Agents,
    pub vendor: Vendor,
}

impl Lock {
    pub fn host_span(&self) -> DeviceSpan {
        self.host.get().span(self.alias.len())
    }

    pub fn grain(&self) -> Grain {
        match self.vendor {
            Vendor::Cuda => Grain::Fine,
            Vendor::Hsa => Grain::Coarse,
        }
    }
}

pub struct Locks {
    /// Oldest first. Programs have few.
    all: Vec<Lock>,
    aliases: NextFit,
}

impl Locks {
    /// Aliases come from `addresses`, at which nothing is ever mapped.
    pub fn new(addresses: Range<usize>) -> Self {
        Self { all: Vec::new(), aliases: NextFit::new(addresses) }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Lock> {
        self.all.iter()
    }

    /// HSA's alias differs from the host's address, as it may, and CUDA's does not.
    pub fn add(
        &mut self,
        host: Address,
        len: usize,
        agents: Agents,
        vendor: Vendor,
    ) -> Result<Lock> {
        let start = match vendor {
            Vendor::Cuda => host.get(),
            Vendor::Hsa => {
                let pages = len.checked_add(2 * PAGE).map(|len| len / PAGE * PAGE + PAGE);
                let pages = pages.and_then(|len| self.aliases.take(len));
                DeviceAddr(pages.ok_or(Error::OutOfMemory)? + host.get().0 % PAGE)
            }
        };
        Ok(*self.all.push_mut(Lock { host, alias: start.span(len), agents, vendor }))
    }

    /// Undoes the newest lock that is `wanted`.
    pub fn remove(&mut self, wanted: impl Fn(&Lock) -> bool) -> Option<Lock> {
        let lock = self.all.remove(self.all.iter().rposition(wanted)?);
        if lock.vendor == Vendor::Hsa {
            self.aliases.give_back(lock.alias.start().0 / PAGE * PAGE);
        }
        Some(lock)
    }
}
