//! Where in the user's program something happened, and to which variable.
//!
//! Tables keep these as `'static` references: one word each, and valid after the library that
//! they describe is unloaded. A program has finitely many, so their maker leaks them.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

/// A position in a source file, as the compiler recorded it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine {
    /// The path as it was given to the compiler.
    pub file: String,
    /// The enclosing function.
    pub function: String,
    /// Counted from 1.
    pub line: u32,
    /// Counted from 1; 0 if unknown.
    pub column: u32,
}

/// Something that holds machine code.
#[derive(Clone, PartialEq, Eq)]
pub enum CodeObject {
    /// An executable or shared library.
    File(PathBuf),
    /// A device image.
    Image(Arc<[u8]>),
}

impl fmt::Debug for CodeObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.fmt(f),
            Self::Image(bytes) => write!(f, "image of {} bytes", bytes.len()),
        }
    }
}

/// An instruction, named so that another process can look it up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CodeAddress {
    /// What holds it.
    pub object: CodeObject,
    /// An address inside the instruction, as the object was linked.
    pub offset: usize,
}

impl CodeAddress {
    /// Names the instruction at `address` in this process.
    pub fn in_this_process(address: usize) -> Option<Self> {
        let (path, offset) = offsim_process::objects::locate(address)?;
        Some(Self { object: CodeObject::File(path), offset })
    }
}

/// When a construct's or routine's work is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// Before the program goes on.
    InTheCall,
    /// In a task, for `nowait` and the async routines.
    Deferred,
}

/// A construct, or a call of a routine.
#[derive(Debug)]
pub struct Site {
    /// The entry point that the program called.
    pub entry_point: &'static str,
    /// The directive, if the program was built with debug information.
    pub source: Option<SourceLine>,
    /// The call instruction.
    pub caller: Option<CodeAddress>,
    /// Where that call returns to in this process, or 0.
    pub return_address: usize,
    /// When its work is done.
    pub timing: Timing,
}

impl Site {
    /// For work that no line of a program asked for.
    pub const UNKNOWN: &'static Self = &Self {
        entry_point: "",
        source: None,
        caller: None,
        return_address: 0,
        timing: Timing::InTheCall,
    };
}

/// A list item of a clause.
#[derive(Debug, PartialEq, Eq)]
pub struct Variable {
    /// As the user wrote it, such as `a[0:n]`.
    pub expression: String,
}

/// A list item's name, known only in programs built with debug information.
pub type Name = Option<&'static Variable>;
