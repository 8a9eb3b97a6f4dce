//! The GPUs that `offsim run` has named, as the program's OpenMP devices.

use std::sync::OnceLock;

use offsim_check::Message;
use offsim_gpu::image::Target;
use offsim_gpu::openmp::positive;
use offsim_hw::{Gpu, Machine};
use offsim_runtime::device::Grid;
use offsim_runtime::{DeviceId, MemoryModel};

use crate::{libomp, libraries, offload, session};

/// The process that has initialized the driver.
static PROCESS: OnceLock<u32> = OnceLock::new();

/// Empty if the devices are simulated ones.
///
/// A driver shuts down in an exit handler. So it is loaded as the first library registers, before the
/// program has any such handler, and the last thing that needs it gets one straight after.
pub fn gpus() -> &'static [Gpu] {
    extern "C" fn at_exit() {
        offload::finish_on_devices();
    }
    static GPUS: OnceLock<Vec<Gpu>> = OnceLock::new();
    GPUS.get_or_init(|| {
        let gpus: Result<Vec<_>, _> =
            session::settings().gpus.iter().map(|id| id.describe()).collect();
        let gpus = gpus.unwrap_or_else(|why| session::fail(Message::new(why)));
        if !gpus.is_empty() {
            PROCESS.get_or_init(std::process::id);
            // SAFETY: our library is never unloaded.
            unsafe { libc::atexit(at_exit) };
        }
        gpus
    })
}

/// Opens them for the runtime.
pub fn open(model: MemoryModel) -> Result<Machine, String> {
    if PROCESS.get() != Some(&std::process::id()) {
        return Err("a child of `fork` cannot use a GPU without `exec`, as the driver is initialized before `main`".into());
    }
    Machine::open(gpus(), model).map_err(|error| error.to_string())
}

/// Adds the host's `OMP_NUM_TEAMS` and `OMP_TEAMS_THREAD_LIMIT`, which GPU code cannot see.
pub fn with_host_defaults(grid: Grid) -> Grid {
    if gpus().is_empty() || !offsim_process::libomp::is_loaded() {
        return grid;
    }
    // SAFETY: they have no preconditions.
    let [teams, threads] =
        unsafe { [libomp::omp_get_max_teams(), libomp::omp_get_teams_thread_limit()] };
    Grid {
        teams: grid.teams.or(positive(teams)),
        thread_limit: grid.thread_limit.or(positive(threads)),
        ..grid
    }
}

/// What to do about a region that has no image for a device, if that is a GPU.
pub fn how_to_build(device: DeviceId) -> Option<String> {
    let gpu = gpus().get(device.0 as usize)?;
    if libraries::executable_is_gone() {
        return Some("a GPU's images are unloaded before destructor functions run; use `atexit`, or a static object".into());
    }
    let name = |image: &[u8]| match Target::of(image) {
        Ok(target) => target.to_string(),
        Err(_) if offsim_sim::can_run(image) => "x86-64".into(),
        Err(why) => format!("what offsim cannot load ({why})"),
    };
    let mut targets: Vec<_> = libraries::images().iter().map(|image| name(image)).collect();
    targets.sort();
    targets.dedup();
    Some(format!(
        "{} is {}, and the program's images are for {}; build it with `--offload-arch={}`",
        gpu.id,
        gpu.architecture,
        if targets.is_empty() { "nothing".into() } else { targets.join(", ") },
        gpu.architecture.processor()
    ))
}
