//! A global variable's definition or declaration.

use super::operand::split_type;
use super::tokens;

#[derive(Clone, Copy)]
pub struct Variable<'a> {
    pub text: &'a str,
    pub name: &'a str,
    /// Its linkage and the like, up to and with `global` or `constant`.
    pub qualifiers: &'a str,
    pub ty: &'a str,
    /// Empty in a declaration.
    pub initializer: &'a str,
    /// The section, alignment and metadata, each after a comma.
    pub properties: &'a str,
}

impl<'a> Variable<'a> {
    /// Gives nothing for an alias or an ifunc.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (name, rest) = tokens::split_first(text)?;
        let rest = rest.strip_prefix(" = ")?;
        let (at, keyword) =
            tokens::positions(rest).find(|&(_, token)| matches!(token, "global" | "constant"))?;
        let (qualifiers, rest) = rest.split_at(at + keyword.len());
        let (ty, rest) = split_type(rest)?;
        let end = tokens::positions(rest).find(|(_, token)| token.starts_with([',', '#']));
        let (initializer, properties) = rest.split_at(end.map_or(rest.len(), |(at, _)| at));
        Some(Self { text, name, qualifiers, ty, initializer: initializer.trim_ascii(), properties })
    }

    pub fn is(&self, qualifier: &str) -> bool {
        tokens::has(self.qualifiers, qualifier)
    }

    pub fn has(&self, property: &str) -> bool {
        tokens::has(self.properties, property)
    }
}
