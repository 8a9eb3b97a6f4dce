//! Builds the probe kernel as an x86-64 image, which another libomptarget is given to load.

use std::path::Path;
use std::process::Command;

const SOURCE: &str = "src/subject/library/probe.c";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let image = Path::new(&std::env::var_os("OUT_DIR").expect("cargo sets it")).join("probe.so");
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-nostdlib", "-O1", "-Wall", SOURCE, "-o"]).arg(image);
    let status = cc.status().unwrap_or_else(|error| panic!("cannot run {cc:?}: {error}"));
    assert!(status.success(), "{cc:?} failed");
}
