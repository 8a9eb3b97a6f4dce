//! Exports entry points that know their own name and their caller.

/// How an entry point was called. As two floats it travels in vector registers, which leaves the
/// program's own arguments where they are.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Call {
    return_address: f64,
    name: f64,
}

impl Call {
    pub fn new(return_address: usize, name: &'static &'static str) -> Self {
        let float = |bits: usize| f64::from_bits(bits as u64);
        Self {
            return_address: float(return_address),
            name: float(std::ptr::from_ref(name) as usize),
        }
    }

    pub fn return_address(self) -> usize {
        self.return_address.to_bits() as usize
    }

    pub fn name(self) -> &'static str {
        // SAFETY: `new` and `export!` put the address of a static `&str` there.
        unsafe { *(self.name.to_bits() as *const &'static str) }
    }
}

/// `export! { a, b => body; }` defines the C functions `a` and `b`. Each runs the C function
/// `body` with a [`Call`] and then its own arguments, none of which is a float. A prefix goes before
/// their symbols, and not their names.
macro_rules! export {
    ($($($name:ident),+ => $body:path;)*) => {
        crate::call::export! { prefix ""; $($($name),+ => $body;)* }
    };
    (prefix $prefix:literal; $($($name:ident),+ => $body:path;)*) => {$($(
        const _: () = {
            static NAME: &str = stringify!($name);

            // SAFETY: it changes only scratch registers, and leaves the stack as it is.
            #[unsafe(export_name = concat!($prefix, stringify!($name)))]
            #[unsafe(naked)]
            unsafe extern "C" fn trampoline() {
                std::arch::naked_asm!(
                    "movq xmm0, qword ptr [rsp]",
                    "lea r11, [rip + {name}]",
                    "movq xmm1, r11",
                    "jmp {body}",
                    name = sym NAME,
                    body = sym $body,
                )
            }
        };
    )+)*};
}
pub(crate) use export;
