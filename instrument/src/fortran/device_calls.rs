//! Lets a module link although it calls a GPU's device runtime, which x86-64 does not have.
//!
//! Its imports become weak, and a simulated device binds them when it loads the image.

use std::borrow::Cow;

use crate::helpers::Helpers;
use crate::ir::tokens;

const FIRST_CALL: &str = "@__kmpc_target_init";
const OTHERS: [&str; 2] = ["@__kmpc_target_deinit", "@__kmpc_parallel_60"];
const LOOPS: &str = "_static_loop_";
const GUARDED: &str = "@offsim.target_init";
const COMPLAINT: &str = "this program's Fortran kernels run only under `offsim run`";

/// A line of a module's top level.
pub fn declaration<'a>(text: &'a str, helpers: &mut Helpers) -> Cow<'a, str> {
    let Some(rest) = text.strip_prefix("declare ") else { return text.into() };
    let weak = || format!("declare extern_weak {rest}");
    match tokens::all(rest).find(|token| token.starts_with("@__kmpc_")) {
        Some(FIRST_CALL) => (weak() + &guard(helpers)).into(),
        Some(name) if OTHERS.contains(&name) || name.contains(LOOPS) => weak().into(),
        _ => text.into(),
    }
}

/// Makes a kernel start with the guard.
pub fn function(text: String) -> String {
    text.replace(&format!("{FIRST_CALL}("), &format!("{GUARDED}("))
}

/// Elsewhere the import stays null.
fn guard(helpers: &mut Helpers) -> String {
    helpers.import("@dprintf", "declare i32 @dprintf(i32, ptr, ...)\n");
    helpers.import("@abort", "declare void @abort()\n");
    let len = COMPLAINT.len() + 2;
    format!(
        r#"
@offsim.complaint = private constant [{len} x i8] c"{COMPLAINT}\0A\00"
define internal i32 {GUARDED}(ptr %environment, ptr %launch) nounwind {{
  %bound = icmp ne ptr {FIRST_CALL}, null
  br i1 %bound, label %start, label %complain
start:
  %thread = call i32 {FIRST_CALL}(ptr %environment, ptr %launch)
  ret i32 %thread
complain:
  %written = call i32 (i32, ptr, ...) @dprintf(i32 2, ptr @offsim.complaint)
  call void @abort()
  unreachable
}}"#
    )
}
