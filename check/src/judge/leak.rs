//! Lists what is still allocated or mapped, once for each place that made it.

use std::collections::HashMap;

use offsim_runtime::{Block, Purpose, Runtime};

use super::block::{counted, item_label};
use crate::{Finding, Kind, Trace};

struct Leak {
    first: Block,
    blocks: usize,
    bytes: usize,
}

pub fn find(runtime: &Runtime) -> Vec<Finding> {
    let mut leaks = HashMap::new();
    runtime.for_each_block(|block| {
        if let Purpose::Allocated(_) | Purpose::Mapped(_) = block.purpose {
            let key =
                (std::ptr::from_ref(block.site), block.name.map(std::ptr::from_ref), block.device);
            let leak = leaks.entry(key).or_insert(Leak { first: block, blocks: 0, bytes: 0 });
            leak.blocks += 1;
            leak.bytes += block.span.len();
        }
    });
    let mut leaks: Vec<_> = leaks.into_values().collect();
    leaks.sort_by_key(|&Leak { first, bytes, .. }| {
        let call = first.site.caller.as_ref().map(|caller| caller.offset);
        (std::cmp::Reverse(bytes), call, first.name.map(|name| &name.expression), first.device)
    });
    leaks.iter().map(finding).collect()
}

fn finding(&Leak { first, blocks, bytes }: &Leak) -> Finding {
    let (device, total) = (first.device, counted(bytes, "byte"));
    let (message, help) = match first.purpose {
        Purpose::Allocated(_) => {
            let verb = if blocks == 1 { "is" } else { "are" };
            (
                format!("{} on {device} {verb} never freed ({total})", counted(blocks, "block")),
                "free device memory after its last use",
            )
        }
        _ => {
            let (item, mappings) =
                (item_label(first.name, first.span.len()), counted(blocks, "mapping"));
            let message =
                format!("{item} is still mapped to {device} at exit ({mappings}, {total})");
            (message, "match each `target enter data` with a `target exit data`")
        }
    };
    Finding::new(Kind::Leak, message, Trace::of_site(first.site)).about(first.name).help(help)
}
