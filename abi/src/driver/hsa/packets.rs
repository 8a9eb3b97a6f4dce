//! Checks a packet, and a dispatch's arguments against its kernel's metadata.

use std::collections::BTreeSet;

use offsim_gpu::hsa::*;
use offsim_gpu::image::Kernel;
use offsim_runtime::Site;
use offsim_sim::hsa::{Header, Queue, Scope, Signal};
use offsim_sim::{Dispatch, Error, Grain};
use parking_lot::Mutex;

use super::agents::{GROUP_BYTES, WAVEFRONT_SIZE};
use super::executables::{KERNARG_ALIGNMENT, kernel_object};
use super::signals::signal;
use crate::driver::launch::{Flaw, Function, Launch, invalid, require, value_of};
use crate::driver::module::Module;

const HEAP_BYTES: usize = 128 << 10;

/// Hands a packet to the model. A bad one stops its GPU when its turn comes.
pub fn submit(queue: &Queue, gpu: usize, packet: Packet, site: &'static Site) {
    // SAFETY: all three are 64 bytes of integers.
    let (dispatch, barrier) = unsafe {
        (
            std::mem::transmute::<Packet, DispatchPacket>(packet),
            std::mem::transmute::<Packet, BarrierPacket>(packet),
        )
    };
    // Every kind of packet has it in the same place.
    let completion = optional_signal(dispatch.completion_signal);
    let (header, kind) = (header(packet[0]), packet[0] & 0xff);
    let add = |header, work: Dispatch| {
        // SAFETY: a twin has the parameters of its kernel, which the program vouches for. An error is
        // that of a GPU which has stopped.
        let _ = unsafe {
            queue.dispatch_twin(header, completion.as_ref().ok().and_then(Option::as_ref), work)
        };
    };
    let submitted = header.and_then(|header| match (kind, completion.clone()?) {
        (HSA_PACKET_TYPE_KERNEL_DISPATCH, _) => {
            let function =
                kernel_object(dispatch.kernel_object).filter(|it| it.module.device == gpu);
            let function =
                function.ok_or("its kernel object is none of a frozen executable of this GPU")?;
            add(header, prepare(function, dispatch, site));
            Ok(())
        }
        (HSA_PACKET_TYPE_BARRIER_AND | HSA_PACKET_TYPE_BARRIER_OR, completion) => {
            let signals = barrier
                .dep_signal
                .map(optional_signal)
                .into_iter()
                .filter_map(Result::transpose)
                .collect::<Result<Vec<_>, _>>()?;
            if header.barrier {
                queue.wait_for_earlier();
            }
            let add = if kind == HSA_PACKET_TYPE_BARRIER_AND {
                Queue::barrier_and
            } else {
                Queue::barrier_or
            };
            match add(queue, &Vec::from_iter(&signals), completion.as_ref()).map_err(|it| it.cause)
            {
                Err(Error::InvalidArgument(why)) => Err(why.into()),
                _ => Ok(()),
            }
        }
        _ => Err(format!("its type is {kind}, and a GPU takes only dispatches and barriers")),
    });
    if let Err(flaw) = submitted {
        add(Header::UNORDERED, Box::new(move || Err(invalid(None, flaw, site))));
    }
}

fn optional_signal(handle: Handle) -> Result<Option<Signal>, Flaw> {
    (handle != 0)
        .then(|| signal(handle).map_err(|_| "one of its signals does not exist".into()))
        .transpose()
}

fn header(word: u32) -> Result<Header, Flaw> {
    let scope = |shift: u32| match word >> shift & 3 {
        HSA_FENCE_SCOPE_NONE => Ok(Scope::None),
        HSA_FENCE_SCOPE_AGENT => Ok(Scope::Agent),
        HSA_FENCE_SCOPE_SYSTEM => Ok(Scope::System),
        _ => Err("a fence has an unknown scope"),
    };
    Ok(Header {
        barrier: word >> HSA_PACKET_HEADER_BARRIER & 1 != 0,
        acquire: scope(HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE)?,
        release: scope(HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE)?,
    })
}

/// The arguments are read only when the kernel's turn has come, as a GPU does.
fn prepare(function: Function, packet: DispatchPacket, site: &'static Site) -> Dispatch {
    let stand_in = check_packet(&function, &packet)
        .map_err(|flaw| invalid(Some(&function.kernel().name), flaw, site));
    let stand_in = stand_in.and_then(|()| function.stand_in(site));
    Box::new(move || {
        let stand_in = stand_in?;
        let read = require(kernel_object(packet.kernel_object).is_some(), || {
            "its executable was destroyed before it ran".into()
        })
        .and_then(|()| read_arguments(&function.module, function.kernel(), &packet));
        let (arguments, remarks) =
            read.map_err(|flaw| invalid(Some(&function.kernel().name), flaw, site))?;
        let (grid, threads) = extents(&packet);
        let blocks = std::array::from_fn(|axis| grid[axis].div_ceil(threads[axis]));
        Launch {
            function,
            stand_in,
            blocks,
            threads,
            warp_size: WAVEFRONT_SIZE,
            arguments,
            remarks,
        }
        .twin(site)
    })
}

/// Of the grid and of a group, in threads.
fn extents(it: &DispatchPacket) -> ([u32; 3], [u32; 3]) {
    (
        [it.grid_size_x, it.grid_size_y, it.grid_size_z],
        [it.workgroup_size_x, it.workgroup_size_y, it.workgroup_size_z].map(u32::from),
    )
}

fn check_packet(function: &Function, packet: &DispatchPacket) -> Result<(), Flaw> {
    let (kernel, (grid, group), dimensions) =
        (function.kernel(), extents(packet), usize::from(packet.setup));
    require((1..=3).contains(&dimensions), || {
        format!("its setup is {dimensions}, and not 1, 2 or 3 dimensions")
    })?;
    require(packet.reserved0 == 0 && packet.reserved2 == 0, || "a reserved field is not 0".into())?;
    for (axis, name) in ["x", "y", "z"].into_iter().enumerate() {
        require(grid[axis] > 0 && group[axis] > 0, || {
            format!("its grid or group has no thread along {name}")
        })?;
        require(axis < dimensions || [grid[axis], group[axis]] == [1; 2], || {
            format!("it does not use {name}, whose sizes are not 1")
        })?;
    }
    let threads: u64 = group.into_iter().map(u64::from).product();
    let most = function.max_threads();
    require(threads <= most.into(), || {
        format!("a group has {threads} threads, and the kernel allows {most}")
    })?;
    let (given, least) = (packet.group_segment_size, kernel.group_bytes);
    require((least..=GROUP_BYTES).contains(&given), || {
        format!("its group segment has {given} bytes, and not {least} to {GROUP_BYTES}")
    })?;
    let (given, least) =
        (packet.private_segment_size, kernel.private_bytes.max(kernel.has_dynamic_stack.into()));
    require(given >= least, || {
        format!("its private segment has {given} bytes, which is too few for the kernel's stack")
    })?;
    require(packet.kernarg_address.is_multiple_of(KERNARG_ALIGNMENT as usize), || {
        "its arguments are not aligned to 16 bytes".into()
    })
}

/// Gives them, with remarks for the log.
fn read_arguments(
    module: &Module,
    kernel: &Kernel,
    packet: &DispatchPacket,
) -> Result<(Vec<u8>, Vec<String>), Flaw> {
    let (simulator, len, (grid, group)) =
        (module.simulator, kernel.argument_bytes, extents(packet));
    let bytes =
        simulator.platform.peek(module.device, simulator.named(packet.kernarg_address, len), len);
    let (bytes, mut remarks) =
        (bytes.map_err(|why| format!("for its arguments, {why}"))?, Vec::new());
    let used_dimensions = grid.iter().rposition(|&it| it > 1).unwrap_or(0) as u32 + 1;
    for (name, range) in &kernel.implicit {
        let value = value_of(&bytes[range.clone()]);
        let axis = ["_x", "_y", "_z"]
            .iter()
            .enumerate()
            .find_map(|(axis, end)| Some((name.strip_suffix(end)?, axis)));
        let (least, most) = match axis.unwrap_or((name, 0)) {
            ("block_count", axis) => (grid[axis] / group[axis], grid[axis] / group[axis]),
            ("group_size", axis) => (group[axis], group[axis]),
            ("remainder", axis) => (grid[axis] % group[axis], grid[axis] % group[axis]),
            ("grid_dims", _) => (used_dimensions, packet.setup.into()),
            ("heap_v1", _) if value != 0 => {
                check_heap(module, value)?;
                remarks.push("a heap".into());
                continue;
            }
            _ => continue,
        };
        let is_right = (least as usize..=most as usize).contains(&value);
        require(is_right, || {
            format!("its implicit argument `{name}` is {value}, and the packet says {most}")
        })?;
    }
    Ok((bytes, remarks))
}

/// No kernel uses it here, so it stays as the program made it.
fn check_heap(module: &Module, start: usize) -> Result<(), Flaw> {
    static CHECKED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());
    let (platform, address) =
        (&module.simulator.platform, module.simulator.named(start, HEAP_BYTES));
    let unreachable = |why| format!("for its heap, {why}");
    let grain = platform.require_reach(module.device, address, HEAP_BYTES).map_err(unreachable)?;
    require(grain == Grain::Coarse, || "its heap is not coarse-grained".into())?;
    let is_new = CHECKED.lock().insert(start);
    let is_zeroed = !is_new
        || platform
            .peek(module.device, address, HEAP_BYTES)
            .map_err(unreachable)?
            .iter()
            .all(|&byte| byte == 0);
    require(is_zeroed, || "its heap is not zeroed".into())
}
