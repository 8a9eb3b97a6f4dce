//! The [`hooks::Module`](crate::hooks::Module), and the functions that hand it to the runtime.

use crate::hooks::{ATTACH, DETACH, Side, VERSION};
use crate::ir::{Item, Module, Variable, tokens};
use crate::{Error, globals};

const CONSTRUCTORS: &str = "@llvm.global_ctors";
const DESTRUCTORS: &str = "@llvm.global_dtors";

/// The symbol of the [`Link`](crate::hooks::Link).
pub fn link(side: Side) -> &'static str {
    match side {
        Side::Host => "offsim.link.host",
        Side::Device => "offsim.link.device",
    }
}

/// Whether [`definitions`] has a longer version of it.
pub fn replaces(variable: &Variable) -> bool {
    [CONSTRUCTORS, DESTRUCTORS].contains(&variable.name)
}

fn array(element: &str, values: &[String]) -> String {
    let elements: Vec<_> = values.iter().map(|value| format!("{element} {value}")).collect();
    format!("[{} x {element}] [{}]", values.len(), elements.join(", "))
}

fn defers(module: &Module) -> bool {
    module.symbol_names().any(|name| {
        name == "@__kmpc_omp_target_task_alloc"
            || (name.starts_with("@omp_target_") && name.ends_with("_async"))
    })
}

fn is_kernel(variable: &Variable) -> bool {
    let name = tokens::bare(variable.name);
    name.starts_with(".__omp_offloading_") && name.ends_with(".region_id")
}

/// Adds to `list` a function that calls `entry`, if the process has that. With priority 0 it is
/// the first constructor, or the last destructor.
fn notifier(module: &Module, list: &str, entry: &str) -> String {
    let mut members = vec![format!("{{ i32, ptr, ptr }} {{ i32 0, ptr @{entry}.call, ptr null }}")];
    if let Some(Item::Variable(existing)) = module.symbol(list)
        && existing.initializer.starts_with('[')
    {
        members
            .extend(tokens::fields(tokens::inside(existing.initializer)).iter().map(|&m| m.into()));
    }
    let (count, members, len) = (members.len(), members.join(", "), entry.len() + 1);
    format!(
        r#"{list} = appending global [{count} x {{ i32, ptr, ptr }}] [{members}]
@{entry}.name = private unnamed_addr constant [{len} x i8] c"{entry}\00"
define internal void @{entry}.call() nounwind uwtable {{
  %linked = icmp ne ptr @dlsym, null
  br i1 %linked, label %search, label %done
search:
  %entry = call ptr @dlsym(ptr null, ptr @{entry}.name)
  %found = icmp ne ptr %entry, null
  br i1 %found, label %notify, label %done
notify:
  notail call void %entry(ptr @offsim.module)
  br label %done
done:
  ret void
}}
"#
    )
}

pub fn definitions(module: &Module, side: Side) -> Result<String, Error> {
    let mut variables = Vec::new();
    for variable in module.variables().filter(|variable| globals::is_listed(variable, side)) {
        let len = module.types.layout(variable.ty)?.size();
        variables.push(format!("{{ ptr {}, i64 {len} }}", variable.name));
    }
    let kernels = module.variables().filter(|variable| side == Side::Host && is_kernel(variable));
    let kernels: Vec<_> = kernels.map(|kernel| kernel.name.to_owned()).collect();
    let (link, defers) = (link(side), u8::from(defers(module)));
    let fields = format!(
        "i32 {VERSION}, i32 {}, i64 {defers}, ptr @{link}, ptr @offsim.globals, i64 {}, \
         ptr @offsim.kernels, i64 {}",
        side as u32,
        variables.len(),
        kernels.len()
    );
    let (variables, kernels) = (array("{ ptr, i64 }", &variables), array("ptr", &kernels));
    let mut text = format!(
        "${link} = comdat any
@{link} = linkonce_odr hidden global {{ ptr, ptr }} zeroinitializer, comdat, align 8
@offsim.globals = private constant {variables}, align 8
@offsim.kernels = private constant {kernels}, align 8
@offsim.module = private constant {{ i32, i32, i64, ptr, ptr, i64, ptr, i64 }} {{ {fields} }}, align 8
"
    );
    if module.symbol("@dlsym").is_none() {
        // Weak, for a link without the C library.
        text += "declare extern_weak ptr @dlsym(ptr, ptr)\n";
    }
    Ok(text + &notifier(module, CONSTRUCTORS, ATTACH) + &notifier(module, DESTRUCTORS, DETACH))
}
