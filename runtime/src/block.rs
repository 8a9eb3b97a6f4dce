//! Device memory in the user's terms.

use crate::device::Pool;
use crate::{DeviceId, DeviceSpan, HostAddr, Name, Site};

/// A range of device memory that the program asked for.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    /// Whose it is.
    pub device: DeviceId,
    /// Its bytes, without any padding.
    pub span: DeviceSpan,
    /// Why it exists.
    pub purpose: Purpose,
    /// The list item that it holds.
    pub name: Name,
    /// Where it was mapped or allocated.
    pub site: &'static Site,
}

/// Why a [`Block`] exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// A memory routine allocated it from this pool.
    Allocated(Pool),
    /// It is the device copy of the host data at this address.
    Mapped(HostAddr),
    /// It is a kernel's private copy of the host data at this address.
    Private(HostAddr),
    /// It is the device's instance of the `declare target` variable at this address.
    Declared(HostAddr),
    /// The compiler mapped it to hold the pointer at this address, which the user did not map.
    PointerSlot(HostAddr),
}

impl Purpose {
    /// The host data that the block stands for, if any.
    pub fn host(self) -> Option<HostAddr> {
        match self {
            Self::Allocated(_) => None,
            Self::Mapped(host)
            | Self::Private(host)
            | Self::Declared(host)
            | Self::PointerSlot(host) => Some(host),
        }
    }
}
