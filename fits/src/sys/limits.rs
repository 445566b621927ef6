//! How much memory a process may have: by the machine, its cgroups and its own resource limits.

use std::fs;
use std::path::{Path, PathBuf};

use ppamltracer_format::memory::{Limit, LimitKind};

use super::memory::{ProcessMemory, field, kilobytes_as_bytes};

/// What one version of cgroups calls its files and fields.
struct Names {
    root: &'static str,
    limit: &'static str,
    usage: &'static str,
    /// In `memory.stat`: the cached files, which the kernel drops before it kills.
    caches: [&'static str; 2],
    events: &'static str,
}

const VERSION_1: Names = Names {
    root: "/sys/fs/cgroup/memory",
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    caches: ["total_active_file ", "total_inactive_file "],
    events: "memory.oom_control",
};
const VERSION_2: Names = Names {
    root: "/sys/fs/cgroup",
    limit: "memory.max",
    usage: "memory.current",
    caches: ["active_file ", "inactive_file "],
    events: "memory.events",
};

fn read(path: impl AsRef<Path>) -> Option<String> {
    fs::read_to_string(path).ok()
}

/// The folders of a process's cgroup and of those above it, from its `cgroup` file. A container may see only the last.
fn cgroups(listed: &str) -> Option<(Vec<PathBuf>, &'static Names)> {
    let entries = || listed.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let first = entries().find(|(controllers, _)| controllers.split(',').any(|it| it == "memory"));
    let second = || entries().find(|(controllers, _)| controllers.is_empty());
    let ((_, path), names) = first.map(|it| (it, &VERSION_1)).or_else(|| Some((second()?, &VERSION_2)))?;
    let folders = Path::new(path.trim_start_matches('/')).ancestors().map(|it| Path::new(names.root).join(it));
    Some((folders.collect(), names))
}

fn of_cgroup(folder: &Path, names: &Names) -> Option<Limit> {
    let number = |file| read(folder.join(file))?.trim().parse::<u64>().ok();
    let (bytes, statistics) = (number(names.limit)?, read(folder.join("memory.stat"))?);
    let cached: u64 = names.caches.iter().filter_map(|key| field(&statistics, key)?.parse::<u64>().ok()).sum();
    let used = number(names.usage)?.saturating_sub(cached);
    Some(Limit { kind: LimitKind::Cgroup, bytes, free_bytes: bytes.saturating_sub(used) })
}

fn of_machine() -> Option<Limit> {
    let text = read("/proc/meminfo")?;
    let sum = |keys: [&str; 2]| keys.iter().map(|key| kilobytes_as_bytes(&text, key)).sum::<Option<u64>>();
    let (bytes, free_bytes) = (sum(["MemTotal:", "SwapTotal:"])?, sum(["MemAvailable:", "SwapFree:"])?);
    Some(Limit { kind: LimitKind::Machine, bytes, free_bytes })
}

fn of_process(pid: u32) -> Option<Vec<Limit>> {
    let (text, memory) = (read(format!("/proc/{pid}/limits"))?, ProcessMemory::of(pid)?);
    let limit = |kind, key, used: u64| {
        let bytes: u64 = field(&text, key)?.parse().ok()?;
        Some(Limit { kind, bytes, free_bytes: bytes.saturating_sub(used) })
    };
    let address_space = limit(LimitKind::AddressSpace, "Max address space", memory.address_space);
    Some(address_space.into_iter().chain(limit(LimitKind::Data, "Max data size", memory.data)).collect())
}

/// The limit that leaves a process the least room. Unless its `own_limits` count, it is one for which the system kills.
pub fn memory_limit(pid: u32, own_limits: bool) -> Option<Limit> {
    let mut limits = Vec::from_iter(of_machine());
    if let Some((folders, names)) = read(format!("/proc/{pid}/cgroup")).and_then(|listed| cgroups(&listed)) {
        limits.extend(folders.iter().filter_map(|folder| of_cgroup(folder, names)));
    }
    if own_limits {
        limits.extend(of_process(pid).unwrap_or_default());
    }
    limits.into_iter().min_by_key(|limit| limit.free_bytes)
}

/// How many processes have been killed for lack of memory: in this one's cgroup, or else on the machine.
pub fn kills_for_memory(pid: u32) -> Option<u64> {
    let of_cgroup = || {
        let (folders, names) = cgroups(&read(format!("/proc/{pid}/cgroup"))?)?;
        read(folders.first()?.join(names.events))
    };
    field(&of_cgroup().or_else(|| read("/proc/vmstat"))?, "oom_kill ")?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_memory_controller_of_version_1_comes_before_version_2() {
        let folders = |listed| cgroups(listed).unwrap().0;
        assert_eq!(folders("4:cpu,memory:/job\n0::/other\n")[0], Path::new("/sys/fs/cgroup/memory/job"));
        assert_eq!(
            folders("0::/a/b:c\n"),
            ["/sys/fs/cgroup/a/b:c", "/sys/fs/cgroup/a", "/sys/fs/cgroup"].map(Path::new)
        );
    }

    #[test]
    fn cached_files_take_no_room_and_max_is_no_limit() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name, text| fs::write(folder.path().join(name), text).unwrap();
        write("memory.current", "900\n");
        write("memory.stat", "anon 500\nfile 400\ninactive_file 300\nactive_file 50\n");
        write("memory.max", "1000\n");
        assert_eq!(of_cgroup(folder.path(), &VERSION_2).unwrap().free_bytes, 450);
        write("memory.max", "max\n");
        assert!(of_cgroup(folder.path(), &VERSION_2).is_none());
    }
}
