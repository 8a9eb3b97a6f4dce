//! Adds offsim's access hooks to unoptimized LLVM IR.
//!
//! The input is x86-64 IR text as clang 19 to 22 or flang 22 print it, with value names and before
//! any pass. There a struct copy, a bit-field store and a use still differ, so the hooks are the same however
//! the result is optimized.

mod accesses;
mod body;
mod calls;
mod code;
mod descriptor;
mod fortran;
mod frame;
mod globals;
mod header;
mod helpers;
pub mod hooks;
mod ir;
mod library;
mod loads;
mod locals;
mod scope;

use fortran::{device_calls, launch_lines, map_names};
use helpers::Helpers;
use hooks::Side;
use ir::{Item, Module};

/// Why a module cannot be given hooks. Nothing is ever left unchecked instead.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// An instruction, variable or function has an unknown form.
    #[error("cannot parse this LLVM IR: {0}")]
    Syntax(String),
    /// Memory is accessed as a type of unknown size.
    #[error("cannot tell the size of the LLVM type {0}")]
    Unsized(String),
}

impl Error {
    fn syntax(text: &str) -> Self {
        Self::Syntax(text.trim().chars().take(300).collect())
    }
}

/// Returns the module `ir` with hooks, and with what attaches it to the runtime.
pub fn instrument(ir: &str, side: Side) -> Result<String, Error> {
    let module = Module::parse(ir)?;
    let mut helpers = Helpers::new(side, &module);
    let map_names = map_names::complete(&module)?;
    let is_gpu_code = module.is_fortran && side == Side::Device;
    let mut output = String::with_capacity(2 * ir.len());
    for item in &module.items {
        match item {
            Item::Text(text) if is_gpu_code => {
                output += &device_calls::declaration(text, &mut helpers)
            }
            Item::Text(text) => output += text,
            Item::Variable(variable) if map_names.contains_key(variable.name) => {
                output += &map_names[variable.name];
            }
            Item::Variable(variable) if descriptor::replaces(variable) => {}
            Item::Variable(variable) => output += &globals::definition(variable, &module, side)?,
            Item::Function(function) if function.is_exempt(&module) => output += function.text,
            Item::Function(function) => {
                let text = body::rewrite(function, &module, &mut helpers)?;
                output += &match side {
                    _ if !module.is_fortran => text,
                    Side::Host => launch_lines::correct(text, function),
                    Side::Device => device_calls::function(text),
                };
            }
        }
        output.push('\n');
    }
    output += &helpers.definitions(&module);
    output += &descriptor::definitions(&module, side)?;
    Ok(output)
}
