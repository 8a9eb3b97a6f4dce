//! What functions without hooks do to memory, by name. Numbers are the indices of arguments.

use crate::fortran;
use crate::hooks::Side;

#[derive(Clone, Copy)]
pub enum Effect {
    /// None that needs a hook, or the runtime sees the call itself.
    Nothing,
    /// It may write through any pointer that it is given.
    Unknown,
    /// It orders threads, and writes nothing of the program's.
    Orders,
    OrdersAndUnknown,
    Allocates(Size),
    /// It allocates and initializes.
    Creates(Size),
    /// It frees its first argument, and creates.
    Reallocates(Size),
    /// `posix_memalign`.
    AllocatesInto,
    Frees(usize),
    /// The length is the third argument.
    Copies {
        target: usize,
        source: usize,
    },
    /// `memset`.
    Fills,
    /// `bzero`.
    Zeroes,
    Writes(usize, Written),
    Reads(&'static [usize], Size),
    /// It uses all elements of some Fortran arrays, and defines those of another.
    Arrays {
        reads: &'static [usize],
        writes: Option<usize>,
    },
    /// It uses all elements of these, unless a later argument is a mask.
    Reduces(&'static [usize]),
    Aborts,
    ReturnsTwice,
}

#[derive(Clone, Copy)]
pub enum Size {
    Bytes(usize),
    Product(usize, usize),
    /// An OpenMP task, with the pointers to its shared variables after it.
    Task,
}

/// How many bytes a call has written.
#[derive(Clone, Copy)]
pub enum Written {
    Exactly(usize),
    /// The result, which can be negative, or more than this limit.
    Received(usize),
    /// The result counts items of this size.
    Items(usize),
    String,
    /// The string that it returns, if any.
    Line,
    /// A string after the one that was there.
    Suffix,
    /// The result and a terminator, up to a limit.
    Printed(Option<usize>),
}

const READERS: &str = "printf fprintf dprintf vprintf vfprintf vdprintf puts fputs fputc putc perror \
    fflush fclose fopen strlen strnlen strcmp strncmp strcasecmp strncasecmp strcoll strchr strrchr \
    strstr strspn strcspn strpbrk strdup strndup memchr memrchr atoi atol atoll atof getenv \
    __cxa_atexit __cxa_thread_atexit";
const OPENMP_WRITERS: &str = "omp_get_schedule omp_get_place_proc_ids omp_get_partition_place_nums \
    omp_get_affinity_format omp_capture_affinity";
const ORDERING_OPENMP: &str = "__kmpc_critical __kmpc_end_critical __kmpc_ordered __kmpc_end_ordered \
    __kmpc_doacross __kmpc_flush __kmpc_reduce __kmpc_end_reduce omp_fulfill_event __cxa_guard_";
const ORDERING: &str =
    "pthread_ sem_ mtx_ cnd_ thrd_ call_once MPI_ __atomic_ __sync_ __kmpc_atomic";
/// Parts of the names of libstdc++'s and libc++'s functions that order threads.
const ORDERING_CXX: &str =
    "thread mutex condition_variable future promise assoc_sub_state call_once atomic barrier";
const WRITING_INTRINSICS: &str = "llvm.masked. llvm.x86. llvm.va_start llvm.va_copy llvm.matrix.";

fn any(list: &str, test: impl Fn(&str) -> bool) -> bool {
    list.split(' ').any(test)
}

pub fn effect(name: &str, side: Side) -> Effect {
    if let Some(name) = name.strip_prefix(fortran::runtime::PREFIX) {
        return fortran::runtime::effect(name);
    }
    let of_device = || if side == Side::Device { device_allocator(name) } else { None };
    c_library(name).or_else(|| operator(name)).or_else(of_device).unwrap_or_else(|| family(name))
}

fn c_library(name: &str) -> Option<Effect> {
    use {Effect::*, Size::*, Written::*};
    // The variants that only add arguments at the end, or skip a lock, go by the plain name.
    let fortified = name.strip_prefix("__").and_then(|name| name.strip_suffix("_chk"));
    let plain = fortified.unwrap_or(name).trim_end_matches("_unlocked").trim_end_matches("64");
    Some(match plain {
        "malloc" | "valloc" | "omp_alloc" => Allocates(Bytes(0)),
        "aligned_alloc" | "memalign" | "omp_aligned_alloc" => Allocates(Bytes(1)),
        "calloc" | "omp_calloc" => Creates(Product(0, 1)),
        "omp_aligned_calloc" => Creates(Product(1, 2)),
        "realloc" | "omp_realloc" => Reallocates(Bytes(1)),
        "reallocarray" => Reallocates(Product(1, 2)),
        "posix_memalign" => AllocatesInto,
        "free" | "free_sized" | "free_aligned_sized" | "omp_free" => Frees(0),
        "memcpy" | "memmove" | "mempcpy" => Copies { target: 0, source: 1 },
        "bcopy" => Copies { target: 1, source: 0 },
        "memset" => Fills,
        "bzero" | "explicit_bzero" => Zeroes,
        "read" | "pread" | "recv" => Writes(1, Received(2)),
        "fread" => Writes(0, Items(if fortified.is_some() { 2 } else { 1 })),
        "fgets" => Writes(0, Line),
        "strcpy" | "stpcpy" => Writes(0, String),
        "strncpy" | "stpncpy" => Writes(0, Exactly(2)),
        "strcat" | "strncat" => Writes(0, Suffix),
        "sprintf" | "vsprintf" => Writes(0, Printed(None)),
        "snprintf" | "vsnprintf" => Writes(0, Printed(Some(1))),
        "fwrite" => Reads(&[0], Product(1, 2)),
        "write" | "pwrite" | "send" => Reads(&[1], Bytes(2)),
        "memcmp" | "bcmp" => Reads(&[0, 1], Bytes(2)),
        "abort" | "__assert_fail" | "_exit" | "_Exit" | "quick_exit" | "_ZSt9terminatev" => Aborts,
        "setjmp" | "_setjmp" | "sigsetjmp" | "__sigsetjmp" => ReturnsTwice,
        "syscall" => OrdersAndUnknown,
        _ if any(READERS, |reader| reader == plain) => Nothing,
        _ => return None,
    })
}

/// The global `new` and `delete`, but for their placement forms.
fn operator(name: &str) -> Option<Effect> {
    let is_standard = |parameters: &str| {
        let rest = parameters.trim_start_matches('m').trim_start_matches("St11align_val_t");
        matches!(rest, "" | "RKSt9nothrow_t")
    };
    let is =
        |prefixes: [&str; 2]| prefixes.iter().filter_map(|p| name.strip_prefix(p)).any(is_standard);
    if is(["_Znwm", "_Znam"]) {
        Some(Effect::Allocates(Size::Bytes(0)))
    } else {
        is(["_ZdlPv", "_ZdaPv"]).then_some(Effect::Frees(0))
    }
}

fn device_allocator(name: &str) -> Option<Effect> {
    Some(match name {
        "__kmpc_alloc_shared" => Effect::Allocates(Size::Bytes(0)),
        "__kmpc_alloc" => Effect::Allocates(Size::Bytes(1)),
        "__kmpc_aligned_alloc" => Effect::Allocates(Size::Bytes(2)),
        "__kmpc_omp_task_alloc" => Effect::Creates(Size::Task),
        "__kmpc_free_shared" => Effect::Frees(0),
        "__kmpc_free" => Effect::Frees(1),
        _ => return None,
    })
}

fn family(name: &str) -> Effect {
    let starts = |prefixes| any(prefixes, |prefix| name.starts_with(prefix));
    if starts("llvm.memcpy. llvm.memmove.") {
        Effect::Copies { target: 0, source: 1 }
    } else if starts("llvm.memset.") {
        Effect::Fills
    } else if starts(ORDERING_OPENMP) || (starts("omp_") && name.contains("_lock")) {
        Effect::Orders
    } else if starts(ORDERING)
        || (starts("_ZSt _ZNSt _ZNKSt") && any(ORDERING_CXX, |part| name.contains(part)))
    {
        Effect::OrdersAndUnknown
    } else if starts("llvm. __kmpc_ __tgt_ omp_")
        && !starts(WRITING_INTRINSICS)
        && !starts(OPENMP_WRITERS)
    {
        Effect::Nothing
    } else {
        Effect::Unknown
    }
}
