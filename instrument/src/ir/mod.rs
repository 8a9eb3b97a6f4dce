//! Reads as much of LLVM's text form as the hooks need. Everything borrows from that text.

mod function;
mod instruction;
mod module;
mod operand;
pub mod tokens;
mod types;
mod variable;

pub use function::Function;
pub use instruction::{Access, Action, Call, Callee, Instruction, Kind, Order};
pub use module::{Item, Module};
pub use operand::Operand;
pub use variable::Variable;
