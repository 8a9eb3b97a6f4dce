//! Writes packets to a GPU's queue.

use std::sync::atomic::{AtomicU32, Ordering};

use offsim_gpu::hsa::{self, *};
use offsim_runtime::device::Result;
use parking_lot::Mutex;

use super::{FAILURE, Hsa, require_running};

const SLOTS: u32 = 1024;
/// Both fences at system scope, and no barrier bit: streams share a queue, and signals order them.
const FENCES: u32 = HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE
    | HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;

pub(super) struct Queue {
    hsa: Hsa,
    raw: *mut hsa::Queue,
    /// Keeps the doorbell from going backwards, as ROCr passes its value straight to the GPU.
    writing: Mutex<()>,
}

// SAFETY: it is made for several producers, and its fields never change.
unsafe impl Send for Queue {}
// SAFETY: likewise.
unsafe impl Sync for Queue {}

extern "C" fn on_error(status: Status, _: *mut hsa::Queue, _: usize) {
    if let Ok(Err(error)) = Hsa::get().map(|hsa| hsa.check(status)) {
        FAILURE.get_or_init(|| error);
    }
}

impl Queue {
    pub fn new(hsa: Hsa, agent: Handle) -> Result<Self> {
        // SAFETY: the agent is the runtime's, and the callback lasts as long as the process.
        unsafe {
            let size = hsa
                .info::<u32>(hsa.0.hsa_agent_get_info, agent, HSA_AGENT_INFO_QUEUE_MAX_SIZE)?
                .min(SLOTS);
            let raw = hsa.ask(|it| {
                (hsa.0.hsa_queue_create)(
                    agent,
                    size,
                    HSA_QUEUE_TYPE_MULTI,
                    on_error,
                    0,
                    u32::MAX,
                    u32::MAX,
                    it,
                )
            })?;
            Ok(Self { hsa, raw, writing: Mutex::default() })
        }
    }

    pub fn address(&self) -> usize {
        self.raw as usize
    }

    /// Queues a kernel behind barriers for `after`. The packet's header is set here.
    ///
    /// # Safety
    /// The packet is sound, and all that it and `after` name stays until it is done.
    pub unsafe fn dispatch(&self, after: &[Handle], packet: DispatchPacket) -> Result<()> {
        let _writing = self.writing.lock();
        let slots = BarrierPacket::default().dep_signal.len();
        // SAFETY: both structs are 64 bytes of integers. The rest is as this method requires.
        unsafe {
            for signals in after.chunks(slots) {
                let mut barrier = BarrierPacket {
                    header: (HSA_PACKET_TYPE_BARRIER_AND | FENCES) as u16,
                    ..BarrierPacket::default()
                };
                barrier.dep_signal[..signals.len()].copy_from_slice(signals);
                self.publish(std::mem::transmute::<BarrierPacket, Packet>(barrier))?;
            }
            let packet = DispatchPacket {
                header: (HSA_PACKET_TYPE_KERNEL_DISPATCH | FENCES) as u16,
                ..packet
            };
            self.publish(std::mem::transmute::<DispatchPacket, Packet>(packet))
        }
    }

    /// # Safety
    /// As for [`Queue::dispatch`].
    unsafe fn publish(&self, [header, body @ ..]: Packet) -> Result<()> {
        let api = self.hsa.0;
        // SAFETY: the queue is live, and a slot is ours from when the GPU has left it until its header
        // is stored.
        unsafe {
            let hsa::Queue { base_address, doorbell_signal, size, .. } = *self.raw;
            let index = (api.hsa_queue_add_write_index_relaxed)(self.raw, 1);
            while index - (api.hsa_queue_load_read_index_scacquire)(self.raw) >= u64::from(size) {
                require_running()?;
                std::thread::yield_now();
            }
            let slot =
                (base_address as *mut Packet).add((index % u64::from(size)) as usize).cast::<u32>();
            slot.add(1).copy_from(body.as_ptr(), body.len());
            AtomicU32::from_ptr(slot).store(header, Ordering::Release);
            (api.hsa_signal_store_screlease)(doorbell_signal, index as i64);
        }
        Ok(())
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: it is live, and is not used again.
        unsafe { (self.hsa.0.hsa_queue_destroy)(self.raw) };
    }
}
