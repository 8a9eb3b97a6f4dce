//! Rings of packets. A doorbell hands each packet to the model, which frees its slot at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use offsim_gpu::hsa::{self as c, *};
use offsim_runtime::Site;
use offsim_sim::Agent;
use offsim_sim::hsa::{self as model, Code, Result};
use parking_lot::Mutex;

use super::agents::{MAX_QUEUE_SIZE, gpu};
use super::{finish, hsa, invalid, live, packets, simulator, value_calls};
use crate::driver::table::{Table, new_handle};
use crate::driver::{Out, driver_calls};

/// By the address that the program has, and by their doorbells.
static QUEUES: Table<Arc<Queue>> = Table::new();
static DOORBELLS: Table<Arc<Queue>> = Table::new();

#[derive(Default)]
#[repr(C, align(64))]
struct Slot([AtomicU32; 16]);

pub struct Queue {
    public: c::Queue,
    slots: Box<[Slot]>,
    write_index: AtomicU64,
    read_index: AtomicU64,
    /// One more than the highest index that has been rung. Held while packets are taken.
    rung: Mutex<u64>,
    gpu: usize,
    model: model::Queue,
    callback: Option<(QueueCallback, usize)>,
}

pub fn with_doorbell(handle: Handle) -> Option<Arc<Queue>> {
    DOORBELLS.get(handle)
}

fn queue(address: usize) -> Result<Arc<Queue>> {
    hsa().and(live(QUEUES.get(address), Code::InvalidQueue))
}

/// Says whether one of a GPU's queues has a callback.
pub fn tell_of_error(gpu: usize, code: Code) -> bool {
    let told = QUEUES.all(|it| it.gpu == gpu).into_iter().filter_map(|(address, queue)| {
        // SAFETY: it is the program's own function, with its own data.
        queue.callback.map(|(callback, data)| unsafe {
            callback(code as Status, address as *mut c::Queue, data)
        })
    });
    told.count() > 0
}

impl Queue {
    pub fn ring(&self, index: u64, site: &'static Site) -> Result<()> {
        let mut rung = self.rung.lock();
        *rung = (*rung).max(index.saturating_add(1));
        for index in self.read_index.load(Ordering::Acquire)
            ..(*rung).min(self.write_index.load(Ordering::Acquire))
        {
            let Slot(words) = &self.slots[(index % self.slots.len() as u64) as usize];
            // Another thread has yet to write it, and will ring then.
            if words[0].load(Ordering::Acquire) & 0xff == HSA_PACKET_TYPE_INVALID {
                break;
            }
            packets::submit(
                &self.model,
                self.gpu,
                words.each_ref().map(|it| it.load(Ordering::Relaxed)),
                site,
            );
            words[0].store(HSA_PACKET_TYPE_INVALID, Ordering::Relaxed);
            self.read_index.store(index + 1, Ordering::Release);
        }
        drop(rung);
        simulator().map(|it| it.platform.pass())
    }
}

driver_calls! {
    fn hsa_queue_create(agent: Handle, size: u32, r#type: u32, callback: Option<QueueCallback>, data: usize, _private_bytes: u32, _group_bytes: u32, out: Out<usize>) {
        let gpu = gpu(agent)?;
        if size > MAX_QUEUE_SIZE || ![HSA_QUEUE_TYPE_MULTI, HSA_QUEUE_TYPE_SINGLE].contains(&r#type) {
            return invalid("the size is above the agent's maximum, or the type is unknown");
        }
        let model = hsa()?.queue_create(Agent::Gpu(gpu), size)?;
        let slots: Box<[Slot]> = (0..model.size()).map(|_| Slot::default()).collect();
        slots.iter().for_each(|Slot(words)| words[0].store(HSA_PACKET_TYPE_INVALID, Ordering::Relaxed));
        let doorbell_signal = new_handle();
        let public = c::Queue {
            r#type,
            features: HSA_QUEUE_FEATURE_KERNEL_DISPATCH,
            base_address: slots.as_ptr() as usize,
            doorbell_signal,
            size: model.size(),
            reserved1: 0,
            id: doorbell_signal as u64,
        };
        let (write_index, read_index, rung) = Default::default();
        let queue = Arc::new(Queue { public, slots, write_index, read_index, rung, gpu, model, callback: callback.map(|it| (it, data)) });
        out.set(|| {
            DOORBELLS.insert(doorbell_signal, Arc::clone(&queue));
            Ok(QUEUES.insert(&raw const queue.public as usize, queue))
        })
    }

    fn hsa_amd_profiling_set_profiler_enabled(address: usize) {
        queue(address).map(drop)
    }

    /// No time passes in the model.
    fn hsa_amd_profiling_get_dispatch_time(agent: Handle, completion: Handle, out: Out<[u64; 2]>) {
        gpu(agent).and(super::signals::signal(completion)).and_then(|_| out.put([0u64; 2]))
    }

    fn hsa_queue_destroy(address: usize) {
        DOORBELLS.remove(queue(address)?.public.doorbell_signal);
        QUEUES.remove(address);
        Ok(())
    }
}

value_calls! {
    fn hsa_queue_load_read_index_relaxed | hsa_queue_load_read_index_scacquire(address: usize) -> u64 {
        Ok(queue(address)?.read_index.load(Ordering::Acquire))
    }

    fn hsa_queue_load_write_index_relaxed | hsa_queue_load_write_index_scacquire(address: usize) -> u64 {
        Ok(queue(address)?.write_index.load(Ordering::Acquire))
    }

    fn hsa_queue_store_write_index_relaxed | hsa_queue_store_write_index_screlease(address: usize, index: u64) -> () {
        queue(address).map(|it| it.write_index.store(index, Ordering::Release))
    }

    fn hsa_queue_add_write_index_relaxed | hsa_queue_add_write_index_screlease | hsa_queue_add_write_index_scacquire | hsa_queue_add_write_index_scacq_screl(address: usize, amount: u64) -> u64 {
        Ok(queue(address)?.write_index.fetch_add(amount, Ordering::AcqRel))
    }

    fn hsa_queue_cas_write_index_relaxed | hsa_queue_cas_write_index_screlease | hsa_queue_cas_write_index_scacquire | hsa_queue_cas_write_index_scacq_screl(address: usize, expected: u64, index: u64) -> u64 {
        let (Ok(old) | Err(old)) = queue(address)?.write_index.compare_exchange(expected, index, Ordering::AcqRel, Ordering::Acquire);
        Ok(old)
    }
}
