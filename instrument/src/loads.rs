//! Tells a load that uses a value from one that only carries bytes along.

use crate::hooks::Op;
use crate::ir::{Access, Action, Callee, Instruction, Kind, Order, tokens};
use crate::scope::Scope;

/// Where clang puts the variables that a region captures by value.
const CAPTURE_SLOTS: [&str; 3] = ["%.offload_baseptrs", "%.offload_ptrs", "%agg.captured"];
const REGION_ENTRIES: [&str; 2] = ["__omp_offloading_", "__kmpc_fork_"];
/// Clang's calls of these have no attributes, whatever they pass.
const BUILT_IN: [&str; 4] = ["llvm.", "__kmpc_", "__tgt_", "__atomic_"];

/// The hook of a load that is not atomic, if it has one.
pub fn op(load: &Instruction, access: &Access, scope: &Scope) -> Option<Op> {
    if load.is_named("%fake.use")
        || is_unused_half(load, scope)
        || initializes_private_copy(load, scope)
        || keeps_other_bits(load, scope)
        || keeps_other_lanes(load, access, scope)
    {
        None
    } else if is_part_of_struct(load, access, scope) || is_captured(load, access, scope) {
        Some(Op::LoadBytes)
    } else if load.is_named("%bf.load") || picks_lanes(load, scope) {
        Some(Op::LoadPart)
    } else {
        Some(Op::Load)
    }
}

/// The region may never read that copy.
fn initializes_private_copy(load: &Instruction, scope: &Scope) -> bool {
    scope.is_at_declaration(load) && scope.only_user(load).and_then(store_target).is_some()
}

/// Whether it begins an assignment to a bit-field. A read can have a `bf.clear` too.
fn keeps_other_bits(load: &Instruction, scope: &Scope) -> bool {
    let cleared = scope.only_user(load).filter(|user| user.is_named("%bf.clear"));
    load.is_named("%bf.load")
        && cleared.is_some_and(|cleared| {
            let set = scope.only_user(cleared).filter(|user| user.is_named("%bf.set"));
            set.is_some_and(|set| set.operand(0) == cleared.result)
        })
}

/// Whether it begins an assignment to some elements of a vector.
fn keeps_other_lanes(load: &Instruction, access: &Access, scope: &Scope) -> bool {
    let merged = scope.only_user(load).filter(|user| {
        matches!(user.opcode, "insertelement" | "shufflevector")
            && user.operand(0) == load.result
            && !matches!(user.operand(1), Some("poison" | "undef"))
    });
    let store = merged.and_then(|merged| scope.only_user(merged));
    store.and_then(store_target) == Some(access.pointer.value)
}

/// Whether it is the part of a complex number that `creal` or `cimag` drops.
fn is_unused_half(load: &Instruction, scope: &Scope) -> bool {
    let name = load.result.unwrap_or_default().trim_end_matches(|c: char| c.is_ascii_digit());
    (name.ends_with(".real") || name.ends_with(".imag")) && scope.users(load).is_empty()
}

fn picks_lanes(load: &Instruction, scope: &Scope) -> bool {
    scope
        .only_user(load)
        .is_some_and(|user| matches!(user.opcode, "extractelement" | "shufflevector"))
}

fn store_target<'a>(instruction: &Instruction<'a>) -> Option<&'a str> {
    match &instruction.kind {
        Kind::Access(Access { action: Action::Store(_), pointer, .. }) => Some(pointer.value),
        _ => None,
    }
}

/// Whether it fetches a struct, or a register's worth of one, to pass or return it.
fn is_part_of_struct(load: &Instruction, access: &Access, scope: &Scope) -> bool {
    let is_coerced = scope.definition(access.pointer.value).is_some_and(|pointer| {
        // The parts of a complex number are members of a literal struct too, but have names.
        let is_literal = matches!(pointer.kind, Kind::Element { ty, .. } if ty.starts_with('{'));
        pointer.is_named("%coerce.dive") || (is_literal && pointer.is_named("%"))
    });
    let is_handed_over = scope.only_user(load).is_some_and(|user| match &user.kind {
        // Clang promises of every scalar argument that all its bits are defined.
        Kind::Call(call) => {
            !matches!(call.callee, Callee::Opaque)
                && !BUILT_IN.iter().any(|prefix| user.calls(prefix))
                && call.arguments.iter().any(|a| Some(a.value) == load.result && !a.has("noundef"))
        }
        _ => user.opcode == "ret" && access.pointer.value == "%retval",
    });
    scope.module.types.bits(access.ty).is_none() || is_coerced || is_handed_over
}

/// Whether it only copies a variable for an OpenMP region, which may never read it.
fn is_captured(load: &Instruction, access: &Access, scope: &Scope) -> bool {
    let captures = |user: &&Instruction| match store_target(user) {
        Some(target) => is_capture_slot(target, scope),
        None => REGION_ENTRIES.iter().any(|prefix| user.calls(prefix)),
    };
    match scope.users(load) {
        // A `nowait` region leaves the loads of its pointers unused.
        [] => access.ty == "ptr" && access.order == Order::Plain,
        users => users.iter().all(captures),
    }
}

fn is_capture_slot(pointer: &str, scope: &Scope) -> bool {
    let root = scope.root(pointer);
    let is_task_private = scope.definition(pointer).is_some_and(|member| {
        matches!(member.kind, Kind::Element { ty, .. } if tokens::bare(ty).contains(".kmp_privates.t"))
    });
    is_task_private || root.contains(".casted") || CAPTURE_SLOTS.iter().any(|s| root.starts_with(s))
}
