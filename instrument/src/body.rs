//! Rewrites one function.

use rustc_hash::FxHashMap;

use crate::code::{Around, Code};
use crate::frame::Frame;
use crate::helpers::Helpers;
use crate::ir::{Function, Instruction, Kind, Module};
use crate::locals::Locals;
use crate::scope::Scope;
use crate::{Error, accesses, calls, header};

pub fn rewrite(
    function: &Function,
    module: &Module,
    helpers: &mut Helpers,
) -> Result<String, Error> {
    let instructions = function.instructions()?;
    let scope = Scope::new(module, function, &instructions, helpers.side);
    let locals = Locals::new(&scope);
    let mut frame = Frame::new(&scope, &locals)?;
    let mut code = Code::new(helpers);
    let mut hooks = Vec::with_capacity(instructions.len());
    let mut has_exited = false;
    for (index, (instruction, location)) in instructions.iter().zip(locations(&scope)).enumerate() {
        code.location = location;
        if index == frame.start {
            frame.enter(&mut code);
        }
        let entry = code.take().before;
        if index >= frame.start && !has_exited {
            hook(instruction, &scope, &locals, &frame, &mut code)?;
        }
        let mut around = code.take();
        around.before.insert_str(0, &entry);
        // Nothing may come between a `musttail` call and its `ret`.
        if matches!(instruction.opcode, "ret" | "resume" | "musttail") && !has_exited {
            frame.exit(&mut code);
            around = Around { before: around.before + &code.take().before, after: String::new() };
        }
        has_exited = instruction.opcode == "musttail";
        hooks.push(around);
    }
    Ok(header::rewrite(function, module, &frame) + &interleave(&instructions, &hooks, &frame))
}

/// For each instruction its own location, or else the last one before it, or else the first.
fn locations<'a>(scope: &Scope<'a>) -> impl Iterator<Item = Option<&'a str>> {
    let module = scope.module;
    let own =
        |instruction: &Instruction<'a>| instruction.location().filter(|at| module.has_line(at));
    let first = scope.instructions.iter().find_map(own);
    scope.instructions.iter().scan(first, move |last, instruction| {
        *last = own(instruction).or(*last);
        Some(*last)
    })
}

fn hook(
    instruction: &Instruction,
    scope: &Scope,
    locals: &Locals,
    frame: &Frame,
    code: &mut Code,
) -> Result<(), Error> {
    match (&instruction.kind, instruction.opcode) {
        _ if instruction.is_unsanitized() => {}
        (Kind::Access(access), _) if locals.has_hooks(access.pointer) => {
            accesses::hook(instruction, access, scope, code)?;
        }
        (Kind::Call(call), _) if instruction.calls("llvm.stackrestore") => {
            call.arguments.iter().for_each(|saved| frame.shrink(saved.value, code));
        }
        (Kind::Call(call), _) => calls::hook(instruction, call, scope, locals, code)?,
        (Kind::Alloca { .. }, _) => frame.grow(instruction, code)?,
        (_, "fence") => code.synchronized(|_| ()),
        (_, "landingpad") => {
            code.step_over();
            code.landed();
        }
        _ => {}
    }
    Ok(())
}

/// The body. What follows an `invoke` goes to the block where it continues, which clang gives no
/// other predecessor.
fn interleave(instructions: &[Instruction], hooks: &[Around], frame: &Frame) -> String {
    let after_invokes: FxHashMap<_, _> = (instructions.iter().zip(hooks))
        .filter_map(|(instruction, around)| {
            Some((instruction.call()?.continues_at?, &*around.after))
        })
        .collect();
    let (mut text, mut pending) = (String::new(), "");
    for (instruction, around) in instructions.iter().zip(hooks) {
        if instruction.opcode != "phi" {
            text += std::mem::take(&mut pending);
        }
        text += &around.before;
        if !frame.drops(instruction) {
            text += instruction.text;
            text.push('\n');
        }
        if let Kind::Label(label) = instruction.kind {
            pending = after_invokes.get(label).copied().unwrap_or_default();
        } else if instruction.call().is_none_or(|call| call.continues_at.is_none()) {
            text += &around.after;
        }
    }
    text + "}"
}
