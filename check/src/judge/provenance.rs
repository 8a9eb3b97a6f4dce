//! Finds the pointer through which a kernel reached for host memory: the nearest one at or below
//! the address, among its arguments and in the device's data.

use offsim_runtime::device::Route;
use offsim_runtime::{Argument, Block, DeviceId, HostAddr, Name, Purpose, Region};

use super::block::{item_label, with_origin};
use super::whereabouts::Atlas;
use crate::{Finding, Role, Trace};

const WORD: usize = size_of::<usize>();
/// A pointer further below the address is not taken for its source.
const REACH: usize = 256 << 20;
const CLOSE: usize = 1 << 20;
const EARLY: usize = 256;
/// Bounds the search, by bytes of each block and by blocks.
const SCANNED_BYTES: usize = 256 << 10;
const SCANNED_BLOCKS: usize = 1024;

pub struct Source {
    distance: usize,
    holder: Holder,
}

enum Holder {
    /// A captured pointer whose data is not mapped.
    Unmapped(Name),
    /// A pointer that the kernel got as it is.
    Literal(Name),
    Member {
        block: Block,
        offset: usize,
    },
}

pub fn find(
    atlas: &Atlas<'_>,
    device: DeviceId,
    region: &Region,
    address: HostAddr,
) -> Option<Source> {
    let mut best: Option<Source> = None;
    let mut offer = |value: usize, holder| {
        let distance = match HostAddr(value) - address {
            // A stencil, or the C library's aligned loads, start a little before a pointer.
            early @ 1..=EARLY => CLOSE / 2 + early,
            _ => address - HostAddr(value),
        };
        if value >= CLOSE && distance < best.as_ref().map_or(REACH, |best| best.distance) {
            best = Some(Source { distance, holder });
        }
    };
    let is_mapped = |address| matches!(atlas.runtime.mapped_address(device, address), Ok(Some(_)));
    for argument in &region.arguments {
        match *argument {
            Argument::Literal(value, name) => offer(value, Holder::Literal(name)),
            Argument::Mapped(item) if item.span.is_empty() && !is_mapped(item.span.start()) => {
                offer(item.base.0, Holder::Unmapped(item.name));
            }
            _ => {}
        }
    }
    let mut blocks = Vec::new();
    atlas.for_each_block(|block| {
        if block.device == device && blocks.len() < SCANNED_BLOCKS {
            blocks.push(block);
        }
    });
    // Last, so that a tie goes to a pointer that was really seen on the device.
    blocks.sort_by_key(|block| matches!(block.purpose, Purpose::Declared(_)));
    for block in blocks {
        let skipped = block.span.start().0.wrapping_neg() % WORD;
        for (index, value) in
            words_of(atlas, &block, skipped).unwrap_or_default().into_iter().enumerate()
        {
            offer(value, Holder::Member { block, offset: skipped + index * WORD });
        }
    }
    best
}

/// Gives nothing if the faulted device no longer answers.
fn words_of(atlas: &Atlas<'_>, block: &Block, skipped: usize) -> Option<Vec<usize>> {
    let mut words = vec![0; block.span.len().saturating_sub(skipped).min(SCANNED_BYTES) / WORD];
    if let Purpose::Declared(host) = block.purpose {
        // An image's globals die with the device, so the host's instance stands in.
        // SAFETY: a registered variable is valid for its whole size, and `words` is no larger.
        unsafe {
            (host + skipped).as_ptr().copy_to(words.as_mut_ptr().cast(), size_of_val(&words[..]))
        };
        return Some(words);
    }
    let device = atlas.runtime.device(block.device).ok()?;
    let stream = device.create_stream().ok()?;
    let route = Route::Download {
        from: block.span.start() + skipped,
        to: HostAddr::of(words.as_mut_ptr()),
    };
    // SAFETY: `words` has that size, and is left alone until the stream is synchronized.
    let queued = unsafe { device.copy(stream, route, size_of_val(&words[..])) };
    queued.and(device.synchronize(stream)).and(device.destroy_stream(stream)).ok()?;
    Some(words)
}

impl Source {
    pub fn is_close(&self) -> bool {
        self.distance < CLOSE
    }

    /// Completes the finding that `start` makes from a description of the pointer.
    pub fn explain(&self, start: impl FnOnce(String) -> Finding) -> Finding {
        match self.holder {
            Holder::Unmapped(name) => {
                let pointer =
                    name.map_or("p", |name| name.expression.split('[').next().unwrap_or("p"));
                start(item_label(name, 0))
                    .about(name)
                    .detail("what it points to is not mapped, so the kernel got the host's address")
                    .help(format!("map the data, as in `map({pointer}[0:n])`"))
            }
            Holder::Literal(name) => start(item_label(name, 0))
                .about(name)
                .detail(
                    "it was passed untranslated, as `is_device_ptr`, \
                 `has_device_addr` and `firstprivate` do",
                )
                .help("pass a device address, or map the data instead"),
            Holder::Member { block, offset } => {
                let item = item_label(block.name, block.span.len());
                let pointer = match block.purpose {
                    Purpose::Allocated(_) => format!("the pointer at offset {offset} of a block"),
                    Purpose::Declared(_) if block.span.len() == WORD => item,
                    _ => format!("the pointer at offset {offset} of {item}"),
                };
                with_origin(start(pointer), &block).help(match block.purpose {
                    Purpose::Declared(_) => {
                        "a `link` variable, and what a global pointer points to, \
                     must be mapped before use"
                    }
                    _ => {
                        "copying a pointer does not map its data; map that too, \
                     as in `map(s, s.p[0:n])`"
                    }
                })
            }
        }
    }
}

/// If the data has a device copy that the kernel bypassed, says so.
pub fn with_existing_mapping(
    finding: Finding,
    atlas: &Atlas<'_>,
    device: DeviceId,
    address: HostAddr,
) -> Finding {
    let mappings = atlas.runtime.mappings(device).unwrap_or_default();
    match mappings.iter().find(|mapping| mapping.host.contains(address)) {
        Some(mapping) => {
            let item = item_label(mapping.name, mapping.host.len());
            let message =
                format!("the data has a device copy at another address, mapped as {item}");
            finding.about(mapping.name).note(Role::Mapped, message, Trace::of_site(mapping.site))
        }
        None => finding,
    }
}
