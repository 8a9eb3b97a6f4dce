//! Runs the target of this name under libFuzzer.
#![no_main]

offsim_fuzz::libfuzzer_main!();
