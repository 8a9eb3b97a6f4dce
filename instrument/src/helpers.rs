//! The functions that test the table and call the hook.
//!
//! They are always inlined and have no debug information, so their code takes the location of
//! their call, and the pass never has to split a block.

use std::collections::BTreeMap;

use crate::descriptor;
use crate::hooks::{Op, Side, device, host};
use crate::ir::Module;

const LIKELY: &str = r#"!prof !{!"branch_weights", i32 2000, i32 1}"#;
const UNLIKELY: &str = r#"!prof !{!"branch_weights", i32 1, i32 100000}"#;
/// How many of the program's bytes one byte of a device's table describes.
const BYTES_PER_ENTRY: u64 = 4;
const WORD: u64 = 8;
const HIGH_BITS: u64 = 0xaaaa_aaaa_aaaa_aaaa;

const STRING_SIZE: &str = "\
define internal i64 @offsim.string_size(ptr %string) alwaysinline nounwind {
  %null = icmp eq ptr %string, null
  br i1 %null, label %none, label %measure
measure:
  %len = call i64 @strlen(ptr %string)
  %size = add i64 %len, 1
  ret i64 %size
none:
  ret i64 0
}
";

/// The address is that of the end of the `lea`, so the byte before it has the store's location.
const HERE_INLINE: &str = r#"i32 asm sideeffect "leal 0(%rip), $0", "=r"()"#;
/// For flang, which has no assembler.
const HERE_BY_CALL: &str = "preserve_mostcc i32 @offsim.here()";
/// It is weak so that the optimizer learns nothing from its body, and keeps every call.
const HERE: &str = "\
define weak hidden preserve_mostcc i32 @offsim.here() noinline nounwind {
  %caller = call ptr @llvm.returnaddress(i32 0)
  %low = ptrtoint ptr %caller to i32
  ret i32 %low
}
";

/// When the hook is called, once the module is attached.
#[derive(Clone, Copy)]
pub enum Guard {
    Always,
    Forced,
    /// If so many bytes of the table say so: those for the address, or those for a copy's source.
    Table {
        entries: u64,
        source_entries: Option<u64>,
    },
}

/// The helpers that a module uses.
pub struct Helpers {
    pub side: Side,
    /// What gives the low half of its own code address.
    here: &'static str,
    definitions: BTreeMap<String, String>,
    /// What they call, by name.
    imports: BTreeMap<&'static str, &'static str>,
}

impl Helpers {
    pub fn new(side: Side, module: &Module) -> Self {
        let (definitions, imports) = (BTreeMap::new(), BTreeMap::new());
        let mut helpers = Self { side, here: HERE_INLINE, definitions, imports };
        if module.is_fortran && side == Side::Device {
            helpers.here = HERE_BY_CALL;
            helpers.definitions.insert("@offsim.here".into(), HERE.into());
            helpers.import("@llvm.returnaddress", "declare ptr @llvm.returnaddress(i32)\n");
        }
        helpers
    }

    /// Declares a function, unless the module has it.
    pub fn import(&mut self, name: &'static str, declaration: &'static str) {
        self.imports.insert(name, declaration);
    }

    /// How many bytes of the table answer for an access, unless they are too many to test inline.
    pub fn entries(&self, len: u64, alignment: u64) -> Option<u64> {
        if self.side == Side::Host {
            return (len <= host::REACH as u64).then_some(1);
        }
        let furthest_start = BYTES_PER_ENTRY.saturating_sub(alignment);
        let entries = len.checked_add(furthest_start)?.div_ceil(BYTES_PER_ENTRY).max(1);
        (entries <= 2 * WORD).then_some(entries)
    }

    /// The name of a `void (ptr address, i64 len, i64 value)`.
    pub fn hook(&mut self, op: Op, guard: Guard) -> String {
        let name = match guard {
            Guard::Always => format!("@offsim.{op:?}.always"),
            Guard::Forced => format!("@offsim.{op:?}.forced"),
            Guard::Table { entries, source_entries: None } => format!("@offsim.{op:?}.{entries}"),
            Guard::Table { entries, source_entries: Some(source) } => {
                format!("@offsim.{op:?}.{entries}.{source}")
            }
        };
        if !self.definitions.contains_key(&name) {
            self.definitions
                .insert(name.clone(), definition(&name, op, guard, self.side, self.here));
        }
        name
    }

    /// The name of an `i64 (ptr)` that counts a string's bytes with its end, or 0 for null.
    pub fn string_size(&mut self) -> &'static str {
        let name = "@offsim.string_size";
        self.definitions.insert(name.into(), STRING_SIZE.into());
        self.import("@strlen", "declare i64 @strlen(ptr)\n");
        name
    }

    /// The name of a `ptr ()`.
    pub fn stack_pointer(&mut self) -> &'static str {
        let name = "@llvm.stacksave.p0";
        self.import(name, "declare ptr @llvm.stacksave.p0()\n");
        name
    }

    pub fn definitions(self, module: &Module) -> String {
        let missing = self.imports.iter().filter(|(name, _)| module.symbol(name).is_none());
        missing
            .map(|(_, &text)| text)
            .chain(self.definitions.values().map(String::as_str))
            .collect()
    }
}

fn writes(op: Op) -> bool {
    matches!(
        op,
        Op::Store | Op::StoreBytes | Op::AtomicStore | Op::AtomicUpdate | Op::Copy | Op::Fill
    )
}

fn definition(name: &str, op: Op, guard: Guard, side: Side, here: &str) -> String {
    let test = match side {
        Side::Host => host_test(op, guard),
        Side::Device => device_test(op, guard, here),
    };
    let (branch, cold) = match guard {
        Guard::Always => ("br label %call".into(), ""),
        _ => (format!("br i1 %wanted, label %call, label %done, {UNLIKELY}"), "cold "),
    };
    let (link, op) = (descriptor::link(side), op as u32);
    // The table's address is set before any checked function starts, and then stays.
    format!(
        "define internal void {name}(ptr %address, i64 %len, i64 %value) alwaysinline nounwind {{
  %table = load ptr, ptr @{link}, align 8, !invariant.load !{{}}
  %attached = icmp ne ptr %table, null
  br i1 %attached, label %test, label %done, {LIKELY}
test:
  %target = ptrtoint ptr %address to i64
{test}  {branch}
call:
  %hook = load ptr, ptr getelementptr (ptr, ptr @{link}, i64 1), align 8
  notail call void %hook(i64 %target, i64 %len, i64 %value, i32 {op}) {cold}nomerge nounwind
  br label %done
done:
  ret void
}}
"
    )
}

/// Loads `{address}.bits`.
fn host_bits(address: &str) -> String {
    let (shift, last) = (host::LINE_SHIFT, host::LINES - 1);
    format!(
        "  {address}.line = lshr i64 {address}, {shift}
  {address}.index = and i64 {address}.line, {last}
  {address}.at = getelementptr i8, ptr %table, i64 {address}.index
  {address}.bits = load i8, ptr {address}.at, align 1
"
    )
}

fn host_test(op: Op, guard: Guard) -> String {
    let addresses: &[_] = match guard {
        Guard::Always => return String::new(),
        Guard::Forced => &[],
        Guard::Table { source_entries: None, .. } => &["%target"],
        Guard::Table { .. } => &["%target", "%value"],
    };
    let force = if op == Op::Synchronize { host::ORDERS } else { host::FORCE };
    let mut text = format!(
        "  %force.at = getelementptr i8, ptr %table, i64 {force}
  %any0 = load i8, ptr %force.at, align 1
"
    );
    for (index, address) in addresses.iter().enumerate() {
        text += &host_bits(address);
        text += &format!("  %any{} = or i8 %any{index}, {address}.bits\n", index + 1);
    }
    let is_load = matches!(op, Op::Load | Op::LoadBytes | Op::LoadPart | Op::AtomicLoad);
    let mask = if is_load { host::LOADS } else { u8::MAX };
    text += &format!("  %masked = and i8 %any{}, {mask}\n", addresses.len());
    text + "  %wanted = icmp ne i8 %masked, 0\n"
}

/// Finds `{address}.slot` and the `{address}.offset` in its window.
fn device_slot(address: &str) -> String {
    let (windows, last) = (device::WINDOWS, device::WINDOW_COUNT - 1);
    format!(
        "  {address}.high = lshr i64 {address}, 32
  {address}.window = and i64 {address}.high, {last}
  {address}.windows = getelementptr i8, ptr %table, i64 {windows}
  {address}.window.at = getelementptr i64, ptr {address}.windows, i64 {address}.window
  {address}.distance = load i64, ptr {address}.window.at, align 8
  {address}.slot = getelementptr i8, ptr %table, i64 {address}.distance
  {address}.offset = and i64 {address}, 4294967295
"
    )
}

/// Sets `{address}.wanted` if `mask`, cut to so many entries, finds a bit in them or in `FORCE`.
fn device_wanted(address: &str, entries: u64, mask: u64) -> String {
    let width = entries.next_power_of_two().min(WORD);
    let ty = format!("i{}", 8 * width);
    let mask = mask >> (8 * (WORD - entries.min(WORD)));
    let mut text = format!(
        "  {address}.index = udiv i64 {address}.offset, {BYTES_PER_ENTRY}
  {address}.at = getelementptr i8, ptr {address}.slot, i64 {address}.index
  {address}.first = load {ty}, ptr {address}.at, align 1
"
    );
    let mut bits = format!("{address}.first");
    if entries > WORD {
        let last_word = entries - WORD;
        text += &format!(
            "  {address}.last.at = getelementptr i8, ptr {address}.at, i64 {last_word}
  {address}.last = load i64, ptr {address}.last.at, align 1
  {address}.both = or i64 {bits}, {address}.last
"
        );
        bits = format!("{address}.both");
    }
    let force = device::FORCE;
    text + &format!(
        "  {address}.force.at = getelementptr i8, ptr %table, i64 {force}
  {address}.force = load {ty}, ptr {address}.force.at, align 1
  {address}.bits = or {ty} {bits}, {address}.force
  {address}.masked = and {ty} {address}.bits, {mask}
  {address}.wanted = icmp ne {ty} {address}.masked, 0
"
    )
}

fn device_writer(here: &str) -> String {
    let (writers, shift) = (device::WRITERS, device::WRITER_SHIFT);
    format!(
        "  %writer = notail call {here} nomerge nounwind memory(inaccessiblemem: readwrite)
  %line = lshr i64 %target.offset, {shift}
  %writers = getelementptr i8, ptr %target.slot, i64 {writers}
  %writer.at = getelementptr i32, ptr %writers, i64 %line
  store i32 %writer, ptr %writer.at, align 4
"
    )
}

fn device_test(op: Op, guard: Guard, here: &str) -> String {
    let Guard::Table { entries, source_entries } = guard else {
        if !writes(op) {
            return String::new();
        }
        let skip_empty = "  %empty = icmp eq i64 %len, 0
  br i1 %empty, label %done, label %record
record:
";
        return skip_empty.to_owned() + &device_slot("%target") + &device_writer(here);
    };
    let mask = if writes(op) || op == Op::Leave { u64::MAX } else { HIGH_BITS };
    let mut text = device_slot("%target") + &device_wanted("%target", entries, mask);
    if let Some(entries) = source_entries {
        text += &(device_slot("%value") + &device_wanted("%value", entries, HIGH_BITS));
    }
    if writes(op) {
        text += &device_writer(here);
    }
    let source = if source_entries.is_some() { "%value.wanted" } else { "false" };
    text + &format!("  %wanted = or i1 %target.wanted, {source}\n")
}
