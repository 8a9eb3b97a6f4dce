//! The shipped locking code, under thousands of orders of its threads. A deadlock is a failure.

extern crate offsim_interleavings as offsim_runtime;

#[path = "../../sim/src/executor/lanes.rs"]
mod lanes;
#[allow(dead_code, reason = "the runtime's own tests use the rest")]
#[path = "../../runtime/tests/contract/lazy_device.rs"]
mod lazy_device;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lanes::Lanes;
use lazy_device::LazyDevice;
use offsim_runtime::device::Pool;
use offsim_runtime::mapping::{Clauses, MapItem, MapType};
use offsim_runtime::{
    Argument, Device, DeviceId, Entry, EntryKind, HostAddr, Library, MemoryModel, Pointer, Region,
    Runtime, Site,
};
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, Runner, thread};

const SITE: &Site = Site::UNKNOWN;
const DEVICES: usize = 2;
const KERNEL: HostAddr = HostAddr(8);
static SHARED: [u32; 2] = [17, 19];

fn explore(orders: usize, test: fn()) {
    let mut config = Config::new();
    config.stack_size = 1 << 20;
    Runner::new(RandomScheduler::new_from_seed(1, orders), config.clone()).run(test);
    Runner::new(PctScheduler::new_from_seed(1, 3, orders), config).run(test);
}

fn on_threads(count: usize, body: impl Fn(usize) + Send + Sync + 'static) {
    let body = Arc::new(body);
    let start = |number| {
        let body = Arc::clone(&body);
        thread::spawn(move || body(number))
    };
    let threads: Vec<_> = (0..count).map(start).collect();
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}

fn library(kernel: HostAddr) -> Library {
    let entry = Entry { host: kernel, symbol: "kernel".into(), kind: EntryKind::Kernel };
    Library { images: vec![Arc::from([])], entries: vec![entry] }
}

fn item(data: *const [u32; 2], map_type: MapType) -> MapItem {
    MapItem::new(HostAddr::of(data).span(size_of::<[u32; 2]>()), map_type)
}

/// Maps data that all threads share and data of its own, launches, and reads both back.
fn use_device(runtime: &Runtime, device: DeviceId, number: u32) {
    let (mut own, mut seen) = ([number; 2], [0; 2]);
    let items = [item(&SHARED, MapType::TO), item(&raw mut own, MapType::TO | MapType::FROM)];
    let clauses = Clauses { items: items.into_iter().collect(), attachments: Vec::new() };
    let arguments = items.into_iter().map(Argument::Mapped).collect();
    let region = Region { kernel: KERNEL, clauses, arguments, ..Region::default() };
    let scratch = runtime.allocate(device, Pool::Device, 8, SITE).unwrap();
    // SAFETY: the items are live, the shared one is only read, and the device runs no code.
    unsafe {
        let shared = runtime.enter_data(device, &region.clauses, &items, SITE).unwrap()[0].unwrap();
        (&raw mut own).write([u32::MAX; 2]);
        runtime.launch(device, &region, SITE).unwrap();
        let (from, to) =
            (Pointer::Device(device, shared), Pointer::Host(HostAddr::of(&raw mut seen)));
        runtime.copy(from, to, Default::default(), 8, SITE).unwrap();
        runtime.exit_data(device, &items, SITE).unwrap();
    }
    runtime.free(device, Pool::Device, scratch, SITE).unwrap();
    assert_eq!((own, seen), ([number; 2], SHARED));
}

/// The first thread also registers a library and looks at every block, as a checker does.
fn threads_use_all_devices(count: usize) {
    let devices = [LazyDevice::new(), LazyDevice::reaching_pageable_memory()];
    let backends = devices.iter().map(|it| Arc::clone(it) as Arc<dyn Device>).collect();
    let runtime = Arc::new(Runtime::new(backends, MemoryModel::Discrete, Vec::new()).unwrap());
    // SAFETY: the device runs no code.
    unsafe { runtime.register(library(KERNEL)) };
    let shared = Arc::clone(&runtime);
    on_threads(count, move |number| {
        // SAFETY: as above.
        let plugin = (number == 0).then(|| unsafe { shared.register(library(HostAddr(16))) });
        for step in 0..DEVICES {
            use_device(&shared, DeviceId(((number + step) % DEVICES) as u32), number as u32);
        }
        if let Some(plugin) = plugin {
            shared.for_each_block(|block| assert_eq!(block.span.len(), 8));
            shared.unregister(plugin).unwrap();
        }
    });
    runtime.for_each_block(|block| panic!("{block:?} is left"));
    assert!(devices.iter().all(|device| device.state.lock().blocks.is_empty()));
}

#[test]
fn a_few_threads_lose_nothing_in_many_orders() {
    explore(300, || threads_use_all_devices(3));
}

#[test]
fn sixty_four_threads_lose_nothing() {
    explore(2, || threads_use_all_devices(64));
}

#[test]
fn a_lane_has_one_holder_and_every_thread_gets_one() {
    explore(1000, || {
        let shared = Arc::new((Lanes::new(2), [false; 2].map(AtomicBool::new)));
        let for_threads = Arc::clone(&shared);
        on_threads(5, move |number| {
            let (lanes, held) = &*for_threads;
            // The first thread cannot start a lane, and must not use one up.
            let Ok(lane) = lanes.take(|lane| if number == 0 { Err(()) } else { Ok(lane) }) else {
                return;
            };
            assert!(!held[lane].swap(true, Ordering::Relaxed));
            thread::sleep(std::time::Duration::ZERO);
            held[lane].store(false, Ordering::Relaxed);
            lanes.give_back(lane);
        });
        let started = Arc::into_inner(shared).unwrap().0.retire();
        assert!(started == [0] || started == [0, 1]);
    });
}
