//! A loaded image, and what OpenMP's device runtime expects of whoever loads and launches it.

use std::mem::offset_of;
use std::sync::Arc;

use bytemuck::{bytes_of, cast_slice};
use offsim_gpu::image::{self, Target};
use offsim_gpu::openmp::{
    DEVICE_ENVIRONMENT, DeviceEnvironment, KernelEnvironment, LaunchEnvironment, MEMORY_POOL,
    NO_LAUNCH_ENVIRONMENT, Stage,
};
use offsim_runtime::device::{DeviceError, Grid, Result, Rows};
use offsim_runtime::{DeviceAddr, DeviceSpan, HostAddr};
use parking_lot::Mutex;

use crate::backend::{Backend, Function, Memory, Place, Scratch};
use crate::{Limits, Shape};

/// For an AMD image's `malloc`, which never reuses a byte. LLVM's runtime gives it as much.
const POOL_BYTES: usize = 512 << 20;
const WORD: usize = size_of::<usize>();

/// Which of a runtime's devices a GPU is.
#[derive(Clone, Copy)]
pub struct Seat {
    pub number: usize,
    pub count: usize,
}

/// A stream, with the memory for its kernels' reductions. They run in turn, so they can share it.
pub struct Lane<B: Backend> {
    backend: Arc<B>,
    pub stream: B::Stream,
    /// A [`LaunchEnvironment`], and the buffer that it points to.
    reduction: Mutex<Option<Scratch<B>>>,
}

pub struct Program<B: Backend> {
    backend: Arc<B>,
    module: B::Module,
    image: image::Image,
    bytes: Arc<[u8]>,
    /// What its variables point to.
    kept: Mutex<Vec<Scratch<B>>>,
}

pub struct Routine<B: Backend> {
    function: Function<B::Kernel>,
    /// `None` if it is not a target region, or a bare one.
    environment: Option<KernelEnvironment>,
    parameters: usize,
    /// Keeps its code loaded.
    pub program: Arc<Program<B>>,
}

impl<B: Backend> Lane<B> {
    pub fn new(backend: &Arc<B>) -> Result<Self> {
        Ok(Self {
            stream: backend.create_stream()?,
            backend: Arc::clone(backend),
            reduction: Mutex::default(),
        })
    }

    /// Queues the reset of a launch environment with a buffer of `bytes`, and gives its address.
    fn prepare_reduction(
        &self,
        scratch: &mut Option<Scratch<B>>,
        bytes: usize,
    ) -> Result<DeviceAddr> {
        let (backend, offset) = (&self.backend, self.backend.gpu().alignment);
        if scratch.as_ref().is_none_or(|it| it.span.len() < offset + bytes) {
            let larger = Scratch::new(backend, offset + bytes)?;
            let environment = LaunchEnvironment {
                counters: [0; 2],
                reduction_buffer: larger.span.start().0 + offset,
            };
            // SAFETY: the alignment leaves room for it. The wait also ends all use of the old one.
            unsafe { backend.write(&self.stream, larger.span.start(), bytes_of(&environment)) }?;
            return Ok(scratch.insert(larger).span.start());
        }
        let start = scratch.as_ref().expect("it is large enough").span.start();
        // SAFETY: the two counters are the first words there.
        unsafe { backend.fill(&self.stream, start, 0, 2) }.map(|()| start)
    }
}

impl<B: Backend> Drop for Lane<B> {
    fn drop(&mut self) {
        // An error is that of a device which does no more work.
        let _ = self.backend.synchronize(&self.stream);
    }
}

impl<B: Backend> Program<B> {
    /// Loads an image, sets its environment, and runs its constructors.
    ///
    /// # Safety
    /// The image's code is trusted.
    pub unsafe fn load(backend: &Arc<B>, bytes: &Arc<[u8]>, seat: Seat) -> Result<Arc<Self>> {
        let (gpu, image) =
            (backend.gpu(), image::Image::parse(bytes).map_err(DeviceError::BadImage)?);
        if !image.target.runs_on(&gpu.architecture) {
            return Err(DeviceError::BadImage(format!(
                "its target is {}, and not {}",
                image.target, gpu.architecture
            )));
        }
        // SAFETY: as this function requires.
        let module = unsafe { backend.load(bytes) }?;
        let program = Arc::new(Self {
            backend: Arc::clone(backend),
            module,
            image,
            bytes: Arc::clone(bytes),
            kept: Mutex::default(),
        });
        if program.image.variable(DEVICE_ENVIRONMENT).is_some() {
            let environment = DeviceEnvironment {
                device_count: seat.count as u32,
                device_number: seat.number as u32,
                clock_rate: gpu.limits.clock_rate,
                parallelism: u64::from(gpu.limits.compute_units)
                    * u64::from(gpu.limits.warps_per_unit),
                ..DeviceEnvironment::default()
            };
            program.set(DEVICE_ENVIRONMENT, 0, bytes_of(&environment))?;
        }
        // NVPTX code has the variable too, but calls CUDA's own `malloc`.
        if program.image.variable(MEMORY_POOL).is_some()
            && matches!(program.image.target, Target::Amdgpu { .. })
        {
            match program.keep(POOL_BYTES) {
                // Most kernels never call `malloc`.
                Err(DeviceError::OutOfMemory) => {}
                pool => program.set(MEMORY_POOL, 0, bytes_of(&[pool?.0, POOL_BYTES]))?,
            }
        }
        program.run(Stage::Init).map(|()| program)
    }

    pub fn global(&self, name: &str) -> Result<DeviceSpan> {
        self.backend.global(&self.module, name)
    }

    pub fn routine(self: &Arc<Self>, name: &str) -> Result<Routine<B>> {
        let kernel =
            self.image.kernel(name).ok_or_else(|| DeviceError::NoSuchSymbol(name.into()))?;
        let mut function = self.backend.kernel(&self.module, kernel)?;
        function.max_threads = kernel.threads_within(function.max_threads);
        let is_word = |(index, it): (usize, &std::ops::Range<usize>)| {
            it.start == index * WORD && it.len() <= WORD
        };
        if !kernel.parameters.iter().enumerate().all(is_word) {
            return Err(DeviceError::Unsupported(format!(
                "`{name}`, whose parameters are not one word each,"
            )));
        }
        let (environment, parameters) =
            (self.image.environment_of(name, &self.bytes), kernel.parameters.len());
        Ok(Routine { function, environment, parameters, program: Arc::clone(self) })
    }

    pub fn bind_indirect_calls(&self, functions: &[(HostAddr, DeviceAddr)]) -> Result<()> {
        // Without the variable, no code looks a function up.
        if functions.is_empty() || self.image.variable(DEVICE_ENVIRONMENT).is_none() {
            return Ok(());
        }
        let mut pairs: Vec<_> = functions.iter().map(|(host, device)| [host.0, device.0]).collect();
        pairs.sort_unstable();
        let table = self.keep(size_of_val(&pairs[..]))?;
        // SAFETY: it has just that size.
        unsafe {
            self.backend.write(&Lane::new(&self.backend)?.stream, table, cast_slice(&pairs))
        }?;
        self.set(
            DEVICE_ENVIRONMENT,
            offset_of!(DeviceEnvironment, indirect_calls),
            bytes_of(&[table.0, pairs.len()]),
        )
    }

    /// Runs its constructors or destructors, if it has any.
    pub fn run(self: &Arc<Self>, stage: Stage) -> Result<()> {
        let Some(name) = stage.kernels().into_iter().find(|name| self.image.kernel(name).is_some())
        else {
            return Ok(());
        };
        let (routine, lane) = (self.routine(&name)?, Lane::new(&self.backend)?);
        if let Target::Cubin { .. } = self.image.target {
            self.make_array(stage, &lane)?;
        }
        // SAFETY: it has no parameters, and the wait comes before the module can go.
        unsafe { self.backend.launch(&lane.stream, &routine.function.handle, Shape::SINGLE, &[]) }?;
        self.backend.synchronize(&lane.stream)
    }

    fn make_array(&self, stage: Stage, lane: &Lane<B>) -> Result<()> {
        let mut entries: Vec<_> = self
            .image
            .variables
            .iter()
            .filter_map(|it| Some((stage.priority_of(&it.name)?, &it.name)))
            .collect();
        entries.sort_by_key(|&(priority, _)| priority);
        let (array, place) = (self.keep(WORD * entries.len().max(1))?, |it: DeviceAddr| Place {
            address: it.0,
            memory: Memory::Device,
        });
        for (index, (_, name)) in entries.iter().enumerate() {
            let entry = self.part(name, 0, WORD)?;
            // SAFETY: both ends have a word, and outlive the lane.
            unsafe {
                self.backend.copy(
                    &lane.stream,
                    place(entry),
                    place(array + WORD * index),
                    Rows::single(WORD),
                )
            }?;
        }
        let [start, end] = stage.array_bounds();
        self.set(&start, 0, bytes_of(&array.0))?;
        self.set(&end, 0, bytes_of(&(array.0 + WORD * entries.len())))
    }

    /// The address of some bytes of a variable.
    fn part(&self, name: &str, offset: usize, len: usize) -> Result<DeviceAddr> {
        let variable = self.global(name)?;
        let short =
            || DeviceError::BadImage(format!("its `{name}` has only {} bytes", variable.len()));
        (offset + len <= variable.len()).then(|| variable.start() + offset).ok_or_else(short)
    }

    fn set(&self, name: &str, offset: usize, bytes: &[u8]) -> Result<()> {
        let start = self.part(name, offset, bytes.len())?;
        // SAFETY: the variable has room.
        unsafe { self.backend.write(&Lane::new(&self.backend)?.stream, start, bytes) }
    }

    fn keep(&self, size: usize) -> Result<DeviceAddr> {
        Ok(self.kept.lock().push_mut(Scratch::new(&self.backend, size)?).span.start())
    }
}

impl<B: Backend> Routine<B> {
    /// # Safety
    /// The arguments suit the kernel, and its image stays loaded until it has run.
    pub unsafe fn launch(&self, lane: &Lane<B>, grid: Grid, args: &[usize]) -> Result<()> {
        let backend = &self.program.backend;
        let limits = Limits { max_threads: self.function.max_threads, ..backend.gpu().limits };
        let shape = Shape::choose(grid, self.environment, limits)?;
        // An `ompx_bare` region has the hidden parameter too, and no environment.
        let is_region = self.environment.is_some() || self.parameters > args.len();
        if args.len() + usize::from(is_region) != self.parameters {
            return Err(DeviceError::Backend(format!(
                "a kernel with {} parameters is given {} arguments",
                self.parameters,
                args.len()
            )));
        }
        // Held until the launch, so that no other comes between it and its reset.
        let mut scratch = lane.reduction.lock();
        let first = match self.environment.map_or(0, |it| it.reduction_bytes()) {
            0 => is_region.then_some(NO_LAUNCH_ENVIRONMENT),
            bytes => Some(lane.prepare_reduction(&mut scratch, bytes)?.0),
        };
        let args: Vec<_> = first.iter().chain(args).copied().collect();
        // SAFETY: as this method requires.
        unsafe { backend.launch(&lane.stream, &self.function.handle, shape, &args) }
    }
}
