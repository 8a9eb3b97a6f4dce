//! The hooks at which local variables begin and end their lives.

use crate::Error;
use crate::code::{Bytes, Code};
use crate::hooks::{Op, Side};
use crate::ir::{Instruction, Kind, tokens};
use crate::locals::{Exposure, Locals};
use crate::scope::Scope;

const OFFLOADING: [&str; 3] = ["__tgt_", "omp_target_", "__kmpc_omp_target_task_alloc"];
const UNNAMED_OBJECTS: [&str; 4] = ["%.", "%agg.", "%ref.tmp", "%atomic-temp"];

/// A variable with hooks that has its place for the whole call.
struct Slot<'a> {
    name: &'a str,
    len: String,
    alignment: u64,
    /// [`Op::Undeclare`] or [`Op::Leave`].
    end: Op,
}

pub struct Frame<'a> {
    scope: &'a Scope<'a>,
    locals: &'a Locals<'a>,
    /// The index of the first instruction after the leading `alloca`s. A hook among those would
    /// make the later ones dynamic.
    pub start: usize,
    slots: Vec<Slot<'a>>,
    /// The stack pointer on entry, if variables with hooks come to lie below it. The return
    /// address would not do, since after inlining it is the caller's.
    base: Option<String>,
}

impl<'a> Frame<'a> {
    pub fn new(scope: &'a Scope<'a>, locals: &'a Locals<'a>) -> Result<Self, Error> {
        let leads = |(index, instruction): &(usize, &Instruction)| match instruction.kind {
            Kind::Label(_) => *index == 0,
            Kind::Alloca { count, .. } => count.is_none(),
            _ => false,
        };
        let start = scope.instructions.iter().enumerate().take_while(leads).count();
        let mut frame = Self { scope, locals, start, slots: Vec::new(), base: None };
        if frame.is_coroutine() {
            return Ok(frame);
        }
        let offloads = scope.instructions.iter().any(|i| OFFLOADING.iter().any(|p| i.calls(p)));
        let parameters = scope.function.named_parameters();
        let parameters = parameters.filter_map(|p| Some((p.value, p.by_value()?, p.alignment())));
        let allocas = scope.instructions[..start].iter().filter_map(|instruction| {
            let Kind::Alloca { ty, .. } = instruction.kind else { return None };
            let alignment =
                tokens::after(instruction.operands, "align").and_then(|n| n.parse().ok());
            Some((instruction.result?, ty, alignment.unwrap_or(1)))
        });
        for (name, ty, alignment) in parameters.chain(allocas) {
            let Some(exposure) = locals.hooked(name) else { continue };
            let layout = scope.module.types.layout(ty)?;
            let is_named = !UNNAMED_OBJECTS.iter().any(|prefix| name.starts_with(prefix));
            let may_be_mapped = scope.side == Side::Host
                && exposure == Exposure::Escapes
                && (layout.has_array || (offloads && is_named));
            let end = if may_be_mapped { Op::Undeclare } else { Op::Leave };
            frame.slots.push(Slot { name, len: layout.size().to_string(), alignment, end });
        }
        Ok(frame)
    }

    /// A coroutine's variables outlive its returns, in memory that LLVM lays out later.
    fn is_coroutine(&self) -> bool {
        self.scope.function.has("presplitcoroutine", self.scope.module)
    }

    pub fn declares(&self) -> bool {
        self.slots.iter().any(|slot| slot.end == Op::Undeclare)
    }

    /// Whether it is a lifetime marker that would let a variable with hooks share its place.
    pub fn drops(&self, instruction: &Instruction) -> bool {
        let variable = instruction.call().and_then(|call| call.arguments.last());
        instruction.calls("llvm.lifetime.")
            && variable.is_some_and(|variable| self.locals.hooked(variable.value).is_some())
            && !self.is_coroutine()
    }

    /// Whether it makes room on the stack, after the start, for a variable with hooks.
    fn grows(&self, instruction: &Instruction) -> bool {
        matches!(instruction.kind, Kind::Alloca { .. })
            && instruction.result.is_some_and(|name| self.locals.hooked(name).is_some())
            && !self.is_coroutine()
    }

    pub fn enter(&mut self, code: &mut Code<'a>) {
        let Scope { instructions, module, function, .. } = self.scope;
        if function.name == "@main" {
            code.announce(Op::Started);
        }
        if instructions[self.start..].iter().any(|instruction| self.grows(instruction)) {
            self.base = Some(code.stack_pointer());
        }
        if !self.declares() {
            return;
        }
        let declarations: Vec<_> =
            instructions.iter().filter_map(Instruction::declaration).collect();
        let entry = code.location;
        for slot in self.slots.iter().filter(|slot| slot.end == Op::Undeclare) {
            let declared = declarations.iter().find(|(name, _)| *name == slot.name);
            code.location = declared.map(|&(_, at)| at).filter(|at| module.has_line(at)).or(entry);
            code.always(Op::Declared, slot.name, &slot.len);
        }
        code.location = entry;
    }

    /// For an `alloca` after the start.
    pub fn grow(&self, instruction: &Instruction, code: &mut Code) -> Result<(), Error> {
        if let (Some(name), Kind::Alloca { ty, count }) = (instruction.result, &instruction.kind)
            && self.scope.side == Side::Host
            && self.grows(instruction)
        {
            code.step_over();
            let size = self.scope.module.types.layout(ty)?.size();
            let count = count.map_or_else(|| "1".into(), |count| code.widen(count));
            let len = code.value(format_args!("mul i64 {count}, {size}"));
            code.always(Op::Declared, name, &len);
        }
        Ok(())
    }

    /// For the end of a variable-length array's block.
    pub fn shrink(&self, saved: &str, code: &mut Code) {
        if self.base.is_some() {
            code.always(Op::Unwound, saved, "0");
        }
    }

    pub fn exit(&self, code: &mut Code) {
        if let Some(base) = &self.base {
            code.always(Op::Unwound, base, "0");
        }
        for &Slot { name: address, ref len, alignment, end } in self.slots.iter().rev() {
            match end {
                Op::Leave => code.tested(end, Bytes { address, len, alignment }, "0"),
                _ => code.always(end, address, len),
            }
        }
    }
}
