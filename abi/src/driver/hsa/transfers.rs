//! Fills and copies.

use offsim_gpu::hsa::{Dim3, Handle, PitchedPointer, hsaDeviceToDevice, hsaHostToDevice};
use offsim_runtime::device::Rows;
use offsim_sim::hsa::{Place, Result, Signal};
use offsim_sim::{Agent, Error};

use super::agents::agent;
use super::signals::signal;
use super::{finish, hsa, invalid, simulator};
use crate::driver::{driver_calls, list};

/// # Safety
/// The list is null or has so many elements.
unsafe fn dependencies(handles: *const Handle, count: u32) -> Result<Vec<Signal>> {
    if count == 0 && !handles.is_null() {
        return invalid("an empty list of dependencies must be null");
    }
    // SAFETY: as this function requires.
    unsafe { list(handles, count as usize) }?.iter().map(|&handle| signal(handle)).collect()
}

driver_calls! {
    fn hsa_amd_memory_fill(start: usize, value: u32, count: usize) {
        hsa()?.memory_fill(simulator()?.named(start, count.saturating_mul(size_of::<u32>())), value, count)
    }

    fn hsa_memory_copy(to: usize, from: usize, len: usize) {
        let simulator = simulator()?;
        hsa()?.memory_copy(simulator.named(to, len), simulator.named(from, len), len)
    }

    fn hsa_amd_memory_async_copy(to: usize, to_agent: Handle, from: usize, from_agent: Handle, len: usize, count: u32, after: *const Handle, done: Handle) {
        // By the header the host would need access to both ends too. ROCr lets the GPU do it all, and
        // programs rely on that.
        let (to_agent, from_agent) = match (agent(to_agent)?, agent(from_agent)?) {
            (Agent::Host, gpu) | (gpu, Agent::Host) => (gpu, gpu),
            both => both,
        };
        let place = |address, agent| simulator().map(|it| Place::new(it.named(address, len), agent));
        // SAFETY: the program says that there are so many.
        let after = unsafe { dependencies(after, count) }?;
        hsa()?.memory_async_copy(place(to, to_agent)?, place(from, from_agent)?, len, &Vec::from_iter(&after), &signal(done)?)
    }

    fn hsa_amd_memory_async_copy_rect(
        to: Option<&PitchedPointer>,
        to_offset: Option<&Dim3>,
        from: Option<&PitchedPointer>,
        from_offset: Option<&Dim3>,
        range: Option<&Dim3>,
        handle: Handle,
        direction: u32,
        count: u32,
        after: *const Handle,
        done: Handle,
    ) {
        let (Some(to), Some(from), Some(range)) = (to.zip(to_offset), from.zip(from_offset), range) else { return invalid("a pointer is null") };
        if !(hsaHostToDevice..=hsaDeviceToDevice).contains(&direction) {
            return invalid("the direction is unknown, or from host to host");
        } else if range.z > 1 {
            return Err(Error::Unsupported("a rectangle of several layers").into());
        }
        let rows = Rows { width: range.x as usize, count: (range.y * range.z) as usize, source_pitch: from.0.pitch, destination_pitch: to.0.pitch };
        let start = |(&PitchedPointer { base, pitch, slice }, &Dim3 { x, y, z }): (&PitchedPointer, &Dim3)| {
            let [x, y, z] = [x, y, z].map(|it| it as usize);
            if x + rows.width > pitch || [base, slice].iter().any(|it| !it.is_multiple_of(size_of::<u32>())) {
                return invalid("a row sticks out of its pitch, or a base or slice is not a multiple of 4");
            }
            let start = base.saturating_add(z.saturating_mul(slice)).saturating_add(y.saturating_mul(pitch));
            Ok((simulator()?.named(start, pitch.saturating_mul(rows.count.saturating_sub(1)).saturating_add(x + rows.width)), x))
        };
        // SAFETY: the program says that there are so many.
        let after = unsafe { dependencies(after, count) }?;
        hsa()?.memory_async_copy_rect_at(start(to)?, start(from)?, rows, agent(handle)?, &Vec::from_iter(&after), &signal(done)?)
    }
}
