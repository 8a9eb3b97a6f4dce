//! Builds the library that `offsim run` preloads, and the files beside it, for the executable to
//! embed. That way `cargo install` gives a command that needs nothing else.

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const LIBRARY: &str = "liboffsim.so";
const DEVICE: &str = "offsim-device";
/// The library takes the first soname. Empty stubs take the others.
const SONAMES: [&str; 4] = [
    "libomptarget.so.22.1",
    "libomptarget.so.21.1",
    "libomptarget.so.20.1",
    "libomptarget.so.19.1",
];
const INPUTS: [&str; 8] =
    ["abi", "check", "decode", "process", "runtime", "sim", "Cargo.toml", "Cargo.lock"];

fn main() {
    if env::var_os("CARGO_FEATURE_COMMAND").is_none() {
        return println!("cargo::rerun-if-changed=build.rs");
    }
    INPUTS.iter().for_each(|input| println!("cargo::rerun-if-changed={input}"));
    let out = PathBuf::from(variable("OUT_DIR"));
    let link = Path::new(&variable("CARGO_MANIFEST_DIR")).join("abi/link");
    let archive = build_archive(&out);
    let cc = |output: &str| {
        let mut command = Command::new("cc");
        command.current_dir(&out).args(["-o", output]);
        command
    };
    let shared = |output: &str, soname: &str, versions: &str| {
        let mut command = cc(output);
        command
            .args([
                "-shared",
                &format!("-Wl,-soname,{soname}"),
                "-Xlinker",
                "--version-script",
                "-Xlinker",
            ])
            .arg(link.join(versions));
        command
    };

    // A cdylib cannot have versioned symbols, so the archive is linked by hand.
    run(shared(LIBRARY, SONAMES[0], "exports.map")
        .arg(link.join("aliases.s"))
        .arg("-Wl,--whole-archive")
        .arg(archive)
        .arg("-Wl,--no-whole-archive,--gc-sections,--strip-debug")
        .arg("-Wl,-z,nodelete,-z,defs,-fini,offsim_finish")
        // Hides this weak import, so that Rust registers thread-local destructors without it. It
        // takes the loader's lock, as `parking_lot` would at a thread's first wait, while a
        // constructor that holds that lock may be waiting for one of ours.
        .arg("-Wl,--wrap=__cxa_thread_atexit_impl")
        .args(["-lgcc_s", "-lpthread", "-ldl", "-lm"]));
    for soname in &SONAMES[1..] {
        run(shared(soname, soname, "stub.map").args(["-nostdlib", "-x", "c", "/dev/null"]));
    }
    // At a fixed address that no ordinary program uses, so that no host address is valid in it.
    run(cc(DEVICE).arg(link.join("device.c")).args([
        LIBRARY,
        "-no-pie",
        "-Wl,-Ttext-segment=0x70000000",
        "-s",
    ]));

    let (mut hasher, mut list) = (DefaultHasher::new(), String::new());
    for name in [LIBRARY, DEVICE].iter().chain(&SONAMES[1..]) {
        hasher.write(&fs::read(out.join(name)).expect("the linker made it"));
        list += &format!("({name:?}, include_bytes!(concat!(env!(\"OUT_DIR\"), \"/{name}\"))),");
    }
    fs::write(out.join("embedded.rs"), format!("&[{list}]")).expect("OUT_DIR is writable");
    println!("cargo::rustc-env=OFFSIM_EMBEDDED_HASH={:016x}", hasher.finish());
}

fn build_archive(out: &Path) -> PathBuf {
    // Sharing the outer target folder would deadlock on cargo's lock. `./dev` names one folder
    // for all profiles, to build the library once.
    let folder =
        env::var_os("OFFSIM_EMBED_TARGET_DIR").map_or_else(|| out.join("target"), PathBuf::from);
    let target = variable("TARGET");
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args([
        "rustc",
        "--locked",
        "-p",
        "offsim-abi",
        "--lib",
        "--crate-type",
        "staticlib",
        "--profile",
        "embed",
    ]);
    cargo.args(["--target", &target, "--target-dir"]).arg(&folder);
    for outer_only in
        ["RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER", "CARGO_BUILD_BUILD_DIR"]
    {
        cargo.env_remove(outer_only);
    }
    run(&mut cargo);
    folder.join(target).join("embed/liboffsim_abi.a")
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn run(command: &mut Command) {
    let status = command.status().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(status.success(), "{command:?} failed");
}
