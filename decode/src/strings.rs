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
    let (function, file): (_, String) = (fields.next()?.into(), fields.next()?.into());
    // Flang names no file, and some of its lines are another directive's.
    (line > 0 && file != "FIRModule").then_some(SourceLine { file, function, line, column })
}

/// Clang's `;expression;file;line;column;;`, or flang's `;file;expression;line;column;;`.
pub fn parse_name(text: &str) -> Option<&str> {
    let (first, rest) = text.strip_prefix(';')?.split_once(';')?;
    let expression = match first.is_empty() || is_fortran_file(first) {
        true => rest.split_once(';')?.0,
        false => first,
    };
    (!expression.is_empty() && !rest.starts_with("unknown;")).then_some(expression)
}

/// Flang's paths are absolute, and no C expression starts with a slash.
fn is_fortran_file(field: &str) -> bool {
    field.starts_with('/')
}

/// `name` in flang's `_QMmoduleEname` and `_QFprocedureEname`, or else the symbol as it is.
pub fn variable_name(symbol: &str) -> &str {
    let scoped = symbol.strip_prefix("_Q").and_then(|rest| rest.rsplit_once(['E', 'C']));
    scoped.map_or(symbol, |(_, name)| name)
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

    #[test]
    fn reads_flangs_strings() {
        assert_eq!(parse_ident(";FIRModule;work;5;9;;"), None);
        assert_eq!(parse_name(";/src/b.f90;x(1:4);3;11;;"), Some("x(1:4)"));
        assert_eq!(parse_name(";/src/b.f90;unknown;3;11;;"), None);
        assert_eq!(parse_name(";;x;0;0;;"), Some("x"));
        assert_eq!(["_QMgridEdx", "_QFstepEn", "dx"].map(variable_name), ["dx", "n", "dx"]);
    }
}
