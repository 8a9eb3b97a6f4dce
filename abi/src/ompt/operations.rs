//! The runtime's constructs and operations in OMPT's terms.

use std::ffi::c_int;

use offsim_runtime::{Construct, Location, Operation, Pointer, Timing};

use super::devices::Devices;

/// `ompt_target_data_op_t`, with the codes of OpenMP 6.0 where 5.1 has none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Allocate = 1,
    ToDevice = 2,
    FromDevice = 3,
    Delete = 4,
    Associate = 5,
    Disassociate = 6,
    Transfer = 7,
    Memset = 8,
}

/// What an async routine adds to the code.
const ASYNC: c_int = 16;
/// What `nowait` adds to a construct's.
const NOWAIT: c_int = 8;
/// The destination of a deletion.
const NO_DEVICE: c_int = -1;

/// An address, and the number of its device.
pub type End = (usize, c_int);

#[derive(Clone, Copy)]
pub struct DataOp {
    pub kind: Kind,
    pub from: End,
    pub to: End,
    pub len: usize,
}

/// `ompt_target_t`.
pub fn construct_code(construct: Construct, timing: Timing) -> c_int {
    let code = match construct {
        Construct::Target => 1,
        Construct::EnterData => 2,
        Construct::ExitData => 3,
        Construct::Update => 4,
    };
    if timing == Timing::Deferred { code + NOWAIT } else { code }
}

impl DataOp {
    /// Gives nothing for a copy within the host.
    pub fn of(operation: &Operation, devices: &Devices) -> Option<Self> {
        let on_host = |address| (address, devices.initial());
        let on = |device, address| (address, devices.number(device));
        let end = |pointer: Pointer| match pointer {
            Pointer::Host(address) => on_host(address.0),
            Pointer::Device(device, address) => on(device, address.0),
        };
        let (kind, from, to, len) = match *operation {
            Operation::Allocate(block) => {
                let host = on_host(block.purpose.host().unwrap_or_default().0);
                (Kind::Allocate, host, on(block.device, block.span.start().0), block.span.len())
            }
            Operation::Free(block) => {
                (Kind::Delete, on(block.device, block.span.start().0), (0, NO_DEVICE), 0)
            }
            Operation::Copy { from, to, len, .. } => {
                let kind = match (from.location(), to.location()) {
                    (Location::Host, Location::Host) => return None,
                    (Location::Host, _) => Kind::ToDevice,
                    (_, Location::Host) => Kind::FromDevice,
                    _ => Kind::Transfer,
                };
                (kind, end(from), end(to), len)
            }
            Operation::Fill { device, span, .. } => {
                (Kind::Memset, on_host(0), on(device, span.start().0), span.len())
            }
            Operation::Associate { device, host, storage } => {
                (Kind::Associate, on_host(host.start().0), on(device, storage.0), host.len())
            }
            Operation::Disassociate { device, host, storage } => {
                (Kind::Disassociate, on_host(host.start().0), on(device, storage.0), host.len())
            }
        };
        Some(Self { kind, from, to, len })
    }

    /// For work of a routine with this timing.
    pub fn code(&self, timing: Timing) -> c_int {
        self.kind as c_int + if timing == Timing::Deferred { ASYNC } else { 0 }
    }
}
