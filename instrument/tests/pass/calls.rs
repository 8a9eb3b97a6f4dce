use offsim_instrument::hooks::Side;
use offsim_instrument::instrument;

use crate::{SYNCHRONIZE, hooks_in, module, on_device, on_host};

#[test]
fn copies_and_fills_are_tested_if_their_length_is_known() {
    let copy = |len| {
        format!("call void @llvm.memcpy.p0.p0.i64(ptr align 8 %p, ptr %q, i64 {len}, i1 false)")
    };
    on_device(&copy("8"), &["Copy.2.3(%p, 8, _)"]);
    on_device(&copy("%n"), &["Copy.always(%p, %n, _)"]);
    on_host("%0 = call ptr @__memmove_chk(ptr %p, ptr %q, i64 9, i64 -1)", &["Copy.1.1(%p, 9, _)"]);
    on_host(
        "call void @llvm.memset.p0.i64(ptr %p, i8 3, i64 65, i1 false)",
        &["Fill.always(%p, 65, 3)"],
    );
    on_host("call void @bzero(ptr %p, i64 4)", &["Fill.1(%p, 4, 0)"]);
}

#[test]
fn allocations_are_announced() {
    let (allocated, free) = ("Allocated.always(%r, %n, 0)", "Free.always(%p, 0, 0)");
    on_host("%r = call ptr @malloc(i64 %n)", &[allocated]);
    on_host("%r = call ptr @_ZnamSt11align_val_t(i64 %n, i64 64)", &[allocated]);
    on_host("%r = call ptr @_ZnwmPv(i64 %n, ptr null)", &[]);
    on_host("%r = call ptr @realloc(ptr %p, i64 %n)", &[free, allocated, "Wrote.always(%r, _, 0)"]);
    on_host("call void @_ZdlPvm(ptr %p, i64 8)", &[free]);
    on_host(
        "%r = call i32 @posix_memalign(ptr %p, i64 64, i64 %n)",
        &["Wrote.always(%p, _, 0)", "Allocated.always(_, %n, 0)"],
    );
    let runtime = "%r = call ptr @__kmpc_alloc(i32 0, i64 %n, ptr null)";
    on_device(runtime, &[allocated]);
    on_host(runtime, &[]);
}

#[test]
fn hooks_follow_an_invoke_on_both_of_its_ways() {
    let ir = "define void @f() personality ptr @g {
  %r = invoke ptr @_Znwm(i64 4)
          to label %done unwind label %failed

failed:                                           ; preds = %0
  %1 = landingpad { ptr, i32 }
          cleanup
  resume { ptr, i32 } %1

done:                                             ; preds = %0
  ret void
}";
    assert_eq!(hooks_in(ir, Side::Host), ["Unwound.always(_, 0, 0)", "Allocated.always(%r, 4, 0)"]);
    assert!(instrument(ir, Side::Host).unwrap().contains("cleanup\n  %.offsim."));
}

#[test]
fn the_c_library_is_known_by_name() {
    on_host("%r = call i64 @pread64(i32 0, ptr %p, i64 %n, i64 0)", &["Wrote.always(%p, _, 0)"]);
    on_host("%r = call i32 (ptr, ptr, ...) @sprintf(ptr %p, ptr %q)", &["Wrote.always(%p, _, 0)"]);
    on_host("%r = call ptr @strcat(ptr %p, ptr %q)", &["Wrote.always(_, _, 0)"]);
    on_host(
        "%r = call i32 @memcmp(ptr %p, ptr %q, i64 4)",
        &["LoadBytes.1(%p, 4, 0)", "LoadBytes.1(%q, 4, 0)"],
    );
    on_host("%r = call i32 (ptr, ...) @__printf_chk(ptr %p, ptr %q)", &[]);
    on_host("%r = call i32 @_setjmp(ptr %p)", &["Lend.1(%p, 0, _)", "Unwound.always(_, 0, 0)"]);
    on_host("call void @abort()", &["Abort.always(null, 0, 0)"]);
    on_device("call void @abort()", &[]);
}

#[test]
fn a_namesake_with_other_parameters_is_unknown() {
    on_host("call void @read(ptr %p)", &["Lend.1(%p, 0, _)"]);
    on_host("call void @realloc(ptr %p, i64 %n)", &["Lend.1(%p, 0, _)"]);
}

#[test]
fn pointers_are_lent_to_code_that_may_have_no_hooks() {
    on_host("call void @g(ptr %p, ptr readonly %q, ptr null, ptr @f)", &["Lend.1(%p, 0, _)"]);
    on_host("call void %q(ptr %p)", &["Lend.1(%p, 0, _)"]);
    on_host(r#"call void asm "incl ($0)", "r,~{memory}"(ptr %p)"#, &["Lend.1(%p, 0, 0)"]);
    on_host("call void @llvm.x86.sse2.maskmov.dqu(i8 0, i8 0, ptr %p)", &["Lend.1(%p, 0, 0)"]);
    on_host("call void @f(ptr %p, ptr %q, i64 0)", &[]);
    on_host("call void @__tgt_register_lib(ptr %p)", &[]);
    let borrowed = "define available_externally void @_Z1gPi(ptr %p) {\n  ret void\n}\n";
    let ir = module("call void @_Z1gPi(ptr %p)") + borrowed;
    assert_eq!(hooks_in(&ir, Side::Host), ["Lend.1(%p, 0, _)"]);
}

#[test]
fn calls_that_order_threads_synchronize_on_both_sides() {
    for name in ["pthread_join", "_ZNSt6thread4joinEv", "MPI_Wait"] {
        on_host(
            &format!("call void @{name}(ptr %p)"),
            &[SYNCHRONIZE, "Lend.1(%p, 0, _)", SYNCHRONIZE],
        );
    }
    on_host("call void @omp_set_nest_lock(ptr %p)", &[SYNCHRONIZE, SYNCHRONIZE]);
    on_device("call void @omp_set_nest_lock(ptr %p)", &[]);
}

#[test]
fn a_small_local_variable_lends_the_pointers_that_it_holds() {
    let passed = |ty| format!("%local = alloca {ty}, align 8\ncall void @g(ptr %local)");
    let (lend, leave) = ("Lend.1(%local, 0, _)", "Leave.1(%local, 16, 0)");
    on_host(&passed("{ i32, ptr }"), &[lend, "LendHandle.always(%local, 16, _)", leave]);
    on_host(&passed("{ i32, i64 }"), &[lend, leave]);
}
