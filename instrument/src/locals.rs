//! Decides which local variables have hooks. The others can still become registers.

use rustc_hash::FxHashMap;

use crate::ir::{Action, Call, Instruction, Kind, Operand, tokens};
use crate::scope::Scope;

/// What clang makes to talk to the OpenMP runtime. No C or C++ name starts like these.
const TEMPORARY_NAMES: [&str; 7] = [
    "%.offload_",
    "%.omp.",
    "%.dep.arr",
    "%dep.counter.",
    "%.threadid_temp.",
    "%.zero.addr",
    "%.bound.zero.addr",
];
const TEMPORARY_TYPES: [&str; 2] =
    ["%struct.__tgt_kernel_arguments", "[1 x %struct.__va_list_tag]"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exposure {
    /// Only the compiler's own code and the runtime use it.
    Internal,
    /// It holds only what this function stores.
    Private,
    /// It is given a copy of memory that has hooks, and with that the state of those bytes.
    Copied,
    /// Other code may have its address.
    Escapes,
}

/// A function's `alloca`s, and the parameters that are passed to it in memory.
pub struct Locals<'a> {
    scope: &'a Scope<'a>,
    exposures: FxHashMap<&'a str, Exposure>,
}

impl<'a> Locals<'a> {
    pub fn new(scope: &'a Scope<'a>) -> Self {
        let in_memory = scope.function.named_parameters().filter(|p| p.by_value().is_some());
        let mut exposures: FxHashMap<_, _> =
            in_memory.map(|p| (p.value, Exposure::Private)).collect();
        for instruction in scope.instructions {
            if let (Some(name), Kind::Alloca { ty, .. }) = (instruction.result, &instruction.kind) {
                let is_internal = TEMPORARY_TYPES.contains(ty)
                    || TEMPORARY_NAMES.iter().any(|prefix| name.starts_with(prefix));
                exposures
                    .insert(name, if is_internal { Exposure::Internal } else { Exposure::Private });
            }
        }
        let mut locals = Self { scope, exposures };
        scope.instructions.iter().for_each(|instruction| locals.note_escapes(instruction));
        locals.follow_copies();
        locals
    }

    /// Returns whether that is news.
    fn expose(&mut self, pointer: &'a str, exposure: Exposure) -> bool {
        let known = self.exposures.get_mut(self.scope.root(pointer));
        known.filter(|known| **known == Exposure::Private).map(|known| *known = exposure).is_some()
    }

    fn note_escapes(&mut self, instruction: &Instruction<'a>) {
        let escaping: Vec<_> = match &instruction.kind {
            Kind::Label(_) | Kind::Record | Kind::Alloca { .. } | Kind::Element { .. } => return,
            Kind::Access(access) => match access.action {
                Action::Load => return,
                Action::Store(stored) | Action::Update(stored) => vec![stored.value],
            },
            Kind::Call(_)
                if ["llvm.lifetime.", "llvm.dbg.", "llvm.mem"]
                    .iter()
                    .any(|p| instruction.calls(p)) =>
            {
                return;
            }
            Kind::Call(call) => {
                let by_address = call.arguments.iter().filter(|a| a.by_value().is_none());
                by_address.map(|argument| argument.value).collect()
            }
            Kind::Other => tokens::names(instruction.operands).collect(),
        };
        for value in escaping {
            self.expose(value, Exposure::Escapes);
        }
    }

    fn follow_copies(&mut self) {
        let copies = self.scope.instructions.iter().filter(|instruction| {
            instruction.calls("llvm.memcpy.") || instruction.calls("llvm.memmove.")
        });
        let copies: Vec<&Call> = copies.filter_map(Instruction::call).collect();
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for copy in &copies {
                if let [target, source, ..] = copy.arguments[..] {
                    changed |=
                        self.has_hooks(source) && self.expose(target.value, Exposure::Copied);
                }
            }
        }
    }

    /// Of the local variable that `pointer` points into, if that has hooks.
    pub fn hooked(&self, pointer: &str) -> Option<Exposure> {
        let exposure = self.exposures.get(self.scope.root(pointer)).copied();
        exposure.filter(|exposure| matches!(exposure, Exposure::Copied | Exposure::Escapes))
    }

    /// Whether an access through this pointer, local or not, has hooks.
    pub fn has_hooks(&self, pointer: Operand) -> bool {
        let root = self.scope.root(pointer.value);
        pointer.is_pointer()
            && match self.exposures.contains_key(root) {
                true => self.hooked(root).is_some(),
                false => self.scope.may_be_watched(root),
            }
    }
}
