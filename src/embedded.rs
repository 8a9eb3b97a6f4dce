//! Puts the embedded library, its stubs and the device executable where a program can load them.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, Permissions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use offsim_hw::Driver;
use rustix::fs::{StatVfsMountFlags, statvfs};

/// When a file is preloaded.
enum Preloaded {
    Always,
    ForDriver(&'static str),
    Never,
}

const FILES: &[(&str, Preloaded, &[u8])] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// The value for `LD_PRELOAD`, with the simulator as `driver`.
pub fn preload_list(driver: Option<Driver>) -> Result<OsString> {
    let folder = folder()?;
    let libraries = FILES.iter().filter(|(_, preloaded, _)| match preloaded {
        Preloaded::Always => true,
        Preloaded::ForDriver(name) => driver.is_some_and(|it| it.to_string() == *name),
        Preloaded::Never => false,
    });
    let paths: Vec<_> = libraries.map(|(name, ..)| folder.join(name).into_os_string()).collect();
    Ok(paths.join(":".as_ref()))
}

/// The folder of a cache into which the files are unpacked, on first use.
pub fn folder() -> Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let candidates = [
        std::env::var_os("XDG_CACHE_HOME").map(|cache| Path::new(&cache).join("offsim")),
        std::env::home_dir().map(|home| home.join(".cache/offsim")),
        Some(std::env::temp_dir().join(format!("offsim-cache-{user}"))),
        Some(PathBuf::from(format!("/tmp/offsim-cache-{user}"))),
    ];
    let mut reasons = String::new();
    for cache in candidates.into_iter().flatten().filter(|cache| cache.is_absolute()) {
        match unpack(&cache, user) {
            Ok(folder) => return Ok(folder),
            Err(error) => reasons += &format!("; {}: {error}", cache.display()),
        }
    }
    bail!("found no folder for the runtime library, so set XDG_CACHE_HOME to one{reasons}")
}

fn unpack(cache: &Path, user: u32) -> Result<PathBuf> {
    // The loader splits LD_PRELOAD at the first two, and expands the third.
    ensure!(
        !cache.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)),
        "the loader cannot take this path"
    );
    DirBuilder::new().recursive(true).mode(0o700).create(cache)?;
    let (link, status) = (fs::symlink_metadata(cache)?, fs::metadata(cache)?);
    ensure!(
        link.uid() == user && status.uid() == user && status.mode() & 0o022 == 0,
        "other users could change it"
    );
    // Whoever can rename a folder on the way can replace what is in it.
    // In a user namespace, root's folders belong to another id.
    let system = fs::metadata("/")?.uid();
    let is_open = |folder: &Path| {
        fs::metadata(folder).is_ok_and(|it| {
            it.mode() & (libc::S_IWOTH | libc::S_ISVTX) == libc::S_IWOTH
                || ![user, system, 0].contains(&it.uid())
        })
    };
    ensure!(!cache.ancestors().any(is_open), "other users could replace it");
    ensure!(!statvfs(cache)?.f_flag.contains(StatVfsMountFlags::NOEXEC), "it is mounted noexec");

    let folder = cache.join(env!("OFFSIM_EMBEDDED_HASH"));
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    for (name, _, bytes) in FILES {
        let path = folder.join(name);
        if !fs::metadata(&path).is_ok_and(|status| status.len() == bytes.len() as u64) {
            // Whole or not at all, as another run may be loading it.
            let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
            draft.write_all(bytes)?;
            draft.as_file().set_permissions(Permissions::from_mode(0o700))?;
            // An executable that is open for writing cannot be started.
            draft.into_temp_path().persist(path)?;
        }
    }
    Ok(folder)
}
