//! Connects the modules that `offsim cc` built to the checker, and that to the run.

use offsim_check::Message;
use offsim_decode::slice;
use offsim_instrument::hooks::{self, Module, Side};
use offsim_runtime::{EntryKind, Library, MemoryModel, Site};
use offsim_watch::host::{self, Unit};
use offsim_watch::kernel;
use offsim_watch::race::Order;

use crate::{offload, session, simulation};

/// # Safety
/// The module is one that `offsim cc` wrote, of this version.
unsafe fn unit_of(module: &Module) -> Unit<'_> {
    // SAFETY: as this function requires.
    unsafe {
        Unit {
            globals: slice(module.globals, module.global_count),
            kernels: slice(module.kernels, module.kernel_count),
            defers: module.defers != 0,
        }
    }
}

fn refuse(why: String) -> ! {
    offsim_sim::refuse_in_kernel(|| format!("a checked build, as {why},"));
    session::fail(Message::new(format!("the program's accesses cannot be checked: {why}")))
}

fn no_room(error: impl std::fmt::Display) -> ! {
    refuse(format!(
        "their sparse tables find no room ({error}); lift the limits `ulimit -v`, `-d` and `-f`, \
         and set vm.overcommit_memory to 0 or 1"
    ))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn offsim_attach(module: *const Module) {
    // SAFETY: every version starts with its number. The rest is read only if that is ours, and the
    // link is not in use before its module's first constructor has returned.
    let (side, link, unit) = unsafe {
        if module.cast::<u32>().read() != hooks::VERSION {
            refuse("another version of offsim built it; build it again".into());
        }
        ((*module).side, &mut *(*module).link, unit_of(&*module))
    };
    match side {
        Side::Device => kernel::attach(link, unit.globals).unwrap_or_else(|error| no_room(error)),
        // A library whose host code a kernel calls.
        Side::Host if offsim_sim::is_device_process() => {}
        Side::Host if !session::simulates_devices() => {
            let text = "the accesses of a checked build are checked only on a `sim:` device";
            session::notice(Site::UNKNOWN, Message::new(text));
        }
        Side::Host => {
            host::start(session::report_access)
                .unwrap_or_else(|error| no_room(error))
                .attach(link, &unit);
            offload::existing().inspect(|offload| follow(offload.runtime.memory_model()));
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn offsim_detach(module: &Module) {
    // SAFETY: `offsim_attach` has accepted it.
    let unit = unsafe { unit_of(module) };
    match module.side {
        Side::Device => kernel::detach(unit.globals),
        // The executable's kernels can run for as long as the process does.
        Side::Host
            if offload::is_unusable()
                || crate::libraries::is_in_executable(module.link as usize) => {}
        Side::Host => _ = host::existing().inspect(|watch| watch.detach(&unit)),
    }
}

/// Has the checker follow the runtime's devices, if there is both.
pub fn follow(model: MemoryModel) {
    if let (Some(watch), Some(platform)) = (host::existing(), simulation::shared()) {
        watch.follow(platform, model).unwrap_or_else(|error| no_room(error));
    }
}

pub fn declare_variables(library: &Library) {
    let Some(watch) = host::existing() else { return };
    for entry in &library.entries {
        if let EntryKind::Variable(len, _) = entry.kind {
            watch.declare(entry.host.span(len));
        }
    }
}

/// What orders the program's tasks, if it has checked code.
pub fn order() -> Option<&'static Order> {
    host::existing().map(host::Watch::order)
}

/// Stops looking for races, and says why.
pub fn ignore_races(why: &str) {
    if let Some(watch) = host::existing() {
        watch.ignore_races();
        let text = format!("the program's races are no longer reported, as {why}");
        session::notice(Site::UNKNOWN, Message::new(text));
    }
}

/// Sends what the checker has kept back.
pub fn flush() {
    host::existing().inspect(|watch| watch.flush());
}
