//! The C entry points. Each trusts its arguments as far as the compiler or OpenMP defines them.

mod constructs;
mod deferred;
mod depend_objects;
mod devices;
mod heap;
mod interop;
mod lifetime;
mod mappers;
mod memory;
mod signals;
pub mod tasking;
mod transfers;
mod unsupported;

use std::ffi::c_int;

use offsim_check::{Message, Trace};
use offsim_runtime::{DeviceId, Error, Location, Result, Runtime, Site};

use crate::call::Call;
use crate::numbering::{self, Policy};
use crate::offload::{self, Offload};
use crate::{session, sites};

/// A call of an OpenMP routine. Its methods give `None` when the routine is to fail.
#[derive(Clone, Copy)]
struct Routine {
    offload: &'static Offload,
    site: &'static Site,
}

impl Routine {
    fn new(call: Call) -> Self {
        Self { offload: offload::get(call), site: sites::of_call(call) }
    }

    fn location(self, number: c_int) -> Option<Location> {
        numbering::location(number.into()).or_else(|| self.refuse_device(number))
    }

    #[cold]
    fn refuse_device(self, number: c_int) -> Option<Location> {
        if numbering::policy() == Policy::Mandatory {
            session::stop(numbering::invalid_device(number.into(), self.site));
        }
        let text = format!("`{}` failed: there is no device {number}", self.site.entry_point);
        session::notice(self.site, Message::new(text).at(Trace::of_site(self.site)));
        None
    }

    fn device(self, number: c_int) -> Option<DeviceId> {
        match self.location(number)? {
            Location::Device(device) => Some(device),
            Location::Host => self.refuse("the device number is the host's"),
        }
    }

    fn refuse<T>(self, why: &'static str) -> Option<T> {
        self.run(|_| Err(Error::InvalidArgument(why)))
    }

    fn run<T>(self, work: impl FnOnce(&Runtime) -> Result<T>) -> Option<T> {
        self.offload.routine(self.site, work)
    }
}

/// OpenMP's result for success and failure.
fn status(outcome: Option<()>) -> c_int {
    outcome.map_or(-1, |()| 0)
}
