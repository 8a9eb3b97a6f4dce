//! The cap that a control group, such as a container's, puts on memory.

use std::path::{Path, PathBuf};

/// Version 1 writes "no limit" as a number near 2^63.
const UNLIMITED: u64 = 1 << 60;

/// For each version: the controller's name in `/proc/self/cgroup`, which is also its folder, the
/// file with the cap, and the one with the count of kills.
const VERSIONS: [[&str; 3]; 2] = [
    ["memory", "memory.limit_in_bytes", "memory.oom_control"],
    ["", "memory.max", "memory.events"],
];

#[derive(Debug, PartialEq, Eq)]
pub struct MemoryCap {
    pub bytes: u64,
    /// Whether a process has been killed for it.
    pub has_killed: bool,
}

impl MemoryCap {
    /// The lowest that applies to this process.
    pub fn find() -> Option<Self> {
        let groups = std::fs::read_to_string("/proc/self/cgroup").ok()?;
        Self::among(&groups, Path::new("/sys/fs/cgroup"))
    }

    fn among(groups: &str, root: &Path) -> Option<Self> {
        VERSIONS.into_iter().find_map(|[controller, cap, events]| {
            let group = groups.lines().find_map(|line| {
                let (names, path) = line.split_once(':')?.1.split_once(':')?;
                (names == controller).then(|| Path::new(path.trim_start_matches('/')))
            })?;
            let read = |file: &str| {
                let path =
                    |group: &Path| -> PathBuf { root.join(controller).join(group).join(file) };
                let texts = group.ancestors().map(|group| std::fs::read_to_string(path(group)));
                texts.flatten().collect::<Vec<_>>()
            };
            let bytes = read(cap).iter().filter_map(|text| text.trim().parse().ok()).min();
            let is_kill = |line: &str| line.strip_prefix("oom_kill ").is_some_and(|it| it != "0");
            let has_killed = read(events).iter().any(|text| text.lines().any(is_kill));
            Some(Self { bytes: bytes.filter(|&bytes| bytes < UNLIMITED)?, has_killed })
        })
    }
}

impl std::fmt::Display for MemoryCap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mebibytes = self.bytes >> 20;
        write!(f, "a control group caps memory at {mebibytes} MiB, and device memory counts too")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_cap_of_the_enclosing_groups_counts_in_either_version() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("ci/job/memory.max", "max\n"),
            ("ci/job/memory.events", "oom 1\noom_kill 2\n"),
            ("ci/memory.max", "1048576\n"),
            ("other/memory.max", "4096\n"),
            ("memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("memory/old/memory.limit_in_bytes", "8192\n"),
            ("memory/old/memory.oom_control", "oom_kill_disable 1\noom_kill 0\n"),
        ] {
            std::fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            std::fs::write(root.path().join(file), text).unwrap();
        }
        let cap =
            |groups| MemoryCap::among(groups, root.path()).map(|it| (it.bytes, it.has_killed));
        assert_eq!(cap("0::/ci/job\n"), Some((1 << 20, true)));
        assert_eq!(cap("4:memory:/old\n0::/\n"), Some((8192, false)));
        assert_eq!(cap("4:memory:/\n0::/\n"), None);
    }
}
