//! `offsim devices`: shows simulated kinds of device, with their pools, and real GPUs.

use std::fmt::Write as _;
use std::io::Write as _;

use anyhow::Result;
use offsim_conformance::Spec;
use offsim_hw::{Driver, Gpu, GpuId};
use offsim_runtime::device::Pool;
use offsim_sim::{Availability, Grain, PoolKind, Profile, Vendor};

use crate::device_spec::DeviceSpec;

/// Shows the built-in devices and the GPUs that are present, or those named
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  offsim devices\n  offsim devices --device sim:small.toml")]
pub struct Options {
    /// A kind of device to show, which checks its profile too; it can be repeated
    #[arg(long = "device", value_name = "SPEC")]
    devices: Vec<DeviceSpec>,
}

/// Gives the exit status.
pub fn show(options: &Options) -> Result<u8> {
    let mut texts = Vec::new();
    for spec in &options.devices {
        match spec {
            DeviceSpec::Simulated(profile) => texts.push(describe(profile)?),
            DeviceSpec::Gpus(ids) => {
                for id in ids {
                    texts.push(describe_gpu(&id.describe().map_err(anyhow::Error::msg)?));
                }
            }
        }
    }
    if options.devices.is_empty() {
        texts = Spec::built_in().map(|profile| describe(&profile)).collect::<Result<_, _>>()?;
        texts.extend(Driver::ALL.into_iter().flat_map(|driver| match driver.gpus() {
            Ok(gpus) => gpus.iter().map(describe_gpu).collect(),
            Err(why) => vec![format!("{driver}:N: none; {why}\n")],
        }));
    }
    let text = texts.join("\n");
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(0),
    }
}

/// Exactly, in the largest unit that divides it.
fn size(bytes: usize) -> String {
    const UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];
    let power = (bytes.trailing_zeros() as usize / 10).min(UNITS.len() - 1);
    format!("{} {}", bytes >> (10 * power), UNITS[power])
}

fn describe_gpu(gpu: &Gpu) -> String {
    let either = |is_so, yes: &str| if is_so { yes.into() } else { "no".to_string() };
    let peers: Vec<_> =
        gpu.peers.iter().map(|&ordinal| GpuId { ordinal, ..gpu.id }.to_string()).collect();
    let rows = [
        ("architecture", gpu.architecture.to_string()),
        ("driver", gpu.driver_version.clone()),
        ("uid", gpu.uid.clone()),
        ("capacity", size(gpu.capacity)),
        ("alignment", size(gpu.alignment)),
        ("max_threads", gpu.limits.max_threads.to_string()),
        (
            "peer_access",
            either(!peers.is_empty(), &format!("on request, for {}", peers.join(", "))),
        ),
        ("managed_memory", either(gpu.has_managed_memory, "yes")),
        ("unified_memory", either(gpu.reaches_pageable_memory, "kernels reach all host memory")),
    ];
    rows.iter().fold(gpu.id.label(&gpu.name) + "\n", |text, (key, value)| {
        text + &format!("  {key:<16}{value}\n")
    })
}

fn describe(profile: &Profile) -> Result<String, std::fmt::Error> {
    let mut text = String::new();
    let title = [profile.device_name(), profile.description.clone()].join(": ");
    writeln!(text, "{}", title.trim_end_matches(": ").replace(char::is_control, " "))?;
    let pageable = match profile.unified_memory {
        Availability::Never => "kernels never reach pageable memory",
        Availability::OnRequest => "for a program that requires unified_shared_memory",
        Availability::Always => "kernels reach all host memory",
    };
    for (key, value) in [
        ("vendor", profile.vendor.to_string()),
        ("capacity", size(profile.capacity)),
        ("alignment", size(profile.alignment)),
        ("max_threads", profile.max_threads.to_string()),
        ("peer_access", profile.peer_access.to_string()),
        ("unified_memory", format!("{} ({pageable})", profile.unified_memory)),
    ] {
        writeln!(text, "  {key:<16}{value}")?;
    }
    let mut row = |[pool, size, grain, owner, others]: [&str; 5]| {
        writeln!(text, "  {pool:<16}{size:<15} {grain:<8}{owner:<8}{others}")
    };
    row(["POOL", "SIZE", "GRAIN", "OWNER", "OTHERS WITH ACCESS"])?;
    for &pool in &profile.pools {
        let (capacity, owner) = match pool.memory() {
            Pool::Device => (profile.capacity, "device"),
            Pool::Pinned | Pool::Managed => (profile.host_capacity, "host"),
        };
        let is_first = profile.default_pool(pool.memory()) == Some(pool);
        let size = if is_first { size(capacity) } else { "(same memory)".into() };
        let grain = if pool.grain() == Grain::Fine { "fine" } else { "coarse" };
        row([&pool.to_string(), &size, grain, owner, others(profile, pool)])?;
    }
    Ok(text)
}

fn others(profile: &Profile, pool: PoolKind) -> &'static str {
    let host_can_be_granted = profile.vendor == Vendor::Hsa && pool == PoolKind::DeviceCoarse;
    match (pool.memory(), profile.peer_access, host_can_be_granted) {
        (Pool::Pinned, ..) if profile.vendor == Vendor::Hsa => "devices on request",
        (Pool::Pinned | Pool::Managed, ..) => "devices",
        (Pool::Device, Availability::Never, false) => "none",
        (Pool::Device, Availability::Never, true) => "the host on request",
        (Pool::Device, Availability::OnRequest, false) => "peers on request",
        (Pool::Device, Availability::OnRequest, true) => "peers and the host on request",
        (Pool::Device, Availability::Always, false) => "peers",
        (Pool::Device, Availability::Always, true) => "peers, and the host on request",
    }
}
