//! Names the list items that flang calls `unknown`: all implicit ones, and an allocatable's data.

use rustc_hash::FxHashMap;

use crate::Error;
use crate::hooks::Side;
use crate::ir::{Access, Action, Instruction, Item, Kind, Module, Operand, Variable, tokens};
use crate::scope::Scope;

const NAMES: &str = "@.offload_mapnames";
const TYPES: &str = "@.offload_maptypes";
const BASES: &str = "%.offload_baseptrs";
const TASK_ENTRY: &str = "@.omp_target_task_proxy_func";
const MEMBER_OF_SHIFT: u32 = 48;
/// A descriptor reaches a construct through a few copies.
const MOST_STEPS: usize = 8;

/// The variable at each index of a construct's arrays.
type Bases = FxHashMap<usize, String>;

/// The new definition of each array of names, by its symbol.
pub fn complete<'a>(module: &Module<'a>) -> Result<FxHashMap<&'a str, String>, Error> {
    let (mut definitions, mut bases) = (FxHashMap::default(), FxHashMap::default());
    if !module.is_fortran {
        return Ok(definitions);
    }
    for item in &module.items {
        if let Item::Function(function) = item
            && function.text.contains(BASES)
        {
            let instructions = function.instructions()?;
            name_bases(&Scope::new(module, function, &instructions, Side::Host), &mut bases);
        }
    }
    let mut types = None;
    for variable in module.variables() {
        if variable.name.starts_with(TYPES) {
            types = Some(variable);
        } else if let Some(types) = types.filter(|_| variable.name.starts_with(NAMES)) {
            let bases = bases.remove(variable.name).unwrap_or_default();
            definitions.insert(variable.name, definition(variable, types, &bases, module));
        }
    }
    Ok(definitions)
}

/// Flang fills a construct's bases, and then passes its names on.
fn name_bases(scope: &Scope, of_arrays: &mut FxHashMap<String, Bases>) {
    let mut filled = Bases::default();
    for instruction in scope.instructions {
        if let Kind::Access(Access { action: Action::Store(base), pointer, .. }) = instruction.kind
            && scope.root(pointer.value).starts_with(BASES)
            && let Some(slot) = scope.definition(pointer.value)
            && let Some(index) = slot.operand(3).and_then(|index| index.parse().ok())
        {
            if index == 0 {
                filled.clear();
            }
            filled.extend(variable_behind(base.value, scope).map(|name| (index, name.into())));
        }
        let mut symbols = tokens::names(instruction.operands);
        if let Some(array) = symbols.find_map(|symbol| names_behind(symbol, scope.module)) {
            of_arrays.entry(array.into()).or_insert_with(|| std::mem::take(&mut filled));
        }
    }
}

/// The array of names that `symbol` is, or that the task which starts there passes on.
fn names_behind<'a>(symbol: &'a str, module: &Module<'a>) -> Option<&'a str> {
    let symbols_in = |function| match module.symbol(function) {
        Some(Item::Function(function)) => tokens::names(function.text),
        _ => tokens::names(""),
    };
    match symbol.starts_with(TASK_ENTRY) {
        true => symbols_in(symbol).flat_map(symbols_in).find(|it| it.starts_with(NAMES)),
        false => symbol.starts_with(NAMES).then_some(symbol),
    }
}

/// The variable that `value` is the address, a copy or the content of.
fn variable_behind<'a>(mut value: &'a str, scope: &Scope<'a>) -> Option<&'a str> {
    for _ in 0..MOST_STEPS {
        value = scope.root(value);
        let declared = || scope.instructions.iter().find_map(|it| it.variable_declared_at(value));
        let node = match scope.module.symbol(value) {
            Some(Item::Variable(variable)) => tokens::after(variable.properties, "!dbg"),
            _ => declared(),
        };
        if let Some(node) = node {
            return scope.module.variable_name(node);
        }
        let definition = scope.definition(value)?;
        value = match definition.kind {
            Kind::Access(Access { action: Action::Load, pointer, .. }) => pointer.value,
            Kind::Alloca { .. } => {
                scope.users(definition).iter().find_map(|it| source(it, value))?
            }
            // A new descriptor gets its base address last.
            _ if definition.opcode == "insertvalue" => definition.operand(1)?,
            _ => return None,
        };
    }
    None
}

/// What `user` puts in the temporary at `target`.
fn source<'a>(user: &Instruction<'a>, target: &str) -> Option<&'a str> {
    match &user.kind {
        Kind::Access(Access { action: Action::Store(stored), pointer, .. }) => {
            (pointer.value == target).then_some(stored.value)
        }
        Kind::Call(call) if user.calls("llvm.memcpy.") => match call.arguments[..] {
            [to, from, ..] if to.value == target => Some(from.value),
            _ => None,
        },
        _ => None,
    }
}

fn elements<'a>(array: &Variable<'a>) -> impl Iterator<Item = &'a str> {
    let fields = tokens::fields(tokens::inside(array.initializer));
    fields.into_iter().filter_map(|field| Some(Operand::parse(field)?.value))
}

/// Flang's form is `;file;name;line;column;;`.
fn is_unknown(string: &str, module: &Module) -> bool {
    let Some(Item::Variable(string)) = module.symbol(string) else { return false };
    string.initializer.rsplit(';').nth(4) == Some("unknown")
}

fn definition(names: &Variable, types: &Variable, bases: &Bases, module: &Module) -> String {
    let parents: Vec<u64> = elements(types)
        .map(|bits| bits.parse::<i64>().unwrap_or(0) as u64 >> MEMBER_OF_SHIFT)
        .collect();
    let (mut strings, mut pointers) = (String::new(), Vec::<String>::new());
    for (index, given) in elements(names).enumerate() {
        let is_member = parents.get(index).is_some_and(|&parent| parent != 0);
        // An allocatable's data comes after its descriptor.
        let inherited = pointers.last().filter(|last| is_member && *last != "null").cloned();
        let found = || {
            let text = format!(";;{};0;0;;", bases.get(&index)?);
            let symbol = format!("{}.{index}.name", names.name);
            let len = text.len() + 1;
            strings += &format!("\n{symbol} = private constant [{len} x i8] c\"{text}\\00\"");
            Some(symbol)
        };
        pointers.push(match is_unknown(given, module) {
            true => inherited.or_else(found).unwrap_or("null".into()),
            false => given.into(),
        });
    }
    let list: Vec<_> = pointers.iter().map(|pointer| format!("ptr {pointer}")).collect();
    names.text.replacen(names.initializer, &format!("[{}]", list.join(", ")), 1) + &strings
}
