//! The mapping table, the fill and the scenario runner, each alone.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput};
use offsim_conformance::subject::{Direct, Simulated};
use offsim_conformance::{Campaign, Entrant};
use offsim_runtime::device::Pool;
use offsim_runtime::mapping::{Counts, Mapping, Storage, Table};
use offsim_runtime::{DeviceAddr, DeviceId, HostAddr, MemoryModel, Pointer, Runtime, Site};
use offsim_sim::{Options, Platform, Profile};

const STRIDE: usize = 64;

fn mapping(index: usize) -> Mapping {
    let start = HostAddr((index + 1) * STRIDE);
    Mapping {
        host: start.span(STRIDE / 2),
        base: start,
        device: DeviceAddr(start.0),
        storage: Storage::Owned { padding: 0 },
        counts: Counts::default(),
        name: None,
        site: Site::UNKNOWN,
    }
}

fn table(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("table");
    for size in [4, 1000, 100_000, 1_000_000] {
        let mut table = Table::default();
        (0..size).for_each(|index| table.insert(mapping(index)));
        // In an order that no prefetcher follows.
        let mut scattered = (0..).map(|step: usize| mapping(step * 7919 % size));
        let mut next = || black_box(scattered.next().expect("it has no end"));
        group.bench_function(BenchmarkId::new("find", size), |bencher| {
            bencher.iter(|| table.containing(next().host.start() + 1).map(|it| it.device))
        });
        group.bench_function(BenchmarkId::new("remove and insert", size), |bencher| {
            bencher.iter(|| {
                let removed = table.remove(next().host.start());
                table.insert(removed.expect("every index is mapped"));
            })
        });
    }
}

fn fill(criterion: &mut Criterion) {
    const DEVICE: DeviceId = DeviceId(0);
    let platform = Platform::new(Options::new([Profile::cuda()])).expect("the simulator starts");
    let runtime = Runtime::new(platform.devices(), MemoryModel::Discrete, Vec::new());
    let runtime = runtime.expect("a discrete model suits every device");
    let mut group = criterion.benchmark_group("fill");
    for len in [64, 64 << 10, 128 << 20] {
        let block = runtime.allocate(DEVICE, Pool::Device, len + 1, Site::UNKNOWN);
        let block = block.expect("the device has room");
        group.throughput(Throughput::Bytes(len as u64));
        for (name, offset) in [("aligned", 0), ("with edges", 1)] {
            let start = Pointer::Device(DEVICE, block + offset);
            group.bench_function(BenchmarkId::new(name, len), |bencher| {
                bencher.iter(|| {
                    // SAFETY: no host memory is named.
                    unsafe { runtime.fill(start, 7, len, Site::UNKNOWN) }.expect("it fits")
                })
            });
        }
    }
}

fn scenarios(criterion: &mut Criterion) {
    let campaign = Campaign { cases: 100, ..Campaign::default() };
    let mut group = criterion.benchmark_group("scenarios");
    group.throughput(Throughput::Elements(campaign.cases));
    for profile in [Profile::cuda(), Profile::hsa()] {
        let name = profile.name.clone();
        let mut entrants = [Entrant::Live(Box::new(Direct::new(Simulated(profile))))];
        group.bench_function(name, |bencher| {
            bencher.iter(|| {
                let outcome = campaign.run(&mut entrants, |_, _, _| Ok(()));
                assert!(!outcome.expect("the simulator starts").has_failures());
            })
        });
    }
}

fn main() {
    let second = std::time::Duration::from_secs(1);
    let quick =
        Criterion::default().sample_size(20).warm_up_time(second / 2).measurement_time(second);
    let mut criterion = quick.configure_from_args();
    table(&mut criterion);
    fill(&mut criterion);
    scenarios(&mut criterion);
    criterion.final_summary();
}
