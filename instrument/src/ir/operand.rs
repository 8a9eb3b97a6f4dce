//! A type, perhaps some attributes, and a value.

use super::tokens;

const LITERALS: [&str; 7] = ["null", "undef", "poison", "zeroinitializer", "true", "false", "none"];
const CONSTANT_OPERATORS: [&str; 17] = [
    "getelementptr",
    "inttoptr",
    "ptrtoint",
    "ptrtoaddr",
    "bitcast",
    "addrspacecast",
    "trunc",
    "add",
    "sub",
    "mul",
    "shl",
    "xor",
    "splat",
    "blockaddress",
    "extractelement",
    "insertelement",
    "shufflevector",
];

#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub ty: &'a str,
    attributes: &'a str,
    pub value: &'a str,
}

/// The type that begins `text`, and what follows it.
pub fn split_type(text: &str) -> Option<(&str, &str)> {
    let (_, mut rest) = tokens::split_first(text)?;
    if let Some(("addrspace", space)) = tokens::split_first(rest) {
        rest = tokens::split_first(space)?.1;
    }
    Some((tokens::before(text, rest), rest))
}

/// What follows the bracketed operands of a constant expression.
fn skip_expression(mut text: &str) -> Option<&str> {
    loop {
        text = match tokens::split_first(text)? {
            ("inrange", range) => tokens::split_first(range)?.1,
            (token, rest) if token.starts_with('(') => return Some(rest),
            (_, rest) => rest,
        };
    }
}

fn is_value(token: &str) -> bool {
    token.starts_with(|first: char| first.is_ascii_digit() || "%@!-{[<".contains(first))
        || token.starts_with("c\"")
        || LITERALS.contains(&token)
}

impl<'a> Operand<'a> {
    /// Ignores what follows the value.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (ty, after_type) = split_type(text)?;
        let mut start = after_type;
        let end = loop {
            start = match tokens::split_first(start)? {
                ("align", number) => tokens::split_first(number)?.1,
                (token, rest) if is_value(token) => break rest,
                (token, rest) if CONSTANT_OPERATORS.contains(&token) => {
                    break skip_expression(rest)?;
                }
                (_, rest) => rest,
            };
        };
        let attributes = tokens::before(after_type, start);
        Some(Self { ty, attributes, value: tokens::before(start, end) })
    }

    /// In the default address space.
    pub fn is_pointer(&self) -> bool {
        self.ty == "ptr"
    }

    pub fn has(&self, attribute: &str) -> bool {
        tokens::has(self.attributes, attribute)
    }

    /// The type that it points to, if the call passes a copy of that.
    pub fn by_value(&self) -> Option<&'a str> {
        tokens::after(self.attributes, "byval").map(tokens::inside)
    }

    pub fn alignment(&self) -> u64 {
        tokens::after(self.attributes, "align").and_then(|bytes| bytes.parse().ok()).unwrap_or(1)
    }
}
