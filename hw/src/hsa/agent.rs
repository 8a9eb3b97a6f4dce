//! One GPU agent.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use offsim_gpu::hsa::{self, *};
use offsim_gpu::image::{self, CodeObjectVersion};
use offsim_runtime::device::{DeviceError, PointerInfo, Pool, Result, Rows};
use offsim_runtime::{DeviceAddr, DeviceSpan, HostAddr, HostSpan};
use parking_lot::Mutex;

use super::executable::{Executable, Kernel};
use super::kernarg::{self, HEAP_BYTES, Implicit};
use super::memory::{Shelf, Source};
use super::queue::Queue;
use super::stream::{Chain, Frontier};
use super::{Hsa, require_running};
use crate::backend::{Backend, Function, Place};
use crate::{Gpu, Shape};

/// A GPU has few, so streams share them.
const QUEUES: usize = 4;

pub struct Agent {
    pub(super) hsa: Hsa,
    pub(super) handle: Handle,
    gpu: Gpu,
    own: Source,
    host: Source,
    pub(super) staging: Arc<Shelf>,
    kernargs: Arc<Shelf>,
    queues: [OnceLock<Result<Queue>>; QUEUES],
    streams_made: AtomicUsize,
    heap: Mutex<Option<usize>>,
}

pub struct Stream {
    chain: Mutex<Chain>,
    queue: usize,
}

impl Agent {
    /// Made for the first kernel that can have one.
    fn heap(&self) -> Result<usize> {
        let mut heap = self.heap.lock();
        if let Some(address) = *heap {
            return Ok(address);
        }
        // A fill would never return.
        require_running()?;
        let (hsa, address) = (self.hsa, self.own.allocate(HEAP_BYTES)?);
        // SAFETY: it has so many words, and nothing else knows of it.
        unsafe {
            let zeroed =
                hsa.check((hsa.0.hsa_amd_memory_fill)(address, 0, HEAP_BYTES / size_of::<u32>()));
            zeroed.inspect_err(|_| _ = (hsa.0.hsa_amd_memory_pool_free)(address))?;
        }
        Ok(*heap.insert(address))
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        if let Some(heap) = *self.heap.get_mut() {
            // SAFETY: it was allocated here, and each stream has waited for its kernels.
            let _ = unsafe { self.free(Pool::Device, DeviceAddr(heap)) };
        }
    }
}

impl Backend for Agent {
    type Stream = Stream;
    type Event = Frontier;
    type Module = Executable;
    type Kernel = Kernel;

    fn open(gpus: &[Gpu]) -> Result<Vec<Self>> {
        let hsa = Hsa::get().map_err(|why| DeviceError::Backend(why.to_string()))?;
        let topology = hsa.watch_for_faults().and(hsa.topology())?;
        let seats = gpus.iter().map(|gpu| topology.gpus.get(gpu.id.ordinal).copied());
        let seats = seats
            .collect::<Option<Vec<_>>>()
            .ok_or(DeviceError::InvalidArgument("there is no such GPU"))?;
        let all: Vec<_> = seats.iter().map(|&(agent, _)| agent).collect();
        let open = |(gpu, &(handle, pool)): (&Gpu, &(Handle, Handle))| {
            let source = |pool| Source { hsa, pool, agents: vec![handle] };
            Self {
                hsa,
                handle,
                gpu: gpu.clone(),
                own: source(pool),
                host: Source { hsa, pool: topology.fine_pool, agents: all.clone() },
                staging: Shelf::new(source(topology.fine_pool)),
                kernargs: Shelf::new(source(topology.kernarg_pool)),
                queues: Default::default(),
                streams_made: AtomicUsize::new(0),
                heap: Mutex::default(),
            }
        };
        Ok(gpus.iter().zip(&seats).map(open).collect())
    }

    fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// HSA has no managed pool, and fine-grained host memory keeps the same promises.
    fn allocate(&self, pool: Pool, size: usize) -> Result<DeviceAddr> {
        (if pool == Pool::Device { &self.own } else { &self.host }).allocate(size).map(DeviceAddr)
    }

    unsafe fn free(&self, _: Pool, address: DeviceAddr) -> Result<()> {
        // SAFETY: as this method requires.
        self.hsa.check(unsafe { (self.hsa.0.hsa_amd_memory_pool_free)(address.0) })
    }

    fn grant(&self, address: DeviceAddr, peers: &[&Self]) -> Result<()> {
        let agents: Vec<_> = peers.iter().chain([&self]).map(|it| it.handle).collect();
        self.hsa.allow_access(&agents, address.0)
    }

    fn lock(&self, span: HostSpan) -> Result<DeviceAddr> {
        // SAFETY: the runtime checks the range, and only pins it.
        let alias = self.hsa.ask(|it| unsafe {
            (self.hsa.0.hsa_amd_memory_lock)(span.start().0, span.len(), std::ptr::null(), 0, it)
        });
        alias
            .map(DeviceAddr)
            .map_err(|_| DeviceError::InvalidArgument("the driver cannot lock the range"))
    }

    fn unlock(&self, start: HostAddr) -> Result<()> {
        // SAFETY: the ledger has a lock that starts there.
        self.hsa.check(unsafe { (self.hsa.0.hsa_amd_memory_unlock)(start.0) })
    }

    fn query(&self, address: DeviceAddr) -> PointerInfo {
        let mut info =
            hsa::PointerInfo { size: size_of::<hsa::PointerInfo>() as u32, ..Default::default() };
        // SAFETY: it takes any address but null, and writes only as much as `size` says.
        let is_known = !address.is_null()
            && unsafe { (self.hsa.0.hsa_amd_pointer_info)(address.0, &mut info, 0, 0, 0) }
                == HSA_STATUS_SUCCESS;
        let span = DeviceAddr(info.agentBaseAddress).span(info.sizeInBytes);
        match is_known
            && (info.r#type, info.agentOwner) == (HSA_EXT_POINTER_TYPE_HSA, self.handle)
            && span.contains(address)
        {
            true => PointerInfo::Allocated { span, pool: Pool::Device },
            false => PointerInfo::Unknown,
        }
    }

    fn create_stream(&self) -> Result<Stream> {
        Ok(Stream {
            chain: Mutex::new(Chain::new(self.hsa)?),
            queue: self.streams_made.fetch_add(1, Ordering::Relaxed) % QUEUES,
        })
    }

    fn synchronize(&self, stream: &Stream) -> Result<()> {
        stream.chain.lock().finish()
    }

    fn record(&self, stream: &Stream) -> Result<Frontier> {
        Ok(stream.chain.lock().frontier.clone())
    }

    fn wait(&self, stream: &Stream, event: &Frontier) -> Result<()> {
        stream.chain.lock().frontier.extend_from_slice(event);
        Ok(())
    }

    unsafe fn copy(&self, stream: &Stream, from: Place, to: Place, rows: Rows) -> Result<()> {
        // SAFETY: as this method requires.
        unsafe { self.transfer(&mut stream.chain.lock(), from, to, rows) }
    }

    /// ROCr's fill takes no signal, so the stream is drained for it.
    unsafe fn fill(
        &self,
        stream: &Stream,
        start: DeviceAddr,
        word: u32,
        count: usize,
    ) -> Result<()> {
        let mut chain = stream.chain.lock();
        chain.finish()?;
        // SAFETY: as this method requires.
        self.hsa.check(unsafe { (self.hsa.0.hsa_amd_memory_fill)(start.0, word, count) })
    }

    unsafe fn load(&self, image: &Arc<[u8]>) -> Result<Executable> {
        // SAFETY: as this method requires.
        unsafe { Executable::load(self.hsa, self.handle, image) }
    }

    fn global(&self, module: &Executable, name: &str) -> Result<DeviceSpan> {
        module.global(name)
    }

    fn kernel(&self, module: &Executable, kernel: &image::Kernel) -> Result<Function<Kernel>> {
        Ok(Function { handle: module.kernel(kernel)?, max_threads: self.gpu.limits.max_threads })
    }

    unsafe fn launch(
        &self,
        stream: &Stream,
        kernel: &Kernel,
        shape: Shape,
        args: &[usize],
    ) -> Result<()> {
        let queue = self.queues[stream.queue].get_or_init(|| Queue::new(self.hsa, self.handle));
        let queue = queue.as_ref().map_err(Clone::clone)?;
        let heap = if kernel.version >= CodeObjectVersion::V5 { self.heap()? } else { 0 };
        let bytes = kernarg::segment(
            kernel.version,
            kernel.argument_bytes,
            args,
            Implicit { shape, heap, queue: queue.address() },
        );
        let arguments = self.kernargs.take(bytes.len())?;
        let packet = DispatchPacket {
            // The grid's dimensions.
            setup: 1,
            workgroup_size_x: shape.threads as u16,
            workgroup_size_y: 1,
            workgroup_size_z: 1,
            grid_size_x: shape.teams * shape.threads,
            grid_size_y: 1,
            grid_size_z: 1,
            private_segment_size: kernel.private_bytes,
            group_segment_size: kernel.group_bytes,
            kernel_object: kernel.object,
            kernarg_address: arguments.address,
            ..DispatchPacket::default()
        };
        // SAFETY: the buffer has room, and the chain keeps it and the signals. The rest is as this method
        // requires.
        unsafe {
            (arguments.address as *mut u8).copy_from(bytes.as_ptr(), bytes.len());
            stream.chain.lock().push(Some(arguments), |after, completion_signal| {
                queue.dispatch(after, DispatchPacket { completion_signal, ..packet })
            })
        }
    }
}
