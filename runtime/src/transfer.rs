//! Copies and fills between any two places.

use std::fmt;

use crate::device::{Access, DeviceError, PointerInfo, Pool, Route, Rows, Stream};
use crate::fill::queue_fill;
use crate::mapping::Transfer;
use crate::rect::{Pair, Rect, RectPlan, row_offsets};
use crate::runtime::DeviceState;
use crate::{
    DeviceAddr, DeviceId, Error, Event, HostAddr, Location, MemoryModel, Operation, Result,
    Runtime, Site,
};

/// The most bytes that a copy between two devices holds on the host at once.
const STAGING_BYTES: usize = 1 << 20;

/// An address, and the place that the program says it is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Pointer {
    Host(HostAddr),
    Device(DeviceId, DeviceAddr),
}

impl Pointer {
    /// `address` in `location`.
    pub fn new(location: Location, address: usize) -> Self {
        match location {
            Location::Host => Self::Host(HostAddr(address)),
            Location::Device(device) => Self::Device(device, DeviceAddr(address)),
        }
    }

    /// The place.
    pub fn location(self) -> Location {
        match self {
            Self::Host(_) => Location::Host,
            Self::Device(device, _) => Location::Device(device),
        }
    }

    /// The address.
    pub fn address(self) -> usize {
        let (Self::Host(HostAddr(address)) | Self::Device(_, DeviceAddr(address))) = self;
        address
    }

    /// So many bytes further on, in the same place.
    pub fn advanced(self, bytes: usize) -> Self {
        Self::new(self.location(), self.address().wrapping_add(bytes))
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x} on {}", self.address(), self.location())
    }
}

fn ends(device: DeviceId, route: Route) -> (Pointer, Pointer) {
    match route {
        Route::Upload { from, to } => (Pointer::Host(from), Pointer::Device(device, to)),
        Route::Download { from, to } => (Pointer::Device(device, from), Pointer::Host(to)),
        Route::Within { from, to } => (Pointer::Device(device, from), Pointer::Device(device, to)),
    }
}

impl Runtime {
    /// `omp_target_memcpy`, with its offsets.
    ///
    /// # Safety
    /// Whatever ordinary host memory the two ranges name is valid, and not otherwise in use.
    pub unsafe fn copy(
        &self,
        from: Pointer,
        to: Pointer,
        offsets: Pair,
        len: usize,
        site: &'static Site,
    ) -> Result<()> {
        if len == 0 {
            return Ok(());
        }
        let (from, to) =
            self.validate_pair(from, to, offsets, Pair { source: len, destination: len })?;
        // SAFETY: as this function requires.
        self.operate(site, Operation::Copy { from, to, len, name: None }, |_| unsafe {
            self.copy_sheets(from, to, Rows::single(len), std::iter::once(Pair::default()), site)
        })?;
        self.emit(site, Event::Copied { from, to, len, name: None, rectangle: None });
        Ok(())
    }

    /// `omp_target_memcpy_rect`.
    ///
    /// # Safety
    /// As for [`Runtime::copy`].
    pub unsafe fn copy_rect(
        &self,
        from: Pointer,
        to: Pointer,
        rect: &Rect<'_>,
        site: &'static Site,
    ) -> Result<()> {
        let Some(plan) = RectPlan::new(rect)? else { return Ok(()) };
        let (from, to) = self.validate_pair(from, to, plan.first, plan.extent)?;
        let (len, rectangle) = (plan.bytes(), Some(&plan));
        // SAFETY: as this function requires.
        self.operate(site, Operation::Copy { from, to, len, name: None }, |_| unsafe {
            self.copy_sheets(from, to, plan.rows, plan.sheets(), site)
        })?;
        self.emit(site, Event::Copied { from, to, len, name: None, rectangle });
        Ok(())
    }

    /// `omp_target_memset`: sets exactly `len` bytes, at any address.
    ///
    /// # Safety
    /// As for [`Runtime::copy`].
    pub unsafe fn fill(
        &self,
        start: Pointer,
        byte: u8,
        len: usize,
        site: &'static Site,
    ) -> Result<()> {
        if len == 0 {
            return Ok(());
        }
        match self.validate_at(start, 0, len, Access::Write)? {
            // SAFETY: as this function requires.
            Pointer::Host(start) => unsafe { start.as_ptr().write_bytes(byte, len) },
            Pointer::Device(device, start) => {
                let (state, span) = (self.state(device)?, start.span(len));
                self.operate(site, Operation::Fill { device, span, byte }, |_| {
                    self.on_stream(state, site, |stream| {
                        state.check(queue_fill(&*state.backend, stream, span, byte))
                    })
                })?;
                self.emit(site, Event::Filled { device, span, byte });
            }
        }
        Ok(())
    }

    /// `omp_target_is_accessible`: whether code that runs in the pointer's place may dereference
    /// all `len` bytes. That says nothing about whether they are mapped.
    pub fn is_accessible(&self, pointer: Pointer, len: usize) -> Result<bool> {
        match self.validate(pointer, len.max(1), Access::Read) {
            Ok(Pointer::Host(start)) => Ok(offsim_process::memory::is_readable(start.0, len)),
            Ok(Pointer::Device(..)) => Ok(true),
            Err(Error::BadRange { .. }) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Checks that a range is memory of its place, and gives the pointer to reach it by: a host
    /// pointer for ordinary host memory, even if a device that can reach that was named.
    #[inline(always)]
    pub(crate) fn validate(&self, pointer: Pointer, len: usize, access: Access) -> Result<Pointer> {
        let bad = || Error::BadRange { pointer, len, access };
        let address = DeviceAddr(pointer.address());
        address.0.checked_add(len).ok_or_else(bad)?;
        let holds = |info| match info {
            PointerInfo::Allocated { span, .. } | PointerInfo::Peer(span) => {
                span.covers(address.span(len))
            }
            _ => false,
        };

        if let Pointer::Device(device, _) = pointer {
            let backend = &self.state(device)?.backend;
            match backend.query_pointer(address) {
                info if holds(info) => return Ok(pointer),
                PointerInfo::Unknown if backend.info().reaches_pageable_memory => {}
                _ => return Err(bad()),
            }
        }
        let on_host = match self.owner_of(address) {
            None => true,
            Some((_, PointerInfo::Allocated { pool: Pool::Device, .. }))
                if self.model == MemoryModel::Discrete =>
            {
                false
            }
            Some((_, info)) => holds(info),
        };
        on_host.then_some(Pointer::Host(HostAddr(address.0))).ok_or_else(bad)
    }

    /// The first device that knows `address`, other than as a peer's, and what it says.
    pub fn owner_of(&self, address: DeviceAddr) -> Option<(DeviceId, PointerInfo)> {
        let mut answers = self.devices().map(|(id, device)| (id, device.query_pointer(address)));
        answers.find(|(_, info)| !matches!(info, PointerInfo::Unknown | PointerInfo::Peer(_)))
    }

    #[inline(always)]
    fn validate_at(
        &self,
        base: Pointer,
        offset: usize,
        len: usize,
        access: Access,
    ) -> Result<Pointer> {
        if base.address() == 0 {
            return Err(Error::InvalidArgument("a pointer is null"));
        }
        // Only the final range must be valid: the base of a section can lie in any other block.
        self.validate(base.advanced(offset), len, access).map_err(|error| match base {
            // If it is not, the block that the program named says more than where it landed.
            Pointer::Device(_, address)
                if matches!(self.owner_of(address), Some((_, PointerInfo::Allocated { .. }))) =>
            {
                Error::BadRange { pointer: base, len: offset.saturating_add(len), access }
            }
            _ => error,
        })
    }

    #[inline(always)]
    fn validate_pair(
        &self,
        from: Pointer,
        to: Pointer,
        offsets: Pair,
        lens: Pair,
    ) -> Result<(Pointer, Pointer)> {
        let to = self.validate_at(to, offsets.destination, lens.destination, Access::Write)?;
        Ok((self.validate_at(from, offsets.source, lens.source, Access::Read)?, to))
    }

    /// Performs the copies of a construct, in order.
    ///
    /// # Safety
    /// Their host ranges are valid, and not otherwise in use.
    pub(crate) unsafe fn transfer_all(
        &self,
        state: &DeviceState,
        transfers: &[Transfer],
        site: &'static Site,
    ) -> Result<()> {
        // SAFETY: as this function requires.
        let perform = |transfers: &[Transfer]| unsafe {
            self.on_stream(state, site, |stream| {
                transfers.iter().try_for_each(|transfer| self.queue(state, stream, transfer))
            })
        };
        if self.is_followed {
            for transfer @ &Transfer { route, len, name } in transfers {
                let ((from, to), alone) = (ends(state.id, route), std::slice::from_ref(transfer));
                self.operate(site, Operation::Copy { from, to, len, name }, |_| perform(alone))?;
            }
        } else if !transfers.is_empty() {
            perform(transfers)?;
        }
        for &Transfer { route, len, name } in transfers {
            let (from, to) = ends(state.id, route);
            self.emit(site, Event::Copied { from, to, len, name, rectangle: None });
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Runtime::transfer_all`], until the stream is done.
    unsafe fn queue(&self, state: &DeviceState, stream: Stream, transfer: &Transfer) -> Result<()> {
        let &Transfer { route, len, .. } = transfer;
        let (from, to) = ends(state.id, route);
        let (host, device, host_access, device_access) = match route {
            Route::Download { .. } => (to, from, Access::Write, Access::Read),
            _ => (from, to, Access::Read, Access::Write),
        };
        self.validate(host, len, host_access)?;
        // SAFETY: as this function requires.
        match unsafe { state.backend.copy(stream, route, len) } {
            // Associated memory can be freed behind the table's back.
            Err(DeviceError::InvalidRange(_)) => {
                Err(Error::BadRange { pointer: device, len, access: device_access })
            }
            queued => state.check(queued),
        }
    }

    /// # Safety
    /// As for [`Runtime::copy`], and both pointers have been validated.
    unsafe fn copy_sheets(
        &self,
        from: Pointer,
        to: Pointer,
        rows: Rows,
        mut sheets: impl Iterator<Item = Pair>,
        site: &'static Site,
    ) -> Result<()> {
        let (device, route) = match (from, to) {
            (Pointer::Host(from), Pointer::Device(device, to)) => {
                (device, Route::Upload { from, to })
            }
            (Pointer::Device(device, from), Pointer::Host(to)) => {
                (device, Route::Download { from, to })
            }
            (Pointer::Device(device, from), Pointer::Device(other, to)) if device == other => {
                (device, Route::Within { from, to })
            }
            _ => {
                let mut staging = Vec::new();
                return sheets.flat_map(|sheet| row_offsets(sheet, rows)).try_for_each(|row| {
                    let (from, to) = (from.advanced(row.source), to.advanced(row.destination));
                    // SAFETY: as this function requires.
                    unsafe { self.copy_through_host(from, to, rows.width, &mut staging, site) }
                });
            }
        };
        let state = self.state(device)?;
        self.on_stream(state, site, |stream| {
            sheets.try_for_each(|sheet| {
                let route = route.advanced(sheet.source, sheet.destination);
                // SAFETY: as this function requires.
                state.check(unsafe {
                    match rows.count {
                        1 => state.backend.copy(stream, route, rows.width),
                        _ => state.backend.copy_rows(stream, route, rows),
                    }
                })
            })
        })
    }

    /// Copies within the host, or from one device to another, whatever their vendors.
    ///
    /// # Safety
    /// As for [`Runtime::copy_sheets`].
    unsafe fn copy_through_host(
        &self,
        from: Pointer,
        to: Pointer,
        len: usize,
        staging: &mut Vec<u8>,
        site: &'static Site,
    ) -> Result<()> {
        let (Pointer::Device(source, from), Pointer::Device(destination, to)) = (from, to) else {
            // SAFETY: both are host ranges that the caller vouches for.
            unsafe { std::ptr::copy(from.address() as *const u8, to.address() as *mut u8, len) };
            return Ok(());
        };
        staging.resize(len.min(STAGING_BYTES), 0);
        let buffer = HostAddr::of(staging.as_mut_ptr());
        for done in (0..len).step_by(STAGING_BYTES) {
            let down = Route::Download { from: from + done, to: buffer };
            let up = Route::Upload { from: buffer, to: to + done };
            for (device, route) in [(source, down), (destination, up)] {
                let state = self.state(device)?;
                let part = STAGING_BYTES.min(len - done);
                self.on_stream(state, site, |stream| {
                    // SAFETY: the buffer holds `part` bytes, and each copy ends
                    // before the next begins.
                    state.check(unsafe { state.backend.copy(stream, route, part) })
                })?;
            }
        }
        Ok(())
    }
}
