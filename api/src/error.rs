//! What can go wrong.

use offsim_runtime::device::DeviceError;
use offsim_sim::Violation;

/// What the API's calls give.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The pool has no room.
    #[error("out of memory")]
    OutOfMemory,
    /// One copy did not take place. The device lives on.
    #[error("the copy failed")]
    CopyFailed,
    /// The device does no more work. Its buffers can still be dropped.
    #[error("the device is lost")]
    Lost,
    /// A kernel or queued copy used memory that it cannot. The device does no more work.
    #[error("{0}")]
    Fault(Box<Violation>),
    /// A kernel panicked with this message. The device does no more work.
    #[error("a kernel panicked: {0}")]
    Panic(String),
    /// The wait can never end, for this reason. The work stays queued.
    #[error("{0}")]
    Deadlock(String),
    /// The arguments do not fit each other or the machine. The call has done nothing.
    #[error("{0}")]
    Invalid(String),
    /// Any other error of the runtime, such as a rule of mapping that is broken.
    #[error(transparent)]
    Runtime(offsim_runtime::Error),
}

impl From<offsim_sim::Error> for Error {
    fn from(error: offsim_sim::Error) -> Self {
        use offsim_sim::Error as Model;
        match error {
            Model::OutOfMemory => Self::OutOfMemory,
            Model::CopyFailed => Self::CopyFailed,
            Model::Lost => Self::Lost,
            Model::Fault(violation) => Self::Fault(violation),
            Model::Panic(message) => Self::Panic(message),
            Model::Deadlock(_) => Self::Deadlock(error.to_string()),
            _ => Self::Invalid(error.to_string()),
        }
    }
}

impl<Code> From<offsim_sim::DriverError<Code>> for Error {
    fn from(error: offsim_sim::DriverError<Code>) -> Self {
        error.cause.into()
    }
}

impl From<offsim_sim::ProfileError> for Error {
    fn from(error: offsim_sim::ProfileError) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<offsim_runtime::Error> for Error {
    fn from(error: offsim_runtime::Error) -> Self {
        use offsim_runtime::Error as Runtime;
        match error {
            Runtime::Device(_, DeviceError::OutOfMemory) => Self::OutOfMemory,
            Runtime::Device(_, DeviceError::CopyFailed) => Self::CopyFailed,
            Runtime::Device(_, DeviceError::Lost) => Self::Lost,
            Runtime::Device(_, DeviceError::Deadlock(why)) => Self::Deadlock(why),
            Runtime::Device(_, DeviceError::InvalidArgument(_) | DeviceError::Unsupported(_))
            | Runtime::InvalidArgument(_)
            | Runtime::NoSuchDevice(_) => Self::Invalid(error.to_string()),
            _ => Self::Runtime(error),
        }
    }
}
