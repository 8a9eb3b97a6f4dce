//! What the model refuses, and why.

use std::fmt;
use std::panic::Location;

use offsim_runtime::device::{Access, DeviceError, FaultCause};
use offsim_runtime::{DeviceAddr, DeviceSpan};

use crate::Agent;

/// What the model's calls give.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed, in no vendor's terms.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The pool has no room, or that was injected.
    #[error("out of memory")]
    OutOfMemory,
    /// The call's arguments break this rule.
    #[error("{0}")]
    InvalidArgument(&'static str),
    /// The profile lacks this.
    #[error("{0} is not supported")]
    Unsupported(&'static str),
    /// The options describe no machine, or it cannot be reserved.
    #[error("{0}")]
    Setup(String),
    /// The call names memory that it cannot use. It has done nothing.
    #[error("{0}")]
    BadAccess(Box<Violation>),
    /// Queued work used memory that it cannot. Its device does no more work.
    #[error("{0}")]
    Fault(Box<Violation>),
    /// A closure panicked with this message. Its device does no more work.
    #[error("a kernel or host function panicked: {0}")]
    Panic(String),
    /// An injected failure of one copy.
    #[error("the copy failed")]
    CopyFailed,
    /// An injected loss of the device.
    #[error("the device is lost")]
    Lost,
    /// The wait can never end, for this reason. The work stays queued.
    #[error("the wait can never end: {0}")]
    Deadlock(String),
    /// A kernel or host function called CUDA, or tried to wait for queued work.
    #[error("a kernel or host function must not call the driver")]
    NotPermitted,
    /// A launch of GPU code is malformed, or has no twin. Its device does no more work.
    #[error("{0}")]
    BadLaunch(String),
    /// A program's own kernel, or the process that runs it, failed.
    #[error(transparent)]
    Native(DeviceError),
}

/// An access that is not allowed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// What kind of work makes it.
    pub actor: Actor,
    /// Whether it reads or writes.
    pub access: Access,
    /// Which bytes.
    pub span: DeviceSpan,
    /// What is wrong with them.
    pub problem: Problem,
    /// The line of a closure that makes it.
    pub location: Option<&'static Location<'static>>,
}

/// What makes an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Actor {
    /// Host code.
    Host,
    /// A kernel on this device.
    Kernel(usize),
    /// A copy.
    Copy,
    /// A fill.
    Fill,
}

/// What is wrong with an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Problem {
    /// It goes past the end of this allocation or slice.
    OutOfBounds(DeviceSpan),
    /// No live allocation holds its start.
    NotAllocated,
    /// The stream has not reached the stream-ordered allocation yet.
    NotYetAllocated,
    /// This agent has no access to the memory.
    NoAccess(Agent),
    /// It is pageable host memory, and the device has no unified memory.
    Pageable,
    /// The address is none that the model gave out, or was told to trust.
    Foreign,
    /// The address is not a multiple of this.
    Misaligned(usize),
}

impl Violation {
    pub(crate) fn new(
        actor: Actor,
        access: Access,
        span: DeviceSpan,
        problem: Problem,
    ) -> Box<Self> {
        Box::new(Self { actor, access, span, problem, location: None })
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.actor {
            Actor::Host => f.write_str("the host")?,
            Actor::Kernel(device) => write!(f, "a kernel on device {device}")?,
            Actor::Copy => f.write_str("a copy")?,
            Actor::Fill => f.write_str("a fill")?,
        }
        let verb = if self.access == Access::Write { "writes" } else { "reads" };
        let (start, len) = (self.span.start(), self.span.len());
        write!(f, " {verb} {len} byte{} at {start}, ", if len == 1 { "" } else { "s" })?;
        match self.problem {
            Problem::OutOfBounds(whole) => {
                write!(f, "past the end of the {} bytes at {}", whole.len(), whole.start())
            }
            Problem::NotAllocated => f.write_str("which is freed or outside every allocation"),
            Problem::NotYetAllocated => f.write_str("before its stream has allocated it"),
            Problem::NoAccess(agent) => write!(f, "to which {agent} has no access"),
            Problem::Pageable => f.write_str("which is pageable host memory"),
            Problem::Foreign => f.write_str("which is not memory of this machine"),
            Problem::Misaligned(alignment) => write!(f, "which is not a multiple of {alignment}"),
        }?;
        self.location.map_or(Ok(()), |location| write!(f, " ({location})"))
    }
}

/// A vendor's error code, with the reason that a real driver would not give.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{code}: {cause}")]
pub struct DriverError<Code> {
    /// What the driver returns.
    pub code: Code,
    /// Why.
    pub cause: Error,
}

impl<Code> DriverError<Code> {
    /// For a call that breaks a rule.
    pub fn refusal(code: Code, rule: &'static str) -> Self {
        Self { code, cause: Error::InvalidArgument(rule) }
    }
}

/// Defines a vendor's error codes, with their numbers and C names.
macro_rules! error_codes {
    ($(#[$doc:meta])* $name:ident, $prefix:literal { $($code:ident = $number:literal $c:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u32)]
        #[non_exhaustive]
        pub enum $name {
            $(#[doc = concat!("`", $prefix, stringify!($c), "`")] $code = $number,)*
        }

        impl $name {
            /// All that the model gives.
            pub const ALL: &[Self] = &[$(Self::$code,)*];

            /// As C has it, with a NUL after it.
            pub fn c_name(self) -> &'static str {
                match self {
                    $(Self::$code => concat!($prefix, stringify!($c), "\0"),)*
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.c_name().trim_end_matches('\0'))
            }
        }
    };
}
pub(crate) use error_codes;

impl From<Error> for DeviceError {
    fn from(error: Error) -> Self {
        let unreachable =
            |access, address: DeviceAddr| Self::from(FaultCause::Unreachable(access, address));
        match error {
            Error::OutOfMemory => Self::OutOfMemory,
            Error::InvalidArgument(rule) => Self::InvalidArgument(rule),
            Error::Unsupported(what) => Self::Unsupported(what.into()),
            Error::BadAccess(violation) => Self::InvalidRange(violation.span),
            Error::Fault(violation) => unreachable(violation.access, violation.span.start()),
            Error::Panic(_) => Self::from(FaultCause::Assertion),
            Error::CopyFailed => Self::CopyFailed,
            Error::Lost => Self::Lost,
            Error::Deadlock(_) | Error::NotPermitted => Self::Deadlock(error.to_string()),
            Error::Setup(why) | Error::BadLaunch(why) => Self::Backend(why),
            Error::Native(error) => error,
        }
    }
}
