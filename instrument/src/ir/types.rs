//! The sizes of types on x86-64.

use rustc_hash::FxHashMap;

use super::tokens;
use crate::Error;

const WIDEST_SCALAR_ALIGNMENT: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The bytes that a load or store touches.
    pub accessed: u64,
    pub alignment: u64,
    pub has_array: bool,
    pub has_pointer: bool,
}

impl Layout {
    /// The bytes that a variable takes.
    pub fn size(self) -> u64 {
        self.accessed.next_multiple_of(self.alignment)
    }
}

/// A module's named types.
#[derive(Default)]
pub struct Types<'a>(FxHashMap<&'a str, &'a str>);

/// The length and the element type of an array or vector.
fn sequence(ty: &str) -> Option<(u64, &str)> {
    let (count, element) = tokens::inside(ty).split_once(" x ")?;
    Some((count.parse().ok()?, element))
}

impl<'a> Types<'a> {
    pub fn define(&mut self, name: &'a str, body: &'a str) {
        self.0.insert(name, body);
    }

    /// The width of a scalar or vector.
    pub fn bits(&self, ty: &str) -> Option<u64> {
        match ty {
            "half" | "bfloat" => Some(16),
            "float" | "ptr addrspace(270)" | "ptr addrspace(271)" => Some(32),
            "double" | "x86_mmx" => Some(64),
            "x86_fp80" => Some(80),
            "fp128" => Some(128),
            _ if ty.starts_with("ptr") => Some(64),
            _ if ty.starts_with('<') => {
                let (count, element) = sequence(ty)?;
                count.checked_mul(self.bits(element)?)
            }
            _ => ty.strip_prefix('i')?.parse().ok(),
        }
    }

    pub fn layout(&self, ty: &str) -> Result<Layout, Error> {
        self.lay_out(ty).ok_or_else(|| Error::Unsized(ty.into()))
    }

    fn lay_out(&self, ty: &str) -> Option<Layout> {
        if ty.starts_with('%') {
            self.lay_out(self.0.get(ty)?)
        } else if ty.starts_with("<{") {
            self.lay_out_struct(tokens::inside(ty), 1)
        } else if ty.starts_with('{') {
            self.lay_out_struct(ty, u64::MAX)
        } else if ty.starts_with('[') {
            let (count, element) = sequence(ty)?;
            let element = self.lay_out(element)?;
            Some(Layout {
                accessed: count.checked_mul(element.size())?,
                has_array: true,
                ..element
            })
        } else {
            let accessed = self.bits(ty)?.div_ceil(8);
            let limit = if ty.starts_with('<') { u64::MAX } else { WIDEST_SCALAR_ALIGNMENT };
            let alignment = accessed.next_power_of_two().min(limit);
            Some(Layout { accessed, alignment, has_array: false, has_pointer: ty == "ptr" })
        }
    }

    fn lay_out_struct(&self, body: &str, alignment_limit: u64) -> Option<Layout> {
        let mut whole = Layout { accessed: 0, alignment: 1, has_array: false, has_pointer: false };
        for field in tokens::fields(tokens::inside(body)) {
            let field = self.lay_out(field)?;
            let alignment = field.alignment.min(alignment_limit);
            whole.accessed =
                whole.accessed.next_multiple_of(alignment).checked_add(field.size())?;
            whole.alignment = whole.alignment.max(alignment);
            whole.has_array |= field.has_array;
            whole.has_pointer |= field.has_pointer;
        }
        Some(Layout { accessed: whole.size(), ..whole })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_access_can_be_shorter_than_a_variable() {
        let mut types = Types::default();
        types.define("%pair", "{ i8, x86_fp80 }");
        for (ty, accessed, size) in [
            ("i1", 1, 1),
            ("i24", 3, 4),
            ("i256", 32, 32),
            ("x86_fp80", 10, 16),
            ("<3 x float>", 12, 16),
            ("<8 x i1>", 1, 1),
            ("{}", 0, 0),
            ("{ i64, i32 }", 16, 16),
            ("{ i8, <8 x float> }", 64, 64),
            ("<{ i8, ptr, [3 x i16] }>", 15, 15),
            ("[2 x [3 x %pair]]", 192, 192),
        ] {
            let layout = types.layout(ty).unwrap();
            assert_eq!((layout.accessed, layout.size()), (accessed, size), "{ty}");
        }
    }
}
