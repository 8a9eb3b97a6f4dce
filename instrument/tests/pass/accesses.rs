use offsim_instrument::hooks::Side;
use offsim_instrument::{Error, instrument};

use crate::{SYNCHRONIZE, module, on_device, on_host};

#[test]
fn a_store_gives_its_value_if_that_fits_a_word() {
    on_host("store i32 7, ptr %p, align 4", &["Store.1(%p, 4, 7)"]);
    on_host("store i8 -1, ptr %p, align 1", &["Store.1(%p, 1, _)"]);
    on_host("store <2 x float> <float 1.0, float 2.0>, ptr %p, align 8", &["Store.1(%p, 8, _)"]);
    on_host(
        "store x86_fp80 0xK00000000000000000000, ptr %p, align 16",
        &["StoreBytes.1(%p, 10, 0)"],
    );
}

#[test]
fn the_test_covers_every_byte_or_is_left_to_the_runtime() {
    for (ty, alignment, expected) in [
        ("i8", 1, "Load.1(%p, 1, 0)"),
        ("i16", 2, "Load.1(%p, 2, 0)"),
        ("i16", 1, "Load.2(%p, 2, 0)"),
        ("i24", 4, "Load.1(%p, 3, 0)"),
        ("double", 8, "Load.2(%p, 8, 0)"),
        ("double", 1, "Load.3(%p, 8, 0)"),
        ("<8 x double>", 64, "Load.16(%p, 64, 0)"),
        ("<8 x double>", 1, "Load.always(%p, 64, 0)"),
    ] {
        on_device(&format!("%0 = load {ty}, ptr %p, align {alignment}"), &[expected]);
    }
    on_host("%0 = load <8 x double>, ptr %p, align 1", &["Load.1(%p, 64, 0)"]);
    on_host("%0 = load <16 x double>, ptr %p, align 128", &["Load.always(%p, 128, 0)"]);
}

#[test]
fn atomic_and_volatile_accesses_synchronize_on_the_host() {
    for (body, expected) in [
        ("%0 = load atomic i32, ptr %p acquire, align 4", "AtomicLoad.1(%p, 4, 0)"),
        ("store atomic i32 1, ptr %p seq_cst, align 4", "AtomicStore.1(%p, 4, 0)"),
        ("%0 = atomicrmw fadd ptr %p, float 1.0 monotonic, align 4", "AtomicUpdate.1(%p, 4, 0)"),
        (
            "%0 = cmpxchg weak ptr %p, i8 0, i8 1 acquire acquire, align 1",
            "AtomicUpdate.1(%p, 1, 0)",
        ),
        ("store volatile i32 1, ptr %p, align 4", "Store.1(%p, 4, 1)"),
    ] {
        on_host(body, &[SYNCHRONIZE, expected, SYNCHRONIZE]);
        on_device(body, &[expected]);
    }
    on_host("fence seq_cst", &[SYNCHRONIZE, SYNCHRONIZE]);
}

#[test]
fn assigning_a_bit_field_uses_nothing_but_reading_one_does() {
    let body = "%bf.load = load i8, ptr %q, align 1
        %bf.clear = and i8 %bf.load, 7
        %bf.load1 = load i8, ptr %p, align 1
        %bf.clear2 = and i8 %bf.load1, -8
        %bf.set = or i8 %bf.clear2, %bf.clear
        store i8 %bf.set, ptr %p, align 1";
    on_host(body, &["LoadPart.1(%q, 1, 0)", "Store.1(%p, 1, _)"]);
}

#[test]
fn assigning_an_element_uses_nothing_but_a_swizzle_does() {
    let around = |middle| {
        format!(
            "%0 = load <2 x i64>, ptr %p, align 16\n{middle}\nstore <2 x i64> %1, ptr %p, align 16"
        )
    };
    let store = "StoreBytes.1(%p, 16, 0)";
    on_host(&around("%1 = insertelement <2 x i64> %0, i64 %n, i32 1"), &[store]);
    let swizzle = "%1 = shufflevector <2 x i64> %0, <2 x i64> poison, <2 x i32> <i32 1, i32 0>";
    on_host(&around(swizzle), &["LoadPart.1(%p, 16, 0)", store]);
}

#[test]
fn the_half_of_a_complex_number_that_is_dropped_is_not_read() {
    let body = "%z.real = load double, ptr %p, align 8
        %z.imag3 = load double, ptr %q, align 8
        %twice = fadd double %z.real, %z.real";
    on_host(body, &["Load.1(%p, 8, 0)"]);
}

#[test]
fn passing_a_struct_only_reads_bytes() {
    let passed = |how| format!("%0 = load i64, ptr %p, align 4\n{how}");
    on_host(&passed("call void @g(i64 %0)"), &["LoadBytes.1(%p, 8, 0)"]);
    on_host(&passed("call void @g(i64 noundef %0)"), &["Load.1(%p, 8, 0)"]);
    on_host(&passed("%1 = call i64 @llvm.ctpop.i64(i64 %0)"), &["Load.1(%p, 8, 0)"]);
    on_host("%0 = load { i64, i8 }, ptr %p, align 8", &["LoadBytes.1(%p, 16, 0)"]);
    on_host("call void @g(ptr noundef byval([3 x i64]) align 8 %p)", &["LoadBytes.1(%p, 24, 0)"]);
    let member = |name| {
        format!(
            "{name} = getelementptr inbounds {{ double, double }}, ptr %p, i32 0, i32 1
            %part = load double, ptr {name}, align 8"
        )
    };
    on_host(&member("%0"), &["LoadBytes.1(%0, 8, 0)"]);
    on_host(&member("%p.imagp"), &["Load.1(%p.imagp, 8, 0)"]);
}

#[test]
fn capturing_a_variable_only_reads_bytes() {
    let body = "%x.casted = alloca i64, align 8
        %0 = load i32, ptr %p, align 4
        store i32 %0, ptr %x.casted, align 4";
    on_host(body, &["LoadBytes.1(%p, 4, 0)"]);
}

#[test]
fn some_memory_is_not_the_programs() {
    on_host("%0 = load i32, ptr addrspace(256) null, align 4", &[]);
    on_host("%0 = load i32, ptr %p, align 4, !nosanitize !0", &[]);
    let thread_number = "%.global_tid..addr = alloca ptr, align 8
        %0 = load ptr, ptr %.global_tid..addr, align 8
        %1 = load i32, ptr %0, align 4";
    on_host(thread_number, &[]);
}

#[test]
fn what_cannot_be_understood_is_an_error() {
    let error = |body| instrument(&module(body), Side::Host).unwrap_err();
    assert_eq!(error("store i32 1"), Error::Syntax("store i32 1".into()));
    assert_eq!(error("%0 = load %unknown, ptr %p, align 4"), Error::Unsized("%unknown".into()));
}
