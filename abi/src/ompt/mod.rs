//! Tells an OMPT tool what the devices do.
//!
//! libomp starts the tool and keeps its callbacks. This module joins in as libomptarget would.

mod callbacks;
mod devices;
mod observer;
mod operations;

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::sync::{Arc, OnceLock};

use offsim_runtime::Observer;

use self::callbacks::Host;
use self::observer::Tool;
use crate::libomp;

type Lookup = unsafe extern "C" fn(*const c_char) -> *mut c_void;

/// `ompt_start_tool_result_t`.
#[repr(C)]
struct Client {
    initialize: unsafe extern "C" fn(Lookup, c_int, *mut c_void) -> c_int,
    finalize: extern "C" fn(*mut c_void),
    data: u64,
}

static CLIENT: Client = Client { initialize, finalize, data: 0 };
/// Set if a tool is active.
static HOST: OnceLock<Host> = OnceLock::new();
static TOOL: OnceLock<Arc<Tool>> = OnceLock::new();
static LAST_STEP: parking_lot::Mutex<LastStep> = parking_lot::Mutex::new(LastStep::NotYetKnown);

enum LastStep {
    NotYetKnown,
    AfterTool(fn()),
    /// The tool has been finalized.
    AtOnce,
}

unsafe extern "C" fn initialize(lookup: Lookup, _: c_int, _: *mut c_void) -> c_int {
    // SAFETY: it is libomp's function.
    unsafe { Host::look_up(lookup) }.map(|host| HOST.set(host)).is_some().into()
}

extern "C" fn finalize(_: *mut c_void) {
    let step = std::mem::replace(&mut *LAST_STEP.lock(), LastStep::AtOnce);
    if let LastStep::AfterTool(step) = step {
        step();
    }
}

/// Starts the program's tool, if it has one. That may call back into the runtime.
pub fn connect() {
    static CONNECTED: OnceLock<()> = OnceLock::new();
    thread_local! {
        static IS_CONNECTING: Cell<bool> = const { Cell::new(false) };
    }
    if !IS_CONNECTING.replace(true) && libomp::has_tool_interface() {
        // SAFETY: the client lasts as long as the process, and libomp does not write to it.
        CONNECTED
            .get_or_init(|| unsafe { libomp::ompt_libomp_connect((&raw const CLIENT).cast()) });
    }
}

/// Whether the program has a tool. Known after [`connect`].
pub fn has_tool() -> bool {
    HOST.get().is_some()
}

/// Loads a tool before the program's exit handlers are registered, so that it outlasts them.
pub fn connect_if_named() {
    if std::env::var_os("OMP_TOOL_LIBRARIES").is_some() {
        connect();
    }
}

/// What passes the events of devices with these names on, if there is a tool.
pub fn observer<'a>(names: impl Iterator<Item = &'a str>) -> Option<Arc<dyn Observer>> {
    let host = HOST.get()?;
    Some(TOOL.get_or_init(|| Arc::new(Tool::new(host, names))).clone())
}

/// Ends each device for the tool. One that is used again begins again.
pub fn finalize_devices() {
    TOOL.get().inspect(|tool| tool.devices.finalize());
}

/// Runs `step`, which may end the process, once any tool has had its last word.
pub fn after_tool(step: fn()) {
    let mut last_step = LAST_STEP.lock();
    if HOST.get().is_some() && matches!(*last_step, LastStep::NotYetKnown) {
        *last_step = LastStep::AfterTool(step);
    } else {
        drop(last_step);
        step();
    }
}
