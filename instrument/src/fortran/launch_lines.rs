//! Puts each launch on its directive's line. Flang can leave it on a mapped variable's declaration.

use crate::ir::{Function, tokens};

const LAUNCH: &str = "@__tgt_target_kernel(";
const LOCATION: &str = ", !dbg ";

/// `text` is a version of `function`.
pub fn correct(text: String, function: &Function) -> String {
    let Some(scope) = tokens::after(function.properties, "!dbg").filter(|_| text.contains(LAUNCH))
    else {
        return text;
    };
    let corrected = |instruction: &str| {
        // A kernel's name ends in its line.
        let (kernel, _) = instruction.split_once(LAUNCH)?.1.split_once(".region_id")?;
        let line: u32 = kernel.rsplit_once("_l")?.1.split('_').next()?.parse().ok()?;
        let (call, _) = instruction.split_once(LOCATION)?;
        Some(format!("{call}{LOCATION}!DILocation(line: {line}, scope: {scope})\n"))
    };
    text.split_inclusive('\n').map(|it| corrected(it).unwrap_or_else(|| it.into())).collect()
}
