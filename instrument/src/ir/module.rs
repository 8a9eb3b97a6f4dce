//! A module's top level.

use rustc_hash::{FxHashMap, FxHashSet};

use super::types::Types;
use super::{Function, Variable, tokens};
use crate::Error;

pub enum Item<'a> {
    Variable(Variable<'a>),
    Function(Function<'a>),
    Text(&'a str),
}

#[derive(Default)]
pub struct Module<'a> {
    pub items: Vec<Item<'a>>,
    pub types: Types<'a>,
    /// Whether flang made it.
    pub is_fortran: bool,
    /// The index of the item that defines or declares each `@name`.
    symbols: FxHashMap<&'a str, usize>,
    attribute_groups: FxHashMap<&'a str, Vec<&'a str>>,
    locations_without_line: FxHashSet<&'a str>,
    /// The debug nodes of variables.
    variable_nodes: FxHashMap<&'a str, &'a str>,
}

impl<'a> Module<'a> {
    pub fn parse(mut ir: &'a str) -> Result<Self, Error> {
        let mut module = Self::default();
        while !ir.is_empty() {
            let len = if ir.starts_with("define ") {
                ir.find("\n}").ok_or_else(|| Error::syntax(ir))? + 2
            } else {
                ir.find('\n').unwrap_or(ir.len())
            };
            let (text, rest) = ir.split_at(len);
            let item = module.read(text).ok_or_else(|| Error::syntax(text))?;
            module.items.push(item);
            ir = rest.strip_prefix('\n').unwrap_or(rest);
        }
        Ok(module)
    }

    fn read(&mut self, text: &'a str) -> Option<Item<'a>> {
        let Some((first, rest)) = tokens::split_first(text) else { return Some(Item::Text(text)) };
        if first.starts_with('!') {
            let node = tokens::skip(rest, &["=", "distinct"]);
            if node.starts_with(" !DILocation(line: 0,") {
                self.locations_without_line.insert(first);
            } else if node.starts_with(" !DILocalVariable") || node.starts_with(" !DIGlobalVar") {
                self.variable_nodes.insert(first, node);
            }
        } else if first == "source_filename" {
            self.is_fortran = rest == r#" = "FIRModule""#;
        } else if first.starts_with('%') {
            self.types.define(first, rest.strip_prefix(" = type ")?);
        } else if first.starts_with('@') {
            self.symbols.insert(first, self.items.len());
            if !tokens::all(rest).any(|token| matches!(token, "alias" | "ifunc")) {
                return Variable::parse(text).map(Item::Variable);
            }
        } else if first == "define" {
            let function = Function::parse(text)?;
            self.symbols.insert(function.name, self.items.len());
            return Some(Item::Function(function));
        } else if first == "declare" {
            let name = tokens::all(rest).find(|token| token.starts_with('@'))?;
            self.symbols.insert(name, self.items.len());
        } else if first == "attributes" {
            let (group, attributes) = rest.trim_ascii().split_once(" = ")?;
            self.attribute_groups.insert(group, tokens::all(tokens::inside(attributes)).collect());
        }
        Some(Item::Text(text))
    }

    pub fn symbol(&self, name: &str) -> Option<&Item<'a>> {
        self.symbols.get(name).map(|&index| &self.items[index])
    }

    pub fn symbol_names(&self) -> impl Iterator<Item = &'a str> {
        self.symbols.keys().copied()
    }

    pub fn variables(&self) -> impl Iterator<Item = &Variable<'a>> {
        self.items.iter().filter_map(|item| match item {
            Item::Variable(variable) => Some(variable),
            _ => None,
        })
    }

    pub fn group_has(&self, group: &str, attribute: &str) -> bool {
        self.attribute_groups.get(group).is_some_and(|members| members.contains(&attribute))
    }

    /// The name in the source of the variable that a debug node describes.
    pub fn variable_name(&self, node: &str) -> Option<&'a str> {
        let field = |node: &str, name: &str| {
            self.variable_nodes.get(node)?.split_once(name)?.1.split([',', '"', ')']).next()
        };
        field(field(node, "(var: ").unwrap_or(node), "(name: \"")
    }

    pub fn has_line(&self, location: &str) -> bool {
        !self.locations_without_line.contains(location)
    }
}
