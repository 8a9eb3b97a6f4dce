//! Makes each of the program's call sites and list item names once.

use std::ffi::{CStr, c_char};

use offsim_process::stack::Stack;
use offsim_runtime::{CodeAddress, CodeObject, Name, Site, SourceLine, Variable};
use parking_lot::RwLock;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::call::Call;
use crate::libomp::Ident;

/// By addresses in the program, so valid only until a library is unloaded.
struct Cache<K, V>(RwLock<FxHashMap<K, V>>);

impl<K: Eq + std::hash::Hash, V: Copy> Cache<K, V> {
    const fn new() -> Self {
        Self(RwLock::new(FxHashMap::with_hasher(FxBuildHasher)))
    }

    fn get_or(&self, key: K, make: impl FnOnce() -> V) -> V {
        if let Some(&value) = self.0.read().get(&key) {
            return value;
        }
        let value = make();
        *self.0.write().entry(key).or_insert(value)
    }
}

/// By return address, entry point and directive. `None` where libomp is the caller.
static SITES: Cache<(usize, usize, usize), Option<&'static Site>> = Cache::new();
static NAMES: Cache<usize, Name> = Cache::new();

pub fn forget_addresses() {
    SITES.0.write().clear();
    NAMES.0.write().clear();
}

/// The site of a routine's call.
pub fn of_call(call: Call) -> &'static Site {
    // SAFETY: null is allowed.
    unsafe { of_directive(call, std::ptr::null()) }
}

/// # Safety
/// `ident` is null or the compiler's.
pub unsafe fn of_directive(call: Call, ident: *const Ident) -> &'static Site {
    let at = |address: usize| {
        SITES.get_or((address, call.name().as_ptr() as usize, ident as usize), || {
            // SAFETY: as this function requires.
            let source = unsafe { ident.as_ref().and_then(|ident| text(ident.source)) }
                .and_then(|text| parse_ident(&text));
            let caller = CodeAddress::in_this_process(address);
            let relayed = source.is_none() && caller.as_ref().is_some_and(is_runtime_code);
            (!relayed)
                .then(|| &*Box::leak(Box::new(Site { entry_point: call.name(), source, caller })))
        })
    };
    // `omp_alloc` reaches us through libomp.
    at(call.return_address() - 1)
        .or_else(|| Stack::capture().frames().iter().find_map(|&frame| at(frame)))
        .unwrap_or(Site::UNKNOWN)
}

fn is_runtime_code(address: &CodeAddress) -> bool {
    let CodeObject::File(path) = &address.object else { return false };
    offsim_process::libomp::is_libomp(path) || path.ends_with(offsim_check::session::LIBRARY_FILE)
}

/// # Safety
/// `name` is null or a C string.
pub unsafe fn name(name: *const c_char) -> Name {
    if name.is_null() {
        return None;
    }
    // SAFETY: as this function requires.
    NAMES.get_or(name as usize, || parse_name(&unsafe { text(name) }?).map(variable))
}

pub fn variable(expression: &str) -> &'static Variable {
    Box::leak(Box::new(Variable { expression: expression.into() }))
}

/// # Safety
/// `string` is null or a C string.
pub unsafe fn text(string: *const c_char) -> Option<String> {
    // SAFETY: as this function requires.
    (!string.is_null()).then(|| unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned())
}

/// `;file;function;line;column;;`, read from the right since a path may hold a semicolon.
fn parse_ident(text: &str) -> Option<SourceLine> {
    let mut fields = text.strip_prefix(';')?.strip_suffix(";;")?.rsplitn(4, ';');
    let (column, line) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
    let (function, file) = (fields.next()?.into(), fields.next()?.into());
    (line > 0).then_some(SourceLine { file, function, line, column })
}

/// `;expression;file;line;column;;`
fn parse_name(text: &str) -> Option<&str> {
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
