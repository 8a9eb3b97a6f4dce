//! Copies and fills, and when their calls return.

use offsim_runtime::device::Rows;
use offsim_runtime::{DeviceAddr, DeviceSpan};

use super::{Cuda, Result, Stream};
use crate::agent::Agents;
use crate::inject::Call;
use crate::memory::{Address, Home};
use crate::transfer::{Copy, End, Fill};
use crate::work::Work;
use crate::{Error, Vendor};

/// `CU_DEVICE_ATTRIBUTE_MAX_PITCH`.
pub const MAX_PITCH: usize = i32::MAX as usize;

/// What a fill repeats: a `u8`, `u16` or `u32`.
#[derive(Clone, Copy, Debug)]
pub struct Element {
    pattern: [u8; 4],
    size: usize,
}

macro_rules! element_from {
    ($($type:ty),*) => {$(
        impl From<$type> for Element {
            fn from(value: $type) -> Self {
                let (bytes, size) = (value.to_ne_bytes(), size_of::<$type>());
                Self { pattern: std::array::from_fn(|index| bytes[index % size]), size }
            }
        }
    )*};
}
element_from!(u8, u16, u32);

/// Which form of a call it is.
#[derive(Clone, Copy)]
enum Form {
    Plain,
    Async(Stream),
}

impl Form {
    fn stream(self) -> Stream {
        match self {
            Self::Plain => Stream::LEGACY,
            Self::Async(stream) => stream,
        }
    }
}

/// When a copy's call returns.
#[derive(PartialEq, Eq)]
enum Returns {
    AtOnce,
    /// Once the stream has drained and the source has been read.
    AfterStaging,
    AfterCompletion,
}

impl Returns {
    fn of(form: Form, from: Home, to: Home) -> Self {
        // Nothing promises that managed memory is waited for, so it counts as a device's.
        let is_host = |home| matches!(home, Home::Pinned | Home::Pageable);
        match form {
            _ if is_host(from) && is_host(to) => Self::AfterCompletion,
            Form::Async(_) => Self::AtOnce,
            Form::Plain if from == Home::Pageable => Self::AfterStaging,
            Form::Plain if is_host(from) || is_host(to) => Self::AfterCompletion,
            Form::Plain => Self::AtOnce,
        }
    }
}

impl Cuda {
    /// `cuMemcpy`, in any direction, on the legacy stream. A copy from pageable memory to a device
    /// has only read its source when it returns, and one between devices has done nothing.
    pub fn memcpy(
        &self,
        to: impl Into<Address>,
        from: impl Into<Address>,
        len: usize,
    ) -> Result<()> {
        self.copy(Form::Plain, to.into(), from.into(), Rows::single(len))
    }

    /// `cuMemcpyAsync`. It reads its source when the stream comes to it, even a pageable one. Only
    /// a copy within the host has landed when it returns.
    pub fn memcpy_async(
        &self,
        to: impl Into<Address>,
        from: impl Into<Address>,
        len: usize,
        stream: Stream,
    ) -> Result<()> {
        self.copy(Form::Async(stream), to.into(), from.into(), Rows::single(len))
    }

    /// `cuMemcpy2D`. It returns as [`Cuda::memcpy`] does.
    pub fn memcpy_2d(
        &self,
        to: impl Into<Address>,
        from: impl Into<Address>,
        rows: Rows,
    ) -> Result<()> {
        self.copy_2d(Form::Plain, to.into(), from.into(), rows)
    }

    /// `cuMemcpy2DAsync`. It returns as [`Cuda::memcpy_async`] does.
    pub fn memcpy_2d_async(
        &self,
        to: impl Into<Address>,
        from: impl Into<Address>,
        rows: Rows,
        stream: Stream,
    ) -> Result<()> {
        self.copy_2d(Form::Async(stream), to.into(), from.into(), rows)
    }

    /// `cuMemsetD8`, `D16` or `D32`, on the legacy stream. It waits only for pinned memory.
    pub fn memset(&self, start: DeviceAddr, value: impl Into<Element>, count: usize) -> Result<()> {
        self.fill(Form::Plain, start, value.into(), count)
    }

    /// `cuMemsetD8Async`, `D16Async` or `D32Async`.
    pub fn memset_async(
        &self,
        start: DeviceAddr,
        value: impl Into<Element>,
        count: usize,
        stream: Stream,
    ) -> Result<()> {
        self.fill(Form::Async(stream), start, value.into(), count)
    }

    fn copy_2d(&self, form: Form, to: Address, from: Address, rows: Rows) -> Result<()> {
        self.enter()?;
        if [rows.source_pitch, rows.destination_pitch]
            .iter()
            .any(|pitch| !(rows.width..=MAX_PITCH).contains(pitch))
        {
            return Err(
                Error::InvalidArgument("a pitch is below the width or above the maximum").into()
            );
        }
        self.copy(form, to, from, rows)
    }

    fn copy(&self, form: Form, to: Address, from: Address, rows: Rows) -> Result<()> {
        let (platform, stream) = (&*self.platform, form.stream());
        self.require_stream(stream)?;
        if rows.width == 0 || rows.count == 0 {
            return Ok(());
        }
        let mut copy = Copy::new(End::anywhere(from), End::anywhere(to), rows);
        let requests = copy.requests()?;
        let [source, destination] = requests.map(|end| platform.check(self.device, end));
        let returns = Returns::of(form, source?, destination?);
        if requests.iter().any(|end| self.is_partly_registered(end.span())) {
            return Err(Error::InvalidArgument("only a part of a range is registered").into());
        }
        if copy.overlaps_itself() {
            return Err(Error::InvalidArgument("the source and the destination overlap").into());
        }
        platform.admit(self.device, Call::Copy)?;
        if returns == Returns::AfterStaging {
            self.stream_synchronize(stream)?;
            platform.stage(&mut copy)?;
        }
        let op = self.queue(stream, Work::Copy(copy))?;
        if returns == Returns::AfterCompletion { self.wait(&[op]) } else { Ok(()) }
    }

    fn is_partly_registered(&self, span: DeviceSpan) -> bool {
        let locks = self.platform.memory.space.locks.read();
        let mut registered =
            locks.iter().filter(|lock| lock.vendor == Vendor::Cuda).map(|lock| lock.alias);
        registered.any(|range| !range.covers(span) && !range.intersection(span).is_empty())
    }

    fn fill(&self, form: Form, start: DeviceAddr, element: Element, count: usize) -> Result<()> {
        self.require_stream(form.stream())?;
        if !start.0.is_multiple_of(element.size) {
            return Err(Error::InvalidArgument("the address is not aligned to the element").into());
        }
        if count == 0 {
            return Ok(());
        }
        let to = End { start: start.into(), agents: Agents::gpu(self.device) };
        let fill = Fill { to, pattern: element.pattern, len: count.saturating_mul(element.size) };
        let home = self.platform.check(self.device, fill.request())?;
        if home == Home::Pageable {
            return Err(Error::InvalidArgument("the memory is pageable").into());
        }
        self.platform.admit(self.device, Call::FillOrLaunch)?;
        let op = self.queue(form.stream(), Work::Fill(fill))?;
        match (form, home) {
            (Form::Plain, Home::Pinned) => self.wait(&[op]),
            _ => Ok(()),
        }
    }
}
