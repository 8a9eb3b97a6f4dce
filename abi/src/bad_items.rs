//! Tells the user of the list items that the decoder refuses or doubts.

use offsim_check::{Finding, Kind, Message, Trace};
use offsim_decode::{Doubt, Error, Flaw, Notice};
use offsim_runtime::{Name, Site};

use crate::session;

fn label(name: Name) -> String {
    name.map_or("a strided section".into(), |name| format!("`{}`", name.expression))
}

/// Ends the process.
pub fn refuse(Error { name, flaw }: Error, site: &'static Site) -> ! {
    let label = label(name);
    let out_of_bounds = |text| Finding::new(Kind::OutOfBounds, text, Trace::here(site)).about(name);
    let why = match flaw {
        Flaw::NegativeLength => session::stop(
            out_of_bounds("a section has a negative length".into())
                .help("a section is written `[first:length]`"),
        ),
        Flaw::OutsideHostMemory => session::stop(out_of_bounds(format!(
            "{label} has a negative length, or runs outside host memory"
        ))),
        Flaw::OverlapsItself => session::stop(out_of_bounds(format!(
            "{label} has a step of 0, or a length beyond its dimension"
        ))),
        Flaw::UnreadableDimensions => "cannot read the compiler's description of it",
        Flaw::UnknownMemberOffset => "clang does not say where in the struct it starts",
        Flaw::AmbiguousStep => {
            "clang's description of an outer dimension with a variable step is ambiguous"
        }
    };
    let help = "update it through a pointer to the array, or one row at a time";
    session::fail(Message::new(format!("{label}: {why}")).at(Trace::here(site)).help(help))
}

pub fn warn(Notice { name, doubt }: Notice, site: &'static Site) {
    let (text, help, place) = match doubt {
        Doubt::StepDropped => (
            "the compiler drops its step, so contiguous elements are updated, on a GPU too",
            "clang 22 keeps a step that is a constant",
            Trace::of_site(site),
        ),
        Doubt::OuterStepsAssumed => (
            "taking the step of its outer dimensions to be 1, as LLVM does",
            "build with -g, which records the steps",
            Trace::here(site),
        ),
        Doubt::SubscriptDropped => (
            "if its leading subscript is into an array, clang drops that, \
             and row 0 is updated, on a GPU too",
            "write the subscript as a section, `[i:1]`",
            Trace::here(site),
        ),
    };
    session::notice(site, Message::new(format!("{}: {text}", label(name))).at(place).help(help));
}
