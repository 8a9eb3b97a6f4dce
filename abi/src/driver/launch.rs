//! Checks a launch against its image, whichever driver it came through, and chooses its twin.

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use offsim_check::{Finding, Kind, Message, Trace};
use offsim_gpu::PROBE_KERNEL;
use offsim_gpu::image::{Kernel, Target};
use offsim_gpu::openmp::{
    DEVICE_ENVIRONMENT, DeviceEnvironment, KernelEnvironment, LaunchEnvironment, MEMORY_POOL, Mode,
    Stage,
};
use offsim_process::stdio::Stream;
use offsim_runtime::device::{self, Grid};
use offsim_runtime::{DeviceAddr, HostAddr, Site};
use offsim_sim::{Error, Twin};

use super::module::Module;
use crate::session;

const WORD: usize = size_of::<usize>();
const LOG_VARIABLE: &str = "OFFSIM_LOG_LAUNCHES";

/// A kernel of a loaded image.
#[derive(Clone)]
pub struct Function {
    pub module: Arc<Module>,
    pub index: usize,
}

/// What stands in for a kernel.
#[derive(Clone, Copy)]
pub enum StandIn {
    Probe,
    /// The twin runs its own constructors and destructors.
    Stage(Stage),
    Region(device::Kernel, KernelEnvironment),
}

pub struct Launch {
    pub function: Function,
    pub stand_in: StandIn,
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    pub warp_size: u32,
    pub arguments: Vec<u8>,
    /// What the driver has seen, for the log.
    pub remarks: Vec<String>,
}

/// What is wrong with a launch.
pub type Flaw = String;

pub fn require(condition: bool, flaw: impl FnOnce() -> Flaw) -> Result<(), Flaw> {
    condition.then_some(()).ok_or_else(flaw)
}

/// An argument of at most a word.
pub fn value_of(bytes: &[u8]) -> usize {
    bytes.iter().rev().fold(0, |all, &byte| all << 8 | usize::from(byte))
}

/// Reports a launch that is wrong, and gives the error that stops its device.
pub fn invalid(kernel: Option<&str>, flaw: Flaw, site: &'static Site) -> Error {
    let what = kernel.map_or("a packet".into(), |name| format!("the launch of `{name}`"));
    session::report(Finding::new(
        Kind::InvalidLaunch,
        format!("{what} is invalid: {flaw}"),
        Trace::of_site(site),
    ));
    Error::BadLaunch(flaw)
}

impl Function {
    pub fn kernel(&self) -> &Kernel {
        &self.module.image.kernels[self.index]
    }

    /// In a block.
    pub fn max_threads(&self) -> u32 {
        self.kernel().threads_within(self.module.simulator.profile(self.module.device).max_threads)
    }

    /// Without one, the run has failed: what the kernel would have done is unknown.
    pub fn stand_in(&self, site: &'static Site) -> Result<StandIn, Error> {
        let (module, Kernel { name, parameters, .. }) = (&self.module, self.kernel());
        let of_twin = |twin| match [Stage::Init, Stage::Fini]
            .into_iter()
            .find(|stage| stage.kernels().contains(name))
        {
            Some(stage) => Some(StandIn::Stage(stage)),
            None => {
                let kernel =
                    module.simulator.devices[module.device].find_kernel(twin, name).ok()?;
                Some(StandIn::Region(
                    kernel,
                    module.image.environment_of(name, &module.bytes).unwrap_or_default(),
                ))
            }
        };
        let is_probe = name == PROBE_KERNEL && *parameters == [0..8, 8..16, 16..24, 24..32];
        let has_words = parameters.iter().all(|it| it.len() <= WORD);
        is_probe.then_some(StandIn::Probe).or_else(|| module.twin.filter(|_| has_words).and_then(of_twin)).ok_or_else(|| {
            let why = format!("the kernel `{name}` has no native twin, and the simulator runs no GPU code");
            if session::is_new(site, &why) {
                let help = "an OpenMP program has twins if x86_64-unknown-linux-gnu is among its `-fopenmp-targets`";
                session::refuse(Message::new(why.clone()).at(Trace::here(site)).help(help));
            }
            Error::BadLaunch(why)
        })
    }
}

impl Launch {
    /// Called when its turn has come, as it looks at device memory.
    pub fn twin(mut self, site: &'static Site) -> Result<Twin, Error> {
        let (module, name) =
            (Arc::clone(&self.function.module), self.function.kernel().name.clone());
        module.simulator.evidence.launched(module.device, site);
        let twin = self.check(&module).map_err(|flaw| invalid(Some(&name), flaw, site))?;
        static IS_LOGGED: OnceLock<bool> = OnceLock::new();
        if *IS_LOGGED.get_or_init(|| std::env::var_os(LOG_VARIABLE).is_some_and(|it| it != "0")) {
            let [blocks, threads] =
                [self.blocks, self.threads].map(|[x, y, z]| format!("{x}x{y}x{z}"));
            let remarks: String = self.remarks.iter().map(|it| format!(", {it}")).collect();
            let device = module.device;
            Stream::Err.write(format!("offsim: simulated GPU {device} runs {name}: {blocks} blocks of {threads} threads{remarks}\n").as_bytes());
        }
        Ok(twin)
    }

    fn check(&mut self, module: &Module) -> Result<Twin, Flaw> {
        let (kernel, simulator) = (self.function.kernel(), module.simulator);
        let args: Vec<_> =
            kernel.parameters.iter().map(|it| value_of(&self.arguments[it.clone()])).collect();
        match (self.stand_in, &args[..]) {
            (StandIn::Probe, &[from, to, len, add]) => Ok(Twin::Probe {
                from: simulator.named(from, len),
                to: simulator.named(to, len),
                len,
                add: add as u8,
            }),
            (StandIn::Stage(stage), _) => self.check_stage(module, stage).map(|()| Twin::Nothing),
            (StandIn::Region(kernel, environment), [first, args @ ..]) => {
                let grid = self.check_region(module, environment, *first)?;
                check_device_environment(module).map(|()| Twin::Native {
                    kernel,
                    grid,
                    args: args.to_vec(),
                })
            }
            _ => Err("it has too few parameters".into()),
        }
    }

    fn check_stage(&self, module: &Module, stage: Stage) -> Result<(), Flaw> {
        require([self.blocks, self.threads] == [[1; 3]; 2], || "it takes one thread".into())?;
        if let Target::Cubin { .. } = module.image.target {
            let [start, end] = stage
                .array_bounds()
                .map(|name| module.read::<usize>(&name).ok().flatten().unwrap_or(0));
            let count = module
                .image
                .variables
                .iter()
                .filter(|it| stage.priority_of(&it.name).is_some())
                .count();
            require(end.wrapping_sub(start) == count * WORD, || {
                format!("its array's bounds do not enclose {count} functions")
            })?;
            reach(module, "its array", start, count * WORD)?;
        }
        module.is_constructed.store(stage == Stage::Init, Ordering::Release);
        Ok(())
    }

    fn check_region(
        &mut self,
        module: &Module,
        environment: KernelEnvironment,
        first_argument: usize,
    ) -> Result<Grid, Flaw> {
        let ([teams, ..], [threads, ..]) = (self.blocks, self.threads);
        let needs_constructors =
            Stage::Init.kernels().iter().any(|name| module.image.kernel(name).is_some());
        require(!needs_constructors || module.is_constructed.load(Ordering::Acquire), || {
            "the image's constructors have not run".into()
        })?;
        require([self.blocks, self.threads] == [[teams, 1, 1], [threads, 1, 1]], || {
            "a target region has one dimension".into()
        })?;
        let most = environment.thread_limit().unwrap_or(u32::MAX);
        require(threads <= most, || {
            format!("it has {threads} threads in a team, and was compiled for {most}")
        })?;
        let most = match (environment.min_teams, environment.max_teams) {
            (-1, -1) => 1,
            (_, most @ 1..) => most as u32,
            _ => u32::MAX,
        };
        require(teams <= most, || format!("it has {teams} teams, and was compiled for {most}"))?;

        if let bytes @ 1.. = environment.reduction_bytes() {
            let at = module.simulator.named(first_argument, size_of::<LaunchEnvironment>());
            let launch =
                module.simulator.platform.peek(module.device, at, size_of::<LaunchEnvironment>());
            let launch: LaunchEnvironment = bytemuck::pod_read_unaligned(
                &launch.map_err(|why| format!("for its launch environment, {why}"))?,
            );
            require(launch.counters == [0; 2], || {
                "the counters of its reduction are not 0".into()
            })?;
            reach(module, "its reduction", launch.reduction_buffer, bytes)?;
            self.remarks.push(format!("a reduction buffer of {bytes} bytes"));
        }
        if let Ok(Some([start @ (1..), len])) = module.read::<[usize; 2]>(MEMORY_POOL) {
            reach(module, "its `malloc`", start, len)?;
        }
        let serial_warp =
            if environment.mode() == Some(Mode::Generic) { self.warp_size } else { 0 };
        Ok(Grid {
            teams: Some(teams),
            thread_limit: Some(threads.saturating_sub(serial_warp).max(1)),
            trip_count: None,
        })
    }
}

fn reach(module: &Module, purpose: &str, start: usize, len: usize) -> Result<(), Flaw> {
    let reached = module.simulator.platform.require_reach(
        module.device,
        module.simulator.named(start, len),
        len,
    );
    require(len == 0 || reached.is_ok(), || format!("for {purpose}, {}", reached.unwrap_err()))
}

/// Also passes its table of indirect calls on to the twin.
fn check_device_environment(module: &Module) -> Result<(), Flaw> {
    let Some(environment) =
        module.read::<DeviceEnvironment>(DEVICE_ENVIRONMENT).map_err(|it| it.to_string())?
    else {
        return Ok(());
    };
    let DeviceEnvironment {
        device_number, device_count, indirect_calls, indirect_call_count, ..
    } = environment;
    let gpus = &session::settings().gpus;
    let is_right = gpus.get(device_number as usize).is_some_and(|it| it.ordinal == module.device)
        && gpus.len() == device_count as usize;
    require(is_right || gpus.is_empty() && device_number < device_count, || {
        format!("`{DEVICE_ENVIRONMENT}` says device {device_number} of {device_count}")
    })?;

    let (simulator, len) = (module.simulator, indirect_call_count.saturating_mul(2 * WORD));
    let table = simulator.platform.peek(module.device, simulator.named(indirect_calls, len), len);
    let table = table.map_err(|why| format!("for its indirect calls, {why}"))?;
    let pairs = table.chunks(2 * WORD).map(bytemuck::pod_read_unaligned::<[usize; 2]>);
    let pairs: Vec<_> = pairs.map(|[host, device]| (HostAddr(host), DeviceAddr(device))).collect();
    require(pairs.is_sorted(), || "its table of indirect calls is not sorted".into())?;
    let mut bound = module.indirect_calls.lock();
    if let Some(twin) = module.twin.filter(|_| *bound != pairs) {
        simulator.devices[module.device]
            .bind_indirect_calls(twin, &pairs)
            .map_err(|it| it.to_string())?;
        *bound = pairs;
    }
    Ok(())
}
