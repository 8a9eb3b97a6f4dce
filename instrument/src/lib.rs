//! Adds offsim's access hooks to unoptimized LLVM IR.

pub mod hooks;
