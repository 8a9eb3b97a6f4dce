//! A function's definition.

use super::{Instruction, Module, Operand, tokens};
use crate::Error;

pub struct Function<'a> {
    /// From `define` to the closing brace.
    pub text: &'a str,
    /// From `define` to the name.
    pub prelude: &'a str,
    pub name: &'a str,
    /// With their brackets.
    pub parameters: &'a str,
    /// From the parameters to the opening brace.
    pub properties: &'a str,
    body: &'a str,
}

/// An `invoke`, a `landingpad` and a `switch` take several lines.
fn continues(line: &str) -> bool {
    line.starts_with("  ]") || (line.starts_with("    ") && !line.starts_with("    #"))
}

impl<'a> Function<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (header, body) = text.strip_suffix('}')?.split_once('\n')?;
        let header = header.strip_suffix('{')?;
        let (at, name) = tokens::positions(header).find(|(_, token)| token.starts_with('@'))?;
        let (parameters, properties) = tokens::split_first(&header[at + name.len()..])?;
        Some(Self { text, prelude: &header[..at], name, parameters, properties, body })
    }

    pub fn instructions(&self) -> Result<Vec<Instruction<'a>>, Error> {
        let (mut instructions, mut start, mut end) = (Vec::new(), 0, 0);
        let mut lines = self.body.split_inclusive('\n').peekable();
        while let Some(line) = lines.next() {
            end += line.len();
            if lines.peek().is_some_and(|next| continues(next)) {
                continue;
            }
            let text = self.body[start..end].trim_ascii_end();
            start = end;
            if tokens::split_first(text).is_some() {
                instructions.push(Instruction::parse(text).ok_or_else(|| Error::syntax(text))?);
            }
        }
        Ok(instructions)
    }

    pub fn named_parameters(&self) -> impl Iterator<Item = Operand<'a>> {
        tokens::fields(tokens::inside(self.parameters)).into_iter().filter_map(Operand::parse)
    }

    pub fn has(&self, attribute: &str, module: &Module) -> bool {
        tokens::all(self.properties)
            .any(|token| token == attribute || module.group_has(token, attribute))
    }

    /// Whether it must be left as it is.
    pub fn is_exempt(&self, module: &Module) -> bool {
        self.has("naked", module) || self.has("disable_sanitizer_instrumentation", module)
    }

    /// Whether this body is only for inlining, and the function itself is in another module.
    pub fn is_borrowed(&self) -> bool {
        tokens::has(self.prelude, "available_externally")
    }

    /// Whether it is a C `inline` function. Programs often lack the external definition of one,
    /// and link only because every call is inlined.
    pub fn is_c_inline(&self) -> bool {
        self.is_borrowed() && !self.name.starts_with("@_Z")
    }

    /// Whether a call from this module runs this body, with its hooks.
    pub fn is_checked(&self, module: &Module) -> bool {
        !self.is_exempt(module)
            && (!self.is_borrowed() || self.is_c_inline() || self.has("alwaysinline", module))
    }
}
