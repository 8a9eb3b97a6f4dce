//! Looks up the innermost frame of a trace that is in the user's own code.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use addr2line::Loader;

use super::{Place, tail_calls};
use crate::session::{DEVICE_FILE, LIBRARY_FILE};
use crate::trace::{Code, Frame, Trace};

const SYSTEM_PREFIXES: [&str; 5] =
    ["/usr/include/", "/usr/lib/", "/usr/lib64/", "/lib/", "/lib64/"];
const SYSTEM_PARTS: [&str; 3] = ["/include/c++/", "/lib/clang/", "/lib/gcc/"];
/// How far past an instruction without a line to look for one that has a line.
const LINE_SEARCH: u64 = 256;

pub struct Symbolizer {
    folder: PathBuf,
    objects: HashMap<OsString, Option<Loader>>,
}

fn is_system(path: &str) -> bool {
    SYSTEM_PREFIXES.iter().any(|prefix| path.starts_with(prefix))
        || SYSTEM_PARTS.iter().any(|part| path.contains(part))
}

pub fn is_in_system_header(place: &Place) -> bool {
    place.file.as_deref().is_some_and(is_system)
}

fn is_users(code: &Code) -> bool {
    let path = Path::new(&code.file);
    let is_ours = path.ends_with(LIBRARY_FILE) || path.ends_with(DEVICE_FILE);
    !is_ours && !offsim_process::libomp::is_libomp(path) && !is_system(&path.to_string_lossy())
}

impl Symbolizer {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), objects: HashMap::new() }
    }

    pub fn resolve(&mut self, trace: &Trace) -> Place {
        let mut places = Vec::new();
        let mut inner = None;
        for frame in &trace.frames {
            match frame {
                Frame::Source { file, function, line, column } => places.push(Place {
                    file: Some(file.clone()),
                    line: Some(*line),
                    column: Some(*column).filter(|&column| column > 0),
                    function: Some(function.clone()),
                }),
                Frame::Instruction(code) | Frame::Call(code, _) => {
                    if let Frame::Call(_, callee) = frame
                        && (callee.is_some() || inner != Some(&code.file))
                        && is_users(code)
                        && let Ok(object) = std::fs::read(self.folder.join(&code.file))
                        && let Some(offset) =
                            tail_calls::find(&object, code.offset, callee.as_deref())
                    {
                        places.extend(self.places_of(&Code { offset, ..code.clone() }));
                    }
                    places.extend(self.places_of(code));
                    inner = Some(&code.file);
                }
            }
        }
        let has_users_line = |place: &&Place| {
            place.line.is_some() && place.file.as_deref().is_some_and(|file| !is_system(file))
        };
        let mut best =
            places.iter().find(has_users_line).or(places.first()).cloned().unwrap_or_default();
        // A directive's path is relative to where the compiler ran, which only DWARF records.
        if let Some(file) = best.file.as_deref().map(Path::new).filter(|file| file.is_relative()) {
            let file = file.strip_prefix(".").unwrap_or(file);
            let mut files = places.iter().filter_map(|place| place.file.as_deref());
            if let Some(absolute) =
                files.find(|other| other.starts_with('/') && Path::new(other).ends_with(file))
            {
                best.file = Some(absolute.into());
            }
        }
        best
    }

    /// The inlined frames at an address, innermost first.
    fn places_of(&mut self, code: &Code) -> Vec<Place> {
        let load = || Loader::new(self.folder.join(&code.file)).ok();
        let object =
            is_users(code).then(|| self.objects.entry(code.file.clone()).or_insert_with(load));
        let Some(Some(object)) = object else { return Vec::new() };

        let symbol = object.find_symbol(code.offset);
        let mut places = Vec::new();
        if let Ok(mut frames) = object.find_frames(with_line(object, code.offset)) {
            while let Ok(Some(frame)) = frames.next() {
                let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
                let location =
                    frame.location.filter(|location| location.line.is_some_and(|line| line > 0));
                places.push(Place {
                    file: location.as_ref().and_then(|location| location.file).map(tidy),
                    line: location.as_ref().and_then(|location| location.line),
                    column: location
                        .and_then(|location| location.column)
                        .filter(|&column| column > 0),
                    function: name.as_deref().or(symbol).map(function_name),
                });
            }
        }
        if places.is_empty() {
            places.extend(
                symbol.map(|symbol| Place {
                    function: Some(function_name(symbol)),
                    ..Place::default()
                }),
            );
        }
        places
    }
}

/// An instruction that the optimizer merged from several lines has none. The next one that has a
/// line is usually its user.
fn with_line(object: &Loader, offset: u64) -> u64 {
    let rows = object.find_location_range(offset, offset + LINE_SEARCH).into_iter().flatten();
    let mut rows = rows.take_while(|(start, ..)| {
        object.find_symbol(offset.max(*start)) == object.find_symbol(offset)
    });
    let found = rows.find(|(_, _, location)| location.line.is_some_and(|line| line > 0));
    found.map_or(offset, |(start, ..)| start.max(offset))
}

fn tidy(path: &str) -> String {
    Path::new(path).components().collect::<PathBuf>().to_string_lossy().into_owned()
}

/// Turns `__omp_offloading_<id>_<id>_main_l23_omp_outlined` into `main (target region at line 23)`.
pub fn function_name(symbol: &str) -> String {
    // A C function can have the name of a mangled type, as `d` is `double`.
    let demangle = |name: &str| {
        if let Some(name) = name.strip_prefix("_Q") {
            fortran_name(name)
        } else if name.starts_with('_') {
            addr2line::demangle_auto(name.into(), None).into_owned()
        } else {
            name.into()
        }
    };
    match crate::kernel_origin(symbol) {
        Some((function, line)) => format!("{} (target region at line {line})", demangle(function)),
        None => demangle(symbol),
    }
}

/// Of flang's symbol after its `_Q`, in which a capital comes before each scope's name.
fn fortran_name(symbol: &str) -> String {
    let symbol = symbol.split('.').next().unwrap_or(symbol);
    let scopes: Vec<_> = symbol.split(char::is_uppercase).filter(|it| !it.is_empty()).collect();
    scopes.join("::")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernels_are_named_by_their_function_and_line() {
        for (symbol, name) in [
            ("__omp_offloading_fe00_98c87d_main_l23", "main (target region at line 23)"),
            (
                "__omp_offloading_1_2_my_l2_loop_l7_debug__.omp_outlined",
                "my_l2_loop (target region at line 7)",
            ),
            (
                "__omp_offloading_1_2__ZN5Cargo5totalEv_l17",
                "Cargo::total() (target region at line 17)",
            ),
            ("__omp_offloading_1_2__QQmain_l9..omp_par.7", "main (target region at line 9)"),
            ("_QMgridPstep..omp_par", "grid::step"),
            ("helper", "helper"),
            ("d", "d"),
        ] {
            assert_eq!(function_name(symbol), name);
        }
    }
}
