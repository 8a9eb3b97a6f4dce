use offsim_instrument::hooks::Side;
use offsim_instrument::instrument;

use crate::{hooks_in, module, on_device, on_host};

fn copy(target: &str, source: &str) -> String {
    format!("call void @llvm.memcpy.p0.p0.i64(ptr {target}, ptr {source}, i64 8, i1 false)")
}

#[test]
fn a_variable_that_does_not_escape_has_no_hooks() {
    let body = "%a = alloca [2 x i32], align 4
        %at = getelementptr inbounds [2 x i32], ptr %a, i64 0, i64 %n
        store i32 1, ptr %at, align 4
        %0 = load i32, ptr %a, align 4";
    on_host(&format!("{body}\n{}", copy("%p", "%a")), &["Copy.1(%p, 8, _)"]);
}

#[test]
fn copies_carry_hooks_from_one_variable_to_the_next() {
    let body = format!(
        "%a = alloca i64, align 8\n%b = alloca i64, align 8\n{}\n{}",
        copy("%b", "%a"),
        copy("%a", "%p")
    );
    let expected =
        ["Copy.1.1(%b, 8, _)", "Copy.1.1(%a, 8, _)", "Leave.1(%b, 8, 0)", "Leave.1(%a, 8, 0)"];
    on_host(&body, &expected);
}

#[test]
fn only_what_the_host_may_map_is_declared() {
    let escaping = |ty: &str| format!("%a = alloca {ty}, align 4\ncall void @f(ptr %a)");
    let declared = ["Declared.always(%a, 4, 0)", "Undeclare.always(%a, 4, 0)"];
    on_host(&escaping("{ [4 x i8] }"), &declared);
    on_host(&(escaping("i32") + "\ncall void @__tgt_target_kernel()"), &declared);
    on_host(&escaping("i32"), &["Leave.1(%a, 4, 0)"]);
    on_device(&escaping("[4 x i8]"), &["Leave.1(%a, 4, 0)"]);
}

#[test]
fn the_compilers_temporaries_have_none() {
    let body = "%.offload_ptrs = alloca [1 x ptr], align 8
        store ptr %p, ptr %.offload_ptrs, align 8
        call void @__tgt_target_data_begin_mapper(ptr %.offload_ptrs)";
    on_host(body, &[]);
}

#[test]
fn only_variables_with_hooks_lose_their_lifetime_markers() {
    let body = "%a = alloca i32, align 4
        %b = alloca i32, align 4
        call void @llvm.lifetime.start.p0(i64 4, ptr %a)
        call void @llvm.lifetime.start.p0(ptr %b)
        store ptr %a, ptr %p, align 8";
    let checked = instrument(&module(body), Side::Host).unwrap();
    let markers: Vec<_> = checked.lines().filter(|line| line.contains("lifetime")).collect();
    assert_eq!(markers, ["  call void @llvm.lifetime.start.p0(ptr %b)"]);
}

#[test]
fn an_array_of_variable_length_ends_with_its_block() {
    let body = "%saved = call ptr @llvm.stacksave.p0()
        %vla = alloca i32, i64 %n, align 16
        call void @f(ptr %vla)
        call void @llvm.stackrestore.p0(ptr %saved)";
    let (block, exit) = ("Unwound.always(%saved, 0, 0)", "Unwound.always(_, 0, 0)");
    on_host(body, &["Declared.always(%vla, _, 0)", block, exit]);
    on_device(body, &[block, exit]);
}

#[test]
fn variables_end_before_a_call_that_must_be_the_last() {
    let body = "%a = alloca i32, align 4
        call void @f(ptr %a)
        musttail call void @pthread_exit()";
    let checked = instrument(&module(body), Side::Host).unwrap();
    let end =
        "@offsim.Leave.1(ptr %a, i64 4, i64 0)\n  musttail call void @pthread_exit()\n  ret void";
    assert!(checked.contains(end), "{checked}");
}

#[test]
fn a_parameter_in_memory_is_a_variable() {
    let ir =
        "define void @f(ptr byval([4 x i64]) align 8 %s) {\n  call void @f(ptr %s)\n  ret void\n}";
    assert_eq!(hooks_in(ir, Side::Device), ["Leave.8(%s, 32, 0)"]);
}

#[test]
fn a_coroutines_variables_outlive_its_returns() {
    let ir =
        module("%a = alloca [4 x i8], align 1\ncall void @f(ptr %a)\nstore i8 1, ptr %a, align 1");
    let ir = ir.replacen(") {", ") #0 {", 1) + "attributes #0 = { presplitcoroutine }";
    assert_eq!(hooks_in(&ir, Side::Host), ["Store.1(%a, 1, 1)"]);
}
