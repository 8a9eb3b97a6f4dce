//! The routines that copy and fill, now or as a deferred task.

use std::ffi::c_int;

use offsim_decode::slice;
use offsim_runtime::Pointer;
use offsim_runtime::rect::{Pair, Placement, Rect};

use super::deferred::defer;
use super::depend_objects::DependObjects;
use super::{Routine, status};
use crate::call::{Call, export};
use crate::libomp::Dependence;

export! {
    omp_target_memcpy => copy;
    omp_target_memcpy_async => copy_async;
    omp_target_memcpy_rect => copy_rect;
    omp_target_memcpy_rect_async => copy_rect_async;
    omp_target_memset => fill;
    omp_target_memset_async => fill_async;
}

/// The answer to a rectangle copy with two null pointers.
const SUPPORTED_DIMENSIONS: c_int = c_int::MAX;

type Objects = *const *const Dependence;

/// A routine's checked arguments. It owns them, as it may run after the call has returned.
enum Transfer {
    Copy {
        from: Pointer,
        to: Pointer,
        offsets: Pair,
        len: usize,
    },
    /// The arrays are in the order of the routine's parameters.
    Rect {
        from: Pointer,
        to: Pointer,
        element_size: usize,
        arrays: [Vec<usize>; 5],
    },
    Fill {
        start: Pointer,
        byte: u8,
        len: usize,
    },
}

impl Routine {
    fn pointer(self, address: usize, device: c_int) -> Option<Pointer> {
        Some(Pointer::new(self.location(device)?, address))
    }
}

// Inlining into the entry points matters for small copies and fills.
impl Transfer {
    #[inline(always)]
    fn copy(
        routine: Routine,
        [to, from]: [usize; 2],
        len: usize,
        offsets: Pair,
        devices: [c_int; 2],
    ) -> Option<Self> {
        let (to, from) = (routine.pointer(to, devices[0])?, routine.pointer(from, devices[1])?);
        if len > 0 && (to.address() == 0 || from.address() == 0) {
            return routine.refuse("a pointer is null");
        }
        Some(Self::Copy { from, to, offsets, len })
    }

    /// # Safety
    /// Each array is null or has `rank` elements.
    unsafe fn rect(
        routine: Routine,
        [to, from]: [usize; 2],
        element_size: usize,
        rank: c_int,
        arrays: [*const usize; 5],
        devices: [c_int; 2],
    ) -> Option<Self> {
        if to == 0 || from == 0 || arrays.contains(&std::ptr::null()) {
            return routine.refuse("a pointer is null");
        }
        if rank < 1 || element_size == 0 {
            return routine.refuse("a rectangle needs a dimension and an element size");
        }
        // SAFETY: as this function requires.
        let arrays = arrays.map(|array| unsafe { slice(array, rank as usize) }.to_vec());
        Some(Self::Rect {
            to: routine.pointer(to, devices[0])?,
            from: routine.pointer(from, devices[1])?,
            element_size,
            arrays,
        })
    }

    #[inline(always)]
    fn fill(
        routine: Routine,
        start: usize,
        value: c_int,
        len: usize,
        device: c_int,
    ) -> Option<Self> {
        // Only the low byte counts, as for `memset`.
        Some(Self::Fill { start: routine.pointer(start, device)?, byte: value as u8, len })
    }

    /// # Safety
    /// The host ranges are the program's to read and write. Missing ones are caught as a fault.
    #[inline(always)]
    unsafe fn perform(self, routine: Routine) -> Option<()> {
        let site = routine.site;
        // SAFETY: as this function requires.
        routine.run(|runtime| unsafe {
            match self {
                Self::Copy { from, to, offsets, len } => runtime.copy(from, to, offsets, len, site),
                Self::Fill { start, byte, len } => runtime.fill(start, byte, len, site),
                Self::Rect { from, to, element_size, arrays } => {
                    let [volume, to_offsets, from_offsets, to_dimensions, from_dimensions] =
                        &arrays;
                    let source = Placement { offsets: from_offsets, dimensions: from_dimensions };
                    let destination = Placement { offsets: to_offsets, dimensions: to_dimensions };
                    runtime.copy_rect(
                        from,
                        to,
                        &Rect { element_size, volume, source, destination },
                        site,
                    )
                }
            }
        })
    }

    /// # Safety
    /// As for [`Transfer::perform`] when the task runs, and as for [`defer`].
    unsafe fn defer(self, routine: Routine, count: c_int, objects: Objects) -> Option<()> {
        // SAFETY: as this function requires. The task's failure has been reported already.
        unsafe {
            defer(
                routine,
                DependObjects { count, objects },
                Box::new(move || _ = self.perform(routine)),
            )
        }
    }
}

unsafe extern "C" fn copy(
    call: Call,
    to: usize,
    from: usize,
    len: usize,
    destination: usize,
    source: usize,
    to_device: c_int,
    from_device: c_int,
) -> c_int {
    let routine = Routine::new(call);
    let transfer = Transfer::copy(
        routine,
        [to, from],
        len,
        Pair { source, destination },
        [to_device, from_device],
    );
    // SAFETY: the program's own arguments.
    status(transfer.and_then(|transfer| unsafe { transfer.perform(routine) }))
}

unsafe extern "C" fn copy_async(
    call: Call,
    to: usize,
    from: usize,
    len: usize,
    destination: usize,
    source: usize,
    to_device: c_int,
    from_device: c_int,
    count: c_int,
    objects: Objects,
) -> c_int {
    let routine = Routine::new(call);
    let transfer = Transfer::copy(
        routine,
        [to, from],
        len,
        Pair { source, destination },
        [to_device, from_device],
    );
    // SAFETY: the program's own arguments.
    status(transfer.and_then(|transfer| unsafe { transfer.defer(routine, count, objects) }))
}

unsafe extern "C" fn copy_rect(
    call: Call,
    to: usize,
    from: usize,
    element_size: usize,
    rank: c_int,
    volume: *const usize,
    to_offsets: *const usize,
    from_offsets: *const usize,
    to_dimensions: *const usize,
    from_dimensions: *const usize,
    to_device: c_int,
    from_device: c_int,
) -> c_int {
    if to == 0 && from == 0 {
        return SUPPORTED_DIMENSIONS;
    }
    let (routine, arrays) =
        (Routine::new(call), [volume, to_offsets, from_offsets, to_dimensions, from_dimensions]);
    // SAFETY: the program's own arguments.
    status(unsafe {
        Transfer::rect(routine, [to, from], element_size, rank, arrays, [to_device, from_device])
            .and_then(|transfer| transfer.perform(routine))
    })
}

unsafe extern "C" fn copy_rect_async(
    call: Call,
    to: usize,
    from: usize,
    element_size: usize,
    rank: c_int,
    volume: *const usize,
    to_offsets: *const usize,
    from_offsets: *const usize,
    to_dimensions: *const usize,
    from_dimensions: *const usize,
    to_device: c_int,
    from_device: c_int,
    count: c_int,
    objects: Objects,
) -> c_int {
    if to == 0 && from == 0 {
        return SUPPORTED_DIMENSIONS;
    }
    let (routine, arrays) =
        (Routine::new(call), [volume, to_offsets, from_offsets, to_dimensions, from_dimensions]);
    // SAFETY: the program's own arguments.
    status(unsafe {
        Transfer::rect(routine, [to, from], element_size, rank, arrays, [to_device, from_device])
            .and_then(|transfer| transfer.defer(routine, count, objects))
    })
}

unsafe extern "C" fn fill(
    call: Call,
    start: usize,
    value: c_int,
    len: usize,
    device: c_int,
) -> usize {
    let routine = Routine::new(call);
    let transfer = Transfer::fill(routine, start, value, len, device);
    // SAFETY: the program's own arguments.
    transfer.and_then(|transfer| unsafe { transfer.perform(routine) }).map_or(0, |()| start)
}

unsafe extern "C" fn fill_async(
    call: Call,
    start: usize,
    value: c_int,
    len: usize,
    device: c_int,
    count: c_int,
    objects: Objects,
) -> usize {
    let routine = Routine::new(call);
    let transfer = Transfer::fill(routine, start, value, len, device);
    // SAFETY: the program's own arguments.
    transfer
        .and_then(|transfer| unsafe { transfer.defer(routine, count, objects) })
        .map_or(0, |()| start)
}
