//! One entry of a function's body.

use super::operand::{Operand, split_type};
use super::tokens;

pub struct Instruction<'a> {
    pub text: &'a str,
    pub result: Option<&'a str>,
    pub opcode: &'a str,
    /// What follows the opcode, up to the metadata.
    pub operands: &'a str,
    metadata: &'a str,
    pub kind: Kind<'a>,
}

pub enum Kind<'a> {
    /// The start of the block of this bare name.
    Label(&'a str),
    /// A debug record, which is not an instruction.
    Record,
    Alloca {
        ty: &'a str,
        count: Option<Operand<'a>>,
    },
    Access(Access<'a>),
    /// A `getelementptr`.
    Element {
        ty: &'a str,
        base: &'a str,
    },
    Call(Call<'a>),
    Other,
}

pub struct Access<'a> {
    pub action: Action<'a>,
    pub order: Order,
    pub pointer: Operand<'a>,
    pub ty: &'a str,
    pub alignment: u64,
}

#[derive(Clone, Copy)]
pub enum Action<'a> {
    Load,
    Store(Operand<'a>),
    /// An `atomicrmw` or `cmpxchg`, with the value that it may store or combine.
    Update(Operand<'a>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Plain,
    Volatile,
    Atomic,
}

/// A `call`, `invoke` or `callbr`.
pub struct Call<'a> {
    pub callee: Callee<'a>,
    pub returns: &'a str,
    pub arguments: Vec<Operand<'a>>,
    /// The bare name of the block to which an `invoke` returns.
    pub continues_at: Option<&'a str>,
}

#[derive(Clone, Copy)]
pub enum Callee<'a> {
    Named(&'a str),
    Pointer(&'a str),
    /// Inline assembly, or a constant address.
    Opaque,
}

impl<'a> Instruction<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (first, rest) = tokens::split_first(text)?;
        let mut parsed = Self {
            text,
            result: None,
            opcode: "",
            operands: rest,
            metadata: "",
            kind: Kind::Other,
        };
        if let Some(label) = first.strip_suffix(':') {
            return Some(Self { kind: Kind::Label(tokens::bare(label)), ..parsed });
        } else if first.starts_with('#') {
            return Some(Self { opcode: first, kind: Kind::Record, ..parsed });
        }
        let mut operation = text;
        if let Some(("=", assigned)) = tokens::split_first(rest) {
            (parsed.result, operation) = (Some(first), assigned);
        }
        let (opcode, rest) = tokens::split_first(operation)?;
        let metadata = tokens::positions(rest).find(|(_, token)| token.starts_with('!'));
        let (operands, metadata) = rest.split_at(metadata.map_or(rest.len(), |(at, _)| at));
        let kind = match opcode {
            "alloca" => alloca(operands)?,
            "load" | "store" | "atomicrmw" | "cmpxchg" => Kind::Access(access(opcode, operands)?),
            "getelementptr" => element(operands)?,
            "call" | "tail" | "notail" | "musttail" | "invoke" | "callbr" => {
                Kind::Call(call(opcode, operands)?)
            }
            _ => Kind::Other,
        };
        Some(Self { opcode, operands, metadata, kind, ..parsed })
    }

    /// Its `!dbg` node.
    pub fn location(&self) -> Option<&'a str> {
        tokens::after(self.metadata, "!dbg")
    }

    /// Whether clang marks it as none of the program's doing.
    pub fn is_unsanitized(&self) -> bool {
        tokens::has(self.metadata, "!nosanitize")
    }

    /// Whether its result has this name, but for the number that makes that unique.
    pub fn is_named(&self, stem: &str) -> bool {
        self.result.is_some_and(|name| name.trim_end_matches(|c: char| c.is_ascii_digit()) == stem)
    }

    /// The value of an operand that is written with its type.
    pub fn operand(&self, index: usize) -> Option<&'a str> {
        Some(Operand::parse(tokens::fields(self.operands).get(index)?)?.value)
    }

    /// The address, the variable's node and the location of a `#dbg_declare`.
    fn declared(&self) -> Option<(&'a str, &'a str, &'a str)> {
        if self.opcode != "#dbg_declare" {
            return None;
        }
        let fields = tokens::fields(tokens::inside(self.operands));
        Some((Operand::parse(fields.first()?)?.value, fields.get(1)?, fields.last()?))
    }

    /// The variable and the location of a `#dbg_declare`.
    pub fn declaration(&self) -> Option<(&'a str, &'a str)> {
        self.declared().map(|(address, _, location)| (address, location))
    }

    /// The debug node, if this declares a variable at `address`.
    pub fn variable_declared_at(&self, address: &str) -> Option<&'a str> {
        self.declared().filter(|(at, ..)| *at == address).map(|(_, node, _)| node)
    }

    pub fn call(&self) -> Option<&Call<'a>> {
        if let Kind::Call(call) = &self.kind { Some(call) } else { None }
    }

    /// Whether it calls a function whose name starts so.
    pub fn calls(&self, prefix: &str) -> bool {
        self.call().and_then(Call::name).is_some_and(|name| name.starts_with(prefix))
    }
}

impl<'a> Call<'a> {
    /// The callee's bare name.
    pub fn name(&self) -> Option<&'a str> {
        if let Callee::Named(name) = self.callee { Some(tokens::bare(name)) } else { None }
    }
}

fn alloca(operands: &str) -> Option<Kind<'_>> {
    let fields = tokens::fields(tokens::skip(operands, &["inalloca", "swifterror"]));
    let count = match fields.get(1).filter(|field| field.starts_with('i')) {
        // Flang spells out a count of one.
        Some(count) => Some(Operand::parse(count)?).filter(|count| count.value != "1"),
        None => None,
    };
    Some(Kind::Alloca { ty: fields.first()?, count })
}

fn element(operands: &str) -> Option<Kind<'_>> {
    let fields = tokens::fields(tokens::skip(operands, &["inbounds", "nuw", "nusw"]));
    Some(Kind::Element { ty: fields.first()?, base: Operand::parse(fields.get(1)?)?.value })
}

fn access<'a>(opcode: &str, operands: &'a str) -> Option<Access<'a>> {
    let rest = tokens::skip(operands, &["atomic", "weak", "volatile"]);
    let flags = tokens::before(operands, rest);
    let fields = tokens::fields(rest);
    let operand = |index: usize| Operand::parse(fields.get(index)?);
    let (action, pointer) = match opcode {
        "load" => (Action::Load, operand(1)?),
        "store" => (Action::Store(operand(0)?), operand(1)?),
        "cmpxchg" => (Action::Update(operand(2)?), operand(0)?),
        _ => (Action::Update(operand(1)?), Operand::parse(tokens::split_first(rest)?.1)?),
    };
    let ty = match action {
        Action::Load => split_type(rest)?.0,
        Action::Store(value) | Action::Update(value) => value.ty,
    };
    let order = if matches!(action, Action::Update(_)) || tokens::has(flags, "atomic") {
        Order::Atomic
    } else if tokens::has(flags, "volatile") {
        Order::Volatile
    } else {
        Order::Plain
    };
    let alignment = fields.last()?.strip_prefix("align ").map_or(Some(1), |n| n.parse().ok())?;
    pointer.ty.starts_with("ptr").then_some(Access { action, order, pointer, ty, alignment })
}

fn call<'a>(opcode: &str, operands: &'a str) -> Option<Call<'a>> {
    let all: Vec<_> = tokens::all(operands).collect();
    let at = all.iter().rposition(|token| token.starts_with('('))?;
    let (&callee, earlier) = all[..at].split_last()?;
    let callee = match callee.as_bytes()[0] {
        b'@' => Callee::Named(callee),
        b'%' => Callee::Pointer(callee),
        _ => Callee::Opaque,
    };
    // The parameters of a variadic function come between its result type and its name.
    let returns = earlier.iter().rfind(|token| !token.starts_with('('))?;
    let arguments = tokens::fields(tokens::inside(all[at]));
    let arguments = arguments.into_iter().filter(|&argument| argument != "...");
    let arguments = arguments.map(Operand::parse).collect::<Option<_>>()?;
    let continues_at = match opcode {
        "invoke" | "callbr" => Some(tokens::bare(tokens::after(operands, "label")?)),
        _ => None,
    };
    Some(Call { callee, returns, arguments, continues_at })
}
