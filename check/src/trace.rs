//! Places in a program, before their symbols are looked up.

use std::ffi::OsString;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use offsim_process::stack::Stack;
use offsim_runtime::{CodeAddress, CodeObject, Site};
use serde::{Deserialize, Serialize};

/// Candidates for a place, best first. A report shows the first that is the user's own code.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    /// The candidates.
    pub frames: Vec<Frame>,
}

/// One candidate of a [`Trace`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Frame {
    /// A directive.
    Source { file: String, function: String, line: u32, column: u32 },
    /// The instruction that faulted.
    Instruction(Code),
    /// A call, which led to this entry point of ours or else to the frame before.
    Call(Code, Option<String>),
}

/// An address in an object, as that was linked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Code {
    /// An absolute path, or the name of a device image in the session's folder.
    pub file: OsString,
    pub offset: u64,
    /// The device image, which the journal stores under that name.
    #[serde(skip)]
    pub image: Option<Arc<[u8]>>,
}

impl From<&CodeAddress> for Code {
    fn from(address: &CodeAddress) -> Self {
        let (file, image) = match &address.object {
            CodeObject::File(path) => (path.into(), None),
            CodeObject::Image(bytes) => {
                let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(bytes);
                (format!("image-{hash:016x}").into(), Some(Arc::clone(bytes)))
            }
        };
        Self { file, offset: address.offset as u64, image }
    }
}

impl Trace {
    /// A construct or call.
    pub fn of_site(site: &Site) -> Self {
        let source = site.source.iter().map(|source| Frame::Source {
            file: source.file.clone(),
            function: source.function.clone(),
            line: source.line,
            column: source.column,
        });
        let call = site
            .caller
            .iter()
            .map(|caller| Frame::Call(caller.into(), Some(site.entry_point.into())));
        Self { frames: source.chain(call).collect() }
    }

    /// The stack of a fault.
    pub fn of_fault(stack: &[CodeAddress]) -> Self {
        let frames = stack.iter().enumerate().map(|(depth, address)| match depth {
            0 => Frame::Instruction(address.into()),
            _ => Frame::Call(address.into(), None),
        });
        Self { frames: frames.collect() }
    }

    /// A stack that was captured in this process.
    pub fn of_stack(stack: &Stack) -> Self {
        let frames =
            stack.frames().iter().filter_map(|&address| CodeAddress::in_this_process(address));
        Self::of_fault(&frames.collect::<Vec<_>>())
    }

    /// The construct or call that this thread is in, then its callers, for when it lies in a
    /// system header.
    pub fn here(site: &Site) -> Self {
        Self::of_site(site).or(Self::of_stack(&Stack::capture()))
    }

    /// Adds worse candidates.
    pub fn or(mut self, fallback: Self) -> Self {
        self.frames.extend(fallback.frames);
        self
    }

    pub(crate) fn code(&self) -> impl Iterator<Item = &Code> {
        self.frames.iter().filter_map(|frame| match frame {
            Frame::Instruction(code) | Frame::Call(code, _) => Some(code),
            Frame::Source { .. } => None,
        })
    }
}
