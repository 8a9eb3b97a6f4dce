//! The fuzz targets. Each takes any bytes, and panics if they show a bug.
//!
//! libFuzzer calls them through `fuzz_targets/`, and `tests/corpus.rs` replays `corpus/` on them.

mod choices;
pub mod compiler_data;
pub mod gpu_image;
pub mod image;
pub mod known_differences;
pub mod map_items;
pub mod mapping;
pub mod recording;
pub mod scenario;
pub mod scenario_text;
pub mod settings;
pub mod tail_calls;

/// The body of a target.
pub type Target = fn(&[u8]);

/// Every target, by the name of its executable and of its corpus folder.
pub const TARGETS: &[(&str, Target)] = &[
    ("compiler_data", compiler_data::run),
    ("gpu_image", gpu_image::run),
    ("image", image::run),
    ("known_differences", known_differences::run),
    ("map_items", map_items::run),
    ("mapping", mapping::run),
    ("recording", recording::run),
    ("scenario", scenario::run),
    ("scenario_text", scenario_text::run),
    ("settings", settings::run),
    ("tail_calls", tail_calls::run),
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
