//! Contexts, each thread's stack of them, and peers.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering;

use offsim_gpu::cuda::Handle;
use offsim_sim::cuda::{Code, Cuda, Result};
use parking_lot::Mutex;

use super::devices::device;
use super::{all_contexts, finish, refused, require_flags, retained, simulator};
use crate::driver::table::Table;
use crate::driver::{Out, driver_calls};

const FIRST_CONTEXT: Handle = 0x100;
/// The stack size, the size of `printf`'s buffer and that of the heap, as a new context has them.
const LIMITS: [usize; 3] = [1 << 10, 1 << 20, 8 << 20];

/// Those that are not primary, with their devices. Each is another handle on its device's one context.
static CREATED: Table<usize> = Table::new();
static CHANGED_LIMITS: Mutex<BTreeMap<(usize, u32), usize>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// Without a destructor, as exit handlers make calls after the main thread's have run.
    static STACK: RefCell<ManuallyDrop<Vec<Handle>>> = const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

pub fn handle_of(device: usize) -> Handle {
    FIRST_CONTEXT + size_of::<Handle>() * device
}

pub fn context(handle: Handle) -> Result<&'static Cuda> {
    match (0..all_contexts()?.len())
        .find(|&device| handle_of(device) == handle)
        .or_else(|| CREATED.get(handle))
    {
        Some(device) => retained(device),
        None => refused(Code::InvalidContext, "no context is current, or it is no context"),
    }
}

fn top() -> Handle {
    STACK.with_borrow(|stack| stack.last().copied().unwrap_or(0))
}

pub fn current() -> Result<&'static Cuda> {
    context(top())
}

/// Null stands for the current one.
fn named(handle: Handle) -> Result<&'static Cuda> {
    context(if handle == 0 { top() } else { handle })
}

fn limit(which: u32) -> Result<usize> {
    let changed = CHANGED_LIMITS.lock().get(&(current()?.device(), which)).copied();
    changed
        .or(LIMITS.get(which as usize).copied())
        .map_or(refused(Code::UnsupportedLimit, "that limit is not modelled"), Ok)
}

fn retain(number: c_int) -> Result<usize> {
    let device = device(number)?.device();
    all_contexts().map(|all| all[device].1.fetch_add(1, Ordering::AcqRel)).map(|_| device)
}

fn release(device: usize) -> Result<()> {
    let released =
        all_contexts()?[device]
            .1
            .fetch_update(Ordering::AcqRel, Ordering::Acquire, |count| count.checked_sub(1));
    released
        .map_or(refused(Code::InvalidContext, "the primary context is not retained"), |_| Ok(()))
}

fn create(out: Out<Handle>, number: c_int) -> Result<()> {
    out.set(|| {
        retain(number)
            .map(|device| CREATED.add(device))
            .inspect(|&handle| STACK.with_borrow_mut(|stack| stack.push(handle)))
    })
}

driver_calls! {
    fn cuDevicePrimaryCtxRetain(out: Out<Handle>, number: c_int) {
        out.set(|| retain(number).map(handle_of))
    }

    fn cuDevicePrimaryCtxRelease | cuDevicePrimaryCtxRelease_v2(number: c_int) {
        release(device(number)?.device())
    }

    fn cuDevicePrimaryCtxReset | cuDevicePrimaryCtxReset_v2(number: c_int) {
        device(number)?.synchronize()
    }

    fn cuDevicePrimaryCtxGetState(number: c_int, flags: Out<u32>, is_active: Out<c_int>) {
        let device = device(number)?.device();
        flags.put::<u32, _>(0).and(is_active.set(|| Ok(retained(device).is_ok().into())))
    }

    /// They say how a thread waits, which is timing.
    fn cuDevicePrimaryCtxSetFlags | cuDevicePrimaryCtxSetFlags_v2(number: c_int, _flags: u32) {
        device(number).map(drop)
    }

    fn cuCtxSetCurrent(handle: Handle) {
        if handle == 0 { simulator().map(drop) } else { context(handle).map(drop) }?;
        STACK.with_borrow_mut(|stack| {
            stack.pop();
            stack.extend(Some(handle).filter(|&it| it != 0));
        });
        Ok(())
    }

    fn cuCtxGetCurrent(out: Out<Handle>) {
        out.set(|| simulator().map(|_| top()))
    }

    fn cuCtxPushCurrent_v2(handle: Handle) {
        context(handle).map(|_| STACK.with_borrow_mut(|stack| stack.push(handle)))
    }

    fn cuCtxPopCurrent_v2(out: Out<Handle>) {
        simulator()?;
        let popped = STACK.with_borrow_mut(|stack| stack.pop()).map(|it| out.set_if_asked(it));
        popped.map_or(refused(Code::InvalidContext, "no context is current"), Ok)
    }

    fn cuCtxCreate_v2(out: Out<Handle>, _flags: u32, number: c_int) {
        create(out, number)
    }

    fn cuCtxCreate_v3(out: Out<Handle>, _affinities: usize, _count: c_int, _flags: u32, number: c_int) {
        create(out, number)
    }

    fn cuCtxCreate_v4(out: Out<Handle>, _parameters: usize, _flags: u32, number: c_int) {
        create(out, number)
    }

    fn cuCtxDestroy | cuCtxDestroy_v2(handle: Handle) {
        let (context, Some(device)) = (context(handle)?, CREATED.remove(handle)) else {
            return refused(Code::InvalidContext, "a primary context is released, and not destroyed");
        };
        STACK.with_borrow_mut(|stack| stack.pop_if(|top| *top == handle));
        context.synchronize().and(release(device))
    }

    fn cuCtxGetDevice(out: Out<c_int>) {
        out.set(|| Ok(current()?.device() as c_int))
    }

    fn cuCtxGetDevice_v2(out: Out<c_int>, handle: Handle) {
        out.set(|| Ok(named(handle)?.device() as c_int))
    }

    fn cuCtxSynchronize() {
        current()?.synchronize()
    }

    fn cuCtxSynchronize_v2(handle: Handle) {
        named(handle)?.synchronize()
    }

    fn cuCtxGetLimit(out: Out<usize>, which: u32) {
        out.set(|| limit(which))
    }

    /// They bound what GPU code does, which is not run.
    fn cuCtxSetLimit(which: u32, value: usize) {
        limit(which).and(current()).map(|context| _ = CHANGED_LIMITS.lock().insert((context.device(), which), value))
    }

    fn cuCtxEnablePeerAccess(peer: Handle, flags: u32) {
        require_flags(flags, 0)?;
        current()?.enable_peer_access(context(peer)?)
    }

    fn cuCtxDisablePeerAccess(peer: Handle) {
        current()?.disable_peer_access(context(peer)?)
    }
}
