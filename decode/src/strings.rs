//! The strings that name a directive's place, a list item or a symbol.

use std::ffi::{CStr, c_char};

use offsim_runtime::{Name, SourceLine, Variable};

use crate::AddressCache;

static NAMES: AddressCache<usize, Name> = AddressCache::new();

/// To be called when a library is unloaded, as other strings may come to its addresses.
pub fn forget_addresses() {
    NAMES.clear();
}

/// A list item's name, made once for each address.
///
/// # Safety
/// `name` is null or a C string.
pub unsafe fn name(name: *const c_char) -> Name {
    if name.is_null() {
        return None;
    }
    // SAFETY: as this function requires.
    NAMES.get_or(name as usize, || parse_name(&unsafe { text(name) }?).map(variable))
}

/// A variable that lasts as long as the process.
pub fn variable(expression: &str) -> &'static Variable {
    Box::leak(Box::new(Variable { expression: expression.into() }))
}

/// A copy of a string, if there is one.
///
/// # Safety
/// `string` is null or a C string.
pub unsafe fn text(string: *const c_char) -> Option<String> {
    // SAFETY: as this function requires.
    (!string.is_null()).then(|| unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned())
}

/// `;file;function;line;column;;`, read from the right since a path may hold a semicolon.
pub fn parse_ident(text: &str) -> Option<SourceLine> {
    let mut fields = text.strip_prefix(';')?.strip_suffix(";;")?.rsplitn(4, ';');
    let (column, line) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
    let (function, file) = (fields.next()?.into(), fields.next()?.into());
    (line > 0).then_some(SourceLine { file, function, line, column })
}

/// `;expression;file;line;column;;`
pub fn parse_name(text: &str) -> Option<&str> {
    let (expression, rest) = text.strip_prefix(';')?.split_once(';')?;
    (!expression.is_empty() && !rest.starts_with("unknown;")).then_some(expression)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_compilers_strings() {
        let line = parse_ident(";a;b/c.c;main;23;1;;").unwrap();
        assert_eq!(
            (&*line.file, &*line.function, line.line, line.column),
            ("a;b/c.c", "main", 23, 1)
        );
        assert_eq!(parse_ident(";unknown;unknown;0;0;;"), None);
        assert_eq!(parse_ident("nonsense"), None);
        assert_eq!(parse_name(";a[0:n];c.c;3;7;;"), Some("a[0:n]"));
        assert_eq!(parse_name(";unknown;c.c;3;7;;"), Some("unknown"));
        assert_eq!(parse_name(";unknown;unknown;0;0;;"), None);
    }
}
