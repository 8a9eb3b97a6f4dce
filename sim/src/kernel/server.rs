//! The thread that carries out one lane's commands.

use std::ffi::OsStr;
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use offsim_process::call;
use offsim_process::thread::Thread;
use rustix::mm::MapFlags;

use super::placement::Placement;
use super::{faults, loader, teams};
use crate::memory::{PageChange, map_file, seal};
use crate::protocol::{Command, Control, Lane, Outcome, PAYLOAD, descriptor};

/// Kernels keep `private` arrays on the stack. Only the pages that they touch cost memory.
const STACK: usize = 64 << 20;

/// Starts the thread of a lane.
///
/// # Safety
/// `control` stays mapped until the lane has been retired or has died.
pub unsafe fn start_lane(control: &'static Control, lane: usize) -> io::Result<Thread> {
    let run = move || faults::as_lane(control, lane, || serve(control, lane));
    // SAFETY: as this function requires.
    unsafe { Thread::spawn(STACK, Box::new(run)) }
}

fn serve(control: &'static Control, index: usize) {
    let lane = &control.lanes[index];
    let mut staged = Vec::new();
    let mut placement = Placement::default();
    // SAFETY: the identity never changes. If the mask is refused, the inherited one will do.
    unsafe {
        libc::sched_setaffinity(0, size_of::<libc::cpu_set_t>(), &control.identity.get().cpus)
    };
    loop {
        lane.request.wait(lane.reply.rings());
        placement.note_command(lane.request.was_rung_from_here());
        // SAFETY: the request gave this thread the turn, and the host vouches for its commands.
        unsafe {
            let command = lane.command.get();
            if let Command::Retire = command {
                return;
            }
            lane.outcome.set_if_changed(match perform(control, lane, command, &mut staged) {
                Ok(values) => Outcome::Done(values),
                Err(message) => {
                    let message = &message.as_bytes()[..message.len().min(PAYLOAD)];
                    lane.set_payload(message);
                    Outcome::Failed(message.len())
                }
            });
        }
        lane.reply.ring();
    }
}

/// # Safety
/// The caller has the lane's turn, and the command and payload are valid.
unsafe fn perform(
    control: &Control,
    lane: &Lane,
    command: Command,
    staged: &mut Vec<u8>,
) -> Result<[usize; 2], String> {
    // SAFETY: as this function requires; the identity never changes.
    unsafe {
        let identity = &*control.identity.as_ptr();
        match command {
            Command::Run { entry, grid, count, tag } => {
                // The hidden first argument is a launch block that only GPU code reads.
                teams::run_kernel(identity, grid, || call::call(entry, &[0], lane.payload(count)));
                tag.into_iter().for_each(crate::checker::end_kernel);
            }
            Command::ChangePages { count } => {
                let changed =
                    lane.payload(count).iter().try_for_each(|&change| change_pages(change));
                changed.map_err(|error| {
                    format!("the device cannot map its memory (is vm.max_map_count low?): {error}")
                })?;
            }
            Command::Stage { count } => staged.extend(lane.payload::<u8>(count)),
            Command::Load { image_len } => {
                let staged = std::mem::take(staged);
                let (image, paths) = staged.split_at(image_len);
                let paths: Vec<_> = paths
                    .split(|&byte| byte == 0)
                    .map(|path| Path::new(OsStr::from_bytes(path)))
                    .collect();
                return Ok([loader::load(image, identity, &paths)?, 0]);
            }
            Command::Unload { bias } => loader::unload(bias),
            Command::Redirect { bias, count } => {
                loader::add_indirect_functions(bias, lane.payload(count))
            }
            Command::Read { address, count } => {
                lane.set_payload(std::slice::from_raw_parts(address as *const u8, count))
            }
            Command::Write { address, count } => {
                (address as *mut u8).copy_from(lane.payload(count).as_ptr(), count)
            }
            Command::Probe { address } => {
                let mapping =
                    offsim_process::memory::readable_mapping_at(address).unwrap_or_default();
                return Ok([mapping.start, mapping.end]);
            }
            Command::Retire => {}
        }
    }
    Ok([0; 2])
}

/// # Safety
/// This is a device process, and the range is in its reservation.
unsafe fn change_pages(change: PageChange) -> io::Result<()> {
    // SAFETY: as this function requires; such a process never closes the descriptor.
    unsafe {
        match change {
            PageChange::Map { address, len, file_offset, touched } => {
                // One call instead of a fault for each page that the host has filled already.
                let extra = if touched { MapFlags::POPULATE } else { MapFlags::empty() };
                map_file(
                    BorrowedFd::borrow_raw(descriptor::MEMORY),
                    file_offset,
                    address,
                    len,
                    extra,
                )
            }
            PageChange::Seal { address, len } => seal(address, len),
        }
    }
}
