//! Which hooks short pieces of IR get.

mod accesses;
mod calls;
mod locals;
mod modules;

use offsim_instrument::hooks::Side;
use offsim_instrument::instrument;

/// A module with `@f`, which has the pointers `%p` and `%q`, the number `%n`, and this body.
fn module(body: &str) -> String {
    let body: String = body.lines().map(|line| format!("  {}\n", line.trim())).collect();
    format!("define void @f(ptr %p, ptr %q, i64 %n) {{\nentry:\n{body}  ret void\n}}\n")
}

/// The calls of hooks, as `Op.guard(address, len, value)`, with `_` for a computed value.
fn hooks_in(module: &str, side: Side) -> Vec<String> {
    let checked = instrument(module, side).unwrap();
    let calls = checked.lines().filter_map(|line| line.strip_prefix("  call void @offsim."));
    let short = |call: &str| {
        let (name, rest) = call.split_once('(').unwrap();
        let arguments = rest.rsplit_once(')').unwrap().0.split(", ").map(|argument| {
            let value = argument.split_once(' ').unwrap().1;
            if value.starts_with("%.offsim.") { "_" } else { value }
        });
        format!("{name}({})", arguments.collect::<Vec<_>>().join(", "))
    };
    calls.map(short).collect()
}

#[track_caller]
fn on_host(body: &str, expected: &[&str]) {
    assert_eq!(hooks_in(&module(body), Side::Host), expected, "{body}");
}

#[track_caller]
fn on_device(body: &str, expected: &[&str]) {
    assert_eq!(hooks_in(&module(body), Side::Device), expected, "{body}");
}

const SYNCHRONIZE: &str = "Synchronize.forced(null, 0, 0)";
