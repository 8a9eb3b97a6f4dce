//! What can go wrong, with the evidence.

use std::sync::Arc;

use crate::device::{Access, DeviceError, Fault};
use crate::mapping::MapError;
use crate::{Block, DeviceId, Pointer};

/// What the runtime's calls give.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a construct or routine failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The clauses break a rule of the data environment.
    #[error("{0}: {1}")]
    Map(DeviceId, Box<MapError>),
    /// A range is not memory of the place that it was said to be in.
    #[error("the {len} bytes at {pointer} are not memory of that place")]
    BadRange {
        /// Its start, and that place.
        pointer: Pointer,
        /// Its length.
        len: usize,
        /// What was to be done with it.
        access: Access,
    },
    /// The pointer is not the start of a block that a routine allocated there.
    #[error("{0} was not allocated there")]
    BadFree(Pointer),
    /// A kernel stopped its device.
    #[error("a kernel faulted on {}", .0.device)]
    Launch(Box<FailedLaunch>),
    /// No loaded library has this kernel in an image that the device can run.
    #[error("the target region has no image that {0} can run")]
    NoImage(DeviceId),
    /// There is no such device.
    #[error("there is no {0}")]
    NoSuchDevice(DeviceId),
    /// The arguments of a routine make no sense.
    #[error("{0}")]
    InvalidArgument(&'static str),
    /// The back end failed.
    #[error("{0}: {1}")]
    Device(DeviceId, DeviceError),
}

/// A kernel's fault. The data that it mapped stays mapped, as evidence.
#[derive(Debug)]
pub struct FailedLaunch {
    /// Where it ran.
    pub device: DeviceId,
    /// What happened.
    pub fault: Arc<Fault>,
    /// Its private copies, which no table lists.
    pub privates: Vec<Block>,
}
