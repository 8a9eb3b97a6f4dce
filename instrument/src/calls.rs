//! The hooks around a call.

use crate::Error;
use crate::code::{Bytes, Code};
use crate::hooks::Op;
use crate::ir::{Call, Callee, Instruction, Item, Kind, Operand};
use crate::library::{self, Effect, Size, Written};
use crate::locals::Locals;
use crate::scope::Scope;

struct Site<'a> {
    call: &'a Call<'a>,
    result: Option<&'a str>,
    scope: &'a Scope<'a>,
    locals: &'a Locals<'a>,
}

pub fn hook(
    instruction: &Instruction,
    call: &Call,
    scope: &Scope,
    locals: &Locals,
    code: &mut Code,
) -> Result<(), Error> {
    let site = Site { call, result: instruction.result, scope, locals };
    site.read_copied_arguments(code)?;
    let effect = match call.callee {
        Callee::Named(name) => match (scope.module.symbol(name), call.name()) {
            (Some(Item::Function(callee)), _) if callee.is_checked(scope.module) => Effect::Nothing,
            (_, name) => library::effect(name.unwrap_or_default(), scope.side),
        },
        Callee::Pointer(_) | Callee::Opaque => Effect::Unknown,
    };
    let effect = match effect {
        Effect::Arrays { writes, .. } if scope.is_at_declaration(instruction) => {
            Effect::Arrays { reads: &[], writes }
        }
        effect => effect,
    };
    if site.describe(effect, code).is_none() {
        // A function of the program's own with a library's name, and other parameters.
        code.take();
        site.read_copied_arguments(code)?;
        site.lend(code);
    }
    Ok(())
}

fn bytes<'a>(pointer: Operand<'a>, len: &'a str) -> Bytes<'a> {
    Bytes { address: pointer.value, len, alignment: pointer.alignment() }
}

impl<'a> Site<'a> {
    fn pointer(&self, index: usize) -> Option<Operand<'a>> {
        self.call.arguments.get(index).copied().filter(|argument| argument.ty.starts_with("ptr"))
    }

    fn address(&self, index: usize) -> Option<&'a str> {
        self.pointer(index).filter(Operand::is_pointer).map(|pointer| pointer.value)
    }

    fn integer(&self, index: usize, code: &mut Code) -> Option<String> {
        let argument = self.call.arguments.get(index)?;
        matches!(argument.ty, "i8" | "i32" | "i64").then(|| code.widen(*argument))
    }

    fn returned_pointer(&self) -> Option<&'a str> {
        self.result.filter(|_| self.call.returns == "ptr")
    }

    fn returned_integer(&self, code: &mut Code) -> Option<String> {
        let result = self.result?;
        match self.call.returns {
            "i32" => Some(code.value(format_args!("sext i32 {result} to i64"))),
            "i64" => Some(result.into()),
            _ => None,
        }
    }

    fn read_copied_arguments(&self, code: &mut Code) -> Result<(), Error> {
        for &argument in &self.call.arguments {
            if let Some(ty) = argument.by_value().filter(|_| self.locals.has_hooks(argument)) {
                let len = self.scope.module.types.layout(ty)?.size().to_string();
                code.tested(Op::LoadBytes, bytes(argument, &len), "0");
            }
        }
        Ok(())
    }

    fn lend(&self, code: &mut Code) {
        let mut callee = None;
        for &argument in &self.call.arguments {
            if self.locals.has_hooks(argument)
                && !argument.has("readonly")
                && !argument.has("byval")
            {
                let callee = callee.get_or_insert_with(|| match self.call.callee {
                    Callee::Named(name) if name.starts_with("@llvm.") => "0".into(),
                    Callee::Named(callee) | Callee::Pointer(callee) => code.address_of(callee),
                    Callee::Opaque => "0".into(),
                });
                code.lend(argument.value, callee);
                if let Some((variable, len)) = self.handle(argument) {
                    code.lend_handle(variable, len, callee);
                }
            }
        }
    }

    /// The small local variable with pointers that an argument points into, such as a `std::string`.
    fn handle(&self, argument: Operand<'a>) -> Option<(&'a str, u64)> {
        const LARGEST: u64 = 256;
        let variable = self.scope.root(argument.value);
        let Kind::Alloca { ty, count: None } = self.scope.definition(variable)?.kind else {
            return None;
        };
        let layout = self.scope.module.types.layout(ty).ok()?;
        (layout.has_pointer && layout.size() <= LARGEST).then_some((variable, layout.size()))
    }

    /// Gives nothing if the call does not have the types that the effect expects.
    fn describe(&self, effect: Effect, code: &mut Code) -> Option<()> {
        match effect {
            Effect::Nothing => {}
            Effect::Unknown => self.lend(code),
            Effect::Orders => code.synchronized(|_| ()),
            Effect::OrdersAndUnknown => code.synchronized(|code| self.lend(code)),
            Effect::Allocates(_) if self.allocates_coroutine() => {}
            Effect::Allocates(size) => drop(self.allocate(size, code)?),
            Effect::Creates(size) => self.create(size, code)?,
            Effect::Reallocates(size) => {
                code.always(Op::Free, self.address(0)?, "0");
                self.create(size, code)?;
            }
            Effect::AllocatesInto => self.allocate_into(code)?,
            Effect::Frees(index) => code.always(Op::Free, self.address(index)?, "0"),
            Effect::Copies { target, source } => {
                self.copy(self.pointer(target)?, self.pointer(source)?, code)?;
            }
            Effect::Fills | Effect::Zeroes if !self.locals.has_hooks(self.pointer(0)?) => {}
            Effect::Fills => {
                let (mut value, len) = (self.integer(1, code)?, self.integer(2, code)?);
                if self.call.arguments[1].ty != "i8" {
                    value = code.value(format_args!("and i64 {value}, 255"));
                }
                code.tested(Op::Fill, bytes(self.pointer(0)?, &len), &value);
            }
            Effect::Zeroes => {
                let len = self.integer(1, code)?;
                code.tested(Op::Fill, bytes(self.pointer(0)?, &len), "0");
            }
            Effect::Writes(index, written) => self.write(self.address(index)?, written, code)?,
            Effect::Reads(buffers, size) => {
                let len = self.size(size, code)?;
                for &index in buffers {
                    let buffer = self.pointer(index)?;
                    if self.locals.has_hooks(buffer) {
                        code.tested(Op::LoadBytes, bytes(buffer, &len), "0");
                    }
                }
            }
            Effect::Arrays { reads, writes } => self.use_arrays(reads, writes, code)?,
            Effect::Reduces(reads) => {
                let mut later = self.call.arguments.iter().skip(reads.last()? + 1);
                if !later.any(|it| it.is_pointer() && it.value.starts_with('%')) {
                    self.use_arrays(reads, None, code)?;
                }
                // Its result, if that comes first.
                if reads[0] > 0 {
                    code.lend(self.address(0)?, "0");
                }
            }
            Effect::Aborts => code.announce(Op::Abort),
            Effect::ReturnsTwice => {
                self.lend(code);
                code.step_over();
                code.landed();
            }
        }
        Some(())
    }

    fn use_arrays(&self, reads: &[usize], writes: Option<usize>, code: &mut Code) -> Option<()> {
        for &index in reads {
            code.always(Op::LoadArray, self.address(index)?, "0");
        }
        if let Some(index) = writes {
            let descriptor = self.address(index)?;
            // An assignment may allocate.
            code.lend(descriptor, "0");
            code.step_over();
            code.always(Op::WroteArray, descriptor, "0");
        }
        Some(())
    }

    /// LLVM fills a coroutine's frame with code that has no hooks.
    fn allocates_coroutine(&self) -> bool {
        let size = self.call.arguments.first().and_then(|size| self.scope.definition(size.value));
        size.is_some_and(|size| size.calls("llvm.coro.size"))
    }

    fn size(&self, size: Size, code: &mut Code) -> Option<String> {
        Some(match size {
            Size::Bytes(index) => self.integer(index, code)?,
            Size::Product(first, second) => {
                let (first, second) = (self.integer(first, code)?, self.integer(second, code)?);
                code.value(format_args!("mul i64 {first}, {second}"))
            }
            Size::Task => {
                let (task, shared) = (self.integer(3, code)?, self.integer(4, code)?);
                let padded = code.value(format_args!("add i64 {task}, 7"));
                let aligned = code.value(format_args!("and i64 {padded}, -8"));
                code.value(format_args!("add i64 {aligned}, {shared}"))
            }
        })
    }

    /// Returns the length.
    fn allocate(&self, size: Size, code: &mut Code) -> Option<String> {
        code.step_over();
        let len = self.size(size, code)?;
        code.always(Op::Allocated, self.returned_pointer()?, &len);
        Some(len)
    }

    fn create(&self, size: Size, code: &mut Code) -> Option<()> {
        let (len, block) = (self.allocate(size, code)?, self.returned_pointer()?);
        let failed = code.value(format_args!("icmp eq ptr {block}, null"));
        let len = code.value(format_args!("select i1 {failed}, i64 0, i64 {len}"));
        code.always(Op::Wrote, block, &len);
        Some(())
    }

    fn allocate_into(&self, code: &mut Code) -> Option<()> {
        code.step_over();
        let (slot, len) = (self.address(0)?, self.integer(2, code)?);
        let status = self.returned_integer(code)?;
        let done = code.value(format_args!("icmp eq i64 {status}, 0"));
        let written = code.value(format_args!("select i1 {done}, i64 8, i64 0"));
        code.always(Op::Wrote, slot, &written);
        let stored = code.value(format_args!("load ptr, ptr {slot}, align 1"));
        let block = code.value(format_args!("select i1 {done}, ptr {stored}, ptr null"));
        code.always(Op::Allocated, &block, &len);
        Some(())
    }

    fn copy(&self, target: Operand, source: Operand, code: &mut Code) -> Option<()> {
        let len = &self.integer(2, code)?;
        match (self.locals.has_hooks(target), self.locals.has_hooks(source)) {
            (true, true) => code.copy(bytes(target, len), bytes(source, len)),
            (true, false) if source.is_pointer() => {
                let source = code.address_of(source.value);
                code.tested(Op::Copy, bytes(target, len), &source);
            }
            (true, false) => code.tested(Op::StoreBytes, bytes(target, len), "0"),
            (false, true) => code.tested(Op::LoadBytes, bytes(source, len), "0"),
            (false, false) => {}
        }
        Some(())
    }

    fn write(&self, buffer: &str, written: Written, code: &mut Code) -> Option<()> {
        let mut start = buffer.to_owned();
        if let Written::Suffix = written {
            let size = code.string_size(buffer);
            let len = code.value(format_args!("sub i64 {size}, 1"));
            start = code.value(format_args!("getelementptr i8, ptr {buffer}, i64 {len}"));
        }
        code.step_over();
        let len = match written {
            Written::Exactly(index) => self.integer(index, code)?,
            Written::Received(limit) => self.counted(0, Some(limit), code)?,
            Written::Printed(limit) => self.counted(1, limit, code)?,
            Written::Items(size) => {
                let (count, size) = (self.returned_integer(code)?, self.integer(size, code)?);
                code.value(format_args!("mul i64 {count}, {size}"))
            }
            Written::String | Written::Suffix => {
                self.returned_pointer()?;
                code.string_size(&start)
            }
            Written::Line => code.string_size(self.returned_pointer()?),
        };
        code.always(Op::Wrote, &start, &len);
        Some(())
    }

    /// The result plus `extra`, but no more than an argument, and 0 after a failure.
    fn counted(&self, extra: u8, limit: Option<usize>, code: &mut Code) -> Option<String> {
        let result = self.returned_integer(code)?;
        let failed = code.value(format_args!("icmp slt i64 {result}, 0"));
        let mut len = code.value(format_args!("add i64 {result}, {extra}"));
        if let Some(limit) = limit {
            let limit = self.integer(limit, code)?;
            let fits = code.value(format_args!("icmp ult i64 {len}, {limit}"));
            len = code.value(format_args!("select i1 {fits}, i64 {len}, i64 {limit}"));
        }
        Some(code.value(format_args!("select i1 {failed}, i64 0, i64 {len}")))
    }
}
