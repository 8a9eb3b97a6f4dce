//! The log that `LIBOMPTARGET_INFO` asks for. The bits are LLVM's; the words are ours.

use std::sync::atomic::{AtomicU32, Ordering};

use offsim_process::stdio::Stream;
use offsim_runtime::mapping::{MapItem, MapType, Mapping};
use offsim_runtime::{Construct, DeviceId, Event, Location, Name, Observer, Runtime, Site};

/// What a bit of the variable switches on.
#[derive(Clone, Copy)]
pub enum Topic {
    ListItems = 0x1,
    AlreadyMapped = 0x2,
    Tables = 0x4,
    MappingChanges = 0x8,
    Launches = 0x10,
    Transfers = 0x20,
    Unmatched = 0x40,
    /// Not one of LLVM's.
    Tasking = 0x100,
}

static TOPICS: AtomicU32 = AtomicU32::new(0);

pub fn set_topics(bits: u32) {
    TOPICS.store(bits, Ordering::Relaxed);
}

pub fn read_environment() {
    let value = std::env::var("LIBOMPTARGET_INFO").unwrap_or_default();
    let bits = match value.trim().strip_prefix("0x") {
        Some(hex) => i64::from_str_radix(hex, 16),
        None => value.trim().parse(),
    };
    set_topics(bits.unwrap_or(0) as u32);
}

pub fn wants(topic: Topic) -> bool {
    TOPICS.load(Ordering::Relaxed) & topic as u32 != 0
}

fn print(location: Location, site: &Site, text: &str) {
    let at = site
        .source
        .as_ref()
        .map(|source| format!(" at {}:{}", source.file, source.line))
        .unwrap_or_default();
    let who = match location {
        Location::Host => "host".into(),
        Location::Device(device) => device.to_string(),
    };
    Stream::Err.write(format!("offsim {who} info{at}: {text}\n").as_bytes());
}

fn name_of(name: Name) -> &'static str {
    name.map_or("unknown", |name| &name.expression)
}

fn describe_item(item: &MapItem) -> String {
    let direction =
        match (item.map_type.contains(MapType::TO), item.map_type.contains(MapType::FROM)) {
            (true, true) => "tofrom",
            (true, false) => "to",
            (false, true) => "from",
            (false, false) => "alloc",
        };
    let modifiers = (item.map_type - MapType::TO - MapType::FROM).iter_names();
    let modifiers: String =
        modifiers.map(|(name, _)| format!(" ({})", name.to_lowercase())).collect();
    format!("\n  {direction}({})[{}]{modifiers}", name_of(item.name), item.span.len())
}

fn describe_mapping(mapping: &Mapping) -> String {
    let references =
        if mapping.is_permanent() { "infinite".into() } else { mapping.counts.dynamic.to_string() };
    format!(
        "{}, {} bytes, host {}, device {}, references {references}, holds {}",
        name_of(mapping.name),
        mapping.host.len(),
        mapping.host.start(),
        mapping.device,
        mapping.counts.holds
    )
}

pub fn dump_tables(runtime: &Runtime, site: &Site) {
    for (device, _) in runtime.devices() {
        let mappings = runtime.mappings(device).unwrap_or_default();
        let rows: String =
            mappings.iter().map(|mapping| format!("\n  {}", describe_mapping(mapping))).collect();
        print(Location::Device(device), site, &format!("mappings: {}{rows}", mappings.len()));
    }
}

pub fn dump_tables_if_asked(runtime: &Runtime, site: &Site) {
    if wants(Topic::Tables) {
        dump_tables(runtime, site);
    }
}

pub struct Log;

impl Observer for Log {
    #[inline]
    fn observe(&self, site: &'static Site, event: &Event<'_>) {
        if TOPICS.load(Ordering::Relaxed) != 0
            && let Some((topic, location, text)) = describe(event)
            && wants(topic)
        {
            print(location, site, &text);
        }
    }
}

#[cold]
fn describe(event: &Event<'_>) -> Option<(Topic, Location, String)> {
    let on = |topic, device: DeviceId, text| Some((topic, Location::Device(device), text));
    match *event {
        Event::Begin { device, construct, items } => {
            let construct = match construct {
                Construct::Target => "target region",
                Construct::EnterData => "entering data region",
                Construct::ExitData => "exiting data region",
                Construct::Update => "update",
            };
            on(
                Topic::ListItems,
                device,
                format!("{construct}{}", items.iter().map(describe_item).collect::<String>()),
            )
        }
        Event::Mapped { device, mapping } => {
            on(Topic::MappingChanges, device, format!("new mapping: {}", describe_mapping(mapping)))
        }
        Event::Unmapped { device, mapping } => on(
            Topic::MappingChanges,
            device,
            format!("removing mapping: {}", describe_mapping(mapping)),
        ),
        Event::Recounted { device, mapping } => on(
            Topic::AlreadyMapped,
            device,
            format!("mapping exists: {}", describe_mapping(mapping)),
        ),
        Event::Unmatched { device, item } => {
            on(Topic::Unmatched, device, format!("{} matches no mapping", name_of(item.name)))
        }
        Event::Attached { device, pointer, value } => {
            on(Topic::Transfers, device, format!("attaching the pointer at {pointer} to {value}"))
        }
        Event::Filled { device, span, byte } => on(
            Topic::Transfers,
            device,
            format!("filling {} bytes at {} with {byte:#04x}", span.len(), span.start()),
        ),
        Event::Copied { from, to, len, name, .. } => {
            let location =
                if to.location() == Location::Host { from.location() } else { to.location() };
            Some((
                Topic::Transfers,
                location,
                format!("copying {len} bytes of {} from {from} to {to}", name_of(name)),
            ))
        }
        Event::Launch { device, kernel, args, .. } => on(
            Topic::Launches,
            device,
            format!("launching kernel {kernel} with {} arguments", args.len()),
        ),
        Event::Tasking(call) => Some((Topic::Tasking, Location::Host, format!("{call:?}"))),
        _ => None,
    }
}
