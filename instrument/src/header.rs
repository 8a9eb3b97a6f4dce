//! The first line of a checked function.

use crate::frame::Frame;
use crate::hooks::SIGNATURE;
use crate::ir::{Function, Module, tokens};

pub fn rewrite(function: &Function, module: &Module, frame: &Frame) -> String {
    let Function { name, parameters, properties, .. } = *function;
    let mut properties = properties.to_owned();
    if !tokens::has(&properties, "prefix") {
        let is_later =
            |token: &str| matches!(token, "prologue" | "personality") || token.starts_with('!');
        let later = tokens::positions(&properties).find(|(_, token)| is_later(token));
        properties.insert_str(later.map_or(properties.len(), |(at, _)| at), &prefix(function));
    }
    // An exception ends the variables of the frames that it leaves, but not those that were inlined
    // into the one that catches it.
    if frame.declares()
        && !function.has("nounwind", module)
        && !function.has("alwaysinline", module)
    {
        let group = tokens::positions(&properties).find(|(_, token)| token.starts_with('#'));
        if let Some((at, _)) = group {
            properties.insert_str(at, "noinline ");
        }
    }
    format!("{}{name}{parameters}{properties}{{\n", prelude(function))
}

/// Hooks can make a C `inline` function too big to inline, so it gets a definition of its own.
fn prelude(function: &Function) -> String {
    if !function.is_c_inline() {
        return function.prelude.into();
    }
    let linkage = ["define", "available_externally", "dso_local", "hidden", "protected"];
    format!("define internal{}", tokens::skip(function.prelude, &linkage))
}

/// LLVM aligns the start of the prefix, so that is padded to keep the function's own alignment.
fn prefix(function: &Function) -> String {
    let alignment = tokens::after(function.properties, "align").and_then(|n| n.parse().ok());
    let len = SIGNATURE.len().max(alignment.unwrap_or(0));
    let padding = std::iter::repeat_n(SIGNATURE[0], len - SIGNATURE.len());
    let bytes: String = padding.chain(SIGNATURE).map(|byte| format!("\\{byte:02X}")).collect();
    format!("prefix [{len} x i8] c\"{bytes}\" ")
}
