//! `offsim doctor`: tries all that a run needs, and says what to do about what fails.

use std::path::Path;
use std::process::Output;

use anyhow::{Context, Result, ensure};
use offsim_check::Kind;
use offsim_check::report::Report;
use offsim_check::session::FAILURE_STATUS;

use crate::compiler::{Driver, Family, Language};
use crate::limits::MemoryCap;
use crate::terminal::print;
use crate::{embedded, offsim, run};

/// A guarded block takes two of a process's mappings.
const USUAL_MAP_COUNT: u64 = 65_530;

/// With `BUG`, each reads a result that is still on the device.
const C_SAMPLE: &str = include_str!("doctor/sample.c");
const FORTRAN_SAMPLE: &str = include_str!("doctor/sample.F90");

#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Required,
    Optional,
}

/// Says what it has found, or what is wrong.
type Check<'a> = &'a dyn Fn() -> Result<String>;

/// Gives the exit status.
pub fn examine() -> Result<u8> {
    let folder = run::private_folder()?;
    let sample = |language, name, text| compiler(language, &folder.path().join(name), text);
    let checks: [(&str, Need, Check<'_>); 9] = [
        ("library", Need::Required, &library),
        ("C", Need::Required, &|| sample(Language::C, "sample.c", C_SAMPLE)),
        ("C++", Need::Optional, &|| sample(Language::Cxx, "sample.cpp", C_SAMPLE)),
        ("Fortran", Need::Optional, &|| sample(Language::Fortran, "sample.F90", FORTRAN_SAMPLE)),
        ("settings", Need::Required, &run::check_configuration),
        ("memory", Need::Optional, &memory),
        ("addresses", Need::Optional, &addresses),
        ("keys", Need::Optional, &protection_keys),
        ("gdb", Need::Optional, &run::gdb_version),
    ];
    let mut status = 0;
    for (name, need, check) in checks {
        let (verdict, text) = match (check(), need) {
            (Ok(text), _) => ("ok", text),
            (Err(error), Need::Optional) => ("note", format!("{error:#}")),
            (Err(error), Need::Required) => {
                status = FAILURE_STATUS;
                ("FAILED", format!("{error:#}"))
            }
        };
        print(&format!("{verdict:<8}{name:<11}{}\n", text.replace('\n', "\n        ")));
    }
    print(if status == 0 { "offsim is ready.\n" } else { "offsim cannot do its job here.\n" });
    Ok(status)
}

fn library() -> Result<String> {
    Ok(format!("unpacked in {}", embedded::folder()?.display()))
}

fn compiler(language: Language, source: &Path, text: &str) -> Result<String> {
    let driver = Driver::find(language)?;
    std::fs::write(source, text)?;
    let report = source.with_extension("json");
    let run = |flag: &str| {
        let mut command = offsim(["run", "--no-config", "--timeout=60", flag, "--report"])?;
        let Output { status, stderr, .. } = command.arg(&report).arg(source).output()?;
        let Report { findings, .. } = serde_json::from_slice(&std::fs::read(&report)?)?;
        let kinds: Vec<_> = findings.iter().map(|finding| finding.kind).collect();
        anyhow::Ok((status, kinds, String::from_utf8_lossy(&stderr).trim().to_owned()))
    };
    let (status, _, stderr) = run("--compile-flag=-UBUG")?;
    ensure!(status.success(), "a correct program fails, with {status}:\n{stderr}");
    let (_, kinds, stderr) = run("--compile-flag=-DBUG")?;
    ensure!(kinds == [Kind::StaleOnHost], "a stale read is not found:\n{stderr}");
    Ok(format!(
        "{} {} at {}: a correct program passes, and a bug is found",
        Family::of(language).name,
        driver.version().map_or("of unknown version".into(), |version| version.to_string()),
        driver.program().display()
    ))
}

fn kernel_setting(name: &str) -> Result<u64> {
    let path = format!("/proc/sys/{}", name.replace('.', "/"));
    Ok(std::fs::read_to_string(&path).context(path)?.trim().parse()?)
}

fn memory() -> Result<String> {
    let most = kernel_setting("vm.max_map_count")?;
    ensure!(
        most >= USUAL_MAP_COUNT,
        "vm.max_map_count is {most}, and a program with many blocks needs {USUAL_MAP_COUNT}"
    );
    Ok(MemoryCap::find().map_or("no cap".into(), |cap| cap.to_string()))
}

fn addresses() -> Result<String> {
    ensure!(
        kernel_setting("kernel.randomize_va_space")? > 0,
        "kernel.randomize_va_space is 0, so a kernel's access to the host's main stack can go unseen"
    );
    Ok("randomized".into())
}

fn protection_keys() -> Result<String> {
    ensure!(
        offsim_process::keys::Key::allocate().is_some(),
        "there are no protection keys, so with unified memory the host's access to a device's goes unseen"
    );
    Ok("protection keys guard device memory under unified memory too".into())
}
