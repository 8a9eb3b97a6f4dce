//! Writes the instructions that go around one of the program's.

use std::fmt::Display;

use crate::helpers::{Guard, Helpers};
use crate::hooks::{Op, Side};
use crate::ir::Operand;

/// Some of the program's memory.
#[derive(Clone, Copy)]
pub struct Bytes<'a> {
    pub address: &'a str,
    /// An `i64` value.
    pub len: &'a str,
    pub alignment: u64,
}

#[derive(Default)]
pub struct Around {
    pub before: String,
    pub after: String,
}

pub struct Code<'a> {
    helpers: &'a mut Helpers,
    /// The `!dbg` node of what is written next.
    pub location: Option<&'a str>,
    values: usize,
    before: Option<String>,
    text: String,
}

impl<'a> Code<'a> {
    pub fn new(helpers: &'a mut Helpers) -> Self {
        Self { helpers, location: None, values: 0, before: None, text: String::new() }
    }

    /// What is written from now on goes after the program's instruction.
    pub fn step_over(&mut self) {
        self.before = Some(std::mem::take(&mut self.text));
    }

    /// Takes all that was written.
    pub fn take(&mut self) -> Around {
        let text = std::mem::take(&mut self.text);
        match self.before.take() {
            Some(before) => Around { before, after: text },
            None => Around { before: text, after: String::new() },
        }
    }

    fn write(&mut self, instruction: impl Display) {
        self.text += &match self.location {
            Some(location) => format!("  {instruction}, !dbg {location}\n"),
            None => format!("  {instruction}\n"),
        };
    }

    /// Returns the name of the result. A number would upset those of the program's values.
    pub fn value(&mut self, operation: impl Display) -> String {
        self.values += 1;
        let name = format!("%.offsim.{}", self.values);
        self.write(format_args!("{name} = {operation}"));
        name
    }

    /// An unsigned integer of at most 64 bits, as an `i64`.
    pub fn widen(&mut self, integer: Operand) -> String {
        let Operand { ty, value, .. } = integer;
        if ty == "i64" || value.parse::<u64>().is_ok() {
            value.into()
        } else {
            self.value(format_args!("zext {ty} {value} to i64"))
        }
    }

    pub fn address_of(&mut self, pointer: &str) -> String {
        self.value(format_args!("ptrtoint ptr {pointer} to i64"))
    }

    pub fn string_size(&mut self, string: &str) -> String {
        let helper = self.helpers.string_size();
        self.value(format_args!("call i64 {helper}(ptr {string})"))
    }

    pub fn stack_pointer(&mut self) -> String {
        let intrinsic = self.helpers.stack_pointer();
        self.value(format_args!("call ptr {intrinsic}()"))
    }

    fn hook(&mut self, op: Op, guard: Guard, address: &str, len: &str, value: &str) {
        let helper = self.helpers.hook(op, guard);
        self.write(format_args!("call void {helper}(ptr {address}, i64 {len}, i64 {value})"));
    }

    fn entries(&self, bytes: Bytes) -> Option<u64> {
        self.helpers.entries(bytes.len.parse().ok()?, bytes.alignment)
    }

    pub fn always(&mut self, op: Op, address: &str, len: &str) {
        self.hook(op, Guard::Always, address, len, "0");
    }

    pub fn tested(&mut self, op: Op, bytes: Bytes, value: &str) {
        let tested =
            self.entries(bytes).map(|entries| Guard::Table { entries, source_entries: None });
        self.hook(op, tested.unwrap_or(Guard::Always), bytes.address, bytes.len, value);
    }

    /// Tests both sides.
    pub fn copy(&mut self, target: Bytes, source: Bytes) {
        let guard = match (self.entries(target), self.entries(source)) {
            (Some(entries), source_entries @ Some(_)) => Guard::Table { entries, source_entries },
            _ => Guard::Always,
        };
        let source = self.address_of(source.address);
        self.hook(Op::Copy, guard, target.address, target.len, &source);
    }

    pub fn lend(&mut self, pointer: &str, callee: &str) {
        let guard = match self.helpers.side {
            Side::Host => Guard::Table { entries: 1, source_entries: None },
            // The first byte says nothing of the others.
            Side::Device => Guard::Always,
        };
        self.hook(Op::Lend, guard, pointer, "0", callee);
    }

    pub fn lend_handle(&mut self, variable: &str, len: u64, callee: &str) {
        self.hook(Op::LendHandle, Guard::Always, variable, &len.to_string(), callee);
    }

    /// Tells of something that matters only on the host.
    pub fn announce(&mut self, op: Op) {
        if self.helpers.side == Side::Host {
            let guard = if op == Op::Synchronize { Guard::Forced } else { Guard::Always };
            self.hook(op, guard, "null", "0", "0");
        }
    }

    /// Says, on the host, that a jump has left the frames below this one.
    pub fn landed(&mut self) {
        if self.helpers.side == Side::Host {
            let top = self.stack_pointer();
            self.always(Op::Unwound, &top, "0");
        }
    }

    /// Announces synchronization on both sides of the program's instruction, and of its `hooks`.
    pub fn synchronized<T>(&mut self, hooks: impl FnOnce(&mut Self) -> T) -> T {
        self.announce(Op::Synchronize);
        let result = hooks(self);
        self.step_over();
        self.announce(Op::Synchronize);
        result
    }
}
