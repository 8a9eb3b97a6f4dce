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
/// Each simulated driver's name, the start of its functions' names, and its sonames.
const DRIVERS: [(&str, &str, [&str; 2]); 2] = [
    ("cuda", "cu", ["libcuda.so.1", "libcuda.so"]),
    ("hsa", "hsa_", ["libhsa-runtime64.so.1", "libhsa-runtime64.so"]),
];
const INPUTS: [&str; 12] = [
    "abi",
    "check",
    "decode",
    "gpu",
    "hw",
    "instrument",
    "process",
    "runtime",
    "sim",
    "watch",
    "Cargo.toml",
    "Cargo.lock",
];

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
        .args(["-Wl,--as-needed", "-lgcc_s", "-lpthread", "-ldl", "-lm"]));
    for soname in &SONAMES[1..] {
        run(shared(soname, soname, "stub.map").args(["-nostdlib", "-x", "c", "/dev/null"]));
    }
    for (driver, prefix, sonames) in DRIVERS {
        let source = format!("{driver}.s");
        fs::write(out.join(&source), forwarders(&out.join(LIBRARY), prefix))
            .expect("OUT_DIR is writable");
        for soname in sonames {
            run(shared(soname, soname, &format!("{driver}.map")).args([
                "-nostdlib",
                "-s",
                &source,
                LIBRARY,
            ]));
        }
    }
    // At a fixed address that no ordinary program uses, so that no host address is valid in it.
    run(cc(DEVICE).arg(link.join("device.c")).args([
        LIBRARY,
        "-no-pie",
        "-Wl,-Ttext-segment=0x70000000",
        "-s",
    ]));

    let (mut hasher, mut list) = (DefaultHasher::new(), String::new());
    let always = [LIBRARY].iter().chain(&SONAMES[1..]).map(|&name| (name, "Always".into()));
    let drivers = DRIVERS.into_iter().flat_map(|(driver, _, sonames)| {
        sonames.map(|name| (name, format!("ForDriver({driver:?})")))
    });
    for (name, preloaded) in always.chain(drivers).chain([(DEVICE, "Never".into())]) {
        hasher.write(&fs::read(out.join(name)).expect("the linker made it"));
        list += &format!(
            "({name:?}, Preloaded::{preloaded}, include_bytes!(concat!(env!(\"OUT_DIR\"), \"/{name}\"))),"
        );
    }
    fs::write(out.join("embedded.rs"), format!("&[{list}]")).expect("OUT_DIR is writable");
    println!("cargo::rustc-env=OFFSIM_EMBEDDED_HASH={:016x}", hasher.finish());
}

/// Assembly that passes each of a driver's functions on to the library's `offsim_NAME`.
fn forwarders(library: &Path, prefix: &str) -> String {
    let symbols = Command::new("nm").args(["--dynamic", "--defined-only"]).arg(library).output();
    let symbols = String::from_utf8(symbols.expect("`nm` comes with the linker").stdout)
        .expect("names are ASCII");
    let names = symbols.split([' ', '@', '\n']).filter_map(|word| word.strip_prefix("offsim_"));
    let jumps = names.filter(|name| name.starts_with(prefix)).map(|name| {
        format!(".globl {name}\n.type {name}, @function\n{name}: jmp offsim_{name}@PLT\n")
    });
    jumps.collect::<String>() + ".section .note.GNU-stack, \"\", @progbits\n"
}

fn build_archive(out: &Path) -> PathBuf {
    // Sharing the outer target folder would deadlock on cargo's lock. `./dev` names one folder
    // for all builds, so that clippy and the tests share the library.
    let folder =
        env::var_os("OFFSIM_EMBED_TARGET_DIR").map_or_else(|| out.join("target"), PathBuf::from);
    let target = variable("TARGET");
    let profile = if variable("PROFILE") == "release" { "embed" } else { "embed-quickly" };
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
        profile,
    ]);
    cargo.args(["--target", &target, "--target-dir"]).arg(&folder);
    for outer_only in
        ["RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER", "CARGO_BUILD_BUILD_DIR"]
    {
        cargo.env_remove(outer_only);
    }
    run(&mut cargo);
    folder.join(target).join(profile).join("liboffsim_abi.a")
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}

fn run(command: &mut Command) {
    let status = command.status().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(status.success(), "{command:?} failed");
}
