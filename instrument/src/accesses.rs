//! The hooks of loads, stores and atomic operations.

use crate::code::{Bytes, Code};
use crate::hooks::Op;
use crate::ir::{Access, Action, Instruction, Operand, Order};
use crate::scope::Scope;
use crate::{Error, loads};

pub fn hook(
    instruction: &Instruction,
    access: &Access,
    scope: &Scope,
    code: &mut Code,
) -> Result<(), Error> {
    let len = scope.module.types.layout(access.ty)?.accessed.to_string();
    let bytes = Bytes { address: access.pointer.value, len: &len, alignment: access.alignment };
    let hook = |code: &mut Code| match (access.action, access.order) {
        (Action::Update(_), _) => code.tested(Op::AtomicUpdate, bytes, "0"),
        (Action::Load, Order::Atomic) => code.tested(Op::AtomicLoad, bytes, "0"),
        (Action::Store(_), Order::Atomic) => code.tested(Op::AtomicStore, bytes, "0"),
        (Action::Load, _) => {
            if let Some(op) = loads::op(instruction, access, scope) {
                code.tested(op, bytes, "0");
            }
        }
        (Action::Store(stored), _) => match as_word(stored, scope, code) {
            Some(value) => code.tested(Op::Store, bytes, &value),
            None => code.tested(Op::StoreBytes, bytes, "0"),
        },
    };
    if access.order == Order::Plain {
        hook(code)
    } else {
        code.synchronized(hook)
    }
    Ok(())
}

/// The bits of a value as an `i64`, if they fit.
fn as_word(stored: Operand, scope: &Scope, code: &mut Code) -> Option<String> {
    let Operand { ty, value, .. } = stored;
    let bits = scope.module.types.bits(ty).filter(|&bits| bits <= 64)?;
    if stored.is_pointer() {
        Some(code.address_of(value))
    } else if ty.starts_with('i') {
        Some(code.widen(stored))
    } else if ty.contains("ptr") {
        None
    } else {
        let integer = code.value(format_args!("bitcast {ty} {value} to i{bits}"));
        Some(if bits == 64 {
            integer
        } else {
            code.value(format_args!("zext i{bits} {integer} to i64"))
        })
    }
}
