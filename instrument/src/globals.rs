//! Which variables the runtime is told of, and their padding on a device.

use std::borrow::Cow;

use crate::Error;
use crate::hooks::{GLOBAL_PADDING, Side};
use crate::ir::{Module, Variable, tokens};

/// LLVM's and OpenMP's tables, virtual tables, type information and guards.
const GENERATED: [&str; 6] = ["llvm.", ".", "__omp_", "_ZT", "_ZGV", "__llvm_"];
const UNLISTED: [&str; 8] = [
    "private",
    "unnamed_addr",
    "common",
    "weak",
    "linkonce",
    "available_externally",
    "thread_local",
    "addrspace",
];

fn is_generated(variable: &Variable) -> bool {
    GENERATED.iter().any(|prefix| tokens::bare(variable.name).starts_with(prefix))
}

/// Whether the linker may keep another module's definition instead.
fn is_replaceable(variable: &Variable) -> bool {
    variable.has("comdat") || variable.is("linkonce_odr") || variable.is("weak_odr")
}

pub fn is_listed(variable: &Variable, side: Side) -> bool {
    // An unchecked object's definition has no padding, and a dropped local has no address.
    let may_be_lost = is_replaceable(variable) && (side == Side::Device || variable.is("internal"));
    !(variable.initializer.is_empty()
        || may_be_lost
        || is_generated(variable)
        || variable.has("section")
        || tokens::all(variable.qualifiers).any(|qualifier| UNLISTED.contains(&qualifier)))
}

/// A constant needs them only if it has padding, from this module or the one that defines it.
pub fn has_hooks(variable: &Variable, side: Side) -> bool {
    let is_foreign = variable.initializer.is_empty() && !is_generated(variable);
    !variable.is("constant") || (side == Side::Device && (is_foreign || is_listed(variable, side)))
}

pub fn definition<'a>(
    variable: &Variable<'a>,
    module: &Module,
    side: Side,
) -> Result<Cow<'a, str>, Error> {
    if side == Side::Host || !is_listed(variable, side) {
        return Ok(variable.text.into());
    }
    let Variable { name, qualifiers, ty, initializer, properties, .. } = *variable;
    let stated = tokens::after(properties, "align");
    let least = match stated {
        Some(bytes) => bytes.parse().map_err(|_| Error::syntax(variable.text))?,
        None => module.types.layout(ty)?.alignment,
    };
    let alignment = format!(", align {}", least.max(GLOBAL_PADDING as u64));
    let properties = match stated {
        Some(bytes) => properties.replacen(&format!(", align {bytes}"), &alignment, 1),
        None => alignment + properties,
    };
    let padding = format!("[{GLOBAL_PADDING} x i8]");
    let value = format!("<{{ {ty} {initializer}, {padding} zeroinitializer }}>");
    Ok(format!("{name} = {qualifiers} <{{ {ty}, {padding} }}> {value}{properties}").into())
}
