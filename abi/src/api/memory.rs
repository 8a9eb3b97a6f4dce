//! The routines that allocate, lock, associate and ask about memory.

use std::ffi::c_int;

use offsim_runtime::device::Pool;
use offsim_runtime::{DeviceAddr, Error, HostAddr, Location, Pointer};

use super::{Routine, status};
use crate::call::{Call, export};

export! {
    omp_target_alloc, llvm_omp_target_alloc_device => allocate::<DEVICE>;
    llvm_omp_target_alloc_host => allocate::<PINNED>;
    llvm_omp_target_alloc_shared => allocate::<MANAGED>;
    omp_target_free => free::<DEVICE>;
    llvm_omp_target_free_host => free::<PINNED>;
    llvm_omp_target_free_shared => free::<MANAGED>;
    llvm_omp_target_free_device => free_on_its_device;
    llvm_omp_target_lock_mem => lock;
    llvm_omp_target_unlock_mem => unlock;
    llvm_omp_target_dynamic_shared_alloc => team_memory;
    omp_target_associate_ptr => associate;
    omp_target_disassociate_ptr => disassociate;
    omp_target_is_present => is_present;
    omp_get_mapped_ptr => mapped_pointer;
    omp_target_is_accessible => is_accessible;
}

// A const parameter cannot be an enum yet.
const POOLS: [Pool; 3] = [Pool::Device, Pool::Pinned, Pool::Managed];
const DEVICE: usize = 0;
const PINNED: usize = 1;
const MANAGED: usize = 2;

extern "C" fn allocate<const POOL: usize>(call: Call, size: usize, device: c_int) -> usize {
    let routine = Routine::new(call);
    let address =
        routine.location(device).filter(|_| size > 0).and_then(|location| match location {
            // SAFETY: it has no preconditions.
            Location::Host => Some(unsafe { libc::malloc(size) } as usize),
            Location::Device(device) => Some(
                routine.run(|runtime| runtime.allocate(device, POOLS[POOL], size, routine.site))?.0,
            ),
        });
    address.unwrap_or(0)
}

unsafe extern "C" fn free<const POOL: usize>(call: Call, address: DeviceAddr, device: c_int) {
    if address.is_null() {
        return;
    }
    let routine = Routine::new(call);
    match routine.location(device) {
        Some(Location::Device(device)) => {
            _ = routine.run(|runtime| runtime.free(device, POOLS[POOL], address, routine.site))
        }
        Some(Location::Host) if routine.offload.runtime.owner_of(address).is_some() => {
            routine.run::<()>(|_| Err(Error::BadFree(Pointer::Host(HostAddr(address.0)))));
        }
        // SAFETY: the program says that `allocate` gave it for the host.
        Some(Location::Host) => unsafe { libc::free(address.0 as *mut _) },
        None => {}
    }
}

/// `omp_free` has no device number, so libomp passes whichever is the default by then.
unsafe extern "C" fn free_on_its_device(call: Call, address: DeviceAddr, device: c_int) {
    let owner = Routine::new(call).offload.runtime.owner_of(address);
    // SAFETY: the program's own arguments.
    unsafe { free::<DEVICE>(call, address, owner.map_or(device, |(owner, _)| owner.0 as c_int)) }
}

/// libomp also calls this, inside kernels too, for an allocator with the `pinned` trait.
extern "C" fn lock(call: Call, address: HostAddr, size: usize, device: c_int) -> usize {
    if offsim_sim::is_device_process() {
        return address.0;
    }
    let routine = Routine::new(call);
    let locked = routine.location(device).and_then(|location| match location {
        Location::Host => Some(address.0),
        Location::Device(device) => {
            Some(routine.run(|runtime| runtime.lock(device, address.span(size)))?.0)
        }
    });
    locked.unwrap_or(0)
}

extern "C" fn unlock(call: Call, address: HostAddr, device: c_int) {
    if offsim_sim::is_device_process() {
        return;
    }
    let routine = Routine::new(call);
    if let Some(Location::Device(device)) = routine.location(device) {
        routine.run(|runtime| runtime.unlock(device, address));
    }
}

/// The host has no team memory, and a kernel's is not modelled.
extern "C" fn team_memory(call: Call) -> usize {
    offsim_sim::refuse_in_kernel(|| format!("`{}`", call.name()));
    0
}

extern "C" fn associate(
    call: Call,
    host: HostAddr,
    storage: DeviceAddr,
    size: usize,
    offset: usize,
    device: c_int,
) -> c_int {
    let routine = Routine::new(call);
    let storage = if storage.is_null() { storage } else { storage + offset };
    status(routine.device(device).and_then(|device| {
        routine.run(|runtime| runtime.associate(device, host.span(size), storage, routine.site))
    }))
}

extern "C" fn disassociate(call: Call, host: HostAddr, device: c_int) -> c_int {
    let routine = Routine::new(call);
    status(
        routine.device(device).and_then(|device| {
            routine.run(|runtime| runtime.disassociate(device, host, routine.site))
        }),
    )
}

extern "C" fn mapped_pointer(call: Call, address: HostAddr, device: c_int) -> usize {
    let routine = Routine::new(call);
    let mapped = routine.location(device).and_then(|location| match location {
        Location::Host => Some(address.0),
        Location::Device(device) => {
            Some(routine.run(|runtime| runtime.mapped_address(device, address))??.0)
        }
    });
    mapped.unwrap_or(0)
}

extern "C" fn is_present(call: Call, address: HostAddr, device: c_int) -> c_int {
    let routine = Routine::new(call);
    let answer = routine.location(device).and_then(|location| match location {
        Location::Host => Some(!address.is_null()),
        Location::Device(device) => routine.run(|runtime| runtime.is_present(device, address)),
    });
    (answer == Some(true)).into()
}

extern "C" fn is_accessible(call: Call, address: usize, size: usize, device: c_int) -> c_int {
    let routine = Routine::new(call);
    let answer = routine.location(device).and_then(|location| {
        routine.run(|runtime| runtime.is_accessible(Pointer::new(location, address), size))
    });
    (answer == Some(true)).into()
}
