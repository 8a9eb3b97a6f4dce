use offsim_instrument::hooks::Side;
use offsim_instrument::instrument;

use crate::{hooks_in, module};

const VARIABLES: &str = r#"@plain = global [3 x i32] zeroinitializer, align 4, !dbg !0
@table = internal constant i8 1, align 128
@inline = linkonce_odr global i16 0, comdat, align 2
@foreign = external global i32, align 4
@own = thread_local global i32 0, align 4
@placed = global i32 0, section "x", align 4
@.str = private unnamed_addr constant [2 x i8] c",\00", align 1
@.__omp_offloading_1_2_f_l3.region_id = weak constant i8 0
"#;

#[track_caller]
fn line(ir: &str, side: Side, start: &str) -> String {
    let checked = instrument(ir, side).unwrap();
    let [line] = checked.lines().filter(|line| line.starts_with(start)).collect::<Vec<_>>()[..]
    else {
        panic!("not one {start} in:\n{checked}")
    };
    line.into()
}

#[test]
fn the_programs_variables_and_kernels_are_listed() {
    let listed = |side, list| {
        let line = line(VARIABLES, side, list);
        let members = line.split("ptr @").skip(1);
        members
            .map(|member| member.split([']', '}']).next().unwrap().trim().into())
            .collect::<Vec<String>>()
    };
    let variables = ["plain, i64 12", "table, i64 1", "inline, i64 2"];
    assert_eq!(listed(Side::Host, "@offsim.globals"), variables);
    assert_eq!(listed(Side::Device, "@offsim.globals"), variables[..2]);
    assert_eq!(listed(Side::Host, "@offsim.kernels"), [".__omp_offloading_1_2_f_l3.region_id"]);
}

#[test]
fn a_devices_variables_are_padded() {
    assert_eq!(
        line(VARIABLES, Side::Device, "@plain"),
        "@plain = global <{ [3 x i32], [64 x i8] }> \
         <{ [3 x i32] zeroinitializer, [64 x i8] zeroinitializer }>, align 64, !dbg !0"
    );
    assert!(line(VARIABLES, Side::Device, "@table").ends_with("}>, align 128"));
    assert!(instrument(VARIABLES, Side::Host).unwrap().starts_with(VARIABLES));
}

#[test]
fn a_constant_has_hooks_only_where_it_has_padding() {
    let body = "%0 = load i8, ptr @table, align 1
        %1 = load i8, ptr getelementptr inbounds ([2 x i8], ptr @.str, i64 0, i64 1), align 1";
    let ir = VARIABLES.to_owned() + &module(body);
    assert_eq!(hooks_in(&ir, Side::Device), ["Load.1(@table, 1, 0)"]);
    assert_eq!(hooks_in(&ir, Side::Host), [""; 0]);
}

#[test]
fn the_module_says_whether_it_defers_work() {
    let defers = |ir| line(ir, Side::Host, "@offsim.module").contains("{ i32 1, i32 0, i64 1,");
    assert!(defers("declare i32 @omp_target_memcpy_async()"));
    assert!(!defers("declare i32 @omp_target_memcpy()"));
}

#[test]
fn the_constructor_joins_the_programs() {
    let theirs = "{ i32, ptr, ptr } { i32 65535, ptr @init, ptr null }";
    let ir = format!("@llvm.global_ctors = appending global [1 x {{ i32, ptr, ptr }}] [{theirs}]");
    let ours = "{ i32, ptr, ptr } { i32 0, ptr @offsim_attach.call, ptr null }";
    let merged = line(&ir, Side::Host, "@llvm.global_ctors");
    assert!(merged.ends_with(&format!("[2 x {{ i32, ptr, ptr }}] [{ours}, {theirs}]")), "{merged}");
}

#[test]
fn a_function_is_signed_unless_it_is_exempt() {
    let function = |attribute| {
        format!(
            "define void @main(ptr %p) #0 comdat personality ptr @g {{
  store i8 0, ptr %p, align 1
  ret void
}}
attributes #0 = {{ {attribute} }}"
        )
    };
    let checked = function("nounwind");
    assert_eq!(hooks_in(&checked, Side::Host), ["Started.always(null, 0, 0)", "Store.1(%p, 1, 0)"]);
    let header = line(&checked, Side::Host, "define void @main");
    assert!(header.contains(r#"comdat prefix [16 x i8] c"\CC\CC\6F"#), "{header}");
    for exempt in ["naked", "disable_sanitizer_instrumentation"].map(function) {
        assert!(instrument(&exempt, Side::Host).unwrap().starts_with(&exempt));
    }
}

#[test]
fn a_hook_has_the_nearest_location_with_a_line() {
    let body = "store i8 1, ptr %p, align 1
        store i8 2, ptr %p, align 1, !dbg !1
        store i8 3, ptr %p, align 1, !dbg !2, !tbaa !4
        store i8 4, ptr %p, align 1, !dbg !3";
    let ir = module(body) + "!3 = !DILocation(line: 0, scope: !0)";
    let checked = instrument(&ir, Side::Host).unwrap();
    let hooks = checked.lines().filter(|line| line.starts_with("  call void @offsim."));
    let locations: Vec<_> = hooks.map(|hook| hook.rsplit_once("!dbg ").unwrap().1).collect();
    assert_eq!(locations, ["!1", "!1", "!2", "!2"]);
}
