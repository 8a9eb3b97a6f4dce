//! Where a function's values come from, and what uses them.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::globals;
use crate::hooks::Side;
use crate::ir::{Access, Action, Function, Instruction, Item, Kind, Module, tokens};

pub struct Scope<'a> {
    pub module: &'a Module<'a>,
    pub function: &'a Function<'a>,
    pub instructions: &'a [Instruction<'a>],
    pub side: Side,
    definitions: FxHashMap<&'a str, &'a Instruction<'a>>,
    users: FxHashMap<&'a str, Vec<&'a Instruction<'a>>>,
    /// The locations of Fortran's declarations.
    declarations: FxHashSet<&'a str>,
}

impl<'a> Scope<'a> {
    pub fn new(
        module: &'a Module<'a>,
        function: &'a Function<'a>,
        instructions: &'a [Instruction<'a>],
        side: Side,
    ) -> Self {
        let mut definitions = FxHashMap::default();
        let mut users = FxHashMap::<_, Vec<_>>::default();
        for instruction in instructions {
            definitions.extend(instruction.result.map(|name| (name, instruction)));
            if !matches!(instruction.kind, Kind::Label(_) | Kind::Record) {
                for name in tokens::names(instruction.operands) {
                    users.entry(name).or_default().push(instruction);
                }
            }
        }
        let declarations = instructions.iter().filter(|_| module.is_fortran);
        let declarations = declarations.filter_map(|it| Some(it.declaration()?.1)).collect();
        Self { module, function, instructions, side, definitions, users, declarations }
    }

    /// Whether flang has put it at a variable's declaration, as it does a `firstprivate` copy.
    pub fn is_at_declaration(&self, instruction: &Instruction) -> bool {
        instruction.location().is_some_and(|location| self.declarations.contains(location))
    }

    pub fn definition(&self, value: &str) -> Option<&'a Instruction<'a>> {
        self.definitions.get(value).copied()
    }

    pub fn users(&self, of: &Instruction) -> &[&'a Instruction<'a>] {
        of.result.and_then(|name| self.users.get(name)).map_or(&[], Vec::as_slice)
    }

    pub fn only_user(&self, of: &Instruction) -> Option<&'a Instruction<'a>> {
        if let [user] = self.users(of) { Some(user) } else { None }
    }

    /// The value of which `pointer` is an element or member.
    pub fn root<'v>(&self, mut pointer: &'v str) -> &'v str
    where
        'a: 'v,
    {
        while let Some(Instruction { kind: Kind::Element { base, .. }, .. }) =
            self.definition(pointer)
        {
            pointer = base;
        }
        if pointer.starts_with("getelementptr") {
            return tokens::names(pointer).find(|name| name.starts_with('@')).unwrap_or(pointer);
        }
        pointer
    }

    /// Whether a root that is no local variable may point to memory that the runtime follows.
    pub fn may_be_watched(&self, root: &str) -> bool {
        match self.module.symbol(root) {
            Some(Item::Variable(variable)) => globals::has_hooks(variable, self.side),
            Some(Item::Function(_)) => false,
            Some(Item::Text(text)) => !text.starts_with("declare"),
            None => !matches!(root, "null" | "undef" | "poison") && !self.is_thread_number(root),
        }
    }

    /// Whether it points to the number that libomp passes to an outlined region.
    fn is_thread_number(&self, root: &str) -> bool {
        let slot = match self.definition(root).map(|definition| &definition.kind) {
            Some(Kind::Access(Access { action: Action::Load, pointer, .. })) => pointer.value,
            _ => root,
        };
        slot.starts_with("%.global_tid.") || slot.starts_with("%.bound_tid.")
    }
}
