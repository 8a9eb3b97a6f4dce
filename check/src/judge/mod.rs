//! Decides what a runtime's error means for the user's program.

mod access;
pub mod block;
mod free;
mod leak;
mod mapping;
mod provenance;
mod whereabouts;

use offsim_runtime::device::{Access, Damage, DeviceError, Fault, FaultCause};
use offsim_runtime::{
    Block, DeviceAddr, DeviceId, Error, Event, Location, Observer, Region, Runtime, Site,
};
use parking_lot::Mutex;

use self::access::Attempt;
pub use self::access::{Actor, host_data_fault};
use self::whereabouts::{Atlas, Graveyard};
use crate::session::how_to_build;
use crate::{Finding, Kind, Message, Role, Trace};

/// Observes a runtime, to tell the story of memory that is gone.
#[derive(Default)]
pub struct Checker {
    graveyard: Mutex<Graveyard>,
}

/// The operation that went wrong.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    /// Its runtime.
    pub runtime: &'a Runtime,
    /// Its construct or call.
    pub site: &'static Site,
    /// Its target region, if it is one.
    pub region: Option<&'a Region>,
}

/// What an error means.
#[derive(Debug)]
pub enum Judgement {
    /// A bug in the program.
    Bug(Finding),
    /// The call is wrong in a way that OpenMP reports by the routine's result.
    Refused(Message),
    /// A kernel ended the program, as it would have on the host.
    Ended(Message, Ending),
    /// offsim cannot go on.
    Failure(Message),
}

/// How a kernel ended the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Ending {
    Exit(i32),
    Signal(i32),
}

impl Observer for Checker {
    #[inline]
    fn observe(&self, site: &'static Site, event: &Event<'_>) {
        if let Event::Freed(block) = event {
            self.graveyard.lock().bury(**block, site);
        }
    }
}

impl Checker {
    fn atlas<'a>(&'a self, runtime: &'a Runtime, privates: &'a [Block]) -> Atlas<'a> {
        Atlas { runtime, privates, graveyard: &self.graveyard }
    }

    /// Judges the error of the operation that this thread is in.
    pub fn judge(&self, error: &Error, scene: Scene<'_>) -> Judgement {
        let here = || Trace::here(scene.site);
        let atlas = self.atlas(scene.runtime, &[]);
        let refused = || Judgement::Refused(refusal(error, scene.site));
        match error {
            Error::Map(device, error) => Judgement::Bug(mapping::judge(error, *device, here())),
            &Error::BadRange { pointer, len, access } => Judgement::Bug(access::judge(
                &atlas,
                Attempt {
                    actor: Actor::at(scene.site),
                    location: pointer.location(),
                    access,
                    address: DeviceAddr(pointer.address()),
                    len: Some(len),
                    region: None,
                    place: here(),
                },
            )),
            Error::BadFree(pointer) => {
                Judgement::Bug(free::judge(&atlas, *pointer, scene.site, here()))
            }
            Error::Launch(launch) => kernel_fault(
                &self.atlas(scene.runtime, &launch.privates),
                launch.device,
                &launch.fault,
                scene,
            ),
            Error::Device(device, DeviceError::Fault(fault)) => {
                kernel_fault(&atlas, *device, fault, scene)
            }
            Error::Device(device, DeviceError::FaultElsewhere(fault)) => {
                kernel_fault(&atlas, *device, fault, Scene { region: None, ..scene })
            }
            Error::Device(device, DeviceError::OutOfMemory) => Judgement::Bug(
                Finding::new(
                    Kind::OutOfMemory,
                    format!("{device} has no room for what the construct maps"),
                    here(),
                )
                .help(
                    "check the lengths of its sections, which count elements, \
                     and unmap what is no longer needed",
                ),
            ),
            Error::Device(device, failure @ (DeviceError::CopyFailed | DeviceError::Lost)) => {
                let message =
                    format!("{} cannot go on with {device}: {failure}", Actor::at(scene.site));
                Judgement::Bug(Finding::new(Kind::DeviceFailure, message, here()).detail(
                    "constructs and deferred routines have no result by which to fail, \
                     so this ends the program",
                ))
            }
            Error::Device(_, DeviceError::Unsupported(_))
                if matches!(Actor::at(scene.site), Actor::Routine(_)) =>
            {
                refused()
            }
            Error::InvalidArgument(_)
            | Error::NoSuchDevice(_)
            | Error::Device(_, DeviceError::InvalidArgument(_)) => refused(),
            Error::NoImage(_) => {
                Judgement::Failure(Message::new(error.to_string()).at(here()).help(how_to_build()))
            }
            _ => Judgement::Failure(Message::new(error.to_string()).at(here())),
        }
    }

    /// Judges the host's own fault on a device's address. `others` are blocks that the runtime does not list.
    pub fn host_fault(
        &self,
        runtime: &Runtime,
        others: &[Block],
        access: Access,
        address: usize,
        place: Trace,
    ) -> Finding {
        let (actor, address) = (Actor::Host, DeviceAddr(address));
        let attempt = Attempt {
            actor,
            location: Location::Host,
            access,
            address,
            len: None,
            region: None,
            place,
        };
        access::judge(&self.atlas(runtime, others), attempt)
    }

    /// Judges a stray write that came to light at `site`.
    pub fn damage(
        &self,
        runtime: &Runtime,
        others: &[Block],
        damage: Damage,
        site: &'static Site,
    ) -> Finding {
        access::judge_damage(&self.atlas(runtime, others), damage, site)
    }

    /// What the program still has allocated or mapped.
    pub fn leaks(&self, runtime: &Runtime) -> Vec<Finding> {
        leak::find(runtime)
    }
}

/// Says why a routine returns its failure value.
pub fn refusal(error: &Error, site: &'static Site) -> Message {
    Message::new(format!("`{}` failed: {error}", site.entry_point)).at(Trace::here(site))
}

fn kernel_fault(atlas: &Atlas<'_>, device: DeviceId, fault: &Fault, scene: Scene<'_>) -> Judgement {
    let place = Trace::of_fault(&fault.stack).or(Trace::of_site(scene.site));
    let actor = Actor::Kernel(device);
    let plain = |kind, what: &str| Finding::new(kind, format!("{actor} {what}"), place.clone());
    let ended = |what: String, ending| {
        Judgement::Ended(Message::new(format!("{actor} {what}")).at(place.clone()), ending)
    };
    let finding = match fault.cause {
        FaultCause::Unreachable(access, address) => {
            let (location, region) = (Location::Device(device), scene.region);
            access::judge(
                atlas,
                Attempt { actor, location, access, address, len: None, region, place },
            )
        }
        FaultCause::PointerNeverWritten => {
            plain(Kind::UninitializedRead, "follows a pointer that was never written on the device")
                .help("map the data that holds the pointer with `to`, and map what it points to")
        }
        FaultCause::PointerFromFreedMemory => {
            plain(Kind::UseAfterFree, "follows a pointer that it read from freed memory")
        }
        FaultCause::PointerFromOutOfBounds => plain(
            Kind::OutOfBounds,
            "follows a pointer that it read from just outside a block",
        )
        .help("check the index, and that the member or section that holds the pointer is mapped"),
        FaultCause::MalformedAddress => {
            plain(Kind::InvalidAccess, "uses a malformed or misaligned address")
        }
        FaultCause::IllegalAddress => plain(
            Kind::InvalidAccess,
            "uses an address that it cannot reach",
        )
        .detail("the driver does not say which address, or where in the kernel")
        .help("build it with an x86-64 image too, and run it on a simulated device, which does"),
        FaultCause::StackOverflow => plain(Kind::StackOverflow, "overflows its stack")
            .help("bound the recursion, and keep large arrays in mapped memory"),
        FaultCause::Exit(status) => {
            return ended(format!("called exit({status})"), Ending::Exit(status));
        }
        FaultCause::Assertion => {
            return ended("failed an assertion".into(), Ending::Signal(libc::SIGABRT));
        }
        FaultCause::Signal(signal) => return ended(signal_deed(signal), Ending::Signal(signal)),
    };
    Judgement::Bug(match scene.region {
        Some(_) => finding.note(Role::Launched, "in the target region", Trace::of_site(scene.site)),
        None => finding,
    })
}

fn signal_deed(signal: i32) -> String {
    match signal {
        libc::SIGABRT => "aborted".into(),
        libc::SIGFPE => "divided by zero, or overflowed a division".into(),
        libc::SIGILL | libc::SIGTRAP => "hit a trap".into(),
        _ => format!("raised signal {signal}"),
    }
}
