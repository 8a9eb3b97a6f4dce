//! What an operation gives.

use crate::Section;

/// What an operation gives, or must give.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// It succeeded.
    Done,
    /// It failed and said so, perhaps with a reason.
    Refused(String),
    /// A kernel faulted.
    Fault,
    /// Yes or no.
    Truth(bool),
    /// `None` for each byte that may be anything.
    Bytes(Vec<Option<u8>>),
    /// Where a pointer points, seen from another place. `None` if that is far away.
    Offset(Option<isize>),
    /// Mappings, by buffer and offset.
    Table(Vec<TableRow>),
    /// A number of allocations.
    Count(usize),
    /// The device was asked for a fill that is not of whole, aligned words. Never right.
    MisalignedFill,
    /// The subject crashed, or broke in this other way. Never right.
    Broke(String),
    /// The subject did not answer in time. Never right.
    Hung,
}

/// One mapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TableRow {
    /// Its host side.
    pub section: Section,
    /// Its reference count; `None` if that is infinite.
    pub references: Option<u32>,
    /// Its references by `ompx_hold`.
    pub holds: u32,
}

impl Answer {
    /// Whether `given` is right, where this is expected.
    pub fn allows(&self, given: &Self) -> bool {
        match (self, given) {
            (Self::Refused(_), Self::Refused(_)) => true,
            (Self::Bytes(expected), Self::Bytes(given)) => {
                expected.len() == given.len() && first_wrong_byte(expected, given).is_none()
            }
            _ => self == given,
        }
    }

    /// The index of the first byte of `given` that is not as this expects.
    pub fn first_wrong_byte(&self, given: &Self) -> Option<usize> {
        let (Self::Bytes(expected), Self::Bytes(given)) = (self, given) else { return None };
        first_wrong_byte(expected, given)
    }

    /// `given` without the parts that this leaves open, which differ from run to run.
    pub fn mask(&self, given: Self) -> Self {
        match (self, given) {
            (Self::Refused(_), Self::Refused(_)) => self.clone(),
            (Self::Bytes(expected), Self::Bytes(mut given)) => {
                given.iter_mut().zip(expected).for_each(|(byte, known)| *byte = known.and(*byte));
                Self::Bytes(given)
            }
            (_, given) => given,
        }
    }
}

fn first_wrong_byte(expected: &[Option<u8>], given: &[Option<u8>]) -> Option<usize> {
    expected.iter().zip(given).position(|(expected, given)| expected.is_some() && expected != given)
}
