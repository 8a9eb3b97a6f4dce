//! The fuzz targets. Each takes any bytes, and panics if they show a bug.
//!
//! libFuzzer calls them through `fuzz_targets/`, and `tests/corpus.rs` replays `corpus/` on them.

pub mod compiler_data;
pub mod image;
pub mod map_items;
pub mod settings;

/// The body of a target.
pub type Target = fn(&[u8]);

/// Every target, by the name of its executable and of its corpus folder.
pub const TARGETS: &[(&str, Target)] = &[
    ("compiler_data", compiler_data::run),
    ("image", image::run),
    ("map_items", map_items::run),
    ("settings", settings::run),
];

/// Makes an executable run the target that has its name.
#[macro_export]
macro_rules! libfuzzer_main {
    () => {
        libfuzzer_sys::fuzz_target!(|input: &[u8]| {
            let is_ours = |(name, _): &&(&str, _)| *name == env!("CARGO_BIN_NAME");
            let (_, run) = $crate::TARGETS.iter().find(is_ours).expect("it is in the table");
            run(input);
        });
    };
}
